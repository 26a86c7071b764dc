"""A run's record as a file, and back. docs/files.md describes the format."""

import dataclasses
import math
from dataclasses import replace
from typing import Any

from rlcourse.envs.adapter.actions import MAX_ACTIONS
from rlcourse.maths.rescaling import NO_RESCALING, Rescaling
from rlcourse.runs.architecture import Architecture
from rlcourse.runs.compiled_agent import CompiledAgent
from rlcourse.runs.earlier_losses import BIASES
from rlcourse.runs.record import Record
from rlcourse.runs.segment import Segment
from rlcourse.runs.storage import archive, recording_format
from rlcourse.runs.storage.archive import FilePath
from rlcourse.runs.storage.environment_format import of_environment, to_environment, with_code
from rlcourse.runs.storage.recording_format import Content, expect
from rlcourse.runs.storage.settings_format import Decoder, Encoder
from rlcourse.update.experience import Picture, Task
from rlcourse.update.recipe import Recipe
from rlcourse.user_code.snapshot import Snapshot

_NETWORK = ("fixed", "observations", "fingerprint")


def write(record: Record, path: FilePath) -> None:
    end, following = record.end, [*record.segments[1:], None]
    segments = [_of_segment(*pair) for pair in zip(record.segments, following, strict=True)]
    content = {
        "name": record.name,
        "own_loop": end.agent is None,
        "runner": Encoder()(end.runner, "runner"),
        "seed": end.seed,
        "seconds": record.seconds,
        "task": dataclasses.asdict(end.task),
        "network": {name: getattr(end.compiled.architecture, name) for name in _NETWORK},
        **of_environment(end.env),
        "state": record.state.arrays(),
        "memories": record.memories,
        "recording": recording_format.of_recording(record.recording) | {"legs": segments},
    }
    archive.write(path, content)


def read(path: FilePath, env: Any, code: dict[str, Any]) -> Record:
    mask = code.pop("action_mask", None)
    decode = Decoder(code)
    with archive.reading(path) as content:
        stored = content["recording"]["legs"]
        for place, given in (code | {"env": env}).items():
            if isinstance(given, list) and len(given) != len(stored):
                raise archive.Refused(
                    f"{path} comes from {len(stored)} calls to train or change, so {place}= takes "
                    f"one value or a list of {len(stored)}, not of {len(given)}."
                )
        task, layout = _to_task(content["task"]), recording_format.to_layout(content["recording"])
        seed = int(stored[0]["setup"]["seed"])
        architecture = Architecture(task, layout, seed, **content["network"])
        segments = [
            _to_segment(each, k - len(stored), decode, architecture)
            for k, each in enumerate(stored)
        ]
        expect(segments[0].first_update == 0, "the rules")
        expect((segments[-1].agent is None) == bool(content["own_loop"]), "the agent")
        earlier_envs = [each["setup"]["env"] for each in stored[:-1]]
        envs = [to_environment(each, mask) if each else None for each in earlier_envs]
        last_env = to_environment(content, mask)
        record = Record(
            (),
            replace(segments[-1], seed=int(content["seed"]), runner=decode(content["runner"])),
            recording_format.to_state(content["state"], layout),
            recording_format.to_recording(content["recording"]),
            str(content["name"]),
            float(content["seconds"]),
            {int(worker): dict(each) for worker, each in content["memories"].items()},
        )

    if unused := sorted(set(code) - decode.places):
        takes = ", ".join(f"{place}=" for place in sorted(decode.places | {"env"}))
        raise TypeError(
            f"This run has no code of yours to restore as {unused[0]}=. It takes {takes}."
        )
    if mask is not None and not task.masked:
        raise TypeError("This run was trained without an action mask, so leave out action_mask=.")
    if decode.unlike:
        raise ValueError(decode.unlike[0])

    given_envs = env if isinstance(env, list) else [None] * len(earlier_envs) + [env]
    segments[-1] = replace(segments[-1], env=with_code(last_env, given_envs[-1], task))
    for k, earlier in reversed(list(enumerate(envs))):  # a fork needs these
        own, following = earlier and with_code(earlier, given_envs[k], task), segments[k + 1]
        # One that cannot be made is taken to be the next segment's, unless that is known to differ.
        if own is None or not (own.code or following.new_env):
            own = following.env
        segments[k] = replace(segments[k], env=own)
    return replace(record, segments=tuple(segments), end=replace(record.end, env=segments[-1].env))


def _to_task(stored: Content) -> Task:
    def whole(numbers: Any) -> Any:
        return tuple(map(int, numbers))

    pictures = tuple(Picture(int(a), whole(b), whole(c)) for a, b, c in stored["pictures"])
    shapes = {"shape": whole(stored["shape"]), "parts": whole(stored["parts"])}
    rescaling = _to_rescaling(stored["rescaling"])
    task = dataclasses.replace(Task(**stored | shapes), pictures=pictures, rescaling=rescaling)
    expect(len(rescaling.mean) == len(rescaling.spread) in (0, task.size), "the rescaling")
    sizes = [each.start + math.prod(each.shape) for each in pictures]
    expect(max(sizes, default=0) <= task.size, "the pictures")
    return task


def _to_rescaling(stored: Content) -> Rescaling:
    if not stored:
        return NO_RESCALING
    mean, spread = (tuple(map(float, stored[name])) for name in ("mean", "spread"))
    factor = float(stored["reward_factor"])
    expect(all(map(math.isfinite, (*mean, *spread, factor))) and factor > 0, "the rescaling")
    pixels = tuple((int(start), int(stop)) for start, stop in stored["pixels"])
    moments = tuple(tuple(map(float, row)) for row in stored["moments"])
    return Rescaling(
        mean, spread, pixels, moments, factor, tuple(map(str, stored["in_reward_units"]))
    )


def _of_segment(segment: Segment, following: Segment | None) -> Content:
    encode, (agent, recipe) = Encoder(), segment.code.isolated_copy()
    env_ends_here = following is not None and following.env is not segment.env
    return {
        "first": segment.first_update,
        "agent": encode(agent, "agent"),
        "recipe": encode(recipe, "recipe"),
        "biases": segment.compiled.biases,
        "setup": {
            "steps": segment.first_step,
            "last_step": segment.last_step,
            "seed": segment.seed,
            "runner": Encoder()(segment.runner, "runner"),
            "restart": segment.new_workers,
            "new_env": segment.new_env,
            "env": of_environment(segment.env) if env_ends_here else None,
        },
    }


def _to_segment(
    stored: Content, index: int, decode: Decoder, architecture: Architecture
) -> Segment:
    """Without its environment."""
    agent, recipe = decode(stored["agent"], index), decode(stored["recipe"], index)
    task, biases, setup = architecture.task, tuple(stored["biases"]), stored["setup"]
    expect(isinstance(recipe, Recipe), "the rules")
    expect(set(biases) <= set(BIASES), "the losses")
    if task.parts and not task.separate:
        expect(task.actions == math.prod(task.parts) <= MAX_ACTIONS, "the actions")
    if not decode.places & {"agent", "network"}:  # so that no file has a huge network built
        layers = *getattr(agent, "hidden", ()), getattr(agent, "lstm", 0)
        widest = max(sum(task.parts) or task.actions, *layers)
        expect(widest <= architecture.layout.size, "the network's size")
    code = Snapshot((agent, recipe))
    return Segment(
        code,
        CompiledAgent(code, architecture, biases),
        decode(setup["runner"], index),
        seed=int(setup["seed"]),
        first_update=int(stored["first"]),
        first_step=int(setup["steps"]),
        last_step=int(setup["last_step"]),
        new_workers=bool(setup["restart"]),
        new_env=bool(setup["new_env"]),
    )
