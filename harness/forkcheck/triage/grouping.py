"""Joins the findings that have one cause, whether they come from one search or from many."""

from collections.abc import Iterable

from msgspec.structs import replace

from forkcheck.model.signature import least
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
    return groups


def _obscurity(finding: Finding) -> tuple[object, ...]:
    return not finding.shrunk, not finding.replays.is_steady, len(finding.causes), len(finding.steps)


def _is_same_cause(clear: Finding, other: Finding) -> bool:
    ours, theirs = clear.known_by, other.known_by
    # A pool that never runs N tasks at once does not do so after faults either.
    if (clear.invariant, other.invariant) == ("parallel", "recovers"):
        theirs = [replace(each, invariant="parallel") for each in theirs]
    return any(one.explains(another) for one in ours for another in theirs)


def _joined(clear: Finding, other: Finding) -> Finding:
    also = dict.fromkeys([*clear.also, other.invariant, *other.also])
    return replace(
        clear,
        also=[name for name in also if name != clear.invariant],
        runs=clear.runs + other.runs,
        signatures=least([*clear.known_by, *other.known_by]),
        sites=sorted({*clear.sites, *other.sites}),
        triggers=[*clear.triggers, *(each for each in other.triggers if each not in clear.triggers)],
    )
