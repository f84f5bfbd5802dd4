"""How an exception crosses between processes, and stands among results."""

from __future__ import annotations

import pickle
import traceback
from typing import Any, Callable

from forkpool.errors import ExecutorUnpicklingError, RemoteTraceback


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
    """An exception on its way to the owner, where it unpickles as a `Failure`."""

    def __init__(self, error: BaseException, dumps: Callable[[Any], bytes]) -> None:
        self._text = _format(error)
        try:
            self._pickled = dumps(error)
        except BaseException as problem:
            self._text += f"\nThat exception cannot be pickled: {_summary(problem)}\n"
            try:
                self._pickled = dumps(problem)
            except BaseException:
                self._pickled = dumps(pickle.PicklingError(_summary(problem)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (self._pickled, self._text)


def unreadable(error: BaseException, standard: bool) -> BaseException:
    """The outcome of a task whose call or result raised `error` as it was unpickled."""
    if not standard or isinstance(error, KeyboardInterrupt):
        return error
    outcome = ExecutorUnpicklingError(f"the task's call or outcome cannot be unpickled: {_summary(error)}")
    outcome.__cause__ = error
    return outcome


def _arrive(pickled: bytes, text: str) -> Failure:
    try:
        error = pickle.loads(pickled)
        if not isinstance(error, BaseException):
            raise TypeError(f"it came back as a {type(error).__name__}")
    except BaseException as problem:
        message = f"the task raised an exception that cannot be unpickled ({_summary(problem)})"
        raise pickle.UnpicklingError(message) from RemoteTraceback(text)
    return Failure(_with_cause(error, text))


def _summary(error: BaseException) -> str:
    return traceback.format_exception_only(type(error), error)[-1].strip()


def _format(error: BaseException) -> str:
    try:
        return "".join(traceback.format_exception(type(error), error, error.__traceback__))
    except Exception:
        return f"{type(error).__name__}, whose traceback cannot be printed\n"


def _with_cause(error: BaseException, text: str) -> BaseException:
    for name, value in (("__traceback__", None), ("__context__", None), ("__cause__", RemoteTraceback(text))):
        BaseException.__setattr__(error, name, value)  # a frozen dataclass refuses plain assignment
    return error
