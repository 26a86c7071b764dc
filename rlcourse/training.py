"""`train`. Every agent learns by the same loop:

    a server holds the weights, and a runner lets the workers move, each of them for ever:
        read            copy the server's weights
        roll out        play with that copy; the agent makes a batch of what happened
        differentiate   one gradient for each of the agent's losses
        clip            a rule makes one gradient of them
        push            the server's optimizer steps, from whatever its weights are by now

Read on in `update/worker.py` for the loop, and in `runners/simulated.py` for who moves when.
"""

from typing import Any

from rlcourse.machinery.planning import Plan
from rlcourse.maths.clipping import ClipRule
from rlcourse.maths.optimizers import Optimizer
from rlcourse.maths.rules import StaleRule
from rlcourse.recording.interrupts import explain
from rlcourse.run import Run
from rlcourse.runners.runner import Runner
from rlcourse.update.agent import Agent
from rlcourse.update.server import Chief, new_state
from rlcourse.update.worker import Job


def train(
    agent: Agent,
    env: Any,
    steps: int,
    *,
    workers: int | None = None,
    seed: int | None = None,
    clip: ClipRule | None = None,
    optimizer: Optimizer | None = None,
    runner: Runner | None = None,
    chief: Chief | None = None,
    on_stale: StaleRule | None = None,
    progress: bool = True,
    name: str | None = None,
    resume: Run | None = None,
    record: bool = True,
    memory_mb: float | None = None,
) -> Run:
    """Train `agent` for `steps` environment steps, counted over all workers.

    `env` is an id, a function that makes an environment, or an environment. Whatever else is left
    out comes from the agent (the seed is 0), or from the run given as `resume`, which is continued
    for `steps` more steps and is itself left as it was.

    `memory_mb` (256) bounds what is kept for reopening updates; `record=False` keeps only the
    episodes. After an interrupt or an error, `rl.last_run()` is the run so far.

    >>> import rlcourse as rl
    >>> run = rl.train(rl.A3C(), "CartPole-v1", steps=400, workers=3, progress=False)
    >>> run.steps, run.update(10).staleness
    (400, 2)
    """
    rules = {"clip": clip, "optimizer": optimizer, "chief": chief, "on_stale": on_stale}
    plan = Plan(agent, env, steps, workers, seed, rules, runner, name, resume, record, memory_mb)
    recipe, recording = plan.recipe, plan.recording

    # The server's state: the weights, the optimizer's statistics and a version number.
    if plan.earlier is None:
        state = new_state(plan.first_weights(), recipe, plan.task.size)
    else:
        state = plan.earlier.state

    # Every worker gets the same job, and the runner decides who moves next.
    job = Job(
        agent=agent,
        differentiator=plan.differentiator,
        make_env=plan.source,
        recipe=recipe,
        layout=recording.layout,
        seed=plan.seed,
        first_step=state.steps,
        last_step=state.steps + plan.steps,
        record=record,
        own_code=plan.own_code,
        replays=recording.replays,
        memories=plan.memories,
    )
    try:
        with plan.watching(job, state, progress):
            plan.runner.run(job, state, recording)
    except BaseException as error:
        _cut_short[:] = [Run(**plan.sealed(state))]
        explain(error, f"rl.last_run() returns the run so far ({state.steps:,} steps).")
        raise
    return Run(**plan.sealed(state))


_cut_short: list[Run] = []


def last_run() -> Run:
    """The run so far of the latest `train` that was interrupted or met an error."""
    if not _cut_short:
        raise LookupError("No run has been cut short. A finished run is what rl.train returns.")
    return _cut_short[0]
