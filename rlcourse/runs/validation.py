"""Refuse an agent that does not fit its task, its runner or the machine, and say why."""

from typing import TYPE_CHECKING, Any

import numpy as np

from rlcourse.envs.adapter.actions import UNSUPPORTED, is_bounded
from rlcourse.maths import checks
from rlcourse.runners.runner import Runner
from rlcourse.runs import builtin
from rlcourse.update.experience import Task
from rlcourse.update.recipe import Recipe

if TYPE_CHECKING:
    from rlcourse.networks.differentiation import Differentiator

_STEP_BYTES = 16  # a stored action, reward and flags
_SAMPLE_BYTES = 2_000  # a small network's activations and their gradients
_LENGTHS = ("rollout", "trace", "n_steps", "max_length", "every")
_NETWORK_SETTINGS = {
    "hidden": "the hidden layers",
    "lstm": "the LSTM",
    "dueling": "the dueling head (rlcourse.networks.layers.Dueling)",
}
_FEED_FORWARD = ("ACER", "DPPO", "DQN", "SAC")
_RECURRENT = (
    "{} cannot use a recurrent network, because its minibatches keep no recurrent state. Pass a "
    "network whose only input is the observation and stack frames, or use rl.A3C(lstm=64) or "
    "rl.DRQN."
)


def check_agent(agent: Any) -> None:
    if isinstance(agent, type):
        raise TypeError(f"Pass an agent, not its class: {agent.__name__}() with the brackets.")
    needed = ("recipe", "heads", "build", "act", "batches", "losses")
    if missing := [name for name in needed if not hasattr(agent, name)]:
        raise TypeError(f"{agent!r} is not an agent, such as rl.A3C(): it lacks {missing}.")


def check_actions(agent: Any, task: Task, space: Any) -> None:
    if not task.continuous and not getattr(agent, "discrete", True):
        raise ValueError(
            f"{type(agent).__name__} needs continuous actions, but this environment's are "
            f'discrete: {space}. Use DQN, A3C or PPO here, or an environment such as "Pendulum-v1".'
        )
    if task.continuous and getattr(agent, "squashed", False) and not is_bounded(space).all():
        raise ValueError(
            f"{type(agent).__name__} spreads its actions between their bounds, and {space} lacks "
            "some. Give the environment's action_space finite bounds, or use PPO."
        )
    if getattr(agent, "continuous", False):
        return
    if task.continuous:
        raise ValueError(
            f"{type(agent).__name__} needs discrete actions, but this environment's are "
            f"continuous: {space}. SAC, A3C, PPO, DPPO and Reinforce can serve them."
        )
    if task.separate:
        raise ValueError(UNSUPPORTED.format(space))


def check_own_network(agent: Any) -> None:
    """Refuse the settings that only shape the library's network, as they would do nothing."""
    if not builtin.has_method(agent, "build") or agent.network is None:
        return
    for name, part in _NETWORK_SETTINGS.items():
        value = getattr(agent, name, None)
        if name == "dueling":
            is_set = value and not isinstance(value, checks.TrueByDefault)
        else:
            is_set = value != getattr(type(agent), name, value)
        shapes_critics = name == "hidden" and builtin.has_method(agent, "build", among=("SAC",))
        if is_set and not shapes_critics:
            raise ValueError(
                f"{name}={value} shapes the library's own network, and network= replaces that "
                f"with yours, which is used as it is. Leave out {name}=, and build {part} in your "
                "network function."
            )


def check_network(differentiator: "Differentiator", only_warn: bool = False) -> None:
    """Refuse a network that would not train as in Keras. A run that began with it may go on."""
    from rlcourse.networks.behaviour import problem_with  # viewing a run needs no TensorFlow

    agent, task, heads = differentiator.agent, differentiator.task, differentiator.heads
    if task.masked and (size := next(iter(heads.values()))) != task.actions:
        raise ValueError(
            f"A mask needs one score for each of the {task.actions} actions in the agent's first "
            f"output, and that has {size}."
        )
    if builtin.is_agent(agent):
        return
    network = differentiator.network
    if network.state_sizes and builtin.has_method(agent, "batches", among=_FEED_FORWARD):
        problem: str | None = _RECURRENT.format(type(agent).__name__)
    else:
        problem = problem_with(network, heads, builtin.has_method(agent, "act"))
    if problem:
        if not only_warn:
            raise ValueError(f"This network cannot be used: {problem}")
        checks.warn(f"This run's network has a fault: {problem}")


def check_runner(runner: Runner, recipe: Recipe) -> None:
    split_apply = getattr(runner, "split_apply", False)
    if recipe.send == "experience" and (split_apply or not getattr(runner, "lock", True)):
        raise ValueError(
            'With send="experience" one learner makes every step, so no write can be lost. '
            f"Leave {'split_apply=True' if split_apply else 'lock=False'} out of the runner."
        )


def check_no_gradient_is_held(runner: Runner) -> None:
    if getattr(runner, "split_apply", False):
        raise ValueError(
            "With split_apply, workers pause holding gradients that are already clipped, so the "
            "agent and the clip rule cannot change. Use resume=, which starts new workers."
        )


def check_memory(agent: Any, task: Task, workers: int) -> None:
    """Before anything is allocated. The network's size is checked in `agents/trunks.py`."""
    settings = {name: getattr(agent, name, None) for name in ("capacity", "batch", *_LENGTHS)}
    sizes = {name: int(n) for name, n in settings.items() if isinstance(n, int | np.integer)}
    step = task.size * np.dtype(task.dtype).itemsize + _STEP_BYTES
    if "capacity" in sizes:
        each = f", for each of {workers} workers," if workers > 1 else ""
        what = f"A replay buffer with capacity={sizes['capacity']:,}{each}"
        checks.fits_in_memory(what, sizes["capacity"] * step * workers, "capacity")
    for name in _LENGTHS:
        if name in sizes:
            checks.fits_in_memory(f"{name}={sizes[name]:,}", sizes[name] * step, name)
    length = max(sizes.get(name, 1) for name in ("rollout", "trace", "n_steps"))
    if "batch" in sizes:
        what = f"batch={sizes['batch']:,}, with {length:,} steps in each sample,"
        checks.fits_in_memory(what, sizes["batch"] * length * (step + _SAMPLE_BYTES), "batch")
