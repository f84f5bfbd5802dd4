"""Where in the pool's code a failure lies: what its threads wait in, its tracebacks, and where its faults landed."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from forkcheck.invariants.facts import Facts
from forkcheck.model.frames import Frame, own_frames
from forkcheck.model.history import Fired, History, Orphans, Parted, Stack, Stall
from forkcheck.model.verdict import Breach

_MOST_FRAMES, _MOST_TRACEBACKS, _MOST_LETTERS = 3, 2, 160
_TRACEBACK = re.compile(
    r"^(?:(?:Exception in (thread .*)|Process (.*)):\n)?Traceback \(most recent call last\):\n((?: .*\n)+)(.*)",
    re.MULTILINE,
)
_FRAME = re.compile(r'^  File "(.*)", line (\d+), in (.*)', re.MULTILINE)
_OURS = re.compile(r"on purpose|^forkcheck\.driver\.|^KeyboardInterrupt|this value cannot be")


class Traceback(NamedTuple):
    who: str
    """The thread or process that died of it, if the output says so."""
    error: str
    frames: list[Frame]


def located(facts: Facts, breach: Breach) -> Breach:
    """With the run's tracebacks, and the line that says most: of an error, an aimed fault, a wait, or any fault."""
    history, raised = facts.history, tracebacks(facts.history)
    fired = [event for event in history.all(Fired) if event.at <= breach.at]
    aimed = [event for event in fired if history.plan.faults[event.fault].point]
    stuck = [event for event in history.events if isinstance(event, Stall | Orphans | Parted) and event.at == breach.at]
    # The owner's main thread is wherever the plan has got to.
    stacks = sorted(
        (stack for event in stuck for stack in event.stacks), key=lambda each: (each.process, not each.thread)
    )
    stories = [each.frames for each in (*raised, *aimed, *stacks, *fired)]  # type: ignore[attr-defined]
    where = next((own[0].where for own in map(own_frames, stories) if own), "")
    lines = [line for each in raised for line in _traceback_lines(each)]
    return replace(breach, details=(*breach.details, *lines), where=where)


def landings(history: History) -> dict[int, Frame]:
    """For each fault that fired in Python, the innermost frame of the pool's own."""
    return {event.fault: own[0] for event in reversed(history.all(Fired)) if (own := own_frames(event.frames))}


def tracebacks(history: History) -> list[Traceback]:
    """The first distinct ones, with those that ended a thread before the rest.

    An error that the plan itself raised counts only if it ended a thread, as pools rightly print the others.
    """
    found: dict[object, Traceback] = {}
    for thread, process, body, error in _TRACEBACK.findall(history.output):
        frames = [Frame.of(file, int(line), function) for file, line, function in _FRAME.findall(body)][::-1]
        if (own := own_frames(frames)) and (thread or not _OURS.search(error)):
            found.setdefault(own[0], Traceback(thread or (process and f"process {process}"), error, frames))
    return sorted(found.values(), key=lambda each: not each.who)[:_MOST_TRACEBACKS]


def _traceback_lines(traceback: Traceback) -> Iterator[str]:
    yield f"{traceback.who + ' died of' if traceback.who else 'the pool printed'} {traceback.error[:_MOST_LETTERS]}"
    yield from (f"  {line}" for line in _frame_lines(traceback.frames))


def _frame_lines(frames: list[Frame]) -> list[str]:
    shown = own_frames(frames)[:_MOST_FRAMES] or frames[:1]
    return [f"{'from' if place else 'at'} {frame.text}" for place, frame in enumerate(shown)]


def thread_lines(facts: Facts, stacks: list[Stack]) -> tuple[str, ...]:
    """Threads that are alike, as idle workers are, are told once."""

    def told(stack: Stack) -> tuple[str, ...]:
        node = facts.tree.nodes[stack.process]
        command = (node.command or node.inherited_command)[:_MOST_LETTERS]
        waits = ", ".join(filter(None, [stack.waits or f"is in {stack.syscall}", stack.holder]))
        return node.role, waits, *(_frame_lines(stack.frames) or ([f"$ {command}"] if command else []))

    lines = []
    for (role, waits, *places), (first, *rest) in groupby(stacks, told):
        who = "owner" if role == "owner" else f"{role} {first.process}"
        who += f", thread {first.name or first.thread}" if first.thread else ", main thread" * (role == "owner")
        lines += [f"{who}{f' and {len(rest)} more' if rest else ''}: {waits}", *(f"  {place}" for place in places)]
    return tuple(lines)
