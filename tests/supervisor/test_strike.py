import os
import signal
import subprocess

from forkcheck.supervisor.strike import Strike
from forkcheck.supervisor.tracking import Process


def test_a_stopped_victim_with_a_fatal_signal_pending_is_continued_and_so_dies():
    with subprocess.Popen(["sleep", "60"], preexec_fn=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL)) as child:
        try:
            victim = Process(child.pid)
            strike = Strike(None, 0, None, None, [victim], None, lambda: False)
            strike.send(signal.SIGSTOP)
            os.waitid(os.P_PID, child.pid, os.WSTOPPED)
            strike.send(signal.SIGTERM)
            victim.dead = victim.is_doomed
            assert strike.send(signal.SIGCONT) == 0
            assert child.wait(30) == -signal.SIGTERM
        finally:
            child.kill()
