"""A plan: one concrete run, as the owner's calls in order and the faults anchored to them."""

from bisect import bisect_right
from itertools import accumulate
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta

from forkcheck.model.codec import Value
from forkcheck.model.faults import HARMLESS, Duration, Fault, Signal
from forkcheck.model.program import Program
from forkcheck.model.units import SignalName

FEWEST_LIVES = 3
"""How many lives of a pool it takes to tell a leak from a warm-up."""

MAX_WORKERS = 256
MAX_TASKS = 1_000_000
MAX_PAYLOAD = 256 * 2**20

Workers = Annotated[int, Meta(ge=1, le=MAX_WORKERS)]
Size = Annotated[int, Meta(ge=0, le=MAX_PAYLOAD)]
Positive = Annotated[int, Meta(ge=1, le=MAX_TASKS)]

Crash = Literal["sigkill", "sigsegv", "abort", "os-exit", "sys-exit", "base-exception"]
Poison = Literal[
    "unpicklable-argument", "unloadable-argument",
    "unpicklable-result", "unloadable-result",
    "unpicklable-exception", "unloadable-exception",
]  # fmt: skip
Work = Literal["return", "sleep", "burn", "raise", "subprocess", "daemon", "nested", "slow-pickle", "ignore-term"]
PickleError = Literal["AttributeError", "TypeError", "PicklingError", "RuntimeError"]
"""As pickle raises for a local function, a thread's lock, a lambda and a lock of multiprocessing."""
Endless = Literal["block", "stubborn"]
TaskKind = Literal[Work, Crash, Poison, Endless]
Initializer = Literal["none", "quick", "slow", "raises", "dies"]

CRASHES = frozenset(get_args(Crash))
POISONS = frozenset(get_args(Poison))
ENDLESS = frozenset(get_args(Endless))


class Task(Value, frozen=True):
    """A crashing task crashes on its first start only, unless `always`. An unpicklable value raises `error`."""

    kind: TaskKind = "return"
    duration_ms: Duration = 0
    argument_bytes: Size = 0
    result_bytes: Size = 0
    always: bool = False
    error: PickleError = "AttributeError"


class Call(Value, frozen=True, tag_field="call", tag=str.lower):
    pass


class Open(Call, frozen=True):
    pass


class Submit(Call, frozen=True):
    """`count` tasks, taken in turn from `tasks`. A map is read to its end within the step."""

    count: Positive = 1
    tasks: Annotated[tuple[Task, ...], Meta(min_length=1)] = (Task(),)
    via: Literal["submit", "map", "imap", "imap-unordered"] = "submit"
    chunk: Positive | None = None
    threads: Annotated[int, Meta(ge=1, le=64)] = 1
    gap_ms: Duration = 0
    callback: Literal["none", "quick", "slow", "raises"] = "none"
    timeout_ms: Duration | None = None

    @property
    def kinds(self) -> set[str]:
        return {task.kind for task in self.tasks[: self.count]}


class Flow(Submit, frozen=True):
    """The tasks of a load experiment: `rate` a second whatever the pool does, or else at most `window` at a time.

    None arrives after `duration_ms`. With `job` (file.py:function) and `inputs` (file.py:items), each task is the
    user's function on `items` of the inputs, of which an evenly spread `sample` is used.
    """

    rate: Annotated[float, Meta(gt=0)] | None = None
    window: Positive | None = None
    job: str | None = None
    inputs: str | None = None
    duration_ms: Annotated[int, Meta(ge=1, le=3_600_000)] | None = None
    items: Annotated[int, Meta(ge=1)] = 1
    sample: Annotated[int, Meta(ge=1)] | None = None


class Resize(Call, frozen=True):
    workers: Workers


class Reload(Call, frozen=True):
    """Ask `times` over, a millisecond apart, for a new set of workers. Each old set may overlap the new."""

    times: Annotated[int, Meta(ge=1, le=100)] = 1


class Pause(Call, frozen=True):
    duration_ms: Duration


class Cancel(Call, frozen=True):
    """Cancel every `stride`-th uncollected task, from the newest back. `running` stops those that have started too."""

    stride: Positive = 1
    running: bool = False


class Collect(Call, frozen=True):
    """Take the outcome of every task so far."""

    how: Literal["result", "result-timeout", "wait", "as-completed"] = "result"


class Settle(Call, frozen=True):
    """Make no call until the faults so far are over and the dead are reaped. Faults that are still armed lapse."""


class Meet(Call, frozen=True):
    """Collect, then submit N tasks that wait for each other."""


class Shutdown(Call, frozen=True):
    mode: Literal["wait", "nowait", "cancel", "kill"] = "wait"

    @property
    def waits(self) -> bool:
        return self.mode in ("wait", "cancel")


class Exit(Call, frozen=True):
    how: Literal["return", "exception"] = "return"


Step = Open | Submit | Flow | Resize | Reload | Pause | Cancel | Collect | Settle | Meet | Shutdown | Exit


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

    def __post_init__(self) -> None:
        """Refuse a plan that misuses the pool, since any failure of it would be a false alarm."""
        calls = [type(step) for step in self.steps]
        if calls[:1] != [Open] or calls[-1] is not Exit or calls.count(Open) + calls.count(Exit) != 2:
            raise ValueError("the steps must begin with the only open and end with the only exit")
        if Shutdown in calls and {Submit, Flow, Meet, Resize, Reload} & set(calls[calls.index(Shutdown) :]):
            raise ValueError("a pool cannot be given work after its shutdown")
        if self.lives > 1 and not next((step.waits for step in self.steps if isinstance(step, Shutdown)), False):
            raise ValueError("each of several lives needs a shutdown that waits")
        if self.program and len(self.steps) != 2:
            raise ValueError("a watched program has no steps but open and exit")
        if self.task_count > MAX_TASKS:
            raise ValueError(f"a plan holds at most {MAX_TASKS} tasks")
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
        has_task = self.program or (isinstance(step, Submit) and anchor.index < step.count)
        if anchor.event.startswith("task") and not has_task:
            raise ValueError(f"a fault is anchored to task {anchor.index} of step {anchor.step}, which the plan lacks")

    def _is_ended(self, position: int, batch: Submit) -> bool:
        if batch.timeout_ms is not None:
            return True
        following = next(step for step in self.steps[position + 1 :] if not isinstance(step, Pause))
        stopped = following in (Cancel(running=True), Shutdown("kill")) and batch.via == "submit"
        return batch.count <= self.workers and (stopped or any(self._kills_owner(f, position) for f in self.faults))

    def _kills_owner(self, fault: Fault, position: int) -> bool:
        return (
            isinstance(fault.action, Signal)
            and fault.action.signal in {"SIGKILL", "SIGTERM"} - set(self.handlers)
            and (fault.target, fault.point) == ("owner", None)
            and (fault.anchor.event, fault.anchor.step) == ("task-start", position)
        )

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
        if self.program:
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
        reloads = sum(step.times for step in self.steps[: position + 1] if isinstance(step, Reload))
        return max(map(self.size_at, range(position + 1))) * (1 + reloads)

    @property
    def room(self) -> int:
        return self.room_at(len(self.steps) - 1)

    def ends_owner(self, fault: Fault) -> bool:
        return fault.victim == "owner" and not HARMLESS.union(self.handlers).issuperset(fault.signals)

    @property
    def batches(self) -> list[Submit]:
        return [step for step in self.steps if isinstance(step, Submit)]

    @property
    def dooms_newborns(self) -> bool:
        """Whether workers are made to die as they start."""
        return self.initializer in ("raises", "dies") or any(fault.kind == "stillbirth" for fault in self.faults)

    @property
    def longest_wait_ms(self) -> int:
        """The longest time for which the plan itself may make no progress."""
        pauses = [step.duration_ms for step in self.steps if isinstance(step, Pause)]
        tasks = [task.duration_ms for batch in self.batches for task in batch.tasks]
        return max([0, *pauses, *tasks, *(batch.gap_ms + (batch.timeout_ms or 0) for batch in self.batches)])
