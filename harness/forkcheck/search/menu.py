"""The features that the plans of a campaign can have, and which of them can be in one plan."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import combinations
from typing import Any

from forkcheck.config import Campaign
from forkcheck.model import features
from forkcheck.model.faults import AIMED, DOOMING, ENDS_OWNER
from forkcheck.model.pairs import Pair
from forkcheck.model.plan import PIPE_BYTES

Traits = dict[str, tuple[Any, ...]]
"""What is asked of one batch: for each of its aspects, the values that will do."""

MAPS = ("map", "imap", "imap-unordered")
_SUBMITTED: Traits = {"via": ("submit",)}
TRAITS: dict[str, Traits] = {
    **{via: {"via": (via,)} for via in MAPS},
    "chunks": {"via": MAPS, "chunked": (True,)},
    **{f"{manner}-input": {"via": MAPS, "input": (manner,)} for manner in ("lazy", "blocking", "raising")},
    "feedback-input": {"via": MAPS[1:], "input": ("feedback",), "chunked": (False,), "read": ("all", "first")},
    "half-read-map": {"via": MAPS, "read": ("first",)},
    "unread-map": {"via": MAPS, "read": ("nothing",)},
    "map-timeout": {"via": ("map",), "read": ("in-time",)},
    "buffered-map": {"via": ("map",), "buffered": (True,)},
    "threads": _SUBMITTED | {"threaded": (True,)},
    "callback": _SUBMITTED | {"callback": ("quick", "slow", "raises", "stalling")},
    "slow-callback": _SUBMITTED | {"callback": ("slow",)},
    "raising-callback": _SUBMITTED | {"callback": ("raises",)},
    "stalling-callback": _SUBMITTED | {"callback": ("stalling",)},
    **{use: _SUBMITTED | {"ended": (use,)} for use in ("cancel", "stop")},
    **{how: _SUBMITTED | {"collected": (how,)} for how in ("result-timeout", "wait", "as-completed", "uncollected")},
}

CARELESS_EXITS = {"no-shutdown", "exception"}
FORCED_ENDS = {"shutdown-kill", "with-kill"}
_ORDERLY_ENDS = {"shutdown-wait", "shutdown-nowait", "shutdown-cancel", "callback-shuts-down", "with-block", "drop"}
ENDS = _ORDERLY_ENDS | FORCED_ENDS | CARELESS_EXITS
"""The ways to end a pool."""
ENDINGS = ENDS | {"shutdown-twice", "late-submit", "at-exit"}
RESISTING = {"kill-stubborn": "stubborn", "failing-cleanup": "failing-cleanup"}
"""The features of an endless task that does not go quietly, each with its kind of task."""
_LATE = ENDINGS | {"task-timeout", "timed-map", *RESISTING}
"""These come only after the faults."""
STOPPING = ENDS_OWNER | {"signal-workers"}
_CLASHES = [
    (ENDS, ENDS),
    (set(RESISTING), set(RESISTING)),
    ({"shutdown-twice"}, CARELESS_EXITS | {"drop"}),
    ({"late-submit"}, CARELESS_EXITS | FORCED_ENDS | {"drop", "callback-shuts-down", "at-exit"}),
    ({"at-exit"}, CARELESS_EXITS | {"with-block", "with-kill", "callback-shuts-down"}),
    # With two, the owner could not tell its own KeyboardInterrupt from a worker's.
    (STOPPING, STOPPING),
    # An owner that is ended never gets there. Ctrl-C does take it out of a with block.
    (ENDS_OWNER, _LATE - {"with-block", "with-kill"}),
    # No interrupt reaches another thread, so a program would have to end that one itself.
    ({"signal-owner", "signal-group", "ctrl-c", "ctrl-c-twice"}, {"other-thread"}),
    (DOOMING, {"task-timeout", "timed-map", *RESISTING, "two-pools"}),
]
STUBBORN_ENDS = ("shutdown-kill", "stop", "task-timeout")


def joined(first: Traits, second: Traits) -> Traits | None:
    """None if no batch can have both."""
    both = first | {
        key: tuple(each for each in values if each in first.get(key, values)) for key, values in second.items()
    }
    return both if all(both.values()) else None


class Menu:
    def __init__(self, campaign: Campaign) -> None:
        self.campaign = campaign
        scenario = campaign.scenario
        self.faults: list[Any] = list(dict.fromkeys(kind for kind in scenario.faults.kinds if kind not in AIMED))
        self.faults *= bool(scenario.faults.count.high)
        self.kinds: list[Any] = list(dict.fromkeys(campaign.task_kinds))
        self.options = {
            features.option(name, value): (name, value)
            for name, values in (campaign.varied_options | campaign.options).items()
            for value in values
            if len(campaign.options.get(name, ())) != 1
        }
        self.vias: Traits = {"via": ("submit", *(via for via in MAPS if via in campaign.uses))}
        self.uses = self._usable()
        sizes = {
            "large-payload": scenario.load.payload.high > PIPE_BYTES,
            "many-workers": scenario.workers.high >= features.MANY_WORKERS,
        }
        exits = sorted(CARELESS_EXITS.intersection(scenario.exits)) * (scenario.lives.low == 1)
        exits += ["shutdown-wait"] * ("clean" in scenario.exits and scenario.lives.high == 1)
        names = [*self.uses, *self.kinds, *self.faults, *self.options, *exits, *filter(sizes.get, sizes)]
        self.features = [name for name in dict.fromkeys(names) if self._can_be_had(name)]
        self._clashes = [*_CLASHES, (DOOMING, set(self.faults))]
        if "kill-stubborn" not in campaign.subject.offers:
            # Such a pool may count on SIGTERM wherever it ends a task, as at an exit with no shutdown.
            self._clashes.append(({"ignore-term"}, {*STUBBORN_ENDS, *FORCED_ENDS, *CARELESS_EXITS}))
        if {"stop", "task-timeout"}.isdisjoint(self.uses):
            self._clashes.append((set(RESISTING), ENDS - {"shutdown-kill"}))
        if scenario.faults.count.high < 2:
            self._clashes.append((set(self.faults), set(self.faults)))

    def _usable(self) -> list[str]:
        scenario, uses = self.campaign.scenario, self.campaign.uses
        unfit = {name for name in uses if name in TRAITS and not joined(self.vias, TRAITS[name])}
        # These are kinds of task.
        unfit |= {"nested", "nested-kept", "fork"}
        unfit |= ENDINGS if scenario.lives.low > 1 or "clean" not in scenario.exits else set()
        unfit |= set() if set(scenario.load.initializers) - {"none"} else {"initializer"}
        unfit |= set() if "task-timeout" in uses and set(MAPS).intersection(uses) else {"timed-map"}
        ends_tasks = bool(set(STUBBORN_ENDS).intersection(uses) - unfit)
        unfit |= set() if ends_tasks else {"kill-stubborn"}
        # The overlap of two pools would add up.
        unfit |= {"two-pools"} if self.campaign.contract.overlap not in (0, "workers") else set()
        implied = ["slow-callback"] * ("callback" in uses) + ["failing-cleanup"] * ends_tasks
        return [use for use in uses if use not in unfit] + implied

    def options_for(self, names: Iterable[str]) -> dict[str, Any]:
        """With the first value of each of the user's options that the features leave open."""
        return self.campaign.first_options | dict(self.options[name] for name in names if name in self.options)

    def allows(self, names: list[str], options: Mapping[str, Any] | None = None) -> bool:
        """Whether the adapter names no conflict among them. Unless `options` are given, unnamed ones are open."""
        subject = self.campaign.subject
        known = dict.fromkeys(subject.options) | dict(options) if options is not None else self.options_for(names)
        return self.campaign.go_together(names, known)

    def _can_be_had(self, name: str) -> bool:
        """With the options as they are, or with one more."""
        choices = ([name], *([name, option] for option in self.options))
        return any(self.allows(names, self.options_for(names)) for names in choices)

    def _go_together(self, first: str, second: str) -> bool:
        if any(
            (first in one and second in other) or (second in one and first in other) for one, other in self._clashes
        ):
            return False
        if first in self.options and second in self.options and self.options[first][0] == self.options[second][0]:
            return False
        if first in TRAITS and second in TRAITS and self.campaign.scenario.load.batches.high == 1:
            return bool(joined(joined(self.vias, TRAITS[first]) or {}, TRAITS[second]))
        return self.allows([first, second])

    @cached_property
    def partners(self) -> dict[str, set[str]]:
        """For each feature, the others that can be in a plan with it."""
        partners: dict[str, set[str]] = {name: set() for name in self.features}
        for first, second in combinations(self.features, 2):
            if self._go_together(first, second):
                partners[first].add(second)
                partners[second].add(first)
        return partners

    @property
    def pairs(self) -> set[Pair]:
        return {(first, second) for first, others in self.partners.items() for second in others if first < second}

    def fitting(self, names: Iterable[str]) -> list[str]:
        """Each in turn that goes with those before it."""
        kept: list[str] = []
        for name in names:
            if name in self.partners and self.partners[name].issuperset(kept):
                kept.append(name)
        return kept
