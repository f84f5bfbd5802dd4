import os
import random
import shutil
from pathlib import Path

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
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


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


@pytest.fixture
def eventful():
    """Makes up a run from a seed, with crashes, second starts, zombies, orphans and perhaps a hang or a leak.

    Beside it comes each shape that its timeline must have, as its lane, its kind and its times.
    """

    def make(seed):
        draw = random.Random(seed)
        unit = draw.choice([20_000, MS, 300 * MS])
        moments = [moment * unit + draw.randrange(unit // 2) for moment in range(1, 400)]
        first, closing, last = moments[:6], moments[-4], moments[-3]
        plan = Plan(draw.randint(1, 4), (Open(), Submit(count=40), Collect(), Exit()))
        made, shapes, hangs = History(plan, Contract(), end=moments[-1]), [], draw.random() < 0.3

        def shape(process, kind, *times):
            shapes.append((f"worker {process}" if process else "owner", kind, *times))

        made.events += [events.Born(0, 0, -1, 100)]
        for step, (called, returned) in enumerate([first[0:2], first[2:4], (first[4], closing)]):
            made.events.append(events.Called(called, step))
            if hangs and step == 2:
                shapes.append(("calls", "stuck", called))
            else:
                error = draw.choice(["", "OSError"]) if step == 2 else ""
                made.events.append(events.Returned(returned, step, error))
                shapes.append(("calls", "raised" if error else "call", called, returned))
        if hangs:
            made.events.append(events.Stall(last, True, 1, []))
            shape(0, "life", 0)
        else:
            made.events += [events.Died(last, 0), events.Exited(last + 1, 0, 0)]
            shape(0, "life", 0, last)

        count = draw.randint(1, 9)
        free = draw.sample(moments[6:-4], 6 * count)
        lives = sorted(sorted(free[6 * each : 6 * each + 6]) for each in range(count))
        for task, (born, started, done, again, died, reaped) in enumerate(lives):
            worker, fate = task + 1, draw.choice(["leaves", "leaves", "crashes", "zombie", "stays"])
            made.events.append(events.Born(born, worker, 0, 100 + worker))
            made.produced.add(task, 0, first[2])
            made.started.add(task, worker, started)
            made.done.add(task, worker, done)
            made.outcomes.add(task, Outcome.ERROR if fate == "crashes" else Outcome.VALUE, reaped)
            shape(worker, "task", started, done)
            if fate == "stays":
                shape(worker, "life", born)
                if not hangs:
                    made.events.append(events.Orphans(made.end, [worker], True))
                    shape(worker, "orphan", last)
                continue
            status = -9 if fate == "crashes" else 0
            made.events += [
                events.Died(died, worker),
                events.Exited(died, worker, status),
                events.Reaped(reaped, worker),
            ]
            shape(worker, "life", born, died)
            if fate == "crashes":
                made.started.add(task, worker, again)
                made.events.append(events.Crashed(again, task, "sigkill", worker))
                shape(worker, "cut", again, died), shape(worker, "blow", again), shape(worker, "death", died)
                shape(0, "failure", reaped)
            if fate == "zombie":
                made.events.append(events.Zombie(reaped - 1, worker, 0, "grace"))
                shape(worker, "zombie", died, reaped)
        if draw.random() < 0.3:
            made.events += [events.Census(moments[50 * life], {"files in /dev/shm": life}) for life in range(1, 5)]
        made.events.sort(key=lambda event: event.at)
        return made, shapes

    return make


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS, chromium_sandbox=os.geteuid() != 0)


@pytest.fixture
def audit():
    return Path(__file__).with_name("audit.js").read_text()


@pytest.fixture
def visit(browser, audit):
    """Opens a folder's page. Any message, error, request for another file or fault of layout fails the test."""
    complaints = []
    page = browser.new_page()
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("request", lambda request: request.url.endswith("/index.html") or complaints.append(request.url))

    def open_page(folder, width=1200, height=800):
        page.set_viewport_size({"width": width, "height": height})
        page.goto(Path(folder, "index.html").resolve().as_uri())
        assert page.evaluate(audit) == []
        return page

    yield open_page
    page.close()
    assert complaints == []
