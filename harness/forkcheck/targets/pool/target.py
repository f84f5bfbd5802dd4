"""The warm process that has imported the pool, and from which each run's owner is forked."""

import os
import select
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import msgspec

from forkcheck.driver import line_map
from forkcheck.driver.journal import SEEN, UNTRACED
from forkcheck.model import codec
from forkcheck.model.contract import Subject
from forkcheck.model.errors import HarnessError, UsageError
from forkcheck.model.history import Cut, History
from forkcheck.model.node import Node
from forkcheck.model.tree import RoleRule, Tree
from forkcheck.supervisor import leftovers
from forkcheck.supervisor.coverage import Coverage
from forkcheck.supervisor.journal import Output
from forkcheck.supervisor.protocol import TargetSpec
from forkcheck.supervisor.run_state import RunState
from forkcheck.supervisor.target import Listener, Marks, Target
from forkcheck.supervisor.tracking import Process, Tracker
from forkcheck.targets.pool.events import DriverEvents
from forkcheck.targets.pool.patience import PoolPatience
from forkcheck.targets.pool.roles import role_in_pool

_LENT_PACKAGES = ("forkpool", "cloudpickle")
# It waits for its first line, so that it is traced before it can start anything.
_BOOT = """\
import json, sys
setup = json.loads(sys.stdin.buffer.readline())
sys.path[:] = setup["first"] + [entry for entry in sys.path if entry not in setup["first"]] + setup["last"]
from forkcheck.driver.template import serve
serve(setup["pool"], int(sys.argv[1]))
"""


class Pool(Target):
    spare_processes = 128

    def __init__(self, tracer: Tracker, spec: TargetSpec, still_wanted: Callable[[], None]) -> None:
        super().__init__(spec.scratch, still_wanted)
        self._tracer = tracer
        self._spec = spec
        self._output = Output()
        environment = os.environ | {"TMPDIR": spec.scratch}
        if spec.covers:
            # A limit on the size of files or of memory may leave no room for the map, and verdicts do not need it.
            with suppress(OSError):
                self.coverage = Coverage()
                environment[line_map.VARIABLE] = self.coverage.path
        answers, writing_end = os.pipe()
        try:
            self._child = subprocess.Popen(
                [spec.python, "-c", _BOOT, str(writing_end)],
                stdin=subprocess.PIPE,
                stdout=self._output.descriptor,
                stderr=subprocess.STDOUT,
                pass_fds=[writing_end],
                env=environment,
                start_new_session=True,
                preexec_fn=tracer.prepare,
            )
        except OSError as error:
            raise UsageError(f"cannot run the interpreter {spec.python}: {error.strerror}") from None
        # Popen must not wait for it, as that would take a stop or the exit from the tracker.
        self._child.returncode = 0
        os.close(writing_end)
        try:
            self._process = tracer.follow(self._child.pid)
        except PermissionError:
            # A zombie cannot be seized.
            raise self._ended_early() from None
        first, last = ([], []) if spec.python == sys.executable else _lend_packages(Path(spec.scratch))
        self._send({"pool": spec.pool, "first": first + spec.path, "last": last})
        self.subject = self._await_subject(answers)
        self._lasting_files = set(os.listdir(spec.scratch))

    def role_rule(self) -> RoleRule:
        return role_in_pool

    def start(self, state: RunState, listener: Listener, marks: Marks) -> None:
        self._state, self._listener, self._events = state, listener, DriverEvents(state, listener)
        self._seen: set[int] = set()
        self.patience, state.awaits_owner = PoolPatience(state), True
        plan = state.plan
        self._retries, self._planned_tasks = state.contract.retries_under(plan.options), plan.task_count
        if not self._tracer.exact:
            os.write(state.journal.descriptor, UNTRACED)
        interruptible = any("SIGINT" in fault.signals and plan.ends_owner(fault) for fault in plan.faults)
        job = {"plan": plan, "marks": marks, "pool": self._spec.pool, "interruptible": interruptible}
        job["records_lines"] = state.usual_lines is not None
        job["surveys"] = state.surveys
        self._send(job | {"events": state.journal.path, "output": state.output.path})

    def born(self, process: Process) -> None:
        # What the pool's import started may fork before there is an owner.
        if self._state.tree.nodes or process.parent is self._process:
            self._listener.admit(process)

    def drain(self) -> None:
        if not self._state.over:
            self._events.drain()

    def advance(self) -> None:
        if self._process.dead:
            raise HarnessError(f"the process that starts each run has died\n{self._output.text()}".strip())
        state = self._state
        if len(state.history.started) > 100 + (self._retries + 3) * (self._planned_tasks + len(state.history.produced)):
            state.end_with(Cut(state.now, "too many starts"))
        if not self._tracer.exact:
            for tid in self._tracer.threads.keys() - self._seen:
                self._seen.add(tid)
                self._state.journal.open_gate(SEEN + tid)

    def exited(self, node: Node) -> None:
        """A pool may also spend one worker on each attempt at a task."""
        state = self._state
        attempts = len(state.history.produced) * (1 + self._retries)
        allowed = state.contract.respawn_limit + 10 * state.plan.room * state.plan.lives + attempts
        if len(state.tree.nodes) > allowed and len(state.tree.stillborn()) > allowed:
            state.end_with(Cut(state.now, "too many respawns"))

    @staticmethod
    def complete(history: History) -> None:
        history.roles = {number: node.role for number, node in Tree.of(history, role_in_pool).nodes.items()}

    def finish(self) -> None:
        self._state.segments.remove()
        leftovers.empty(Path(self.scratch), self._lasting_files)

    def _send(self, message: object) -> None:
        assert self._child.stdin
        unsent = memoryview(codec.encode(message) + b"\n")
        # The template may stand at a stop of ours, so a full pipe must not block us.
        os.set_blocking(self._child.stdin.fileno(), False)
        while unsent and not self._process.dead:
            try:
                unsent = unsent[os.write(self._child.stdin.fileno(), unsent) :]
            except BlockingIOError, BrokenPipeError:
                self._tracer.poll(0.001)

    def _await_subject(self, answers: int) -> Subject:
        with open(answers, "rb") as pipe:
            while not select.select([pipe], [], [], 0)[0]:
                self._tracer.poll(0.002)
                self.still_wanted()
            line = pipe.readline()
        if not line:
            raise self._ended_early()
        answer = msgspec.json.decode(line)
        if "error" in answer:
            raise UsageError(answer["error"])
        bystanders = answer.pop("bystanders")
        if self.coverage:
            self.coverage.imported(bystanders)
        return codec.convert(answer, Subject, f"the adapter of pool {self._spec.pool}")

    def _ended_early(self) -> UsageError:
        spec = self._spec
        last_words = "".join(f": {words}" for words in self._output.text().strip().splitlines()[-1:])
        return UsageError(f"{spec.python} ended while loading pool {spec.pool} (it needs Python 3.9+){last_words}")


def lend_driver(folder: Path) -> Path:
    (folder / "forkcheck").mkdir(parents=True)
    (folder / "forkcheck" / "__init__.py").touch()
    (folder / "forkcheck" / "driver").symlink_to(Path(__file__).parents[2] / "driver")
    return folder


def _lend_packages(root: Path) -> tuple[list[str], list[str]]:
    """Let another interpreter import the driver and forkpool, and nothing else of ours that could shadow its own."""
    first, last = lend_driver(root / "first"), root / "last"
    last.mkdir()
    for name in _LENT_PACKAGES:
        if (spec := find_spec(name)) and spec.origin:
            (last / name).symlink_to(Path(spec.origin).parent)
    return [str(first)], [str(last)]
