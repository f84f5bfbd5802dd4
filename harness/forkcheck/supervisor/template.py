"""The warm process that has imported the pool, and from which each run's owner is forked."""

import os
import select
import subprocess
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import msgspec

from forkcheck.driver.journal import SEEN, UNTRACED
from forkcheck.model import codec
from forkcheck.model.contract import Subject
from forkcheck.model.errors import HarnessError, UsageError
from forkcheck.supervisor import litter
from forkcheck.supervisor.intake import Intake
from forkcheck.supervisor.journal import Output
from forkcheck.supervisor.protocol import Target
from forkcheck.supervisor.scene import Scene
from forkcheck.supervisor.starter import Listener, Marks, Starter
from forkcheck.supervisor.tracking import Process, Tracker

_IMPORT_SECONDS = 120
_LENT_PACKAGES = ("forkpool", "cloudpickle")
# It waits for its first line, so that it is traced before it can start anything.
_BOOT = """\
import json, sys
setup = json.loads(sys.stdin.buffer.readline())
sys.path[:] = setup["first"] + [entry for entry in sys.path if entry not in setup["first"]] + setup["last"]
from forkcheck.driver.template import serve
serve(setup["pool"], int(sys.argv[1]))
"""


class Template(Starter):
    def __init__(self, tracer: Tracker, target: Target, still_wanted: Callable[[], None]) -> None:
        super().__init__(target.scratch, still_wanted)
        self._tracer = tracer
        self._target = target
        self._output = Output()
        answers, writing_end = os.pipe()
        try:
            self._child = subprocess.Popen(
                [target.python, "-c", _BOOT, str(writing_end)],
                stdin=subprocess.PIPE,
                stdout=self._output.descriptor,
                stderr=subprocess.STDOUT,
                pass_fds=[writing_end],
                env=os.environ | {"TMPDIR": target.scratch},
                start_new_session=True,
            )
        except OSError as error:
            raise UsageError(f"cannot run the interpreter {target.python}: {error.strerror}") from None
        # Popen must not wait for it, as that would take a stop or the exit from the tracker.
        self._child.returncode = 0
        os.close(writing_end)
        try:
            self._process = tracer.follow(self._child.pid)
        except PermissionError:
            # A zombie cannot be seized.
            raise self._ended_early() from None
        first, last = ([], []) if target.python == sys.executable else _lend_packages(Path(target.scratch))
        self._send({"pool": target.pool, "first": first + target.path, "last": last})
        self.subject = self._await_subject(answers)
        self._lasting_files = set(os.listdir(target.scratch))

    def start(self, scene: Scene, listener: Listener, marks: Marks) -> None:
        self._scene, self._listener, self._intake = scene, listener, Intake(scene, listener)
        self._seen: set[int] = set()
        plan = scene.plan
        if not self._tracer.exact:
            os.write(scene.journal.descriptor, UNTRACED)
        interruptible = any("SIGINT" in fault.signals and plan.ends_owner(fault) for fault in plan.faults)
        job = {"plan": plan, "marks": marks, "pool": self._target.pool, "interruptible": interruptible}
        self._send(job | {"events": scene.journal.path, "output": scene.output.path})

    def born(self, process: Process) -> None:
        # What the pool's import started may fork before there is an owner.
        if self._scene.tree.nodes or process.parent is self._process:
            self._listener.admit(process)

    def drain(self) -> None:
        self._intake.drain()

    def advance(self) -> None:
        if self._process.dead:
            raise HarnessError(f"the process that starts each run has died\n{self._output.text()}".strip())
        if not self._tracer.exact:
            for tid in self._tracer.threads.keys() - self._seen:
                self._seen.add(tid)
                self._scene.journal.open_gate(SEEN + tid)

    def finish(self) -> None:
        self._scene.segments.remove()
        litter.empty(Path(self.scratch), self._lasting_files)

    def _send(self, message: object) -> None:
        assert self._child.stdin
        unsent = memoryview(codec.encode(message) + b"\n")
        # The template may stand at a stop of ours, so a full pipe must not block us.
        os.set_blocking(self._child.stdin.fileno(), False)
        while unsent and not self._process.dead:
            try:
                unsent = unsent[os.write(self._child.stdin.fileno(), unsent) :]
            except (BlockingIOError, BrokenPipeError):
                self._tracer.poll(0.001)

    def _await_subject(self, answers: int) -> Subject:
        target, deadline = self._target, time.monotonic() + _IMPORT_SECONDS
        with open(answers, "rb") as pipe:
            while not select.select([pipe], [], [], 0)[0]:
                self._tracer.poll(0.002)
                self.still_wanted()
                if time.monotonic() > deadline:
                    raise UsageError(f"importing pool {target.pool} takes more than {_IMPORT_SECONDS} s")
            line = pipe.readline()
        if not line:
            raise self._ended_early()
        answer = msgspec.json.decode(line)
        if "error" in answer:
            raise UsageError(answer["error"])
        return codec.convert(answer, Subject, f"the adapter of pool {target.pool}")

    def _ended_early(self) -> UsageError:
        target = self._target
        last_words = "".join(f": {words}" for words in self._output.text().strip().splitlines()[-1:])
        return UsageError(f"{target.python} ended while loading pool {target.pool} (it needs Python 3.9+){last_words}")


def _lend_packages(root: Path) -> tuple[list[str], list[str]]:
    """Let another interpreter import the driver and forkpool, and nothing else of ours that could shadow its own."""
    first, last = root / "first", root / "last"
    (first / "forkcheck").mkdir(parents=True)
    (first / "forkcheck" / "__init__.py").touch()
    (first / "forkcheck" / "driver").symlink_to(Path(__file__).parents[1] / "driver")
    last.mkdir()
    for name in _LENT_PACKAGES:
        if (spec := find_spec(name)) and spec.origin:
            (last / name).symlink_to(Path(spec.origin).parent)
    return [str(first)], [str(last)]
