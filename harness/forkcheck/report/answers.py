"""The answer table, as rows of text for the terminal and the page."""

from forkcheck.model.answers import Answer
from forkcheck.model.summary import Summary

_COLUMNS = ("times", "lost", "repeated", "delayed", "failed", "recovers in")


def answer_rows(summary: Summary) -> list[tuple[str, ...]]:
    """The first row is the heading. Where options differ, each cell has their values side by side."""
    answers = _answers(summary)
    choices = list(dict.fromkeys(sorted(answer.options for answer in answers)))
    events: dict[str, dict[str, tuple[str, ...]]] = {}
    for answer in answers:
        events.setdefault(answer.event, {})[answer.options] = _cells(answer)
    untried = ("-",) * len(_COLUMNS)
    rows = [
        (event, *map(" | ".join, zip(*(cells.get(choice, untried) for choice in choices), strict=True)))
        for event, cells in events.items()
    ]
    return [("event", *_COLUMNS), *rows] if rows else []


def _answers(summary: Summary) -> list[Answer]:
    return summary.account.answers if summary.account else []


def _cells(answer: Answer) -> tuple[str, ...]:
    counts = (answer.times, answer.lost, answer.repeated, answer.delayed, answer.failed)
    return *(f"{count:,}" for count in counts), "never" if answer.unrecovered else f"{answer.recovery_seconds:.2f} s"


def answer_notes(summary: Summary) -> list[str]:
    answers = _answers(summary)
    choices = list(dict.fromkeys(sorted(answer.options for answer in answers)))
    shared = set.intersection(*(set(choice.split()) for choice in choices)) if choices else set()
    labels = [" ".join(word for word in choice.split() if word not in shared) or "default" for choice in choices]
    waits = dict.fromkeys(answer.wait for answer in answers if answer.wait)
    sides = [f"side by side: {' | '.join(labels)}"] if choices[1:] else [f"with {each}" for each in choices if each]
    exits = "; ".join(dict.fromkeys(answer.event for answer in answers if answer.exits))
    restarts = [f"the master exits, and forkcheck starts it again, after: {exits}"] if exits else []
    return [*sides, *(f"delayed: {wait}; forkcheck brought that forward" for wait in waits), *restarts]
