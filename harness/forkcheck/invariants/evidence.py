"""Where in the pool's code a failure lies: what its threads wait in, its tracebacks, and where its faults landed."""

import re
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from forkcheck.invariants.facts import Facts
from forkcheck.model.frames import Frame, own_frames
from forkcheck.model.history import (
    Born,
    Census,
    Crashed,
    Fired,
    History,
    Operated,
    Orphans,
    Parted,
    Reached,
    Stack,
    Stall,
)
from forkcheck.model.operations import EXIT
from forkcheck.model.verdict import Breach

_MOST_FRAMES, _MOST_TRACEBACKS, _MOST_UNUSUAL, _MOST_LETTERS = 4, 2, 8, 160
_TRACEBACK = re.compile(
    r"^(?:(?:Exception in (thread .*)|Process (.*)):\n)?Traceback \(most recent call last\):\n((?: .*\n)+)(.*)",
    re.MULTILINE,
)
_FRAME = re.compile(r'^  File "(.*)", line (\d+), in (.*)', re.MULTILINE)
_NOISE = re.compile(r" in <|/concurrent/futures/_base\.py:")
"""Imports and comprehensions; and whether a future is done when it is asked, which is a matter of timing."""
_OURS = re.compile(r"on purpose|^forkcheck\.driver\.|^KeyboardInterrupt|this value cannot be")


class Traceback(NamedTuple):
    who: str
    """The thread or process that died of it, if the output says so."""
    error: str
    frames: list[Frame]


def located(facts: Facts, breach: Breach) -> Breach:
    """With what else its history shows of the pool's code, and the one line that says most."""
    history, raised, unusual = facts.history, tracebacks(facts.history), _unusual(facts.history)
    fired = [event for event in history.all(Fired) if event.at <= breach.at]
    aimed = [event.frames for event in fired if history.plan.faults[event.fault].point][-1:]
    stuck = [
        each for each in history.events if isinstance(each, Stall | Orphans | Parted | Census) and each.at == breach.at
    ]
    fork = next((birth.frames for birth in history.all(Born) if birth.process == breach.process), [])
    # The owner's main thread is wherever the plan has got to.
    stacks = sorted(
        (stack for event in stuck for stack in event.stacks), key=lambda each: (each.process, not each.thread)
    )
    new = [[event.frame] for event in unusual if event.is_entry and not event.frame.is_standard]
    clues = [
        *([] if facts.harmed <= breach.at else [fork]),
        *(each.frames for each in raised),
        *(stack.frames for stack in stacks if stack.holder.endswith("has died")),
        *([] if history.first(Stall) or history.first(Orphans) else new),
        *aimed,
        fork,
        *(stack.frames for stack in stacks),
        *(event.frames for event in fired),
        *([event.frame] for event in unusual),
    ]
    lines = list(breach.details)
    for each in raised:
        what = f"{each.who} died of" if each.who else "the pool printed"
        lines += _titled(f"{what} {each.error[:_MOST_LETTERS]}", _frame_lines(each.frames))
    if breach.process is not None:
        lines += _titled(f"{facts.name(breach.process)} was forked", _frame_lines(fork))
    # The steps have the innermost frame.
    lines += [line for frames in aimed for line in _titled("the fault's line was called", _frame_lines(frames)[1:])]
    lines += _titled("the pool ran these, which a plainer run does not:", [event.frame.text for event in unusual])
    places = (own[0].where for own in map(own_frames, clues) if own and not _NOISE.search(own[0].partition(" in ")[0]))
    return replace(breach, details=tuple(lines), where=next(places, ""))


def _titled(title: str, lines: list[str]) -> list[str]:
    return [title, *(f"  {line}" for line in lines)] if lines else []


def _unusual(history: History) -> list[Reached]:
    """The first line of each of the first functions, from the first fault on. Few histories have them."""
    harmed = next((event.at for event in history.events if isinstance(event, Fired | Crashed)), 0)
    reached = [each for each in history.all(Reached) if each.at >= harmed and not _NOISE.search(each.frame)]
    firsts: dict[str, Reached] = {}
    for event in [each for each in reached if not each.frame.is_standard] or reached:
        firsts.setdefault(event.frame.place, event)
    return list(firsts.values())[:_MOST_UNUSUAL]


def landings(history: History) -> dict[int, Frame]:
    """For each fault that fired in Python, the innermost frame of the pool's own."""
    return {event.fault: own[0] for event in reversed(history.all(Fired)) if (own := _landed(history, event))}


def _landed(history: History, fired: Fired) -> list[Frame]:
    """A place is the pool's own, even in a module of the standard library that the pool builds on."""
    return fired.frames if history.plan.faults[fired.fault].place else own_frames(fired.frames)


def tracebacks(history: History) -> list[Traceback]:
    """The first distinct ones, with those that ended a thread before the rest.

    An error that the plan itself raised counts only if it ended a thread, as pools rightly print the others.
    """
    found: dict[object, Traceback] = {}
    printed = _TRACEBACK.findall(history.output)
    # A master's last words say why it ended.
    has_exited = any(event.what == EXIT for event in history.all(Operated))
    for thread, process, body, error in reversed(printed) if has_exited else printed:
        frames = [Frame.of(file, int(line), function) for file, line, function in _FRAME.findall(body)][::-1]
        if (own := own_frames(frames)) and (thread or not _OURS.search(error)):
            found.setdefault(own[0], Traceback(thread or (process and f"process {process}"), error, frames))
    return sorted(found.values(), key=lambda each: not each.who)[:_MOST_TRACEBACKS]


def _frame_lines(frames: list[Frame]) -> list[str]:
    shown = own_frames(frames)[:_MOST_FRAMES] or frames[:1]
    return [f"{'from' if place else 'at'} {frame.text}" for place, frame in enumerate(shown)]


def thread_lines(facts: Facts, stacks: list[Stack]) -> tuple[str, ...]:
    """Threads that are alike, as idle workers are, are told once."""

    def told(stack: Stack) -> tuple[str, ...]:
        node = facts.tree.nodes[stack.process]
        command = (node.command or node.inherited_command)[:_MOST_LETTERS]
        waits = ", ".join(filter(None, [stack.waits or f"is in {stack.syscall}", stack.holder]))
        return node.noun, waits, *(_frame_lines(stack.frames) or ([f"$ {command}"] if command else []))

    lines = []
    for (role, waits, *places), (first, *rest) in groupby(stacks, told):
        who = "owner" if role == "owner" else f"{role} {first.process}"
        who += f", thread {first.name or first.thread}" if first.thread else ", main thread" * (role == "owner")
        lines += [f"{who}{f' and {len(rest)} more' if rest else ''}: {waits}", *(f"  {place}" for place in places)]
    return tuple(lines)
