"""Whose turn it is. Sources share the time by weight, as in weighted fair queueing."""

from collections import Counter
from collections.abc import Sequence

from forkcheck.search.sources import Source

_FIRST_GUESS_SECONDS = 0.1


class Turns:
    """A search that is bounded `by_runs` shares those, and so is repeatable."""

    def __init__(self, sources: Sequence[Source], *, by_runs: bool) -> None:
        self._by_runs = by_runs
        self._spent = dict.fromkeys(sources, 0.0)
        self._under_way: Counter[Source] = Counter()
        self._ended = 0

    @property
    def usual_seconds(self) -> float:
        return (sum(self._spent.values()) + _FIRST_GUESS_SECONDS) / (self._ended + 1)

    def ranked(self) -> list[Source]:
        """By when each would be through with its next run, so that the weighty ones go first where runs are few."""
        usual = 0 if self._by_runs else self.usual_seconds

        def due(source: Source) -> float:
            return (self._spent[source] + usual * (self._under_way[source] + 1)) / source.campaign.scenario.weight

        return sorted(self._spent, key=due)[: 1 if self._by_runs else None]

    def begin(self, source: Source) -> None:
        self._spent[source] += self._by_runs
        self._under_way[source] += 1

    def end(self, source: Source, seconds: float) -> None:
        self._spent[source] += 0 if self._by_runs else seconds
        self._under_way[source] -= 1
        self._ended += 1
