"""A script makes each call of a real program, and a sound pool gets through it."""

import subprocess
import sys

import pytest

from forkcheck.model.contract import Contract, Subject
from forkcheck.model.history import History
from forkcheck.model.plan import BusyThread, Cancel, Collect, Exit, Open, Plan, SecondPool, Shutdown, Submit, Task
from forkcheck.model.verdict import Breach
from forkcheck.triage.export.pools import spelling_of
from forkcheck.triage.export.script import scripts_for
from forkcheck.triage.export.source import Evidence

CARRIER = Submit(4, (Task("sleep", 20),), callback="quick")
FORKING = Submit(3, (Task("fork", 1), Task("nested"), Task("nested-kept")))
MAPS = [
    Submit(3, via="map", input="raising"),
    Submit(3, via="imap", input="feedback"),
    Submit(3, via="imap-unordered", input="blocking", read="first"),
    Submit(3, via="map", input="lazy", read="nothing"),
    Submit(3, via="map", read="in-time", buffered=True),
]
PLANS = {
    "threads and handlers": (
        "forkpool",
        [
            Open(by="thread"),
            BusyThread("imports"),
            Submit(by="handler"),
            Submit(by="background"),
            Shutdown(by="thread"),
        ],
    ),
    "callbacks": (
        "futures",
        [Open(), CARRIER, Submit(by="callback"), Cancel(by="callback"), CARRIER, Shutdown("nowait", by="callback")],
    ),
    "maps in a with block": ("forkpool", [Open(), *MAPS, Shutdown(block=True)]),
    "pools": ("forkpool", [Open(), SecondPool(stays=True), FORKING, Shutdown("drop"), Collect()]),
    "atexit": (
        "multiprocessing",
        [Open(), Submit(), Collect("uncollected"), Submit(by="atexit"), Shutdown(), Collect()],
    ),
    "joblib": ("joblib", [Open(), Submit(2), Collect(), MAPS[0], MAPS[2], Shutdown()]),
}


@pytest.mark.parametrize(("pool", "steps"), PLANS.values(), ids=PLANS)
def test_a_sound_pool_gets_to_the_end_of_the_script(pool, steps, tmp_path):
    history = History(Plan(2, (*steps, Exit())), Contract(), end=20 * 10**9)
    evidence = Evidence(pool, Subject(pool, ""), history, "exactly-once", Breach("lost", "A task is lost.", 0))
    script = scripts_for(evidence, [])[0]
    assert script.count("values = {number") == 1
    (tmp_path / "script.py").write_text(script.replace("values = {number", "print('the end'); values = {number"))
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "the end\nThe bug does not show.\n"), done.stderr
    # A pool may print a traceback of its own, as joblib does when a map is dropped.
    assert 'script.py", line' not in done.stderr


def test_a_script_finds_a_pool_in_the_folder_of_the_search_when_exported_elsewhere(tmp_path):
    (tmp_path / "far_pool.py").touch()
    subject, breach = Subject("far_pool:Pool", "", is_factory=True), Breach("lost", "", 0)
    history = History(Plan(1, (Open(), Exit())), Contract())
    spelling = spelling_of(Evidence(subject.pool, subject, history, "exactly-once", breach, str(tmp_path)))
    assert repr(str(tmp_path)) in spelling.opening(1, {})[0]
