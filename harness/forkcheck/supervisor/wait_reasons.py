"""What a waiting thread waits for, in words, and who could end the wait."""

import os
import stat
from collections.abc import Iterable
from functools import cache, cached_property

from forkcheck.cpython.locks import find_lock
from forkcheck.cpython.threads import Threads
from forkcheck.kernel import procfs, sockets, syscalls, waits
from forkcheck.kernel.waits import Awaited, Wait
from forkcheck.model.history import OWNER
from forkcheck.supervisor.run_state import RunState
from forkcheck.supervisor.tracking import Thread

_MOST_NAMED = 4


class WaitReasons:
    """One look at a run. It is given a live thread of each process, and the Python of those that have one."""

    def __init__(self, state: RunState, tids: dict[int, int], pythons: dict[int, Threads]) -> None:
        self._state = state
        self._tids = tids
        self._pythons = pythons
        self._lock_holder = cache(self._find_lock_holder)

    def of(self, thread: Thread, wait: Wait) -> tuple[str, str]:
        """Each part is empty if it is not known."""
        if wait.call in waits.FOR_CHILDREN:
            pid = wait.arguments[wait.call == "waitid"] & 0xFFFFFFFF
            child = [number for number, process in self._state.present.items() if process.pid == pid]
            return f"waits for {self._names(child) or 'a child'} to exit", ""
        if wait.call in waits.FUTEXES:
            return self._futex(thread, wait)
        if wait.call in waits.FILE_LOCKS:
            file, gates = procfs.file_behind(thread.tid, wait.descriptor), os.fstat(self._state.journal.descriptor)
            is_gate = file and os.path.samestat(file, gates)
            return "is in a task or a step that waits on purpose" if is_gate else "waits for a lock on a file", ""
        if wait.call in waits.READS | waits.WRITES:
            return self._channel(thread.tid, Awaited(wait.descriptor, wait.call in waits.WRITES))
        if wait.call in waits.EPOLLS or waits.descriptors_of(thread.tid, wait):
            return f"waits in {wait.call}() for input", ""
        if wait.call in waits.FOR_SIGNALS:
            return "waits for a signal", ""
        return "runs" if wait.call == "running" else "sleeps" if wait.call.endswith("sleep") else "", ""

    def _channel(self, tid: int, awaited: Awaited) -> tuple[str, str]:
        file, target = procfs.file_behind(tid, awaited.descriptor), procfs.target_of(tid, awaited.descriptor)
        verb = "writes to a full" if awaited.writing else "reads a"
        if file and stat.S_ISFIFO(file.st_mode):
            end, access = ("reading", stat.S_IRUSR) if awaited.writing else ("writing", stat.S_IWUSR)
            holders = self._holders(target, access)
            return f"{verb} pipe", holders and f"whose {end} end is open in {holders}"
        if file and stat.S_ISSOCK(file.st_mode):
            socket = sockets.unix_socket(file.st_ino)
            holders = self._holders(f"socket:[{socket.peer}]", stat.S_IRUSR) if socket else ""
            return f"{verb} socket", holders and f"whose other end is open in {holders}"
        return f"{'writes to' if awaited.writing else 'reads'} {target}", ""

    @cached_property
    def _descriptors(self) -> list[tuple[int, int, str]]:
        listed = ((number, procfs.descriptors_of(tid)) for number, tid in self._tids.items())
        return [(number, descriptor, target) for number, targets in listed for descriptor, target in targets.items()]

    def _holders(self, wanted: str, access: int) -> str:
        return self._names(
            number
            for number, descriptor, target in self._descriptors
            if target == wanted and procfs.access_of(self._tids[number], descriptor) & access
        )

    def _futex(self, thread: Thread, wait: Wait) -> tuple[str, str]:
        for address in syscalls.shared_futexes(thread.tid, wait.call, wait.arguments):
            if (mapping := procfs.mapping_at(thread.tid, address)) and mapping.is_shared:
                return "waits for a shared lock", self._lock_holder(mapping.inode)
        python = self._pythons.get(thread.process_number)
        joined = python.name(thread.tid, "join") if python else ""
        return f"waits for thread {joined} to end" if joined else "waits for a lock or a condition", ""

    def _find_lock_holder(self, inode: int) -> str:
        guess, is_all_read = 0, True
        for number, tid in self._tids.items():
            if not any(mapped == inode for mapped, _ in procfs.shared_mappings(tid)):
                continue
            python = self._pythons.get(number)
            lock = python and find_lock(python.objects, tid, inode, guess)
            if not python or not lock or lock.most_takings != 1:
                is_all_read = False
            elif lock.takings > 0:
                name = python.name(python.tids.get(lock.last_taker, 0))
                return f"last taken by {f'thread {name} of ' if name else ''}{self._names([number])}"
            else:
                guess = lock.address
        dead = [node.number for node in self._state.tree.nodes.values() if node.died is not None and node.status]
        who = f", {self._names(dead)}," if len(dead) == 1 else ""
        return f"whose last taker{who} has died" if dead and is_all_read else ""

    def _names(self, numbers: Iterable[int]) -> str:
        nodes = [self._state.tree.nodes[number] for number in dict.fromkeys(numbers)]
        names = ["the owner" if node.number == OWNER else f"{node.noun} {node.number}" for node in nodes]
        if len(names) > _MOST_NAMED:
            names[_MOST_NAMED - 1 :] = [f"{len(names) - _MOST_NAMED + 1} more"]
        return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
