"""No report and no finding is lost."""

import errno
import os
from pathlib import Path

import pytest

import forkcheck
from forkcheck.report.progress import Progress
from forkcheck.report.text import render


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


class During(Progress):
    def __init__(self, action):
        self.started = lambda *_: action()


def search(**settings):
    return forkcheck.run("small.toml", runs=1, seed=0, out="out", **settings)


def test_an_earlier_report_stays_whole_until_the_new_one_replaces_it(project):
    project.break_pool("always")
    search()
    project.write("out/findings/notes.txt", "mine")
    before, during = files_in("out"), {}
    project.break_pool()
    assert search(progress=During(lambda: during.update(files_in("out")))).summary.verdict == "pass"
    assert during == before
    assert os.listdir("out/findings") == ["notes.txt"]
    assert not list(Path("out").glob(".*"))


def test_a_second_search_in_the_folder_is_refused(project):
    def second():
        with pytest.raises(forkcheck.UsageError, match="another search is writing its report in out"):
            search()

    assert search(progress=During(second)).summary.verdict == "pass"
    assert search().summary.verdict == "pass"


@pytest.mark.parametrize(("bugs", "verdict"), [(["always"], "fail"), ([], "inconclusive")])
def test_a_full_disk_costs_neither_the_findings_nor_the_earlier_report(project, monkeypatch, bugs, verdict):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    search()
    before = files_in("out")
    project.break_pool(*bugs)
    monkeypatch.setattr(Path, "write_bytes", full)
    outcome = search()
    assert (outcome.summary.verdict, len(outcome.summary.findings)) == (verdict, len(bugs))
    assert "cannot write a report in out: No space left on device" in render(*outcome)
    assert "forkcheck replay" not in render(*outcome)
    assert files_in("out") == before
