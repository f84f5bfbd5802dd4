"""The pool's future: a real `concurrent.futures.Future` at a fraction of the cost.

`wait` and `as_completed` need only a lock in `_condition`, the `_state`, and the list of `_waiters`. So the lock here
is a bare RLock rather than a Condition, and `result` waits as one more waiter.
"""

from __future__ import annotations

import logging
from _thread import RLock, allocate_lock
from concurrent.futures import CancelledError, Future, InvalidStateError, TimeoutError
from concurrent.futures._base import CANCELLED_AND_NOTIFIED, FINISHED, PENDING, RUNNING
from threading import TIMEOUT_MAX
from time import monotonic
from typing import Any, Callable, TypeVar

_T = TypeVar("_T")
WATCH_SECONDS = 0.01  # after this long, a caller leaves its express task to the dispatcher
_OPEN = (PENDING, RUNNING)


class _Gate:
    """A waiter that one thread blocks on."""

    __slots__ = ("lock",)

    def __init__(self) -> None:
        self.lock = allocate_lock()
        self.lock.acquire()

    def add_result(self, _: object) -> None:
        self.lock.release()

    add_exception = add_cancelled = add_result


class Task(Future[_T]):
    """One submitted call. It counts as running from when it is handed to a worker.

    The pool's own attributes are private, because programs hang theirs on a future.
    """

    _condition: Any
    _waiters: list[Any]
    _done_callbacks: tuple[Callable[[Future[_T]], object], ...] = ()
    _deaths = 0  # of workers, while they ran it
    _committed = False  # it counts as running also while it is in the backlog
    _time_limit: float | None = None
    _watch: Callable[[Task[_T]], None] | None = None  # while it is on the express lane

    def __init__(self, function: Any, arguments: Any) -> None:
        self._condition = RLock()
        self._state = PENDING
        self._result = self._exception = None
        self._waiters = []
        self._function = function
        self._arguments = arguments  # (args, kwargs)

    def result(self, timeout: float | None = None) -> _T:
        if self._state is not FINISHED:
            self._wait(timeout)
        if self._exception is None:
            return self._result  # type: ignore[return-value]
        try:
            raise self._exception
        finally:
            del self  # the traceback holds this frame, and the future holds the exception

    def exception(self, timeout: float | None = None) -> BaseException | None:
        if self._state is not FINISHED:
            self._wait(timeout)
        return self._exception

    def _wait(self, timeout: float | None) -> None:
        """Takes no lock that the pool needs, because a signal handler may wait for the pool in the midst of this."""
        watch = self._watch
        if watch is not None and (timeout is None or timeout > WATCH_SECONDS):
            began = monotonic()
            watch(self)
            if self._state is FINISHED:
                return
            if timeout is not None:
                timeout -= monotonic() - began
        gate = _Gate()
        self._waiters.append(gate)  # before the look at the state, which changes before the waiters are told
        try:
            if self._state in _OPEN:
                gate.lock.acquire(True, -1 if timeout is None else min(max(timeout, 0), TIMEOUT_MAX))
        finally:
            self._waiters.remove(gate)
        if self._state is not FINISHED:
            raise CancelledError() if self._state is CANCELLED_AND_NOTIFIED else TimeoutError()

    def done(self) -> bool:
        return self._state not in _OPEN

    def add_done_callback(self, fn: Callable[[Future[_T]], object]) -> None:
        with self._condition:
            if self._state in _OPEN:
                self._done_callbacks += (fn,)
                return
        super().add_done_callback(fn)

    def cancel(self) -> bool:
        if self.withdraw():
            self.call_back(Exception)
        return self._state is CANCELLED_AND_NOTIFIED

    def set_result(self, result: _T | None) -> None:
        raise InvalidStateError("only the pool sets the outcome of its futures")

    def set_exception(self, exception: BaseException | None) -> None:
        self.set_result(None)

    # The rest is for the pool.

    def claim(self) -> bool:
        """Mark it as running, unless it was cancelled."""
        with self._condition:
            if self._state is CANCELLED_AND_NOTIFIED:
                return False
            self._state = RUNNING
            return True

    def unclaim(self) -> None:
        """It is back in the queue, and may be cancelled again, unless it is committed."""
        if not self._committed:
            self._state = PENDING

    def withdraw(self) -> bool:
        """Cancel it if it is pending, without running callbacks. True only for the call that did so."""
        with self._condition:
            if self._state is not PENDING:
                return False
            self._state = CANCELLED_AND_NOTIFIED
            self._function = self._arguments = None
            for waiter in self._waiters.copy():
                waiter.add_cancelled(self)
            return True

    def settle(self, result: Any, error: BaseException | None) -> bool:
        """Give a claimed task its outcome. Returns whether it has callbacks to run."""
        with self._condition:
            self._result = result
            self._exception = error
            self._state = FINISHED
            if self._waiters:
                for waiter in self._waiters.copy():
                    (waiter.add_result if error is None else waiter.add_exception)(self)
        self._function = self._arguments = None
        return bool(self._done_callbacks)

    def call_back(self, logged: type[BaseException]) -> None:
        callbacks, self._done_callbacks = self._done_callbacks, ()
        for callback in callbacks:
            try:
                callback(self)
            except logged:
                logging.getLogger("concurrent.futures").exception("exception calling callback for %r", self)
