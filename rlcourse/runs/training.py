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

from rlcourse.envs.adapter.reading import Kinds, Mask
from rlcourse.maths import checks
from rlcourse.maths.argument_names import advises_on_names
from rlcourse.maths.clipping import ClipRule
from rlcourse.maths.optimizers import Optimizers
from rlcourse.maths.rules import StaleRule
from rlcourse.runners.runner import Runner
from rlcourse.runs.arguments import start_session
from rlcourse.runs.callbacks import Condition
from rlcourse.runs.run import Run, cut_short, kept_if_cut_short
from rlcourse.runs.session import Session
from rlcourse.update.agent import Agent
from rlcourse.update.recipe import Chief


@advises_on_names
def train(
    agent: Agent,
    env: Any,
    steps: int,
    *,
    workers: int | None = None,
    seed: int | None = None,
    clip: ClipRule | None = None,
    optimizer: Optimizers | None = None,
    runner: Runner | None = None,
    chief: Chief | None = None,
    on_stale: StaleRule | None = None,
    progress: bool = True,
    name: str | None = None,
    resume: Run | None = None,
    record: bool = True,
    memory_mb: float | None = None,
    callback: Condition | None = None,
    evaluate_every: int | None = None,
    observations: Kinds = None,
    action_mask: Mask = None,
    rescale: bool = True,
) -> Run:
    """Train `agent` for `steps` environment steps, counted over all workers.

    `env` is an id, a function that makes an environment, or an environment. Whatever else is left
    out comes from the agent (the seed is 0), or from the run given as `resume`, which is continued
    for `steps` more steps and is itself left as it was.

    `memory_mb` (256) bounds what is kept for reopening updates; `record=False` keeps only the
    episodes. After an interrupt or an error, `rl.last_run()` is the run so far.

    `callback(row)` is called after each update, and stops the run by returning True. Every
    `evaluate_every` steps, ten greedy episodes are played separately: see `run.evaluations`.

    `run.description` says how the environment was read. `observations` overrides that, as in
    "pixels" or "numbers". `action_mask` is True for `info["action_mask"]`, or f(env) -> mask.

    Observations and rewards that are far from ordinary size are rescaled for learning, unless
    `rescale` is False. Returns and values are still reported in the environment's units.

    >>> import rlcourse as rl
    >>> run = rl.train(rl.A3C(), "CartPole-v1", steps=400, workers=3, progress=False)
    >>> run.steps, run.update(10).staleness
    (400, 2)
    """
    session = start_session(locals())  # checks the arguments, and fills in the agent's defaults

    state = session.state  # the server's: weights, the optimizer's statistics, a version number
    job = session.job  # for every worker: the agent, the rules, a way to make its environment
    with kept_if_cut_short(lambda: session), session.training(bool(progress)):
        session.segment.runner.run(job, state, session.recording)  # it decides who moves next

    _warn_if_never_stepped(session, steps)
    return Run(session.record())


def last_run() -> Run:
    """The run so far of the latest `train` or `fork` that was interrupted or met an error."""
    if not cut_short:
        raise LookupError("No run has been cut short. A finished run is what rl.train returns.")
    return cut_short[0]


def _warn_if_never_stepped(session: Session, steps: int) -> None:
    state, chief = session.state, session.segment.recipe.chief
    was_cut_short = checks.steps(steps) < steps or session.callbacks.stopped_at is not None
    if state.version or was_cut_short or steps == 1:  # one step asks for an untrained agent
        return
    fix = "Train for more steps"
    if not state.pushes:
        why = "the agent made no batch. A replay buffer must fill, and REINFORCE needs an episode"
    elif state.buffered:
        why = f"the chief waits for {chief.wait_for} gradients, and kept only {state.buffered}"
    else:
        why, fix = "every gradient was dropped by on_stale", "Loosen that rule"
    checks.warn(
        f"In {state.steps:,} steps the optimizer never took a step, so the weights are still the "
        f"first ones: {why}. {fix}."
    )
