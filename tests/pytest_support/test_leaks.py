import re

import psutil

LEAKY = """
import multiprocessing, os, subprocess, time
import pytest

kept = []

def test_child(tmp_path):
    kept.append(subprocess.Popen(["sleep", "301"]))

def test_zombie():
    if not (pid := os.fork()):
        os._exit(0)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)

def test_daemon():
    subprocess.run(["sh", "-c", "sleep 302 &"], env={"PATH": os.defpath}, start_new_session=True)

def test_open_pool():
    kept.append(multiprocessing.get_context("fork").Pool(2))

def test_forkserver_child():
    for seconds in (0, 303):
        kept.append(multiprocessing.get_context("forkserver").Process(target=time.sleep, args=[seconds], daemon=True))
        kept[-1].start()

@pytest.fixture
def careless():
    kept.append(subprocess.Popen(["sleep", "304"]))

def test_fixture(careless):
    pass

def test_the_next_is_not_blamed():
    pass
"""
TIDY = """
import multiprocessing, os, subprocess, unittest
from concurrent.futures import ProcessPoolExecutor
import pytest

def running():
    with subprocess.Popen(["sleep", "305"]) as process:
        yield
        process.kill()

own = pytest.fixture(running, name="own")
wide = pytest.fixture(running, name="wide", scope="module")

@pytest.fixture(scope="session", params=["fork", "forkserver"])
def lazy(request):
    with ProcessPoolExecutor(2, multiprocessing.get_context(request.param)) as pool:
        yield pool

def test_fixtures(own, wide):
    pass

def test_lazy_workers(lazy):
    assert lazy.submit(abs, -1).result() == 1

def test_helpers():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(abs, [-1]) == 1

def test_finalizer(request):
    process = subprocess.Popen(["sleep", "306"])
    request.addfinalizer(lambda: (process.kill(), process.wait()))

class Case(unittest.TestCase):
    def test_cleanup(self):
        process = self.enterContext(subprocess.Popen(["sleep", "307"]))
        self.addCleanup(process.kill)
"""
MARKED = """
import subprocess
import pytest

kept = []

def test_unmarked():
    kept.append(subprocess.Popen(["sleep", "308"]))

@pytest.mark.forkcheck_leaks(False)
def test_exempt():
    kept.append(subprocess.Popen(["sleep", "308"]))

@pytest.mark.forkcheck_leaks
def test_marked():
    kept.append(subprocess.Popen(["sleep", "309"]))

def teardown_module():
    alive = [process.poll() is None for process in kept]
    for process in kept:
        process.kill()
        process.wait()
    assert alive == [True, True, False]
"""


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_each_kind_of_leak_is_named_and_ended(project):
    project.write("test_leaky.py", LEAKY)
    output = project.pytest("--forkcheck-leaks").stdout
    assert re.search(r"5 failed, 2 passed, (\d+ warnings?, )?1 error", output), output
    for line in (r"child \d+: sleep 301", r"zombie \d+", r"orphan \d+: sleep 302", r"child \d+: a fork of pytest"):
        assert re.search(line, output)
    assert "could not all be ended" not in output
    assert not any(is_running(int(pid)) for pid in re.findall(r"(?:child|orphan|descendant) (\d+):", output))


def test_fixtures_and_helpers_raise_no_alarm(project):
    project.write("test_tidy.py", TIDY)
    result = project.pytest("--forkcheck-leaks")
    assert result.returncode == 0, result.stdout


def test_the_marker_checks_only_its_own_test(project):
    project.write("test_marked.py", MARKED)
    output = project.pytest().stdout
    assert "FAILED test_marked.py::test_marked" in output
    assert "1 failed, 2 passed in" in output
