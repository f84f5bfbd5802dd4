"""Makes a plan's calls on a pool, in the process that owns it."""

from __future__ import annotations

import atexit
import functools
import gc
import itertools
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import Any

from forkcheck.driver.adapter import Adapter
from forkcheck.driver.callers import in_background, in_handler, keep_busy
from forkcheck.driver.flow import perform_flow
from forkcheck.driver.flow_job import load_job
from forkcheck.driver.journal import NEVER, VALUE, Journal, describe
from forkcheck.driver.lines import record_lines
from forkcheck.driver.outcomes import Clerk, end_if_fork_of
from forkcheck.driver.tasks import NESTING, Order, extra_for, initialize, payload_for

Step = dict[str, Any]

_MEETING_TASK = {"kind": "meet", "duration_ms": 0, "argument_bytes": 0, "result_bytes": 0, "always": False, "error": ""}


class OwnerError(Exception):
    """Ends an owner whose plan says so."""


class Owner:
    def __init__(self, adapter_class: type[Adapter], job: dict[str, Any]) -> None:
        self._adapter_class = adapter_class
        self._job = job
        self._pid = os.getpid()
        self._plan = job["plan"]
        self._journal = Journal.at(job["events"])
        self._marks = None if job["marks"] is None else {tuple(mark) for mark in job["marks"]}
        self._gates = itertools.count(NEVER + 1)
        self._numbers = itertools.count()
        self._managers: set[int] = set()
        self._block = ExitStack()
        self._second: Adapter | None = None
        self._late_callers: list[Callable[[], None]] = []
        self._busy_threads = ExitStack()
        self._meeting_number = self._plan["lives"] * sum(step.get("count", 0) for step in self._plan["steps"])

    def perform(self) -> None:
        self._journal.wait_until_seen()
        self._name_managers()
        if self._job["records_lines"]:
            record_lines(self._job["events"])
        for name in self._plan["handlers"]:
            signal.signal(signal.Signals[name], lambda number, frame: None)
        # A user's job is imported before any fork, as in their own program.
        for step in self._plan["steps"]:
            if step.get("job"):
                load_job(step, self._journal)
        if next(calls := self._calls(), None):
            atexit.register(next, calls, None)

    def _calls(self) -> Iterator[bool]:
        """Yields where the rest is left to an atexit hook."""
        *life, last = self._plan["steps"]
        with self._block:
            try:
                for _ in range(self._plan["lives"]):
                    with self._busy_threads:
                        if not (yield from self._live(life)):
                            break
                    if self._plan["lives"] > 1:
                        del self._adapter, self._clerk
                        gc.collect()
                        self._wait_for("count")
            finally:
                self._journal.event("called", step=len(life), mark=self._marked("call", len(life)))
        if last["how"] == "exception":
            raise OwnerError("the owner fails on purpose")

    def _live(self, steps: list[Step]) -> Generator[bool, None, bool]:
        """Returns whether the pool opened."""
        hooked = next((position for position, step in enumerate(steps) if step["by"] == "atexit"), None)
        for position, step in enumerate(steps):
            self._journal.event("called", step=position, mark=self._marked("call", position))
            if position == hooked:
                yield True
            error = ""
            try:
                self._make(step)
            except Exception as raised:
                error = describe(raised)
            except KeyboardInterrupt:
                end_if_fork_of(self._pid)
                raise
            self._name_managers()
            mark = step["call"] == "shutdown" or self._marked("return", position)
            self._journal.event("returned", step=position, error=error, mark=mark)
            if error and position == 0:
                return False
        return True

    def _make(self, step: Step) -> None:
        call = functools.partial(getattr(self, f"_{step['call']}"), step)
        if step["call"] != "shutdown":
            self._await_late_callers()
            self._hand_over(call, step["by"], can_wait=step["call"] != "open")
            return
        if step["mode"] == "kill":
            self._await_late_callers()
            self._clerk.abandon()
        try:
            self._hand_over(call, step["by"], can_wait=True)
        finally:
            self._await_late_callers()
            if second := self._second:
                self._second = None
                self._use_and_close(second)

    def _hand_over(self, call: Callable[[], object], caller: str, *, can_wait: bool) -> None:
        if caller == "thread":
            in_background(call)()
        elif caller == "background":
            self._late_callers.append(in_background(call))
        elif caller == "callback":
            self._clerk.in_callback(call)
        elif caller == "handler":
            meanwhile = self._clerk.wait_for_newest() if can_wait else lambda: None
            in_handler(call, meanwhile, self._adapter_class.is_reentrant)
        else:
            call()

    def _await_late_callers(self) -> None:
        while self._late_callers:
            self._late_callers.pop()()

    def _name_managers(self) -> None:
        """From outside, the server of a `multiprocessing.Manager` looks like an idle worker."""
        for child in list(getattr(sys.modules.get("multiprocessing.process"), "_children", ())):
            if child.pid not in self._managers and re.fullmatch(r"\w*Manager-[\d:]+", child.name):
                self._managers.add(child.pid)
                self._journal.event("named", thread=child.pid, process=0, role="manager", mark=True)

    def _marked(self, event: str, number: int) -> bool:
        return self._marks is None or (event, number) in self._marks

    def _open(self, step: Step) -> None:
        self._adapter = self._adapter_class()
        interruptible = self._job["interruptible"]
        self._clerk = Clerk(self._adapter, self._journal, interruptible=interruptible)
        options = dict(self._plan["options"])
        if self._plan["initializer"] != "none":
            options["initializer"] = functools.partial(initialize, self._plan["initializer"])
        self._workers: int = self._plan["workers"]
        self._adapter.open(self._workers, **options)
        if any(each.get("block") for each in self._plan["steps"]):
            self._block.enter_context(self._adapter.pool)
        self._journal.event("offered", offers=sorted(self._adapter.offers))

    def _order(self, number: int, task: dict[str, Any], gate: int = 0) -> Order:
        seconds, nests = task["duration_ms"] / 1000, task["kind"] in NESTING
        return Order(
            number=number,
            kind=task["kind"],
            seconds=seconds,
            result_bytes=task["result_bytes"],
            always=task["always"],
            error=task["error"],
            gate=gate,
            mark_start=bool(gate) or self._marked("task-start", number),
            mark_end=self._marked("task-end", number),
            events=self._job["events"],
            pool=self._job["pool"] if nests else "",
            payload=payload_for(number, task["argument_bytes"]),
            extra=self._plan["options"] if nests else extra_for(task["kind"], "argument", seconds, task["error"]),
        )

    def _submit(self, step: Step) -> None:
        tasks = itertools.islice(itertools.cycle(step["tasks"]), step["count"])
        orders = [self._order(next(self._numbers), task) for task in tasks]
        if step["via"] != "submit":
            self._clerk.map(step, orders)
            return
        shares = [orders[turn :: step["threads"]] for turn in range(step["threads"])]
        others = [threading.Thread(target=self._feed, args=(share, step)) for share in shares[1:]]
        for thread in others:
            thread.start()
        self._feed(shares[0], step)
        for thread in others:
            thread.join()

    def _feed(self, orders: list[Order], step: Step) -> None:
        timeout = None if step["timeout_ms"] is None else step["timeout_ms"] / 1000
        for position, order in enumerate(orders):
            if position and step["gap_ms"]:
                time.sleep(step["gap_ms"] / 1000)
            if not self._clerk.submit(order, step["callback"], timeout):
                return

    def _flow(self, step: Step) -> None:
        tasks = itertools.islice(itertools.cycle(step["tasks"]), step["count"])
        orders = (self._order(next(self._numbers), task) for task in tasks)
        perform_flow(step, orders, self._adapter, self._journal)

    def _resize(self, step: Step) -> None:
        self._adapter.resize(step["workers"])
        self._workers = step["workers"]

    def _reload(self, step: Step) -> None:
        for _ in range(step["times"]):
            self._adapter.reload()
            time.sleep(0.001)

    def _operate(self, step: Step) -> None:
        self._adapter.operate(step["what"])

    def _pause(self, step: Step) -> None:
        time.sleep(step["duration_ms"] / 1000)

    def _cancel(self, step: Step) -> None:
        self._clerk.cancel(step["stride"], running=step["running"])

    def _collect(self, step: Step) -> None:
        self._clerk.collect(step["how"])

    def _settle(self, step: Step) -> None:
        self._wait_for("settle")

    def _wait_for(self, what: str) -> None:
        gate = next(self._gates)
        self._journal.event("waiting", what=what, gate=gate, mark=True)
        self._journal.wait_at(gate)

    def _meet(self, step: Step) -> None:
        """A worker that died idle may be noticed only when it is given a task, so each may spoil one attempt."""
        self._clerk.collect()
        count = self._workers
        callback = "quick" if "callback" in self._adapter.offers else "none"
        for _ in range(count + 1):
            first, gate = self._meeting_number, next(self._gates)
            self._meeting_number += count
            self._journal.event("meeting", first=first, count=count, gate=gate)
            orders = (self._order(number, _MEETING_TASK, gate) for number in range(first, first + count))
            accepted = all(self._clerk.submit(order, callback) for order in orders)
            if all(ticket.outcome == VALUE for ticket in self._clerk.collect()) or not accepted:
                return

    def _secondpool(self, step: Step) -> None:
        second = self._adapter_class()
        second.open(self._plan["workers"], **self._plan["options"])
        # A factory may give the same pool to every caller.
        if second.pool is self._adapter.pool:
            return
        if step["stays"]:
            self._second = second
            self._use(second)
        else:
            self._use_and_close(second)

    def _use(self, second: Adapter) -> None:
        numbers = list(range(self._plan["workers"]))
        handles = [second.submit(abs, -number) for number in numbers]
        results, error = self._clerk.attempt(lambda: [second.result(handle) for handle in handles])
        if results != numbers:
            raise ValueError(f"the second pool gives {describe(error) if error else results} in place of {numbers}")

    def _use_and_close(self, second: Adapter) -> None:
        try:
            self._use(second)
        finally:
            second.shutdown("wait")

    def _busythread(self, step: Step) -> None:
        stop = threading.Event()
        self._busy_threads.callback(in_background(lambda: keep_busy(step["does"], stop)))
        self._busy_threads.callback(stop.set)

    def _shutdown(self, step: Step) -> None:
        if step["block"]:
            self._block.close()
        elif step["mode"] == "drop":
            del self._adapter.pool
            gc.collect()
        else:
            self._adapter.shutdown(step["mode"])
