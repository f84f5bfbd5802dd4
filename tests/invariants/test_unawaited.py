import pytest

from forkcheck.invariants import judge
from forkcheck.model.contract import Contract
from forkcheck.model.history import Born, Called, History, Outcome, Request, Returned
from forkcheck.model.plan import Collect, Exit, Open, Plan, Shutdown, Submit, Task

NOWAIT, WAIT = Shutdown("nowait"), Shutdown()


def breach_of(batch, *shutdowns, done=900, produced=150, stopped=False):
    """Each step is called at 100 times its position, and returns 50 later."""
    steps = (Open(), batch, *shutdowns, Collect())
    history = History(Plan(1, (*steps, Exit())), Contract())
    history.events = [Born(0, 0, -1, 100), Born(1, 1, 0, 101)]
    for step in range(len(steps)):
        history.events += [Called(100 * step + 2, step), Returned(100 * step + 52, step)]
    history.produced.add(0, 0, produced)
    history.started.add(0, 1, produced + 1)
    history.done.add(0, 1, done)
    history.outcomes.add(0, Outcome.VALUE, done + 1)
    if stopped:
        history.cancels.add(0, Request.STOP, 160)
    history.end = 1000
    breach = judge(history).breaches.get("exactly-once")
    return breach and breach.kind


@pytest.mark.parametrize("shutdowns", [[WAIT], [Shutdown("cancel")], [NOWAIT, WAIT]])
def test_a_waiting_shutdown_must_not_return_before_a_task_is_over(shutdowns):
    assert breach_of(Submit(), *shutdowns) == "not awaited"
    assert not breach_of(Submit(), *shutdowns, done=230)


def test_it_need_not_wait_for_what_the_pool_may_have_given_up_on():
    assert not breach_of(Submit(), NOWAIT)
    assert not breach_of(Submit(), Shutdown("kill"), WAIT)
    assert not breach_of(Submit(), WAIT, stopped=True)
    assert not breach_of(Submit(), WAIT, produced=210)
    assert not breach_of(Submit(timeout_ms=10), WAIT)
    assert not breach_of(Submit(via="map"), WAIT)
    assert not breach_of(Submit(1, (Task("unpicklable-result"),)), WAIT)
