"""Observes a process tree by looking at it every few milliseconds, where ptrace is denied.

It misses short lives and has no fault points, but what it reports is true. Deaths are looked for after births, so
processes that it shows alive together really were.
"""

import os
import time
from contextlib import suppress

import psutil

from forkcheck.kernel import linux, procfs
from forkcheck.supervisor.tracking import Process, Thread, Tracker

_INTERVAL_SECONDS = 0.002


class Sampler(Tracker):
    exact = False

    def __init__(self) -> None:
        super().__init__()
        self._self = psutil.Process()
        self._start_times: dict[int, int] = {}
        self._commands: dict[Process, str] = {}

    def follow(self, pid: int) -> Process:
        process = self._discover(pid)
        assert process
        return process

    def release(self, thread: Thread) -> None:
        raise NotImplementedError("only a tracer can hold a thread")

    def signal_thread(self, thread: Thread, signal_number: int) -> None:
        thread.process.send(signal_number)

    def poll(self, timeout: float) -> None:
        time.sleep(min(max(timeout, 0), _INTERVAL_SECONDS))
        pids = [child.pid for child in self._self.children(recursive=True)]
        self._start_times = {pid: self._start_times[pid] for pid in {*pids, *self.processes} & self._start_times.keys()}
        newborns = [process for pid in pids if pid not in self._start_times and (process := self._discover(pid))]
        endings = {process: self._ending(process) for process in self.processes.values()}
        doomed = [process for process in endings if newborns and process.is_doomed]
        tids = {process: _live_threads(process.pid) for process in endings}
        self._report(newborns, doomed, {process: status for process, status in endings.items() if status is not None})
        # Only now, when the last lines of the threads that have ended are read.
        for process in self.processes.values():
            self._set_threads(process, tids[process] or {process.pid})
        for pid in self._start_times.keys() - self.processes.keys():
            with suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)

    def _report(self, newborns: list[Process], doomed: list[Process], endings: dict[Process, int]) -> None:
        if observer := self.observer:
            observer.catch_up(time.monotonic_ns())
            for process in newborns:
                observer.born(process)
        for process in self.processes.values():
            command = procfs.command_of(process.pid)
            if command and command != self._commands[process]:
                self._commands[process] = command
                if observer := self._observer_of(process):
                    observer.executed(process)
        for process in doomed:
            self.pronounce_dead(process)
        for process, status in endings.items():
            self._set_threads(process, set())
            self._ended(process.pid, status)
            del self._commands[process]
            assert process.pidfd is not None
            os.close(process.pidfd)

    def _discover(self, pid: int) -> Process | None:
        """The pidfd is opened first, so that what is then seen to be in our tree is what it refers to."""
        try:
            pidfd = linux.pidfd_open(pid)
        except ProcessLookupError:
            return None
        stat = procfs.stat_of(pid)
        if not stat or (stat.parent != os.getpid() and stat.parent not in self.processes):
            os.close(pidfd)
            return None
        process = Process(pid, self.processes.get(stat.parent), pidfd)
        self._start_times[pid] = stat.start_time
        self._commands[process] = self._commands[process.parent] if process.parent else ""
        return self._add(pid, process).process

    def _ending(self, process: Process) -> int | None:
        """The status of a process that was reaped unseen is not known, and is given as 0."""
        stat = procfs.stat_of(process.pid)
        if not stat or stat.start_time != self._start_times[process.pid]:
            return 0
        return os.waitstatus_to_exitcode(stat.exit_status) if stat.state == "Z" and stat.threads == 1 else None

    def _set_threads(self, process: Process, tids: set[int]) -> None:
        for tid in sorted(tids - process.tids):
            self._add(tid, process)
        for tid in process.tids - tids:
            self._drop(tid)


def _live_threads(pid: int) -> set[int]:
    tids = procfs.threads_of(pid)
    main = procfs.stat_of(pid) if len(tids) > 1 else None
    return tids - {pid} if main and main.state == "Z" else tids
