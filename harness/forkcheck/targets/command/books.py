"""Gives each task that a watched program reported one last outcome, in the terms of a pool's tasks.

A task with no end is dropped if it will never have one, and abandoned if it was still queued when the run was ended.
"""

import math
from collections import Counter

from forkcheck.invariants.facts import listing
from forkcheck.model.history import NOBODY, Cut, Doubted, Ended, Outcome, Stall, Table
from forkcheck.model.node import Node
from forkcheck.model.tree import Tree

_OVERDUE_NS = 1_000_000_000
"""Queues are not strictly in order. Only a task that later ones have passed over for this long is lost."""


def close_books(tree: Tree, ending: Ended) -> None:
    if tree.history.names:
        _Books(tree, ending).close()


class _Books:
    def __init__(self, tree: Tree, ending: Ended) -> None:
        history = self._history = tree.history
        self._end = math.inf if ending.how == "by itself" else ending.at
        self._outcomes = {task: (outcome, at) for task, outcome, at in history.outcomes}
        self._queued = {task: at for task, _, at in history.produced}
        counts = Counter(history.produced.task.items)
        starts = {task: (process, at) for task, process, at in history.started}
        put_back = {task for task, at in self._queued.items() if counts[task] > 1 and at > starts.get(task, (0, -1))[1]}
        self._open = [
            task
            for task in range(len(history.names))
            if task not in self._outcomes
            or (
                self._outcomes[task][0] != Outcome.VALUE
                and (task in put_back or starts.get(task, (0, -1))[1] > self._outcomes[task][1])
            )
        ]
        in_hand = ((task, starts[task]) for task in self._open if task in starts and task not in put_back)
        self._held = {task: (holder, at) for task, (process, at) in in_hand if (holder := tree.holder(process))}
        self._newest_served = max((self._queued.get(task, 0) for task in self._outcomes), default=0)
        self._newest_start = {process: at for task, (process, at) in starts.items() if task in self._outcomes}
        self._victims = history.victims
        self._stall = history.first(Stall)
        ended = ((task, at) for task, (_, at) in self._outcomes.items() if at + _OVERDUE_NS < self._end)
        self._long_served = max((self._queued.get(task, 0) for task, _ in ended), default=0)
        last_word = max(
            max(table.at.items, default=0) for table in (history.produced, history.started, history.outcomes)
        )
        # Tasks that the stop found waiting may have been at work, where no start is reported.
        is_busy = any(doubted.invariant == "no-hang" for doubted in history.all(Doubted))
        # A run that we cut short, as for a respawn storm, was not at rest.
        is_busy = is_busy or history.first(Cut) is not None
        self._is_idle = not is_busy and last_word + history.contract.patience * 1e9 <= self._end
        longest = max((at - starts[task][1] for task, (_, at) in self._outcomes.items() if task in starts), default=0)
        self._long_ago = self._end - max(history.contract.patience * 1e9, 2 * longest)
        self._gave_up = ending.how == "gave up"
        self._unsure: list[int] = []
        self._overtaken: list[int] = []

    def close(self) -> None:
        history = self._history
        busy_since = min((at for holder, at in self._held.values() if self._outlasted(holder)), default=math.inf)
        for task in self._open:
            is_lost = self._left_hand(task) if task in self._held else self._left_queue(task, busy_since)
            self._outcomes[task] = (Outcome.DROPPED if is_lost else Outcome.ABANDONED, history.end)
        self._note_doubts()
        # A task that has failed may start again, as if it had been produced again.
        starts, finished = Counter(history.started.task.items), set(history.done.task.items)
        for task, outcome, at in history.outcomes:
            if outcome == Outcome.RAISED and starts[task] > 1:
                for _ in range(1 if task in self._queued else 2):
                    history.produced.add(task, NOBODY, self._queued.setdefault(task, at))
            if task not in finished:
                history.done.add(task, NOBODY, at)
        history.outcomes = Table()
        for task, (outcome, at) in sorted(self._outcomes.items(), key=lambda item: item[1][1]):
            history.outcomes.add(task, outcome, at)

    def _outlasted(self, holder: Node) -> bool:
        return holder.died is None or holder.died >= self._end

    def _left_hand(self, task: int) -> bool:
        holder, since = self._held[task]
        if self._outlasted(holder):
            # It was forgotten or is stuck, or else it is a long one, perhaps in a thread beside others.
            is_overdue = since + _OVERDUE_NS < self._newest_start.get(holder.number, 0) or since < self._long_ago
            if is_overdue and self._end < math.inf and not self._gave_up:
                self._unsure.append(task)
            return not self._stall
        died = holder.died or 0
        # A task that is put back after a crash waits behind the rest of the queue.
        has_queue = len(self._open) > len(self._held)
        had_its_turn = died + _OVERDUE_NS < (self._newest_served if has_queue else self._end)
        is_excusable = holder.number in self._victims and self._history.contract.tasks_per_death
        if self._end == math.inf or self._gave_up or had_its_turn or is_excusable or not holder.status:
            return True
        self._unsure.append(task)
        return False

    def _left_queue(self, task: int, busy_since: float) -> bool:
        if self._end == math.inf:
            return True
        if self._gave_up:
            return False
        queued = self._queued.get(task, math.inf)
        if busy_since == math.inf and (self._stall or self._is_idle):
            return queued <= self._newest_served or not self._stall
        # It may be waiting for one worker, which is busy with a long task.
        if busy_since + _OVERDUE_NS < self._end:
            return False
        if queued + _OVERDUE_NS < self._newest_served:
            return True
        if queued < self._long_served:
            self._overtaken.append(task)
        return False

    def _note_doubts(self) -> None:
        history = self._history
        strangers = [task for task in self._outcomes if self._queued and task not in self._queued]
        unmatched = [task for task in self._open if task in self._queued and task not in self._held]
        if strangers and unmatched:
            first, second = (repr(history.names[tasks[0]][:100]) for tasks in (strangers, unmatched))
            text = f"the ids do not match: {first} was never produced, and {second} never done"
            history.events.append(Doubted(history.end, "exactly-once", text, even_if_broken=True))
        if len(self._overtaken) > len(self._victims) * history.contract.tasks_per_death:
            self._unsure += self._overtaken
        if self._unsure:
            ids = listing([history.names[task] for task in self._unsure])
            text = f"the run ended too soon to tell whether these tasks were lost or stuck: {ids}; try --until-drained"
            history.events.append(Doubted(history.end, "exactly-once", text))
