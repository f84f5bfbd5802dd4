"""Chooses the features of plans so that every pair of them soon meets in one. Most bugs need no more than two."""

from collections import Counter
from collections.abc import Iterable
from itertools import cycle
from random import Random

from forkcheck.model.pairs import Pair, pairs_of
from forkcheck.model.plan import POISONS
from forkcheck.search.menu import Menu

_FEWEST, _MOST = 4, 8
"""Features to a plan. One can hide another, so a plan takes about a seventh of all, which is enough to meet early."""
_MOST_TRIES = 3


class Pairing:
    """Once each feature has had a plan, every other plan has only plain ones.

    An option may slow a run tenfold, and a value that fails to pickle excuses what else goes wrong in its run.
    """

    def __init__(self, menu: Menu, seed: str) -> None:
        plain = [name for name in menu.features if name not in menu.options and name not in POISONS]
        self._whole, self._plain = (_Rounds(menu, names, Random(seed)) for names in (menu.features, plain))
        self._turns = cycle([self._plain, self._whole] if 0 < len(plain) < len(menu.features) else [self._whole])

    def choose(self) -> list[str]:
        return (self._whole if self._whole.unseen else next(self._turns)).choose()

    def note(self, features: Iterable[str]) -> None:
        """A plan has these."""
        present = set(features)
        self._whole.note(present)
        self._plain.note(present)


class _Rounds:
    """Meets all pairs of `names`, over and over. It adds to a plan the feature that makes the most new pairs."""

    def __init__(self, menu: Menu, names: list[str], random: Random) -> None:
        self._names = names
        self._partners = {name: menu.partners[name].intersection(names) for name in names}
        self._random = random
        self._size = min(max(_FEWEST, len(menu.features) // 7), _MOST)
        self.unseen = set(names)
        self._unmet = {name: set(others) for name, others in self._partners.items()}
        self._tries: Counter[Pair] = Counter()

    def choose(self) -> list[str]:
        partners = self._partners
        if not any(self._unmet.values()):
            self._unmet = {name: set(others) for name, others in partners.items()}
            self._tries.clear()
        candidates = self._random.sample(self._names, len(self._names))
        chosen: list[str] = []

        def gain(name: str) -> tuple[int, ...]:
            unmet = self._unmet[name]
            return name in self.unseen, len(unmet.intersection(chosen)), 0 if chosen or self.unseen else len(unmet)

        while candidates and len(chosen) < self._size:
            best = max(candidates, key=gain)
            if chosen and not any(gain(best)):
                break
            chosen.append(best)
            candidates = [name for name in candidates if name in partners[best]]
        self.unseen.difference_update(chosen)
        # A pair that its plans keep missing must not hold the others up.
        self._tries.update(pairs := pairs_of(chosen))
        for pair in pairs:
            if self._tries[pair] >= _MOST_TRIES:
                self.note(pair)
        return chosen

    def note(self, features: Iterable[str]) -> None:
        present = self._unmet.keys() & features
        for name in present:
            self._unmet[name] -= present
