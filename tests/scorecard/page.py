"""Writes the scorecard's page from the cards."""

import re
from collections.abc import Iterable

from catalogue import Card, Catalogue, Entry, Known, Subject

from forkcheck.model.units import counted
from forkcheck.model.verdict import INVARIANTS, Invariant

_INTRODUCTION = """\
# Scorecard

The same search, `forkcheck run --pool POOL`, on each pool and version. [The manual](../docs/scorecard.md) gives the
method and its limits. `tox -e scorecard` writes this page.

| mark | meaning |
|---|---|
| pass | the search exercised the invariant, and found nothing |
| **broken** | a finding breaks something that the pool's documentation promises |
| unpromised | the invariant fails, but only where the pool has promised nothing |
| with another | it failed only as a side effect of another finding, or in a run that did not replay |
| - | the search did not exercise it conclusively |
"""
_LATER = {"pass": "passes", "fail": "fails", "inconclusive": "inconclusive", "": "not tried"}


def render(catalogue: Catalogue, cards: dict[str, Card]) -> str:
    searched = [(subject, cards[subject.name]) for subject in catalogue.subjects if subject.name in cards]
    parts = [_INTRODUCTION]
    for heading, is_old in (("Current versions", False), ("Older versions", True)):
        rows = [_overview(catalogue, subject, card) for subject, card in searched if bool(subject.later) == is_old]
        parts += [f"## {heading}\n", _table(["pool", "runs", *INVARIANTS], rows)]
    if skipped := [subject.name for subject in catalogue.subjects if subject.name not in cards]:
        parts.append(f"Not searched: {', '.join(skipped)}.\n")
    promises = ([each.name, each.pool or "all", each.text, each.source] for each in catalogue.promises)
    parts += ["## Promises\n", _table(["promise", "pool", "in our words", "source"], promises)]
    parts += _known_bugs(catalogue, cards)
    for subject, card in searched:
        parts += _findings(catalogue, subject, card)
    return "\n".join(parts)


def _overview(catalogue: Catalogue, subject: Subject, card: Card) -> list[str]:
    def mark(invariant: Invariant) -> str:
        own = [entry for entry in card.findings if invariant in (entry.invariant, *entry.also)]
        promises = (catalogue.promise_broken_by(subject.pool, entry) for entry in own)
        if any(promise and invariant in promise.invariants for promise in promises):
            return "**broken**"
        if own:
            return "unpromised"
        return {"pass": "pass", "fail": "with another"}.get(card.verdicts[invariant], "-")

    anchor = re.sub(r"[^\w -]", "", card.title.lower()).replace(" ", "-")
    return [f"[{card.title}](#{anchor})", str(card.runs), *map(mark, INVARIANTS)]


def rediscovery(known: Known, card: Card | None) -> Entry | None:
    """The best finding that shows the bug: one that the later version passes, then the one with the fewest steps."""
    showing = [entry for entry in card.findings if known.is_shown_by(entry)] if card else []
    return min(showing, key=lambda entry: (entry.later != "pass", len(entry.steps)), default=None)


def _known_bugs(catalogue: Catalogue, cards: dict[str, Card]) -> list[str]:
    laters = {subject.name: subject.later for subject in catalogue.subjects}
    rows, found = [], 0
    for known in catalogue.known:
        entry, later = rediscovery(known, cards.get(known.subject)), laters[known.subject]
        found += entry is not None and (not later or entry.later == "pass")
        repository, _, number = known.report.partition("#")
        rows.append(
            [
                known.subject,
                known.trigger,
                f"[{known.report}](https://github.com/{repository}/issues/{number})" if known.report else "",
                _link(known.subject, entry) if entry else "missed",
                f"{_LATER[entry.later]} on {later}" if entry and later else "",
            ]
        )
    return [
        "## Bugs that were known beforehand\n",
        f"The search came upon {found} of these {len(rows)}. Where a later version has the fix, a finding counts only "
        "if its replay passes there.\n",
        _table(["pool", "trigger", "report", "finding", "after the fix"], rows),
    ]


def _findings(catalogue: Catalogue, subject: Subject, card: Card) -> list[str]:
    rows = []
    for entry in card.findings:
        promise = catalogue.promise_broken_by(subject.pool, entry)
        rows.append(
            [
                _link(subject.name, entry),
                f"**{promise.name}**" if promise else "none",
                _plain("; ".join(entry.steps)),
                _plain(entry.symptom),
                f"{entry.failed} of {entry.tried}",
            ]
        )
    heads = ["finding", "promise", "steps", "symptom", "replays"]
    left_out = f" Left out, since they did not replay: {card.left_out}." if card.left_out else ""
    return [
        f"## {card.title}\n",
        f"{card.runs} runs in {card.seconds} s on {counted(card.cores, 'core')}, with seed {card.seed}.{left_out}\n",
        _table(heads, rows) if rows else "No findings.\n",
    ]


def _link(subject: str, entry: Entry) -> str:
    return f"[{entry.replay.removesuffix('.json')}](scorecard/{subject}/{entry.replay})"


def _plain(text: str) -> str:
    return re.sub(r"([\\|*`<\[]|\b_)", r"\\\1", " ".join(text.split()))


def _table(heads: list[str], rows: Iterable[list[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (heads, ["---"] * len(heads), *rows))
