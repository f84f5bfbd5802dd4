import forkcheck
from forkcheck import session
from forkcheck.search import gate

SLOW = """
import time
import forkpool

class Pool:
    def __init__(self, workers):
        self.pool = forkpool.Pool(workers)
        self.shutdown = self.pool.shutdown

    def submit(self, *arguments):
        time.sleep(0.002)
        return self.pool.submit(*arguments)
"""


def test_a_gate_cuts_down_a_backlog_that_is_too_slow_and_says_so(project, monkeypatch):
    monkeypatch.setattr(gate, "_BACKLOG_SECONDS", 1)
    project.write("flawed.py", SLOW)
    monkeypatch.setattr(session, "built_in", lambda: {"backlog": None})
    summary = forkcheck.run(runs=2, seed=0, out="out").summary
    assert summary.invariants["no-hang"].passed == 2
    assert summary.runs == 2
    assert summary.doubts["out of time"] >= 1
