"""Draws whole plans from a campaign's ranges, with only the uses that the pool offers."""

from collections.abc import Iterator
from itertools import count
from typing import Any

from msgspec.structs import replace

from forkcheck.config import Campaign
from forkcheck.faults import faults_of
from forkcheck.faults.interface import Draw
from forkcheck.model.dice import Dice
from forkcheck.model.faults import AIMED, DOOMING, ENDS_OWNER, Anchor, Fault, FaultKind, Storm
from forkcheck.model.plan import (
    CRASHES,
    FAILING_INITIALIZERS,
    Cancel,
    Collect,
    Exit,
    Meet,
    Open,
    Pause,
    Plan,
    Settle,
    Shutdown,
    Step,
    Submit,
    Task,
)
from forkcheck.model.units import SignalName, Span
from forkcheck.search.loads import Loads, surplus
from forkcheck.search.moments import StepMoments
from forkcheck.search.single_feature_plans import narrow

_OPENING_PLANS = 24
_UNHANDLED = {"SIGKILL", "SIGSTOP", "SIGCONT"}


def plans(campaign: Campaign, seed: int, *, for_sweep: bool = False) -> Iterator[Plan]:
    """Each plan depends only on the seed, its index and the campaign.

    Plans `for_sweep` have no faults yet, but the steps that follow faults.
    """
    narrowed = (narrow(campaign, seed, number) for number in count())
    for index in count():
        # Most of the first plans have a single feature, and one in three of the rest.
        is_narrow = not for_sweep and (index % 4 != 3 if index < _OPENING_PLANS else index % 3 == 0)
        dice = Dice.seeded(f"{seed}/{campaign.scenario.name}/{index}")
        yield _Draft(dice, next(narrowed) if is_narrow else campaign, for_sweep=for_sweep, is_narrow=is_narrow).plan()


class _Draft:
    def __init__(self, dice: Dice, campaign: Campaign, *, for_sweep: bool, is_narrow: bool) -> None:
        """A narrow plan has every use and option of its campaign, which has few."""
        self._dice = dice
        self._is_narrow = is_narrow
        self._campaign = campaign
        scenario = self._scenario = campaign.scenario
        self._workers = dice.scaled(scenario.workers, 2 if scenario.workers.high > 8 else 1)
        self._lives = dice.between(scenario.lives.low, scenario.lives.high)
        self._options = self._draw_options()
        self._loads = Loads(dice, campaign, self._workers, self._options, insistent=is_narrow)
        self._kinds = [] if for_sweep else self._draw_fault_kinds()
        self._faulted = for_sweep or bool(self._kinds)
        self._initializer: Any = dice.pick(scenario.load.initializers) if "initializer" in campaign.uses else "none"
        if self._initializer in FAILING_INITIALIZERS:
            self._kinds, self._faulted = [], False
        self._doomed = not DOOMING.isdisjoint(self._kinds) or self._initializer in FAILING_INITIALIZERS

    def _draw_options(self) -> dict[str, Any]:
        dice, campaign = self._dice, self._campaign
        options = {name: dice.pick(values) for name, values in campaign.options.items()}
        for name, values in campaign.varied_options.items():
            wider = options | {name: dice.pick(values)}
            if (self._is_narrow or dice.chance(30)) and campaign.allows(wider):
                options = wider
        return options

    def _draw_fault_kinds(self) -> list[Any]:
        dice, ranges = self._dice, self._scenario.faults
        known = [kind for kind in ranges.kinds if kind not in AIMED]
        kinds = [dice.pick(known) for _ in range(dice.scaled(ranges.count))] if known else []
        if dooming := [kind for kind in kinds if kind in DOOMING]:
            return dooming[:1]
        # With two, the owner could not tell its own KeyboardInterrupt from a worker's.
        stopping = [kind for kind in kinds if kind in ENDS_OWNER or kind == "signal-workers"]
        return [kind for kind in kinds if kind not in stopping] + stopping[:1]

    def plan(self) -> Plan:
        dice, loads, doomed = self._dice, self._loads, self._doomed
        warm = self._faulted if doomed else dice.chance(30 if self._faulted else 60)
        batches = [loads.batch(count=dice.between(1, 3))] if doomed else self._batches()
        steps: list[Step] = [Open(), *([Meet()] if warm else [])]
        steps += [*batches, Settle()] if doomed else loads.steps(batches)
        if self._faulted or doomed:
            steps.append(loads.collect())
        faults = [fault for kind in self._kinds if kind not in CRASHES for fault in self._faults(kind, steps)]
        handlers = self._handlers(faults)
        if self._kinds in (["kill-owner"], ["term-owner"]) and "SIGTERM" not in handlers and dice.chance(30):
            faults = [replace(faults[0], phase="running", anchor=Anchor("task-start", len(steps)))]
            steps += [loads.endless(["block"]), Collect()]
        if self._faulted and not doomed:
            steps += [Settle(), Meet(), *(surplus(self._workers) if dice.keep() else [])]
        elif not doomed:
            steps += self._cut_short() + ([] if warm or dice.chance(40) else [Meet()])
        return Plan(
            self._workers,
            (*steps, *self._ending()),
            tuple(faults),
            self._options,
            self._initializer,
            handlers,
            self._lives,
            quick_exit=dice.chance(85),
        )

    def _faults(self, kind: FaultKind, steps: list[Step]) -> list[Fault]:
        return faults_of(Draw(kind, self._dice, self._scenario.faults, self._workers, StepMoments(self._dice, steps)))

    def _batches(self) -> list[Submit]:
        dice, loads = self._dice, self._loads
        batches = [loads.batch() for _ in range(dice.scaled(self._scenario.load.batches, 1))]
        for kind in self._kinds:
            if kind in CRASHES:
                # A task that always crashes takes a fork for each retry.
                always = self._campaign.contract.retries_under(self._options) < 4 and dice.chance(30)
                tasks = [loads.task() for _ in range(dice.between(0, 3))]
                tasks.insert(dice.between(0, len(tasks)), replace(loads.task(kind), always=always))
                rounds = dice.pick([1, 1, 2, min(self._workers, 8)])
                batches.insert(dice.between(0, len(batches)), loads.batch(tuple(tasks), rounds * len(tasks)))
        return batches

    def _handlers(self, faults: list[Fault]) -> tuple[SignalName, ...]:
        """A storm's signals are handled, except that SIGCHLD may as well keep its default."""
        stormed = {name for fault in faults if isinstance(fault.action, Storm) for name in fault.signals} - _UNHANDLED
        handled = {name for name in sorted(stormed) if name != "SIGCHLD" or self._dice.keep()}
        return tuple(sorted(handled.union(self._dice.some(self._scenario.handlers, 20))))

    def _cut_short(self) -> list[Step]:
        """Tasks that never return, with the call that ends them."""
        loads = self._loads
        if loads.wants("task-timeout"):
            endless = loads.endless(self._endless_kinds())
            tasks = (*endless.tasks, Task())
            return [Submit(2 * endless.count, tasks, timeout_ms=self._dice.between(10, 40)), loads.collect()]
        if loads.wants("stop"):
            return [loads.endless(self._endless_kinds()), *loads.pause(), Cancel(running=True), loads.collect()]
        return []

    def _endless_kinds(self) -> list[str]:
        if "kill-stubborn" not in self._campaign.uses:
            return ["block"]
        return ["stubborn"] if self._is_narrow else ["block", "stubborn"]

    def _ending(self) -> list[Step]:
        dice, loads = self._dice, self._loads
        how = "clean" if self._lives > 1 else dice.pick(self._scenario.exits)
        if how != "clean":
            # The owner may leave with work under way.
            busy = [loads.batch()] if dice.chance(40) else [loads.collect()]
            return [*busy, Exit("exception" if how == "exception" else "return")]
        steps: list[Step] = [loads.collect()] if dice.chance(40) else []
        if self._lives > 1:
            return [*steps, Settle(), Shutdown(), Collect(), Exit()]
        modes: list[Any] = [mode for mode in ("nowait", "cancel", "kill") if loads.wants(f"shutdown-{mode}")]
        mode = dice.pick(modes or ["wait"])
        if not self._faulted and not self._doomed:
            steps += self._last_moment(mode)
        steps += [Shutdown(mode), *([Shutdown()] if loads.wants("shutdown-twice") else [])]
        return [*steps, Collect(), Settle(), Exit()]

    def _last_moment(self, mode: str) -> list[Step]:
        """Something that the pool is still busy with when the shutdown comes."""
        dice, loads = self._dice, self._loads
        if mode == "kill" and (loads.wants("kill-stubborn") or dice.chance(15)):
            # Mostly with the time to start.
            wait = [Pause(self._scenario.load.pause.high)] if dice.chance(80) else []
            return [Collect(), loads.endless(self._endless_kinds()), *wait]
        if loads.wants("cancel", 50):
            return [Collect(), Submit(dice.scaled(Span(1, 8), 2)), Cancel()]
        if changes := loads.changes():
            return [Collect(), *changes]
        return [Collect(), *loads.flood()] if dice.chance(10 if mode == "wait" else 90) else []
