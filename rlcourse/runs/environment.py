"""A run's environment. Every instance that is trained, evaluated or drawn in is made here."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from rlcourse.envs.adapter import persistent_state, rendering
from rlcourse.envs.adapter.persistent_state import Carried, EnvState
from rlcourse.envs.adapter.reading import Reading
from rlcourse.envs.adapter.source import EnvSource, plain_arguments, registered
from rlcourse.envs.adapter.wrapper import Adapted
from rlcourse.maths import checks
from rlcourse.runners.runner import Runner
from rlcourse.runners.simulated import Simulated
from rlcourse.runners.threads import Threads
from rlcourse.runs import description
from rlcourse.runs.worker_envs import WorkerEnvs
from rlcourse.update.experience import Task
from rlcourse.user_code.snapshot import Snapshot


@dataclass(frozen=True)
class FromFile:
    """What a saved run says of its environment, which would otherwise be found by making one."""

    spec: dict[str, Any] | None  # its id and arguments
    references: dict[str, float] | None
    carried: Carried
    lost: list[str]  # state that matters, and that the file could not hold
    why_not_made: str = ""


@dataclass(frozen=True, eq=False)
class Environment:
    """While a run trains, this holds the user's own `source`. A `Run` holds its `snapshot()`,
    which makes copies. A loaded run may be able to make none."""

    name: str = ""
    reading: Snapshot[Reading] = field(default_factory=lambda: Snapshot(Reading()))
    words: description.Words = field(default_factory=dict)
    arguments: dict[str, Any] | None = None  # its id and arguments, if those are plain data
    from_file: FromFile | None = None
    # While it is trained in:
    source: EnvSource | None = None
    sample: Adapted | None = None  # the instance that was tried
    # In a snapshot:
    code: Snapshot[tuple[Any, Any]] | None = None  # what the user gave, and what its id meant
    world: Snapshot[Any] | None = None  # the bare environment, if it can sketch or rate itself
    final_state: EnvState = field(default_factory=dict)  # of worker 0's instance
    in_training: bool = False  # training goes on in the original, so that is never handed out

    @classmethod
    def tried(
        cls, env: Any, reading: Reading, workers: int, task: Task | None = None
    ) -> "Environment":
        """`env` is an id, a function or an environment. It must have the spaces of `task`."""
        source = EnvSource(env, reading)
        with tried_for(task, source, workers, thoroughly=True) as sample:
            for message in source.warnings:
                checks.warn(message)
        return cls.of(source, sample)

    @classmethod
    def of(cls, source: EnvSource, sample: Adapted) -> "Environment":
        reading, words = Snapshot(source.reading), description.of_env(sample)
        return cls(source.name, reading, words, plain_arguments(sample), None, source, sample)

    def check_copies(self, runner: Runner, workers: int, evaluate_every: int) -> None:
        """Refuse it if this process needs several instances, and they would not be independent."""
        assert self.source is not None
        evaluates = evaluate_every and not self.source.is_one_object  # that is copied to evaluate
        in_this_process = isinstance(runner, Simulated | Threads)
        if self.source.sharing and in_this_process and (workers > 1 or evaluates):
            raise ValueError(self.source.sharing)
        if evaluate_every:
            self.snapshot(in_training=True).make().close()

    def differs_from(self, other: "Environment") -> bool:
        """As far as names and plain arguments tell."""
        both_are_known = self.arguments and other.arguments
        return self.name != other.name or bool(both_are_known and self.arguments != other.arguments)

    def snapshot(self, in_training: bool) -> "Environment":
        """As it is now, whatever a later cell assigns."""
        if self.source is None or self.sample is None:
            return self
        bare = self.sample.unwrapped
        spec = gym.registry.get(bare.spec.id) if bare.spec else None  # a function may use the id
        describes_itself = hasattr(bare, "reference_returns") or hasattr(bare, "sketch")
        return replace(
            self,
            reading=Snapshot(self.source.reading),
            source=None,
            sample=None,
            code=Snapshot((_with_its_class(self.source.given), _with_its_class(spec))),
            world=Snapshot(bare) if describes_itself else None,
            in_training=in_training,
        )

    def after(self, final_state: EnvState) -> "Environment":
        """For a run whose worker 0 has left its instance in that state."""
        return replace(self, final_state=final_state) if final_state else self

    def for_workers(self, carried: Carried) -> WorkerEnvs:
        return WorkerEnvs(self.source or self.make, carried)

    def make(self, worker: int = 0) -> Adapted:
        """A new instance from a snapshot, as a worker was given it."""
        with self._copied_source() as source:
            env = source()
        env.warnings = None  # training has shown its warnings
        return env

    @contextlib.contextmanager
    def open(
        self, task: Task, other: Any = None, drawn: bool = False, fresh: bool = False
    ) -> Iterator[Adapted]:
        """An instance to evaluate in, with the state that training left unless `fresh`. Or else
        the user's `other` environment. Either normalises observations as at the end of training."""
        with contextlib.ExitStack() as closing:
            if other is None:
                with self._copied_source() as source:
                    env = closing.enter_context(rendering.drawing(source) if drawn else source())
                env.warnings = None
                persistent_state.carry(env.env, {} if fresh else self.carried)
                if self.lost:
                    checks.warn(_LOST.format(self.lost[0].partition(" ")[2]))
            else:
                source = EnvSource(other, self.reading.copy())
                env = closing.enter_context(tried_for(task, source))
                if drawn:
                    closing.close()
                    env = closing.enter_context(rendering.drawing(source))
            with persistent_state.trained_statistics(env.env, self.carried):
                yield env

    @cached_property
    def carried(self) -> Carried:
        """The state that training left behind, and that a new instance lacks."""
        if not self.final_state:
            return self.from_file.carried if self.from_file else {}
        if self.code is None or self.code.shares(gym.Env):
            return {}
        try:
            with warnings.catch_warnings(action="ignore"):  # training has shown them
                return persistent_state.persistent(self.final_state, self.make)
        except Exception as error:
            checks.warn(_NOT_COMPARED.format(error))
            return {}

    @property
    def lost(self) -> list[str]:
        return self.from_file.lost if self.from_file and not self.final_state else []

    @cached_property
    def encode(self) -> Callable[[Any], Any]:
        """From an observation as the environment gives it to what the agent stores."""
        with warnings.catch_warnings(action="ignore"), self.make() as env:
            encode = env.encode
        return encode

    @cached_property
    def encode_actions(self) -> Callable[[Any], Any]:
        """From continuous actions as the environment takes them to those that the agent stores."""
        with warnings.catch_warnings(action="ignore"), self.make() as env:
            encode = env.actions.box.encode
        return encode

    @cached_property
    def bare(self) -> Any:
        """The environment without its wrappers, if it can sketch or rate itself. Do not step it."""
        if self.sample is not None:
            return self.sample.unwrapped
        return self.world.isolated_copy() if self.world else None

    @cached_property
    def references(self) -> dict[str, float]:
        if self.from_file and self.from_file.references is not None:
            return self.from_file.references
        return dict(getattr(self.bare, "reference_returns", dict)())

    @contextlib.contextmanager
    def _copied_source(self) -> Iterator[EnvSource]:
        if self.code is None:
            assert self.from_file is not None
            raise LookupError(self.from_file.why_not_made)
        if self.code.shares(gym.Env):
            if self.in_training:
                raise TypeError(_IN_TRAINING.format(self.name))
            checks.warn(_NOT_COPIED.format(self.name))
        given, spec = self.code.isolated_copy() if self.in_training else self.code.copy()
        with registered(spec) if spec else contextlib.nullcontext():
            yield EnvSource(given, self.reading.copy())


def tried_for(
    task: Task | None, source: EnvSource, workers: int = 1, thoroughly: bool = False
) -> Adapted:
    """An instance from `source`, if it has the spaces that a run was trained for."""
    env = source.tried(workers, thoroughly)
    if task is not None and Task.of(env, task.rescaling) != task:
        env.close()
        raise ValueError(f"The run was trained for {task}, not {Task.of(env)}.")
    return env


def _with_its_class(given: Any) -> Any:
    """An id's entry point may be the name of a class that a later cell defines again."""
    if isinstance(given, EnvSpec) and isinstance(given.entry_point, str):
        creator: Any = load_env_creator(given.entry_point)
        return replace(given, entry_point=creator)
    return given


_IN_TRAINING = (
    "This {} cannot be copied, and playing in it would disturb training. Train on a function that "
    "makes a new one each time: env=lambda: MyEnv()."
)
_NOT_COPIED = (
    "This run's {} cannot be copied, so it is used as it is now, with any change made since "
    "training. To avoid that, train on a function that makes it."
)
_NOT_COMPARED = (
    "A new instance of the environment raised {!r}, so the state that it gathered in training, "
    "such as a running mean, could not be found. New instances start without it."
)
_LOST = (
    "In training, this environment gathered state that changes how it plays ({}). A file holds "
    "only numbers and arrays, so that starts anew here. To use one that has it, pass env=."
)
