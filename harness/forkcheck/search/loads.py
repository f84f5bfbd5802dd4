"""Draws batches of tasks, and the calls that go with each."""

from typing import Any, NamedTuple, get_args

from msgspec.structs import replace

from forkcheck.model.dice import Dice
from forkcheck.model.plan import MAX_TASKS, PIPE_BYTES, Cancel, Collect, Pause, PickleError, Step, Submit, Task
from forkcheck.model.units import Span
from forkcheck.search.menu import TRAITS, Menu, Traits, joined

_EDGES = [edge + offset for edge in (4096, 16384, 65536, 212992, 2**20) for offset in (-200, 0, 200)]
"""Sizes about which pools change their ways: an atomic write, a joined header, a pipe, a socket's buffer."""

# What a batch may cost, unless the scenario's lower bounds demand more.
_BATCH_BYTES = 12_000_000
_BATCH_MS = 40
_SMALL_TASKS = 16
_FORK_MS = 4
_SLOW_CALLBACK_MS = 5
_TIMED = ("sleep", "burn", "subprocess", "fork", "slow-pickle", "ignore-term")
_FORKING = ("subprocess", "daemon", "fork", "forked-daemon", "nested", "nested-kept")


def surplus(workers: int) -> list[Step]:
    """More tasks at once than there are workers: only then does a pool that has miscounted them start too many."""
    return [Submit(workers + 2, (Task("sleep", 1),)), Collect()]


class Batch(NamedTuple):
    """The calls that give some tasks to the pool and perhaps take them back, and the way to their results."""

    calls: list[Step]
    collect: Collect


class Loads:
    """Each plan has only the `wanted` kinds and uses, since one can hide another (swarm testing)."""

    def __init__(self, dice: Dice, menu: Menu, wanted: list[str], workers: int, *, is_small: bool) -> None:
        """A small plan has few tasks, and seldom waits between its calls."""
        self._dice = dice
        options = menu.options_for(wanted)
        self._vias: Traits = {"via": tuple(via for via in menu.vias["via"] if menu.allows([via], options))}
        self._load = menu.campaign.scenario.load
        self._workers = workers
        self._most_tasks = _SMALL_TASKS if is_small else MAX_TASKS
        self._wait_percent = 10 if is_small else 40
        self._optioned = bool(options)
        self._kinds = [kind for kind in menu.kinds if kind in wanted]
        plain = [kind for kind in menu.kinds if kind in ("return", "sleep")] or menu.kinds
        self._kinds += [dice.pick(plain)] if not self._kinds or dice.keep() else []
        self._is_heavy = "large-payload" in wanted
        self._uses = [name for name in wanted if name in TRAITS]
        self.unplaced = list(self._uses)
        """The wanted uses that no batch has had yet."""

    def task(self, kind: Any = None) -> Task:
        dice = self._dice
        kind = kind or dice.pick(self._kinds)
        task = Task(kind, dice.scaled(self._load.duration, 1) if kind in _TIMED else 0, *self._sizes())
        return replace(task, error=dice.pick(get_args(PickleError))) if kind.startswith("unpicklable") else task

    def _sizes(self) -> tuple[int, int]:
        dice, span = self._dice, self._load.payload
        high = span.high if self._is_heavy else max(span.low, min(span.high, PIPE_BYTES))
        edges = [edge for edge in _EDGES if span.low <= edge <= high]
        other = dice.pick([*edges, high]) if dice.chance(30) else span.low
        if not self._is_heavy:
            return other, dice.pick([*edges, high]) if dice.chance(30) else span.low
        large = dice.pick([*(edge for edge in edges if edge > PIPE_BYTES), high])
        return (large, other) if dice.keep() else (other, large)

    def _traits(self) -> Traits:
        """As many of the unplaced uses as fit one batch, and some of the others."""
        traits = self._vias
        for name in [*self.unplaced, *self._dice.some(self._uses, 50)]:
            if both := joined(traits, TRAITS[name]):
                traits = both
                self.unplaced = [each for each in self.unplaced if each != name]
        return traits

    def batch(self, tasks: tuple[Task, ...] = (), count: int = 0) -> Batch:
        dice, span = self._dice, self._load.tasks
        traits = self._traits()
        via: Any = "submit" if "submit" in traits["via"] else dice.pick(traits["via"])
        chosen = {key: dice.pick(values) for key, values in traits.items()}
        turn = dice.between(0, len(self._kinds) - 1)
        tasks = tasks or tuple(map(self.task, self._kinds[turn:] + self._kinds[:turn]))
        gap_ms = dice.scaled(self._load.gap, 1) if dice.chance(self._wait_percent) else self._load.gap.low
        callback = traits.get("callback", ("none",))[0]
        most = min(
            span.high, self._most_tasks, self._affordable(tasks, gap_ms + _SLOW_CALLBACK_MS * (callback == "slow"))
        )
        least = max(span.low, min(len(tasks), span.high))
        # Only a long batch piles much up behind a stall.
        least = max(least, most // 2) if callback == "stalling" else least
        count = count or dice.scaled(Span(least, max(least, most)), 1)
        if via == "submit":
            threads = dice.between(2, 4) if chosen.get("threaded") else 1
            batch = Submit(count, tasks, threads=threads, gap_ms=gap_ms, callback=callback)
        else:
            # One is the default, and it is a last chunk that is not full which goes wrong.
            chunk = dice.scaled(Span(2, count + 1)) if chosen.get("chunked") else None
            manners = {key: chosen[key] for key in ("input", "read", "buffered") if key in chosen}
            batch = Submit(count, tasks, via, chunk, **manners)
        ended = [Cancel(dice.scaled(Span(1, count), 4), chosen["ended"] == "stop")] if "ended" in chosen else []
        return Batch([batch, *self.pause(), *ended], Collect(chosen.get("collected", "result")))

    def _affordable(self, tasks: tuple[Task, ...], extra_ms: int) -> int:
        size = max(task.argument_bytes + task.result_bytes for task in tasks)
        parallel = {"sleep": self._workers, "ignore-term": self._workers}
        cost_ms = max(
            task.duration_ms / parallel.get(task.kind, 1) + _FORK_MS * (task.kind in _FORKING) for task in tasks
        )
        # An option may well mean a fresh process for each task.
        cost_ms += extra_ms + (_FORK_MS if self._optioned else 0)
        return int(min(_BATCH_BYTES / max(size, 1), _BATCH_MS / max(cost_ms, 1e-6)))

    def pause(self) -> list[Step]:
        span = self._load.pause
        duration_ms = self._dice.scaled(span, 1) if self._dice.chance(self._wait_percent) else span.low
        return [Pause(duration_ms)] if duration_ms else []

    def plain(self, **manner: Any) -> Submit:
        """A few tasks of the plan's kinds."""
        tasks = tuple(map(self.task, self._kinds))
        return Submit(self._dice.between(1, max(1, min(self._affordable(tasks, 0), 10))), tasks, **manner)

    def callbacks_to_come(self) -> Submit:
        return Submit(self._workers + 3, (Task("sleep", 2),), callback="quick")

    def any_map(self) -> Any:
        """A plain submit, if the plan's options rule out every map."""
        return self._dice.pick([via for via in self._vias["via"] if via != "submit"] or ["submit"])

    def endless(self, kind: Any) -> Submit:
        return Submit(self._dice.between(1, min(self._workers, 4)), (Task(kind),))
