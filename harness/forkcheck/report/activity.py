"""What the owner and each process of a history did, as bars."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest

from forkcheck.faults import effect_of
from forkcheck.invariants.facts import Facts
from forkcheck.invariants.no_hang import unanswered
from forkcheck.model import history as events
from forkcheck.model.faults import Fault, Hold, Storm
from forkcheck.model.history import NOBODY, OWNER, Outcome
from forkcheck.model.node import Node
from forkcheck.model.plan import Exit, Step, Submit
from forkcheck.report.bars import Bar, Kind

Placed = Iterator[tuple[int, Bar]]
"""Bars, each with the number of its process."""

_CALL_NAMES = {"open": "start", "collect": "results", "settle": "rest", "meet": "N at once", "flow": "load"}
_FAILURES = {
    Outcome.ERROR: "fails",
    Outcome.BROKEN: "fails: the pool is broken",
    Outcome.WRONG: "gets a wrong result",
    Outcome.MISSING: "gets no result",
    Outcome.DROPPED: "is lost",
}


def calls(facts: Facts) -> Iterator[Bar]:
    history, owner = facts.history, facts.tree.nodes.get(OWNER)
    called = history.all(events.Called)
    for call, returned in zip_longest(called, history.all(events.Returned)[: len(called)]):
        name = _call_name(facts.plan.steps[call.step])
        if returned:
            ending = returned.error and f"it raised {returned.error}"
            yield Bar("raised" if returned.error else "call", call.at, returned.at, name, ending=ending)
        elif facts.stall:
            yield Bar("stuck", call.at, None, f"{name}: never returns")
        else:
            yield Bar("call", call.at, max(owner.died, call.at) if owner and owner.died else None, name)


def _call_name(step: Step) -> str:
    if isinstance(step, Submit) and step.via != "submit":
        return step.via
    name = type(step).__name__.lower()
    return f"exit by {step.how}" if isinstance(step, Exit) and step.how != "return" else _CALL_NAMES.get(name, name)


def by_process(facts: Facts) -> dict[int, list[Bar]]:
    """Later bars are drawn over earlier ones."""
    bars: defaultdict[int, list[Bar]] = defaultdict(list)
    for source in (_lives, _leftovers, _tasks, _waits, _failures, _faults):
        for process, bar in source(facts):
            bars[process if process in facts.tree.nodes else NOBODY].append(bar)
    return bars


def _task_name(facts: Facts, task: int) -> str:
    names = facts.history.names
    return f"task {names[task][:60] if 0 <= task < len(names) else task}"


def _end_of(node: Node) -> str:
    """A run may end between a process's death and the news of its status."""
    return "died" if node.status is None else node.fate


def _lives(facts: Facts) -> Placed:
    for node in facts.tree.nodes.values():
        parent = f", a child of {node.parent.name}" if node.parent else ""
        command = f": {node.command[:200]}" if node.command else ""
        yield node.number, Bar("life", node.born, node.died, "", node.name + parent + command, f"it {_end_of(node)}")
        if node.died is not None and node.status:
            yield node.number, Bar("death", node.died, node.died, node.fate, f"{node.name} {node.fate}")


def _leftovers(facts: Facts) -> Placed:
    history, nodes = facts.history, facts.tree.nodes
    exits = {event.process: event.at for event in history.all(events.Exited)}
    reaped = {event.process: event.at for event in history.all(events.Reaped)}
    for zombie in history.all(events.Zombie):
        detail = f"{facts.name(zombie.process)} is dead, and {facts.name(zombie.parent)} has not reaped it"
        began = exits.get(zombie.process, zombie.at)
        ended = min(filter(None, [reaped.get(zombie.process), exits.get(zombie.parent)]), default=None)
        yield zombie.process, Bar("zombie", began, ended and max(ended, began), "zombie: not reaped", detail)
    for orphans in history.all(events.Orphans):
        for number in orphans.processes:
            began = max(nodes[OWNER].died or 0, nodes[number].born)
            yield number, Bar("orphan", began, None, "orphan: outlives the owner", f"{facts.name(number)} lives on")


def _tasks(facts: Facts) -> Placed:
    history = facts.history
    ends: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
    for task, process, at in reversed(list(history.done)):
        ends[task, process].append(at)
    seen: set[int] = set()
    for task, process, at in history.started:
        name, node = _task_name(facts, task), facts.tree.nodes.get(process)
        kind: Kind = "again" if task in seen else "task"
        label = f"{name} again" if task in seen else name
        seen.add(task)
        if own_ends := ends.get((task, process)):
            yield process, Bar(kind, at, max(own_ends.pop(), at), label)
        elif node and node.died is not None:
            ending = f"{node.name} {_end_of(node)}"
            yield process, Bar("cut", at, max(node.died, at), label, f"{name}, cut short", ending)
        else:
            yield process, Bar(kind, at, None, label, f"{name} starts and never ends")


def _waits(facts: Facts) -> Placed:
    """Where each process stands in a hang."""
    if not facts.stall:
        return
    history = facts.history
    earlier = (event.at for event in history.events if not isinstance(event, events.Stall | events.Gauge))
    tables = (history.produced, history.started, history.done, history.outcomes)
    quiet = min(max([0, *earlier, *(max(table.at.items, default=0) for table in tables)]), facts.stall.at)
    stacks: defaultdict[int, list[events.Stack]] = defaultdict(list)
    for stack in facts.stall.stacks:
        stacks[stack.process].append(stack)
    for process, own in stacks.items():
        label = f"waits in {', '.join(dict.fromkeys(stack.syscall for stack in own))}"
        detail = "; ".join(
            f"thread {stack.thread}: {' < '.join([stack.syscall, *(frame.text for frame in stack.frames[:3])])}"
            for stack in own
        )
        yield process, Bar("wait", quiet, None, label, detail)


def _failures(facts: Facts) -> Placed:
    history = facts.history
    remarks = {remark.task: remark.text for remark in history.all(events.Remark)}
    answered: set[int] = set()
    for task, outcome, at in history.outcomes:
        if fate := "gets a second outcome" if task in answered else _FAILURES.get(Outcome(outcome)):
            label = f"{_task_name(facts, task)} {fate}"
            yield OWNER, Bar("failure", at, at, label, f"{label}: {remarks[task]}" if task in remarks else "")
        answered.add(task)
    if facts.stall and (lost := unanswered(facts)):
        label = f"no outcome for {_task_name(facts, lost[0])}"
        yield OWNER, Bar("failure", facts.stall.at, facts.stall.at, label)
    for parted in history.all(events.Parted):
        if parted.how in ("stuck", "waited"):
            yield OWNER, Bar("failure", parted.at, parted.at, f"only {parted.together} of {parted.count} tasks run")
    for refused in history.all(events.Refused):
        label = f"{_task_name(facts, refused.task)} is refused"
        yield OWNER, Bar("failure", refused.at, refused.at, label, f"{label}: {refused.error}")


def _faults(facts: Facts) -> Placed:
    history = facts.history
    ceased = {event.fault: event.at for event in history.all(events.Ceased)}
    for fired in history.all(events.Fired):
        fault = facts.plan.faults[fired.fault]
        label = _fault_name(fault)
        detail = f"{label} ({fault.kind}, while {fault.phase})"
        for victim in fired.victims:
            if isinstance(fault.action, Storm | Hold):
                yield victim, Bar("fault", fired.at, ceased.get(fired.fault), "", detail)
            yield victim, Bar("blow", fired.at, fired.at, label, detail)
    for crash in history.all(events.Crashed):
        label = crash.kind.upper() if crash.kind.startswith("sig") else crash.kind
        yield crash.process, Bar("blow", crash.at, crash.at, label, f"{_task_name(facts, crash.task)} crashes: {label}")


def _fault_name(fault: Fault) -> str:
    point = fault.point
    where = f" {point.side} {point.syscall} #{point.nth}" if point else ""
    where = f" in {fault.place.function}" if fault.place else where
    return effect_of(fault).label() + where
