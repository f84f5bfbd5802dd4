"""Makes a traced thread perform system calls of ours, on x86-64 and aarch64.

The thread stands at the exit of a call of its own, so the instruction before its counter is the one that makes a call.
The counter is set back to it, with other registers. A signal handler may run first, and returns to the same registers.
"""

import os
import struct
from collections.abc import Generator

from forkcheck.kernel import ptrace, syscalls
from forkcheck.kernel.ptrace import Entry

# The places of the registers in their set, and the length of the instruction.
if os.uname().machine == "aarch64":
    _NUMBER, _ARGUMENTS, _RESULT, _COUNTER, _INSTRUCTION_BYTES = 8, (0, 1, 2, 3, 4, 5), 0, 32, 4
else:
    _NUMBER, _ARGUMENTS, _RESULT, _COUNTER, _INSTRUCTION_BYTES = 10, (14, 13, 12, 7, 9, 8), 10, 16, 2

Script = Generator[Entry, int, int]
"""It yields calls and is sent their results. It returns the result that the thread's own call is to have."""


class Injection:
    """The thread has to be stepped, and each of its system-call stops reported, until the injection is over."""

    def __init__(self, tid: int, script: Script) -> None:
        self._tid = tid
        self._script = script
        saved = ptrace.registers(tid)
        self._saved = struct.unpack(f"{len(saved) // 8}q", saved)
        self._awaited: Entry | None = None
        self.is_over = False
        self._go_on(None)

    def at_syscall(self, stop: Entry | int | None) -> None:
        if not (awaited := self._awaited):
            if isinstance(stop, int):
                self._go_on(stop)
        elif isinstance(stop, Entry) and (stop.name, stop.arguments[: len(awaited.arguments)]) == awaited:
            self._awaited = None

    def _go_on(self, result: int | None) -> None:
        try:
            name, arguments = self._awaited = next(self._script) if result is None else self._script.send(result)
        except StopIteration as end:
            self.is_over = True
            self._set({_RESULT: end.value})
        else:
            again = {_NUMBER: syscalls.number(name), _COUNTER: self._saved[_COUNTER] - _INSTRUCTION_BYTES}
            self._set(again | dict(zip(_ARGUMENTS, arguments, strict=False)))

    def _set(self, changes: dict[int, int]) -> None:
        values = [changes.get(place, value) for place, value in enumerate(self._saved)]
        ptrace.set_registers(self._tid, struct.pack(f"{len(values)}q", *values))
