"""The tasks of a history that did not simply start once, end, and give their own result."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from forkcheck.model.history import History, Outcome, Remark, Request, Table
from forkcheck.model.plan import POISONS, Submit


class Start(NamedTuple):
    process: int
    at: int


@dataclass
class Story:
    task: int
    batch: Submit | None
    kind: str
    unit: tuple[int, ...]
    """The same for all tasks of one explicit chunk."""
    starts: list[Start] = field(default_factory=list)
    outcomes: list[tuple[Outcome, int]] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    asked: int = 0
    """How often it was given to the pool."""
    finished: bool = False
    remark: str = ""

    @property
    def is_meant_to_fail(self) -> bool:
        return self.kind in POISONS or bool(self.batch and self.batch.timeout_ms is not None)


def irregular_stories(history: History) -> list[Story]:
    suspects = _repeated(history.started) | _repeated(history.outcomes) | set(history.cancels.task.items)
    done = set(history.done.task.items)
    suspects.update(
        task
        for task, outcome, _ in history.outcomes
        if outcome != Outcome.ABANDONED and (outcome > Outcome.RAISED or task not in done)
    )
    stories = {task: _blank(history, task, finished=task in done) for task in sorted(suspects)}
    if stories:
        for task in history.produced.task.items:
            if task in stories:
                stories[task].asked += 1
        for task, process, at in history.started:
            if task in stories:
                stories[task].starts.append(Start(process, at))
        for task, outcome, at in history.outcomes:
            if task in stories:
                stories[task].outcomes.append((Outcome(outcome), at))
        for task, request, _ in history.cancels:
            stories[task].requests.append(Request(request))
        for remark in history.all(Remark):
            if remark.task in stories:
                stories[remark.task].remark = remark.text
    return list(stories.values())


def _repeated(table: Table) -> set[int]:
    return {task for task, count in Counter(table.task.items).items() if count > 1}


def _blank(history: History, task: int, *, finished: bool) -> Story:
    step, index = history.plan.locate(task) or (0, 0)
    batch = history.plan.steps[step]
    if not isinstance(batch, Submit):
        return Story(task, None, "meet", (task,), finished=finished)
    unit = (task - index, index // batch.chunk) if batch.chunk else (task,)
    return Story(task, batch, batch.tasks[index % len(batch.tasks)].kind, unit, finished=finished)
