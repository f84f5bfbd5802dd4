"""The lines that a supervisor tells of, on each Python."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from msgspec.structs import replace

from forkcheck.model.contract import Contract
from forkcheck.model.faults import Anchor, Fault, Point, Signal
from forkcheck.model.plan import Collect, Exit, Open, Plan, Shutdown, Submit, Task
from forkcheck.model.units import SignalName
from forkcheck.search.probe import target_of
from forkcheck.supervisor.client import Supervisor
from forkcheck.supervisor.protocol import Order

POOL = """\
import multiprocessing, os, sys
from concurrent.futures import ProcessPoolExecutor  # import


def call(function, order):
    import late
    late.note()  # before
    if order.kind == "sigkill":
        late.note()  # doomed
    value = function(order)
    return value  # after


class Pool(ProcessPoolExecutor):
    def __init__(self, workers, method="fork"):
        super().__init__(workers, multiprocessing.get_context(method))

    def submit(self, function, order):
        for end in os.pipe():  # pipe
            os.close(end)
        return super().submit(call, function, order)

    def unused(self):
        return 1  # never

    def __del__(self):
        self.is_gone = True  # teardown
"""
MARKS = {number: line.partition("# ")[2] for number, line in enumerate(POOL.splitlines(), 1) if "# " in line}
PYTHONS = [sys.executable, *filter(None, (shutil.which(f"python3.{minor}") for minor in (9, 11, 12)))]


@contextmanager
def recording(python=sys.executable):
    if subprocess.run([python, "-c", ""], capture_output=True).returncode:
        pytest.skip("it is a version manager's stub")
    Path("marked.py").write_text(POOL)
    Path("late.py").write_text("def note():\n    return 1\n")
    with Supervisor(replace(target_of("marked.py:Pool", python), covers=True)) as supervisor:

        def run(kind="return", covers="yes", **fields):
            plan = Plan(1, (Open(), Submit(1, (Task(kind),)), Collect(), Shutdown(), Exit()), **fields)
            contract = Contract(worker_death="breaks-pool")
            return supervisor.run(Order(plan, contract, time.monotonic() + 60, covers=covers))

        yield run


def is_old(python):
    return python.endswith(("python3.9", "python3.11"))


def marks_in(lines):
    return {MARKS[line] for line in lines.get(os.path.realpath("marked.py"), ()) if line in MARKS}


@pytest.mark.parametrize("python", PYTHONS)
def test_each_line_is_told_once_even_if_its_process_was_killed(workdir, python):
    with recording(python) as run:
        killed, plain, again = run("sigkill").reach, run().reach, run().reach
    assert ("teardown" in marks_in(killed.ran)) == (not is_old(python))
    assert marks_in(killed.ran) - {"teardown"} == {"import", "pipe", "before", "doomed"}
    assert killed.ran[os.path.realpath("late.py")] == {1, 2}
    assert marks_in(plain.ran) == {"after"}
    assert marks_in(again.ran) == set()
    assert not any("/forkcheck/driver/" in file or file.endswith("/threading.py") for file in killed.ran)


@pytest.mark.parametrize("python", PYTHONS[:2])
def test_a_spawned_worker_is_recorded(workdir, python):
    with recording(python) as run:
        result = run(options={"method": "spawn"})
    assert not result.breaches
    assert {"before", "after"} <= marks_in(result.reach.ran)
    [(spawn, lines)] = [(file, lines) for file, lines in result.reach.ran.items() if file.endswith("ing/spawn.py")]
    assert any("exitcode = _main(" in Path(spawn).read_text().splitlines()[line - 1] for line in lines)


@pytest.mark.parametrize("python", PYTHONS[:2])
def test_only_a_python_that_needs_a_trace_function_leaves_runs_out(workdir, python):
    with recording(python) as run:
        result = run(covers="if cheap")
    assert (result.reach.is_partial, "after" in marks_in(result.reach.ran)) == (is_old(python), not is_old(python))
    assert not result.is_disturbed


def test_the_line_at_which_a_fault_fired_is_attacked_and_new_lines_may_let_a_signal_in(workdir):
    signal = Signal(SignalName("SIGWINCH"))
    fault = Fault("aimed-signal", "running", signal, Anchor("call", 1), Point("before", "pipe"))
    with recording() as run:
        first = run(faults=(fault,))
        # Threads race, so a few lines of the standard library first run later.
        settled = next(result for result in (run(faults=(fault,)) for _ in range(30)) if not result.reach.ran)
    assert marks_in(first.reach.attacked) == {"pipe"}
    assert first.is_disturbed and not settled.is_disturbed


def test_what_the_interpreter_loads_as_it_starts_is_not_the_pool(workdir, monkeypatch):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("import hooked\n")
    Path("site/hooked.py").write_text("import atexit\n@atexit.register\ndef leave():\n    open('left', 'w').close()\n")
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("site"))
    with recording() as run:
        ran = run().reach.ran
        assert Path("left").exists()
    assert "after" in marks_in(ran)
    assert os.path.realpath("site/hooked.py") not in ran
