"""An owner may skip its interpreter's teardown, but nothing that could change a verdict on what came before."""

import sys
import time
from pathlib import Path

import pytest

from forkcheck.model import codec
from forkcheck.model.contract import Contract
from forkcheck.model.history import History
from forkcheck.model.plan import Collect, Exit, Open, Plan, Shutdown, Submit
from forkcheck.search.probe import target_of
from forkcheck.supervisor.client import Supervisor
from forkcheck.supervisor.protocol import Order

POOL = """
import atexit, multiprocessing, os, subprocess, threading
from concurrent.futures import ProcessPoolExecutor

atexit.register(print, "hook of the import")

class Pool(ProcessPoolExecutor):
    def __init__(self, workers, daemon=False):
        super().__init__(workers, multiprocessing.get_context("fork"))
        self.write = os.write
        if daemon:
            # Its parent leaves at once, so it is no child of the owner's.
            reading, self.stopper = os.pipe()
            os.set_inheritable(reading, True)
            subprocess.run(f"cat /dev/fd/{reading} &", shell=True, close_fds=False)

    def shutdown(self, *args, **keywords):
        super().shutdown(*args, **keywords)
        threading.Thread(target=lambda: (threading.main_thread().join(), print("thread"))).start()

    def __del__(self):
        self.write(1, b"teardown\\n")
"""


@pytest.fixture
def output_of(workdir):
    Path("noisy.py").write_text(POOL)
    with Supervisor(target_of("noisy.py:Pool", sys.executable)) as supervisor:

        def run(**fields):
            plan = Plan(1, (Open(), Submit(), Collect(), Shutdown(), Exit()), **fields)
            result = supervisor.run(Order(plan, Contract(helpers=2), time.monotonic() + 60, keep=True))
            assert not result.breaches
            return codec.decode(result.history, History).output.splitlines()

        yield run


def test_a_quick_exit_joins_threads_runs_hooks_and_flushes_but_skips_the_teardown(output_of):
    assert output_of() == ["thread", "hook of the import", "teardown"]
    assert output_of(quick_exit=True) == ["thread", "hook of the import"]


def test_the_teardown_gets_its_chance_while_any_other_process_is_left(output_of):
    assert "teardown" in output_of(quick_exit=True, options={"daemon": True})
