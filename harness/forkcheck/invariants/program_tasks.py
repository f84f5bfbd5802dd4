"""`exactly-once` for a watched program, from the lines that it writes about its own tasks.

It has no futures to report a loss through. So each death of a worker may lose or repeat the task in its hands.
"""

import math
from collections import Counter, defaultdict
from itertools import pairwise

from forkcheck.invariants.facts import Facts, listing
from forkcheck.model.history import NOBODY, OWNER, Cut, Orphans, Outcome
from forkcheck.model.verdict import Breach, Verdict

_OVERDUE_NS = 1_000_000_000
"""A program that is stopped has work left in its queue. Only a task that it has passed over for this long is lost."""
_MOST_IDS = 50


def check(facts: Facts) -> Verdict:
    history = facts.history
    end = min(facts.shutdown_forced, facts.owner_struck)
    workers = facts.tree.with_role("worker")
    crashed = {node.number for node in workers if (node.status or node.number in facts.blows) and node.died is not None}
    repeated = _repeated(facts, crashed)
    lost, allowed = _lost(facts, crashed, end)
    lines = {"lost": lost, "repeated": repeated}
    breach = None
    if lost or repeated:
        text = " and ".join(f"{len(tasks)} {what}" for what, tasks in lines.items() if tasks)
        breach = Breach(
            " and ".join(what for what, tasks in lines.items() if tasks),
            f"Of the program's {len(history.names)} tasks, {text}.",
            int(min(end, history.end)),
            tuple(
                f"{what}: {listing([history.names[task] for task in tasks], _MOST_IDS)}"
                for what, tasks in lines.items()
                if tasks
            ),
            follows_hang=facts.stall is not None and not repeated,
        )
    return Verdict.of(breach, {"outcomes": len(history.outcomes), "tasks lost with a worker": allowed})


def _repeated(facts: Facts, crashed: set[int]) -> list[int]:
    """A task may start once each time that it is produced, and again after it has failed or its worker has died."""
    history = facts.history
    due = Counter(history.produced.task.items)
    failures = Counter(task for task, outcome, _ in history.outcomes if outcome != Outcome.VALUE)
    counts = Counter(history.started.task.items)
    starts: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    for task, process, at in history.started:
        if counts[task] > 1:
            starts[task].append((process, at))

    def cut_short(process: int, next_start: int) -> bool:
        if process == NOBODY or history.sampled:
            return bool(crashed)
        return process in crashed and (facts.tree.nodes[process].died or 0) <= next_start

    def excess(task: int) -> int:
        excused = sum(cut_short(earlier[0], later[1]) for earlier, later in pairwise(starts[task]))
        return counts[task] - max(due[task], 1) - failures[task] - excused

    return [task for task in sorted(starts) if excess(task) > 0]


def _lost(facts: Facts, crashed: set[int], end: float) -> tuple[list[int], int]:
    """The tasks that are lost with no excuse, and how many more have one."""
    history, each = facts.history, facts.contract.tasks_per_death
    owner = facts.tree.nodes.get(OWNER)
    gave_up = owner and owner.status and end == math.inf and crashed and facts.contract.worker_death != "fails-task"
    if gave_up or facts.failed_calls:
        return [], 0
    answered = set(history.outcomes.task.items)
    holders = {task: process for task, process, _ in history.started if task not in answered}
    waiting = {task: at for task, _, at in history.produced if task not in answered and task not in holders}
    if end < math.inf or history.first(Cut) or history.first(Orphans):
        holders, waiting = _overdue(facts, holders, waiting, min(end, history.end))
    room = dict.fromkeys(crashed, each)
    lost: list[int] = []
    unplaced = list(waiting)
    for task, process in holders.items():
        if room.get(process):
            room[process] -= 1
        else:
            (unplaced if process == NOBODY else lost).append(task)
    if len(unplaced) > sum(room.values()):
        lost += unplaced
    return sorted(lost), len(holders) + len(waiting) - len(lost)


def _overdue(
    facts: Facts, holders: dict[int, int], waiting: dict[int, int], end: float
) -> tuple[dict[int, int], dict[int, int]]:
    history, nodes = facts.history, facts.tree.nodes
    answered = set(history.outcomes.task.items)
    newest_served = max((at for task, _, at in history.produced if task in answered), default=0)
    last_word = max(max(table.at.items, default=0) for table in (history.produced, history.started, history.outcomes))
    deaths = {task: nodes[process].died if process in nodes else None for task, process in holders.items()}
    dropped = {task: holders[task] for task, died in deaths.items() if died and died + _OVERDUE_NS < end}
    is_idle = len(dropped) == len(holders) and last_word + facts.contract.patience * 1e9 < end
    # A task that is put back after a crash waits behind the rest of the queue.
    passed_over = {task for task in dropped if is_idle or (deaths[task] or 0) + _OVERDUE_NS < newest_served}
    return (
        {task: process for task, process in dropped.items() if task in passed_over or not nodes[process].status},
        {task: at for task, at in waiting.items() if is_idle or at + _OVERDUE_NS < newest_served},
    )
