"""`Segment`: all the settings that a run trains under, from one update on.

A run is a sequence of segments. `rl.train` makes the first. Resuming, `Trainer.change` and
`Run.fork` each get the next from `Segment.changed`.
"""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from rlcourse.envs.adapter.reading import Reading
from rlcourse.recording.recording import Recording
from rlcourse.runners.runner import Runner
from rlcourse.runners.simulated import Simulated
from rlcourse.runs import schedules, units, validation
from rlcourse.runs.architecture import Architecture
from rlcourse.runs.changes import AGENTS_OWN, Changes, Operation, check_allowed, check_same_losses
from rlcourse.runs.compiled_agent import CompiledAgent
from rlcourse.runs.environment import Environment
from rlcourse.runs.missing_code import Missing, missing_in
from rlcourse.update.experience import Task
from rlcourse.update.layout import Layout
from rlcourse.update.recipe import Recipe
from rlcourse.user_code.snapshot import Snapshot

if TYPE_CHECKING:
    from rlcourse.networks.differentiation import Differentiator


@dataclass(frozen=True, eq=False)
class Segment:
    code: Snapshot[tuple[Any, Recipe]]  # the agent and the recipe
    compiled: CompiledAgent
    runner: Runner
    env: Environment = field(default_factory=Environment)
    seed: int = 0
    first_update: int = 0
    first_step: int = 0  # environment steps, counted over all workers
    last_step: int = 0  # at which the workers stop
    new_workers: bool = True  # they start anew, as in every call to `train`
    new_env: bool = False
    is_repeat: bool = False  # a fork trains with the agent as it was recorded

    @classmethod
    def of_external_loop(cls, recipe: Recipe, layout: Layout) -> "Segment":
        """A Recorder's, which has no agent and no environment."""
        code, architecture = Snapshot((None, recipe)), Architecture(Task((), "float32", 0), layout)
        return cls(code, CompiledAgent(code, architecture), Simulated())

    @property
    def agent(self) -> Any:
        """The user's own object, to train with. To look back at a run, use a copy of `code`."""
        return self.code.original[0]

    @property
    def recipe(self) -> Recipe:
        """The user's own rules, to train with."""
        return self.code.original[1]

    @property
    def differentiator(self) -> "Differentiator":
        """The one to train with."""
        trained = None if self.is_repeat else self.compiled.trained
        return trained or self.compiled.recorded

    @property
    def task(self) -> Task:
        return self.compiled.architecture.task

    @property
    def missing_code(self) -> list[Missing]:
        """What `rl.load` was not given."""
        return missing_in(self.agent, self.recipe, self.runner)

    def as_recorded(self) -> tuple[Any, Recipe]:
        """The differentiator and the recipe for reconstructing its updates."""
        differentiator = None if self.agent is None else self.compiled.recorded
        return differentiator, self.code.isolated_copy()[1]

    def copy(self) -> "Segment":
        """To train under again, with the code as it was."""
        return replace(self, code=Snapshot(self.code.copy()), is_repeat=True)

    def changed(
        self, changes: Changes, operation: Operation, recording: Recording, steps: int
    ) -> "Segment":
        """The segment that follows this one after that many `steps`.

        This only checks and builds. Nothing takes effect until a `Session` is given the result.
        """
        resuming = operation is Operation.RESUME
        agent, recipe = self.agent, changes.applied_to(self.recipe)
        runner, last_step = changes.runner or self.runner, changes.last_step or self.last_step
        if changes.agent is not None:
            agent = changes.agent
            validation.check_agent(agent)
            own = units.recipe_of(agent, self.task, recipe.workers)
            recipe = replace(recipe, **{name: getattr(own, name) for name in AGENTS_OWN})
        check_allowed(operation, (self.agent, self.recipe), (agent, recipe))
        for missing in missing_in(agent, recipe, runner):
            raise missing.error()
        validation.check_runner(runner, recipe)
        recipe.periods(recording.layout)  # refuses names that the agent does not have
        clipping_changes = changes.agent is not None or recipe.clip is not self.recipe.clip
        if clipping_changes and not resuming and recording.table.rows:
            validation.check_no_gradient_is_held(runner)

        env = self.env
        if changes.env is not None:
            env = Environment.tried(changes.env, self._reading(changes), recipe.workers, self.task)
            assert env.sample is not None
            validation.check_actions(agent, self.task, env.sample.env.action_space)
            env.check_copies(runner, recipe.workers, recording.evaluate_every)

        steps_left = steps, max(last_step, steps + 1)
        recipe = schedules.continued((self.agent, self.recipe), (agent, recipe), steps_left)
        code, compiled = Snapshot((agent, recipe)), self.compiled
        if changes.agent is not None:
            compiled = compiled.with_agent(code, env.sample, operation)
        following = Segment(
            code,
            compiled,
            runner,
            env,
            seed=self.seed if changes.seed is None else changes.seed,
            last_step=last_step,
            new_workers=resuming,
            new_env=env.differs_from(self.env) if resuming else env is not self.env,
            is_repeat=self.is_repeat and changes.agent is None,
        )
        if changes.agent is not None and not resuming:
            check_same_losses(following.differentiator, recipe, recording)
        return following

    def _reading(self, changes: Changes) -> Reading:
        return replace(self.env.reading.copy(), **changes.given("observations", "action_mask"))
