"""Call a TensorFlow function of NumPy arrays with as little overhead as possible.

For a small network, handing over each array costs as much as the arithmetic. So all inputs cross
as one float32 vector, and are taken apart again inside the compiled function.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from rlcourse.networks.graphs import digest
from rlcourse.networks.shapes import reshaped
from rlcourse.update.experience import Batch

Call = Callable[[list[np.ndarray]], Any]
_COMPILING = threading.Lock()
_BY_GRAPH: dict[bytes, Call] = {}  # all that XLA has compiled, which it keeps in any case


class Compiled:
    """`function(weights, lagging, batch)`, compiled once for each shape of batch."""

    def __init__(self, function: Callable[..., Any], xla: bool) -> None:
        self.function, self.xla = function, xla
        self.by_shape: dict[tuple[Any, ...], Call] = {}
        self.reads_variables = False  # a user's own tf.Variable, which may be assigned to later

    def __call__(self, weights: np.ndarray, lagging: np.ndarray, batch: Batch) -> Any:
        try:
            arrays = [weights, lagging, *batch.values()]
            key = (*batch, *[array.shape for array in arrays])
        except AttributeError:
            raise TypeError(
                "A batch must be a dict of NumPy arrays, or what replay.draw returns."
            ) from None
        if key not in self.by_shape:
            with _COMPILING:
                if key not in self.by_shape:
                    self.by_shape[key] = self._compile(list(batch), arrays)
        return self.by_shape[key](arrays)

    def _compile(self, names: list[str], arrays: list[np.ndarray]) -> Call:
        shapes, sizes = [array.shape for array in arrays], [array.size for array in arrays]
        # Signed integers are indices, such as actions. Everything else becomes float32.
        dtypes = [tf.int32 if array.dtype.kind == "i" else tf.float32 for array in arrays]

        def unpacking(packed: tf.Tensor) -> Any:
            parts = tf.split(packed, sizes)
            weights, lagging, *columns = map(tf.cast, map(reshaped, parts, shapes), dtypes)
            return self.function(weights, lagging, dict(zip(names, columns, strict=True)))

        def compiled(xla: bool) -> Call:
            function = tf.function(unpacking, jit_compile=xla, autograph=False)
            concrete = function.get_concrete_function(tf.TensorSpec([sum(sizes)]))
            self.reads_variables |= bool(concrete.variables)
            if not xla or concrete.captured_inputs:
                return _caller(concrete, arrays)
            if (key := digest(concrete)) not in _BY_GRAPH:
                _BY_GRAPH[key] = _caller(concrete, arrays)
            return _BY_GRAPH[key]

        if self.xla and os.environ.get("RLCOURSE_XLA") != "0":
            with contextlib.suppress(tf.errors.OpError):  # no XLA here, or not for this operation
                return compiled(xla=True)
        return compiled(xla=False)


def _caller(concrete: Any, example: list[np.ndarray]) -> Call:
    """The quickest way to call `concrete` that works. XLA compiles again for each way tried."""

    def public(arrays: list[np.ndarray]) -> Any:
        packed = tf.constant(np.concatenate(arrays, axis=None, dtype=np.float32))
        return tf.nest.map_structure(lambda each: each.numpy(), concrete(packed))

    if tf.is_tensor(output := concrete.structured_outputs):
        # The direct call uses TensorFlow's internals, which may differ in another version. The
        # public one gives the same numbers, and raises any error that is the function's own.
        with contextlib.suppress(ImportError, AttributeError, TypeError, tf.errors.OpError):
            direct = _direct(concrete)
            if direct(example).shape == output.shape:
                return direct
    public(example)  # so that a failure to compile shows now
    return public


def _direct(concrete: Any) -> Call:
    """Skip Python's argument matching, half the cost of a call, through TensorFlow's internals."""
    from tensorflow.python.eager import context, execute

    run = functools.partial(execute.execute, num_outputs=1, attrs=None, ctx=context.context())
    shared, captured = _SharedInput(concrete.inputs[0].shape[0]), concrete.captured_inputs

    def direct(arrays: list[np.ndarray]) -> np.ndarray:
        np.concatenate(arrays, axis=None, out=shared.array)
        # Naming `concrete` here keeps it alive. TensorFlow forgets a function that is collected.
        (result,) = run(concrete.name, inputs=[shared.tensor, *captured])
        return result._numpy()  # `numpy()` would copy it

    return direct


class _SharedInput(threading.local):
    """For each thread, an array and a tensor on one memory, so that no call makes a tensor."""

    def __init__(self, size: int) -> None:
        room = np.zeros(size + 16, np.float32)
        self.array = room[-room.ctypes.data % 64 // 4 :][:size]  # TensorFlow aligns to 64 bytes
        self.tensor = tf.experimental.dlpack.from_dlpack(self.array.__dlpack__())
        self.array[:] = 1
        if not self.tensor.numpy().all():
            raise TypeError("This TensorFlow copies the array.")
