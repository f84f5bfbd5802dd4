"""The points of a recorded run, and the order in which a sweep tries faults at them."""

import pytest

from forkcheck.config import Campaign
from forkcheck.model.contract import Contract, Subject
from forkcheck.model.faults import AIMED, Anchor, Fail, Place
from forkcheck.model.frames import Frame
from forkcheck.model.history import NOBODY, Born, Called, History, Named, Passed, Syscall
from forkcheck.model.plan import Cancel, Collect, Exit, Open, Plan, Settle, Shutdown, Submit
from forkcheck.model.scenario import Faults, Scenario
from forkcheck.search.fault_points import points_in
from forkcheck.search.sweep import Sweep
from forkcheck.targets.pool.target import Pool

BIRTH, TASK_END = Anchor("birth"), Anchor("task-end", 1)
SIDES = ("before", "after")


def call(process, family, *, side="before", anchor=BIRTH, thread=0, nth=1, result=0, line=0):
    frames = [Frame.of("pool.py", line, "work")] if line else []
    return Syscall(200, process, thread, anchor, anchor != BIRTH, family, side, nth, result, frames)


def passed(process, line, *, thread=0, event="after append"):
    return Passed(200, Place("pool", "work", line, event), process=process, thread=thread)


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


def coverage_of(sweep, is_ours=True):
    sweep.add_coverage(coverage := {}, lambda lot: is_ours)
    return [(each.covered, each.known) for each in coverage.values() if each.known]


def test_like_workers_give_one_point_and_the_drivers_own_calls_none():
    history = recorded(call(1, "write", anchor=TASK_END), call(2, "write", anchor=TASK_END), call(0, "write"))
    assert [(at.role, at.phase) for at in points_in(history)] == [("worker", "replying")]


@pytest.mark.parametrize(("size", "sides"), [(100, ["after"]), (100_000, ["after", "during"])])
def test_only_a_write_that_overfills_a_pipe_can_be_struck_part_way(size, sides):
    history = recorded(call(1, "write", side="after", anchor=TASK_END, result=size))
    assert [at.point.side for at in points_in(history)] == sides


def test_each_place_is_attacked_before_any_has_had_many_faults():
    writes = [call(1, "write", anchor=TASK_END, nth=nth, line=1) for nth in (1, 2, 3, 4)]
    plans = tried(recorded(*writes, call(1, "close", line=2), call(1, "read", line=3)))
    assert {plan.faults[0].point.syscall for plan in plans[:8]} == {"write", "close", "read"}


def test_a_rare_kind_of_fault_has_as_many_turns_as_a_common_one():
    reads = [call(0, "read", thread=thread, line=1) for thread in range(1, 50)]
    plans = tried(recorded(*reads, call(0, "fork", thread=1, line=2)), ["aimed-kill", "aimed-fail"])
    assert {Fail("EAGAIN"), Fail("ENOMEM")} <= {plan.faults[0].action for plan in plans[:8]}


def test_a_place_counts_once_however_often_it_is_passed():
    writes = [call(1, "write", anchor=TASK_END, nth=nth, side=side, line=1) for nth in (1, 2) for side in SIDES]
    sweep = sweep_of(history := recorded(*writes))
    sweep.learn(history)
    assert coverage_of(sweep) == [(0, 1)]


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


def test_a_place_is_attacked_once_a_fault_has_fired_there_and_counts_in_one_shard():
    sweep = sweep_of(recorded(call(0, "fork", thread=1)), ["aimed-fail"])
    sweep.report(sweep.next_trial(), [])
    assert coverage_of(sweep) == [(0, 1)]
    sweep.report(sweep.next_trial(), [0])
    assert (coverage_of(sweep), coverage_of(sweep, is_ours=False)) == ([(1, 1)], [(0, 1)])


def test_a_fault_that_misses_is_tried_once_more_after_the_others():
    sweep = sweep_of(recorded(call(0, "fork", thread=1)), ["aimed-fail"])
    sweep.report(missed := sweep.next_trial(), [])
    assert sweep.next_trial().plan != missed.plan
    again = sweep.next_trial()
    assert again.plan == missed.plan
    sweep.report(again, [])
    assert (sweep.next_trial(), coverage_of(sweep)) == (None, [(0, 1)])


def test_pauses_share_a_first_run_and_each_then_has_one_of_its_own():
    plans = tried(recorded(*(passed(0, f"line {number}", thread=1) for number in range(5))), ["place-pause"])
    assert [len(plan.faults) for plan in plans] == [5, 1, 1, 1, 1, 1]


def test_pauses_that_were_not_reached_are_tried_again_in_smaller_company():
    sweep = sweep_of(recorded(*(passed(0, f"line {number}") for number in range(8))), ["place-pause"])
    sweep.report(first := sweep.next_trial(), [0, 1, 2])
    again = [trial.plan.faults for trial in iter(sweep.next_trial, None) if trial.is_first]
    assert (again, coverage_of(sweep)) == ([first.plan.faults[3:7], first.plan.faults[7:]], [(3, 8)])


def test_calls_that_overtake_a_thread_have_as_many_turns_as_all_the_rest():
    history = recorded()
    history.plan = Plan(2, (Open(), *(Submit(), Settle(), Cancel(), Settle()) * 2, Exit()))
    history.events += [Called(100 * step, step) for step in range(10)]
    places = [Place("pool", "work", line, "loop") for line in "abcdefgh"]
    history.events += [Passed(at, place, process=0, thread=1) for at in (250, 650) for place in places]
    trials = iter(sweep_of(history, ["place-pause", "place-kill"]).next_trial, None)
    races = "".join("r" if len(each.attacks) == 2 else "-" for each in trials if not each.is_first)
    assert races.count("r") == races[:8].count("r") == 4 < races.count("-")


def test_ctrl_c_goes_only_to_a_main_thread_and_only_in_the_pools_own_functions():
    owners = passed(0, "a"), passed(0, "b", thread=1), passed(0, "c", event="before put")
    history = recorded(*owners, passed(1, "d"), passed(1, "e", thread=1), passed(3, "f"))
    assert {plan.faults[0].place.line for plan in tried(history, ["place-interrupt"])} == {"a", "d"}


def test_code_that_a_helper_runs_too_is_no_place_to_kill_a_worker():
    history = recorded(passed(1, "both"), passed(3, "both"), passed(1, "own"))
    assert [plan.faults[0].place.line for plan in tried(history, ["place-kill"])] == ["own"]


def test_a_kill_in_a_message_does_not_wait_for_the_rarer_faults_at_its_line():
    writes = (call(1, "write", side=side, anchor=TASK_END, line=7, result=4) for side in SIDES)
    first = [plan.faults for plan in tried(recorded(*writes))[:2]]
    assert {(fault.kind, fault.point.side) for (fault,) in first} == {("aimed-kill", side) for side in SIDES}
