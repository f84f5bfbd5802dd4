"""How many pairs of features have met in one run."""

from collections.abc import Iterable, Set
from itertools import combinations
from typing import Annotated, Self
from zlib import crc32

from msgspec import Meta

from forkcheck.model.codec import Data

Pair = tuple[str, str]
"""In alphabetical order."""


def pairs_of(names: Iterable[str]) -> set[Pair]:
    return set(combinations(sorted(names), 2))


class Pairs(Data):
    """`met` is for merging. Under a checksum of the possible pairs, it has a bit for each of them, in hexadecimal."""

    covered: int
    possible: int
    met: dict[str, Annotated[str, Meta(pattern=r"^[0-9a-f]+\Z")]] = {}

    @classmethod
    def of(cls, possible: Set[Pair], met: Set[Pair]) -> Self:
        ordered = sorted(possible)
        bits = sum(1 << place for place, pair in enumerate(ordered) if pair in met)
        return cls(bits.bit_count(), len(ordered), {f"{crc32(repr(ordered).encode()):08x}": f"{bits:x}"})


def joint_pairs(parts: Iterable[Pairs | None]) -> Pairs | None:
    """Shards have the same possible pairs, and those count once. Those of different searches add up."""
    met: dict[str, int] = {}
    possible = 0
    for part in filter(None, parts):
        possible += 0 if part.met.keys() <= met.keys() else part.possible
        met |= {key: met.get(key, 0) | int(bits, 16) for key, bits in part.met.items()}
    covered = sum(bits.bit_count() for bits in met.values())
    return Pairs(covered, possible, {key: f"{bits:x}" for key, bits in met.items()}) if met else None
