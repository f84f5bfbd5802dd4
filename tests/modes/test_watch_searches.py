"""The project's settings hold for `watch` as for any search."""

import forkcheck

# Each child lives until the other is there, however slow the machine is.
TWO = ["sh", "-c", 'cd "$FORKCHECK_SCRATCH"; mkfifo meet; (echo > meet) & (read line < meet) & wait']


def test_a_baseline_accepts_the_finding_of_one_program(workdir):
    (workdir / "pyproject.toml").write_text("")
    assert forkcheck.watch(TWO, max_workers=1, out="out").summary.verdict == "fail"
    (workdir / "pyproject.toml").write_text(f'[tool.forkcheck]\nbaseline = "{forkcheck.accept("out").path}"')
    for search in ({}, {"runs": 2}):
        summary = forkcheck.watch(TWO, max_workers=1, **search).summary
        assert (summary.verdict, summary.accepted[0].runs) == ("pass", summary.runs)
    assert forkcheck.watch([*TWO, "another"], max_workers=1).summary.verdict == "fail"


def test_profiles_shards_and_time_bound_a_watch(workdir):
    (workdir / "pyproject.toml").write_text("[tool.forkcheck]\nruns = 9\nprofiles.few.runs = 4")
    assert forkcheck.watch(TWO).summary.runs == 1
    assert [forkcheck.watch(TWO, profile="few", shard=shard).summary.runs for shard in (None, "1/2")] == [4, 2]
    summary = forkcheck.watch(["sleep", "600"], search_time="0.2s").summary
    assert summary.verdict == "inconclusive"


def test_the_last_run_of_a_resting_program_may_end(workdir):
    resting = ["sh", "-c", "sleep 600 & trap 'kill $!; wait; exit' TERM; wait"]
    summary = forkcheck.watch(resting, time="2s", search_time="1s").summary
    assert summary.doubts == {} and summary.runs <= 1
