"""Exact observation of a process tree: turns ptrace stops into births, deaths and system calls.

Kernel behaviour that this relies on:

- A newborn's first stop and its parent's fork event arrive in either order, and the second never comes if the parent
  is killed in between. Whichever comes first is the birth.
- A tracee's pid is not reused until its tracer has waited for it, so a signal to a known process cannot stray.
- A pool may rightly fork a replacement as soon as it has sent a fatal signal. So a process is dead from its exit event,
  or once such a signal is pending. All stops that are ready together get one time, and deaths go before births.
"""

import os
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from forkcheck.driver.journal import MARKER
from forkcheck.kernel import procfs, ptrace
from forkcheck.model.faults import Family

_FORKS = (ptrace.EVENT_FORK, ptrace.EVENT_VFORK, ptrace.EVENT_CLONE)


@dataclass(eq=False)
class Process:
    """`number` is None for a process that belongs to no run."""

    pid: int
    number: int | None = None
    threads_born: int = 0
    dead: bool = False
    gone: bool = False

    def send(self, signal_number: int) -> None:
        if not self.gone:
            os.kill(self.pid, signal_number)


@dataclass(eq=False)
class Thread:
    tid: int
    process: Process
    number: int
    held: bool = False
    call: Family | None = None
    restarting: bool = False
    forced_result: int | None = None


def _ready_stops() -> list[tuple[int, int]]:
    stops = []
    with suppress(ChildProcessError):
        while (stop := os.waitpid(-1, os.WNOHANG | ptrace.WAIT_ALL))[0]:
            stops.append(stop)
    return stops


class Observer(Protocol):
    def catch_up(self, now: int) -> None:
        """Called before the stops of time `now` are reported."""

    def crowded(self, births: int) -> bool:
        """Whether so many births could exceed the pool's size."""

    def born(self, thread: Thread, parent: Process | None) -> None: ...
    def executed(self, process: Process) -> None: ...
    def died(self, process: Process) -> None: ...
    def exited(self, process: Process, status: int) -> None: ...
    def steps(self, thread: Thread) -> bool: ...
    def at_syscall(self, thread: Thread) -> None: ...


class Tracer:
    def __init__(self) -> None:
        self.threads: dict[int, Thread] = {}
        self.processes: dict[int, Process] = {}
        self.observer: Observer | None = None
        self._unannounced: set[int] = set()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGCHLD])
        ptrace.become_subreaper()

    def seize(self, pid: int) -> Process:
        ptrace.seize(pid)
        return self._add(pid, pid).process

    def poll(self, timeout: float) -> None:
        """Handle the stops that are ready, or that become so within `timeout` seconds."""
        stops = _ready_stops()
        if not stops and timeout > 0:
            signal.sigtimedwait([signal.SIGCHLD], timeout)
            stops = _ready_stops()
        doomed = []
        births = sum(status >> 16 in _FORKS or tid not in self.threads for tid, status in stops)
        if births and self.observer and self.observer.crowded(births):
            doomed = [process for process in self.processes.values() if not process.dead and _is_doomed(process)]
            # A fatal signal that was no longer pending has by now stopped its thread.
            stops += _ready_stops()
        # The wait that reports an exit also frees the pid, so it must not be signalled from here on.
        for tid, status in stops:
            if not os.WIFSTOPPED(status) and tid in self.processes:
                self.processes[tid].gone = True
        if self.observer:
            self.observer.catch_up(time.monotonic_ns())
        for process in doomed:
            self.pronounce_dead(process)
        for tid, status in stops:
            if os.WIFSTOPPED(status):
                self._stopped(tid, os.WSTOPSIG(status), status >> 16)
            else:
                self._ended(tid, os.waitstatus_to_exitcode(status))

    def release(self, thread: Thread) -> None:
        if thread.held and thread.tid in self.threads:
            thread.held = False
            self._resume(thread)

    def pronounce_dead(self, process: Process) -> None:
        if not process.dead:
            process.dead = True
            if observer := self._observer_of(process):
                observer.died(process)

    def _observer_of(self, process: Process) -> Observer | None:
        return None if process.number is None else self.observer

    def _stopped(self, tid: int, signal_number: int, event: int) -> None:
        thread = self.threads.get(tid)
        if thread is None:
            self._unannounced.add(tid)
            if not (thread := self._birth(tid, None)):
                return
        thread.held = False
        observer = self._observer_of(thread.process)
        deliver = 0
        if event in _FORKS:
            self._forked(thread)
        elif event == ptrace.EVENT_STOP and signal_number != signal.SIGTRAP:
            ptrace.listen(tid)
            return
        elif event == ptrace.EVENT_EXEC:
            former = self.threads.get(ptrace.event_message(tid) or tid)
            if former and former is not thread and former.process is thread.process:
                del self.threads[former.tid]
            if observer:
                observer.executed(thread.process)
        elif event == ptrace.EVENT_EXIT and tid == thread.process.pid:
            self.pronounce_dead(thread.process)
        elif signal_number == ptrace.SYSCALL_STOP:
            if observer:
                observer.at_syscall(thread)
        elif not event and signal_number != MARKER:
            deliver = signal_number
            if _is_fatal(tid, signal_number):
                self.pronounce_dead(thread.process)
        if not thread.held:
            self._resume(thread, deliver)

    def _resume(self, thread: Thread, deliver: int = 0) -> None:
        observer = self._observer_of(thread.process)
        stepping = thread.forced_result is not None or bool(observer and observer.steps(thread))
        ptrace.resume(thread.tid, deliver, stepping=stepping)

    def _forked(self, creator: Thread) -> None:
        child = ptrace.event_message(creator.tid)
        if child in self._unannounced:
            self._unannounced.remove(child)
        elif child and child not in self.threads:
            self._birth(child, creator.process)

    def _birth(self, tid: int, creator: Process | None) -> Thread | None:
        status, stat = procfs.status_of(tid), procfs.stat_of(tid)
        # A parent that is killed at its fork event moves on to its exit event, whose message is a status and no pid.
        if not status or not stat or status.tracer != os.getpid():
            return None
        if status.process != tid and status.process not in self.processes:
            return None
        thread = self._add(tid, status.process)
        if self.observer:
            self.observer.born(thread, creator or self.processes.get(stat.parent))
        return thread

    def _add(self, tid: int, pid: int) -> Thread:
        process = self.processes.setdefault(pid, Process(pid))
        thread = self.threads[tid] = Thread(tid, process, process.threads_born)
        process.threads_born += 1
        return thread

    def _ended(self, tid: int, status: int) -> None:
        self.threads.pop(tid, None)
        if process := self.processes.pop(tid, None):
            process.gone = True
            self.pronounce_dead(process)
            if observer := self._observer_of(process):
                observer.exited(process, status)

    def forget_run(self) -> None:
        self.observer = None
        self._unannounced.clear()


def _is_fatal(tid: int, signal_number: int) -> bool:
    mask = procfs.bit(signal_number)
    return bool(mask & procfs.FATAL_BY_DEFAULT and (status := procfs.status_of(tid)) and mask & status.fatal)


def _is_doomed(process: Process) -> bool:
    status = procfs.status_of(process.pid)
    return not status or bool(status.pending & status.fatal)
