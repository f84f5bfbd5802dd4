"""A system call is not made, and returns the error of a machine that has run out of something."""

import errno
from collections.abc import Iterator

from forkcheck.faults.interface import Aim, Effect, FaultPoint, Script, Strike
from forkcheck.model.faults import Fail

FAILURES = {"fork": [Fail("EAGAIN"), Fail("ENOMEM")], "thread": [Fail("EAGAIN")], "pipe": [Fail("EMFILE")]}


class FailEffect(Effect[Fail]):
    @staticmethod
    def aims_at(at: FaultPoint) -> Iterator[Aim]:
        for failure in FAILURES.get(at.point.syscall or "", ()) if at.point.side == "before" else ():
            yield (at.fault("aimed-fail", failure),)

    def describe(self, whom: str, moment: str) -> str:
        return f"give {self.action.error} to {whom} {moment}".replace(", before its ", ", at its ")

    def label(self) -> str:
        return self.action.error

    def fire(self, strike: Strike) -> Script:
        if not strike.is_drivers_call():
            strike.begin()
            strike.fail_call(getattr(errno, self.action.error))
        yield from ()
