"""Puts each task that a target has named into one column, and says which processes were counted as workers."""

from collections import Counter
from typing import get_args

from forkcheck.invariants.answers import answers_of
from forkcheck.invariants.facts import Facts
from forkcheck.model.account import MOST_IDS, Account, Column, commonest
from forkcheck.model.crowds import peak
from forkcheck.model.history import Asked, Outcome

_COLUMNS: dict[int, Column] = {Outcome.RAISED: "failed", Outcome.DROPPED: "lost", Outcome.ABANDONED: "queued"}
_LONGEST_COMMAND = 80


def account_of(facts: Facts) -> Account | None:
    if not facts.ending and not facts.history.first(Asked):
        return None
    history, workers = facts.history, facts.tree.with_role("worker")
    starts, asked = Counter(history.started.task.items), Counter(history.produced.task.items)
    columns: dict[Column, list[int]] = {column: [] for column in (get_args(Column) if history.names else ())}
    for task, outcome, _ in history.outcomes if history.names else ():
        is_repeated = outcome <= Outcome.RAISED and starts[task] > max(asked[task], 1)
        columns["repeated" if is_repeated else _COLUMNS.get(outcome, "done")].append(task)
    # The rest of a service's command line names the run's own folder.
    titles = (node.title if facts.ending else node.title.partition(" ")[0] for node in workers)
    return Account(
        len(history.names),
        {column: len(tasks) for column, tasks in columns.items()},
        {column: [history.names[task] for task in sorted(tasks)[:MOST_IDS]] for column, tasks in columns.items()},
        commonest(Counter(title[:_LONGEST_COMMAND] for title in titles)),
        peak(workers),
        {facts.ending.text: 1} if facts.ending else {},
        answers_of(facts),
    )
