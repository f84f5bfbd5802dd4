"""The processes of a service: how they are started and signalled, and what is known of them just now."""

import os
import signal
import socket

from forkcheck.driver.service import work
from forkcheck.kernel import procfs
from forkcheck.model.history import OWNER, Named
from forkcheck.model.operations import BROKER, MASTER
from forkcheck.model.units import SignalName
from forkcheck.supervisor.run_state import RunState
from forkcheck.supervisor.target import Listener
from forkcheck.supervisor.tracking import Process
from forkcheck.targets.command.launch import launch
from forkcheck.targets.service.setup import PID_FILE, Setup

_ACCEPTS = 0x10000


def launch_quietly(state: RunState, setup: Setup, arguments: list[str]) -> Process:
    """Its output goes into the report."""
    with open(os.devnull) as null, open(state.output.path, "ab") as output:
        streams = (null.fileno(), output.fileno(), output.fileno())
        return launch(state.tracer, arguments, os.getcwd(), setup.environment, streams)


class Processes:
    def __init__(self, state: RunState, listener: Listener, setup: Setup) -> None:
        self._state = state
        self._listener = listener
        self._setup = setup
        self.masters: list[Process] = []
        self.broker: Process | None = None

    def _start(self, arguments: list[str], role: str) -> Process:
        self._listener.admit(process := launch_quietly(self._state, self._setup, arguments))
        self._name(process, role)
        return process

    def _name(self, process: Process, role: str) -> None:
        assert process.number is not None
        self._state.record(Named(self._state.now, process.number, role))

    def start_broker(self) -> None:
        self.broker = self._start(self._setup.broker, BROKER)

    def start_masters(self) -> None:
        setup = self._setup
        (setup.folder / work.SOCKET).unlink(missing_ok=True)
        count = setup.workers if setup.service.master_for_each else 1
        self.masters = [self._start(setup.master, MASTER) for _ in range(count)]

    def born(self, process: Process) -> None:
        """A daemon's first fork is its master."""
        parent = process.parent
        if self._setup.service.daemon and parent and parent in self.masters and not parent.parent:
            self.masters[self.masters.index(parent)] = process
            self._name(process, MASTER)

    def adopt(self, child: Process) -> None:
        """A master's child that has executed a program during an upgrade is the new master."""
        self._name(child, MASTER)

    def successor(self) -> Process | None:
        """The new master, once its pid file says that it has taken over."""
        try:
            process = self._state.tracer.processes.get(int((self._setup.folder / PID_FILE).read_text()))
        except OSError, ValueError:
            return None
        return process if process and process.parent in self.masters else None

    def signal(self, name: SignalName | None) -> None:
        assert name
        for master in self.masters:
            master.send(name.number)

    def others(self) -> list[Process]:
        """All but the owner and the broker."""
        return [each for number, each in self._state.present.items() if number != OWNER and each is not self.broker]

    def kill_others(self) -> bool:
        """Returns whether they are all gone."""
        for process in (others := self.others()):
            process.send(signal.SIGKILL)
        return not others

    def workers(self) -> list[Process]:
        return list(self._state.alive("worker").values())

    def have_first_workers_gone(self) -> bool:
        """Whether the full set that the present master began with has been started, and has gone."""
        state, size, master = self._state, self._setup.workers, self.masters[0].number
        assert master is not None
        first = [number for number, node in state.tree.nodes.items() if number > master and node.role == "worker"]
        return len(first) >= size and state.present.keys().isdisjoint(first[:size])

    @property
    def have_ended(self) -> bool:
        return all(master.gone for master in self.masters)

    @property
    def has_lost_master(self) -> bool:
        return any(master.gone for master in self.masters)

    def are_at_rest(self) -> bool:
        stats = (procfs.stat_of(tid) for process in self.others() for tid in process.tids)
        return all(stat and stat.state == "S" for stat in stats)

    def is_listening(self, name: str) -> bool:
        """By the kernel's table, since a connection would be a request to the service.

        The table has the path as it was bound, which Node makes relative if that is shorter.
        """
        path = os.fsencode(os.path.abspath(self._setup.folder / name))
        with open("/proc/net/unix", "rb") as table:
            rows = (row.rstrip(b"\n").split(maxsplit=7) for row in table)
            return any(int(row[3], 16) & _ACCEPTS for row in rows if os.path.abspath(row[-1]) == path)

    def tell_broker(self, command: bytes) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(str(self._setup.folder / work.BROKER))
        connection.sendall(command)
        return connection
