from itertools import count

import pytest

from forkcheck.search import idleness


@pytest.mark.parametrize(("idle_share", "more"), [(0, -1), (0.05, 0), (0.15, 1), (0.4, 3), (1, 4)])
def test_jobs_come_and_go_in_step_with_the_idle_time_and_at_most_doubled(monkeypatch, idle_share, more):
    monkeypatch.setattr(idleness, "_idle_seconds", count(0, idle_share).__next__)
    with monkeypatch.context() as clock:
        clock.setattr(idleness.time, "monotonic", count().__next__)
        assert idleness.Idleness().room_beside(4) == more
