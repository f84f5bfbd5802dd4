"""What the shards of a search mean for each other's verdicts."""

import re
from collections.abc import Sequence

from forkcheck.invariants.facts import listing
from forkcheck.model.summary import NO_FAULT, UNPROVEN, Summary


def standing_reasons(part: Summary, parts: Sequence[Summary]) -> list[str]:
    """A shard need not fire a fault, or exercise a target, if another shard of the same pool has."""
    if not part.shards:
        return part.reasons
    others = [other for other in parts if other.shards and other.subject.title == part.subject.title]
    proven = {name for other in others for name, tally in other.invariants.items() if tally.passed or tally.accepted}
    fired = any(NO_FAULT not in other.reasons for other in others)
    reasons = [each for each in part.reasons if not each.startswith(UNPROVEN) and not (fired and each == NO_FAULT)]
    if unproven := [name for name in part.targets if name not in proven]:
        reasons.append(f"{UNPROVEN} {', '.join(unproven)}")
    return reasons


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
