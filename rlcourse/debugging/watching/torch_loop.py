"""PyTorch's side of the Recorder: hooks on the parameters and on each optimizer's `step`.

PyTorch leaves both kinds of hook out of copies and saved files. Only someone who has passed a
PyTorch optimizer imports this file.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch

from rlcourse.debugging.watching.loop import Hearer, Step, by_name, listed, mapped
from rlcourse.maths.clipping import ClipRule
from rlcourse.update.layout import Layout


class TorchLoop:
    """Watches the parameters that the optimizers hold. The models give them names and an order."""

    clip: ClipRule | None = None
    sees_backward = True
    repeating = False

    def __init__(self, model: Any, optimizers: list[Any]) -> None:
        self.optimizers, named = optimizers, _parameters(by_name(model))
        held = {id(each): each for optimizer in optimizers for each in _held(optimizer)}
        if not held.keys() & named.keys():
            raise ValueError(
                "The optimizer holds none of this model's parameters. Was the model made again "
                "after it? Make it from model.parameters(), and pass those two."
            )
        outside = [each for key, each in held.items() if key not in named]
        named |= {id(each): (f"outside_{k}", "value", each) for k, each in enumerate(outside)}
        self._left_out = [each for key, each in named.items() if key not in held]
        watched = [each for key, each in named.items() if key in held]
        for layer, name, each in watched:
            if torch.nn.parameter.is_lazy(each):
                raise ValueError(f"{layer} is lazy. Call the model once on some data first.")
            if each.is_complex():
                raise TypeError(f"{layer}.{name} is complex. The Recorder takes only real numbers.")
        self.variables = [each for _, _, each in watched]
        self.layout = Layout(tuple((a, b, tuple(each.shape)) for a, b, each in watched))
        self._places = {id(each): place for place, each in enumerate(self.variables)}
        self._dtype = np.float64 if any(v.dtype == torch.float64 for v in held.values()) else "f"
        self._handles: list[Any] = []
        self._computed: list[dict[int, Any]] = [{} for _ in optimizers]  # since each one's step
        self._begun: dict[int, Step] = {}
        self._views: tuple[list[int], list[np.ndarray]] = [], []  # addresses, and arrays there

    def weights(self) -> np.ndarray:
        """Where NumPy can share the parameters' memory, its views are made only once."""
        addresses = [each.data_ptr() for each in self.variables]
        if addresses == self._views[0]:
            return self._joined(self._views[1])
        parts = [*map(self._part, self.variables)]
        self._views = [each.ctypes.data for each in parts], parts
        return self._joined(parts)

    def rates(self, optimizer: int) -> list[float]:
        rates = [group.get("lr") for group in self.optimizers[optimizer].param_groups]
        return [np.nan if rate is None else float(rate) for rate in rates]

    def as_the_optimizer_clips(self, gradient: np.ndarray) -> np.ndarray:
        return gradient

    def differentiate(self, losses: Mapping[str, Any]) -> dict[str, Any]:
        """`autograd.grad` leaves `.grad` alone, and the graph is kept for the loop's `backward`."""
        free, gradients = [each for each in self.variables if each.requires_grad], {}
        for name, loss in losses.items():
            if not getattr(loss, "requires_grad", False) or loss.numel() != 1:
                raise TypeError(
                    f"The loss {name!r} must be a tensor of one number that still has its graph: "
                    "no .item() or .detach(). To keep just a number, use recorder.log."
                )
            try:
                found = torch.autograd.grad(loss, free, retain_graph=True, allow_unused=True)
            except RuntimeError as error:
                error.add_note("recorder.before_step must come before backward.")
                raise
            parts = iter(found)
            gradients[name] = [next(parts) if v.requires_grad else None for v in self.variables]
        return gradients

    def tracing(self) -> bool:
        return False

    def send(self, function: Callable[[Any], None], values: Any) -> None:
        function(mapped(lambda each: _array(each) if torch.is_tensor(each) else each, values))

    def attach(self, hearer: Hearer) -> None:
        if not all(hasattr(each, "_optimizer_step_pre_hooks") for each in self.optimizers):
            raise TypeError(
                "This optimizer takes no hooks. If it wraps another, as Accelerate's does, pass "
                "that one: optimizer.optimizer."
            )
        self._hearer, uncompiled = hearer, torch.compiler.disable
        for place, each in enumerate(self.variables):
            frozen = not each.requires_grad  # it may be thawed later, and takes no hook until then
            if each.is_floating_point():
                hook = partial(self._after_backward, place)
                self._handles.append(each.requires_grad_().register_post_accumulate_grad_hook(hook))
                each.requires_grad_(not frozen)
        for k, each in enumerate(self.optimizers):
            self._handles.append(each.register_step_pre_hook(partial(uncompiled(self._begin), k)))
            self._handles.append(each.register_step_post_hook(partial(uncompiled(self._end), k)))

    def detach(self) -> None:
        while self._handles:
            self._handles.pop().remove()
        self._computed, self._begun = [{} for _ in self.optimizers], {}

    def check(self) -> None:
        """No step escapes the hooks."""

    def _after_backward(self, place: int, parameter: Any) -> None:
        """Clipping works in place, so this is the only time to see the gradient without it."""
        if parameter.grad is not None:  # another hook may have stepped and cleared it
            gradient = self._part(parameter.grad).tobytes()
            for computed in self._computed:
                computed[place] = gradient

    def _begin(self, k: int, optimizer: Any, args: Any, options: dict[str, Any]) -> Any:
        """A closure computes the gradient inside `step`. Its first call is the one at the weights
        before the step; L-BFGS makes more."""
        self._begun.pop(k, None)
        closure = args[1] if len(args) > 1 else options.get("closure")
        if not callable(closure):
            self._read(k)
            return None

        def watched() -> Any:
            self.repeating = k in self._begun
            try:
                loss = closure()
            finally:
                self.repeating = False
            if k not in self._begun:
                self._read(k, loss)
            return loss

        if len(args) > 1:
            return (optimizer, watched, *args[2:]), options
        return args, options | {"closure": watched}

    def _read(self, k: int, loss: Any = None) -> None:
        optimizer, reach, used = self.optimizers[k], [False] * len(self.variables), {}
        for each in _held(optimizer):
            if (place := self._places.get(id(each))) is None:
                self._hearer.warn(_ADDED)
                continue
            reach[place] = True
            if each.grad is not None:
                used[place] = self._part(each.grad)
        if idle := [f"{a}.{b}" for a, b, each in self._left_out if each.grad is not None]:
            self._hearer.warn(_IDLE.format(listed(idle)), "idle")
        # A gradient that was assigned by hand has not come through `_after_backward`.
        computed = self._flat({at: self._computed[k].get(at, each) for at, each in used.items()})
        clipped = self._flat(used)
        if (scale := getattr(optimizer, "grad_scale", None)) is not None:
            clipped /= float(scale)  # a fused optimizer undoes GradScaler's factor itself
        value = np.ravel(_array(loss) if torch.is_tensor(loss) else loss)
        loss = float(value[0]) if value.size == 1 and value.dtype.kind == "f" else np.nan
        before = self.weights()
        self._begun[k] = Step(k, computed, clipped, before, before, self.rates(k), reach, loss)

    def _end(self, k: int, *_: Any) -> None:
        self._computed[k].clear()
        if step := self._begun.pop(k, None):  # a subclass's step calls the hooks twice
            self._hearer.step(step._replace(after=self.weights()))

    def _part(self, tensor: Any) -> np.ndarray:
        return np.ascontiguousarray(_array(tensor), self._dtype)

    def _flat(self, parts: Mapping[int, Any]) -> np.ndarray:
        sizes = enumerate(self.layout.sizes)
        return self._joined(
            [parts[k] if k in parts else np.zeros(n, self._dtype) for k, n in sizes]
        )

    def _joined(self, parts: list[Any]) -> np.ndarray:
        return np.frombuffer(bytearray().join(parts), self._dtype)


def _array(tensor: Any) -> np.ndarray:
    try:
        return tensor.numpy(force=True)
    except TypeError:  # NumPy has no sparse arrays, and no bfloat16
        return tensor.detach().to_dense().float().numpy(force=True)


def _held(optimizer: Any) -> list[Any]:
    return [each for group in optimizer.param_groups for each in group["params"]]


def _parameters(models: Mapping[str, Any]) -> dict[int, tuple[str, str, Any]]:
    """(layer, name, parameter) by id. One that two models share belongs to the first."""
    found: dict[int, tuple[str, str, Any]] = {}
    for prefix, model in models.items():
        if isinstance(model, torch.nn.Module):
            for path, each in model.named_parameters():
                inner, _, name = path.replace("_orig_mod.", "").rpartition(".")  # if compiled
                layer = ".".join(filter(None, [prefix, inner])) or type(model).__name__
                found.setdefault(id(each), (layer, name, each))
        elif torch.is_tensor(model):
            found.setdefault(id(model), (prefix or "parameter", "value", model))
        else:
            raise TypeError(
                "With a PyTorch optimizer, Recorder takes a torch.nn.Module or a parameter first, "
                f"or a list or dict of them, not a {type(model).__name__}."
            )
    return found


_ADDED = (
    "The optimizer has gained parameters since the Recorder was made, and those are not recorded. "
    "Make a new Recorder after add_param_group."
)
_IDLE = (
    "These parameters have gradients, but none of the Recorder's optimizers holds them, so they "
    "are not recorded: {}. If another optimizer trains them, pass a list of both."
)
