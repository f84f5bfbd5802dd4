"""Line coverage, from the source of a pool to the report."""

import json
import subprocess
import sys
from pathlib import Path

from forkcheck.model.lines import SourceFile
from forkcheck.report.lines import joined, pools_own, report_of

SOURCE = '''\
LIMIT = 1


class Pool:
    def unused(self):
        raise NotImplementedError

    def submit(self, task):
        """No statement."""
        global LIMIT
        try:
            self.send(
                task,
            )
        except KeyError:
            raise
        except OSError:
            self.retry()
        match task:
            case 1:
                return 1
        if task:
            raise ValueError(task)
'''
POOL = """\
import forkpool


class Pool(forkpool.Pool):
    def __init__(self, workers):
        if workers == 1:
            self.size = "<b>one</b>"
        elif workers == 2:
            self.size = "two"
        else:
            raise ValueError("never")
        super().__init__(workers)
"""


def file_with(ran, attacked=(), text=SOURCE, path="/a/pool.py"):
    return SourceFile("pool.py", path, text, list(ran), list(attacked))


def test_statements_of_functions_count_and_a_clause_that_was_only_tested_did_not_run():
    totals, _ = report_of([file_with([1, 4, 5, 8, 11, 13, 15, 17, 18, 19, 20, 22], [13])], is_partial=False)
    assert (totals.statements, totals.ran, totals.attacked, totals.error_branches) == (11, 6, 1, 4)
    assert totals.missed == ["pool.py:15", "pool.py:23", "pool.py:6"]


def test_a_file_that_was_only_imported_or_cannot_be_parsed_is_left_out():
    assert report_of([file_with([1, 4, 5, 8]), file_with([2], text="def (:\n 1")], is_partial=False) == (None, {})


def test_a_file_is_joined_across_machines_but_not_with_another_version():
    edited = file_with([3], text=f"\n{SOURCE}")
    assert joined([file_with([1], [1]), file_with([2], path="/b/pool.py"), edited]) == [file_with([1, 2], [1]), edited]


def test_the_pool_is_the_users_code_and_the_busiest_package_or_else_the_standard_library():
    def at(path, *ran):
        return SourceFile("/".join(path.split("/")[-2:]), path, SOURCE, list(ran), [])

    standard, own = at("/lib/python3.15/multiprocessing/pool.py", 11, 12, 19, 22), at("/home/mine.py", 6)
    library, plumbing = at("/v/site-packages/loky/a.py", 11, 12), at("/v/site-packages/psutil/a.py", 1, 4, 5, 8, 11)
    assert pools_own([standard, own, library, plumbing]) == [own, library]
    assert standard in pools_own([standard, at("/home/mine.py", 1)])


def missing_for_coverage_py(folder):
    options = ["--data-file", f"{folder}/lines.coverage", "--include", "flawed.py", "--show-missing"]
    done = subprocess.run([sys.executable, "-m", "coverage", "report", *options], capture_output=True, text=True)
    return next(line for line in done.stdout.splitlines() if line.startswith("flawed.py")).partition("%")[2].strip()


def test_searches_report_their_lines_and_merge_them(project, cli):
    project.write("flawed.py", POOL)
    small = Path("small.toml").read_text()
    for workers in (1, 2):
        project.write("small.toml", small.replace("workers = 2", f"workers = {workers}"))
        done = cli("run", "small.toml", "--runs", 2, "--out", workers)
        assert done.returncode == 0
        assert "\nlines of the pool: " in done.stdout and "\nerror branches that never ran: " in done.stdout
    assert cli("report", 1, 2, "--out", "both").returncode == 0
    assert [missing_for_coverage_py(folder) for folder in (1, 2, "both")] == ["8-11", "7, 11", "11"]
    assert f"{project.root.name}/flawed.py:11" in project.summary("both")["lines"]["missed"]
    page = Path("both/index.html").read_text()
    assert '<span class="is-ran">            self.size = &#34;&lt;b&gt;one' in page
    assert "line 11</a> in Pool.__init__" in page


def test_the_users_own_coverage_run_still_sees_the_owner(project):
    project.write("flawed.py", POOL)
    project.write(".coveragerc", "[run]\npatch = subprocess\ninclude = flawed.py\n")
    for arguments in (["run", "-m", "forkcheck", "run", "small.toml", "--runs", "2"], ["combine"], ["json"]):
        subprocess.run([sys.executable, "-m", "coverage", *arguments], check=True, capture_output=True)
    assert json.loads(Path("coverage.json").read_text())["files"]["flawed.py"]["missing_lines"] == [7, 11]
    assert missing_for_coverage_py("reports/latest") == "7, 11"
