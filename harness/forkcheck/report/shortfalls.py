"""What a search has yet to do for a pass. The shards of one search may each do a part of it."""

import re
from collections.abc import Sequence

from forkcheck.invariants.facts import listing
from forkcheck.model.summary import Summary

_NO_FAULT = "no fault fired"
"""What reports said before they named the faults."""
_UNEXERCISED = "no run exercised"
_TOO_LATE = ": the program ended first, or had no process for the fault to strike"
_UNPROVEN = "no run had a fair chance to break"
_UNCOVERED = "the sweep covered no fault point"


def unexercised(parts: Sequence[Summary]) -> list[str]:
    exercised = {name for part in parts for name in part.exercised}
    required = dict.fromkeys(name for part in parts for name in part.required)
    return [name for name in required if exercised.isdisjoint(name.split(" or "))]


def shortfalls(parts: Sequence[Summary]) -> list[str]:
    """The reasons why these parts together are no pass, though none has failed."""
    proven = {name for part in parts for name, tally in part.invariants.items() if tally.passed or tally.accepted}
    explained = {reason.partition(":")[0] for part in parts for reason in part.reasons}
    # What an accepted bug masks in every run cannot be checked until that is fixed.
    unmasked = (part for part in parts if not any(0 < part.runs == each.accepted for each in part.invariants.values()))
    unproven = dict.fromkeys(name for part in unmasked for name in part.targets if name not in proven | explained)
    lacking = unexercised(parts)
    is_sweep = any(part.coverage and part.command != "run" for part in parts)
    lacks = {
        f"{_UNEXERCISED} {', '.join(lacking)}{_TOO_LATE if parts[0].command == 'watch' else ''}": lacking,
        f"{_UNPROVEN} {', '.join(unproven)}": unproven,
        _UNCOVERED: is_sweep and not any(phase.covered for part in parts for phase in part.coverage.values()),
    }
    return [reason for reason, holds in lacks.items() if holds]


def standing_reasons(part: Summary, parts: Sequence[Summary]) -> list[str]:
    """A shard need not do what another shard of the same pool has done."""
    if not part.shards:
        return part.reasons
    shards = [other for other in parts if other.shards and other.subject.title == part.subject.title]
    fired = [_NO_FAULT] if any(_NO_FAULT not in shard.reasons for shard in shards) else []
    shared = (_UNEXERCISED, _UNPROVEN, _UNCOVERED, *fired)
    return [reason for reason in part.reasons if not reason.startswith(shared)] + shortfalls(shards)


def gaps(parts: Sequence[Summary]) -> list[str]:
    """A reason for each pool that lacks a shard."""
    given: dict[str, set[str]] = {}
    for part in parts:
        given.setdefault(part.subject.title, set()).update(part.shards)
    lacking = {title: missing for title, shards in given.items() if (missing := _missing(shards))}
    return [f"no report of shard {listing(missing)} was given for {title}" for title, missing in lacking.items()]


def _missing(shards: set[str]) -> list[str]:
    totals = {int(match[1]) for shard in shards if (match := re.fullmatch(r"\d+/(\d{1,4})", shard))}
    return [
        name for total in sorted(totals) for index in range(total) if (name := f"{index + 1}/{total}") not in shards
    ]
