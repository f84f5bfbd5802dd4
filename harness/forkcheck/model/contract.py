"""What a pool declares: what is legitimate for it, and which uses it offers."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta

from forkcheck.model.codec import Data, Value
from forkcheck.model.errors import UsageError
from forkcheck.model.operations import Operation
from forkcheck.model.units import Seconds

Count = Annotated[int, Meta(ge=0)]

Use = Literal[
    "map", "imap", "imap-unordered", "chunks",
    "lazy-input", "blocking-input", "raising-input", "feedback-input",
    "half-read-map", "unread-map", "map-timeout", "buffered-map", "timed-map",
    "cancel", "stop", "task-timeout", "result-timeout", "wait", "as-completed", "uncollected",
    "callback", "raising-callback", "stalling-callback", "callback-submits", "callback-cancels", "callback-shuts-down",
    "threads", "other-thread", "late-submit", "in-handler", "at-exit", "busy-thread", "two-pools",
    "initializer", "nested", "nested-kept", "fork", "resize", "reload",
    "shutdown-nowait", "shutdown-cancel", "shutdown-kill", "shutdown-twice", "kill-stubborn",
    "with-block", "with-kill", "drop",
]  # fmt: skip
"""A use of a pool beyond open, submit, result and a waiting shutdown. Plans draw only those that it offers."""


class Contract(Value, frozen=True):
    """Tunes what is legitimate. Nothing here turns a check off. docs/pools.md explains each key."""

    helpers: Count = 0
    helper_commands: tuple[str, ...] = ()
    overlap: Count | Literal["workers"] = 0
    worker_death: Literal["fails-task", "breaks-pool", "either"] = "either"
    tasks_per_death: Count = 1
    delivery: Literal["once", "at-least-once"] = "once"
    may_lose: tuple[Operation, ...] = ()
    master_exits: bool = False
    survives_helper_death: bool = False
    ends_task_children: bool = False
    retries: Count | str = 0
    respawn_limit: Count = 50
    zombie_grace: Seconds = Seconds(2)
    orphan_grace: Seconds = Seconds(2)
    patience: Seconds = Seconds(5)

    def __post_init__(self) -> None:
        for pattern in self.helper_commands:
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"helper_commands: {pattern!r} is not a regular expression: {error}") from None

    def retries_under(self, options: dict[str, Any]) -> int:
        """`retries` is a number, or the name of the pool's option that holds it."""
        retries = self.retries if isinstance(self.retries, int) else options.get(self.retries) or 0
        if not isinstance(retries, int):
            raise UsageError(f"option {self.retries}={retries} is no number of retries: give the contract one")
        return retries

    @property
    def loses_per_death(self) -> int:
        """How many tasks may go without any outcome."""
        return self.tasks_per_death if self.delivery == "once" else 0

    def most_alive(self, workers: int) -> int:
        return workers + (workers if self.overlap == "workers" else self.overlap)


class Traits(Value, frozen=True):
    """What a search must know of a service. `rounds` is how many events one run has."""

    operations: tuple[Operation, ...]
    runs_python: bool
    has_idle_workers: bool
    rounds: int
    workers_watch_master: bool = False


class Subject(Data):
    """The pool under test, as its adapter describes it inside the interpreter under test."""

    pool: str
    interpreter: str
    version: str = ""
    contract: dict[str, Any] = {}
    options: dict[str, list[Any]] = {}
    quick_options: dict[str, Any] = {}
    conflicts: list[list[str]] = []
    offers: list[Use] = []
    fewest_workers: int = 1
    sampled: bool = False
    is_factory: bool = False
    """Whether it is a callable that makes a pool, and no adapter."""
    traits: Traits | None = None
    settings: dict[str, str] = {}
    """Which of the user's own settings were taken and which were not, as notes for the report."""

    @property
    def title(self) -> str:
        return f"{self.pool} {self.edition}".strip()

    @property
    def edition(self) -> str:
        return " ".join(filter(None, [self.version, self.interpreter and f"on {self.interpreter}"]))
