"""Writes the scorecard's page from the results."""

import re
from collections.abc import Iterable, Iterator

from catalogue import Bug, Catalogue
from results import Card, Cause, Results, Search

from forkcheck.model.summary import Rate
from forkcheck.model.units import counted
from forkcheck.model.verdict import INVARIANTS, Invariant

_INTRODUCTION = """\
# Scorecard

What the same search, `forkcheck run --pool POOL`, finds in each pool. `tox -e scorecard` writes this page, and
[the manual](../docs/scorecard.md) gives the method and its limits.
"""
_MARKS = """\
| mark | meaning |
|---|---|
| **broken** | it breaks a [promise](#promises) of the pool's, it replays, and a script shows it without forkcheck |
| fails | it replays, but the pool has promised nothing there, or no script shows it |
| delay | it ends when a timer of the pool's runs out, which forkcheck had stretched |
| side effect | it failed only as a consequence of another finding |
| once | it failed in a run that did not replay |
| pass | the search exercised the invariant, and found nothing |
| - | the search did not exercise it conclusively |
"""
_HEADS = ["cause", "where", "promise", "replays", "script", "public report"]


def render(catalogue: Catalogue, results: Results) -> str:
    firsts = (search for subject in catalogue.subjects for search in results.of(subject.name)[:1])
    cards = [(search, search.card) for search in firsts if search.card]
    reports = {bug.id: bug.report for bug in (*catalogue.known, *catalogue.blind)}
    parts = [_INTRODUCTION, *_scores(catalogue, results), "## Current versions\n"]
    parts += [_table(["pool", "runs", *INVARIANTS], (_overview(*each) for each in cards)), _MARKS]
    if skipped := [each.name for each in catalogue.subjects if not each.old and not results.of(each.name)]:
        parts.append(f"Not searched: {', '.join(skipped)}.\n")
    bold = [(search, cause) for search, card in cards for cause in card.causes if cause.is_bold]
    rows = ([search.subject, *_row(search, cause, reports)] for search, cause in _unreported_first(bold, reports))
    parts += ["## Broken promises\n", "Those for which we know of no public report come first.\n"]
    parts.append(_table(["pool", *_HEADS], rows))
    if catalogue.blind:
        parts += ["## Blind bugs\n", _bugs(catalogue.blind, results)]
    parts += ["## Known bugs\n", "A further seed is run only while the outcome is open.\n"]
    promises = ([each.name, each.pool or "all", each.text, each.source] for each in catalogue.promises)
    parts += [_bugs(catalogue.known, results), "## Promises\n"]
    parts.append(_table(["promise", "pool", "in our words (model-labelled)", "source"], promises))
    for search, card in cards:
        parts += _causes(search, card, reports)
    return "\n".join(parts)


def _scores(catalogue: Catalogue, results: Results) -> Iterator[str]:
    def score(bugs: list[Bug]) -> str:
        outcomes = [results.is_found(bug) for bug in bugs]
        undecided = f", with {outcomes.count(None)} not measured to the end" if None in outcomes else ""
        firsts = sum(each.outcomes[bug.id] == "found" for bug in bugs for each in results.searches_for(bug)[:1])
        total = f"{outcomes.count(True)} of {len(outcomes)}{undecided}"
        return f"{firsts} of {len(outcomes)} on the first seed; in all, {total}" if undecided and firsts else total

    rows, most = [], max(bug.seeds for bug in catalogue.known)
    label, figure = ("[blind](#blind-bugs)", score(catalogue.blind)) if catalogue.blind else ("blind", "not measured")
    rows.append([f"{label}: the search was built without sight of them", "one", figure])
    for seeds in sorted({bug.seeds for bug in catalogue.known}, reverse=True):
        bugs = [bug for bug in catalogue.known if bug.seeds == seeds]
        rule = f"{seeds // 2 + 1} of {seeds}" if seeds > 1 else "one"
        which = (
            "further known bugs, in servers and queues: not blind"
            if seeds < most
            else "[known](#known-bugs): not blind, as the search was built beside them"
        )
        rows.append([which, rule, score(bugs)])
    yield _table(["real bugs", "seeds that must find each", "found"], rows)
    if cores := sorted({each.cores for each in results.searches}):
        machine = " or ".join(counted(each, "core") for each in cores)
        yield f"The searches ran on {machine}.\n"


def _effort(search: Search) -> str:
    company = f", {search.at_once} searches at a time" if search.at_once > 1 else ""
    return f"{counted(search.runs, 'run')} in {search.seconds} s{company}"


def mark(card: Card, invariant: Invariant) -> str:
    own = [cause for cause in card.causes if cause.invariant == invariant]
    if any(cause.is_bold for cause in own):
        return "**broken**"
    if own:
        return "delay" if all(cause.delay for cause in own) else "fails"
    if any(invariant in cause.also for cause in card.causes):
        return "side effect"
    return {"pass": "pass", "fail": "once" if card.left_out else "side effect"}.get(card.verdicts[invariant], "-")


def _overview(search: Search, card: Card) -> list[str]:
    anchor = re.sub(r"[^\w -]", "", search.title.lower()).replace(" ", "-")
    return [f"[{search.title}](#{anchor})", str(search.runs), *(mark(card, name) for name in INVARIANTS)]


def _bugs(bugs: Iterable[Bug], results: Results) -> str:
    def row(bug: Bug) -> list[str]:
        tries = [f"{each.outcomes[bug.id]} ({_effort(each)})" for each in results.searches_for(bug)]
        tries += ["the search could not run"] if bug.subject in results.errors else []
        verdict = {True: "yes", False: "no", None: "open"}[results.is_found(bug)]
        return [bug.id, bug.subject, bug.fixed, bug.trigger, _issue(bug.report), verdict, "; ".join(tries)]

    return _table(["", "pool", "fixed in", "trigger", "report", "found", "seed by seed"], map(row, bugs))


def _causes(search: Search, card: Card, reports: dict[str, str]) -> list[str]:
    ordered = _unreported_first([(search, cause) for cause in card.causes], reports)
    rows = [
        [*_row(search, cause, reports), _plain("; ".join(cause.steps)) or "not narrowed down"] for _, cause in ordered
    ]
    left_out = f" Left out, since they did not replay: {counted(card.left_out, 'finding')}." if card.left_out else ""
    return [
        f"## {search.title}\n",
        f"{_effort(search)}, with seed {search.seed}.{left_out}\n",
        *([_table([*_HEADS, "steps"], rows)] if rows else []),
    ]


def _unreported_first(causes: list[tuple[Search, Cause]], reports: dict[str, str]) -> list[tuple[Search, Cause]]:
    return sorted(causes, key=lambda each: (bool(_report_of(each[1], reports)), not each[1].is_bold))


def _report_of(cause: Cause, reports: dict[str, str]) -> str:
    return next(filter(None, map(reports.get, cause.bugs)), "")


def _row(search: Search, cause: Cause, reports: dict[str, str]) -> list[str]:
    path, title = f"scorecard/{search.subject}/{cause.file}", _plain(cause.title)
    if cause.delay:
        _, when, trigger = title.partition(" when " if " when " in title else ", with ")
        title = f"{cause.delay}{when}{trigger}"
    script = _rate(cause.script) if cause.script else "none can be written" if cause.promise else ""
    return [
        title,
        _plain(cause.where),
        f"**{cause.promise}**" if cause.is_bold else cause.promise,
        f"[{_rate(cause.replays)}]({path}.json)",
        f"[{script}]({path}.py)" if cause.is_bold else script,
        _issue(_report_of(cause, reports)),
    ]


def _rate(rate: Rate) -> str:
    return f"{rate.failed} of {rate.tried}"


def _issue(report: str) -> str:
    repository, _, number = report.partition("#")
    return f"[{report}](https://github.com/{repository}/issues/{number})" if report else "none known"


def _plain(text: str) -> str:
    return re.sub(r"([\\|*`<\[]|\b_)", r"\\\1", " ".join(text.split()))


def _table(heads: list[str], rows: Iterable[list[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (heads, ["---"] * len(heads), *rows))
