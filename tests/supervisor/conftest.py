import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

PRELUDE = """\
import ctypes, fcntl, mmap, os, select, signal, socket, struct, sys, threading, time
libc = ctypes.CDLL(None, use_errno=True)
libc.sem_open.restype = ctypes.c_void_p
r, w = os.pipe()
def child(work):
    if not (pid := os.fork()):
        work()
        os._exit(0)
    return pid
def await_state(pid, state):
    while open(f"/proc/{pid}/stat").read().split()[2] not in state:
        time.sleep(0.001)
"""


@pytest.fixture
def observe(workdir):
    """Runs Python code, or a command given as a list, in `rig.py`."""

    def run(code, mode="program", **options):
        command = code if isinstance(code, list) else [sys.executable, "-S", "-c", PRELUDE + code]
        rig = [sys.executable, Path(__file__).with_name("rig.py"), mode, *command]
        done = subprocess.run(rig, capture_output=True, text=True, timeout=120, **options)
        assert done.returncode == 0, done.stderr
        return SimpleNamespace(**json.loads(done.stdout), output=done.stderr)

    return run
