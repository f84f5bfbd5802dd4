"""The scorecard accuses other people's code, so its rules for a bold word and for a found bug are tested."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from forkcheck.model import codec
from forkcheck.model.summary import Finding, Rate, Replay
from forkcheck.model.verdict import INVARIANTS, Breach

HERE = Path(__file__).parent
REPORTS = HERE.parents[1] / "reports"

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(HERE)
    import commands
    from catalogue import Bug, Catalogue, Subject, harms_of
    from page import mark, render
    from results import Card, Cause, Results, Search
    from scorecard import Scorecard
    from searches import Searcher, one_for_each, title_of

CATALOGUE = Catalogue.read()


def finding(*causes, invariant="no-hang", text="result() of task 0 never returns", details=(), **more):
    breach = Breach("hang", text, 0, details)
    more = {"steps": [], "replays": Rate(5, 5), "shrunk": True, "title": "The pool hangs"} | more
    return Finding(invariant=invariant, breach=breach, causes=list(causes), **more)


def cause(**more):
    usual = {"file": "no-hang-1", "invariant": "no-hang", "also": [], "title": "It hangs", "steps": ["exit"]}
    return Cause(**usual | {"where": "", "replays": Rate(5, 5)} | more)


def search(subject="futures-3.15.1", seed=1, **more):
    usual = {"title": subject, "seconds": 1, "runs": 1, "cores": 2, "at_once": 1, "outcomes": {}}
    return Search(subject=subject, seed=seed, **usual | more)


def test_the_page_is_what_its_results_give(tmp_path):
    shutil.copytree(REPORTS / "scorecard", tmp_path / "scorecard")
    subprocess.run([sys.executable, HERE / "scorecard.py", "--page-only", "--out", tmp_path], check=True)
    assert (tmp_path / "scorecard.md").read_text() == (REPORTS / "scorecard.md").read_text()


def test_the_kept_files_are_those_of_the_rows_and_name_no_path():
    searches = Results.read(REPORTS / "scorecard" / "results.json").searches
    rows = [(each.subject, cause) for each in searches if each.card for cause in each.card.causes]
    wanted = {f"{name}/{cause.file}{end}" for name, cause in rows for end in (".json", ".py")[: 1 + cause.is_bold]}
    files = list((REPORTS / "scorecard").glob("*/*"))
    assert {f"{path.parent.name}/{path.name}" for path in files} == wanted
    assert {name for name, _ in rows} <= {subject.name for subject in CATALOGUE.subjects if not subject.old}
    for saved in (codec.read_json(path, Replay) for path in files if path.suffix == ".json"):
        assert (saved.python, saved.folder, saved.folders, "/" in saved.pool) == (None, "", [], False)


AT_EXIT = {"text": "The interpreter's exit never returns", "steps": ["exit with no shutdown"]}
IN_TASK = {"title": "The pool hangs when a worker dies in a task", "steps": ["submit 1 task that sleeps 1 ms"]}


@pytest.mark.parametrize(
    ("pool", "found", "promise"),
    [
        ("futures", finding("cancel", "max_tasks_per_child=2"), "documented use"),
        ("futures", finding("a-use-that-is-not-listed"), None),
        ("futures", finding("worker-death"), "BrokenProcessPool"),
        ("futures", finding("worker-death", "failed-fork"), None),
        ("futures", finding("worker-death", invariant="no-zombies"), None),
        ("futures", finding(**AT_EXIT), "clean exit"),
        ("multiprocessing", finding(**AT_EXIT), None),
        ("multiprocessing", finding("shutdown-kill"), "documented use"),
        ("multiprocessing", finding("shutdown-kill", steps=["install a handler for SIGTERM"]), None),
        ("multiprocessing", finding("worker-death"), None),
        ("loky", finding("worker-death", "start_method=fork"), None),
        ("pebble", finding("worker-death", **IN_TASK), "ProcessExpired"),
        ("pebble", finding("worker-death", **IN_TASK, text="result() of task 1 never returns"), None),
        ("pebble", finding("worker-death", title="The pool hangs when a worker dies while it is idle"), None),
        ("gunicorn", finding("resize", details=("  at gunicorn/arbiter.py:400 in stop",)), None),
        ("forkpool", finding("failed-fork", "a-use-that-is-not-listed", invariant="no-leaks"), "all nine"),
    ],
)
def test_a_promise_covers_only_what_the_pool_documents(pool, found, promise):
    broken = CATALOGUE.promise_broken_by(pool, found)
    assert (broken and broken.name) == promise


def test_a_bug_is_not_shown_by_a_finding_with_other_harms():
    bug = Bug(id="1", subject="", trigger="", invariants=("no-hang",), harms=("worker-death",), shows=("^cancel$",))
    shown = [("worker-death", "cancel"), ("cancel",), ("worker-death",), ("worker-death", "cancel", "failed-fork")]
    assert [bug.is_shown_by(finding(*causes)) for causes in shown] == [True, False, False, False]
    assert harms_of(finding("worker-death", "stillbirth", "unloadable-result")) == {"stillbirth", "bad-pickle"}


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (cause(promise="p", script=Rate(1, 5)), "**broken**"),
        (cause(promise="p", script=Rate(0, 5)), "fails"),
        (cause(promise="p"), "fails"),
        (cause(promise="p", script=Rate(5, 5), steps=[]), "fails"),
        (cause(promise="p", script=Rate(5, 5), replays=Rate(0, 20)), "fails"),
        (cause(delay="A stop takes 30 s"), "delay"),
        (cause(promise="p", script=Rate(5, 5), invariant="recovers", also=["no-hang"]), "side effect"),
    ],
)
def test_a_cell_is_bold_only_for_its_own_confirmed_finding(row, expected):
    assert mark(Card(verdicts=dict.fromkeys(INVARIANTS, "fail"), causes=[row], left_out=0), "no-hang") == expected


def test_an_option_is_named_only_if_it_is_known_to_matter():
    found = finding(title="The pool hangs, with cancel, keep_alive=True")
    titles = map(title_of, [found, replace(found, shrunk=False), replace(found, replays=Rate(1, 5))])
    assert list(titles) == [found.title, "The pool hangs", "The pool hangs, with cancel"]
    assert title_of(finding(title="The pool hangs when this and that", shrunk=False)) == "The pool hangs"


def test_rows_of_one_cause_are_joined_and_the_confirmed_one_stays():
    bold, other = cause(title="b", bugs=("8",), promise="p", script=Rate(5, 5)), cause(title="c")
    joined = cause(title="a", bugs=("8",), invariant="recovers")
    assert one_for_each([joined, bold, other, cause(title="c", steps=[])]) == [bold, other]
    assert (bold.also, other.also) == (["recovers"], [])


def test_bugs_with_no_public_report_come_first():
    causes = [
        cause(title=title, bugs=bugs, promise="p", script=Rate(5, 5)) for title, bugs in [("Old", ("7",)), ("New", ())]
    ]
    card = Card(verdicts=dict.fromkeys(INVARIANTS, "pass"), causes=causes, left_out=0)
    page = render(CATALOGUE, Results(searches=[search(card=card)]))
    assert page.index("| New |") < page.index("| Old |")


class Scripted:
    """Stands for the searcher. Each bug is found with the seeds that are given for it."""

    at_once = 1

    def __init__(self, seeds):
        self.seeds, self.asked = seeds, []

    def alone(self):
        return self

    def search(self, subject, seed, bugs, *, with_card):
        self.asked.append((seed, [bug.id for bug in bugs]))
        outcomes = {bug.id: "found" if seed in self.seeds[bug.id] else "missed" for bug in bugs}
        return search(subject.name, seed, outcomes=outcomes)


def test_seeds_are_spent_only_on_what_is_open_and_a_blind_bug_has_one_search_ever(tmp_path):
    subject = Subject(pool="pool", old=True)
    *known, blind = (Bug(id=name, subject="pool", trigger="", invariants=(), seeds=3) for name in "abcd")
    catalogue = Catalogue(format=2, subjects=(subject,), known=tuple(known), blind=(replace(blind, seeds=1),))
    searcher = Scripted({"a": {1, 2}, "b": {3}, "c": {2, 3}, "d": {2}})
    for _ in range(2):
        scorecard = Scorecard(catalogue, tmp_path)
        scorecard.measure(searcher, [subject])
    assert searcher.asked == [(1, list("abcd")), (2, list("abc")), (3, ["c"])]
    assert list(map(scorecard.results.is_found, (*known, *catalogue.blind))) == [True, False, True, False]
    scorecard.results.searches.clear()
    assert scorecard.open_bugs(subject) == known


def test_a_blind_bug_is_searched_first_and_no_second_seed_comes_before_a_first(tmp_path):
    subjects = tuple(Subject(pool=name, old=True) for name in "abc")
    *known, blind = (Bug(id=name, subject=name, trigger="", invariants=(), seeds=3) for name in "abc")
    catalogue = Catalogue(format=2, subjects=subjects, known=tuple(known), blind=(replace(blind, seeds=1),))
    searcher = Scripted(dict.fromkeys("abc", (1, 2)))
    Scorecard(catalogue, tmp_path).measure(searcher, list(subjects))
    assert (searcher.asked[0], [seed for seed, _ in searcher.asked]) == ((1, ["c"]), [1, 1, 1, 2, 2])


@pytest.mark.long
def test_a_search_ends_once_it_has_its_bug(tmp_path):
    subject = Subject(pool="multiprocessing")
    bug = Bug(id="1", subject=subject.name, trigger="", invariants=INVARIANTS, harms=("any",))
    done = Searcher(CATALOGUE, tmp_path, tmp_path, seconds=200).search(subject, 1, [bug], with_card=False)
    assert (done.outcomes, done.seconds < 170) == ({"1": "found"}, True)


def test_a_search_that_is_stopped_counts_for_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(commands.stopping, "is_set", lambda: True)
    with pytest.raises(commands.Stopped):
        Searcher(CATALOGUE, tmp_path, tmp_path).search(Subject(pool="forkpool"), 1, [], with_card=True)
