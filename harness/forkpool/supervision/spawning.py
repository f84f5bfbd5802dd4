"""Starting the keeper as a fresh interpreter, for a pool whose `mp_context` says not to fork the owner.

`multiprocessing` does the starting, so `__main__`, queues and locks arrive as its users expect. Workers are then
forked from the keeper, as from a fork server.
"""

from __future__ import annotations

import os
import socket
import sys
from typing import Any

from forkpool.kernel import linux
from forkpool.kernel.events import EventPipe
from forkpool.supervision import keeper


class _Descriptor:
    def __init__(self, number: int) -> None:
        self._number = number

    def __reduce__(self) -> tuple[Any, ...]:
        return _receive, (sys.modules["multiprocessing.reduction"].DupFd(self._number),)


def _receive(duplicate: Any) -> int:
    number: int = duplicate.detach()
    os.set_inheritable(number, False)
    return number


def spawn_keeper(commands: socket.socket, pipe: EventPipe, main: keeper.ChildMain) -> int:
    import multiprocessing

    arguments = (os.getpid(), _Descriptor(commands.fileno()), _Descriptor(pipe.writer), main)
    process: Any = multiprocessing.get_context("spawn").Process(target=_become_keeper, args=arguments)
    process.start()
    sys.modules["multiprocessing.process"]._children.discard(process)  # it is ours to wait for
    process._popen.close()
    return int(process.pid)


def _become_keeper(owner: int, commands: int, writer: int, main: keeper.ChildMain) -> None:
    mask = linux.signal_mask()
    linux.set_signal_mask(linux.ALL_SIGNALS)
    keeper.flush_output()
    keeper.run_and_exit(keeper.Keeper(owner, socket.socket(fileno=commands), EventPipe(writer), mask, main).run)
