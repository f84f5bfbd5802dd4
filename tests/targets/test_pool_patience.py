from types import SimpleNamespace

from forkcheck.model.contract import Contract
from forkcheck.model.plan import Exit, Open, Plan
from forkcheck.targets.pool.patience import PoolPatience


def test_a_run_that_only_waits_for_a_cpu_is_not_suspected_of_a_hang():
    plan = Plan(1, (Open(), Exit()))
    state = SimpleNamespace(hasty=False, contract=Contract(patience=10), plan=plan, progress=0, fair_seconds=0.0)
    patience = PoolPatience(state)
    for _ in range(3):
        patience.tick(2 * 10**9, fault_pending=False)
    assert not patience.suspicious
    state.fair_seconds = 2.0
    assert patience.suspicious
