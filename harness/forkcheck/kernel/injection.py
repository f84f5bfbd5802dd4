"""Makes a traced thread perform system calls of ours, on x86-64 and aarch64.

The thread stands at the exit of a call of its own, so the instruction before its counter is the one that makes a call.
The counter is set back to it, with other registers. A signal handler may run first, and returns to the same registers.
"""

import os
import struct

from forkcheck.kernel import ptrace, syscalls

# The places of the registers in their set, and the length of the instruction.
if os.uname().machine == "aarch64":
    _NUMBER, _ARGUMENTS, _RESULT, _COUNTER, _INSTRUCTION_BYTES = 8, (0, 1, 2), 0, 32, 4
else:
    _NUMBER, _ARGUMENTS, _RESULT, _COUNTER, _INSTRUCTION_BYTES = 10, (14, 13, 12), 10, 16, 2


class Injection:
    """The thread has to be stepped, and each of its system-call stops reported, until the injection has ended."""

    def __init__(self, tid: int) -> None:
        self._tid = tid
        saved = ptrace.registers(tid)
        self._saved = list(struct.unpack(f"{len(saved) // 8}q", saved))
        self._awaited: ptrace.Entry | None = None

    def begin(self, name: str, *arguments: int) -> None:
        self._awaited = ptrace.Entry(name, arguments)
        back = self._saved[_COUNTER] - _INSTRUCTION_BYTES
        self._set({_NUMBER: syscalls.number(name), _COUNTER: back, **dict(zip(_ARGUMENTS, arguments, strict=False))})

    def result_at(self, stop: ptrace.Entry | int | None) -> int | None:
        """The result of the call that was begun, if this stop is its exit."""
        if not self._awaited:
            return stop if isinstance(stop, int) else None
        name, arguments = self._awaited
        if isinstance(stop, ptrace.Entry) and (stop.name, stop.arguments[: len(arguments)]) == (name, arguments):
            self._awaited = None
        return None

    def end(self, result: int) -> None:
        """The thread's own call returns `result`."""
        self._set({_RESULT: result})

    def _set(self, changes: dict[int, int]) -> None:
        values = [changes.get(place, value) for place, value in enumerate(self._saved)]
        ptrace.set_registers(self._tid, struct.pack(f"{len(values)}q", *values))
