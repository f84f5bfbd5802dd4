"""The fault points of a recorded run, each with its phase."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from forkcheck.faults.interface import FaultPoint
from forkcheck.model.faults import Actor, Anchor, Phase, Point
from forkcheck.model.history import History, Returned, Syscall
from forkcheck.model.node import Node
from forkcheck.model.plan import PIPE_BYTES, Exit, Open, Shutdown
from forkcheck.model.tree import Tree
from forkcheck.supervisor.points import MOST_FROM_OWN_EVENT, MOST_FROM_SHARED_EVENT

_CARRYING = ("read", "write")


def points_in(history: History) -> list[FaultPoint]:
    """Workers and tasks repeat each other, so only the first of a kind counts."""
    tree = Tree.of(history)
    segments: defaultdict[tuple[int, int, Anchor], list[Syscall]] = defaultdict(list)
    for call in history.all(Syscall):
        segments[call.process, call.thread, call.anchor].append(call)
    first_task = min(history.started.at.items, default=_ready(history))
    points: dict[object, FaultPoint] = {}
    for calls in segments.values():
        node = tree.nodes[calls[0].process]
        for at in (
            _points(history, node, calls, first_task, tree.with_role("worker")) if node.role != "subprocess" else ()
        ):
            anchor, point = at.anchor, at.point
            who = (node.born > first_task) if node.role == "worker" else node.number
            kind = (at.role, at.phase, who, calls[0].thread, anchor.event, anchor.step)
            points.setdefault((*kind, point.syscall, point.nth, point.side), at)
    return list(points.values())


def _points(
    history: History, node: Node, calls: list[Syscall], first_task: int, workers: list[Node]
) -> Iterator[FaultPoint]:
    for position, call in enumerate(calls):
        is_drivers = node.role == "owner" and not call.thread and not call.own and not history.plan.open_ended
        if is_drivers or call.nth > (MOST_FROM_OWN_EVENT if call.own else MOST_FROM_SHARED_EVENT):
            continue
        under_way = call.at > first_task
        among_workers = under_way and any(each.born < call.at < (each.died or history.end) for each in workers)
        exposed = history.plan.workers if among_workers else 0
        actor = None if call.own else Actor(node.role, call.process, call.thread)
        phase = _phase(history, node, calls, position, first_task)
        point = Point(call.side, call.family, call.nth, actor)
        # Without Python's frames, the role and the phase have to stand for the line.
        lines, plan = tuple(frame.text for frame in call.frames), history.plan
        spot = (lines[0] if lines else (node.role, phase), call.family)
        path = (lines, call.side, min(call.nth, 2), phase, under_way, plan.handlers, plan.lives)
        yield FaultPoint(node.role, phase, call.anchor, point, exposed, spot, path)
        if call.family in _CARRYING and call.result > PIPE_BYTES:
            yield FaultPoint(node.role, phase, call.anchor, replace(point, side="during"), exposed, spot, path)


def _phase(history: History, node: Node, calls: list[Syscall], position: int, first_task: int) -> Phase:
    """For the owner and helpers, it is the phase of the worker at the other end."""
    call = calls[position]
    anchor, step = call.anchor, history.plan.steps[call.anchor.step]
    if anchor.event == "task-start":
        return "running"
    if isinstance(step, Shutdown | Exit):
        return "shutting down"
    if node.role == "worker":
        return _worker_phase(calls, position)
    if call.family in ("fork", "thread", "exec", "pipe", "setup", "sigaction") or (call.own and isinstance(step, Open)):
        return "starting"
    if call.family in _CARRYING:
        return "receiving" if call.family == "write" else "replying"
    if call.family in ("wait", "kill", "close", "exit"):
        return "retiring" if call.at > first_task else "starting"
    return "idle"


def _worker_phase(calls: list[Syscall], position: int) -> Phase:
    """Between two tasks a worker replies, and is idle until it has read something. What it writes then is a receipt."""
    born = calls[0].anchor.event == "birth"
    reads = (index for index, call in enumerate(calls) if call.family == "read" and call.result > 0)
    unprompted = calls[: max(reads, default=len(calls))]
    last_write = max((index for index, call in enumerate(unprompted) if call.family == "write"), default=-1)
    if position <= last_write:
        return "starting" if born else "replying"
    since = calls[last_write + 1 : position + 1]
    if any(call.family == "exit" for call in calls) and not any(call.family in ("read", "poll") for call in since):
        return "retiring"
    if any(call.family == "read" and call.result > 0 for call in since):
        return "receiving"
    return "starting" if born and calls[position].family not in ("read", "poll", "lock", "accept") else "idle"


def _ready(history: History) -> int:
    """A program that reports no tasks is at work once it is ready."""
    opened = history.first(Returned)
    return opened.at if opened and history.plan.open_ended else history.end
