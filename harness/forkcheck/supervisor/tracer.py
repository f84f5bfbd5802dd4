"""Exact observation of a process tree: turns ptrace stops into births, deaths and system calls.

Kernel behaviour that this relies on:

- A newborn's first stop and its parent's fork event arrive in either order, and the second never comes if the parent
  is killed in between. Whichever comes first is the birth.
- A tracee's pid is not reused until its tracer has waited for it, so a signal to a known process cannot stray.
- A pool may rightly fork a replacement as soon as it has sent a fatal signal. So a process is dead from its exit event,
  or once such a signal is pending. All stops that are ready together get one time, and deaths go before births.
- A thread that exits alone, or is ended by another's exec, has an exit event too. The process lives on, even if that
  was its main thread, whose end is reported to a wait only after that of all the others.
"""

import os
import signal
import time
from collections.abc import Collection
from contextlib import suppress

from forkcheck.driver.journal import MARKER
from forkcheck.kernel import linux, procfs, ptrace, seccomp, waits
from forkcheck.supervisor import timers
from forkcheck.supervisor.interruptions import Interruptions
from forkcheck.supervisor.tracking import Process, Thread, Tracker

_FORKS = (ptrace.EVENT_FORK, ptrace.EVENT_VFORK, ptrace.EVENT_CLONE)
_KILLS = ("kill", "pidfd_send_signal", "rt_sigqueueinfo")
_LEAVING_SECONDS = 2
_FEW = 32
"""Among more processes than this, a birth has only those looked at that the run is known to have sent a signal."""


def _ready_stops() -> list[tuple[int, int]]:
    stops = []
    with suppress(ChildProcessError):
        while (stop := os.waitpid(-1, os.WNOHANG | ptrace.WAIT_ALL))[0]:
            stops.append(stop)
    return stops


class Tracer(Tracker):
    exact = True

    def __init__(self) -> None:
        super().__init__()
        self._unannounced: set[int] = set()
        self._interruptions = Interruptions(self.timers)
        self._leaving: set[Process] = set()
        self._signalled: set[int] = set()
        """Pids, and 0 for a group or a process that is not known."""

    @staticmethod
    def is_possible() -> bool:
        """Yama, a container's filter or another tracer may deny it, and a kernel may lack a part. A try tells."""
        gate, key = os.pipe()
        if not (child := os.fork()):
            try:
                os.close(key)
                seccomp.install(["getppid"], seccomp.TRACE)
                os.read(gate, 1)
                os.getppid()
            finally:
                os._exit(0)
        os.close(gate)
        with suppress(OSError):
            ptrace.seize(child)
        os.close(key)
        calls = []
        while os.WIFSTOPPED(os.waitpid(child, 0)[1]):
            with suppress(OSError):
                calls.append(ptrace.current_syscall(child))
            ptrace.resume(child)
        return any(isinstance(call, ptrace.Entry) for call in calls)

    def prepare(self) -> None:
        seccomp.install([*timers.CALLS, *_KILLS], seccomp.TRACE)

    def follow(self, pid: int) -> Process:
        ptrace.seize(pid)
        return self._add(pid, Process(pid)).process

    def signal_thread(self, thread: Thread, signal_number: int) -> None:
        if thread.tid in self.threads:
            linux.signal_thread(thread.process.pid, thread.tid, signal_number)

    def poll(self, timeout: float) -> None:
        timeout = min(timeout, self._interruptions.advance())
        stops = _ready_stops()
        if not stops and timeout > 0:
            signal.sigtimedwait([signal.SIGCHLD], timeout)
            stops = _ready_stops()
        doomed = []
        births = sum(status >> 16 in _FORKS or not self._knows(tid) for tid, status in stops)
        if births and self.observer and self.observer.crowded(births):
            # What we started is no worker, and may be in sigwait(), where a signal that it takes looks fatal.
            doomed = [each for each in self._suspects() if each.parent and not each.dead and each.is_doomed]
            # A fatal signal that was no longer pending has by now stopped its thread.
            stops += _ready_stops()
        # The wait that reports an exit also frees the pid, so it must not be signalled from here on.
        for tid, status in stops:
            if not os.WIFSTOPPED(status) and tid in self.processes:
                self.processes[tid].gone = True
        self.stopped = {tid for tid, _ in stops}
        try:
            self._report(stops, doomed)
        except BaseException:
            # No stop is reported twice, so the clean-up would wait for these for ever.
            for tid, status in stops:
                if os.WIFSTOPPED(status):
                    ptrace.resume(tid)
                elif self._knows(tid):
                    self._ended(tid, os.waitstatus_to_exitcode(status))
            raise
        finally:
            self.stopped = set()

    def _report(self, stops: list[tuple[int, int]], doomed: list[Process]) -> None:
        if self.observer:
            self.observer.catch_up(time.monotonic_ns())
        for process in doomed:
            self.pronounce_dead(process)
        # Exits go last, so that each newborn is seen with its own parent.
        for tid, status in sorted(
            stops, key=lambda stop: stop[1] >> 16 == ptrace.EVENT_EXIT or not os.WIFSTOPPED(stop[1])
        ):
            if os.WIFSTOPPED(status):
                self._stopped(tid, os.WSTOPSIG(status), status >> 16)
            else:
                self._ended(tid, os.waitstatus_to_exitcode(status))

    def _knows(self, tid: int) -> bool:
        return tid in self.threads or tid in self.processes

    def _suspects(self) -> list[Process]:
        """Those that may have a fatal signal pending."""
        if len(self.processes) <= _FEW or 0 in self._signalled:
            return list(self.processes.values())
        return [self.processes[pid] for pid in self._signalled & self.processes.keys()]

    def release(self, thread: Thread) -> None:
        if thread.held and thread.tid in self.threads and thread.tid not in self.stopped:
            thread.held = False
            self._resume(thread)

    def let_go(self, processes: Collection[Process]) -> None:
        """Only a thread at a stop can be let go. One that waits for a vfork's child may never come to one."""
        self._leaving.update(processes)
        deadline = time.monotonic() + _LEAVING_SECONDS
        while (threads := [each for each in self.threads.values() if each.process in self._leaving]) and (
            time.monotonic() < deadline
        ):
            for thread in threads:
                ptrace.interrupt(thread.tid)
                self.release(thread)
            self.poll(0.01)

    def _detach(self, thread: Thread, deliver: int = 0) -> None:
        ptrace.detach(thread.tid, deliver)
        self._interruptions.forget(thread.tid)
        self._drop(thread.tid)
        if not thread.process.tids:
            self.processes.pop(thread.process.pid, None)

    def _stopped(self, tid: int, signal_number: int, event: int) -> None:
        thread = self._executing(tid) if event == ptrace.EVENT_EXEC else self.threads.get(tid)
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
            self._interruptions.at_job_stop(tid)
            if thread.process in self._leaving:
                self._detach(thread)
            else:
                ptrace.listen(tid)
            return
        elif event == ptrace.EVENT_EXEC:
            if observer:
                observer.executed(thread.process)
        elif event == ptrace.EVENT_EXIT:
            self._exiting(thread)
        elif event == ptrace.EVENT_FILTER:
            self._at_filter(thread)
        elif signal_number == ptrace.SYSCALL_STOP:
            self._interruptions.at_syscall(tid)
            if self.observer:
                self.observer.at_syscall(thread)
        else:
            self._interruptions.at_signal(tid)
            if not event and signal_number != MARKER:
                deliver = signal_number
                self._taking(thread, signal_number)
        if not thread.held:
            self._resume(thread, deliver)

    def _resume(self, thread: Thread, deliver: int = 0) -> None:
        if thread.process in self._leaving:
            self._detach(thread, deliver)
            return
        is_wanted = thread.forced_result is not None or self._interruptions.steps(thread.tid)
        ptrace.resume(thread.tid, deliver, stepping=is_wanted or bool(self.observer and self.observer.steps(thread)))

    def _taking(self, thread: Thread, signal_number: int) -> None:
        if signal_number == signal.SIGALRM:
            self.timers.rang(thread.process.pid)
        if _is_fatal(thread.tid, signal_number):
            self.pronounce_dead(thread.process)

    def _at_filter(self, thread: Thread) -> None:
        if not isinstance(call := ptrace.current_syscall(thread.tid), ptrace.Entry):
            return
        if call.name in _KILLS:
            self._note_signal(thread.tid, call)
        elif timers.may_set_one(call):
            self.timers.note(thread.process.pid, thread.tid, call)
        elif self.observer:
            self.observer.at_filter(thread)

    def _note_signal(self, tid: int, call: ptrace.Entry) -> None:
        target, signal_number, *_ = call.arguments
        pid = procfs.pid_behind(tid, target) if call.name == "pidfd_send_signal" else target
        if signal_number:
            self._signalled.add(pid if pid in self.processes else 0)

    def _executing(self, pid: int) -> Thread | None:
        """The thread that ran the exec goes on as the main thread."""
        if (former := ptrace.event_message(pid)) != pid and former in self.threads and pid in self.processes:
            self._drop(former)
            self._interruptions.forget(former)
            self._add(pid, self.processes[pid])
        return self.threads.get(pid)

    def _forked(self, creator: Thread) -> None:
        child = ptrace.event_message(creator.tid)
        if child in self._unannounced:
            self._unannounced.remove(child)
        elif child and not self._knows(child):
            self._birth(child, creator.process)

    def _exiting(self, thread: Thread) -> None:
        """A child whose fork event never came must be found before it is handed to another parent."""
        tid, process = thread.tid, thread.process
        process.tids.discard(tid)
        self._interruptions.forget(tid)
        if not process.dead and (not process.tids or _ends_its_process(tid)):
            self.pronounce_dead(process)
        if tid == process.pid and not process.dead:
            self._drop(tid)
        children = procfs.children_of(tid)
        for child in children:
            if not self._knows(child) and child not in self.stopped:
                self._birth(child, process)
        # They may have asked for a signal at their parent's death.
        self._signalled.update(children)

    def _ended(self, tid: int, status: int) -> None:
        self._interruptions.forget(tid)
        self.timers.forget(tid)
        self._signalled.discard(tid)
        super()._ended(tid, status)

    def _birth(self, tid: int, creator: Process | None) -> Thread | None:
        status, stat = procfs.status_of(tid), procfs.stat_of(tid)
        # A parent that is killed at its fork event moves on to its exit event, whose message is a status and no pid.
        if not status or not stat or status.tracer != os.getpid():
            return None
        if status.process != tid and status.process not in self.processes:
            return None
        process = self.processes.get(status.process) or Process(tid, creator or self.processes.get(stat.parent))
        thread = self._add(tid, process)
        for parent_tid in process.parent.tids if process.parent else ():
            self._interruptions.watch(parent_tid)
        if self.observer and not thread.number:
            self.observer.born(process)
        return thread

    def forget_run(self) -> None:
        super().forget_run()
        self._unannounced.clear()
        self._signalled.clear()


def _ends_its_process(tid: int) -> bool:
    """For a thread at its exit event."""
    return os.WIFSIGNALED(ptrace.event_message(tid) or 0) or waits.wait_of(tid).call == "exit_group"


def _is_fatal(tid: int, signal_number: int) -> bool:
    mask = procfs.bit(signal_number)
    return bool(mask & procfs.FATAL_BY_DEFAULT and (status := procfs.status_of(tid)) and mask & status.fatal)
