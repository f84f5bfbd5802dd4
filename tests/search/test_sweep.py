"""The points of a recorded run, and the order in which a sweep tries faults at them."""

import pytest

from forkcheck.config import Campaign
from forkcheck.model.contract import Contract, Subject
from forkcheck.model.faults import AIMED, Anchor, Fail
from forkcheck.model.history import NOBODY, Born, History, Named, Syscall
from forkcheck.model.plan import Collect, Exit, Open, Plan, Shutdown, Submit
from forkcheck.model.scenario import Faults, Scenario
from forkcheck.search.fault_points import points_in
from forkcheck.search.sweep import Sweep
from forkcheck.targets.pool.target import Pool

BIRTH, TASK_END = Anchor("birth"), Anchor("task-end", 1)


def call(process, family, *, side="before", anchor=BIRTH, thread=0, nth=1, result=0):
    return Syscall(200, process, thread, anchor, anchor != BIRTH, family, side, nth, result)


def recorded(*calls, lives=1):
    """An owner, two workers and a helper, with a task under way."""
    plan = Plan(2, (Open(), Submit(2), Collect(), Shutdown(), Exit()), lives=lives)
    births = [Born(number, number, 0 if number else NOBODY, 100 + number) for number in range(4)]
    history = History(plan, Contract(), events=[*births, Named(5, 3, "manager"), *calls], end=1000)
    history.started.add(0, 1, 100)
    Pool.complete(history)
    return history


def sweep_of(history, kinds=AIMED, seed=1, **contract):
    scenario = Scenario(faults=Faults(tuple(kinds)))
    sweep = Sweep(Campaign(scenario, Subject("any", ""), Contract(**contract), {}, {}), seed)
    sweep.learn(history)
    return sweep


def tried(history, *arguments, **settings):
    return [trial.plan for trial in iter(sweep_of(history, *arguments, **settings).next_trial, None)]


def coverage_of(sweep):
    sweep.add_coverage(coverage := {})
    return [(each.covered, each.known) for each in coverage.values() if each.known]


def test_like_workers_give_one_point_and_the_drivers_own_calls_none():
    history = recorded(call(1, "write", anchor=TASK_END), call(2, "write", anchor=TASK_END), call(0, "write"))
    assert [(at.role, at.phase) for at in points_in(history)] == [("worker", "replying")]


@pytest.mark.parametrize(("size", "sides"), [(100, ["after"]), (100_000, ["after", "during"])])
def test_only_a_write_that_overfills_a_pipe_can_be_struck_part_way(size, sides):
    history = recorded(call(1, "write", side="after", anchor=TASK_END, result=size))
    assert [at.point.side for at in points_in(history)] == sides


def test_a_kill_in_mid_message_comes_first_and_repeats_of_a_call_last():
    writes = [call(1, "write", anchor=TASK_END, nth=nth) for nth in (1, 2, 3, 4)]
    faults = [plan.faults[0] for plan in tried(recorded(call(1, "close"), *writes), ["aimed-kill"])]
    assert [(fault.point.syscall, fault.point.nth) for fault in faults[2:]] == [
        ("write", 3),
        ("write", 4),
        ("close", 1),
    ]


def test_the_order_depends_on_the_seed_alone():
    history = recorded(*(call(1, family) for family in ("read", "poll", "lock", "close")))
    assert tried(history) == tried(history) != tried(history, seed=2)


def test_only_the_scenarios_kinds_are_tried_and_only_calls_that_can_fail_are_failed():
    history = recorded(call(0, "fork", thread=1), call(0, "fork", thread=1, side="after"), call(0, "read", thread=1))
    assert {plan.faults[0].action for plan in tried(history, ["aimed-fail"])} == {Fail("EAGAIN"), Fail("ENOMEM")}


@pytest.mark.parametrize("survives", [False, True])
def test_a_helper_is_killed_only_if_the_pool_says_that_it_survives_that(survives):
    assert len(tried(recorded(call(3, "read")), ["aimed-kill"], survives_helper_death=survives)) == survives


def test_a_signal_that_is_to_interrupt_a_call_gets_a_handler():
    plans = tried(recorded(call(0, "poll", thread=1)), ["aimed-signal"])
    assert [(plan.handlers, plan.faults[0].signals) for plan in plans] == [(("SIGURG",), ("SIGURG",))]


def test_several_lives_get_only_the_faults_that_may_leak():
    plans = tried(recorded(call(0, "pipe", thread=1), call(1, "read"), lives=3))
    assert {(fault.victim, fault.lethal) for plan in plans for fault in plan.faults} == {
        ("owner", False),
        ("worker", True),
    }
    assert not any(fault.kind == "aimed-hold" for plan in plans for fault in plan.faults)


def test_a_point_is_covered_once_all_its_faults_have_fired():
    sweep = sweep_of(recorded(call(0, "fork", thread=1)), ["aimed-fail"])
    sweep.report(sweep.next_trial(), fired=True)
    assert coverage_of(sweep) == [(0, 1)]
    sweep.report(sweep.next_trial(), fired=True)
    assert coverage_of(sweep) == [(1, 1)]


def test_a_fault_that_misses_is_tried_once_more_after_the_others():
    sweep = sweep_of(recorded(call(0, "fork", thread=1)), ["aimed-fail"])
    sweep.report(missed := sweep.next_trial(), fired=False)
    assert sweep.next_trial() is not missed
    assert sweep.next_trial() is missed
    sweep.report(missed, fired=False)
    assert (sweep.next_trial(), coverage_of(sweep)) == (None, [(0, 1)])
