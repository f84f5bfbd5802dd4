"""A command that is watched as it is, in place of a pool that the driver calls."""

import re
import shlex
from typing import Annotated

from msgspec import Meta

from forkcheck.model.codec import Value
from forkcheck.model.units import Seconds, SignalName

COMMAND = "command"
"""The name that stands for the pool when a program is watched."""


class Program(Value, frozen=True):
    """Its plan has two steps: open returns when it is ready, and exit is called when it is told to stop.

    `bounded` says that the plan's number of workers is a limit. `ready`, `setup`, `teardown`, `verify` and
    `load` are shell commands.
    """

    arguments: Annotated[tuple[str, ...], Meta(min_length=1)]
    folder: str = "."
    bounded: bool = False
    time: Seconds | None = None
    stop_signal: SignalName = SignalName("SIGTERM")
    stop_grace: Seconds = Seconds(10)
    ready: str | None = None
    setup: str | None = None
    teardown: str | None = None
    daemon: bool = False
    workers_match: str | None = None
    expect_exit: Annotated[int, Meta(ge=0, le=255)] = 0
    verify: str | None = None
    until_drained: bool = False
    load: str | None = None

    def __post_init__(self) -> None:
        try:
            re.compile(self.workers_match or "")
        except re.error as error:
            raise ValueError(f"workers_match: {self.workers_match!r} is not a regular expression: {error}") from None

    def describe(self, plan: object, position: int) -> str:
        """It stands in for both steps of its plan."""
        if position == 0:
            return f"run {shlex.join(self.arguments)}" + (", and follow its daemon" if self.daemon else "")
        if self.load and not self.time:
            return f"run the load {self.load}, and then send it {self.stop_signal}"
        if self.until_drained:
            return f"once its tasks are done, send it {self.stop_signal}"
        return f"after {self.time:g} s, send it {self.stop_signal}" if self.time else "exit"
