"""Observes a command until it ends or rests, with no policy on top, and prints what was seen as JSON.

A tracker takes over its process's children, so it cannot live in pytest's.
"""

import json
import os
import sys
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

from forkcheck.kernel import procfs
from forkcheck.supervisor.deadlock import Prover, pending_timeouts, sample
from forkcheck.supervisor.journal import Journal
from forkcheck.supervisor.points import passage_of
from forkcheck.supervisor.sampler import Sampler
from forkcheck.supervisor.tracer import Tracer
from forkcheck.supervisor.tracking import Process
from forkcheck.targets.command.launch import launch


class Rig:
    """Both the tracker's observer and the state of the run."""

    def __init__(self, mode):
        self.mode = mode
        self.tracer = Sampler() if mode == "sampled" else Tracer()
        self.plan = SimpleNamespace(runs_users_code=mode != "pool")
        self.journal = Journal()
        self.now = 0
        self.lives, self.calls = [], Counter()

    def threads(self):
        return list(self.tracer.threads.values())

    def catch_up(self, now):
        self.now = now

    def crowded(self, births):
        return True

    def born(self, process):
        process.number = 0
        self.lives.append((self.now, 1))
        Path("seen").write_text(str(sum(change > 0 for _, change in self.lives)))

    def died(self, process):
        self.lives.append((self.now, -1))

    def steps(self, thread):
        return self.mode == "stepped"

    def at_syscall(self, thread):
        if passage := passage_of(thread):
            self.calls[f"{passage.side} {passage.family}"] += 1

    def executed(self, *_): ...

    exited = at_filter = executed


def main(mode, *command):
    rig, seen, schedules, due = Rig(mode), Counter(), {}, 0
    is_doomed = Process.is_doomed.fget
    Process.is_doomed = property(lambda process: seen.update(["looks"]) or is_doomed(process))
    rig.tracer.observer, prover, rest = rig, Prover(rig), None
    owner = launch(rig.tracer, command, ".", dict(os.environ), (0, 2, 2))
    rig.born(owner)
    while not owner.gone and not rest:
        rig.tracer.poll(0.01)
        if mode in ("program", "pool") and time.monotonic() > due:
            before, schedules, due = schedules, sample(rig), time.monotonic() + 0.01
            rest = before == schedules and prover.rest(schedules)
    alive = [0]
    for _, change in sorted(rig.lives):
        alive.append(alive[-1] + change)
    found = {"rest": rest or None, "status": owner.status, "most_alive": max(alive), "calls": rig.calls}
    found |= {"looks": seen["looks"], "timeouts": [each for each in pending_timeouts(rig) if each < 1e6]}
    rig.tracer.kill_all()
    assert not procfs.children_of(os.getpid())
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
