"""A lab's last check: the learner's whole loop, on the probes and then on CartPole."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from rlcourse.debugging.probing import DISCOUNT, Reading
from rlcourse.lessons.checking.attempts import UNFIT, Outcome, Unfit
from rlcourse.lessons.checking.feedback import Result
from rlcourse.lessons.checking.parts import Part, namespace_of
from rlcourse.lessons.labs import probes
from rlcourse.lessons.labs.deferred import keras, tf
from rlcourse.lessons.labs.observing import generator, named, seeded
from rlcourse.lessons.labs.track import Track, greedy_returns

GOAL, BAR = 490, 475  # training stops at the first; 100 new episodes must then average the second
TRIES = 2  # on CartPole, so that one unlucky run fails nobody
MOST_SECONDS = 480  # of processor time, for all of it
MOST_CALLS = 600  # of a layer from Python: compiling takes under 200
PATIENCE = 20_000  # steps without a report, or reports without a step


@dataclass(frozen=True)
class Trial:
    """How a lab's agent is trained. Calling it tries an agent, and returns plain numbers."""

    network: str  # the names of the parts
    loop: str
    report: tuple[str, ...]  # the keys of what the loop yields
    envs: int
    rate: float  # Adam's
    limit: int  # steps on CartPole
    probe_steps: int
    suspects: Mapping[str, str]  # by probe: what to look at if it is the first to fail
    workers: int = 1
    policy: str = ""  # the part that makes the loop's last argument, if it has one
    continuous: bool = False
    exact: Part | None = field(default=None, compare=False)  # a check to pass first

    def __call__(self, function: Any, seed: int) -> dict[str, Any]:
        if self.exact and not (result := self.exact.verdict(function, np.random.default_rng(seed))):
            return {"exact": [result.advice, result.given, result.expected, result.actual]}
        parts = namespace_of(function) | {self.exact.name if self.exact else self.loop: function}
        deadline = time.process_time() + MOST_SECONDS
        readings, runs = self.on_probes(parts, seed, deadline), list[tuple[float, int]]()
        while all(each.passed for each in readings) and len(runs) < TRIES:
            runs.append(self.on_cartpole(parts, seed + len(runs), deadline))
            if runs[-1][0] >= BAR:
                break
        return {"readings": readings, "runs": runs}

    def on_probes(self, parts: Mapping[str, Any], seed: int, deadline: float) -> list[Reading]:
        """Each reading's mean over the last quarter of training, since one update can jolt it."""
        chose_well: list[bool] = []
        make = functools.partial(probes.AllProbes, chose_well)
        taken: list[list[Reading]] = []
        with _counting_calls() as calls:
            for network, track in self._training(parts, make, seed, DISCOUNT, deadline):
                if len(calls) > MOST_CALLS:
                    raise Unfit(_UNCOMPILED)
                if track.steps >= self.probe_steps * (0.75 + len(taken) / 80):
                    taken.append(list(probes.readings(network, self.continuous)))
                if track.steps >= self.probe_steps:
                    break
        means = np.mean([[each.learned for each in row] for row in taken], axis=0).tolist()
        found = [each._replace(learned=mean) for each, mean in zip(taken[0], means, strict=True)]
        late = float(np.mean(chose_well[-len(chose_well) // 5 :]))
        return [*found, Reading("acting", "the share of better actions, late in training", 1, late)]

    def on_cartpole(
        self, parts: Mapping[str, Any], seed: int, deadline: float = np.inf
    ) -> tuple[float, int]:
        """The mean of 100 greedy episodes after training, and the steps that it took."""
        make = functools.partial(gym.make, "CartPole-v1")
        training = self._training(parts, make, seed, 0.99, deadline, GOAL)
        network, track = next(each for each in training if each[1].finished)
        return float(greedy_returns(network, lambda: self._fitted(make())).mean()), track.steps

    def _training(
        self,
        parts: Mapping[str, Any],
        make: Callable[[], gym.Env],
        seed: int,
        discount: float,
        deadline: float,
        goal: float = np.inf,
    ) -> Iterator[tuple[Any, Track]]:
        played: list[int] = []  # which environments were stepped since the latest report
        track = Track(
            lambda: _Watched(self._fitted(make()), played), self.envs, seed, goal, self.limit
        )
        with seeded(seed):
            network = parts[self.network](gym.spaces.flatdim(track.envs[0].observation_space), 2)
        given = track.envs, network, keras.optimizers.Adam(self.rate), np.random.default_rng(seed)
        policy = [parts[self.policy]()] if self.policy else []
        first, idle = network.get_weights(), 0
        for count, report in enumerate(generator(parts[self.loop](*given, discount, *policy))):
            named(report, "What it yields", self.report)
            self._check_turns(count, len(set(played)))
            if count == 10 and all(map(np.array_equal, first, network.get_weights())):
                raise Unfit(_UNCHANGED)
            idle = 0 if played else idle + 1
            if idle > PATIENCE // 10:
                raise Unfit(f"It yields {idle:,} reports in a row, and plays no new steps.")
            if time.process_time() > deadline:
                raise Unfit(f"It is still training after {MOST_SECONDS} s. {_UNCOMPILED_ADVICE}")
            played.clear()
            yield network, track
        raise Unfit(f"It stops after {track.steps:,} steps. Loop for ever: its caller stops it.")

    def _check_turns(self, count: int, envs_played: int) -> None:
        if count == 0 and envs_played < self.envs:
            waits = " Each worker must have a gradient waiting, or none is ever stale."
            raise Unfit(
                f"Before its first report it plays in {envs_played} of the {self.envs} "
                f"environments, and should play in all.{waits * (self.workers > 1)}"
            )
        if count and envs_played > self.envs / self.workers:
            raise Unfit(
                f"Between two reports it plays in {envs_played} environments. One worker should "
                f"move at a time, with {self.envs // self.workers} environments of its own."
            )

    def _fitted(self, env: gym.Env) -> gym.Env:
        if not self.continuous:
            return env
        space = gym.spaces.Box(-np.inf, np.inf, (1,))
        return gym.wrappers.TransformAction(env, lambda action: int(action[0] > 0), space)


@dataclass
class WholeLoop(Part):
    """A part whose `observe` is a `Trial`. No solution is run beside it: the answers are known."""

    seconds: float = 2 * MOST_SECONDS

    def key(self, rng: np.random.Generator) -> "_Verdict":
        assert isinstance(self.observe, Trial)
        return _Verdict(self.name, self.observe, [self.inputs(rng)])


@dataclass
class _Verdict:
    name: str
    trial: Trial
    cases: list[tuple[Any, ...]]

    def judge(self, outcomes: list[Outcome]) -> Result:
        (outcome,) = outcomes
        if outcome.blank:
            return Result(self.name, "not attempted")
        if outcome.error:
            error = "" if outcome.error == UNFIT else outcome.error
            return Result(self.name, "wrong", outcome.advice, actual=error)
        if "exact" in outcome.value:
            return Result(self.name, "wrong", *map(str, outcome.value["exact"]))
        for each in (Reading(*row) for row in outcome.value["readings"]):
            if not each.passed:
                advice = f"{_PROBES[each.probe]} {self.trial.suspects[each.probe]}"
                given = f"{each.quantity}, with a discount of {DISCOUNT}"
                numbers = f"{each.expected:z.2f}", f"{each.learned:z.2f}"
                return Result(self.name, "wrong", advice, given, *numbers)
        scores = " and ".join(f"{score:.0f}" for score, _ in outcome.value["runs"])
        score, steps = outcome.value["runs"][-1]
        if score < BAR:
            given = f"100 greedy episodes of CartPole, after each of {TRIES} runs"
            return Result(self.name, "wrong", _WEAK, given, f"a mean of {BAR} or more", scores)
        said = f"It learns the probes' values, and after {steps:,} steps of CartPole it averages "
        again = ", at the second try" * (len(outcome.value["runs"]) > 1)
        return Result(self.name, "passed", f"{said}{score:.0f} in 100 new episodes{again}.")


def a_seed(rng: np.random.Generator) -> tuple[int]:
    return (int(rng.integers(10**4)),)


class _Watched(gym.Wrapper):
    def __init__(self, env: gym.Env, played: list[int]) -> None:
        super().__init__(env)
        self.played = played

    def step(self, action: Any) -> Any:
        self.played.append(id(self))
        if len(self.played) > PATIENCE:
            raise Unfit(_SILENT)
        return self.env.step(action)


@contextlib.contextmanager
def _counting_calls() -> Iterator[list[None]]:
    """Gains an entry whenever Python runs a dense layer, which a compiled function does not."""
    calls: list[None] = []
    dense, original = keras.layers.Dense, keras.layers.Dense.call

    @functools.wraps(original)
    def counted(*arguments: Any, **options: Any) -> Any:
        calls.append(None)
        return original(*arguments, **options)

    dense.call = tf.autograph.experimental.do_not_convert(counted)
    try:
        yield calls
    finally:
        dense.call = original


_PROBES = {
    "reward": "It fails the reward probe, where one step pays 1 and the episode ends.",
    "observation": "It fails the observation probe, where room 0 pays 1 and room 1 pays -1.",
    "action": "It fails the action probe, where one action pays 1 and the other -1.",
    "discount": "It fails the discount probe, where room 0 leads to rooms that pay 4 or 0.",
    "truncation": "It fails the truncation probe, where a time limit cuts half of the episodes.",
    "acting": "It learns which action is better, but does not go on to take it.",
}
_UNCOMPILED_ADVICE = (
    "Acting and learning should each go through a `tf.function` that is made once, before the "
    "loop, and is always given arrays of the same shapes."
)
_UNCOMPILED = f"Python runs the network again and again, which is slow. {_UNCOMPILED_ADVICE}"
_UNCHANGED = (
    "After ten reports the network that it was given has not changed. The optimizer's steps must "
    "go to that network, and not to a copy."
)
_SILENT = (
    f"It plays {PATIENCE:,} steps without a report. Is `yield` inside the loop, and does the "
    "condition for learning ever come true?"
)
_WEAK = (
    "It learns the probes, so the parts fit together, but it does not master CartPole. Hold your "
    "loop's numbers against the text's. Then go on to the next section, where `rl.diagnose` and "
    "`rl.diff` look for the cause."
)
