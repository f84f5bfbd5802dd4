"""Runs one drawn program on the executor of the named package, and prints all that it could observe.

    python drawn_program.py concurrent.futures|forkpool PROGRAM_AS_A_LITERAL

No line depends on which worker ran a task, or when. Lines from workers come in any order, so each has its own number.
"""

import ast
import atexit
import collections
import concurrent.futures
import functools
import importlib
import inspect
import multiprocessing
import multiprocessing.util
import os
import socket
import sys
import threading
from pathlib import Path

SETTING = "as imported"
given = None


def say(*words):
    os.write(1, (" ".join(map(str, words)) + "\n").encode())  # one write, so that lines never mix


Point = collections.namedtuple("Point", "x y")


class Refusal(Exception):
    pass


class Counter:
    def __init__(self):
        self.seen = []

    def __call__(self, value):
        self.seen.append(value)
        return len(self.seen), value is self

    def add(self, value):
        return self(value)

    @classmethod
    def name(cls, value):
        return cls.__name__, describe(value)

    def __repr__(self):
        return f"Counter({len(self.seen)})"


def array(length, writable, order):
    import numpy

    made = numpy.arange(length, dtype=order + "i8")
    made.flags.writeable = writable
    return made


VALUES = {
    "literal": lambda literal: literal,
    "point": Point,
    "counter": Counter,
    "bytes": lambda length: b"x" * length,
    "bytearray": bytearray,
    "array": array,
    "twice": lambda literal: [[literal]] * 2,
    "lock": threading.Lock,
}


def describe(value):
    if hasattr(value, "flags"):
        return "array", value.dtype.str, value.flags.writeable, int(value.sum())
    if isinstance(value, (bytes, bytearray)):
        return type(value).__name__, len(value)
    if isinstance(value, list) and len(value) == 2:
        return repr(value), isinstance(value[0], list) and value[0] is value[1]
    return repr(value)


def echo(value):
    return value


def fail(value):
    raise Refusal(describe(value))


def leave(_):
    sys.exit(3)


def unpicklable(_):
    return threading.Lock()


def raise_unpicklable(_):
    raise Refusal(threading.Lock())


def grow(held, value):
    held.append(value)
    return len(held)


def mutate(value):
    if isinstance(value, list):
        value.append("changed")
    return describe(value)


def look_around(_):
    process, parent = multiprocessing.current_process(), multiprocessing.parent_process()
    return (
        (SETTING, given, Path.cwd().name, os.environ.get("DRAWN"), __name__, sys.stdin.read()),
        (process.name.rstrip("0123456789"), type(process).__name__, process.daemon, len(process._identity)),
        (parent.name, parent.pid == int(os.environ["OWNER"]), parent.is_alive(), multiprocessing.get_start_method()),
        (os.getpgrp() == os.getpgid(parent.pid), threading.current_thread() is threading.main_thread()),
    )


def print_it(value):
    sys.stdout.write(f"printed {describe(value)}\n")


def leave_work(value):
    """All of which must be done by the time that the worker has left."""
    text = str(describe(value))
    threading.Thread(target=lambda: (threading.main_thread().join(), say("thread", text))).start()
    multiprocessing.util.Finalize(None, say, ("finalizer", text), exitpriority=1)


def initialize(value):
    global given
    given = value


def reply(end):
    with end:
        end.send(b"reply")


PLAIN = (echo, describe, fail, leave, unpicklable, raise_unpicklable, mutate, look_around, print_it, leave_work)
FUNCTIONS = {
    **{function.__name__: lambda function=function: function for function in PLAIN},
    "object": Counter,
    "method": lambda: Counter().add,
    "class method": lambda: Counter.name,
    "partial": lambda: functools.partial(grow, []),
    "builtin method": lambda: [].append,
}
HAVE_EFFECTS = ("print_it", "leave_work")


def outcome(get):
    try:
        return describe(get())
    except StopIteration:
        raise
    except BaseException as error:
        return type(error).__name__, str(error), "Traceback" in str(error.__cause__)


class Run:
    def __init__(self, executor):
        self.executor = executor
        self.futures = []

    def submit(self, function, values, keyword):
        function = FUNCTIONS[function]()
        for kind, *arguments in values:
            value = function if kind == "itself" else VALUES[kind](*arguments)
            if keyword and function is echo:
                self.futures.append(self.executor.submit(function, value=value))
            else:
                self.futures.append(self.executor.submit(function, value))
            number = len(self.futures)
            self.futures[-1].add_done_callback(lambda done, number=number: say("done", number, outcome(done.result)))

    def map(self, name, values, repeats, chunksize, buffersize, lazy):
        # Which tasks run after one has failed is a matter of timing.
        values = [VALUES[kind](*rest) for kind, *rest in values if kind != "itself"] * repeats
        if name in HAVE_EFFECTS:
            values = [value for value in values if not hasattr(value, "acquire")]
        options = {"chunksize": chunksize}
        if "buffersize" in inspect.signature(concurrent.futures.Executor.map).parameters:
            options["buffersize"] = buffersize
        readers = set()
        items = (readers.add(threading.current_thread().name) or value for value in values) if lazy else values
        results, seen = self.executor.map(FUNCTIONS[name](), items, **options), []
        try:
            for _ in range(len(values) + 1):
                seen.append(outcome(results.__next__))
        except StopIteration:
            say("map", seen, readers)

    def connection(self, kind):
        ours, theirs = multiprocessing.Pipe() if kind == "pipe" else socket.socketpair()
        with ours, theirs:
            self.executor.submit(reply, theirs).result()
            say("connection", ours.recv() if kind == "pipe" else ours.recv(5))

    def wait(self):
        say("waited for", len(concurrent.futures.wait(self.futures).done))


def main(package, program):
    global SETTING
    os.environ["OWNER"] = str(os.getpid())
    method, options = program["method"], {}
    if program["chosen by"] == "context":
        options["mp_context"] = multiprocessing.get_context(method)
    else:
        multiprocessing.set_start_method(method)
    if program["max tasks"] and method != "fork":
        options["max_tasks_per_child"] = program["max tasks"]
    if program["initializer"]:
        options.update(initializer=initialize, initargs=(Point(1, 2),))
    run = Run(importlib.import_module(package).ProcessPoolExecutor(program["workers"], **options))
    atexit.register(lambda: say("at exit", sum(future.done() for future in run.futures)))
    if program["changes state"]:
        SETTING = os.environ["DRAWN"] = "changed"
        os.chdir("/usr")
    for name, *arguments in program["steps"]:
        getattr(run, name)(*arguments)
    if program["ending"] == "shutdown":
        run.wait()
        run.executor.shutdown()
        say("after shutdown", outcome(lambda: run.executor.submit(int)))
    elif program["ending"] == "drop":
        run.executor = None


if __name__ == "__main__":
    main(sys.argv[1], ast.literal_eval(sys.argv[2]))
