"""`forkcheck replay --pause`."""

import os
import select
import signal
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from forkcheck.cli.display import say
from forkcheck.cli.endings import STATUSES, give_up
from forkcheck.model.settings import Settings
from forkcheck.modes.replay import failing_run
from forkcheck.report.story import tell
from forkcheck.supervisor.protocol import LONGEST_RUN_SECONDS
from forkcheck.triage.failure import Failure


def pause_at_failure(file: str, **settings: Any) -> NoReturn:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    why = "the replay was interrupted"
    with suppress(KeyboardInterrupt), failing_run(Path(file), Settings.of(**settings), pause=True) as (failure, _):
        why = "" if failure else "the plan did not fail, so there is nothing to pause"
        if failure:
            _wait_for_user(failure)
    if why:
        give_up(why, STATUSES["inconclusive"])
    sys.exit(STATUSES["fail"])


def _wait_for_user(failure: Failure) -> None:
    result, breach = failure.result, failure.breach
    steps = tell(failure.plan, result.hung_at, result.landings)
    lines = [f"FAIL {failure.invariant}", *(f"  {number}. {step}" for number, step in enumerate(steps, 1))]
    say("\n".join([*lines, "", f"  {breach.text}", *(f"    {detail}" for detail in breach.details), ""]))
    if not result.paused:
        say("The failure showed only once the run was over, so no process is left to pause.")
        return
    say("\n".join(f"{role}: pid {pid}" for pid, role in result.paused.items()))
    say("They are alive and untraced: try `py-spy dump --nonblocking --pid PID` or `gdb -p PID`.")
    say("Enter or Ctrl-C ends them.")
    sys.stdout.flush()
    # With /dev/null or a file for input, nobody is there to press Enter.
    can_answer = sys.stdin and (sys.stdin.isatty() or stat.S_ISFIFO(os.fstat(sys.stdin.fileno()).st_mode))
    select.select([sys.stdin] if can_answer else [], [], [], LONGEST_RUN_SECONDS)
