"""A child of the keeper, from the inside: what it knows, and what every kind of child does at its start and end."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import sys
from typing import Any, Callable, NoReturn

from forkpool.kernel import events, linux


class Child:
    def __init__(
        self, keeper: int, pipe: events.EventPipe, seat: int, role: int, descriptors: list[int], mask: bytes
    ) -> None:
        self.keeper = keeper
        self.pipe = pipe
        self.seat = seat
        self.role = role
        self.descriptors = descriptors
        self._mask = mask

    def die_with_keeper(self) -> None:
        linux.signal_on_parent_death(_signal.SIGKILL)
        if os.getppid() != self.keeper:
            os._exit(1)

    def accept_signals(self) -> None:
        """A child is born with every signal blocked. This blocks only what the owner did."""
        linux.set_signal_mask(self._mask)

    def announce(self, kind: int) -> None:
        self.tell(kind, os.getpid())

    def tell(self, kind: int, value: int = 0) -> None:
        try:
            self.pipe.send(kind, self.seat, value)
        except BrokenPipeError:
            # The owner has died, and a traceback would only mislead.
            os._exit(1)


ChildMain = Callable[[Child], int]


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        try:  # noqa: SIM105 - `suppress` is slow just after a fork
            stream.flush()
        except Exception:
            pass


def run_and_exit(main: Callable[..., int], *arguments: Any) -> NoReturn:
    """Run the body of a forked process, which must never return into the code that forked it."""
    status = 1
    try:
        status = main(*arguments)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        flush_output()
    finally:
        os._exit(status)


def reseed() -> None:
    """After a fork. Python does this for `random`, and without it every child would draw the same numbers."""
    if (generator := sys.modules.get("numpy.random")) and hasattr(generator, "seed"):
        generator.seed()


def share_tracker_with_forks(shared: bool) -> None:
    """Newer Pythons cut a fork off from the resource tracker, unless this thread says that it is a managed one."""
    if intent := getattr(sys.modules.get("multiprocessing.resource_tracker"), "_fork_intent", None):
        intent.preserve_fd = shared
