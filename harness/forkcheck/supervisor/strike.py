"""A fault that fires, with the means that `faults.interface.Strike` describes."""

import signal
from collections.abc import Callable
from dataclasses import dataclass

from forkcheck.kernel import ptrace
from forkcheck.model.faults import Fault
from forkcheck.model.frames import Frame
from forkcheck.model.history import OWNER, Ceased, Fired
from forkcheck.supervisor.arrivals import Arrival
from forkcheck.supervisor.deadlock import pending_timeouts
from forkcheck.supervisor.run_state import RunState
from forkcheck.supervisor.stacks import frames_of
from forkcheck.supervisor.tracking import Process, Thread

_BRIEF_SECONDS = 0.025


@dataclass(eq=False)
class Strike:
    state: RunState
    index: int
    fault: Fault
    thread: Thread
    victims: list[Process]
    arrival: Arrival | None
    let_owner_go_on: Callable[[], bool]
    newborns_signal: int = 0

    def begin(self, signal_number: int = 0) -> None:
        state = self.state
        numbers = [victim.number for victim in self.victims if victim.number is not None]
        state.record(Fired(state.now, self.index, numbers, self._frames()))
        if signal_number == signal.SIGKILL and OWNER in numbers:
            # A killed process may be gone before we can look at it again.
            state.note_segments()
        for victim in self.victims if signal_number else ():
            if (
                self.arrival
                and signal_number == signal.SIGINT
                and victim is self.thread.process
                and not self.thread.number
            ):
                self.arrival.interrupt()
            else:
                victim.send(signal_number)
            if signal_number == signal.SIGKILL:
                state.tracer.pronounce_dead(victim)

    def _frames(self) -> list[Frame]:
        if self.arrival:
            return self.arrival.frames
        is_here = self.fault.point or self.fault.target == "here" or not self.victims
        return [] if self.newborns_signal else frames_of(self.thread.tid if is_here else self.victims[0].pid)

    def is_drivers_call(self) -> bool:
        callers = (frame.path for frame in self._frames() if frame.path not in ("threading.py", "subprocess.py"))
        return next(callers, "").startswith("forkcheck/driver/")

    def born(self, worker: Process) -> None:
        self.victims = [worker]
        self.begin(self.newborns_signal)

    def cease(self, signals: int = 0) -> None:
        self.state.record(Ceased(self.state.now, self.index, signals))

    def send(self, signal_number: int) -> int:
        alive = [victim for victim in self.victims if not victim.dead]
        # One with a fatal signal pending counts as dead, but if it is stopped it dies only once it is continued.
        for victim in self.victims if signal_number == signal.SIGCONT else alive:
            victim.send(signal_number)
        return len(alive)

    def signal_thread(self, signal_number: int) -> None:
        self.state.tracer.signal_thread(self.thread, signal_number)

    def hold_thread(self) -> None:
        if self.arrival:
            self.arrival.hold()
        else:
            self.thread.held = True

    def release_thread(self) -> None:
        if self.arrival:
            self.arrival.release()
        else:
            self.state.tracer.release(self.thread)

    def seconds_to_rest(self) -> float | None:
        if not self.state.at_rest():
            return None
        return max([0, *(seconds for seconds in pending_timeouts(self.state) if seconds <= _BRIEF_SECONDS)])

    def fail_call(self, error_number: int) -> None:
        ptrace.skip_syscall(self.thread.tid)
        self.thread.forced_result = -error_number
