"""A helper may end as the shutdown returns, but must still be reaped."""

import time

import pytest

from forkcheck.model.contract import Contract
from forkcheck.model.plan import Collect, Exit, Open, Plan, Settle, Shutdown, Submit
from forkcheck.search.probe import target_of
from forkcheck.supervisor.client import Supervisor
from forkcheck.supervisor.protocol import Order

POOL = """
import os, signal, threading
import forkpool

class Pool:
    def __init__(self, workers, reaps=True):
        self.reaps, self.helper = reaps, os.fork()
        while not self.helper:
            signal.pause()
        self.pool = forkpool.Pool(workers)
        self.submit = self.pool.submit

    def shutdown(self, wait):
        self.pool.shutdown(wait)
        os.kill(self.helper, signal.SIGKILL)
        os.waitid(os.P_PID, self.helper, os.WEXITED | os.WNOWAIT)
        if self.reaps:
            threading.Timer(0.1, os.waitpid, (self.helper, 0)).start()
"""


@pytest.mark.parametrize(("reaps", "kinds"), [(True, []), (False, ["zombie"])])
def test_a_helper_that_ends_during_the_shutdown_has_the_grace_time(reaps, kinds, tmp_path):
    (tmp_path / "pool.py").write_text(POOL)
    plan = Plan(1, (Open(), Submit(), Collect(), Shutdown(), Settle(), Exit()), options={"reaps": reaps})
    with Supervisor(target_of(f"{tmp_path}/pool.py:Pool", None)) as supervisor:
        result = supervisor.run(Order(plan, Contract(helpers=2), time.monotonic() + 120))
    assert [breach.kind for breach in result.breaches.values()] == kinds
