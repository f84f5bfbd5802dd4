"""Joins the findings that have one cause, whether they come from one search or from many, and ranks them."""

from collections.abc import Iterable
from typing import get_args

from msgspec.structs import replace

from forkcheck.model.signature import GRAVEST_FIRST, Signature, Trigger, least, parts_of
from forkcheck.model.summary import Finding


def grouped(findings: Iterable[Finding]) -> list[Finding]:
    """The clearest of each group stands for it."""
    groups: list[Finding] = []
    for finding in sorted(findings, key=_obscurity):
        for place, group in enumerate(groups):
            if group.subject == finding.subject and _is_same_cause(group, finding):
                groups[place] = _joined(group, finding)
                break
        else:
            groups.append(finding)
    return sorted(groups, key=_rank)


def _rank(finding: Finding) -> tuple[int, int]:
    return get_args(Trigger).index(finding.trigger or "no fault"), GRAVEST_FIRST.index(finding.invariant)


def _obscurity(finding: Finding) -> tuple[object, ...]:
    needs = min(len(each.needs) for each in finding.known_by)
    return (
        not finding.shrunk,
        not finding.replays.is_steady,
        needs,
        bool(finding.known_by[0].place),
        _rank(finding),
        len(finding.steps),
    )


def _is_same_cause(clear: Finding, other: Finding) -> bool:
    def as_seen_by(ours: Signature, theirs: Signature) -> Signature:
        # A pool that never runs N tasks at once does not do so after faults either.
        if (ours.invariant, theirs.invariant) == ("parallel", "recovers"):
            return replace(theirs, invariant="parallel")
        # A plan that could not be shrunk well has more threads in play, and keeps what its failure does not need.
        if not _is_plain(other) and ours.site and parts_of(ours.site) <= parts_of(theirs.site):
            theirs = replace(theirs, site=ours.site, place=ours.place)
        if not (_is_plain(other) or _is_plain(clear)) and (ours.site or set(ours.needs) & set(theirs.needs)):
            theirs = replace(theirs, needs=ours.needs)
        return theirs

    return any(ours.has_cause_of(as_seen_by(ours, theirs)) for ours in clear.known_by for theirs in other.known_by)


def _is_plain(finding: Finding) -> bool:
    return finding.shrunk and finding.replays.is_steady


def _joined(clear: Finding, other: Finding) -> Finding:
    is_new = all((each.invariant, each.kind) != (other.invariant, other.breach.kind) for each in clear.known_by)
    also = dict.fromkeys([*clear.also, other.invariant, *other.also])
    return replace(
        clear,
        also=[name for name in also if name != clear.invariant],
        symptoms=list(dict.fromkeys([*clear.symptoms, *[other.breach.text] * is_new, *other.symptoms])),
        runs=clear.runs + other.runs,
        signatures=least([*clear.known_by, *other.known_by]),
        sites=sorted({*clear.sites, *other.sites}),
        triggers=[*clear.triggers, *(each for each in other.triggers if each not in clear.triggers)],
    )
