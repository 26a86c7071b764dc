"""`Recorder`: the inspector for a training loop that is not the library's. See docs/recorder.md."""

import sys
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from rlcourse.debugging.recorder.run_writer import ExternalUpdate, RunWriter, one_number
from rlcourse.debugging.recorder.step_listener import StepListener
from rlcourse.debugging.recorder.training_loop import TrainingLoop, by_name, never_converted
from rlcourse.maths import checks
from rlcourse.maths.clipping import ClipRule, no_clip
from rlcourse.maths.rules import check_rule
from rlcourse.runs.missing_code import Missing
from rlcourse.runs.run import Run
from rlcourse.update.recipe import Recipe
from rlcourse.update.worker import clip as apply_clip


class Recorder:
    """Watches a Keras or PyTorch training loop. It changes no result.

        recorder = rl.Recorder(model, optimizer, auto=True)
        ...                                        # your loop, model.fit or model.learn
        rl.inspector(recorder.run)

    With `auto`, each optimizer step is an update, until `detach`, the end of a `with` block, or
    the end of the Recorder itself. Without it, you call `record`.

    `model` is a model or a variable. It and `optimizer` may each be a list of several, or a dict
    that names them. If you clip with one of the library's rules, pass it as `clip`; a Keras
    optimizer's own clipping is noticed. `seed` only labels the run, for `rl.compare`.
    """

    def __init__(
        self,
        model: Any,
        optimizer: Any = None,
        *,
        clip: ClipRule | None = None,
        name: str = "your loop",
        seed: int = 0,
        memory_mb: float = 256,
        auto: bool = False,
    ) -> None:
        checks.positive("memory_mb", memory_mb)
        checks.whole("seed", seed, least=0)
        if clip is not None:
            check_rule("clip", clip, "rl.shared_clip(5.0)")
        self.model, self.optimizer, self.name, self.seed = model, optimizer, str(name), int(seed)
        optimizers = by_name(optimizer)
        self._loop = loop = _training_loop_for(model, list(optimizers.values()))
        self.variables, self.layout = loop.variables, loop.layout
        if len(optimizers) > 1 and not auto:
            raise ValueError("Several optimizers need auto=True, which sees whose step is whose.")

        self._clip = clip or no_clip()
        rule = clip or loop.clip or (Missing("clip", "Your loop") if auto else no_clip())
        named = isinstance(optimizer, Mapping)
        kinds = [
            f"{type(each).__name__} ({key})" if named else key or type(each).__name__
            for key, each in optimizers.items()
        ]
        kept: Any = optimizer if hasattr(optimizer, "apply_gradients") else None
        recipe = Recipe(rule, kept, workers=len(kinds))
        self._writer = RunWriter(self.layout, loop.weights(), recipe, kinds, memory_mb)
        self._listener: StepListener | None = None
        if auto:
            losses = list(optimizers) if named else ["loss"] * len(kinds)
            self._listener = StepListener(self._writer, losses, clip, loop.sees_backward)
            loop.attach(self._listener)
            # The hooks do not refer to the Recorder, so running a cell again leaves no old ones.
            self._detach = weakref.finalize(self, _detach, loop, self._listener)
        else:
            self._rates = loop.rates(0)

    def record(
        self,
        gradients: Mapping[str, Sequence[Any]] | Sequence[Any],
        losses: Mapping[str, Any] | Any = None,
        *,
        applied: Sequence[Any] | None = None,
        batch: Mapping[str, Any] | None = None,
        steps: int = 1,
    ) -> None:
        """Without `auto`: call after each optimizer step, outside any `tf.function`.

        `gradients` maps each loss's name to what `tape.gradient` returned, or is one such list.
        `losses` are their values. `applied` is the list that you gave the optimizer, if that was
        not their (clipped) sum. `batch` names arrays with one number a sample, to be shown.
        `steps` is how far this update moves the curve's x axis.
        """
        if self._listener:
            raise TypeError(
                "With auto=True each step records itself, and record would count it twice. To add "
                "losses, their gradients or a batch, call recorder.before_step."
            )
        if self._loop.tracing():
            raise RuntimeError(
                "Call record outside tf.function: return the gradients from your training step."
            )
        named = gradients if isinstance(gradients, Mapping) else {"loss": gradients}
        given = [steps, by_name(named), losses, applied, batch or {}]
        self._loop.send(lambda arrays: self._record(*arrays), given)

    @never_converted
    def before_step(
        self,
        losses: Mapping[str, Any] | Any = None,
        gradients: Mapping[str, Sequence[Any]] | None = None,
        *,
        batch: Mapping[str, Any] | None = None,
    ) -> None:
        """With `auto`: say what the coming step learns from. An optimizer sees only a gradient.

        `losses` is the loss, or a dict of its terms, each with its weight. Each term then gets a
        gradient of its own: with Keras, pass those as `gradients`; with PyTorch, call this before
        `backward`. `batch` names arrays with one row a sample.
        """
        listener = self._listener
        if listener is None:
            raise TypeError("before_step is for auto=True. Without it, pass all this to record.")
        if not listener.attached:
            return listener.warn(_DETACHED)
        if self._loop.in_repeated_closure:
            return None
        by_loss = {}
        if isinstance(losses, Mapping) or gradients is not None:
            losses = by_name(losses) if isinstance(losses, Mapping) else {}
            gradients = self._loop.differentiate(losses) if gradients is None else gradients
            if not losses or set(losses) != set(by_loss := by_name(gradients)):
                raise ValueError("losses and gradients must be dicts with the same names.")
            self._writer.check_losses(list(losses))
            for name, each in by_loss.items():
                self._writer.check(each, f"of {name!r}")
        notes = [losses, by_loss, batch or {}, self._loop.overflow()]
        self._report(lambda arrays: listener.note(*arrays), notes)

    @never_converted
    def log(self, **signals: Any) -> None:
        """Add numbers to the latest update, as in `log(entropy=0.6)`. Each becomes a column."""
        writer, listener, loop = self._writer, self._listener, self._loop

        def note(numbers: dict[str, Any]) -> None:
            if not (listener and (listener.skipped_latest or loop.overflow())):
                writer.log(numbers)

        self._report(note, signals)

    @never_converted
    def episode(self, total_reward: Any) -> None:
        """Note the return of a finished episode: a number, or an array or tensor that holds one."""
        writer = self._writer
        self._report(lambda value: writer.episode(one_number(value, _ONE_RETURN)), total_reward)

    @never_converted
    def add_steps(self, steps: Any = 1) -> None:
        """Count environment steps, for the curves' x axis. Until then, it counts updates."""
        writer = self._writer
        self._report(lambda value: writer.add_steps(_count(value)), steps, check=False)

    def sb3_callback(self) -> Any:
        """For Stable-Baselines3's `learn(callback=...)`: adds steps, episodes and its signals."""
        if self._listener is None:
            raise TypeError("Stable-Baselines3 never calls record. Pass auto=True to the Recorder.")
        from rlcourse.debugging.recorder.sb3_callback import RecorderCallback

        return RecorderCallback(self, self._listener)

    def detach(self) -> None:
        """Stop recording, and leave the model and the optimizer as they were. `run` stays."""
        if self._listener:
            self._loop.check(thoroughly=True)
            self._detach()

    @property
    def skipped(self) -> int:
        """Steps that `auto` left out, because their gradients were not finite."""
        return self._listener.skipped if self._listener else 0

    @property
    def run(self) -> Run:
        """Everything recorded so far, for `rl.inspector`, `rl.plot`, `save` and the exports."""
        self._loop.check(thoroughly=True)
        passes = 0 if self.skipped else self._loop.backward_passes()
        return self._writer.run(self.name, self.seed, passes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.detach()

    def __repr__(self) -> str:
        state = ""
        if self._listener:
            state = ", attached" if self._listener.attached else ", detached"
        skipped = f", {self.skipped:,} skipped" if self.skipped else ""
        return (
            f"<Recorder {self.name!r} of {self.layout.size:,} weights: "
            f"{self._writer.table.rows:,} updates{skipped}{state}>"
        )

    def _report(self, function: Callable[[Any], None], values: Any, check: bool = True) -> None:
        """Under `tf.function` this takes place each time that the graph runs."""
        listener = self._listener

        def if_attached(arrays: Any) -> None:
            if listener and not listener.attached:
                listener.warn(_DETACHED)
            else:
                function(arrays)

        if check:
            self._loop.check()
        self._loop.send(if_attached, values)

    def _record(
        self, steps: Any, named: dict[str, Any], losses: Any, applied: Any, batch: dict[str, Any]
    ) -> None:
        writer, loop, index = self._writer, self._loop, self._writer.table.rows
        names = writer.table.losses or list(named)
        if not names or set(names) != set(named):
            raise ValueError(f"Every update needs the same losses: {names}, not {list(named)}.")
        writer.check_losses(names)

        def flat(gradient: Any, which: str) -> np.ndarray:
            if not np.isfinite(vector := writer.flat(gradient, which)).all():
                raise FloatingPointError(
                    f"Update {index}: the gradients {which} hold NaN or infinity. "
                    "recorder.run has every update before this one."
                )
            return vector

        gradients = {name: flat(named[name], f"of {name!r}") for name in names}
        values, rows = _values(losses, names), np.stack(list(gradients.values()))
        if applied is None:
            pushed = apply_clip(self._clip, values, rows, self.layout, lambda: index)
        else:
            pushed = flat(applied, "given as applied=")
        clipped, weights = loop.as_the_optimizer_clips(pushed), (writer.weights, loop.weights())
        update = ExternalUpdate(gradients, values, clipped, *weights, self._rates, batch)
        writer.add(update._replace(steps=_count(steps)))
        self._rates = loop.rates(0)


def _training_loop_for(model: Any, optimizers: list[Any]) -> TrainingLoop:
    """Only the framework that is already in use is imported."""
    model = list(model) if isinstance(model, Iterator) else model
    if len(set(map(id, optimizers))) < len(optimizers):
        raise ValueError("The same optimizer was passed twice.")
    torch = sys.modules.get("torch")
    if optimizers and all(hasattr(each, "apply_gradients") for each in optimizers):
        from rlcourse.debugging.recorder.keras_loop import KerasLoop

        return KerasLoop(model, optimizers)
    if torch and optimizers and all(isinstance(o, torch.optim.Optimizer) for o in optimizers):
        from rlcourse.debugging.recorder.torch_loop import TorchLoop

        return TorchLoop(model, optimizers)
    hint = ""
    if hasattr(model, "learn") and hasattr(model, "policy"):
        hint = (
            " For Stable-Baselines3: rl.Recorder(model.policy, model.policy.optimizer, auto=True)."
        )
    elif hasattr(model, "fit"):
        hint = " For model.fit, compile the model and pass model.optimizer."
    given = optimizers[0] if len(optimizers) == 1 else optimizers
    raise TypeError(
        "Recorder takes your Keras optimizer second, or your PyTorch one, or a list or dict of "
        f"one kind; not {given!r}.{hint}"
    )


def _detach(loop: TrainingLoop, listener: StepListener) -> None:
    listener.attached = False
    loop.detach()


def _count(steps: Any) -> int:
    number = one_number(steps, "steps must be one whole number, such as 1, not {}.")
    return checks.whole("steps", int(number) if float(number).is_integer() else number, least=0)


def _values(losses: Any, names: list[str]) -> dict[str, float]:
    if losses is None:
        return dict.fromkeys(names, np.nan)
    given = by_name(losses) if isinstance(losses, Mapping) else dict.fromkeys(names[:1], losses)
    if set(given) != set(names):
        raise ValueError(f"losses must be a dict with the gradients' names, {names}.")
    return {name: float(np.sum(given[name])) for name in names}  # as tape.gradient sums them


_ONE_RETURN = (
    "episode takes the return of one episode, not {}. Pass the sum of its rewards. With a vector "
    'environment, call it for each of info["episode"]["r"][info["_episode"]].'
)
_DETACHED = (
    "This Recorder is detached, so what your loop tells it is not kept. If a tf.function calls it "
    "and you have made a new Recorder, run that function's definition again."
)
