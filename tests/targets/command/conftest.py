import sys

import pytest

import forkcheck

SHELL = 'say() { echo "$@" >> "$FORKCHECK_EVENTS"; }\n'
PYTHON = """
import os, signal, subprocess, sys, time

def say(line):
    with open(os.environ["FORKCHECK_EVENTS"], "a") as file:
        file.write(line + "\\n")

def fork(work, *arguments):
    if pid := os.fork():
        return pid
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    work(*arguments)
    os._exit(0)

def doze():
    for _ in range(3000):
        time.sleep(0.01)

def stop_with(children):
    def stop(*_):
        for pid in list(children):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        os._exit(0)
    signal.signal(signal.SIGTERM, stop)
"""


@pytest.fixture
def shell(workdir):
    """Watches a script that has `say`, and returns the summary."""

    def watch(script, interpreter="sh", **options):
        (workdir / "script.sh").write_text(SHELL + script)
        return forkcheck.watch([interpreter, "script.sh"], out="out", **options).summary

    return watch


@pytest.fixture
def python(workdir):
    def watch(code, wrapper=(), **options):
        (workdir / "program.py").write_text(PYTHON + code)
        return forkcheck.watch([*wrapper, sys.executable, "program.py"], out="out", **options).summary

    return watch


@pytest.fixture
def broken():
    return lambda summary: {finding.invariant for finding in summary.findings}
