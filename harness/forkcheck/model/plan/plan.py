"""The plan itself: what makes one valid, and what follows from its steps."""

from bisect import bisect_right
from itertools import accumulate
from typing import Annotated, Any, Literal

from msgspec import Meta

from forkcheck.model.codec import Value
from forkcheck.model.faults import DOOMING, HARMLESS, Fault, Signal
from forkcheck.model.plan.calls import (
    CALLERS,
    MAX_TASKS,
    Cancel,
    Exit,
    Flow,
    Meet,
    Open,
    Operate,
    Pause,
    Reload,
    Resize,
    SecondPool,
    Shutdown,
    Step,
    Submit,
    Workers,
)
from forkcheck.model.plan.tasks import ENDLESS
from forkcheck.model.program import Program
from forkcheck.model.units import SignalName

FEWEST_LIVES = 3
"""How many lives of a pool it takes to tell a leak from a warm-up."""

Initializer = Literal["none", "quick", "slow", "raises", "dies"]
FAILING_INITIALIZERS = ("raises", "dies")


class Plan(Value, frozen=True):
    """With several `lives`, all steps but the last are repeated, and the pool is dropped and counted after each."""

    workers: Workers
    steps: tuple[Step, ...]
    faults: tuple[Fault, ...] = ()
    options: dict[str, Any] = {}
    initializer: Initializer = "none"
    handlers: tuple[SignalName, ...] = ()
    lives: Annotated[int, Meta(ge=1, le=100)] = 1
    program: Program | None = None
    quick_exit: bool = False
    """Whether an owner that is all that is left after its exit hooks skips the rest of the interpreter's exit."""

    def __post_init__(self) -> None:
        """Refuse a plan that misuses the pool, since any failure of it would be a false alarm."""
        calls = [type(step) for step in self.steps]
        if calls[:1] != [Open] or calls[-1] is not Exit or calls.count(Open) + calls.count(Exit) != 2:
            raise ValueError("the steps must begin with the only open and end with the only exit")
        if Shutdown in calls and {Submit, Flow, Meet, Resize, Reload} & set(calls[calls.index(Shutdown) :]):
            raise ValueError("a pool cannot be given work after its shutdown")
        if self.lives > 1 and not next((step.waits for step in self.steps if isinstance(step, Shutdown)), False):
            raise ValueError("each of several lives needs a shutdown that waits")
        ends = [step for step in self.steps if isinstance(step, Shutdown)]
        if any(step.mode == "drop" for step in ends[:-1]):
            raise ValueError("a pool cannot be shut down after it was dropped")
        hooked = next((calls[at:] for at, step in enumerate(self.steps) if step.by == "atexit"), None)
        if hooked and (Meet in hooked or Shutdown not in hooked or self.lives > 1):
            raise ValueError(
                "an atexit hook must shut the pool down, in its only life, and cannot count on its workers"
            )
        if self.open_ended and len(self.steps) != 2:
            raise ValueError("a watched program has no steps but open and exit")
        # A scenario's batches are bounded, and a plan may add a last one and some tasks that check on the pool.
        if self.task_count > 3 * MAX_TASKS:
            raise ValueError(f"a plan holds at most {3 * MAX_TASKS} tasks")
        for fault in self.faults:
            self._check_anchor(fault)
        for position, step in enumerate(self.steps):
            if isinstance(step, Submit) and step.kinds & ENDLESS and not self._is_ended(position, step):
                raise ValueError(
                    "a task that never returns needs a timeout, a stop, a forced shutdown or a killed owner"
                )

    def _check_anchor(self, fault: Fault) -> None:
        anchor = fault.anchor
        if anchor.step >= len(self.steps):
            raise ValueError(f"a fault is anchored to step {anchor.step}, which the plan lacks")
        step = self.steps[anchor.step]
        has_task = self.open_ended or (isinstance(step, Submit) and anchor.index < step.count)
        if anchor.event.startswith("task") and not has_task:
            raise ValueError(f"a fault is anchored to task {anchor.index} of step {anchor.step}, which the plan lacks")

    def _is_ended(self, position: int, batch: Submit) -> bool:
        if batch.timeout_ms is not None:
            return True
        following = next(step for step in self.steps[position + 1 :] if not isinstance(step, Pause))
        enders = (Cancel(running=True), Shutdown("kill"), Shutdown("kill", block=True))
        stopped = following in enders and batch.via == "submit"
        return batch.count <= self.workers and (stopped or any(self._kills_owner(f, position) for f in self.faults))

    def _kills_owner(self, fault: Fault, position: int) -> bool:
        return (
            isinstance(fault.action, Signal)
            and fault.action.signal in {"SIGKILL", "SIGTERM"} - set(self.handlers)
            and (fault.target, fault.point) == ("owner", None)
            and (fault.anchor.event, fault.anchor.step) == ("task-start", position)
        )

    @property
    def runs_users_code(self) -> bool:
        """Whether it has tasks other than ours, which may keep files and talk to the world."""
        return self.open_ended or any(isinstance(step, Flow) and step.job for step in self.steps)

    @property
    def open_ended(self) -> bool:
        """Whether its tasks, its workers and its length are up to the target, and show only as it runs."""
        return self.program is not None

    @property
    def seconds(self) -> float | None:
        """When an open-ended run is told to stop, if it is."""
        return self.program.time if self.program else None

    def describe(self, position: int) -> str:
        step = self.steps[position]
        return ", ".join(filter(None, [(self.program or step).describe(self, position), CALLERS.get(step.by)]))

    @property
    def first_tasks(self) -> list[int]:
        """For each step, the number of its first task in the first life; then the number of tasks in a life."""
        return [0, *accumulate(step.count if isinstance(step, Submit) else 0 for step in self.steps)]

    @property
    def task_count(self) -> int:
        """Meetings number their tasks from here on."""
        return self.first_tasks[-1] * self.lives

    def locate(self, task: int) -> tuple[int, int] | None:
        """The step that submits a task and its place there, unless it belongs to a meeting."""
        firsts = self.first_tasks
        if self.open_ended:
            return 0, task
        if task >= firsts[-1] * self.lives:
            return None
        step = bisect_right(firsts, task % firsts[-1]) - 1
        return step, task % firsts[-1] - firsts[step]

    def size_at(self, position: int) -> int:
        """How many workers the pool has been asked for by this step."""
        return [self.workers, *(step.workers for step in self.steps[: position + 1] if isinstance(step, Resize))][-1]

    def room_at(self, position: int) -> int:
        """How many workers it may have by then. Nothing says how soon a worker that is too many must leave."""
        most, reloads, others = self.workers, 0, 0
        for step in self.steps[: position + 1]:
            match step:
                case Resize():
                    most = max(most, step.workers)
                case Reload():
                    reloads += step.times
                case SecondPool():
                    others += 1
        return most * (1 + reloads) + others * self.workers

    @property
    def room(self) -> int:
        return self.room_at(len(self.steps) - 1)

    def ends_owner(self, fault: Fault) -> bool:
        return fault.victim == "owner" and not HARMLESS.union(self.handlers).issuperset(fault.signals)

    @property
    def batches(self) -> list[Submit]:
        return [step for step in self.steps if isinstance(step, Submit)]

    @property
    def operations(self) -> list[str]:
        return list(dict.fromkeys(step.what for step in self.steps if isinstance(step, Operate)))

    @property
    def dooms_newborns(self) -> bool:
        """Whether workers are made to die as they start."""
        return self.initializer in FAILING_INITIALIZERS or any(fault.kind in DOOMING for fault in self.faults)

    @property
    def longest_wait_ms(self) -> int:
        """The longest time for which the plan itself may make no progress."""
        pauses = [step.duration_ms for step in self.steps if isinstance(step, Pause)]
        tasks = [task.duration_ms for batch in self.batches for task in batch.tasks]
        return max([0, *pauses, *tasks, *(batch.gap_ms + (batch.timeout_ms or 0) for batch in self.batches)])
