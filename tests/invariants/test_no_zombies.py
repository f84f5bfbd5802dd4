import pytest

from forkcheck.invariants import judge
from forkcheck.model.contract import Contract
from forkcheck.model.faults import Anchor, Fault, Signal
from forkcheck.model.history import Born, Died, Exited, Fired, History, Zombie
from forkcheck.model.plan import Exit, Open, Plan, Submit
from forkcheck.model.units import SignalName

INTERRUPT = Fault("signal-workers", "running", Signal(SignalName("SIGINT")), Anchor("task-start", 1))


@pytest.mark.parametrize(("struck", "holder", "fails"), [([1], 1, False), ([], 1, True), ([1], 0, True)])
def test_only_the_child_of_a_task_that_a_fault_interrupted_is_not_the_pools_to_reap(struck, holder, fails):
    history = History(Plan(1, (Open(), Submit(), Exit()), (INTERRUPT,)), Contract())
    history.roles = {0: "owner", 1: "worker", 2: "subprocess"}
    history.events = [Born(number, number, number - 1, 100 + number) for number in range(3)]
    history.events += [Fired(3, 0, struck), Died(4, 2), Exited(5, 2, 0), Zombie(6, 2, holder, "grace")]
    assert ("no-zombies" in judge(history).breaches) == fails
