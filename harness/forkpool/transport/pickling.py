"""How values and exceptions cross between processes.

The C pickler is tried first, and cloudpickle takes what it refuses. A function or class of `__main__` goes by name
only if the workers inherited that very object; one that was defined, or defined again, later goes by value.
"""

from __future__ import annotations

import functools
import io
import os
import pickle
import sys
import threading
import traceback
from types import BuiltinFunctionType, FunctionType
from typing import Any, Callable

from forkpool.errors import RemoteTraceback

PROTOCOL = 5
PLAIN_BYTES = 1 << 15
_SCALARS = frozenset((int, float, str, bytes))
_DEFINITIONS = (FunctionType, type)

# A fork in the middle of another thread's import would leave the child with half a module and its lock held.
_importing = threading.RLock()
os.register_at_fork(before=_importing.acquire, after_in_parent=_importing.release)
os.register_at_fork(after_in_child=lambda: _importing._at_fork_reinit())  # type: ignore[attr-defined]


class _Sink:
    def __init__(self, write: Callable[[Any], object]) -> None:
        self.write = write


class _QuickPickler(pickle.Pickler):
    codec: Codec

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, _DEFINITIONS) and value.__module__ == "__main__" and not self.codec.inherited(value):
            raise pickle.PicklingError("the workers do not have this definition")
        return NotImplemented


@functools.cache
def _thorough_pickler() -> Any:
    with _importing:
        import cloudpickle

    class ThoroughPickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, _DEFINITIONS) and self.codec.inherited(value):
                return NotImplemented
            return super().reducer_override(value)

    return ThoroughPickler


class Codec:
    """Made just before the keeper is forked, so that it knows what both sides have in `__main__`."""

    def __init__(self) -> None:
        main = list(getattr(sys.modules.get("__main__"), "__dict__", {}).items())
        self._main = {name: value for name, value in main if issubclass(type(value), _DEFINITIONS)}

    def __reduce__(self) -> tuple[Any, ...]:
        return Codec, ()  # a spawned keeper has a `__main__` of its own

    def inherited(self, definition: Any) -> bool:
        if definition.__module__ != "__main__":
            return False
        outermost, *path = definition.__qualname__.split(".")
        found: Any = self._main.get(outermost)
        if found is not getattr(sys.modules["__main__"], outermost, None):
            return False
        for name in path:
            found = getattr(found, name, None)
        return found is definition

    def name(self, function: Any) -> tuple[str, str] | None:
        """The module and name under which the other side finds a plain function, if it does."""
        if type(function) not in (FunctionType, BuiltinFunctionType):
            return None
        module, name = function.__module__, function.__qualname__
        if getattr(sys.modules.get(module), name, None) is not function:
            return None
        return None if module == "__main__" and self._main.get(name) is not function else (module, name)

    def quick_pickler(self, write: Callable[[Any], object]) -> pickle.Pickler:
        """A pickler that hands large buffers to `write` uncopied. What it fails on, give to `dump_thoroughly`."""
        pickler = _QuickPickler(_Sink(write), PROTOCOL)
        pickler.codec = self
        return pickler

    def dump_thoroughly(self, value: Any, write: Callable[[Any], object]) -> None:
        pickler = _thorough_pickler()(_Sink(write), PROTOCOL)
        pickler.codec = self
        pickler.dump(value)

    def dumps(self, value: Any) -> bytes:
        if type(value) in _SCALARS:
            return pickle.dumps(value, PROTOCOL)
        parts: list[Any] = []
        try:
            self.quick_pickler(parts.append).dump(value)
        except Exception:
            parts.clear()
        if not parts:
            self.dump_thoroughly(value, parts.append)
        return b"".join(map(flat, parts))


def flat(part: Any) -> Any:
    """What a pickler wrote, as a buffer of bytes. An array in Fortran order is not one until it is asked."""
    return part.raw() if type(part) is pickle.PickleBuffer else part


def find(module: str, name: str) -> Any:
    """The inverse of `Codec.name`."""
    if module not in sys.modules:
        __import__(module)
    return getattr(sys.modules[module], name)


class NotPlain(Exception):
    """The value is large, or holds more than built-in scalars and containers."""


class _PlainPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        raise NotPlain


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        raise NotPlain


class _SmallSink:
    pickled = b""

    def write(self, data: bytes) -> None:
        if self.pickled or len(data) > PLAIN_BYTES:  # a small pickle comes in one piece
            raise NotPlain
        self.pickled = data


def dump_plain(value: Any) -> bytes:
    sink = _SmallSink()
    try:
        _PlainPickler(sink, PROTOCOL).dump(value)
    except (RecursionError, pickle.PicklingError):
        raise NotPlain from None
    return sink.pickled


def load_plain(pickled: bytes) -> Any:
    return _PlainUnpickler(io.BytesIO(pickled)).load()


class Failure:
    """Stands in a list of results for a task that has an exception instead."""

    __slots__ = ("error",)

    def __init__(self, error: BaseException) -> None:
        self.error = error

    @classmethod
    def caught(cls, error: BaseException) -> Failure:
        """For an exception in the owner. Its frames become text, or they would keep shared memory mapped."""
        return cls(_with_cause(error, _format(error)))


class RemoteFailure:
    """An exception on its way to the owner, where it unpickles as a `Failure` even if the exception does not."""

    def __init__(self, error: BaseException, codec: Codec) -> None:
        self._text = _format(error)
        try:
            self._pickled = codec.dumps(error)
        except BaseException as problem:
            self._pickled = codec.dumps(pickle.PicklingError(_excuse("pickled", problem)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (self._pickled, self._text)


def _arrive(pickled: bytes, text: str) -> Failure:
    try:
        error = pickle.loads(pickled)
        if not isinstance(error, BaseException):
            raise TypeError(f"it came back as a {type(error).__name__}")
    except BaseException as problem:
        error = pickle.UnpicklingError(_excuse("unpickled", problem))
    return Failure(_with_cause(error, text))


def _excuse(verb: str, problem: BaseException) -> str:
    reason = traceback.format_exception_only(type(problem), problem)[-1].strip()
    return f"the task raised an exception that cannot be {verb} ({reason})"


def _format(error: BaseException) -> str:
    try:
        return "".join(traceback.format_exception(type(error), error, error.__traceback__))
    except Exception:
        return f"{type(error).__name__}, whose traceback cannot be printed\n"


def _with_cause(error: BaseException, text: str) -> BaseException:
    for name, value in (("__traceback__", None), ("__context__", None), ("__cause__", RemoteTraceback(text))):
        BaseException.__setattr__(error, name, value)  # a frozen dataclass refuses plain assignment
    return error
