"""What the two ways of observing a process tree, tracing and sampling, have in common."""

import os
import signal
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import ClassVar, Protocol

from forkcheck.driver.journal import MARKER
from forkcheck.kernel import linux, procfs
from forkcheck.model.faults import Family
from forkcheck.model.history import NOBODY
from forkcheck.supervisor.timers import Timers


@dataclass(eq=False)
class Process:
    """`number` is None for a process that belongs to no run. One without a pidfd is a tracee."""

    pid: int
    parent: Process | None = None
    pidfd: int | None = None
    number: int | None = None
    tids: set[int] = field(default_factory=set)
    """The threads that have not exited. The main thread need not be the last."""
    threads_born: int = 0
    dead: bool = False
    gone: bool = False
    status: int | None = None

    def send(self, signal_number: int) -> None:
        if self.gone:
            return
        try:
            if self.pidfd is None:
                # The kernel confirms that the pid is still our tracee's, and only our own wait can free it.
                os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
                os.kill(self.pid, signal_number)
            else:
                linux.signal_process(self.pidfd, signal_number)
        except ChildProcessError:
            self.gone = True
        except ProcessLookupError, PermissionError:
            # It has ended, or changed its user.
            pass

    @property
    def is_doomed(self) -> bool:
        if not (main := procfs.status_of(self.pid)):
            return True
        others = procfs.threads_of(self.pid) - {self.pid} if main.state == "Z" else ()
        statuses = [*map(procfs.status_of, others)] or [main]
        # The driver's marker would be fatal too, but the tracer swallows it.
        return any(status and status.pending & status.fatal & ~procfs.bit(MARKER) for status in statuses)


@dataclass(eq=False)
class Thread:
    tid: int
    process: Process
    number: int
    held: bool = False
    call: Family | None = None
    unfinished: Family | None = None
    """The family of a call that it is expected to make again."""
    forced_result: int | None = None

    @property
    def process_number(self) -> int:
        return NOBODY if self.process.number is None else self.process.number


class Observer(Protocol):
    def catch_up(self, now: int) -> None:
        """Called before the events of time `now` are reported."""

    def crowded(self, births: int) -> bool:
        """Whether so many births could exceed the pool's size."""

    def born(self, process: Process) -> None: ...
    def executed(self, process: Process) -> None: ...
    def died(self, process: Process) -> None: ...
    def exited(self, process: Process, status: int) -> None: ...
    def steps(self, thread: Thread) -> bool: ...
    def at_syscall(self, thread: Thread) -> None: ...
    def at_filter(self, thread: Thread) -> None: ...


class Tracker(ABC):
    """This process becomes the subreaper, so no descendant can leave its tree."""

    exact: ClassVar[bool]

    def __init__(self) -> None:
        self.threads: dict[int, Thread] = {}
        self.processes: dict[int, Process] = {}
        self.observer: Observer | None = None
        self.timers = Timers(self.threads)
        self.stopped: set[int] = set()
        """The threads whose stops are being reported just now."""
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGCHLD])
        linux.become_subreaper()

    def prepare(self) -> None:
        """Called in a child that is to be followed, before it runs its program."""
        return

    @abstractmethod
    def follow(self, pid: int) -> Process:
        """Observe a child of this process, and all that it will create."""

    @abstractmethod
    def poll(self, timeout: float) -> None:
        """Report what has happened, or does so within `timeout` seconds."""

    @abstractmethod
    def release(self, thread: Thread) -> None:
        """Let a held thread go on."""

    @abstractmethod
    def signal_thread(self, thread: Thread, signal_number: int) -> None: ...

    def let_go(self, processes: Collection[Process]) -> None:
        """Stop tracing them, so that a debugger can."""
        return

    def pronounce_dead(self, process: Process) -> None:
        if not process.dead:
            process.dead = True
            if observer := self._observer_of(process):
                observer.died(process)

    def kill_all(self) -> None:
        while not all(process.gone for process in self.processes.values()) or self.has_unseen_child():
            for process in self.processes.values():
                process.send(signal.SIGKILL)
            self.poll(0.01)
        self.poll(0)

    def has_unseen_child(self) -> bool:
        """Whether a process whose parent died as it forked is yet to be reported."""
        return not self.processes.keys() >= set(procfs.children_of(os.getpid()))

    def forget_run(self) -> None:
        self.observer = None

    def _observer_of(self, process: Process) -> Observer | None:
        return None if process.number is None else self.observer

    def _add(self, tid: int, process: Process) -> Thread:
        self.processes[process.pid] = process
        thread = self.threads[tid] = Thread(tid, process, process.threads_born)
        process.threads_born += 1
        process.tids.add(tid)
        return thread

    def _drop(self, tid: int) -> None:
        if thread := self.threads.pop(tid, None):
            thread.process.tids.discard(tid)

    def _ended(self, tid: int, status: int) -> None:
        self._drop(tid)
        if process := self.processes.pop(tid, None):
            process.gone, process.status = True, status
            self.pronounce_dead(process)
            if observer := self._observer_of(process):
                observer.exited(process, status)
