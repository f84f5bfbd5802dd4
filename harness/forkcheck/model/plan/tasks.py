"""What a task does, and how it is described and simplified."""

from typing import Annotated, Literal, get_args

from msgspec import Meta

from forkcheck.model.codec import Value
from forkcheck.model.dice import MILLISECONDS, SIZES, Dice
from forkcheck.model.faults import Duration
from forkcheck.model.units import size_text

MAX_PAYLOAD = 256 * 2**20

Size = Annotated[int, Meta(ge=0, le=MAX_PAYLOAD)]

Crash = Literal["sigkill", "sigsegv", "abort", "os-exit", "sys-exit", "base-exception"]
Poison = Literal[
    "unpicklable-argument", "unloadable-argument",
    "unpicklable-result", "unloadable-result",
    "unpicklable-exception", "unloadable-exception",
]  # fmt: skip
Work = Literal[
    "return", "sleep", "burn", "raise", "slow-pickle", "ignore-term",
    "subprocess", "daemon", "fork", "forked-daemon", "nested", "nested-kept",
]  # fmt: skip
PickleError = Literal["AttributeError", "TypeError", "PicklingError", "RuntimeError"]
"""As pickle raises for a local function, a thread's lock, a lambda and a lock of multiprocessing."""
Endless = Literal["block", "stubborn", "failing-cleanup"]
TaskKind = Literal[Work, Crash, Poison, Endless, "log"]

CRASHES = frozenset(get_args(Crash))
POISONS = frozenset(get_args(Poison))
ENDLESS = frozenset(get_args(Endless))

PIPE_BYTES = 65536
_DEEDS = {
    "sleep": "sleeps {ms} ms",
    "burn": "burns {ms} ms of CPU",
    "raise": "raises",
    "subprocess": "runs a subprocess for {ms} ms",
    "daemon": "leaves a daemon",
    "fork": "forks a child that lives for {ms} ms",
    "forked-daemon": "leaves a fork of its worker running",
    "nested": "runs a pool of its own",
    "nested-kept": "uses a pool of its own that stays open",
    "slow-pickle": "has values that take {ms} ms to pickle",
    "ignore-term": "ignores SIGTERM for {ms} ms",
    "sigkill": "kills its worker with SIGKILL",
    "sigsegv": "crashes with SIGSEGV",
    "abort": "calls abort()",
    "os-exit": "calls os._exit()",
    "sys-exit": "calls sys.exit()",
    "base-exception": "raises a BaseException",
    "log": "writes a long line to its log",
    "block": "never returns",
    "stubborn": "ignores SIGTERM and never returns",
    "failing-cleanup": "waits until it is interrupted, and then raises in its finally block",
}


class Task(Value, frozen=True):
    """A crashing task crashes on its first start only, unless `always`. An unpicklable value raises `error`."""

    kind: TaskKind = "return"
    duration_ms: Duration = 0
    argument_bytes: Size = 0
    result_bytes: Size = 0
    always: bool = False
    error: PickleError = "AttributeError"

    def describe(self) -> str:
        trouble, _, part = self.kind.partition("-")
        parts = [f"takes {size_text(self.argument_bytes)}"] if self.argument_bytes else []
        if self.kind in POISONS:
            how = f"pickled ({self.error})" if trouble == "unpicklable" else "unpickled"
            parts.append(f"has {'a' if part == 'result' else 'an'} {part} that cannot be {how}")
        elif self.kind != "return":
            parts.append(_DEEDS[self.kind].format(ms=self.duration_ms) + (" every time" if self.always else ""))
        if self.result_bytes:
            parts.append(f"returns {size_text(self.result_bytes)}")
        return " and ".join(parts) or "returns at once"

    def simplified(self, dice: Dice) -> Task:
        kind: TaskKind = dice.keep_or(self.kind, "return")
        duration_ms = dice.at_most(self.duration_ms, MILLISECONDS)
        sizes = dice.at_most(self.argument_bytes, SIZES), dice.at_most(self.result_bytes, SIZES)
        always, error = dice.keep_or(self.always, False), dice.keep_or(self.error, Task().error)
        return Task("return", 0, *sizes) if kind == "return" else Task(kind, duration_ms, *sizes, always, error)
