"""`Run`: what `train` returns, and `load` reads back."""

import contextlib
import copy
import dataclasses
from collections.abc import Callable, Iterator
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.spaces import flatdim

from rlcourse.envs.adapter.guards import InvalidOutput
from rlcourse.maths import checks
from rlcourse.maths.rescaling import without_reward_scale
from rlcourse.maths.scaling import Scaling, scaling_from
from rlcourse.recording.drift import DriftWarning
from rlcourse.recording.history import Branch, Evaluation
from rlcourse.recording.interrupts import explain
from rlcourse.recording.reconstruction import Reconstructor
from rlcourse.recording.table import Updates
from rlcourse.recording.update import ScaledWeights, Update
from rlcourse.runs import description
from rlcourse.runs.changes import Changes
from rlcourse.runs.episode import Played
from rlcourse.runs.evaluation import TrainedAgent
from rlcourse.runs.fork import Fork
from rlcourse.runs.keras_model import keras_model
from rlcourse.runs.policy import Policy
from rlcourse.runs.record import Record
from rlcourse.runs.session import Session
from rlcourse.runs.storage import exports, run_file
from rlcourse.runs.storage.archive import FilePath
from rlcourse.update.experience import Batch
from rlcourse.update.recipe import Recipe
from rlcourse.update.samples import is_critic

if TYPE_CHECKING:
    import keras

    from rlcourse.views.episode import EpisodeView


class Run:
    """A trained agent, and the record of how it got there. Nothing done later changes it.

    `seconds` is the time that training took. `own_loop` is True for the run of a `Recorder`.
    """

    _never_changes = True  # so a snapshot of a function that refers to a run does not copy the run

    def __init__(self, record: Record) -> None:
        end = record.end
        self._record, self._state, self._recording = record, record.state, record.recording
        self._env, self._reconstructor = end.env, Reconstructor(record.recording, record.segments)
        self.name, self.env_name, self.seconds = record.name, end.env.name, record.seconds
        self.task, self.runner, self.seed = end.task, end.runner, end.seed
        self.own_loop = end.agent is None

    @property
    def agent(self) -> Any:
        """A copy of the agent, as it was when training ended."""
        return self._record.end.code.copy()[0]

    @property
    def recipe(self) -> Recipe:
        """The clip rule, optimizer, chief, on_stale and workers, as they were at the end."""
        return self._record.end.code.copy()[1]

    @cached_property
    def recipes(self) -> dict[int, Recipe]:
        """Each recipe of a run that was resumed or changed, by its first update."""
        return {each.first_update: each.code.copy()[1] for each in self._record.segments}

    @property
    def description(self) -> str:
        """What was made of the environment's observations, actions and rewards. Print it."""
        if self.own_loop:
            return repr(self)
        env, normalise = self._env, bool(self._state.moments.size)
        text = description.of_run(env.words, self.task, self.agent, normalise, [*env.carried])
        return f"{self!r}\n{text}"

    @property
    def steps(self) -> int:
        """Environment steps taken, over all workers."""
        return self._state.steps

    @property
    def weights(self) -> np.ndarray:
        """The final weights, as one flat vector."""
        scaling, weights = self._scaling, self._state.weights
        return weights.copy() if scaling is None else ScaledWeights.of(weights, scaling)

    @property
    def layout(self) -> dict[str, slice]:
        """Each layer's slice of a flat vector."""
        return dict(self._recording.layout.layers)

    @property
    def episode_returns(self) -> np.ndarray:
        """The return of each finished episode, in the environment's own units."""
        return self._recording.episode_returns

    @property
    def episode_steps(self) -> np.ndarray:
        """The run's step count when each of those episodes ended."""
        return self._recording.episode_steps

    @cached_property
    def updates(self) -> Updates:
        """Columns with one row for each pushed gradient: worker, staleness, norms and more."""
        return Updates(self._recording.table)

    @property
    def openable(self) -> list[range]:
        """The updates that `update` can open: all, unless the run outgrew `memory_mb`."""
        return self._recording.openable

    def update(self, index: int) -> Update:
        """Open one update, counting from 0. Negative numbers count from the end."""
        return self._reconstructor.open(self._position(index))

    def batch(self, index: int) -> Batch:
        """An update's arrays, as in `update.batch`, but at once: nothing is reconstructed."""
        return self.task.rescaling.restored(self._recording.batch(self._position(index)))

    def fork(
        self,
        update: int,
        *,
        steps: int | None = None,
        seed: int | None = None,
        name: str | None = None,
        progress: bool = True,
        **changes: Any,
    ) -> "Run":
        """A run with the same updates before `update`, and another future. With nothing changed,
        it equals this one. The past is trained again, so a fork takes as long as training did.

        `changes` are those of `Trainer.change`. `steps` counts from the fork; by default it ends
        where this run does. Another `seed` gives other actions and episodes from the fork on.
        If the past cannot be repeated, it warns, and goes on from the weights in new episodes.
        """
        self._refuse_own_loop()
        rows = self._recording.table.rows
        if update != rows or not rows:
            update = self._position(update)
        elif steps is None:
            raise IndexError(
                f"This run has updates 0 to {rows - 1}, so nothing follows a fork at {rows}. Fork "
                "earlier, or pass steps= to go on from its end."
            )
        name = str(name or f"{self.name}, forked at update {update}")
        asked = dataclasses.replace(Changes.from_keywords(changes, self.agent), seed=seed)
        fork = Fork(self._record, int(update), steps, name, asked)
        with kept_if_cut_short(lambda: fork.session):
            return Run(fork.train(bool(progress)))

    @property
    def branch(self) -> Branch | None:
        """Where a fork left the run that it came from: `update`, `steps` and `exact`."""
        return self._recording.branch

    @property
    def evaluations(self) -> list[Evaluation]:
        """Those that `evaluate_every` asked for, each with `steps`, `returns` and their `mean`."""
        return sorted(copy.deepcopy(self._recording.evaluations), key=lambda each: each.steps)

    @property
    def best_weights(self) -> np.ndarray:
        """Of the best evaluation in the latest environment; the earliest, if several tie."""
        for each in reversed(self._recording.evaluations):
            if each.weights is not None:
                return each.weights.copy()
        raise LookupError(
            "This run has no evaluations to choose by. Train with evaluate_every=5_000, or another "
            "number of steps that the run reaches."
        )

    @cached_property
    def model(self) -> "keras.Model":
        """A Keras model with the final weights and any scaling, which loads without rlcourse.
        Of several networks it is the one that acts. Changing it does not change the run."""
        self._refuse_own_loop()
        return keras_model(self._record.end.compiled, self._state.weights, self._scaling)

    def outputs(
        self, observations: Any, weights: np.ndarray | None = None, *, actions: Any = None
    ) -> dict[str, np.ndarray]:
        """Each head's output for a sequence of observations, as the environment gives them.

        `weights` may be any flat vector of this run, such as an update's `weights_before`. If the
        run normalises observations, an update's vectors bring the scaling of its batch with them.

        An agent's further networks are there too, by name. One that takes an action is given
        `actions`, one for each observation and in the environment's units, or else the greedy one.
        """
        trained = self._trained(weights)
        if not (self.task.masked and np.shape(observations)[1:] == self.task.stored):  # a batch's
            try:
                observations = [*map(self._env.encode, observations)]
            except (InvalidOutput, TypeError) as error:
                error.add_note(
                    "This takes a sequence of observations. For one, pass [observation]."
                )
                raise
        if actions is not None:
            actions = self._encoded(actions, len(observations))
        return trained.outputs(np.array(observations, self.task.dtype), actions)

    def values(
        self, observations: Any, weights: np.ndarray | None = None, *, actions: Any = None
    ) -> np.ndarray:
        """For N observations, V (N,) or Q (N, actions), in the environment's own reward units.

        With networks whose names start with "critic", it is the smallest of their outputs, (N,):
        for SAC, the soft Q-value of `actions`, or of the greedy action.
        """
        outputs = self.outputs(observations, weights, actions=actions)
        if critics := [outputs[name] for name in outputs if is_critic(name)]:
            smallest = np.min(critics, axis=0)
            outputs = {"value" if smallest.shape[1] == 1 else "q": smallest}
        outputs = without_reward_scale(outputs, self._record.end.compiled.recorded.agent)
        if "value" in outputs:
            return outputs["value"][:, 0]
        if "q" not in outputs:
            raise TypeError(
                f'{type(self.agent).__name__} has no output named "value" or "q", so it learns no '
                f"values. run.outputs(observations) gives its {', '.join(outputs)}."
            )
        return outputs["q"]

    def policy(
        self, greedy: bool = True, *, seed: int = 1, weights: np.ndarray | None = None
    ) -> Policy:
        """A function from an observation, as the environment gives it, to the action to take.

        It is the policy of `evaluate`. With a recurrent network, call its `reset()` before each
        episode.
        """
        checks.flag("greedy", greedy)
        trained = self._trained(weights)
        with self._env.open(self.task) as instance:
            return Policy(trained.actor(instance, seed, greedy))

    def evaluate(
        self,
        episodes: int = 20,
        seed: int = 1,
        *,
        greedy: bool = True,
        env: Any = None,
        max_steps: int = 10_000,
        weights: np.ndarray | None = None,
    ) -> np.ndarray:
        """The returns of new episodes, in the environment's own units.

        With `greedy`, the agent does not explore; otherwise it acts as at the end of training.
        An episode that outlasts `max_steps` is truncated there, with a warning. `weights` may be
        `best_weights` or an update's; by default they are the final ones.
        """
        checks.whole("episodes", episodes)
        trained = self._trained(weights)
        with self._env.open(self.task, env) as instance:
            return trained.returns(instance, seed, greedy, episodes, max_steps)

    def play(
        self,
        seed: int = 1,
        *,
        greedy: bool = True,
        env: Any = None,
        max_steps: int = 1_000,
        frames: bool = True,
        weights: np.ndarray | None = None,
    ) -> Played:
        """One episode, step by step: observations, actions, rewards, outputs and frames."""
        trained = self._trained(weights)

        def episode(frames: bool, fresh: bool) -> Played:
            with self._env.open(self.task, env, frames, fresh) as instance:
                return trained.episode(instance, seed, greedy, max_steps, frames)

        # State that is only scenery, such as how far the ground has scrolled, starts anew.
        fresh = frames and env is None and bool(self._env.carried)
        return episode(frames, fresh and episode(False, True).same_as(episode(False, False)))

    def watch(self, seed: int = 1, **options: Any) -> "EpisodeView":
        """A widget that plays one episode. It takes the options of `play`."""
        from rlcourse.views.episode import EpisodeView

        return EpisodeView(self.play(seed, **options))

    @cached_property
    def reference_returns(self) -> dict[str, float]:
        """Returns to compare a curve with, such as random play's, if the environment knows any."""
        return dict(self._env.references)

    @property
    def world(self) -> Any:
        """A copy of the bare environment, if it is one that can sketch or rate itself."""
        return self._env.world.copy() if self._env.world else None

    def sketch(self, observations: Any) -> list[list[str]] | None:
        """A batch's observations as rows of characters; None if the environment has no grid."""
        world = self._env.bare
        if not hasattr(world, "sketch") or self._scaling is not None:
            return None
        if self.task.size != flatdim(world.observation_space):
            return None  # a wrapper has changed them
        if self.task.masked and np.shape(observations)[1:] == self.task.stored:
            observations = self.task.split(np.asarray(observations))[0]
        return [world.sketch(each) for each in observations]

    def contents(self) -> Record:
        """A copy of all that the run holds, for `train` to go on from."""
        return dataclasses.replace(self._record.copy(), name=self.name)

    def save(self, path: FilePath) -> None:
        """Write everything to one file, such as "a3c.rlrun", for `rl.load`. It holds no code."""
        run_file.write(dataclasses.replace(self._record, name=str(self.name)), path)

    def to_html(self, path: FilePath, batches: int = 5000, **options: Any) -> None:
        """Write the inspector as one page that works offline. `options` are `rl.inspector`'s.

        Every update keeps its numbers, and about `batches` of them keep their batch too.
        """
        exports.write_html(self, path, batches, options)

    def to_csv(self, path: FilePath) -> None:
        """Write `updates` as a table, with the run's name in the first column."""
        exports.write_csv(self, path)

    def to_dataframe(self) -> Any:
        """`updates` as a pandas DataFrame."""
        return exports.dataframe(self.updates)

    def to_tensorboard(self, folder: FilePath) -> None:
        """Write the returns and the columns of `updates`, for `tensorboard --logdir`."""
        exports.write_tensorboard(self, folder)

    def to_gif(self, path: FilePath, seed: int = 1, **options: Any) -> None:
        """Write one episode as an animation. It takes the options of `play`."""
        exports.write_gif(self.play(seed, **options), path)

    def __repr__(self) -> str:
        returns = self.episode_returns[-20:]
        latest = f"; the last {len(returns)} averaged {returns.mean():.1f}" if len(returns) else ""
        latest += f"; {brief}" if (brief := self._env.words.get("brief")) else ""
        return (
            f"<Run {self.name!r}: {self.steps:,} steps, {self._recording.table.rows:,} updates, "
            f"{len(self._recording.episodes):,} episodes{latest}>"
        )

    def _position(self, index: int) -> int:
        rows = self._recording.table.rows
        if isinstance(index, bool) or not isinstance(index, Integral):
            raise TypeError(f"An update's number is a whole number, not {index!r}.")
        if not rows:
            raise IndexError(
                "This run has no recorded updates: it was too short, or trained with record=False."
            )
        if not -rows <= index < rows:
            raise IndexError(f"There is no update {index}. This run has updates 0 to {rows - 1}.")
        return int(index) % rows

    def _encoded(self, actions: Any, count: int) -> np.ndarray:
        if not (self.task.continuous and self._recording.layout.networks):
            raise ValueError(
                "actions= is for an agent whose critic takes a continuous action, such as SAC. "
                "Leave it out."
            )
        encoded = self._env.encode_actions(actions)
        if len(encoded) != count:
            raise ValueError(
                f"Give one action for each of {count} observations, not {len(encoded)}."
            )
        return encoded

    def _refuse_own_loop(self) -> None:
        if self.own_loop:
            raise TypeError("This run comes from a Recorder. Use the model of your own loop.")

    @property
    def _scaling(self) -> Scaling | None:
        moments = self._state.moments
        return scaling_from(moments, self.task.stored) if moments.size else None

    def _trained(self, weights: np.ndarray | None = None) -> TrainedAgent:
        self._refuse_own_loop()
        end, size = self._record.end, self._recording.layout.size
        if weights is not None and np.shape(weights) not in ((size,), (1, size)):
            raise ValueError(
                f"weights must be a flat vector of this run's {size:,} weights, such as "
                "run.best_weights or run.update(k).weights_after."
            )
        if isinstance(weights, ScaledWeights) and weights.scaling is None:
            checks.warn(_NO_SCALING, DriftWarning)
        return TrainedAgent(
            end.code,
            end.compiled.recorded,
            self._state.weights if weights is None else weights,
            getattr(weights, "scaling", None) or self._scaling,
            end.recipe.progress(self.steps),
            self._record.memories.get(0, {}),
        )


cut_short: list[Run] = []


@contextlib.contextmanager
def kept_if_cut_short(session: Callable[[], Session | None]) -> Iterator[None]:
    """After an interrupt or an error, keep the run so far for `rl.last_run`."""
    try:
        yield
    except BaseException as error:
        if (stopped := session()) is not None:
            cut_short[:] = [Run(stopped.record())]
            explain(error, f"rl.last_run() returns the run so far ({cut_short[0].steps:,} steps).")
        raise


def load(path: FilePath, *, env: Any = None, **code: Any) -> Run:
    """Load a saved run. The file is data only, so loading it runs nobody's code.

    A run made with your own code still loads for viewing. To reopen its updates, evaluate or
    resume it, pass that code back under the name of the place where it was used: `env=`,
    `action_mask=`, `network=`, `agent=`, `clip=`, `on_stale=`, `rate=`, and so on. Errors name
    what is missing.
    If it was resumed or changed, pass a list, with one entry for each call to `train` or `change`.
    """
    return Run(run_file.read(path, env, code))


_NO_SCALING = (
    "The observations' scaling at this update is not known, as files in format 1 do not hold it. "
    "The run's final scaling was used."
)
