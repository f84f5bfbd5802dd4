import pytest
from msgspec.structs import replace

from forkcheck.config import Campaign, Config
from forkcheck.invariants import judge
from forkcheck.model import codec
from forkcheck.model import history as events
from forkcheck.model.contract import Contract, Subject
from forkcheck.model.history import History, Outcome
from forkcheck.model.plan import Collect, Exit, Open, Plan, Submit
from forkcheck.model.scenario import Scenario
from forkcheck.model.settings import Settings
from forkcheck.report import views
from forkcheck.report.progress import Progress
from forkcheck.session import Session
from forkcheck.triage.failure import failures_of

MS = 1_000_000


@pytest.fixture
def history():
    """Makes up a sound run: each task takes 1 ms, and each worker does `tasks_each` in turn before it leaves."""

    def make(tasks=4, tasks_each=4):
        plan = Plan(1, (Open(), Submit(count=tasks), Collect(), Exit()))
        made, end = History(plan, Contract()), (2 * tasks + 10) * MS
        made.events += [events.Born(0, 0, -1, 100)]
        for step, at in enumerate([1, 2, 3]):
            made.events += [
                events.Called(at * MS, step),
                events.Returned(end - 3 * MS if step == 2 else at * MS + 9, step),
            ]
        for task in range(tasks):
            worker, at = 1 + task // tasks_each, (5 + 2 * task) * MS
            if task % tasks_each == 0:
                made.events.append(events.Born(at - 100, worker, 0, 100 + worker))
            made.produced.add(task, 0, 2 * MS)
            made.started.add(task, worker, at)
            made.done.add(task, worker, at + MS)
            made.outcomes.add(task, Outcome.VALUE, at + MS + 50)
            if (task + 1) % tasks_each == 0 or task + 1 == tasks:
                made.events += [events.Died(at + MS + 100, worker), events.Exited(at + MS + 200, worker, 0)]
        made.events += [events.Called(end - 2 * MS, 3), events.Died(end - MS, 0), events.Exited(end, 0, 0)]
        made.events.sort(key=lambda event: event.at)
        made.end = end
        return made

    return make


@pytest.fixture
def with_zombie(history):
    made = history()
    made.events.append(events.Zombie(made.end - 2 * MS, 1, 0, "grace"))
    return made


@pytest.fixture
def report(workdir):
    """Writes the report of these histories, as a search would."""

    def write(name, *histories, pool="some-pool", targets=(), **fields):
        campaign = Campaign.of(Scenario(name="made-up"), Subject(pool, "CPython 3"), [])
        with Session("run", Config(Settings(out=name)), Progress()) as session:
            session.open(campaign.subject, 7)
            for each in histories:
                result = judge(each)
                result.history = codec.encode(each)
                number = session.totals.add("made-up", result)
                for failure in failures_of(campaign, each.plan, result):
                    session.cases.admit(failure, number, None, 0)
            summary, folder = session.finish(targets)
        if fields:
            codec.write_json(folder / "summary.json", summary := replace(summary, **fields))
            views.write(summary, folder)
        return folder

    return write
