"""A thread that waits at a place in the pool's code, until the supervisor has done with it."""

from forkcheck.driver.places import INTERRUPTED, SPENT
from forkcheck.model.history import Passed
from forkcheck.supervisor.journal import Journal


class Arrival:
    def __init__(self, journal: Journal, passed: Passed) -> None:
        self.frames = passed.frames
        self._journal, self._gate = journal, passed.gate
        self._holds = 0

    def hold(self) -> None:
        self._holds += 1

    def release(self) -> None:
        self._holds -= 1
        if not self._holds:
            self._journal.open_gate(self._gate)

    def interrupt(self) -> None:
        """The thread raises SIGINT itself once it is released, so that it lands at the place and not in the wait."""
        self._journal.open_gate(self._gate + INTERRUPTED)

    def excuse(self) -> None:
        """Its process need not stop at this place again."""
        self._journal.open_gate(self._gate + SPENT)
