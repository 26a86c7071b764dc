"""`Recorder`: the inspector for a training loop that you wrote yourself."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rlcourse.machinery.settings import Missing
from rlcourse.maths import checks
from rlcourse.maths.clipping import ClipRule, clip_by_norm, no_clip, norm, shared_clip
from rlcourse.maths.optimizers import SGD
from rlcourse.maths.rules import check_rule
from rlcourse.recording.history import Leg
from rlcourse.recording.recording import Recording
from rlcourse.recording.sealing import Sealed
from rlcourse.run import Run
from rlcourse.update.agent import Task
from rlcourse.update.columns import check_signal_name
from rlcourse.update.experience import Episode
from rlcourse.update.layout import Layout, flatten
from rlcourse.update.measures import Push, measure
from rlcourse.update.server import APPLIED, Receipt, Recipe, new_state
from rlcourse.update.worker import clip as apply_clip

_STAGES = (0.0, 0.1, 0.3, 0.8, 0.9, 1.0)  # your loop has no clock that we can read


class Recorder:
    """Watches a loop that uses `tf.GradientTape` and a Keras optimizer. It changes nothing.

        recorder = rl.Recorder(model, optimizer)
        for x, y in data:
            ...                                    # your tape, gradients and optimizer step
            recorder.record({"fit": fit_gradients, "decay": decay_gradients})
        rl.inspector(recorder.run)

    `model` is a built Keras model, or the list of variables that you differentiate. If you clip
    with one of the library's rules, pass it as `clip`; the optimizer's own clipping is noticed.
    `seed` only labels the run, so that `rl.compare` can tell your seeds apart.
    """

    def __init__(
        self,
        model: Any,
        optimizer: Any,
        *,
        clip: ClipRule | None = None,
        name: str = "your loop",
        seed: int = 0,
        memory_mb: float = 256,
    ) -> None:
        checks.positive("memory_mb", memory_mb)
        checks.whole("seed", seed, least=0)
        self.variables = list(getattr(model, "trainable_variables", model) or ())
        if not self.variables:
            raise ValueError(
                "The model has no trainable variables yet. Build it first: start it with "
                "keras.Input(shape), or call it once on some data."
            )
        if not hasattr(optimizer, "apply_gradients"):
            raise TypeError(f"Recorder takes your Keras optimizer second, not {optimizer!r}.")
        if clip is not None:
            check_rule("clip", clip, "rl.shared_clip(5.0)")
        self.model, self.optimizer, self.name = model, optimizer, str(name)
        self.layout = Layout.of(model) if hasattr(model, "layers") else _layout_of(self.variables)
        limit = getattr(optimizer, "global_clipnorm", None)
        self._recipe = Recipe(clip or (shared_clip(limit) if limit else no_clip()), optimizer)
        named: Any = Missing("optimizer", type(optimizer).__name__)  # its statistics are not kept
        leg = Leg(0, Sealed((None, replace(self._recipe, optimizer=named))), None)
        self._sealed = Sealed(self._recipe)
        self._recording = Recording(self.layout, [leg], memory_mb * 1e6)
        self._weights, self._rate = flatten(self.variables), self._present_rate()
        self._steps, self.seed = 0, int(seed)

    def record(
        self,
        gradients: Mapping[str, Sequence[Any]] | Sequence[Any],
        losses: Mapping[str, Any] | Any = None,
        *,
        applied: Sequence[Any] | None = None,
        batch: Mapping[str, Any] | None = None,
        steps: int = 1,
    ) -> None:
        """Call after each optimizer step, outside any `tf.function`.

        `gradients` maps each loss's name to what `tape.gradient` returned, or is one such list.
        `losses` are their values. `applied` is the list that you gave the optimizer, if that was
        not their (clipped) sum. `batch` names arrays with one number a sample, to be shown.
        `steps` is how far this update moves the curve's x axis.
        """
        checks.whole("steps", steps, least=0)
        recording, index = self._recording, self._recording.table.rows
        named = gradients if isinstance(gradients, Mapping) else {"loss": gradients}
        names = recording.table.losses or [str(name) for name in named]
        if not names or set(names) != set(map(str, named)):
            raise ValueError(f"Every update needs the same losses: {names}, not {list(named)}.")
        if taken := sorted({"sum", "clipped", "step", "buffer"} & set(names)):
            raise ValueError(f"{taken[0]}_norm is already a column of updates. Rename that loss.")
        flat = {str(name): self._flat(each, f"of {name!r}") for name, each in named.items()}
        rows, values = np.stack([flat[name] for name in names]), _values(losses, names)
        if applied is None:
            pushed = apply_clip(self._recipe.clip, values, rows, self.layout, lambda: index)
        else:
            pushed = self._flat(applied, "given as applied=")
        pushed, after = self._as_the_optimizer_clips(pushed), flatten(self.variables)

        kept = {"gradients": rows, "clipped": pushed, "before": self._weights, "after": after}
        kept |= {
            f"batch/{name}": np.array(each, np.float32) for name, each in (batch or {}).items()
        }
        if not index:  # whole vectors are kept, so a large model needs short stretches
            size = sum(each.nbytes for each in kept.values())
            recording.every = int(np.clip(recording.budget / 20 / size, 1, 100))
        if not index % recording.every:
            recording.begin_stretch(None)
        self._steps += steps
        receipt = Receipt(
            index, index, self._steps, APPLIED, 1, norm(pushed), self._rate,
            norm(after - self._weights), 0, index, None,
        )  # fmt: skip
        times = [index + share for share in _STAGES]
        measures = measure(values, rows, pushed, self.layout, with_fingerprints=False)
        recording.add(Push(0, index, index, index, receipt, times, measures, kept, []))
        self._weights, self._rate = after, self._present_rate()

    def log(self, **signals: Any) -> None:
        """Add numbers to the latest update, as in `log(entropy=0.6)`. Each becomes a column."""
        table = self._recording.table
        if not table.rows:
            raise ValueError("log adds numbers to the latest update, so call record first.")
        for name, value in signals.items():
            check_signal_name(name, table.losses)
            if np.size(value) != 1 or np.asarray(value).dtype.kind not in "biuf":
                raise TypeError(f"{name} must be one number, such as a mean, not {value!r}.")
        table.note(table.rows - 1, {k: np.asarray(v, float).item() for k, v in signals.items()})

    def episode(self, total_reward: float) -> None:
        """Note a finished episode. Without any, the learning curve shows the total loss."""
        self._recording.add(Episode(0, self._steps, float(total_reward), 0))

    @property
    def run(self) -> Run:
        """Everything recorded so far, for `rl.inspector`, `rl.plot`, `save` and the exports."""
        self._recording.trim()
        recording = self._recording.continued()
        state = new_state(self._weights, Recipe(no_clip(), SGD()))
        state.steps, task = self._steps, Task((), "float32", 0)
        labels = {"name": self.name, "seed": self.seed}
        return Run(Sealed(None), task, self._sealed, state, recording, **labels)

    def _flat(self, gradient: Any, which: str) -> np.ndarray:
        import tensorflow as tf

        if not tf.executing_eagerly():
            raise RuntimeError(
                "Call record outside tf.function: return the gradients from your training step."
            )
        wanted = [tuple(variable.shape) for variable in self.variables]
        parts = list(gradient) if isinstance(gradient, list | tuple) else []
        if parts and all(part is None for part in parts):
            raise ValueError(
                f"Every gradient {which} is None. Compute the loss inside the tape, with "
                "TensorFlow operations."
            )
        parts = [None if part is None else tf.convert_to_tensor(part) for part in parts]
        if len(parts) != len(wanted) or any(
            part is not None and part.shape != shape
            for part, shape in zip(parts, wanted, strict=True)
        ):
            raise ValueError(
                f"The gradients {which} must be a list with the shapes {wanted}, as "
                "tape.gradient(loss, model.trainable_variables) returns."
            )
        flat = flatten(
            [np.zeros(s) if p is None else p for p, s in zip(parts, wanted, strict=True)]
        )
        if not np.isfinite(flat).all():
            raise FloatingPointError(
                f"Update {self._recording.table.rows}: the gradients {which} hold NaN or infinity. "
                "recorder.run has every update before this one."
            )
        return flat

    def _as_the_optimizer_clips(self, gradient: np.ndarray) -> np.ndarray:
        if limit := getattr(self.optimizer, "clipnorm", None):
            return flatten([clip_by_norm(part, limit) for part in self.layout.split(gradient)])
        if limit := getattr(self.optimizer, "global_clipnorm", None):
            return clip_by_norm(gradient, limit)
        if limit := getattr(self.optimizer, "clipvalue", None):
            return np.clip(gradient, -limit, limit)
        return gradient

    def _present_rate(self) -> float:
        return float(np.asarray(self.optimizer.learning_rate))


def _values(losses: Any, names: list[str]) -> dict[str, float]:
    if losses is None:
        return dict.fromkeys(names, np.nan)
    given = losses if isinstance(losses, Mapping) else dict.fromkeys(names[:1], losses)
    given = {str(name): value for name, value in given.items()}
    if set(given) != set(names):
        raise ValueError(f"losses must be a dict with the gradients' names, {names}.")
    return {name: float(np.sum(given[name])) for name in names}  # as tape.gradient sums them


def _layout_of(variables: list[Any]) -> Layout:
    """Without a model, each variable counts as a layer."""
    names = [getattr(each, "path", each.name).removesuffix(":0") for each in variables]
    names = [name if names.count(name) == 1 else f"{name}_{i}" for i, name in enumerate(names)]
    return Layout(
        tuple((n, "value", tuple(v.shape)) for n, v in zip(names, variables, strict=True))
    )
