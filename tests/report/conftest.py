import pytest

from forkcheck.invariants import judge
from forkcheck.model import codec
from forkcheck.model import history as events
from forkcheck.model.contract import Contract, Subject
from forkcheck.model.history import History, Outcome
from forkcheck.model.plan import Collect, Exit, Open, Plan, Submit
from forkcheck.report.folder import Folder
from forkcheck.report.story import finding_of
from forkcheck.report.totals import Totals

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
        totals, folder = Totals("run", Subject(pool, "CPython 3"), 7, 0), Folder(name, pool, None)
        folder.open()
        for each in histories:
            result = judge(each)
            result.history = codec.encode(each)
            totals.add("made-up", result)
            for invariant in result.findings:
                totals.summary.findings.append(finding_of(each.plan, invariant, result))
                folder.save(totals.summary.findings[-1], each.plan, {}, result.history)
        summary = totals.close(targets, [])
        for field, value in fields.items():
            setattr(summary, field, value)
        folder.finish(summary, totals.sample)
        return folder.path

    return write
