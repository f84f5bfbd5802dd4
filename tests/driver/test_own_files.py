import concurrent.futures.process
import multiprocessing.pool
import os
import threading

import pytest

import forkpool
from forkcheck.driver import owner
from forkcheck.driver.own_files import is_own


@pytest.mark.parametrize("module", [forkpool, multiprocessing.pool, concurrent.futures.process, pytest])
def test_pools_and_installed_packages_count(module):
    assert is_own(module.__file__)


def test_a_file_of_the_users_counts(tmp_path):
    assert is_own(str(tmp_path / "mypool.py"))


@pytest.mark.parametrize(
    "path",
    [owner.__file__, threading.__file__, os.__file__, "<string>", "/venv/site-packages/__editable___x_finder.py"],
)
def test_forkcheck_import_hooks_and_the_rest_of_the_standard_library_do_not(path):
    assert not is_own(path)
