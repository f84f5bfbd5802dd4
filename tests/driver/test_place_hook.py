"""The hook alone, in a fresh interpreter."""

import json
import subprocess
from pathlib import Path

import pytest

from forkcheck.driver import place_hook

POOL = """\
import threading
lock, done = threading.Lock(), []

def work():
    with lock:
        done.append(1)
    done.append(1)
    threading.main_thread()
    for _ in each():
        pass
    done.append(2)

def each():
    yield
"""
PROBE = """\
import json, signal, sys, traceback
import pool
from place_hook import function_of, line_of, watch_places

setup, interrupted = sys.argv[1], int(sys.argv[2])
places, handled, frames = [], [], []
exec(setup)

def arrive(frame, event):
    places.append([*line_of(frame), event])
    return len(places) == interrupted

watch_places(lambda frame: function_of(frame)[0] == "pool", arrive)
try:
    pool.work()
except KeyboardInterrupt as error:
    frames = [each.name for each in traceback.extract_tb(error.__traceback__)]
print(json.dumps(dict(places=places, handled=handled, frames=frames, done=pool.done, locked=pool.lock.locked())))
"""
USUAL = "signal.signal(signal.SIGINT, signal.default_int_handler)"


@pytest.fixture
def probe(each_python, tmp_path):
    (tmp_path / "pool.py").write_text(POOL)
    (tmp_path / "probe.py").write_text(PROBE)
    (tmp_path / "place_hook.py").write_text(Path(place_hook.__file__).read_text())

    def run(interrupted=0, setup=USUAL):
        command = [each_python, "-S", tmp_path / "probe.py", setup, str(interrupted)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert not done.stderr
        return json.loads(done.stdout) if done.stdout else done.returncode

    return run


def test_the_places_are_where_the_interpreter_looks_for_signals(probe):
    places = probe()["places"]
    assert [place for place in places if place[2] not in ("loop", "after __exit__")] == [
        ["def work():", 0, "start"],
        ["done.append(1)", 0, "after append"],
        ["done.append(1)", 1, "after append"],
        ["threading.main_thread()", 0, "before main_thread"],
        ["done.append(2)", 0, "after append"],
    ]


def test_ctrl_c_lands_at_its_place_and_never_between_a_with_and_its_lock(probe):
    places = probe()["places"]
    for number, (_, _, event) in enumerate(places, 1):
        seen = probe(number)
        assert (seen["places"], seen["locked"], "work" in seen["frames"]) == (places[:number], False, True)
        assert len(seen["done"]) == sum(place[2] == "after append" for place in places[:number])
        assert seen["frames"][-1] == "work" or not event.startswith("after")


def test_ctrl_c_goes_through_whatever_is_installed(probe):
    own = probe(2, "signal.signal(signal.SIGINT, lambda _, frame: handled.append(frame.f_code.co_name))")
    assert (own["handled"], own["done"]) == (["work"], [1, 1, 2])
    assert probe(2, "signal.signal(signal.SIGINT, signal.SIG_IGN)")["done"] == [1, 1, 2]
    assert probe(2, f"{USUAL}; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])")["done"] == [1, 1, 2]
    assert probe(2, "signal.signal(signal.SIGINT, signal.SIG_DFL)") == -2
