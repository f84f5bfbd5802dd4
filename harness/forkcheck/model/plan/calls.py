"""The calls that a plan makes on a pool. `search.loads` draws them, and `driver.owner` makes them."""

from collections.abc import Set
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args

from msgspec import Meta
from msgspec.structs import fields, replace

from forkcheck.model.codec import Value
from forkcheck.model.contract import Use
from forkcheck.model.dice import MILLISECONDS, Dice
from forkcheck.model.faults import Duration
from forkcheck.model.operations import DEEDS, Operation
from forkcheck.model.plan.tasks import CRASHES, PIPE_BYTES, Task
from forkcheck.model.units import counted

if TYPE_CHECKING:
    from forkcheck.model.plan.plan import Plan

MAX_WORKERS = 256
MAX_TASKS = 1_000_000

Workers = Annotated[int, Meta(ge=1, le=MAX_WORKERS)]
Positive = Annotated[int, Meta(ge=1, le=MAX_TASKS)]


Caller = Literal["main", "thread", "background", "callback", "handler", "atexit"]
"""Who makes a call. The main thread waits for any other, but in the `background` only until after the shutdown.

From a call that is made by `atexit` on, all are made in that hook.
"""
CALLERS: dict[Caller, str] = {
    "thread": "in a thread that then ends",
    "background": "in a thread that goes on during the shutdown",
    "callback": "in the next callback",
    "handler": "in a signal handler",
    "atexit": "in an atexit hook, as is all that follows",
}
_MANNERS: dict[tuple[str, object], str] = {
    ("by", "thread"): "other-thread",
    ("by", "background"): "late-submit",
    ("by", "handler"): "in-handler",
    ("by", "atexit"): "at-exit",
    ("callback", "slow"): "slow-callback",
    ("callback", "stalling"): "stalling-callback",
    **{("input", manner): f"{manner}-input" for manner in ("lazy", "blocking", "raising", "feedback")},
    ("read", "first"): "half-read-map",
    ("read", "nothing"): "unread-map",
    ("read", "in-time"): "map-timeout",
    ("buffered", True): "buffered-map",
}
"""The feature that each value of a field stands for."""
_IN_CALLBACK = {"submit": "callback-submits", "cancel": "callback-cancels", "shutdown": "callback-shuts-down"}


class Call(Value, frozen=True, kw_only=True, tag_field="call", tag=str.lower):
    by: Caller = "main"

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @property
    def uses(self) -> set[str]:
        """The features that are particular to this kind of call."""
        return {self.name}.intersection(get_args(Use))

    @property
    def manners(self) -> dict[str, str]:
        """The feature of each field that has one."""
        named = {field: name for (field, value), name in _MANNERS.items() if getattr(self, field, None) == value}
        return named | ({"by": _IN_CALLBACK[self.name]} if self.by == "callback" else {})

    @property
    def features(self) -> set[str]:
        """What it uses of a pool, under the names that scenarios and adapters give."""
        return self.uses.union(self.manners.values())

    def __post_init__(self) -> None:
        if self.by == "callback" and self.name not in _IN_CALLBACK:
            raise ValueError("a callback can only submit, cancel or shut down")

    def describe(self, plan: Plan, position: int) -> str:
        """In the words of someone who uses a pool."""
        raise NotImplementedError

    def simplified(self, dice: Dice) -> Self:
        """The largest choices leave it as it is."""
        return dice.keep_or(self, type(self)())

    def without(self, unwanted: Set[str]) -> Self:
        """With the default in each field whose manner is unwanted."""
        gone = {field for field, name in self.manners.items() if name in unwanted}
        return replace(self, **{field.name: field.default for field in fields(self) if field.name in gone})


class Open(Call, frozen=True):
    def describe(self, plan: Plan, position: int) -> str:
        ways = {"quick": "returns at once", "slow": "is slow", "raises": "raises", "dies": "calls os._exit()"}
        settings = [f"{name}={value}" for name, value in plan.options.items()]
        settings += [f"an initializer that {ways[plan.initializer]}"] if plan.initializer != "none" else []
        return f"start {counted(plan.workers, 'worker')}" + (f" with {', '.join(settings)}" if settings else "")


class Submit(Call, frozen=True):
    """`count` tasks, taken in turn from `tasks`. As much of a map as is `read` is read within the step."""

    count: Positive = 1
    tasks: Annotated[tuple[Task, ...], Meta(min_length=1)] = (Task(),)
    via: Literal["submit", "map", "imap", "imap-unordered"] = "submit"
    chunk: Positive | None = None
    threads: Annotated[int, Meta(ge=1, le=64)] = 1
    gap_ms: Duration = 0
    callback: Literal["none", "quick", "slow", "raises", "stalling"] = "none"
    timeout_ms: Duration | None = None
    input: Literal["list", "lazy", "blocking", "raising", "feedback"] = "list"
    read: Literal["all", "first", "nothing", "in-time"] = "all"
    buffered: bool = False

    @property
    def kinds(self) -> set[str]:
        return {task.kind for task in self.tasks[: self.count]}

    @property
    def uses(self) -> set[str]:
        used = {
            self.via: self.via != "submit",
            "chunks": self.chunk is not None,
            "threads": self.threads > 1,
            "callback": self.callback != "none",
            "raising-callback": self.callback == "raises",
            "task-timeout": self.timeout_ms is not None,
            "timed-map": self.timeout_ms is not None and self.via != "submit",
            "kill-stubborn": "stubborn" in self.kinds,
            "large-payload": any(max(task.argument_bytes, task.result_bytes) > PIPE_BYTES for task in self.tasks),
        }
        used |= {task.error: task.error != Task().error for task in self.tasks[: self.count]}
        return {name for name, present in used.items() if present} | self.kinds - CRASHES - {"stubborn"}

    def describe(self, plan: Plan, position: int) -> str:
        deeds = list(dict.fromkeys(task.describe() for task in self.tasks[: self.count]))
        which = " that" if self.count == 1 else ", each of which" if len(deeds) == 1 else ", which in turn:"
        manner = {
            f"in chunks of {self.chunk}": self.chunk,
            f"from {self.threads} threads": self.threads > 1,
            f"{self.gap_ms} ms apart": self.gap_ms,
            f"with a {self.callback.replace('raises', 'raising')} callback": self.callback != "none",
            "whose first call lasts as long as the submits go on": self.callback == "stalling",
            f"with a timeout of {self.timeout_ms} ms": self.timeout_ms is not None,
            "from a generator": self.input == "lazy",
            "from a generator that sleeps before the last": self.input == "blocking",
            "from a generator that raises in place of the last": self.input == "raising",
            "from a generator that waits for the first result": self.input == "feedback",
            "with buffersize=2": self.buffered,
            "with timeout=0.002": self.read == "in-time",
            "and drop the map after its first result": self.read == "first",
            "and never read the map": self.read == "nothing",
        }
        verb = "submit" if self.via == "submit" else f"{self.via.replace('-', '_')}() over"
        what = f"{verb} {counted(self.count, 'task')}{which} {'; '.join(deeds)}"
        return ", ".join([what, *(text for text, present in manner.items() if present)])

    def simplified(self, dice: Dice) -> Self:
        count = dice.at_most(self.count)
        kept = [len(self.tasks) == 1 or dice.keep() for _ in self.tasks]
        tasks = [task.simplified(dice) for task in self.tasks]
        via, chunk = dice.keep_or(self.via, "submit"), dice.keep_or(self.chunk, None)
        manners = {name for name in self.manners.values() if not dice.keep()}
        of_maps: dict[str, Any] = {"input": "list", "read": "all", "buffered": False} if via == "submit" else {}
        return replace(
            self.without(manners),
            **of_maps,
            count=count,
            tasks=tuple(task for task, keep in zip(tasks, kept, strict=True) if keep)[:count] or (Task(),),
            via=via,
            chunk=None if via == "submit" else chunk,
            threads=dice.at_most(self.threads),
            gap_ms=dice.keep_or(self.gap_ms, 0),
            callback=dice.keep_or(self.callback, "none"),
            timeout_ms=dice.keep_or(self.timeout_ms, None),
        )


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

    def describe(self, plan: Plan, position: int) -> str:
        what = f"tasks, each of which {self.tasks[0].describe()}"
        if self.job:
            what = f"{self.job} over {self.inputs}, {counted(self.items, 'input')} to a task"
        pace = f"{self.rate:g} a second" if self.rate else f"{self.window or self.count} at a time"
        return f"submit {what}, {pace}" + (f", for {self.duration_ms:,} ms" if self.duration_ms else "")

    def simplified(self, dice: Dice) -> Self:
        return self


class Resize(Call, frozen=True):
    workers: Workers

    def describe(self, plan: Plan, position: int) -> str:
        return f"resize to {counted(self.workers, 'worker')}"

    def simplified(self, dice: Dice) -> Self:
        return replace(self, workers=dice.at_most(self.workers))


class Reload(Call, frozen=True):
    """Ask `times` over, a millisecond apart, for a new set of workers. Each old set may overlap the new."""

    times: Annotated[int, Meta(ge=1, le=100)] = 1

    def describe(self, plan: Plan, position: int) -> str:
        return "reload" + (f" {self.times} times, 1 ms apart" if self.times > 1 else "")

    def simplified(self, dice: Dice) -> Self:
        return replace(self, times=dice.at_most(self.times))


class Operate(Call, frozen=True):
    """Have something done to a service. The next steps go on meanwhile, until one takes a result."""

    what: Operation

    @property
    def uses(self) -> set[str]:
        return {self.what}

    def describe(self, plan: Plan, position: int) -> str:
        return DEEDS[self.what]

    def simplified(self, dice: Dice) -> Self:
        return self


class Pause(Call, frozen=True):
    duration_ms: Duration

    def describe(self, plan: Plan, position: int) -> str:
        return f"pause for {self.duration_ms} ms"

    def simplified(self, dice: Dice) -> Self:
        return replace(self, duration_ms=dice.at_most(self.duration_ms, MILLISECONDS[1:]))


class Cancel(Call, frozen=True):
    """Cancel every `stride`-th uncollected task, from the newest back. `running` stops those that have started too."""

    stride: Positive = 1
    running: bool = False

    @property
    def uses(self) -> set[str]:
        return {"stop" if self.running else "cancel"}

    def describe(self, plan: Plan, position: int) -> str:
        which = "the tasks" if self.stride == 1 else f"one task in {self.stride}"
        return f"{'stop' if self.running else 'cancel'} {which}, from the newest back"

    def simplified(self, dice: Dice) -> Self:
        return replace(self, stride=dice.keep_or(self.stride, 1), by=dice.keep_or(self.by, "main"))


class Collect(Call, frozen=True):
    """Take the outcome of every task so far."""

    how: Literal["result", "result-timeout", "wait", "as-completed", "uncollected"] = "result"

    @property
    def uses(self) -> set[str]:
        return set() if self.how == "result" else {self.how}

    def describe(self, plan: Plan, position: int) -> str:
        return {
            "result": "take the results",
            "result-timeout": "take the results, at first with a timeout",
            "wait": "wait() for the tasks",
            "as-completed": "take the results by as_completed()",
            "uncollected": "forget the tasks, and never take their results",
        }[self.how]

    def simplified(self, dice: Dice) -> Self:
        return replace(self, how=dice.keep_or(self.how, "result"), by=dice.keep_or(self.by, "main"))


class SecondPool(Call, frozen=True):
    """Start another pool of the first size and give it tasks.

    If it `stays`, it is used again and shut down only after the first one's shutdown, within that step.
    """

    stays: bool = False

    @property
    def uses(self) -> set[str]:
        return {"two-pools"}

    def describe(self, plan: Plan, position: int) -> str:
        ending = "use it again after the first one's shutdown" if self.stays else "shut it down"
        return f"start a second pool, give it {counted(plan.workers, 'task')}, and {ending}"


class BusyThread(Call, frozen=True):
    """Start a thread that has nothing to do with the pool."""

    does: Literal["logs", "prints", "imports"] = "logs"

    @property
    def uses(self) -> set[str]:
        return {"busy-thread"}

    def describe(self, plan: Plan, position: int) -> str:
        return f"start a thread that {self.does} all the time"


class Settle(Call, frozen=True):
    """Make no call until the faults so far are over and the dead are reaped. Faults that are still armed lapse."""

    def describe(self, plan: Plan, position: int) -> str:
        return "let the pool come to rest"


class Meet(Call, frozen=True):
    """Collect, then submit N tasks that wait for each other."""

    def describe(self, plan: Plan, position: int) -> str:
        size = plan.size_at(position)
        return f"run {size} tasks that wait for each other" if size > 1 else "run 1 more task"


class Shutdown(Call, frozen=True):
    """With `block`, the pool is entered as it opens, and this is the end of that `with` block."""

    mode: Literal["wait", "nowait", "cancel", "kill", "drop"] = "wait"
    block: bool = False

    def __post_init__(self) -> None:
        if self.by == "callback" and self.mode != "nowait":
            raise ValueError("a callback cannot wait for the pool that calls it")

    @property
    def waits(self) -> bool:
        return self.mode in ("wait", "cancel")

    @property
    def uses(self) -> set[str]:
        if self.block:
            return {"with-kill" if self.mode == "kill" else "with-block"}
        return {"wait": set(), "drop": {"drop"}}.get(self.mode, {f"shutdown-{self.mode}"})

    def describe(self, plan: Plan, position: int) -> str:
        if self.block:
            return "leave the pool's with block"
        return {
            "wait": "shut down and wait",
            "nowait": "shut down without waiting",
            "cancel": "shut down, cancel what is queued, and wait",
            "kill": "shut down by force",
            "drop": "drop the last reference to the pool",
        }[self.mode]

    def simplified(self, dice: Dice) -> Self:
        mode, block = dice.keep_or(self.mode, "wait"), dice.keep_or(self.block, False)
        by: Caller = dice.keep_or(self.by, "main")
        if mode != self.mode:
            return type(self)(by="main" if by == "callback" else by)
        return replace(self, block=block, by=by)


class Exit(Call, frozen=True):
    how: Literal["return", "exception"] = "return"

    @property
    def uses(self) -> set[str]:
        return set() if self.how == "return" else {self.how}

    def describe(self, plan: Plan, position: int) -> str:
        careless = "" if any(isinstance(step, Shutdown) for step in plan.steps) else " with no shutdown"
        return ("exit" if self.how == "return" else "exit by an exception") + careless


Step = (
    Open | Submit | Flow | Resize | Reload | Operate | Pause | Cancel | Collect | SecondPool | BusyThread
    | Settle | Meet | Shutdown | Exit
)  # fmt: skip
