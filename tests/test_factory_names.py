import functools
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import pytest

from forkcheck import UsageError
from forkcheck.driver.nested import rebuild
from forkcheck.factory_names import name_of

FACTOR = 10
SPAWNING = multiprocessing.get_context("spawn").Pool


def rebuilt(factory):
    source, _, name = name_of(factory, __name__)[0].rpartition(":")
    assert source.endswith("tests/test_factory_names.py")
    return rebuild(sys.modules[__name__], name)


def test_importable_factories_get_their_public_names():
    assert name_of(ProcessPoolExecutor, __name__) == ("concurrent.futures:ProcessPoolExecutor", {})
    assert name_of(multiprocessing.Pool, __name__) == ("multiprocessing:Pool", {})
    assert name_of(SPAWNING, __name__)[0].endswith("test_factory_names.py:SPAWNING")
    partial = functools.partial(multiprocessing.Pool, maxtasksperchild=2)
    assert name_of(partial, __name__) == ("multiprocessing:Pool", {"maxtasksperchild": [2]})


def test_lambdas_on_one_line_are_told_apart():
    first, second = (lambda workers: workers + FACTOR), (lambda workers: workers * FACTOR)
    assert (rebuilt(first)(2), rebuilt(second)(2)) == (12, 20)


def test_a_nested_function_keeps_its_literal_defaults():
    local = int

    def make(workers: local, extra=3):
        return workers + extra

    assert rebuilt(make)(1) == 4


def test_what_cannot_be_built_again_is_refused(tmp_path):
    class Local:
        pass

    def decorated(workers):
        return workers

    refused = {
        "uses the local tmp_path": lambda workers: tmp_path,
        "default value that is no literal": lambda workers, path=tmp_path: path,
        "cannot import .*Local": Local,
        "cannot import": functools.partial(ProcessPoolExecutor, initializer=decorated),
        "not a int": 3,
    }
    for message, factory in refused.items():
        with pytest.raises(UsageError, match=message):
            name_of(factory, __name__)
