"""Exit status 1 means a finding, and nothing else."""

import resource
import shlex
import subprocess
import sys

import pytest

FORKCHECK = f"{shlex.quote(sys.executable)} -m forkcheck"


def limited(kind, most):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (most, most))}


@pytest.mark.parametrize("output", [">&- 2>&-", "> /dev/full", "| true"])
def test_an_output_that_takes_nothing_changes_neither_status_nor_report(project, output):
    command = f"{FORKCHECK} --help {output} && {FORKCHECK} run small.toml --runs 1 {output}"
    assert subprocess.run(["bash", "-o", "pipefail", "-c", command], timeout=300).returncode == 0
    assert project.summary()["verdict"] == "pass"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "deep.toml"], "nested too deeply"),
        (["replay", "deep.json"], "nested too deeply"),
        (["run", "/dev/zero"], "not UTF-8 text"),
        (["replay", "/dev/zero"], "not UTF-8 text"),
    ],
)
def test_a_file_without_end_or_bottom_is_wrong_input(cli, workdir, arguments, words):
    (workdir / "deep.toml").write_text("a = " + "[" * 50_000)
    (workdir / "deep.json").write_text('{"a": ' + "[" * 500_000)
    done = cli(*arguments, **limited(resource.RLIMIT_AS, 2**29))
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize("most", [10, 24])
def test_too_few_descriptors_are_named_and_no_finding(cli, workdir, most):
    (workdir / "wide.toml").write_text("workers = 12\nload = {batches = 1, tasks = 2}\ncontract.patience = 1")
    done = cli("run", "wide.toml", "--pool", "futures", "--runs", 1, **limited(resource.RLIMIT_NOFILE, most))
    assert done.returncode == 3
    assert f"limit of {most} open files (ulimit -n)" in done.stdout + done.stderr
