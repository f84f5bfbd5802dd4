"""Stacks that are read from outside agree with what each interpreter says of itself."""

import json
import subprocess
import time

from forkcheck.cpython.threads import threads_of
from forkcheck.kernel import waits

PROGRAM = f"""
import json, os, sys, threading, traceback

def report():
    stack = [list(frame)[:3] for frame in traceback.extract_stack()[:-1]]
    os.write(1, json.dumps([threading.get_native_id(), stack]).encode() + b"\\n")
    return 1

def wait():
    for turn in range(2000):
        try:
            sum([
                turn,
            ])
        finally:
            pass
    {chr(10) * 300}
    os.read(0, report())

def générer():
    yield wait()

class Feeder(threading.Thread):
    def __init__(self):
        self.label = "not its name"
        super().__init__(name="feeder \\u4e16")

    def run(self):
        list(map(lambda each: each, générer()))

if os.fork():
    os.wait()
    os._exit(0)
Feeder().start()
threading.Thread(target=wait, name="plain").start()
vars(changed := threading.Thread(target=wait, name="with a dict"))[str(os.getpid())] = 1
changed.start()

class Made:
    def __init__(self, is_last):
        if is_last:
            wait()

for turn in range(2000):
    Made(turn == 1999)
"""


def test_frames_lines_and_names_are_the_interpreters_own(each_python, tmp_path):
    (script := tmp_path / "a program.py").write_text(PROGRAM)
    with subprocess.Popen([each_python, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        said = dict(json.loads(child.stdout.readline()) for _ in range(4))
        while any(waits.wait_of(tid).call != "read" for tid in said):
            time.sleep(0.001)
        with threads_of(next(iter(said))) as threads:
            read = {tid: [[each.file, each.line, each.function] for each in threads.stack(tid)[::-1]] for tid in said}
            assert read == said
            assert set(map(threads.name, said)) == {"", "feeder \u4e16", "plain", "with a dict"}


def test_another_program_and_one_that_is_gone_have_no_stacks():
    with subprocess.Popen(["sh", "-c", "echo; read line"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        with threads_of(child.pid) as threads:
            assert threads is None
    with threads_of(child.pid) as threads:
        assert threads is None
