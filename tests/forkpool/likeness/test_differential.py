"""Drawn programs run on the standard executor and on ours, and must observe the same.

FORKPOOL_EXAMPLES sets how many are drawn for each start method, and FORKPOOL_SEED which.
"""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, seed, settings
from hypothesis import strategies as st

SCRIPT = Path(__file__).with_name("drawn_program.py")
FUNCTIONS = [
    *("echo", "describe", "fail", "leave", "unpicklable", "raise_unpicklable", "mutate", "look_around", "print_it"),
    *("leave_work", "object", "method", "class method", "partial", "builtin method"),
]

literals = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("ab\N{SNOWMAN}", max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.integers(0, 3), inner, max_size=2),
    max_leaves=4,
)
lengths = st.sampled_from([0, 10, 10_000, 200_000])
values = st.lists(
    st.one_of(
        st.tuples(st.sampled_from(["literal", "twice"]), literals),
        st.tuples(st.just("point"), literals, literals),
        st.tuples(st.sampled_from(["counter", "lock"])),
        st.tuples(st.sampled_from(["bytes", "bytearray"]), lengths),
        st.tuples(st.just("array"), lengths, st.booleans(), st.sampled_from("<>")),
    ),
    min_size=1,
    max_size=4,
)
functions = st.sampled_from(FUNCTIONS)
steps = st.one_of(
    st.tuples(st.just("submit"), functions, values, st.booleans()),
    st.tuples(st.just("submit"), st.just("object"), st.just([("itself",)] * 3), st.just(False)),
    st.tuples(
        st.just("map"),
        functions,
        values,
        st.sampled_from([0, 1, 20]),
        st.sampled_from([1, 3]),
        st.sampled_from([None, 2]),
        st.booleans(),
    ),
    st.tuples(st.just("connection"), st.sampled_from(["pipe", "socket"])),
    st.tuples(st.just("wait")),
)
programs = st.fixed_dictionaries(
    {
        "chosen by": st.sampled_from(["context", "set_start_method"]),
        "workers": st.integers(1, 3),
        "max tasks": st.sampled_from([None, 1000]),  # never reached: the standard one can hang when it is
        "initializer": st.booleans(),
        "changes state": st.booleans(),
        "steps": st.lists(steps, min_size=3, max_size=8),
        "ending": st.sampled_from(["shutdown", "drop", "exit"]),
    }
)
EVERYTHING = {
    "chosen by": "set_start_method",
    "workers": 2,
    "max tasks": None,
    "initializer": True,
    "changes state": True,
    "steps": [
        *(("map", function, [("literal", [1]), ("counter",)], 20, 1, None, False) for function in FUNCTIONS),
        ("connection", "pipe"),
        ("connection", "socket"),
        ("submit", "object", [("itself",)], False),
        ("submit", "echo", [("array", 10_000, writable, order) for writable in (True, False) for order in "<>"], True),
    ],
    "ending": "exit",
}


def observe(package, program):
    command = [sys.executable, SCRIPT, package, repr(program)]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    done = subprocess.run(command, input="unread", env=environment, capture_output=True, text=True, timeout=120)
    return done.returncode, Counter(done.stdout.splitlines()), done.stderr


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
@seed(int(os.environ.get("FORKPOOL_SEED", 0)))
@settings(
    max_examples=int(os.environ.get("FORKPOOL_EXAMPLES", 3)),
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(program=programs)
@example(program=EVERYTHING)
def test_both_executors_observe_the_same(method, program):
    program = {**program, "method": method}
    status, lines, errors = observe("concurrent.futures", program)
    assert status == 0, errors
    our_status, our_lines, our_errors = observe("forkpool", program)
    missing, extra = list(lines - our_lines), list(our_lines - lines)
    assert not (our_status or missing or extra), f"{missing=}\n{extra=}\n{our_errors}"
    assert errors or not our_errors
