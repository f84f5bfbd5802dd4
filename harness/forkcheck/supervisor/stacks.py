"""Where each thread of a hung run waits: its system call and, for Python, its stack.

The driver has faulthandler print the stack of whichever thread takes a certain signal. That wakes the thread, so it is
done only when the verdict is in.
"""

import re
import time
from pathlib import PurePath

from forkcheck.driver.journal import STACK_SIGNAL
from forkcheck.kernel import procfs, waits
from forkcheck.model.history import Stack
from forkcheck.supervisor.run_state import RunState
from forkcheck.supervisor.tracking import Thread

_MOST_STACKS = 12
_PATIENCE_SECONDS = 1
_FRAME = re.compile(r'File "(.*)", line \d+ in (.*)')


def take_stacks(state: RunState) -> list[Stack]:
    threads = sorted(state.threads(), key=lambda thread: (thread.process.number or 0, thread.number))
    stacks = [Stack(thread.process.number or 0, thread.number, waits.wait_of(thread.tid).call) for thread in threads]
    is_ours = state.tracer.exact and not state.plan.open_ended
    for thread, stack in zip(threads[:_MOST_STACKS] if is_ours else (), stacks, strict=False):
        stack.frames = _frames(state, thread)
    return stacks


def _frames(state: RunState, thread: Thread) -> list[str]:
    status, mask = procfs.status_of(thread.tid), procfs.bit(STACK_SIGNAL)
    if not status or not status.caught & mask & ~status.blocked or thread.tid not in state.tracer.threads:
        return []
    start = state.output.size
    state.tracer.signal_thread(thread, STACK_SIGNAL)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        state.tracer.poll(0.001)
        has_printed = state.output.size > start
        stat, status = procfs.stat_of(thread.tid), procfs.status_of(thread.tid)
        if not stat or not status or (stat.state == "S" and not status.pending):
            break
        # A pause in the printing may be a wait for a CPU, but the signal is blocked until its handler has returned.
        if has_printed and not status.blocked & mask:
            break
    return [f"{_short(path)} in {function}" for path, function in _FRAME.findall(state.output.text_from(start))]


def _short(path: str) -> str:
    """The path from its top package on."""
    inside = re.search(r".*/(?:site-packages|dist-packages|python3[\d.t]*)/(.*)|.*/((?:forkcheck|forkpool)/.*)", path)
    return (inside[1] or inside[2]) if inside else PurePath(path).name
