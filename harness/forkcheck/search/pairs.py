"""Chooses the features of plans so that every pair of them soon meets in one. Most bugs need no more than two."""

from collections import Counter
from collections.abc import Iterable
from random import Random

from forkcheck.model.pairs import Pair, pairs_of
from forkcheck.search.menu import Menu

_FEWEST, _MOST = 4, 8
"""Features to a plan. One can hide another, so a plan takes about a seventh of all, which is enough to meet early."""
_MOST_TRIES = 3


class Pairing:
    """Greedy: each feature that it adds to a plan is the one that makes the most new pairs."""

    def __init__(self, menu: Menu, seed: str) -> None:
        self._menu = menu
        self._random = Random(seed)
        self._size = min(max(_FEWEST, len(menu.features) // 7), _MOST)
        self._unseen = set(menu.features)
        self._unmet: dict[str, set[str]] = {}
        self._tries: Counter[Pair] = Counter()

    def choose(self) -> list[str]:
        partners = self._menu.partners
        if not any(self._unmet.values()):
            self._unmet = {name: set(others) for name, others in partners.items()}
            self._tries.clear()
        candidates = self._random.sample(self._menu.features, len(self._menu.features))
        chosen: list[str] = []

        def gain(name: str) -> tuple[int, ...]:
            unmet = self._unmet[name]
            return name in self._unseen, len(unmet.intersection(chosen)), 0 if chosen or self._unseen else len(unmet)

        while candidates and len(chosen) < self._size:
            best = max(candidates, key=gain)
            if chosen and not any(gain(best)):
                break
            chosen.append(best)
            candidates = [name for name in candidates if name in partners[best]]
        self._unseen.difference_update(chosen)
        # A pair that its plans keep missing must not hold the others up.
        self._tries.update(pairs := pairs_of(chosen))
        for pair in pairs:
            if self._tries[pair] >= _MOST_TRIES:
                self.note(pair)
        return chosen

    def note(self, features: Iterable[str]) -> None:
        """A plan has these."""
        present = self._unmet.keys() & features
        for name in present:
            self._unmet[name] -= present
