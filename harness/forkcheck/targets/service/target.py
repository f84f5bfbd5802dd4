"""A service is run as a pool is, but its processes are the supervisor's to start, signal and stop."""

import json
import re
import signal
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from forkcheck.model.errors import UsageError
from forkcheck.model.history import OWNER, Asked, Event, Stall
from forkcheck.model.node import Node
from forkcheck.model.service import read_service, service_file
from forkcheck.model.tree import RoleRule
from forkcheck.supervisor.deadlock import Rest
from forkcheck.supervisor.protocol import TargetSpec
from forkcheck.supervisor.run_state import RunState
from forkcheck.supervisor.target import Listener, Marks, Target
from forkcheck.supervisor.tracking import Process, Thread, Tracker
from forkcheck.targets.pool.patience import PoolPatience
from forkcheck.targets.pool.target import Pool
from forkcheck.targets.service.completion import complete
from forkcheck.targets.service.manager import Manager
from forkcheck.targets.service.processes import Processes, launch_quietly
from forkcheck.targets.service.roles import role_in_service
from forkcheck.targets.service.setup import Setup

_READING_SECONDS = 120
_USUAL_SHARE = 0.5
"""Services look for dead workers, and for their broker, only every few seconds."""


class ServiceTarget(Target):
    spare_processes = Pool.spare_processes
    complete = staticmethod(complete)

    def __init__(self, tracer: Tracker, spec: TargetSpec, still_wanted: Callable[[], None]) -> None:
        super().__init__(spec.scratch, still_wanted)
        service = read_service(service_file(spec.pool))
        setup = self._setup = Setup(service, spec)
        described = {"folder": str(setup.folder), "version": setup.version(), "offers": service.offers}
        described |= {key: getattr(service, key) for key in ("package", "tasks", "contract", "options")}
        (path := Path(spec.scratch, f"{Path(spec.pool).stem}.service")).write_text(json.dumps(described))
        try:
            self._client = Pool(tracer, replace(spec, pool=str(path)), still_wanted)
        except UsageError as error:
            raise UsageError(str(error).replace(str(path), spec.pool)) from None
        self.subject = replace(self._client.subject, traits=service.traits, fewest_workers=service.fewest_workers)
        major = int(re.sub(r"\D.*", "", self.subject.version) or 0)
        self.subject.options |= {name: [] for name, since in service.options_since.items() if major < since}
        if not service.package:
            self.subject.interpreter = ""
        self._has_begun = False

    def role_rule(self) -> RoleRule:
        return role_in_service

    def start(self, state: RunState, listener: Listener, marks: Marks) -> None:
        self._state, self._listener, self._has_begun = state, listener, False
        self._processes = Processes(state, listener, self._setup)
        self._manager = Manager(state, self._processes, self._setup)
        state.record(self._setup.prepare(state.plan, self._read_settings))
        self._client.start(state, self, marks)
        self.patience, self._has_begun = _Patience(PoolPatience(state), self._manager), True

    def _read_settings(self, arguments: list[str]) -> None:
        state, deadline = self._state, time.monotonic() + _READING_SECONDS
        before = set(state.tracer.processes.values())
        process = launch_quietly(state, self._setup, arguments)
        while not process.gone and time.monotonic() < deadline:
            state.tracer.poll(0.01)
            self.still_wanted()
        while left := set(state.tracer.processes.values()) - before:
            for each in left:
                each.send(signal.SIGKILL)
            state.tracer.poll(0.01)
        if process.status:
            last_line = "".join(state.output.text().strip().splitlines()[-1:])
            raise UsageError(f"cannot read the settings of {arguments[-2]}: {last_line or 'it takes too long'}")

    def admit(self, process: Process) -> None:
        self._listener.admit(process)

    def on_event(self, event: Event, thread: Thread | None) -> None:
        if isinstance(event, Asked):
            self._manager.take(event)
        else:
            self._listener.on_event(event, thread)

    def on_task(self, event: Literal["task-start", "task-end"], task: int, thread: Thread | None) -> None:
        self._listener.on_task(event, task, thread)

    def born(self, process: Process) -> None:
        if self._has_begun:
            self._client.born(process)
            self._processes.born(process)

    def look_at(self, process: Process) -> None:
        if not process.dead:
            self._manager.executed(process)

    def drain(self) -> None:
        if self._has_begun:
            self._client.drain()

    def advance(self) -> None:
        self._client.advance()
        state, processes = self._state, self._processes
        if OWNER not in state.tree.nodes or state.over:
            return
        if state.tree.nodes[OWNER].died is None:
            self._manager.advance()
            return
        # The owner stands for the service's manager, so its death shows what the workers do without a master.
        for process in filter(None, [*processes.masters, processes.broker]):
            process.send(signal.SIGKILL)

    def exited(self, node: Node) -> None:
        self._client.exited(node)

    def finish(self) -> None:
        if self._has_begun:
            self._client.finish()


class _Patience:
    """A pool's, but for the waits that have a limit of their own."""

    def __init__(self, of_pool: PoolPatience, manager: Manager) -> None:
        self._of_pool = of_pool
        self._manager = manager

    @property
    def suspicious(self) -> bool:
        return self._of_pool.spent_share > _USUAL_SHARE and not self._manager.is_timing

    def tick(self, elapsed_ns: int, *, fault_pending: bool) -> bool:
        has_moved = self._of_pool.tick(elapsed_ns, fault_pending=fault_pending or self._manager.is_timing)
        return has_moved and not self._manager.is_timing

    def stall(self, rest: Rest | None) -> Stall | None:
        return None if self._manager.is_timing else self._of_pool.stall(rest)
