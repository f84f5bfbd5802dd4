"""Each invariant against generated histories whose answer is known by construction."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forkcheck.invariants import judge
from forkcheck.model import history as events
from forkcheck.model.contract import Contract
from forkcheck.model.faults import Anchor, Fault, Signal, Stillbirth
from forkcheck.model.history import History, Outcome, Request
from forkcheck.model.plan import Cancel, Collect, Exit, Meet, Open, Plan, Shutdown, Submit
from forkcheck.model.units import SignalName

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)
KILL = Fault("kill-busy", "running", Signal(SignalName("SIGKILL")), Anchor("task-start", 1))
STILLBIRTH = Fault("stillbirth", "starting", Stillbirth(), Anchor("call", 1))
FATES = ("value", "raises", "cancelled", "lost", "retried")


class Script:
    """Writes the history of a sound pool, but for one `flaw`."""

    def __init__(self, workers, fates, flaw=None):
        self.flaw, self.now, self.born, self.alive, self.owed = flaw, 0, 0, [], workers
        faults = (KILL,) if {"lost", "retried"} & set(fates) else ()
        steps = (Open(), Submit(len(fates)), Collect(), Meet(), Shutdown(), Exit())
        contract = Contract(worker_death="fails-task", retries=int("retried" in fates and flaw != "silent retry"))
        self.history = History(Plan(workers, steps, faults), contract)
        self.note(events.Born, 0, -1, 100)
        for step, act in enumerate([self.open, lambda: self.work(fates), lambda: None, self.meet, self.close]):
            self.note(events.Called, step)
            act()
            if flaw == "hang" and step == 4:
                self.note(events.Stall, True, 0.0, [])
                break
            self.note(events.Returned, step)
        else:
            self.leave()
        self.history.end = self.now

    def tick(self):
        self.now += 1000
        return self.now

    def note(self, kind, *fields):
        self.history.events.append(kind(self.tick(), *fields))

    def row(self, table, task, value=0):
        getattr(self.history, table).add(task, value, self.tick())

    def fork(self):
        self.born += 1
        self.alive.append(self.born)
        self.note(events.Born, self.born, 0, 100 + self.born)

    def bury(self, process, status=0):
        self.alive.remove(process)
        self.note(events.Died, process)
        self.note(events.Exited, process, status)
        if self.flaw == "zombie":
            self.note(events.Zombie, process, 0, "grace")
        else:
            self.note(events.Reaped, process)

    def open(self):
        for _ in range(self.owed):
            self.fork()
        if self.flaw == "extra worker":
            self.fork()
            self.bury(self.born)

    def kill(self, task):
        worker = self.alive[task % len(self.alive)]
        self.row("started", task, worker)
        self.note(events.Fired, 0, [worker])
        self.bury(worker, -9)
        self.fork()

    def run(self, task, *outcomes):
        worker = self.alive[task % len(self.alive)]
        self.row("started", task, worker)
        self.row("done", task, worker)
        for outcome in outcomes:
            self.row("outcomes", task, outcome)

    def work(self, fates):
        for task, fate in enumerate(fates):
            self.row("produced", task)
            if task == 0 and self.flaw in TASK_FLAWS:
                TASK_FLAWS[self.flaw](self)
            elif fate == "cancelled":
                self.row("cancels", task, Request.GRANTED)
                self.row("outcomes", task, Outcome.CANCELLED)
            elif fate == "lost":
                for _ in range(1 + self.history.contract.retries):
                    self.kill(task)
                self.row("outcomes", task, Outcome.ERROR)
            else:
                if fate == "retried":
                    self.kill(task)
                self.run(task, Outcome.RAISED if fate == "raises" else Outcome.VALUE)

    def meet(self):
        first, short = self.history.plan.task_count, self.flaw == "serial"
        self.note(events.Meeting, first, self.owed, 2)
        self.note(events.Parted, first, self.owed, self.owed - short, "stuck" if short else "met")

    def close(self):
        for worker in self.alive[self.flaw == "orphan" :]:
            self.bury(worker)

    def leave(self):
        self.note(events.Called, 5)
        self.note(events.Died, 0)
        self.note(events.Exited, 0, 0)
        if self.alive:
            self.note(events.Orphans, list(self.alive), True)


TASK_FLAWS = {
    "runs twice": lambda script: (script.run(0), script.run(0, Outcome.VALUE)),
    "two outcomes": lambda script: script.run(0, Outcome.VALUE, Outcome.VALUE),
    "wrong value": lambda script: script.run(0, Outcome.WRONG),
    "no outcome": lambda script: script.run(0),
    "never ran": lambda script: script.row("outcomes", 0, Outcome.VALUE),
    "fails unharmed": lambda script: script.run(0, Outcome.ERROR),
    "cancelled unasked": lambda script: script.row("outcomes", 0, Outcome.CANCELLED),
    "cancelled but ran": lambda script: (script.row("cancels", 0, Request.GRANTED), script.run(0, Outcome.CANCELLED)),
}
sizes = st.integers(2, 6)
all_fates = st.lists(st.sampled_from(FATES), min_size=1, max_size=12)
calm_fates = st.lists(st.sampled_from(FATES[:3]), min_size=1, max_size=12)


@seeded
@given(sizes, all_fates)
def test_a_sound_history_passes_all_that_it_exercises(workers, fates):
    verdicts = judge(Script(workers, fates).history).verdicts
    meeting = "recovers" if {"lost", "retried"} & set(fates) else "parallel"
    passed = {"max-workers", "no-zombies", "no-orphans", "exactly-once", "no-hang", meeting}
    assert {name: verdict.status for name, verdict in verdicts.items()} == {
        name: "pass" if name in passed else "not-applicable" for name in verdicts
    }


@pytest.mark.parametrize(
    ("flaw", "invariant"),
    [("extra worker", "max-workers"), ("zombie", "no-zombies"), ("orphan", "no-orphans"), ("hang", "no-hang")],
)
@seeded
@given(sizes, all_fates)
def test_one_flaw_of_a_process_breaks_its_own_invariant_alone(flaw, invariant, workers, fates):
    assert list(judge(Script(workers, fates, flaw).history).breaches) == [invariant]


@pytest.mark.parametrize("flaw", TASK_FLAWS)
@seeded
@given(sizes, calm_fates)
def test_one_flaw_of_a_task_breaks_exactly_once_alone(flaw, workers, fates):
    assert list(judge(Script(workers, fates, flaw).history).breaches) == ["exactly-once"]


@seeded
@given(sizes, calm_fates)
def test_a_retry_needs_the_contract(workers, fates):
    breach = judge(Script(workers, [*fates, "retried"], "silent retry").history).breaches["exactly-once"]
    assert breach.permit == "retries = 1"


@seeded
@given(sizes, st.integers(0, 5), st.integers(0, 5))
def test_each_death_may_cost_one_task_that_never_started(workers, idle_deaths, failures):
    script = Script(workers, ["lost"] + ["value"] * failures)
    history, script.alive = script.history, []
    for _ in range(idle_deaths):
        script.fork()
        script.note(events.Fired, 0, [script.born])
        script.bury(script.born, -9)
    history.events = [event for event in history.events if getattr(event, "step", 0) < 5]
    for table in ("started", "done", "outcomes"):
        rows = [row for row in getattr(history, table) if row[0] == 0]
        setattr(history, table, events.Table())
        for row in rows:
            getattr(history, table).add(*row)
    for task in range(1, failures + 1):
        script.row("outcomes", task, Outcome.ERROR)
    assert ("exactly-once" in judge(history).breaches) == (failures > idle_deaths)


@seeded
@given(sizes, all_fates)
def test_a_short_meeting_is_blamed_on_the_faults_only_if_there_were_any(workers, fates):
    expected = "recovers" if {"lost", "retried"} & set(fates) else "parallel"
    assert list(judge(Script(workers, fates, "serial").history).breaches) == [expected]


@seeded
@given(st.integers(1, 4), st.lists(st.tuples(st.integers(1, 30), st.integers(1, 30)), min_size=1, max_size=10))
def test_max_workers_agrees_with_a_count_at_each_instant(workers, lives):
    history = History(Plan(workers, (Open(), Exit())), Contract(), events=[events.Born(0, 0, -1, 100)])
    for number, (born, span) in enumerate(lives, 1):
        history.events += [events.Born(born, number, 0, 100 + number), events.Died(born + span, number)]
    history.events.sort(key=lambda event: event.at)
    peak = max(sum(born <= instant < born + span for born, span in lives) for instant in range(61))
    assert judge(history).verdicts["max-workers"].status == ("fail" if peak > workers else "pass")


@seeded
@given(st.lists(st.integers(0, 2), max_size=5))
def test_only_growth_with_every_life_is_a_leak(growths):
    history = Script(2, ["value"]).history
    history.events += [events.Census(life, {"threads": 1 + sum(growths[:life])}) for life in range(len(growths) + 1)]
    expected = "not-applicable" if len(growths) < 2 else "fail" if all(growths) else "pass"
    assert judge(history).verdicts["no-leaks"].status == expected


@seeded
@given(st.integers(1, 80), st.sampled_from(["stops", "goes on", "unwatched"]))
def test_respawning_is_judged_by_whether_it_stops(deaths, course):
    script = Script(1, ["value"])
    script.history.plan = Plan(1, script.history.plan.steps, (STILLBIRTH,))
    for _ in range(deaths):
        script.fork()
        script.note(events.Fired, 0, [script.born])
        script.bury(script.born, -9)
    if course != "unwatched":
        script.note(*((events.Ceased, 0) if course == "stops" else (events.Cut, "too many respawns")))
    expected = {"stops": "pass", "goes on": "fail", "unwatched": "not-applicable"}[course]
    assert judge(script.history).verdicts["no-respawn-storm"].status == expected


@pytest.mark.parametrize("why", ["starved", "out of time", "stalled"])
def test_a_run_that_was_cut_short_passes_nothing(why):
    script = Script(2, ["value"])
    script.note(events.Cut, why)
    assert {verdict.status for verdict in judge(script.history).verdicts.values()} == {"inconclusive"}


@pytest.mark.parametrize(
    ("requests", "status"),
    [(["ASKED"], "pass"), (["ASKED", "REFUSED"], "fail"), (["ASKED", "REFUSED", "ASKED"], "pass"), ([], "fail")],
)
def test_a_cancellation_needs_no_answer_on_record_but_must_not_be_refused(requests, status):
    """The owner can be killed or interrupted between a callback's report of it and the return of cancel()."""
    history = History(Plan(1, (Open(), Submit(), Cancel(), Exit())), Contract())
    history.events = [events.Born(0, 0, -1, 100)]
    history.produced.add(0, 0, 15)
    for request in requests:
        history.cancels.add(0, Request[request], 20)
    history.outcomes.add(0, Outcome.CANCELLED, 25)
    assert judge(history).verdicts["exactly-once"].status == status
