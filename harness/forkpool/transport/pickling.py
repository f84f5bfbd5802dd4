"""How values cross between processes: as `multiprocessing` pickles them, and by cloudpickle where that fails.

A function or class of `__main__` goes by name only if the workers have it. Any other goes by value.
"""

from __future__ import annotations

import copyreg
import functools
import os
import pickle
import sys
import threading
from collections import ChainMap
from contextlib import suppress
from multiprocessing.reduction import ForkingPickler
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any, Callable

from forkpool.transport import definitions
from forkpool.transport.definitions import DEFINITIONS
from forkpool.transport.failures import Failure

PROTOCOL = 5
SCALARS = frozenset((int, float, str, bytes, bool, complex, type(None)))
_LARGE_ARRAY_BYTES = 1 << 16
_REGISTERED: dict[type, Any] = ForkingPickler._extra_reducers  # type: ignore[attr-defined]
_EFFECTLESS = (functools.partial, MethodType)  # of the registered types: pickle's own way gives the same value
_ORDINARY_REDUCE: Any = object.__reduce_ex__

# A fork in the middle of another thread's import would leave the child with half a module and its lock held.
_importing = threading.RLock()
os.register_at_fork(before=_importing.acquire, after_in_parent=_importing.release)
os.register_at_fork(after_in_child=_importing._at_fork_reinit)  # type: ignore[attr-defined]


class Captured:
    """A task's record, pickled ahead of its batch or kept from one that it left. Later changes do not reach it."""

    __slots__ = ("duplicates", "failure", "original", "parts", "with_function")

    def __init__(self, original: Any, with_function: bool, parts: list[bytes]) -> None:
        self.original = original  # what a pickle only refers to, such as a manager's object, must stay alive
        self.with_function = with_function
        self.parts = parts
        self.failure: Failure | None = None
        self.duplicates: list[Any] = []  # of descriptors, each of which can be unpickled once

    def size(self) -> int:
        return sum(map(len, self.parts))

    def __reduce__(self) -> tuple[Any, ...]:
        """For one without its function, in a batch whose records have theirs."""
        if self.failure is not None:
            raise self.failure.error
        return pickle.loads, (b"".join(self.parts),)


class _Sink:
    def __init__(self, write: Callable[[Any], object]) -> None:
        self.write = write


class _NotInWorkers(pickle.PicklingError):
    """A definition of `__main__` that has to go by value."""


class _HasEffects(pickle.PicklingError):
    """Pickling this does something, such as duplicating a descriptor, so it must be done once and kept track of."""


def flat(part: Any) -> Any:
    """What a pickler wrote, as a buffer of bytes. An array in Fortran order is not one until it is asked."""
    return part.raw() if type(part) is pickle.PickleBuffer else part


def _is_duplicate(kind: type) -> bool:
    return kind.__module__ == "multiprocessing.resource_sharer"


def _release(duplicates: list[Any]) -> None:
    """Close the descriptors of a pickle that nobody will read, or the other end would never see its end of file."""
    while duplicates:
        with suppress(Exception):
            os.close(duplicates.pop().detach())


def _reduce_as_standard(value: Any) -> Any:
    """Some types arrive in another form under protocol 5 than under the default, which `multiprocessing` uses: an
    array that was read-only stays so. Only a large, ordinary array is the same under both, and is spared a copy."""
    kind = type(value)
    if kind is getattr(sys.modules.get("numpy"), "ndarray", None) and (
        value.nbytes >= _LARGE_ARRAY_BYTES and value.flags.writeable and value.dtype.isnative
    ):
        return NotImplemented
    return value.__reduce_ex__(pickle.DEFAULT_PROTOCOL)


class _Rules:
    """What the picklers have in common."""

    codec: Codec
    duplicates: list[Any] | None = None  # None where pickling must have no effects

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if issubclass(kind, DEFINITIONS):
            if value.__module__ == "__main__" and not self.codec.by_name(value):
                raise _NotInWorkers(f"the workers do not have {value!r}")
        elif kind in _REGISTERED:
            if self.duplicates is None and kind not in _EFFECTLESS:
                raise _HasEffects
        elif kind.__reduce_ex__ is not _ORDINARY_REDUCE and kind not in copyreg.dispatch_table:
            return _reduce_as_standard(value)
        elif _is_duplicate(kind):
            if self.duplicates is None:
                _release([value])
                raise _HasEffects
            self.duplicates.append(value)
        return NotImplemented


class _QuickPickler(_Rules, pickle.Pickler):
    pass


class _StandardPickler(_Rules, ForkingPickler):
    pass


@functools.cache
def _cloud_pickler() -> Any:
    with _importing:
        import cloudpickle

    table = cloudpickle.Pickler.dispatch_table
    reducers: ChainMap[type, Any] = ChainMap({MethodType: table[MethodType]}, _REGISTERED, table)

    class CloudPickler(cloudpickle.Pickler):  # type: ignore[misc]
        dispatch_table = reducers

        def reducer_override(self, value: Any) -> Any:
            if not issubclass(type(value), DEFINITIONS):
                return _Rules.reducer_override(self, value)
            return NotImplemented if self.codec.by_name(value) else super().reducer_override(value)

    return CloudPickler


class Codec:
    _inherited: dict[str, Any] | None = None
    _missing: frozenset[str] | None = None

    def survey_main(self, forks: bool) -> None:
        """Just before the keeper starts: learn what both sides will have in `__main__`."""
        if forks:
            self._inherited = definitions.inherited_by_fork()
        else:
            self._missing = definitions.missed_by_import()

    def __reduce__(self) -> tuple[Any, ...]:
        return Codec, ()  # what a fresh worker imported as its main module is called `__mp_main__`

    def by_name(self, definition: Any) -> bool:
        """Whether the other side finds this function or class under its module and name."""
        module = definition.__module__
        outermost, *path = definition.__qualname__.split(".")
        found: Any = getattr(sys.modules.get(module), outermost, None)
        if module == "__main__" and not self._in_main(outermost, found):
            return False
        for name in path:
            found = getattr(found, name, None)
        return found is definition

    def _in_main(self, name: str, value: Any) -> bool:
        if self._inherited is not None:
            return self._inherited.get(name) is value
        return self._missing is not None and name not in self._missing

    def name(self, function: Any) -> tuple[str, str] | None:
        """The module and name under which the other side finds a plain function, if it does."""
        if type(function) not in (FunctionType, BuiltinFunctionType):
            return None
        module, name = function.__module__, function.__qualname__
        if getattr(sys.modules.get(module), name, None) is not function:
            return None
        return None if module == "__main__" and not self._in_main(name, function) else (module, name)

    def quick_pickler(self, write: Callable[[Any], object]) -> pickle.Pickler:
        """A pickler that hands large buffers to `write` uncopied. What it fails on, give to `parts` or `capture`."""
        pickler = _QuickPickler(_Sink(write), PROTOCOL)
        pickler.codec = self
        return pickler

    def parts(self, value: Any, duplicates: list[Any] | None = None) -> list[Any]:
        """The pickle, in pieces, of which the large ones are views of the value itself."""
        duplicates = [] if duplicates is None else duplicates
        try:
            return self._parts(_StandardPickler, value, duplicates)
        except Exception as refusal:
            try:
                return self._parts(_cloud_pickler(), value, duplicates)
            except Exception:
                if isinstance(refusal, _NotInWorkers):
                    raise
                raise refusal  # noqa: B904 - the standard executor's error, with cloudpickle's as its context

    def _parts(self, pickler_type: Any, value: Any, duplicates: list[Any]) -> list[Any]:
        parts: list[Any] = []
        pickler = pickler_type(_Sink(parts.append), PROTOCOL)
        pickler.codec, pickler.duplicates = self, duplicates
        try:
            pickler.dump(value)
        except BaseException:
            _release(duplicates)
            raise
        return list(map(flat, parts))

    def dumps(self, value: Any) -> bytes:
        return pickle.dumps(value, PROTOCOL) if type(value) in SCALARS else b"".join(self.parts(value))

    def weigh(self, value: Any) -> int:
        """About how many bytes a value holds, as far as it can be pickled quickly and without effects."""
        if type(value) in SCALARS:
            return sys.getsizeof(value)
        sizes: list[int] = []
        with suppress(Exception):
            self.quick_pickler(lambda part: sizes.append(memoryview(part).nbytes)).dump(value)
        return sum(sizes)

    def capture(self, record: Any, with_function: bool) -> Captured:
        captured = Captured(record, with_function, [])
        try:
            captured.parts = list(map(bytes, self.parts(record, captured.duplicates)))
        except BaseException as error:
            captured.failure = Failure.caught(error)
        return captured
