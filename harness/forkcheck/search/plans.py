"""Draws whole plans from a campaign's ranges, with only the uses that the pool offers."""

from collections.abc import Iterator
from functools import partial
from itertools import count
from random import Random
from typing import Any

from msgspec.structs import replace

from forkcheck.config import Campaign
from forkcheck.faults import faults_of
from forkcheck.faults.interface import Draw
from forkcheck.model import features
from forkcheck.model.dice import Dice
from forkcheck.model.faults import DOOMING, Anchor, Fault, FaultKind, Storm
from forkcheck.model.plan import (
    CRASHES,
    FAILING_INITIALIZERS,
    MAX_WORKERS,
    BusyThread,
    Cancel,
    Collect,
    Exit,
    Meet,
    Open,
    Pause,
    Plan,
    Reload,
    Resize,
    SecondPool,
    Settle,
    Shutdown,
    Step,
    Submit,
    Task,
)
from forkcheck.model.units import SignalName, Span
from forkcheck.search.callers import with_callers
from forkcheck.search.drawing import Drawing
from forkcheck.search.loads import Batch, Loads, surplus
from forkcheck.search.menu import CARELESS_EXITS, ENDINGS, RESISTING, STOPPING, STUBBORN_ENDS, Menu
from forkcheck.search.moments import StepMoments
from forkcheck.search.pairs import Pairing

_SMALL_WORKERS = 3
_MOST_RELOADS = 16
_UNHANDLED = {"SIGKILL", "SIGSTOP", "SIGCONT"}
_SHUTDOWNS = {
    "shutdown-nowait": Shutdown("nowait"),
    "shutdown-cancel": Shutdown("cancel"),
    "shutdown-kill": Shutdown("kill"),
    "callback-shuts-down": Shutdown("nowait", by="callback"),
    "with-block": Shutdown(block=True),
    "with-kill": Shutdown("kill", block=True),
    "drop": Shutdown("drop"),
}


def plans(campaign: Campaign, seed: int, *, for_sweep: bool = False) -> Iterator[Plan]:
    return (drawing.plan for drawing in drawings(campaign, seed, for_sweep=for_sweep))


def drawings(campaign: Campaign, seed: int, *, for_sweep: bool = False) -> Iterator[Drawing]:
    """The plans depend only on the seed and the campaign.

    Two in three are small, and bring together features that have not met. The rest are drawn at random from the whole
    ranges. Plans `for_sweep` have no faults yet, but the steps that follow faults.
    """
    menu = Menu(campaign)
    pairing = Pairing(menu, f"{seed}/{campaign.scenario.name}")

    def draw(chosen: list[str] | None, dice: Dice) -> Plan:
        wanted = _any_features(dice, menu) if chosen is None else list(chosen)
        while True:
            plan = _Draft(dice, menu, wanted, for_sweep=for_sweep, is_small=chosen is not None).plan()
            # A feature may bring another with it, such as a callback, that the options rule out.
            if not wanted or campaign.allows(plan):
                return plan
            wanted.pop()

    for index in count():
        chosen = pairing.choose() if index % 3 != 2 else None
        drawing = Drawing.of(partial(draw, chosen), Random(f"{seed}/{campaign.scenario.name}/{index}"))
        pairing.note(features.exercisable(drawing.plan))
        yield drawing


def _any_features(dice: Dice, menu: Menu) -> list[str]:
    scenario = menu.campaign.scenario
    names = [dice.pick(scenario.exits), *dice.some(menu.uses, dice.pick([5, 15, 30]))]
    names += [dice.pick(menu.campaign.task_kinds) for _ in range(dice.between(1, 3))]
    names += [dice.pick(menu.faults) for _ in range(dice.scaled(scenario.faults.count))] if menu.faults else []
    names += dice.some(list(menu.options), 20) + dice.some(["large-payload"], 50)
    return menu.fitting(sorted(names, key=lambda _: dice.between(0, 1000)))


class _Draft:
    def __init__(self, dice: Dice, menu: Menu, wanted: list[str], *, for_sweep: bool, is_small: bool) -> None:
        self._dice = dice
        self._menu = menu
        self._is_small = is_small
        scenario = self._scenario = menu.campaign.scenario
        wanted = self._wanted = self._completed(wanted)
        self._resisting = next((kind for name, kind in RESISTING.items() if name in wanted), None)
        self._options = menu.options_for(wanted)
        self._workers = self._draw_workers()
        self._lives = 1 if ENDINGS.intersection(wanted) else dice.between(scenario.lives.low, scenario.lives.high)
        self._loads = Loads(dice, menu, wanted, self._workers, is_small=is_small)
        self._kinds = [] if for_sweep else self._draw_fault_kinds()
        self._faulted = for_sweep or bool(self._kinds)
        initializers = [kind for kind in scenario.load.initializers if kind != "none"]
        self._initializer: Any = dice.pick(initializers) if "initializer" in wanted else "none"
        if self._initializer in FAILING_INITIALIZERS:
            self._kinds, self._faulted = [], False
        self._doomed = not DOOMING.isdisjoint(self._kinds) or self._initializer in FAILING_INITIALIZERS

    def _completed(self, wanted: list[str]) -> list[str]:
        """With what the scenario demands and what the features need, and without what the options rule out."""
        dice, menu, scenario = self._dice, self._menu, self._scenario
        if "clean" not in scenario.exits:
            wanted = [*wanted, dice.pick(scenario.exits)]
        if "timed-map" in wanted:
            wanted = ["task-timeout", *wanted]
        if RESISTING.keys() & wanted and not set(STUBBORN_ENDS).intersection(wanted):
            ends = [use for use in STUBBORN_ENDS if use in menu.fitting([*wanted, use])]
            wanted = [*wanted, *([dice.pick(ends)] if ends else [])]
        # Any other of the user's values, or of the adapter's where a use rules out its default.
        options = sorted(menu.options, key=lambda _: dice.between(0, 1000))
        wanted = menu.fitting([*wanted, *(each for each in options if menu.options[each][0] in menu.campaign.options)])
        if not menu.allows(wanted, menu.options_for(wanted)):
            wider = (menu.fitting([*wanted, option]) for option in options)
            wanted = next((each for each in wider if menu.allows(each, menu.options_for(each))), wanted)
        while wanted and not menu.allows(wanted, menu.options_for(wanted)):
            wanted = wanted[:-1]
        return wanted

    def _draw_workers(self) -> int:
        span = self._scenario.workers
        if "many-workers" in self._wanted:
            return self._dice.scaled(Span(max(span.low, features.MANY_WORKERS), span.high), 2)
        if self._is_small:
            return self._dice.between(span.low, min(span.high, _SMALL_WORKERS))
        return self._dice.scaled(span, 2 if span.high > 8 else 1)

    def _draw_fault_kinds(self) -> list[Any]:
        """A fault that stops the run comes last."""
        menu, span = self._menu, self._scenario.faults.count
        kinds = [kind for kind in self._wanted if kind in menu.faults][: span.high]
        for _ in range(span.low - len(kinds)):
            spare = [kind for kind in menu.faults if kind in menu.fitting([*self._wanted, *kinds, kind])]
            kinds += (
                [self._dice.pick(spare)] if (spare := [each for each in spare if not _is_single(each, kinds)]) else []
            )
        if not kinds and span.low and menu.faults:
            kinds = [self._dice.pick(menu.faults)]
        return sorted(kinds, key=lambda kind: kind in STOPPING)

    def plan(self) -> Plan:
        dice, wanted, doomed = self._dice, self._wanted, self._doomed
        warm = self._faulted if doomed else "many-workers" in wanted or dice.chance(30 if self._faulted else 80)
        steps: list[Step] = [Open()]
        steps += [BusyThread(dice.pick(["logs", "prints", "imports"]))] if "busy-thread" in wanted else []
        steps += [Meet()] if warm else []
        *batches, last = self._batches()
        for batch in batches:
            steps += batch.calls + ([batch.collect, *self._loads.pause()] if self._collects(batch) else [])
        # Most faults need an idle pool or its recovery. Without them, the end may as well come in the midst of things.
        is_rushed = not self._faulted and not doomed and dice.chance(85)
        between = self._sidelines() + (self._cut_short() if is_rushed else [])
        changes = self._changes()
        is_change_last = is_rushed and dice.keep()
        steps += [*between, *([] if is_change_last else changes), *last.calls, *(changes if is_change_last else [])]
        if not is_rushed:
            steps += [Settle(), last.collect] if doomed else [last.collect]
        faults = [fault for kind in self._kinds if kind not in CRASHES for fault in self._faults(kind, steps)]
        handlers = self._handlers(faults)
        # A worker that only looks for its owner between tasks shows in no other way. The sweep has the other moments.
        if self._kinds in (["kill-owner"], ["term-owner"]) and "SIGTERM" not in handlers and dice.chance(90):
            faults = [replace(faults[0], phase="running", anchor=Anchor("task-start", len(steps)))]
            steps += [self._loads.endless("block"), Collect()]
        if self._faulted and not doomed:
            steps += [Settle(), Meet(), *(surplus(self._workers) if dice.keep() else []), *self._cut_short()]
        elif not is_rushed and not doomed:
            steps += [*self._cut_short(), Meet()]
        steps = with_callers(dice, [*steps, *self._ending(last.collect if is_rushed else Collect())], wanted)
        setup = (self._options, self._initializer, handlers, self._lives)
        return Plan(self._workers, tuple(steps), tuple(faults), *setup, quick_exit=dice.chance(85))

    def _faults(self, kind: FaultKind, steps: list[Step]) -> list[Fault]:
        return faults_of(Draw(kind, self._dice, self._scenario.faults, self._workers, StepMoments(self._dice, steps)))

    def _batches(self) -> list[Batch]:
        dice, loads, span = self._dice, self._loads, self._scenario.load.batches
        count = dice.between(1, 3) if self._doomed else 0
        least = span.low if self._doomed or (self._is_small and dice.chance(70)) else dice.scaled(span, 1)
        batches: list[Batch] = []
        while len(batches) < least or (loads.unplaced and len(batches) < span.high):
            batches.insert(dice.between(0, len(batches)), loads.batch(count=count))
        for kind in self._kinds:
            if kind in CRASHES:
                # A task that always crashes takes a fork for each retry.
                always = self._menu.campaign.contract.retries_under(self._options) < 4 and dice.chance(30)
                tasks = [loads.task() for _ in range(dice.between(0, 3))]
                tasks.insert(dice.between(0, len(tasks)), replace(loads.task(kind), always=always))
                rounds = dice.pick([1, 1, 2, min(self._workers, 8)])
                batches.insert(dice.between(0, len(batches)), loads.batch(tuple(tasks), rounds * len(tasks)))
        return batches

    def _collects(self, batch: Batch) -> bool:
        return batch.collect != Collect() or self._dice.chance(40)

    def _sidelines(self) -> list[Step]:
        """What a program may do between two batches."""
        loads = self._loads
        offered: dict[str, list[Step]] = {
            "two-pools": [SecondPool(stays=self._dice.keep())],
            "callback-submits": [loads.callbacks_to_come(), loads.plain(by="callback")],
            "callback-cancels": [loads.callbacks_to_come(), Cancel(by="callback")],
        }
        return [step for use, steps in offered.items() if use in self._wanted for step in steps]

    def _changes(self) -> list[Step]:
        """Calls that change the set of workers."""
        dice = self._dice
        steps: list[Step] = []
        if "resize" in self._wanted:
            steps.append(Resize(min(max(1, self._workers + dice.pick([-2, -1, 1, 2])), MAX_WORKERS)))
        if "reload" in self._wanted:
            steps.append(Reload(dice.scaled(Span(1, max(1, _MOST_RELOADS // self._workers)), 0.7)))
        return steps

    def _handlers(self, faults: list[Fault]) -> tuple[SignalName, ...]:
        """A storm's signals are handled, except that SIGCHLD may as well keep its default."""
        stormed = {name for fault in faults if isinstance(fault.action, Storm) for name in fault.signals} - _UNHANDLED
        handled = {name for name in sorted(stormed) if name != "SIGCHLD" or self._dice.keep()}
        return tuple(sorted(handled.union(self._dice.some(self._scenario.handlers, 20))))

    def _endless(self) -> Submit:
        return self._loads.endless(self._resisting or "block")

    def _cut_short(self) -> list[Step]:
        """Tasks that never return, with the call that ends them."""
        steps: list[Step] = []
        if "task-timeout" in self._wanted:
            endless = self._endless()
            via: Any = self._loads.any_map() if "timed-map" in self._wanted else "submit"
            steps += [Submit(2 * endless.count, (*endless.tasks, Task()), via, timeout_ms=self._dice.between(10, 40))]
            steps += [Collect()]
        if "stop" in self._wanted and (self._resisting or self._dice.keep()):
            steps += [Collect(), self._endless(), *self._loads.pause(), Cancel(running=True), Collect()]
        return steps

    def _ending(self, collect: Collect) -> list[Step]:
        """`collect` is for the tasks that are still out."""
        dice, loads, wanted = self._dice, self._loads, self._wanted
        if CARELESS_EXITS.intersection(wanted):
            # The owner may leave with work under way.
            busy: list[Step] = [collect] if collect != Collect() else []
            busy += [loads.plain()] if dice.chance(40) else []
            return [*busy, Exit("exception" if "exception" in wanted else "return")]
        if self._lives > 1:
            return [collect, Settle(), Shutdown(), Exit()]
        shutdown = next((step for use, step in _SHUTDOWNS.items() if use in wanted), Shutdown())
        steps: list[Step] = []
        if "shutdown-kill" in wanted and not self._doomed and (self._resisting or dice.chance(15)):
            # Mostly with the time to start.
            steps += [collect, self._endless(), *([Pause(self._scenario.load.pause.high)] if dice.chance(80) else [])]
        steps += [loads.callbacks_to_come()] if shutdown.by == "callback" else []
        steps += [loads.plain(by="background")] if "late-submit" in wanted else []
        steps += [shutdown, *([Shutdown()] if "shutdown-twice" in wanted else [])]
        return [*steps, collect, Settle(), Exit()]


def _is_single(kind: str, kinds: list[str]) -> bool:
    """Whether the plan has this kind already, and can have it only once."""
    return kind in kinds and kind in STOPPING | DOOMING
