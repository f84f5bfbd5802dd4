import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from forkcheck.model import codec
from forkcheck.model import history as events
from forkcheck.model.plan import Collect, Exit, Open, Plan, Submit, Task
from forkcheck.model.summary import Coverage, Rate, Replay

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
HOSTILE = "</script><img src=x onerror=alert(1)><!--"


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS, chromium_sandbox=os.geteuid() != 0)


@pytest.fixture
def visit(browser):
    """Opens a folder's page. Any message, error, or request for another file fails the test."""
    complaints = []
    page = browser.new_page()
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("request", lambda request: request.url.endswith("/index.html") or complaints.append(request.url))

    def open_page(folder, width=1200):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(Path(folder, "index.html").resolve().as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield open_page
    page.close()
    assert complaints == []


def test_a_real_hang_is_drawn_wide_and_narrow(cli, visit):
    plan = Plan(1, (Open(), Submit(tasks=(Task("sigkill"),)), Collect(), Exit()))
    codec.write_json(Path("crash.json"), Replay(pool="multiprocessing", invariant="no-hang", replays=Rate(), plan=plan))
    assert cli("replay", "crash.json", "--out", "out").returncode == 1
    for width in (1200, 360):
        page = visit("out", width)
        assert page.inner_text("h1").startswith("FAIL multiprocessing")
        finding = page.locator("#finding-1")
        assert "forkcheck replay findings/no-hang-1.json" in finding.inner_text()
        for shape in ("rect.stuck", "rect.cut", "path.blow", "rect.wait", "line.violation", "line.limit"):
            assert finding.locator(shape).count(), shape


def test_a_timeline_zooms_and_explains_its_bars(report, history, visit):
    page = visit(report("out", history(tasks=20)))
    task = page.locator('rect.task[data-detail^="task 9 "]')
    task.hover()
    assert page.inner_text("output") == "task 9 · at 23 ms, for 1 ms"
    box = task.bounding_box()
    page.mouse.move(box["x"] - box["width"] / 2, box["y"])
    page.mouse.down()
    page.mouse.move(box["x"] + 1.5 * box["width"], box["y"])
    page.mouse.up()
    assert page.locator("rect.task").count() == 1
    page.click("button[value=all]")
    page.click("button[value=in]")
    assert task.bounding_box()["width"] == pytest.approx(2 * box["width"], rel=0.1)


def test_text_from_a_pool_stays_text(report, with_zombie, visit):
    with_zombie.output, with_zombie.names = HOSTILE, [HOSTILE] * 4
    with_zombie.events.append(events.Executed(0, 1, HOSTILE))
    page = visit(report("out", with_zombie, pool=HOSTILE, coverage={"idle": Coverage(4, 1, {HOSTILE: 2})}))
    assert page.locator("img").count() == 0
    assert page.text_content("details pre") == HOSTILE
    assert HOSTILE in page.get_attribute("rect.task", "data-detail")
    assert "1 of 4" in page.inner_text("#coverage")
    assert page.locator("rect.zombie").count() == 1


def test_a_long_soak_makes_a_small_page_of_few_shapes(report, history, visit):
    folder = report("out", history(tasks=100_000, tasks_each=50))
    assert (folder / "index.html").stat().st_size < 1_000_000
    assert 100 < visit(folder).locator("svg *").count() < 10_000


def test_a_load_report_has_pools_side_by_side_and_faults_shaded(cli, visit):
    Path("kills.toml").write_text('workers = 1\nwork = "sleep"\ntask = "20ms"\nfault_rate = [0, 2]\n')
    cli("load", "kills.toml", "--pool", "forkpool", "--pool", "futures", "--repeats", 1, "--time", "6s", "--out", "out")
    for width in (1200, 360):
        page = visit("out", width)
        assert page.locator("figure.chart").first.locator(".series rect").count() == 4
        assert page.locator("details[open] .shades rect").count()
        assert page.locator("details[open] polyline").count()
