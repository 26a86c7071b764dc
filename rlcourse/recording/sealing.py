"""Keep a user's functions, classes and objects as they are now, whatever a later cell assigns.

A function reads its globals when it is called, so holding on to it keeps nothing. cloudpickle
copies a notebook's function together with the globals that it names, and that is the seal.
"""

import contextlib
import copyreg
import enum
import functools
import io
import pickle
import random
import sys
import sysconfig
import types
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

import cloudpickle
import numpy as np
from gymnasium.utils import EzPickle

T = TypeVar("T")
LARGEST = 32_000_000  # bytes of an array that is still copied
_PLAIN = {
    *(type(None), bool, int, float, str, bytes, tuple, list, dict, set, frozenset),
    *(types.CodeType, types.CellType),
}
_CODE = (type, types.FunctionType, types.ModuleType)


class Sealed(Generic[T]):
    """`copy()` gives `original` as it was when it was sealed, anew each time.

    What cannot or must not be copied is shared instead: see `_is_shared` and `_Copier`.
    """

    def __init__(self, original: T) -> None:
        self.original = original
        try:
            self._pickled, self._shared = _Copier().pack(original)
            self.copy()
        except Exception:  # a function may refer to anything
            self._pickled, self._shared = _Trial(always=True).pack(original)

    def copy(self) -> T:
        return _unpack(self._pickled, self._shared)

    def as_it_was(self) -> T:
        """The original itself if nothing in it has changed, and otherwise a copy."""
        with contextlib.suppress(Exception):
            pickled, shared = _Copier().pack(self.original)
            if (pickled, [*map(id, shared)]) == (self._pickled, [*map(id, self._shared)]):
                return self.original
        return self.copy()


class _Trial(cloudpickle.Pickler):
    """Copies an object's data, and shares all code."""

    def __init__(self, always: bool = False) -> None:
        self.file, self.always = io.BytesIO(), always  # always: share everything
        self.shared: list[Any] = []
        self.met: dict[int, Any] = {}
        super().__init__(self.file)

    def pack(self, value: Any) -> tuple[bytes, list[Any]]:
        self.dump(value)
        return self.file.getvalue(), self.shared

    def persistent_id(self, value: Any) -> int | None:
        if not self.always and (type(value) in _PLAIN or self.copies(value)):
            return None
        self.shared.append(value)
        return len(self.shared) - 1

    def copies(self, value: Any) -> bool:
        self.met[id(value)] = value
        return not (isinstance(value, _CODE) or _is_shared(value))

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, EzPickle):  # it would be made anew from its arguments
            return copyreg.__newobj__, (type(value),), vars(value), None, None, _fill  # type: ignore[attr-defined]
        return super().reducer_override(value)


class _Copier(_Trial):
    """Copies the user's code too. An object is copied whole, or shared whole if any part of it
    cannot be: half a copy of a simulator would corrupt the other half."""

    def pack(self, value: Any) -> tuple[bytes, list[Any]]:
        with contextlib.ExitStack() as self.undo:
            return super().pack(value)

    def copies(self, value: Any) -> bool:
        if _is_shared(value):
            return False
        if isinstance(value, _CODE):
            self._by_value(value)
        elif id(value) not in self.met:
            trial = _Trial()
            try:
                _unpack(*trial.pack(value))
            except Exception:
                return False
            self.met |= trial.met
        return True

    def _by_value(self, code: Any) -> None:
        """Code from the user's own .py files is copied as a notebook's is."""
        module = code if isinstance(code, types.ModuleType) else sys.modules.get(code.__module__)
        name, file = getattr(module, "__name__", ""), getattr(module, "__file__", None)
        if _is_own(name, file) and name not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            self.undo.callback(cloudpickle.unregister_pickle_by_value, module)

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented and len(reduced) > 2:
            # Without its tracking id. With it, cloudpickle would find the notebook's own class
            # when loading, and put the copied methods into that.
            make, (*arguments, _, extra), *rest = reduced
            return make, (*arguments, None, extra), *rest
        return reduced


def _is_shared(value: Any) -> bool:
    if isinstance(value, type):  # these are told apart by identity
        return issubclass(value, BaseException | enum.Enum)
    if isinstance(value, np.ndarray):
        return value.nbytes > LARGEST
    kind = type(value)
    return (
        hasattr(kind, "__del__")  # a copy of a widget or a file would close it on its way out
        or hasattr(kind, "_never_changes")  # a run
        or kind.__module__.startswith(("matplotlib.", "IPython.", "ipykernel."))
    )


@functools.cache
def _is_own(name: str, file: str | None) -> bool:
    if not file or not file.endswith(".py") or name.partition(".")[0] in ("rlcourse", "__main__"):
        return False
    installed = "site-packages" in file or "dist-packages" in file
    return not (installed or file.startswith(sysconfig.get_path("stdlib")))


def _fill(made: Any, attributes: dict[str, Any]) -> None:
    vars(made).update(attributes)


def _unpack(pickled: bytes, shared: list[Any]) -> Any:
    class Loader(pickle.Unpickler):
        def persistent_load(self, number: int) -> Any:
            return shared[number]

    with _random_state_kept():
        return Loader(io.BytesIO(pickled)).load()


@contextlib.contextmanager
def _random_state_kept() -> Iterator[None]:
    """Copying a Keras model builds one, which draws from `random`."""
    before = random.getstate()
    try:
        yield
    finally:
        random.setstate(before)
