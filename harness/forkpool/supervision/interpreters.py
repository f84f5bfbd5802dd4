"""Running a function in a new interpreter, or in a child of the fork server, with nothing of the program imported.

Both go through `multiprocessing`'s own entry point, so interpreter flags, `set_executable`, frozen programs and the
server's preloaded modules apply. That entry point reads two pickles from a pipe: settings, and an object to run.
"""

from __future__ import annotations

import fcntl
import os
import pickle
from multiprocessing import forkserver, spawn, util
from typing import Callable, NoReturn

_PIPE_BYTES = 4096  # what any pipe holds
_F_SETPIPE_SZ = 1031

Body = Callable[[], int]


class _Entry:
    def __init__(self, body: Body) -> None:
        self._body = body

    def _bootstrap(self, parent_sentinel: int) -> int:
        os.close(parent_sentinel)
        return self._body()


def _instruct(writer: int, search_path: list[str], body: Body) -> None:
    with open(writer, "wb") as pipe:
        pickles = pickle.dumps({"sys_path": search_path}) + pickle.dumps(_Entry(body))
        if len(pickles) > _PIPE_BYTES:  # it may have no reader yet
            fcntl.fcntl(writer, _F_SETPIPE_SZ, len(pickles))
        pipe.write(pickles)


def start_interpreter(search_path: list[str], body: Body, descriptors: list[int]) -> int:
    """Returns the pid of a child, in which the descriptors have the same numbers."""
    reader, writer = os.pipe()
    try:
        _instruct(writer, search_path, body)
        command = spawn.get_command_line(pipe_handle=reader)
        return util.spawnv_passfds(spawn.get_executable(), command, [reader, *descriptors])  # type: ignore[arg-type]
    finally:
        os.close(reader)


def become_interpreter(search_path: list[str], body: Body, descriptors: list[int], tracker: int) -> NoReturn:
    reader, writer = os.pipe()
    _instruct(writer, search_path, body)
    for descriptor in (reader, tracker, *descriptors):
        os.set_inheritable(descriptor, True)
    os.execv(spawn.get_executable(), spawn.get_command_line(tracker_fd=tracker, pipe_handle=reader))


def start_from_server(search_path: list[str], body: Body, descriptors: list[int]) -> tuple[int, int]:
    """Returns the pid, and the descriptor on which the server tells the exit code.

    The new process finds its descriptors with `forkserver.get_inherited_fds`.
    """
    status, writer = forkserver.connect_to_new_process(descriptors)
    try:
        _instruct(writer, search_path, body)
        return forkserver.read_signed(status), status
    except BaseException:
        os.close(status)
        raise
