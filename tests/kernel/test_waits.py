import math
import os
import signal
import subprocess
import sys
import time

import pytest

from forkcheck.kernel import procfs, syscalls, waits

TIME = "struct.pack('2q', 500, 0)"


def await_call(pid, name):
    deadline = time.monotonic() + 60
    while procfs.read(pid, "syscall").partition(b" ")[0] != b"%d" % syscalls.number(name):
        assert time.monotonic() < deadline
        time.sleep(0.001)


@pytest.mark.parametrize(
    ("call", "arguments", "seconds"),
    [
        ("nanosleep", f"{TIME}, None, None", 500),
        ("clock_nanosleep", f"0, 0, {TIME}, None", 500),
        ("futex", f"bytes(4), 128, 0, {TIME}", 500),
        ("poll", "None, 0, 500_000", 500),
        ("poll", "None, 0, -1", math.inf),
    ],
)
def test_a_restarted_call_keeps_its_name_and_its_timeout(call, arguments, seconds):
    if not syscalls.exists(call):
        pytest.skip(f"this architecture has no {call}")
    code = f"import ctypes, struct; ctypes.CDLL(None).syscall({syscalls.number(call)}, {arguments})"
    with subprocess.Popen([sys.executable, "-S", "-c", code]) as child:
        try:
            await_call(child.pid, call)
            child.send_signal(signal.SIGSTOP)
            os.waitpid(child.pid, os.WUNTRACED)
            child.send_signal(signal.SIGCONT)
            await_call(child.pid, "restart_syscall")
            assert waits.wait_of(child.pid)[:2] == (call, seconds)
        finally:
            child.kill()
