"""What tells one failure from another. Grouping, merging and baselines all go by it."""

from collections.abc import Iterable
from typing import Self

from forkcheck.model.codec import Value
from forkcheck.model.verdict import Invariant


class Signature(Value, frozen=True):
    """A symptom, and what the plan holds that may be its cause. No seed, process id, path or time takes part."""

    invariant: Invariant
    kind: str
    site: str = ""
    needs: tuple[str, ...] = ()

    @classmethod
    def of(cls, invariant: Invariant, kind: str, site: str, causes: Iterable[str]) -> Self:
        return cls(invariant, kind, site, tuple(sorted(causes)))

    def explains(self, other: "Signature") -> bool:
        """Whether the other failure has this symptom, and all that this one needs."""
        is_alike = (self.invariant, self.kind, self.site) == (other.invariant, other.kind, other.site)
        return is_alike and set(self.needs) <= set(other.needs)


def least(signatures: Iterable[Signature]) -> list[Signature]:
    """Those that no other explains."""
    distinct = list(dict.fromkeys(signatures))
    return [each for each in distinct if not any(other != each and other.explains(each) for other in distinct)]
