import pytest

import forkcheck
from forkcheck.model import codec
from forkcheck.model.contract import Contract
from forkcheck.model.plan import Collect, Exit, Open, Plan, Shutdown, Submit
from forkcheck.model.summary import Replay
from forkcheck.report.progress import Progress
from forkcheck.search.probe import target_of
from forkcheck.supervisor.client import Supervisor
from forkcheck.supervisor.protocol import Order, latest_end


def half_results(summary):
    return [finding for finding in summary.findings if "connection.py in _recv" in finding.breach.site]


class UntilShrunk(Progress):
    def advanced(self, summary):
        if any(finding.shrunk for finding in half_results(summary)):
            raise KeyboardInterrupt


@pytest.mark.long
def test_a_sweep_finds_and_shrinks_half_a_result_in_futures(workdir):
    summary, folder = forkcheck.sweep(pool="futures", runs=400, seed=1, jobs=1, progress=UntilShrunk())
    finding = half_results(summary)[0]
    plan = codec.read_json(folder / finding.replay, Replay).plan
    assert plan.task_count <= 2
    assert [fault.point.syscall for fault in plan.faults] == ["write"]
    assert forkcheck.replay(folder / finding.replay).summary.verdict == "fail"
    assert summary.coverage["replying"].known > 0


def test_a_run_that_is_cut_off_at_once_leaves_nothing_to_the_next():
    plan = Plan(1, (Open(), Submit(3), Collect(), Shutdown(), Exit()))
    with Supervisor(target_of("futures", None)) as supervisor:
        for _ in range(20):
            assert supervisor.run(Order(plan, Contract(), deadline=0)).doubt == "out of time"
            result = supervisor.run(Order(plan, Contract(), latest_end(plan)))
            assert result.verdicts["exactly-once"].exercised == {"outcomes": 3}
            assert not result.breaches
