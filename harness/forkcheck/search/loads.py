"""Draws batches of tasks, and the calls between them."""

from typing import Any, get_args

from msgspec.structs import replace

from forkcheck.config import Campaign
from forkcheck.model import features
from forkcheck.model.dice import Dice
from forkcheck.model.plan import MAX_WORKERS, Cancel, Collect, Pause, PickleError, Reload, Resize, Step, Submit, Task
from forkcheck.model.units import Span

_EDGES = [edge + offset for edge in (4096, 16384, 65536, 212992, 2**20) for offset in (-200, 0, 200)]
"""Sizes about which pools change their ways: an atomic write, a joined header, a pipe, a socket's buffer."""

# What a batch may cost, unless the scenario's lower bounds demand more.
_BATCH_BYTES = 12_000_000
_BATCH_MS = 40
_FORK_MS = 4
_BURST_FORKS = 30
_TIMED = ("sleep", "burn", "subprocess", "slow-pickle", "ignore-term")
_FORKING = ("subprocess", "daemon", "nested")


def surplus(workers: int) -> list[Step]:
    """More tasks at once than there are workers: only then does a pool that has miscounted them start too many."""
    return [Submit(workers + 2, (Task("sleep", 1),)), Collect()]


class Loads:
    """Each plan has only some of the kinds and uses, since one can hide another (swarm testing)."""

    def __init__(
        self, dice: Dice, campaign: Campaign, workers: int, options: dict[str, Any], *, insistent: bool
    ) -> None:
        """If `insistent`, each of the campaign's uses is taken wherever it fits."""
        self._dice = dice
        self._insistent = insistent
        self._load = campaign.scenario.load
        self._workers = workers
        self._optioned = bool(options)
        kinds = campaign.task_kinds
        self._kinds = [dice.pick(kinds), *dice.some(kinds, min(40, 150 // len(kinds)))]
        self._heavy = dice.chance(50)
        chosen = {features.option(*item) for item in options.items()}
        barred = [set(conflict) - chosen for conflict in campaign.subject.conflicts]
        allowed = [use for use in campaign.uses if {use} not in barred]
        self.uses = set(allowed if insistent else dice.some(allowed, dice.pick([15, 30, 50])))

    def wants(self, use: str, percent: int = 70) -> bool:
        return use in self.uses and (self._insistent or self._dice.chance(percent))

    def task(self, kind: Any = None) -> Task:
        dice = self._dice
        kind = kind or dice.pick(self._kinds)
        task = Task(kind, dice.scaled(self._load.duration, 1) if kind in _TIMED else 0, self._size(), self._size())
        return replace(task, error=dice.pick(get_args(PickleError))) if kind.startswith("unpicklable") else task

    def _size(self) -> int:
        dice, span = self._dice, self._load.payload
        if not self._heavy or dice.chance(30):
            return span.low
        edges = [edge for edge in _EDGES if span.low <= edge <= span.high]
        return dice.pick([*edges, span.high]) if dice.chance(60) else dice.scaled(span, 0.5)

    def batch(self, tasks: tuple[Task, ...] = (), count: int = 0) -> Submit:
        dice, span = self._dice, self._load.tasks
        tasks = tasks or tuple(self.task() for _ in range(dice.between(1, 3)))
        gap_ms = dice.scaled(self._load.gap, 1) if dice.chance(25) else self._load.gap.low
        count = count or dice.scaled(
            Span(span.low, max(span.low, min(span.high, self._affordable(tasks, gap_ms)))), 0.7
        )
        if maps := [via for via in ("map", "imap", "imap-unordered") if self.wants(via, 60)]:
            via: Any = dice.pick(maps)
            return Submit(count, tasks, via, chunk=dice.scaled(Span(1, count)) if self.wants("chunks") else None)
        callback: Any = "none"
        if self.wants("raising-callback") and count < 100:
            callback = "raises"
        elif self.wants("callback"):
            callback = "slow" if count < 16 and dice.keep() else "quick"
        threads = dice.between(2, 4) if self.wants("threads") else 1
        return Submit(count, tasks, threads=threads, gap_ms=gap_ms, callback=callback)

    def _affordable(self, tasks: tuple[Task, ...], gap_ms: int) -> int:
        size = max(task.argument_bytes + task.result_bytes for task in tasks)
        parallel = {"sleep": self._workers, "ignore-term": self._workers}
        cost_ms = max(
            task.duration_ms / parallel.get(task.kind, 1) + _FORK_MS * (task.kind in _FORKING) for task in tasks
        )
        # An option may well mean a fresh process for each task.
        cost_ms += gap_ms + (_FORK_MS if self._optioned else 0)
        return int(min(_BATCH_BYTES / max(size, 1), _BATCH_MS / max(cost_ms, 1e-6)))

    def pause(self) -> list[Step]:
        duration_ms = self._dice.scaled(self._load.pause, 1) if self._dice.chance(30) else self._load.pause.low
        return [Pause(duration_ms)] if duration_ms else []

    def collect(self) -> Collect:
        ways: list[Any] = [how for how in ("result-timeout", "wait", "as-completed") if self.wants(how)]
        return Collect(self._dice.pick(ways or ["result"]))

    def steps(self, batches: list[Submit]) -> list[Step]:
        dice = self._dice
        steps: list[Step] = []
        for batch in batches:
            steps += [batch, *self.pause()]
            if batch.via == "submit" and self.wants("cancel"):
                steps.append(Cancel(dice.pick([1, 2, batch.count])))
            elif batch.via == "submit" and self.wants("stop", 30):
                steps.append(Cancel(dice.between(1, 3), running=True))
            steps += self.changes() if dice.chance(70) else []
            if dice.chance(40):
                steps += [self.collect(), *self.pause()]
        return steps

    def flood(self) -> list[Step]:
        """Keeps the pool's channels full, one way or both, and gives the traffic a moment to begin."""
        dice, payload, tasks = self._dice, self._load.payload, self._load.tasks
        count = max(tasks.low, min(tasks.high, 6 * self._workers))
        size = max(payload.low, min(payload.high, _BATCH_BYTES // count, 2**20))
        # Results most often, since a pool that shuts down can stop sending, and cannot stop its workers from it.
        sizes = dice.pick([(payload.low, size), (payload.low, size), (size, payload.low), (size, size)])
        wait_ms = min(dice.between(0, 8), self._load.pause.high)
        return [Submit(count, (Task("return", 0, *sizes),)), *([Pause(wait_ms)] if wait_ms else [])]

    def changes(self) -> list[Step]:
        """Calls that change the set of workers."""
        dice = self._dice
        steps: list[Step] = []
        if self.wants("resize", 50):
            steps.append(Resize(min(max(1, self._workers + dice.pick([-2, -1, 1, 2])), MAX_WORKERS)))
        if self.wants("reload"):
            # Either once or twice, or a burst that is faster than the pool can follow.
            steps.append(Reload(dice.between(1, 2) if dice.keep() else max(3, _BURST_FORKS // self._workers)))
        return steps

    def endless(self, kinds: list[Any]) -> Submit:
        return Submit(self._dice.between(1, min(self._workers, 4)), (Task(self._dice.pick(kinds)),))
