import shlex
from pathlib import Path

import pytest
from playwright.sync_api import expect

from forkcheck.model import codec
from forkcheck.model import history as events
from forkcheck.model.plan import Collect, Exit, Open, Plan, Submit, Task
from forkcheck.model.summary import Coverage, Rate, Replay
from forkcheck.report import stored
from forkcheck.report.review import review

AXE = Path(__file__).parents[2] / ".tools/axe/node_modules/axe-core/axe.min.js"
HOSTILE = "</script><img src=x onerror=alert(1)><!--"


def test_a_real_hang_is_drawn_wide_and_narrow(cli, visit):
    plan = Plan(1, (Open(), Submit(tasks=(Task("sigkill"),)), Collect(), Exit()))
    codec.write_json(Path("crash.json"), Replay(pool="multiprocessing", invariant="no-hang", replays=Rate(), plan=plan))
    assert cli("replay", "crash.json", "--out", "out").returncode == 1
    for width in (1200, 360):
        page = visit("out", width)
        assert page.inner_text("h1").startswith("FAIL multiprocessing")
        finding = page.locator("#finding-1")
        assert f"forkcheck replay {Path.cwd()}/out/findings/no-hang-1.json" in finding.inner_text()
        for shape in ("rect.stuck", "rect.cut", "path.blow", "rect.wait", "line.violation", "line.limit"):
            assert finding.locator(shape).count(), shape


def test_a_timeline_zooms_and_explains_its_bars(report, history, visit):
    page = visit(report("out", history(tasks=20)))
    task = page.locator('rect.task[data-detail^="task 9 "]')
    task.hover()
    assert page.inner_text("output") == "task 9 · from 23 ms to 24 ms (1 ms)"
    box = task.bounding_box()
    page.mouse.move(box["x"] - box["width"] / 2, box["y"])
    page.mouse.down()
    page.mouse.move(box["x"] + 1.5 * box["width"], box["y"])
    page.mouse.up()
    assert page.locator("rect.task").count() == 1
    page.click("button[value=all]")
    page.click("button[value=in]")
    assert task.bounding_box()["width"] == pytest.approx(2 * box["width"], rel=0.1)


def test_every_shape_is_reached_by_keyboard_with_its_details_on_screen(report, history, visit):
    page = visit(report("out", history(tasks=12, tasks_each=1)), 390, 400)
    svg, output, seen = page.locator("svg"), page.locator("output"), set()
    page.focus("button[value=all]")
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    for row in svg.locator("g").all():
        page.keyboard.press("Home")
        for _ in range(row.locator("[data-detail]").count()):
            seen.add(output.inner_text())
            page.keyboard.press("ArrowRight")
        ring, line = svg.locator(".ring").bounding_box(), output.bounding_box()
        assert 0 <= ring["y"] < ring["y"] + ring["height"] <= line["y"] <= 401 - line["height"]
        page.keyboard.press("ArrowDown")
    shapes = svg.locator("[data-detail]")
    assert seen == set(shapes.evaluate_all("all => all.map((shape) => shape.dataset.detail)"))
    whole = shapes.count()
    page.keyboard.press("+")
    assert shapes.count() < whole
    page.keyboard.press("0")
    assert shapes.count() == whole


def test_a_command_is_copied_by_keyboard_and_works_from_any_folder(report, with_zombie, visit):
    folder = report("it's $HOME #1", with_zombie).resolve()
    page = visit(folder)
    page.focus("button[value=all]")
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("button.copy").first).to_have_text("Copied", timeout=60_000)
    page.evaluate("document.body.appendChild(document.createElement('input')).focus()")
    page.keyboard.press("Control+V")
    assert shlex.split(page.input_value("input")) == ["forkcheck", "replay", f"{folder}/findings/no-zombies-1.json"]


def test_a_failed_invariant_leads_to_its_findings_and_back(eventful, report, visit):
    folder = report("out", *(eventful(seed)[0] for seed in range(4)))
    page = visit(folder)
    failed = [name for name, tally in stored.summary_in(folder).invariants.items() if tally.failed]
    assert len(failed) > 2
    for name in failed:
        page.locator(f"#invariant-{name} a").first.click()
        page.locator("article:target").get_by_role("link", name=name).click()
        assert page.get_attribute(":target", "id") == f"invariant-{name}"


def test_what_a_pass_leaves_open_is_on_its_first_screen(report, history, visit):
    fields = {"not_exercised": ["stillbirth", "cancel", "retries=1"], "doubts": {"starved": 2}}
    header = visit(report("out", history(), **fields), 390).locator("header")
    assert header.bounding_box()["height"] < 800
    for words in (
        "no-leaks",
        "faults not tried\nstillbirth",
        "cancel",
        "retries=1",
        "2 runs: the machine was too busy",
    ):
        assert words in header.inner_text()


def test_an_inconclusive_run_has_its_reason_even_beside_a_failure(report, history, with_zombie, visit):
    doubted = history()
    doubted.events.append(events.Doubted(doubted.end, "no-hang", "it may have been hung"))
    report("a", doubted, with_zombie), report("b", history())
    row = visit(review(["b", "a"], "all")[1]).locator("#invariant-no-hang")
    assert row.locator("td.number").all_inner_texts() == ["2", "0", "1"]
    assert "inconclusive: it may have been hung" in row.inner_text()


@pytest.mark.skipif(not AXE.exists(), reason="axe-core is not installed: .ci/run does that")
@pytest.mark.parametrize(("scheme", "width"), [("light", 1200), ("dark", 390)])
def test_axe_finds_no_barrier(eventful, report, history, visit, scheme, width):
    report("a", eventful(3)[0], pool="one"), report("b", pool="two", targets=["no-hang"])
    report("c", history(), coverage={"idle": Coverage(4, 1, {"kill": 2})})
    for folder in ("b", "c", review(["a", "b", "c"], "all")[1]):
        page = visit(folder, width)
        page.emulate_media(color_scheme=scheme)
        page.evaluate(AXE.read_text())
        barriers = page.evaluate("async () => (await axe.run()).violations")
        assert [(each["id"], each["nodes"][0]["html"]) for each in barriers] == []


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
