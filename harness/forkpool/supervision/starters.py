"""How a keeper and its children come to be. Here by fork; `fresh_start` has the other start methods."""

from __future__ import annotations

import os
from functools import partial
from typing import Any, Callable, NamedTuple, Protocol

from forkpool.kernel import linux, parcels
from forkpool.kernel.events import EventPipe
from forkpool.kernel.retries import with_retries
from forkpool.supervision import as_process
from forkpool.supervision.child import Child, ChildMain, flush_output, reseed, run_and_exit, share_tracker_with_forks
from forkpool.supervision.keeper import Charter, Keeper


class StartedKeeper(NamedTuple):
    pid: int
    status: int | None = None  # a descriptor from which to read its exit code, if it is not our own child


KeeperStart = Callable[[parcels.Socket, int, EventPipe], StartedKeeper]
"""Takes our end of the command socket, the keeper's end, and the event pipe."""


class Launch(NamedTuple):
    """What one worker is started with."""

    process: Any  # the owner's copy of the worker's `current_process()`
    role: int
    descriptors: list[int]  # for the child; the caller closes them


class Starter(Protocol):
    """One start method, for the workers of one pool."""

    def start_keeper(self, ours: parcels.Socket, theirs: int, pipe: EventPipe) -> StartedKeeper: ...

    def expect(self, workers: int) -> None: ...

    def launch(self) -> Launch: ...

    def close(self) -> None: ...


def fork_keeper(
    prepare: Callable[[], ChildMain], isolated: bool, ours: parcels.Socket, theirs: int, pipe: EventPipe
) -> StartedKeeper:
    charter, mask = Charter(os.getpid(), prepare, isolated), linux.signal_mask()

    def become_keeper() -> int:
        ours.close()
        return Keeper(charter, parcels.adopt(theirs), pipe, mask).run()

    def fork() -> int:
        try:
            linux.set_signal_mask(linux.ALL_SIGNALS)  # no handler of the owner's may run in the keeper
            share_tracker_with_forks(True)
            return os.fork() or run_and_exit(become_keeper)
        finally:
            share_tracker_with_forks(False)
            linux.set_signal_mask(mask)

    flush_output()  # or each worker would print it again
    return StartedKeeper(with_retries(fork))


class ForkStarter:
    """Every worker is a copy of the owner as it was when the keeper started."""

    def __init__(self, context: Any, main: ChildMain, isolated: bool) -> None:
        self._context = context
        self._first = context.Process()  # the keeper has a copy, which each worker makes its own
        self.start_keeper: Any = partial(fork_keeper, partial(_prepare, self._first, main), isolated)

    def expect(self, workers: int) -> None:
        """They will be copies of the keeper all the same."""

    def launch(self) -> Launch:
        process, self._first = self._first or self._context.Process(), None
        return Launch(process, process._identity[-1], [])

    def close(self) -> None:
        self.start_keeper = None


def _prepare(process: Any, main: ChildMain) -> ChildMain:
    as_process.forget_exit_hooks()
    stdin = as_process.detach_stdin()
    *ancestry, first = process._identity
    stem = process.name.removesuffix(str(first))

    def work(child: Child) -> int:
        process._name, process._identity = f"{stem}{child.role}", (*ancestry, child.role)
        reseed()
        status = as_process.run_as(process, main, child, stdin)
        as_process.run_exit_hooks()
        return status

    return work
