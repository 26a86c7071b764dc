"""A run's record as a file, and back. docs/files.md describes the format."""

import dataclasses
from typing import Any

from rlcourse.machinery.kept_env import KeptEnv
from rlcourse.machinery.rebuilding import Blueprint, Rebuilt
from rlcourse.machinery.record import Record
from rlcourse.machinery.settings import Decoder, Encoder
from rlcourse.recording import archive, contents
from rlcourse.recording.archive import FilePath
from rlcourse.recording.contents import Content, expect
from rlcourse.recording.recording import Leg
from rlcourse.recording.sealing import Sealed
from rlcourse.update.experience import Task
from rlcourse.update.server import Recipe


def write(record: Record, path: FilePath) -> None:
    blueprint = record.blueprint or Blueprint(record.recording.layout)
    legs = [_of_leg(leg) for leg in record.recording.legs]
    content = {
        "name": record.name,
        "own_loop": record.own_loop,
        "runner": Encoder()(record.runner, "runner"),
        "seed": record.seed,
        "seconds": record.seconds,
        "task": dataclasses.asdict(record.task),
        "network": {name: each for name, each in vars(blueprint).items() if name != "layout"},
        "env_name": record.env.name,
        "env": record.env.description,
        "references": record.env.references,
        "state": record.state.arrays(),
        "memories": record.memories,
        "recording": contents.of_recording(record.recording) | {"legs": legs},
    }
    archive.write(path, content)


def read(path: FilePath, env: Any, code: dict[str, Any]) -> Record:
    decode = Decoder(code)
    with archive.reading(path) as content:
        stored = content["recording"]["legs"]
        for place, given in code.items():
            if isinstance(given, list) and len(given) != len(stored):
                raise archive.Refused(
                    f"{path} comes from {len(stored)} calls to train, so {place}= takes one value "
                    f"or a list of {len(stored)}, not of {len(given)}."
                )
        task = Task(**content["task"] | {"shape": tuple(map(int, content["task"]["shape"]))})
        blueprint = Blueprint(contents.to_layout(content["recording"]), **content["network"])
        seed = int(content["seed"])
        legs = [
            _to_leg(each, k - len(stored), decode, task, seed, blueprint)
            for k, each in enumerate(stored)
        ]
        expect(legs[0].first == 0, "the rules")
        agent, recipe = legs[-1].code.original
        expect((agent is None) == bool(content["own_loop"]), "the agent")
        references = {str(k): float(v) for k, v in content["references"].items()}
        kept = str(content["env_name"]), references, content["env"]
        record = Record(
            Sealed(agent),
            task,
            Sealed(recipe),
            contents.to_state(content["state"], blueprint.layout),
            contents.to_recording(content["recording"], legs),
            str(content["name"]),
            seed,
            float(content["seconds"]),
            decode(content["runner"]),
            blueprint=blueprint,
            memories={int(worker): dict(each) for worker, each in content["memories"].items()},
        )

    if unused := sorted(set(code) - decode.places):
        takes = ", ".join(f"{place}=" for place in sorted(decode.places | {"env"}))
        raise TypeError(
            f"This run has no code of yours to restore as {unused[0]}=. It takes {takes}."
        )
    if decode.unlike:
        raise ValueError(decode.unlike[0])
    return dataclasses.replace(record, env=KeptEnv.restored(*kept, env, task))


def _of_leg(leg: Leg) -> Content:
    encode, (agent, recipe) = Encoder(), leg.code.copy()
    code = {"agent": encode(agent, "agent"), "recipe": encode(recipe, "recipe")}
    return {"first": leg.first, "own_length": leg.own_length} | code


def _to_leg(
    stored: Content, place: int, decode: Decoder, task: Task, seed: int, blueprint: Blueprint
) -> Leg:
    agent, recipe = decode(stored["agent"], place), decode(stored["recipe"], place)
    expect(isinstance(recipe, Recipe), "the rules")
    sizes = [task.actions, *getattr(agent, "hidden", ()), getattr(agent, "lstm", 0)]
    own_network = decode.places & {"agent", "network"}
    expect(bool(own_network) or max(sizes) <= blueprint.layout.size, "the network's size")
    code, own_length = Sealed((agent, recipe)), bool(stored["own_length"])
    rebuilt = None if agent is None else Rebuilt(code, task, seed, blueprint, own_length)
    return Leg(int(stored["first"]), code, rebuilt, own_length)
