"""Which processes of a watched program count as workers."""

import pytest

MEET = """
gate, key = os.pipe()
def wait_for_all():
    os.close(key)
    os.read(gate, 1)
def start(count, work=wait_for_all):
    children = [fork(work) for _ in range(count)]
    os.close(key)
    for pid in children:
        os.waitpid(pid, 0)
"""
JOB = 'touch "$1.here"; until [ "$(echo *.here | wc -w)" -ge "$2" ]; do sleep 0.01; done\n'
JOBS = "for id in $(seq {count}); do sh job.sh $id {count} & {beside}; done; wait"
PIPELINE = "seq {count} | sort | xargs -P{count} -I@ sh job.sh @ {count} | sort"


@pytest.fixture(autouse=True)
def job(workdir):
    """It ends only when so many of its like have begun."""
    (workdir / "job.sh").write_text(JOB)


@pytest.mark.parametrize("interpreter", ["sh", "bash"])
@pytest.mark.parametrize(
    ("script", "count", "match", "verdicts"),
    [
        (JOBS, 4, None, {"fail"}),
        (JOBS, 3, None, {"pass", "inconclusive"}),
        (JOBS, 3, "^sh job", {"pass"}),
        (PIPELINE, 4, None, {"inconclusive"}),
        (PIPELINE, 4, "^sh job", {"fail"}),
        (PIPELINE, 3, "job", {"pass"}),
        ("for id in $(seq {count}); do sh job.sh $id {count} | sh -c cat & done; wait", 3, None, {"inconclusive"}),
        ("for id in $(seq {count}); do (sh job.sh $id {count} &); done | cat", 4, "^sh job", {"fail"}),
    ],
)
def test_a_shells_pool_gets_the_right_verdict_or_none(shell, interpreter, script, count, match, verdicts):
    script = script.format(count=count, beside=': "$(date)"')
    assert shell(script, interpreter, max_workers=3, workers_match=match).verdict in verdicts


@pytest.mark.parametrize(
    ("count", "match", "verdict"), [(3, None, "pass"), (4, None, "inconclusive"), (3, "py", "pass"), (4, "py", "fail")]
)
def test_a_wrapper_hides_nothing(python, count, match, verdict):
    summary = python(f"{MEET}start({count})", ["timeout", "100"], max_workers=3, workers_match=match)
    assert (summary.verdict, summary.account.most_at_once) == (verdict, count)


@pytest.mark.parametrize(("count", "verdict"), [(2, "pass"), (3, "fail")])
@pytest.mark.parametrize("middle", ["os.waitpid(child, 0)", "pass"], ids=["a child for its task", "a double fork"])
def test_a_worker_and_its_only_child_are_one(python, middle, count, verdict):
    code = f"""{MEET}
(arrivals, arrive), (ended, held) = os.pipe(), os.pipe()
def task(parent):
    while {middle == "pass"} and os.getppid() == parent:
        time.sleep(0.001)
    os.write(arrive, b"!")
    os.read(gate, 1)
def work():
    os.close(key)
    child = fork(task, os.getpid())
    {middle}
children = [fork(work) for _ in range({count})]
for _ in children:
    os.read(arrivals, 1)
os.close(key), os.close(held), os.read(ended, 1)
for pid in children:
    os.waitpid(pid, 0)
"""
    assert python(code, max_workers=2).verdict == verdict


def test_two_pools_under_parents_of_their_own_are_no_pass(python):
    code = f"""{MEET}
def pool():
    os.close(key)
    children = [fork(os.read, gate, 1) for _ in range(2)]
    open(f"{{os.getpid()}}.full", "w")
    for pid in children:
        os.waitpid(pid, 0)
parents = [fork(pool), fork(pool)]
while not all(os.path.exists(f"{{pid}}.full") for pid in parents):
    time.sleep(0.01)
os.close(key)
os.wait(), os.wait()
"""
    assert [python(code, max_workers=limit).verdict for limit in (2, 4)] == ["inconclusive", "pass"]


@pytest.mark.parametrize("method", ["fork", "forkserver"])
@pytest.mark.parametrize(("count", "verdict"), [(2, "pass"), (3, "fail")])
def test_a_manager_is_no_worker_however_slowly_it_starts(python, method, count, verdict):
    code = f"""
import multiprocessing
if __name__ == "__main__":
    multiprocessing.set_start_method("{method}")
    multiprocessing.set_forkserver_preload([])
    with multiprocessing.Pool({count}) as pool, multiprocessing.Manager():
        pool.map(time.sleep, [0.1] * 4)
else:
    time.sleep(0.5)
"""
    assert python(code, max_workers=2).verdict == verdict


def test_processes_that_are_killed_before_the_work_begins_may_be_probes(python):
    code = f"""{MEET}
for pid in [fork(doze) for _ in range(4)]:
    os.kill(pid, signal.SIGKILL), os.waitpid(pid, 0)
start(2)
"""
    assert python(code, max_workers=2).verdict == "inconclusive"


def test_a_pattern_that_matches_nothing_is_no_pass(python):
    summary = python(f"{MEET}start(2)", max_workers=3, workers_match="nginx")
    assert (summary.verdict, "no process matches" in summary.reasons[0]) == ("inconclusive", True)


def test_a_title_that_a_worker_gives_itself_is_matched(python):
    code = f"""{MEET}
import ctypes
def titled():
    start = int(open("/proc/self/stat").read().rpartition(")")[2].split()[45])
    ctypes.memmove(start, b"app: worker ", 12)
    wait_for_all()
start(4, titled)
"""
    assert python(code, max_workers=3, workers_match="^app: worker").verdict == "fail"


def test_another_script_among_the_workers_may_be_no_worker(python):
    code = """
children = [subprocess.Popen(["sh", "-c", "cat", name], stdin=subprocess.PIPE) for name in ("feed", "w1", "w2")]
for child in children:
    child.communicate()
"""
    assert [python(code, max_workers=limit).verdict for limit in (1, 2, 3)] == ["fail", "inconclusive", "pass"]


def test_a_producer_is_no_worker_and_a_silent_copy_may_be_one(python):
    code = f"""{MEET}
def start_with(other):
    works = [other, *[lambda task=task: say(f"done {{task}}") for task in "ab"]]
    children = [fork(lambda: work() or wait_for_all()) for work in works]
    os.close(key)
    for pid in children:
        os.waitpid(pid, 0)
"""
    assert python(f"{code}start_with(lambda: say('produced a'))", max_workers=2).verdict == "pass"
    assert python(f"{code}start_with(lambda: None)", max_workers=2).verdict == "inconclusive"
