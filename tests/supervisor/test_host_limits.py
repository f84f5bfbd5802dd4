import resource

import pytest

from forkcheck.model.errors import HarnessError
from forkcheck.supervisor import host_limits


@pytest.fixture
def limit(monkeypatch, tmp_path):
    """Makes up a host with no limit but those that are set, for a user who is not root."""
    limits = {}
    monkeypatch.setattr(host_limits, "_CGROUP", tmp_path)
    monkeypatch.setattr(host_limits.os, "getuid", lambda: 1)
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (limits.get(kind, resource.RLIM_INFINITY), 0))
    return limits


def refused_a_thread():
    with host_limits.named_limits():
        raise RuntimeError("can't start new thread")


def test_a_limit_on_processes_is_named(limit):
    limit[resource.RLIMIT_NPROC] = 9
    with pytest.raises(HarnessError, match=r"limit of 9 processes \(ulimit -u\) is too low"):
        refused_a_thread()


def test_a_containers_limit_is_named(limit, tmp_path):
    (tmp_path / "pids.max").write_text("20\n")
    (tmp_path / "pids.current").write_text("12\n")
    with pytest.raises(HarnessError, match=r"limit of 20 processes \(pids.max\) is too low"):
        refused_a_thread()


def test_an_ample_limit_is_not_blamed(limit):
    limit[resource.RLIMIT_NPROC] = 10**6
    with pytest.raises(RuntimeError):
        refused_a_thread()
