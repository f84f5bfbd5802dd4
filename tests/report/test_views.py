import re
from xml.etree import ElementTree

import junitparser
import pytest
from markdown_it import MarkdownIt

from forkcheck.model.errors import UsageError
from forkcheck.report import page, stored, views

HOSTILE = "<img src=x>\x1b[2J\x00 ``` | [a](http://b) @you"
# What Jenkins's junit-10.xsd asks of the elements that we use: required attributes, optional ones, and children.
SCHEMA = {
    "testsuites": ("", "name time tests failures errors", "testsuite"),
    "testsuite": ("name tests failures errors", "time skipped timestamp hostname", "properties testcase"),
    "properties": ("", "", "property"),
    "property": ("name value", "", ""),
    "testcase": ("name", "time classname", "skipped error failure"),
    **dict.fromkeys(["skipped", "error", "failure"], ("", "type message", "")),
}
TOTALS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def check_schema(path):
    root = ElementTree.parse(path).getroot()
    assert root.tag == "testsuites"
    for element in root.iter():
        required, optional, children = (set(names.split()) for names in SCHEMA[element.tag])
        assert required <= element.attrib.keys() <= required | optional
        assert {child.tag for child in element} <= children
        assert re.fullmatch(r"\d+(\.\d{1,3})?", element.get("time", "0"))
        for total in TOTALS.keys() & element.attrib.keys():
            assert int(element.get(total)) == len(list(element.iter(TOTALS[total])))


def results_by_case(folder):
    check_schema(folder / "junit.xml")
    [suite] = junitparser.JUnitXml.fromfile(str(folder / "junit.xml"))
    return {case.name: [type(result).__name__ for result in case.result] for case in suite}


def test_junit_is_green_only_for_what_was_exercised(report, history):
    results = results_by_case(report("out", history()))
    assert (results["verdict"], results["exactly-once"], results["no-leaks"]) == ([], [], ["Skipped"])


def test_junit_fails_the_broken_invariant_and_gives_the_replay_command(report, with_zombie):
    folder = report("out", with_zombie)
    assert results_by_case(folder)["no-zombies"] == ["Failure"]
    assert "forkcheck replay findings/no-zombies-1.json" in (folder / "junit.xml").read_text()


def test_junit_is_red_for_a_verdict_without_a_finding(report, history):
    assert results_by_case(report("a", history(), targets=["no-leaks"]))["verdict"] == ["Error"]
    assert results_by_case(report("b", history(), verdict="fail", reasons=["slower"]))["verdict"] == ["Failure"]


def test_a_pools_words_stay_text_in_xml_and_markdown(report, with_zombie):
    folder = report("out", with_zombie, pool=HOSTILE, reasons=[HOSTILE])
    assert results_by_case(folder)["no-zombies"] == ["Failure"]
    shown = MarkdownIt("commonmark").enable("table").render((folder / "summary.md").read_text())
    assert not any(markup in shown for markup in ("<img", "<a ", "\x1b"))
    assert shown.count("&lt;img src=x&gt;") == 2
    assert shown.count("<tr>") == 10


def test_a_failure_to_render_costs_only_that_file(report, with_zombie, history, monkeypatch, capsys):
    report("out", history())
    monkeypatch.setattr(page, "render", lambda summary, folder: 1 / 0)
    folder = report("out", with_zombie)
    assert stored.summary_in(folder).verdict == "fail"
    assert "FAIL" in (folder / "summary.md").read_text()
    assert not (folder / "index.html").exists()
    assert "index.html was not written: ZeroDivisionError" in capsys.readouterr().err


@pytest.mark.parametrize("name", views.NAMES)
def test_another_programs_file_is_never_replaced(report, history, workdir, name):
    (workdir / name).write_text("mine")
    with pytest.raises(UsageError, match="not forkcheck's to replace"):
        report(".", history())
    assert (workdir / name).read_text() == "mine"


def test_a_damaged_history_costs_the_page_only_its_timeline(report, with_zombie):
    folder = report("out", with_zombie)
    (folder / "findings/no-zombies-1.history.json").write_text("{")
    views.write(stored.summary_in(folder), folder)
    written = (folder / "index.html").read_text()
    assert "cannot be drawn" in written
    assert "has not reaped it" in written


def test_a_passing_report_is_small(report, history):
    assert sum(path.stat().st_size for path in report("out", history()).iterdir()) < 60_000
