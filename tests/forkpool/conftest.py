"""Events that cross processes, and a check after every test that the pool left nothing."""

from __future__ import annotations

import gc
import os
import select
import struct
import subprocess
import sys
import textwrap
import threading
import time

import pytest

PATIENCE_SECONDS = 60  # only a failing test ever waits this long


class Mailbox:
    """A pipe of integers. Make it before the pool, so that the workers inherit it."""

    def __init__(self):
        self.reader, self.writer = os.pipe()

    def put(self, *numbers):
        for number in numbers or (0,):
            os.write(self.writer, struct.pack("q", number))

    def get(self):
        assert select.select([self.reader], [], [], PATIENCE_SECONDS)[0], "nothing came"
        return struct.unpack("q", os.read(self.reader, 8))[0]

    def take(self, count):
        return [self.get() for _ in range(count)]

    def rest(self):
        numbers = []
        while select.select([self.reader], [], [], 0)[0]:
            numbers.append(self.get())
        return numbers


class Processes:
    @staticmethod
    def stat(pid):
        """The state and the parent, or None if there is no such process."""
        try:
            with open(f"/proc/{pid}/stat") as file:
                state, parent = file.read().rpartition(")")[2].split()[:2]
        except OSError, ValueError:
            return None
        return state, int(parent)

    def children(self, parent):
        pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
        return {pid for pid in pids if (self.stat(pid) or (0, 0))[1] == parent}

    def alive(self, pid):
        return (self.stat(pid) or "X")[0] not in "XZ"

    def await_death(self, *pids):
        self.until(lambda: not any(map(self.alive, pids)))

    @staticmethod
    def until(condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.002)


@pytest.fixture
def processes():
    return Processes()


@pytest.fixture
def mailbox(nothing_left):
    made = []

    def make():
        made.append(Mailbox())
        return made[-1]

    yield make
    for box in made:
        os.close(box.reader)
        os.close(box.writer)


@pytest.fixture
def program(nothing_left):
    """Start a Python program in a session of its own."""
    started = []

    def start(source):
        command = [sys.executable, "-c", textwrap.dedent(source)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(subprocess.Popen(command, text=True, start_new_session=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def script(program, tmp_path):
    """Start a program from a file in an empty folder, with buffered output and Ctrl-C in its usual state."""

    def start(source, *arguments):
        path = tmp_path / "script.py"
        path.write_text(textwrap.dedent(source))
        return program(f"""
            import os, signal, sys
            os.chdir({str(tmp_path)!r})
            os.environ.pop("PYTHONUNBUFFERED", None)
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            os.execv(sys.executable, [sys.executable, "-Wignore::DeprecationWarning", "script.py", *{arguments!r}])
        """)

    return start


@pytest.fixture
def output(script):
    """What such a program prints. It must end well, and print no error."""

    def run(source, *arguments):
        process = script(source, *arguments)
        printed, errors = process.communicate(timeout=2 * PATIENCE_SECONDS)
        assert (process.returncode, errors) == (0, ""), printed
        return printed

    return run


@pytest.fixture(autouse=True)
def nothing_left(processes):
    def holdings():
        with open("/proc/self/maps") as maps:
            mappings = maps.read().count("memfd:forkpool")
        threads = {thread for thread in threading.enumerate() if thread.name.startswith("forkpool")}
        return processes.children(os.getpid()), threads, mappings, len(os.listdir("/proc/self/fd"))

    def settled():
        return all(now <= then for now, then in zip(holdings(), before, strict=True))

    before = holdings()
    yield
    if not settled():
        gc.collect()
        processes.until(settled)
