"""The plans that reached something new, which are kept to be varied."""

from random import Random

from forkcheck.search.drawing import Drawing

_VARIATIONS = 2
_FRESH_FIRST = 12
"""So that a short search has its variety, and since at first every plan reaches something new."""
_FRESH_IN_A_ROW = 4


class Corpus:
    def __init__(self, seed: str) -> None:
        self._random = Random(seed)
        self._fresh_due = _FRESH_FIRST
        self._kept: list[Drawing] = []
        """Each once for every variation that it has yet to get."""

    def keep(self, drawing: Drawing) -> None:
        self._kept += [drawing] * _VARIATIONS

    def next_variation(self) -> Drawing | None:
        """None if it is a fresh plan's turn. The latest find comes first, as it was the hardest to make."""
        if self._fresh_due > 0 or not self._kept:
            self._fresh_due -= 1
            return None
        self._fresh_due = _FRESH_IN_A_ROW
        return self._kept.pop().varied(self._random)
