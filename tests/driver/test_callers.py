"""The calls of real programs: what a pool may do is no finding, and a user's pool gets only what it has promised."""

import multiprocessing.pool
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from forkcheck.driver.adapter import EXECUTOR_USES, POOL_USES, ApplyAdapter, ExecutorAdapter
from forkcheck.driver.factory import adapter_for
from forkcheck.driver.outcomes import Clerk
from forkcheck.model.contract import Contract
from forkcheck.model.dice import Dice
from forkcheck.model.plan import BusyThread, Cancel, Collect, Exit, Meet, Open, Plan, SecondPool, Shutdown, Submit, Task
from forkcheck.search.probe import target_of
from forkcheck.supervisor.client import Supervisor
from forkcheck.supervisor.protocol import Order
from forkcheck.triage.ablation import without

SLOW = Submit(6, (Task("sleep", 5),), callback="quick")
MAPS = [
    Submit(5, via="map", input="raising"),
    Submit(5, via="map", input="blocking", read="first"),
    Submit(5, (Task("sleep", 20),), via="map", read="in-time"),
    Submit(5, via="map", input="lazy", read="nothing"),
]
PLANS = {
    "maps": (Open(by="thread"), *MAPS, Meet(), Submit(), Shutdown(block=True), Collect()),
    "callbacks": (
        Open(),
        SLOW,
        Submit(by="callback"),
        Cancel(by="callback"),
        Shutdown("nowait", by="callback"),
        Collect(),
    ),
    "handlers": (Open(by="handler"), SLOW, Submit(by="handler"), Shutdown(by="handler"), Collect()),
    "a late caller": (Open(), Submit(), Submit(50, gap_ms=1, by="background"), Shutdown(), Collect()),
    "an exit hook": (Open(), SLOW, Submit(by="atexit"), Shutdown(), Collect()),
    "a dropped pool": (Open(), Submit(2, (Task("fork", 1), Task("nested"))), Shutdown("drop"), Collect()),
    "a second pool": (Open(), Meet(), SecondPool(stays=True), SLOW, Shutdown(), Collect()),
}


@pytest.fixture(scope="module", params=["forkpool", "futures"])
def supervisor(request):
    with Supervisor(target_of(request.param, None)) as supervisor:
        yield supervisor


@pytest.mark.parametrize("steps", PLANS.values(), ids=PLANS)
def test_a_pool_that_does_as_it_may_passes(supervisor, steps):
    contract = Contract(helpers=supervisor.subject.contract.get("helpers", 0))
    result = supervisor.run(Order(Plan(2, (*steps, Exit())), contract, time.monotonic() + 120))
    assert (result.breaches, result.doubt, result.verdicts["exactly-once"].status) == ({}, "", "pass")
    assert set(result.exercised) >= set().union(*(step.features for step in steps))


@pytest.mark.parametrize("step", [*MAPS, BusyThread(), *(step for steps in PLANS.values() for step in steps)])
def test_each_new_call_shrinks_to_a_plain_one(step):
    assert step.simplified(Dice(lambda most: most)) == step
    assert step.simplified(Dice(lambda most: 0)).features <= {"return", "two-pools", "busy-thread", "cancel"}


def test_a_cause_can_be_taken_out_alone():
    plan = Plan(2, (Open(by="thread"), MAPS[1], Shutdown(), Exit()))
    assert without(plan, {"other-thread", "half-read-map"}, ()).steps[:2] == (
        Open(),
        Submit(5, via="map", input="blocking"),
    )
    assert without(plan, {"map"}, ()).steps[1] == Submit(5)


def offers_of(factory):
    adapter = adapter_for(factory)()
    adapter.open(1)
    adapter.shutdown("wait")
    return adapter.offers


def test_only_a_subclass_of_a_standard_pool_gets_the_uses_that_it_documents():
    assert offers_of(ThreadPoolExecutor) >= EXECUTOR_USES
    assert offers_of(multiprocessing.pool.ThreadPool) >= POOL_USES
    look_alike = offers_of(lambda workers: SimpleNamespace(submit=None, shutdown=lambda wait: None, map=map))
    assert (look_alike | ExecutorAdapter.offers | ApplyAdapter.offers).isdisjoint(EXECUTOR_USES | POOL_USES)


def test_the_wait_that_a_handler_interrupts_is_never_for_the_handlers_own_task():
    adapter = Mock(**{"submit.side_effect": ["earlier", "endless"]})
    clerk = Clerk(adapter, Mock(), interruptible=False)
    clerk.submit(Mock())
    wait = clerk.wait_for_newest()
    clerk.submit(Mock())
    wait()
    adapter.result.assert_called_once_with("earlier")
