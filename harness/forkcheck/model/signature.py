"""What tells one failure from another. Grouping, merging, replays and baselines all go by it."""

import re
from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from forkcheck.model.codec import Value
from forkcheck.model.verdict import Invariant

Trigger = Literal["no fault", "an ordinary kill or signal", "a narrow window", "a failed system call"]
"""What it takes to meet a bug, the likeliest first."""

GRAVEST_FIRST: tuple[Invariant, ...] = (
    "exactly-once", "no-hang", "recovers", "parallel", "max-workers",
    "no-respawn-storm", "no-orphans", "no-zombies", "no-leaks",
)  # fmt: skip

ANYWHERE = "*"
"""The place of a fault that was not aimed, and hits its window only by luck."""
NO_WORKER = "no worker"
"""The place of a hang in which none is left."""

_ALIKE = {
    r"failed-\w+": "failed-call",
    r"imap|imap-unordered": "map",
    r"(un\w+able)-(result|exception)": r"\1-reply",
    r"(.*)=\d*[1-9]\d*": r"\1",
}
"""Causes that take one path through a pool. Of a number, it matters only that it was set."""


class Signature(Value, frozen=True):
    """A trigger, where it lands, and a symptom. No seed, process id, path, line or time takes part.

    `needs` is what the plan holds that may be the cause. `place` is the pool's function in which an aimed kill landed
    or, if it is `raised`, in which an exception arose. For a proved hang, `site` is where the owner's threads are stuck
    and `place` where the workers are. `size` is how many too many there are, and `workers` the size of the pool.
    """

    invariant: Invariant
    kind: str
    site: str = ""
    needs: tuple[str, ...] = ()
    place: str = ""
    raised: bool = False
    size: int = 0
    workers: Annotated[int, Meta(ge=1)] = 1

    def as_large_as(self, others: Iterable[Signature]) -> Signature:
        """With the worst size among them, and the largest pool."""
        sizes, pools = zip(*((each.size, each.workers) for each in others), strict=True)
        return replace(self, size=max(sizes), workers=max(pools))

    def worse_from(self, workers: int) -> int:
        """Sizes vary, so it takes twice the size to be worse. In a larger pool than was seen, it may grow in step."""
        return 2 * self.size * max(workers, self.workers) // self.workers

    def explains(self, other: Signature) -> bool:
        """Whether the other failure has this symptom and place, and all that this one needs."""
        is_alike = (self.invariant, self.kind, self.site) == (other.invariant, other.kind, other.site)
        is_there = self.place in ("", other.place) or ANYWHERE in (self.place, other.place)
        return is_alike and is_there and self.raised == other.raised and set(self.needs) <= set(other.needs)

    def has_cause_of(self, other: Signature) -> bool:
        """An exception that the pool does not expect is one bug, whatever follows from it.

        So is a kill at one place, in whichever way it breaks one invariant.
        """
        is_there = bool(self.place) and self.place == other.place
        alike = replace(other, kind=self.kind) if is_there and self.invariant != "no-hang" else other
        return self.explains(alike) or (is_there and self.raised and other.raised)

    def excuses(self, other: Signature) -> bool:
        """Whether to accept this is to accept the other."""
        is_larger = self.kind == other.kind and 0 < self.worse_from(other.workers) <= other.size
        is_graver = GRAVEST_FIRST.index(other.invariant) < GRAVEST_FIRST.index(self.invariant)
        return self.has_cause_of(other) and not is_larger and not is_graver


def parts_of(places: str) -> set[str]:
    return set(places.split("; ")) - {"", NO_WORKER}


def needs_of(causes: Iterable[str]) -> tuple[str, ...]:
    needs = set(causes)
    for pattern, name in _ALIKE.items():
        needs = {match.expand(name) if (match := re.fullmatch(pattern, need)) else need for need in needs}
    # It is all one to a pool why its workers die at birth.
    return tuple(sorted(needs - {"initializer"} | {"worker-death"} if "stillbirth" in needs else needs))


def least(signatures: Iterable[Signature]) -> list[Signature]:
    """Without those that an earlier or plainer one explains, which takes on their size."""
    kept: list[Signature] = []
    for each in sorted(signatures, key=lambda each: (each.place == ANYWHERE, len(each.needs), bool(each.place))):
        at = next((at for at, plainer in enumerate(kept) if plainer.explains(each)), None)
        if at is None:
            kept.append(each)
        else:
            kept[at] = kept[at].as_large_as([kept[at], each])
    return kept
