"""Where the threads of a run are: their system calls and, for Python, their names and frames."""

from contextlib import ExitStack
from itertools import islice

from forkcheck.cpython.threads import threads_of
from forkcheck.kernel import syscalls, waits
from forkcheck.model.frames import Frame
from forkcheck.model.history import Stack
from forkcheck.supervisor.run_state import RunState
from forkcheck.supervisor.tracking import Process
from forkcheck.supervisor.wait_reasons import WaitReasons

_ASKS_SERVER = "multiprocessing/popen_forkserver.py"
_MOST_READ = 16
"""Processes. The later ones are as a rule more of the same workers."""


def frames_of(tid: int) -> list[Frame]:
    with threads_of(tid) as python:
        return python.stack(tid) if python else []


def frames_of_fork(parent: Process, *, is_fork_server: bool) -> list[Frame]:
    """Its thread stays in the call until the tracer has seen the child, and so does the one that asked a server."""
    if is_fork_server and parent.parent:
        stacks = map(frames_of, parent.parent.tids)
        return next((stack for stack in stacks if any(each.path == _ASKS_SERVER for each in stack)), [])
    calls = {tid: syscalls.FAMILIES.get(waits.wait_of(tid).call) for tid in parent.tids}
    return next((frames_of(tid) for tid, family in calls.items() if family == "fork"), [])


def take_stacks(state: RunState) -> list[Stack]:
    threads = sorted(state.threads(), key=lambda thread: (thread.process_number, thread.number))
    # The last thread of each, since a main thread that has exited has no memory or descriptors to show.
    tids = {thread.process_number: thread.tid for thread in threads}
    with ExitStack() as exits:
        opened = {number: exits.enter_context(threads_of(tids[number])) for number in islice(tids, _MOST_READ)}
        pythons = {number: python for number, python in opened.items() if python}
        reasons = WaitReasons(state, tids, pythons)
        stacks = []
        for thread in threads:
            wait, python = waits.wait_of(thread.tid), pythons.get(thread.process_number)
            stacks.append(stack := Stack(thread.process_number, thread.number, wait.call))
            if thread.process_number in opened:
                stack.waits, stack.holder = reasons.of(thread, wait)
            if python:
                stack.frames, stack.name = python.stack(thread.tid), python.name(thread.tid) if thread.number else ""
    return stacks
