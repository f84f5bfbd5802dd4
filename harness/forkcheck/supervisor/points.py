"""Fault points: the system calls of a stepped thread, counted to a fault's point or recorded for a sweep."""

import errno
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from forkcheck.kernel import ptrace, syscalls
from forkcheck.model.faults import Actor, Anchor, Family, Place, Point, Role
from forkcheck.model.frames import Frame, own_frames
from forkcheck.model.history import OWNER, Syscall
from forkcheck.model.plan import Exit, Shutdown
from forkcheck.supervisor.run_state import RunState
from forkcheck.supervisor.stacks import frames_of
from forkcheck.supervisor.tracking import Thread

_MOST_RECORDED = 50
MOST_FROM_SHARED_EVENT, MOST_FROM_OWN_EVENT = 10, 4
"""Later calls of a family repeat the earlier ones, and their number varies from run to run."""
_MOST_PROGRAM_TASKS = 20
_TO_BE_REPEATED = (*range(-516, -511), -errno.ENOSYS)
_BIRTH = Anchor("birth")
_WAITING = ("read", "poll", "lock", "accept")


class Passage(NamedTuple):
    """A thread enters or leaves a system call."""

    family: Family
    side: Literal["before", "after"]
    result: int = 0


def passage_of(thread: Thread) -> Passage | None:
    """Read a system-call stop.

    A call that the kernel interrupts and restarts counts once. So does one that the host refuses, together with the
    older call that takes its place: Docker's filter refuses clone3, and a point must mean the same there.
    """
    call = ptrace.current_syscall(thread.tid)
    if isinstance(call, ptrace.Entry):
        if call.name != "restart_syscall":
            thread.call = syscalls.family_of(thread.tid, *call)
        if thread.call is None:
            return None
        again, thread.unfinished = thread.unfinished == thread.call, None
        return None if again else Passage(thread.call, "before")
    if thread.forced_result is not None:
        call, thread.forced_result = thread.forced_result, None
        ptrace.set_result(thread.tid, call)
    if call is None or thread.call is None:
        return None
    thread.unfinished = thread.call if call in _TO_BE_REPEATED else None
    return None if thread.unfinished else Passage(thread.call, "after", call)


def is_actor(thread: Thread, actor: Actor) -> bool:
    return (thread.process.number, thread.number) == (actor.process, actor.thread)


@dataclass
class Countdown:
    """Counts the calls, or the passes of a place, from a fault's anchor to its point."""

    point: Point
    origin: Thread | None
    seen: int = 0

    def arrived(self, thread: Thread, role: Role, place: Place) -> bool:
        point, actor = self.point, self.point.actor
        if not actor or (point.place, actor.role, bool(actor.thread)) != (place, role, bool(thread.number)):
            return False
        self.seen += 1
        return self.seen == point.nth

    def concerns(self, thread: Thread) -> bool:
        return is_actor(thread, self.point.actor) if self.point.actor else thread is self.origin

    def reached(self, thread: Thread, passage: Passage) -> bool:
        point = self.point
        if passage.family != point.syscall or not self.concerns(thread):
            return False
        self.seen += passage.side == ("after" if point.side == "after" else "before")
        if self.seen != point.nth:
            return False
        if point.side == "during" and passage.side == "before":
            ptrace.interrupt(thread.tid)
            return False
        return True


@dataclass
class _Segment:
    anchor: Anchor
    own: bool
    seen: Counter[tuple[str, str]] = field(default_factory=Counter)


class Recorder:
    """Names each system call of a run as a fault would aim at it.

    A thread's calls count from its own latest event. Which worker is idle at a shutdown does not depend on the tasks,
    so from there on all threads count from the owner's call.
    """

    def __init__(self, state: RunState) -> None:
        self._state = state
        self._segments: dict[Thread, _Segment] = {}
        self._shared: Anchor | None = _BIRTH
        self._frames: dict[Thread, list[Frame]] = {}

    def called(self, event: Literal["call", "return"], step: int, thread: Thread | None) -> None:
        anchor = Anchor(event, step)
        if event == "call" and isinstance(self._state.plan.steps[step], Shutdown | Exit):
            self._segments = self._newborns() if self._shared == _BIRTH else {}
            self._shared = anchor
        # A program's calls are the supervisor's, and no events of its own thread.
        if thread and self._shared and not self._state.plan.open_ended:
            self._segments[thread] = _Segment(anchor, own=True)

    def _newborns(self) -> dict[Thread, _Segment]:
        """Processes that are still starting go on counting from their birth, as the call races with their start."""
        others = (thread for thread in self._state.threads() if thread.process.number != OWNER)
        segments = {thread: self._segments.get(thread, _Segment(_BIRTH, own=False)) for thread in others}
        return {
            thread: segment
            for thread, segment in segments.items()
            if not segment.own and not any(family in _WAITING for family, _ in segment.seen)
        }

    def task(self, event: Literal["task-start", "task-end"], task: int, thread: Thread | None) -> None:
        if self._state.plan.open_ended and task >= _MOST_PROGRAM_TASKS:
            return
        if thread and (place := self._state.plan.locate(task)):
            self._segments[thread] = _Segment(Anchor(event, *place), own=True)

    def settled(self) -> None:
        """Faults lapse here, so no call is a point until the shutdown."""
        self._shared = None

    def passed(self, thread: Thread, passage: Passage) -> None:
        state, process = self._state, thread.process.number
        if self._shared is None or process is None:
            return
        segment = self._segments.setdefault(thread, _Segment(self._shared, own=False))
        family, side, result = passage
        segment.seen[family, side] += 1
        nth = segment.seen[family, side]
        if nth > _MOST_RECORDED:
            return
        if side == "before":
            is_point = nth <= (MOST_FROM_OWN_EVENT if segment.own else MOST_FROM_SHARED_EVENT)
            self._frames[thread] = own_frames(frames_of(thread.tid)) if is_point else []
        call = Syscall(state.now, process, thread.number, segment.anchor, segment.own, family, side, nth, result)
        call.frames = self._frames.get(thread, [])
        # Not through `record`: a thread that polls makes no progress.
        state.history.events.append(call)
