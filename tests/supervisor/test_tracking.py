import os
import signal
import subprocess

import pytest

from forkcheck.driver.journal import MARKER
from forkcheck.supervisor.tracking import Process


@pytest.mark.parametrize(("pending", "is_doomed"), [(signal.SIGTERM, True), (MARKER, False)])
def test_a_pending_marker_is_no_death(pending, is_doomed):
    with subprocess.Popen(["sleep", "60"]) as child:
        try:
            child.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, child.pid, os.WSTOPPED)
            child.send_signal(pending)
            assert Process(child.pid).is_doomed == is_doomed
        finally:
            child.kill()
