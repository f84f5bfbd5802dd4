from itertools import pairwise
from typing import get_args

from forkcheck.invariants import judge
from forkcheck.model import history as events
from forkcheck.model.history import NOBODY, History
from forkcheck.model.plan import Exit, Open, Plan
from forkcheck.report.bars import Kind
from forkcheck.report.page import LEGEND
from forkcheck.report.timeline import timeline_of


def kinds(timeline):
    return {lane.name: [bar.kind for bar in lane.bars] for lane in timeline.lanes}


def test_a_zombie_is_set_apart_from_its_exit_to_its_parents(with_zombie):
    timeline = timeline_of(with_zombie, judge(with_zombie).breaches["no-zombies"])
    [zombie] = [bar for bar in timeline.lanes[-1].bars if bar.kind == "zombie"]
    assert (zombie.start, zombie.end) == tuple(exit.at for exit in with_zombie.all(events.Exited))
    assert timeline.violation == with_zombie.first(events.Zombie).at


def test_a_task_whose_worker_dies_is_cut_short_and_its_retry_is_marked(history):
    made = history(tasks=2, tasks_each=1)
    for column in (made.done.task, made.done.value, made.done.at):
        del column.items[0]
    made.started.task.items[1] = made.done.task.items[0] = 0
    assert [kinds(timeline_of(made))[name] for name in ("worker 1", "worker 2")] == [["life", "cut"], ["life", "again"]]


def test_a_watched_programs_tasks_have_its_names_and_may_have_no_process(history):
    made = History(Plan(2, (Open(), Exit())), history().contract, names=["a.csv", "b.csv"], end=100)
    made.events += [events.Born(0, 0, NOBODY, 100)]
    for task in (0, 1):
        made.started.add(task, NOBODY, 10 + task)
        made.done.add(task, NOBODY, 50)
    lanes = [(lane.name, lane.bars[0].label) for lane in timeline_of(made).lanes]
    assert lanes == [("owner", ""), ("unknown", "task a.csv"), ("unknown", "task b.csv")]


def test_a_crowded_run_keeps_its_brief_excess_and_the_tasks_around_it(history):
    made = history(tasks=6000, tasks_each=1)
    at = made.started.at.items[3000]
    made.events += [events.Born(at, 9999, 0, 9999), events.Died(at + 10, 9999)]
    timeline = timeline_of(made, judge(made).breaches["max-workers"])
    bars = [bar for lane in timeline.lanes for bar in lane.bars]
    assert len(timeline.lanes) == 4
    assert len(bars) < 4000
    assert "task 3000" in [bar.label for bar in bars]
    assert (
        sum(int(bar.label.split()[0]) if bar.label.endswith("tasks") else 1 for bar in bars if bar.kind == "task")
        == 6000
    )
    assert (at, 2) in timeline.strips[0].steps
    assert len(timeline.strips[0].steps) < 2000
    steps = pairwise(timeline.strips[0].steps)
    assert sum(end - start for (start, count), (end, _) in steps if not count) < made.end / 2


def test_a_program_with_no_limit_is_drawn_without_one(history):
    made = history()
    made.bounded = False
    assert timeline_of(made).strips[0].limits == []


def test_the_legend_has_every_kind_of_bar():
    assert set(get_args(Kind)) <= LEGEND.keys()


def test_only_what_grows_from_life_to_life_gets_a_strip(history):
    made = history()
    made.events += [events.Census(life, {"descriptors": 5 + life, "threads": 1}) for life in range(3)]
    assert [strip.name for strip in timeline_of(made).strips] == ["live workers", "descriptors"]
