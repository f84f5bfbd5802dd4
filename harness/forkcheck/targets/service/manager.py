"""Does for a service what systemd and a deploy script would, whenever the owner asks.

Each deed is a generator that yields while it waits, since the supervisor must go on tracing meanwhile. A wait for
something that the service owes has no limit of its own: the contract's patience makes it a hang.
"""

import select
import signal
from collections import deque
from collections.abc import Callable, Iterator
from typing import cast

from forkcheck.driver.service import work
from forkcheck.kernel import procfs
from forkcheck.model.errors import HarnessError
from forkcheck.model.faults import KILL
from forkcheck.model.history import Asked, Census, Operated, Recovery, Restored
from forkcheck.model.operations import EXIT, Operation
from forkcheck.model.plan import FAILING_INITIALIZERS
from forkcheck.supervisor.census import descriptors_by_kind, take_census
from forkcheck.supervisor.run_state import RunState
from forkcheck.supervisor.tracking import Process
from forkcheck.targets.service.processes import Processes
from forkcheck.targets.service.setup import Setup

Deed = Iterator[None]

_START_SECONDS = 60
_RESTLESS_SECONDS = 2
"""How long to wait for all its threads to sleep at once."""
_QUIET_SECONDS = 0.25
"""A master that has not forked for this long has worked off its reloads."""
_RESPAWN_SECONDS = 3
"""A master whose application fails has given up if it starts no worker for this long."""
_ACKNOWLEDGING_SECONDS = 0.05
"""For a master to note that its tasks have begun, as it has for most of the time that they run."""
_LAST_WORDS = 300


class Manager:
    def __init__(self, state: RunState, processes: Processes, setup: Setup) -> None:
        self._state = state
        self._processes = processes
        self._setup = setup
        self._signals = setup.service.signals
        self._deeds: deque[Deed] = deque()
        self._operation = ""
        self._is_wanted = self._has_reloads = False
        self._output_start = 0
        self.is_timing = False
        """Whether it is in a wait that has a limit of its own."""

    def take(self, asked: Asked) -> None:
        self._deeds.append(self._answer(asked))
        self.advance()

    def advance(self) -> None:
        if not self._deeds and self._is_wanted and self._processes.has_lost_master:
            self._deeds.append(self._after_exit())
        while self._deeds:
            for _ in self._deeds[0]:
                return
            self._deeds.popleft()

    def executed(self, process: Process) -> None:
        if self._operation == "upgrade" and process.parent in self._processes.masters:
            self._processes.adopt(process)

    def _answer(self, asked: Asked) -> Deed:
        yield from self._deed_for(asked)
        self._state.journal.open_gate(asked.gate)
        self._state.progressed()

    def _deed_for(self, asked: Asked) -> Deed:
        match asked.what:
            case "start":
                yield from self._start()
            case "stop" | "quick-stop":
                yield from self._stop(is_quick=asked.what == "quick-stop")
            case "await-broker":
                # Deeds are done in turn, so the operation on it is over by now.
                pass
            case "await":
                yield from self._await()
            case "resize":
                yield from self._resize(asked.number)
            case "send-reload":
                self._has_reloads = True
                self._processes.signal(self._signals.reload)
            case operation:
                yield from self._operate(cast("Operation", operation), asked.gate)

    def _until(self, holds: Callable[[], object], seconds: float | None = None) -> Deed:
        began, self.is_timing = self._state.fair_seconds, seconds is not None
        while not holds() and (seconds is None or self._state.fair_seconds - began < seconds):
            yield
        self.is_timing = False

    def _start(self) -> Deed:
        (self._setup.folder / work.GONE).unlink(missing_ok=True)
        plan, fewest = self._state.plan, self._setup.service.fewest_workers
        self._setup.write(plan.workers)
        if plan.workers < fewest:
            self._give_up(f"it needs at least {fewest} workers")
            return
        if self._setup.service.is_queue:
            yield from self._start_broker()
        self._is_wanted = True
        self._launch()
        if plan.initializer in FAILING_INITIALIZERS:
            yield from self._until(lambda: self._is_reachable() or self._processes.has_lost_master, _START_SECONDS)
            yield from self._until_no_fork(_RESPAWN_SECONDS)
        else:
            yield from self._until_ready()
        self._state.ready = True
        if self._processes.has_lost_master:
            self._give_up(self._last_words())
        elif not self._is_reachable():
            self._give_up(f"it does not listen on its socket after {_START_SECONDS} s")

    def _start_broker(self) -> Deed:
        processes = self._processes
        processes.start_broker()
        yield from self._until(lambda: self._is_broker_gone() or processes.is_listening(work.BROKER), _START_SECONDS)
        if not processes.is_listening(work.BROKER):
            raise HarnessError(f"redis-server does not start\n{self._state.output.text()}".strip())
        # It answers with an error for as long as it is loading its data.
        while not self._is_broker_gone():
            with processes.tell_broker(b"DBSIZE\r\n") as connection:
                yield from self._until(lambda: select.select([connection], [], [], 0)[0], _START_SECONDS)
                if connection.recv(1) == b":":
                    return

    def _is_broker_gone(self) -> bool:
        return not self._processes.broker or self._processes.broker.gone

    def _stop_broker(self) -> Deed:
        if broker := self._processes.broker:
            broker.send(signal.SIGTERM)
            yield from self._until(self._is_broker_gone, _START_SECONDS)

    def _launch(self) -> None:
        self._output_start = self._state.output.size
        self._processes.start_masters()

    def _last_words(self) -> str:
        ended = next(master for master in self._processes.masters if master.gone)
        lines = self._state.output.text_from(self._output_start).strip().splitlines()
        telling = [line for line in lines if any(word in line.lower() for word in ("error", "emerg", "invalid"))]
        said = " ".join(dict.fromkeys(line.strip() for line in (telling or lines)[-2:]))
        return f"the master ended with status {ended.status}: {said[-_LAST_WORDS:]}".rstrip(": ")

    def _give_up(self, why: str) -> None:
        self._is_wanted = False
        (self._setup.folder / work.GONE).write_text(why)

    def _is_reachable(self) -> bool:
        return self._setup.service.is_queue or self._processes.is_listening(work.SOCKET)

    def _is_staffed(self) -> bool:
        setup = self._setup
        return setup.forks_on_demand or len(self._processes.workers()) >= setup.workers

    def _until_ready(self) -> Deed:
        """After a fault, a master that was refused a fork may never try again."""
        state, processes = self._state, self._processes
        yield from self._until(lambda: processes.has_lost_master or self._is_reachable(), _START_SECONDS)
        seconds = state.contract.patience if state.plan.faults else _START_SECONDS
        yield from self._until(lambda: processes.has_lost_master or self._is_staffed(), seconds)
        yield from self._until_at_rest()

    def _until_at_rest(self) -> Deed:
        yield from self._until(self._processes.are_at_rest, _RESTLESS_SECONDS)

    def _stop(self, *, is_quick: bool) -> Deed:
        if not is_quick:
            yield from self._until_at_work()
        self._is_wanted = False
        self._processes.signal(self._signals.quick_stop if is_quick else self._signals.stop)
        yield from self._until(lambda: self._processes.have_ended)
        yield from self._stop_broker()

    def _after_exit(self) -> Deed:
        """The master has ended, though nobody told it to."""
        state = self._state
        self._record_end()
        self._operation = EXIT
        state.record(Operated(state.now, EXIT))
        if not state.plan.dooms_newborns:
            yield from self._start_again()
        if self._processes.has_lost_master:
            self._give_up(self._last_words())

    def _start_again(self, *, waits: bool = True) -> Deed:
        yield from self._until(self._processes.kill_others)
        self._launch()
        if waits:
            yield from self._until_ready()

    def _await(self) -> Deed:
        """A service that does not get back to its number of workers within the patience never will."""
        state, processes = self._state, self._processes
        if state.plan.dooms_newborns or state.history.first(Recovery):
            return
        while self._is_wanted:
            yield from self._until(lambda: processes.has_lost_master or self._is_whole(), state.contract.patience)
            if not processes.has_lost_master:
                break
            yield from self._after_exit()
        if self._is_wanted and not self._is_staffed():
            state.record(Recovery(state.now, self._setup.workers, len(processes.workers())))
        self._record_end()

    def _is_whole(self) -> bool:
        return self._is_staffed() and not any(process.dead for process in self._processes.others())

    def _record_end(self) -> None:
        if self._operation:
            self._operation = ""
            self._state.record(Restored(self._state.now))

    def _until_quiet(self) -> Deed:
        if self._has_reloads:
            self._has_reloads = False
            yield from self._until_no_fork(_QUIET_SECONDS)

    def _until_no_fork(self, seconds: float) -> Deed:
        state, born = self._state, -1

        def has_news() -> bool:
            return state.last_birth != born or self._processes.has_lost_master

        while state.last_birth != born:
            born = state.last_birth
            yield from self._until(has_news, seconds)
            yield from self._until_at_rest()

    def _resize(self, workers: int) -> Deed:
        """Signals of one kind merge, so each waits for the one before it to take effect."""
        processes, setup = self._processes, self._setup
        yield from self._until_quiet()
        while setup.workers != workers and not processes.has_lost_master:
            grows = setup.workers < workers
            processes.signal(self._signals.more if grows else self._signals.fewer)
            setup.write(setup.workers + (1 if grows else -1))
            yield from self._until(lambda: processes.has_lost_master or len(processes.workers()) == setup.workers)
            yield from self._until_at_rest()

    def _until_at_work(self) -> Deed:
        """If tasks have been sent, a signal is to find some of them running."""
        state, history = self._state, self._state.history
        yield from self._until(
            lambda: state.running or max(len(history.started), len(history.outcomes)) >= len(history.produced), 1
        )

    def _operate(self, operation: Operation, gate: int) -> Deed:
        state = self._state
        yield from self._until_quiet()
        yield from self._until_at_work()
        yield from self._until(self._processes.are_at_rest, _ACKNOWLEDGING_SECONDS)
        if not self._is_wanted:
            return
        self._record_end()
        self._operation = operation
        state.record(Operated(state.now, operation))
        deed = self._steps_of(operation)
        next(deed, None)
        if operation == "kill-master":
            # Tracing draws out its death, during which a broker would still hand it tasks.
            yield from self._until(lambda: self._processes.have_ended)
        state.journal.open_gate(gate)
        yield from deed

    def _steps_of(self, operation: Operation) -> Deed:
        processes, signals = self._processes, self._signals
        match operation:
            case "reload":
                yield from self._reload()
                yield from self._count_holdings()
            case "upgrade":
                yield from self._upgrade()
            case "restart" | "quick-restart" | "kill-master":
                ways = {"restart": signals.stop, "quick-restart": signals.quick_stop, "kill-master": KILL}
                processes.signal(ways[operation])
                yield from self._until(lambda: processes.have_ended)
                yield from self._start_again()
            case "early-stop" | "early-reload":
                yield from self._interrupt_start(stops=operation == "early-stop")
            case "broker-restart":
                yield from self._stop_broker()
                yield from self._start_broker()
            case "broker-drop":
                with processes.tell_broker(b"CLIENT KILL TYPE normal\r\nCLIENT KILL TYPE pubsub\r\nQUIT\r\n") as told:
                    while True:
                        yield from self._until(lambda: select.select([told], [], [], 0)[0], _START_SECONDS)
                        if not told.recv(100):
                            break

    def _reload(self, *, is_early: bool = False) -> Deed:
        processes = self._processes
        old = set(processes.workers())
        processes.signal(self._signals.reload)
        yield from self._until(lambda: processes.has_lost_master or old.isdisjoint(processes.workers()))
        if is_early and not self._setup.forks_on_demand:
            # Most masters start all their workers before they see the signal. One that does not keeps some of them.
            seconds = self._state.contract.patience
            yield from self._until(lambda: processes.has_lost_master or processes.have_first_workers_gone(), seconds)
        yield from self._until(lambda: not any(worker.dead and not worker.gone for worker in old))
        yield from self._until_ready()

    def _count_holdings(self) -> Deed:
        state, master = self._state, self._processes.masters[0]
        living = {process.pid for process in self._processes.others()}
        yield from self._until(lambda: living >= set(procfs.children_of(master.pid)), _RESTLESS_SECONDS)
        yield from self._until_at_rest()
        if not master.dead and (number := master.number):
            counts, kinds = take_census(state, number), descriptors_by_kind(state, number)
            state.record(Census(state.now, counts, descriptors=kinds, process=number))

    def _upgrade(self) -> Deed:
        processes, setup = self._processes, self._setup
        processes.signal(self._signals.upgrade)
        yield from self._until(lambda: processes.has_lost_master or processes.successor())
        if not (new := processes.successor()):
            return
        yield from self._until(lambda: new.gone or sum(w.parent is new for w in processes.workers()) >= setup.workers)
        yield from self._until_at_rest()
        old = [worker for worker in processes.workers() if worker.parent is not new]
        processes.signal(self._signals.stop)
        yield from self._until(lambda: processes.have_ended and all(worker.gone for worker in old))
        processes.masters = [new]

    def _interrupt_start(self, *, stops: bool) -> Deed:
        """Before its first fork, a master may well have no handlers yet. Even then it may die of the signal."""
        processes = self._processes
        processes.signal(self._signals.stop)
        yield from self._until(lambda: processes.have_ended)
        yield from self._start_again(waits=False)
        yield from self._until(lambda: processes.has_lost_master or processes.workers(), _RESTLESS_SECONDS * 5)
        if stops:
            processes.signal(self._signals.stop)
            yield from self._until(lambda: processes.have_ended)
        else:
            yield from self._reload(is_early=True)
        if processes.has_lost_master:
            yield from self._start_again()
