"""A run's environment in a file: its id and arguments, how it was read, and its numeric state."""

import warnings
from dataclasses import replace
from typing import Any, NoReturn

import gymnasium as gym
import numpy as np

from rlcourse.envs.adapter import persistent_state
from rlcourse.envs.adapter.reading import Reading
from rlcourse.envs.adapter.source import EnvSource
from rlcourse.envs.adapter.trial import differ, trace, trial
from rlcourse.maths import checks
from rlcourse.runs.environment import Environment, FromFile, tried_for
from rlcourse.runs.storage.env_specs import checked_spec, source_of
from rlcourse.runs.storage.recording_format import Content
from rlcourse.update.experience import Task
from rlcourse.user_code.snapshot import Snapshot


def of_environment(env: Environment) -> Content:
    reading, numbers = env.reading.copy(), persistent_state.as_numbers(env.carried)
    mask = "function" if callable(reading.action_mask) else bool(reading.action_mask)
    lost = sorted(env.carried.keys() - numbers.keys())
    if lost and not _plays_differently(env, persistent_state.from_numbers(numbers)):
        lost = []
    return {
        "env_name": env.name,
        "env": _spec(env),
        "references": env.references,
        "reading": vars(reading) | {"action_mask": mask},
        "words": env.words,
        "carried": numbers,
        "lost": env.lost or lost,
    }


def to_environment(stored: Content, mask: Any) -> Environment:
    """One that cannot be made yet. `mask` is the action mask that `rl.load` was given."""
    name, saved = str(stored["env_name"]), stored["reading"]
    why_not_made = _NOT_GIVEN.format(name or "your own")
    if not mask and saved["action_mask"] == "function":
        mask, why_not_made = _missing_mask, _NO_MASK
    origin = tuple(map(float, saved["origin"] or ()))
    reading = Reading(
        observations=saved["observations"],
        action_mask=mask or saved["action_mask"],
        actions=saved["actions"],
        origin=origin,
        centred=bool(saved.get("centred")),
    )
    from_file = FromFile(
        spec=stored["env"],
        references={str(label): float(score) for label, score in stored["references"].items()},
        carried=persistent_state.from_numbers(stored["carried"]),
        lost=[str(path) for path in stored["lost"]],
        why_not_made=why_not_made,
    )
    words = {str(subject): str(text) for subject, text in stored["words"].items()}
    return Environment(name, Snapshot(reading), words, from_file=from_file)


def with_code(loaded: Environment, given: Any, task: Task) -> Environment:
    """Made from what `rl.load` was `given`, or else from the file's id if that plays the same."""
    reading, from_file = loaded.reading.copy(), loaded.from_file
    assert from_file is not None
    if given is not None:
        with tried_for(task, source := EnvSource(given, reading)) as sample:
            made = Environment.of(source, sample).snapshot(in_training=False)
        from_file = replace(from_file, spec=None, references=None)
        return replace(made, words=loaded.words or made.words, from_file=from_file)
    if from_file.spec is None:
        return loaded
    try:
        with tried_for(task, source := source_of(from_file.spec, reading)) as sample:
            sample.warnings, then = None, from_file.spec["trace"]
            if then is not None and not np.allclose(trace(sample), then, 1e-4, 1e-4):
                raise ValueError("It no longer plays as it did.")
            made = Environment.of(source, sample).snapshot(in_training=False)
    except Exception as error:  # the run can still be viewed; using its environment raises this
        why = f"{from_file.why_not_made} Making it from its id gave: {str(error)[:200]}"
        return replace(loaded, from_file=replace(from_file, why_not_made=why))
    return replace(made, name=loaded.name, words=loaded.words or made.words, from_file=from_file)


def _spec(env: Environment) -> Content | None:
    if env.from_file and env.from_file.spec:
        return env.from_file.spec
    if env.code is None or env.arguments is None:
        return None
    if env.in_training and env.code.shares(gym.Env):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):  # training has shown them
            return checked_spec(env.make)
    except Exception as error:  # which must not cost the user their run
        checks.warn(f"Making the environment again raised {error!r}. Load this run with env=.")
        return None


def _plays_differently(env: Environment, fewer: persistent_state.Carried) -> bool:
    with env.make() as whole, env.make() as other:
        persistent_state.carry(whole.env, env.carried)
        persistent_state.carry(other.env, fewer)
        plays = trial(whole), trial(other)
    return differ(*plays)


def _missing_mask(env: Any) -> NoReturn:
    raise LookupError(_NO_MASK)


_NOT_GIVEN = (
    "This run's environment ({}) needs code or a path that a saved file cannot give. Pass it back: "
    "rl.load(path, env=...)."
)
_NO_MASK = (
    "This run's actions were masked by a function, and a saved file holds no code. Pass it back: "
    "rl.load(path, action_mask=...), with env=... too if that is your own."
)
