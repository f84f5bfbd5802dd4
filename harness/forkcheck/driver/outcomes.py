"""Submits tasks, and records what became of each."""

from __future__ import annotations

import functools
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, TimeoutError
from contextlib import suppress
from typing import Any

from forkcheck.driver import journal as codes
from forkcheck.driver.adapter import Adapter
from forkcheck.driver.callers import Errand, generate
from forkcheck.driver.journal import Journal, describe
from forkcheck.driver.tasks import Order, TaskError, perform, right_value

_SLOW_CALLBACK_SECONDS = 0.005
_MAP_SECONDS = 0.002
_LULL_SECONDS = 0.03
"""With no submit for so long, the owner has finished, or waits for the pool."""


class Ticket:
    """An accepted task whose outcome has not been collected."""

    def __init__(self, order: Order, *, calls_back: bool) -> None:
        self.order = order
        self.handle: Any = None
        self.submitter = threading.current_thread()
        self.outcome: int | None = None
        self.called_back = threading.Event() if calls_back else None


def end_if_fork_of(owner: int) -> None:
    """Ctrl-C just after a fork can carry a worker back into the owner's calls. It must not speak for the owner."""
    if os.getpid() != owner:
        os._exit(1)


class Clerk:
    def __init__(self, adapter: Adapter, journal: Journal, *, interruptible: bool) -> None:
        self.tickets: list[Ticket] = []
        self._adapter = adapter
        self._journal = journal
        self._interruptible = interruptible
        self._owner = os.getpid()
        self._errand: Errand | None = None
        self._unread_maps: list[object] = []
        self._has_stalled = False

    def submit(self, order: Order, callback: str = "none", timeout: float | None = None) -> bool:
        ticket = Ticket(order, calls_back=callback != "none")
        extras: dict[str, Any] = {} if timeout is None else {"timeout": timeout}
        if ticket.called_back:
            extras["done"] = lambda take: self._call_back(ticket, take, callback)
        try:
            ticket.handle = self._adapter.submit(perform, order, **extras)
        except Exception as error:
            broken = self._is_broken(error)
            self._journal.event("refused", task=order.number, error=describe(error), broken=broken, mark=True)
            return False
        self._journal.rows("produced", [order.number])
        self.tickets.append(ticket)
        return True

    def cancel(self, stride: int, *, running: bool) -> None:
        for ticket in self.tickets[::-stride]:
            # The owner may be struck between a request's effect and the record of its answer.
            self._journal.rows("cancel", [ticket.order.number], codes.STOP if running else codes.ASKED)
            if running:
                self._adapter.stop(ticket.handle)
            else:
                granted = self._adapter.cancel(ticket.handle)
                self._journal.rows("cancel", [ticket.order.number], codes.GRANTED if granted else codes.REFUSED)

    def collect(self, how: str = "result") -> list[Ticket]:
        if how == "uncollected":
            self.abandon(keep=[ticket for ticket in self.tickets if ticket.called_back])
        tickets, self.tickets = self.tickets, []
        handles = [ticket.handle for ticket in tickets]
        in_order: Any = tickets
        if how == "wait":
            self._adapter.wait(handles)
        elif how == "as-completed":
            by_handle = {id(ticket.handle): ticket for ticket in tickets}
            in_order = (by_handle[id(handle)] for handle in self._adapter.as_completed(handles))
        for ticket in in_order:
            if how == "result-timeout":
                self.attempt(lambda handle=ticket.handle: self._adapter.result(handle, 0.001))  # type: ignore[misc]
            value, error = self.attempt(lambda handle=ticket.handle: self._adapter.result(handle))  # type: ignore[misc]
            if ticket.called_back:
                ticket.called_back.wait()
            else:
                ticket.outcome = self._record(ticket.order, value, error)
        return tickets

    def abandon(self, keep: list[Ticket] | None = None) -> None:
        unanswered = [ticket.order.number for ticket in self.tickets if not ticket.called_back]
        self._journal.rows("outcome", unanswered, codes.ABANDONED)
        self.tickets = keep or []

    def wait_for_newest(self) -> Callable[[], object]:
        """A wait as a program makes it, for the task that is newest now: a later one may be meant never to end."""
        takes = [functools.partial(self._adapter.result, ticket.handle) for ticket in self.tickets[-1:]]
        return lambda: [self.attempt(take) for take in takes]

    def in_callback(self, call: Callable[[], object]) -> None:
        """Has the next callback make the call. If none is to come, it is made here, as by `add_done_callback`."""
        due = [ticket.called_back for ticket in self.tickets if ticket.called_back]
        errand = self._errand = Errand(call)
        if all(called_back.is_set() for called_back in due):
            errand.run()
        errand.wait()

    def map(self, step: dict[str, Any], orders: list[Order]) -> None:
        """A map gives its results in turn, and is read no further than its first exception."""
        due = {order.number: order for order in orders}
        self._journal.rows("produced", due)
        answered = threading.Event()
        results = self._results(step, orders, answered)
        turns = iter(orders)
        try:
            while True:
                value, error = self.attempt(lambda: next(results))
                if isinstance(error, StopIteration) or _is_asked_for(step, error, answered):
                    break
                # An exception may be that of any task that is still due, and so may an unordered result.
                claimed = error.number if isinstance(error, TaskError) else _number_in(value)
                order = due.get(claimed) if error or step["via"] == "imap-unordered" else None
                order = order or next((order for order in turns if order.number in due), orders[-1])
                surplus = due.pop(order.number, None) is None
                self._record(order, value, error)
                if error or surplus or step["read"] == "first":
                    break
                if step["input"] == "feedback":
                    answered.set()
        finally:
            answered.set()
        is_short = isinstance(error, StopIteration) and step["read"] != "nothing"
        self._journal.rows("outcome", due, codes.MISSING if is_short else codes.ABANDONED)

    def _results(self, step: dict[str, Any], orders: list[Order], answered: threading.Event) -> Iterator[object]:
        items: Any = orders if step["input"] == "list" else generate(orders, step["input"], answered)
        keywords: dict[str, Any] = {"buffersize": 2} if step["buffered"] else {}
        keywords |= {"timeout": _MAP_SECONDS} if step["read"] == "in-time" else {}
        if step["timeout_ms"] is not None:
            results = self._adapter.timed_map(step["via"], perform, items, step["timeout_ms"] / 1000)
        elif keywords:
            results = self._adapter.map_with(perform, items, step["chunk"], **keywords)
        else:
            results = self._adapter.map(step["via"], perform, items, step["chunk"])
        if step["read"] == "nothing":
            self._unread_maps.append(results)
        else:
            yield from results

    def attempt(self, take: Callable[[], object]) -> tuple[object, BaseException | None]:
        """The value or the error. Unless a fault interrupts the owner, a KeyboardInterrupt is a worker's."""
        try:
            return take(), None
        except KeyboardInterrupt as error:
            end_if_fork_of(self._owner)
            if self._interruptible:
                raise
            return None, error
        except BaseException as error:
            return None, error

    def _call_back(self, ticket: Ticket, take: Callable[[], object], callback: str) -> None:
        assert ticket.called_back
        # An interrupt here is the worker's, or else the run's outcomes no longer count.
        with suppress(KeyboardInterrupt):
            ticket.outcome = self._record(ticket.order, *self.attempt(take))
        ticket.called_back.set()
        if errand := self._errand:
            errand.run()
        if callback == "slow":
            time.sleep(_SLOW_CALLBACK_SECONDS)
        elif callback == "raises":
            raise RuntimeError("the callback fails on purpose")
        elif callback == "stalling" and not self._has_stalled and threading.current_thread() is not ticket.submitter:
            self._stall()

    def _stall(self) -> None:
        """Keeps the pool's thread from its work, so that whatever each submit sends to it piles up."""
        self._has_stalled, seen = True, -1
        while seen < (accepted := len(self.tickets)):
            seen = accepted
            time.sleep(_LULL_SECONDS)

    def _record(self, order: Order, value: object, error: BaseException | None) -> int:
        if error is None:
            right = isinstance(value, tuple) and value[:3] == right_value(order)
            outcome, remark = (codes.VALUE, "") if right else (codes.WRONG, _describe_value(order, value))
        elif isinstance(error, TaskError):
            other = f"task {error.number}'s exception" if error.number >= 0 else "a damaged exception"
            outcome, remark = (codes.RAISED, "") if error.number == order.number else (codes.WRONG, other)
        elif isinstance(error, CancelledError):
            outcome, remark = codes.CANCELLED, ""
        else:
            outcome, remark = codes.BROKEN if self._is_broken(error) else codes.ERROR, describe(error)
        if remark:
            self._journal.event("remark", task=order.number, text=remark)
        self._journal.rows("outcome", [order.number], outcome, mark=bool(remark) and order.kind == "meet")
        return outcome

    def _is_broken(self, error: BaseException) -> bool:
        return isinstance(error, (BrokenExecutor, *self._adapter.broken_errors))


def _is_asked_for(step: dict[str, Any], error: BaseException | None, answered: threading.Event) -> bool:
    """Whether the map has timed out, or passes on the error of its input. That it may wrap in one of its own."""
    if step["read"] == "in-time" and isinstance(error, TimeoutError):
        return True
    return step["input"] == "raising" and answered.is_set() and error is not None and not isinstance(error, TaskError)


def _number_in(value: object) -> int:
    return value[0] if isinstance(value, tuple) and value and isinstance(value[0], int) else -1


def _describe_value(order: Order, value: object) -> str:
    number = _number_in(value)
    if number == order.number:
        return "a damaged value"
    return f"task {number}'s value" if number >= 0 else ascii(value)[:100]
