"""Draws a program's traits from a seed, and knows its truth."""

import random
from dataclasses import dataclass

# Each bug, and the invariants that it may fairly be said to break. What follows from a bug counts too.
BUGS = {
    "one-too-many": {"max-workers"},
    "far-too-many": {"max-workers"},
    "zombies": {"no-zombies"},
    "orphans": {"no-orphans"},
    "stray-child": {"no-orphans"},
    "deaf-wrapper": {"no-orphans"},
    "lost-task": {"exactly-once", "no-hang"},
    "repeated-task": {"exactly-once"},
    "wrong-output": {"exactly-once"},
    "deadlock": {"no-hang", "exactly-once", "no-orphans"},
    "stalled-consumer": {"no-hang", "exactly-once"},
    "death-at-start": {"no-hang"},
    "crash-on-stop": {"no-hang"},
    "no-respawn": {"recovers", "no-hang", "exactly-once"},
    "respawn-storm": {"no-respawn-storm", "no-hang"},
}
LANGUAGES = ("bash", "dash", "python", "php")
# A value that is listed twice is drawn twice as often.
TRAITS = {
    "shape": ("prefork", "prefork", "per-task", "per-task", "double-fork", "xargs"),
    "work": ("sleep", "command", "pipeline", "child"),
    "end": ("batch", "batch", "batch", "time", "drained"),
    "wrapper": (None, None, "sh", "timeout", "env", "pipeline"),
    "events": (None, "done", "started"),
    "fault": (None, None, None, None, "worker-crash", "signal-storm"),
    "limit": (1, 2, 2, 3, 3),
    "has_helper": (False, False, False, True),
    "is_verified": (False, False, True),
    "is_named": (False, True),
    "holds_events": (False, True),
    "asks_date": (False, True),
    "dies_by_signal": (False, True),
}


@dataclass(frozen=True)
class Program:
    seed: int
    bug: str | None
    language: str
    is_matched: bool
    """It is watched with --workers-match."""
    shape: str
    work: str
    end: str
    wrapper: str | None
    events: str | None
    fault: str | None
    limit: int
    has_helper: bool
    is_verified: bool
    is_named: bool
    """Its workers have a command line of their own, by `exec` or by a title."""
    holds_events: bool
    """It keeps the file of events open."""
    asks_date: bool
    """A shell runs `$(date)` between the starts of its workers."""
    dies_by_signal: bool
    """If its bug is to die. Otherwise it exits with 3."""

    @property
    def is_shell(self):
        return self.language in ("bash", "dash")

    @property
    def is_daemon(self):
        return self.end != "batch"

    @property
    def is_resident(self):
        return self.shape in ("prefork", "double-fork")

    @property
    def is_wrapped(self):
        """A wrapper stays as its parent."""
        return self.wrapper not in (None, "env")

    @property
    def size(self):
        """How many workers it really runs at once."""
        return self.limit + {"one-too-many": 1, "far-too-many": 5}.get(self.bug, 0)

    @property
    def meeting(self):
        """So many of the first tasks wait for each other, which fills the pool. A killed worker would never come."""
        return 0 if self.fault == "worker-crash" else self.size

    @property
    def tasks(self):
        return range(1, self.size + self.limit * (5 if self.fault else 2) + 1)

    @property
    def victim(self):
        """The task that a bug strikes: the first after the meeting."""
        return self.size + 1

    @property
    def queue(self):
        copies = {"lost-task": 0, "repeated-task": 2}.get(self.bug, 1)
        return [task for task in self.tasks for _ in range(copies if task == self.victim else 1)]


def draw(seed):
    """Half are sound. The other traits are drawn anew until they suit the bug, so that no bug is rare."""
    chance = random.Random(seed)
    bug = chance.choice([None, chance.choice(list(BUGS))])
    is_matched = chance.choice([False, True])
    while True:
        traits = {name: chance.choice(values) for name, values in TRAITS.items()}
        program = Program(seed, bug, chance.choice(LANGUAGES), is_matched, **traits)
        if _can_be_written(program) and _is_told_the_truth(program) and _has_only_its_bug(program) and _shows(program):
            return program


def _can_be_written(program):
    if program.shape == "xargs" and not (program.is_shell and program.is_named):
        return False
    return program.end != "drained" or program.events


def _is_told_the_truth(program):
    """The options must describe the workers and the helper rightly."""
    if program.is_matched and not program.is_named:
        has_lookalikes = program.has_helper or program.shape == "double-fork" or program.is_shell
        return not (has_lookalikes or program.is_wrapped)
    # --helpers counts the children of the wrapper.
    return program.is_matched or not (program.has_helper and program.is_wrapped)


def _has_only_its_bug(program):
    loses_the_stop = program.is_daemon and program.wrapper in ("sh", "pipeline")
    if loses_the_stop != (program.bug == "deaf-wrapper"):
        return False
    if program.fault != "worker-crash":
        return True
    # A kill could hide or excuse another bug, and it costs a line of the output.
    survives = program.shape == "per-task" or _respawns(program)
    return survives and program.bug in (None, "no-respawn") and not program.is_verified


def _respawns(program):
    return program.shape == "prefork" and not program.is_shell


def _shows(program):
    """The bug must happen, and the options must let forkcheck see it."""
    return {
        "zombies": not program.is_shell and program.shape != "double-fork",
        "orphans": program.is_resident,
        "lost-task": program.events,
        "repeated-task": program.events,
        "wrong-output": program.is_verified,
        "stalled-consumer": program.events and program.is_resident and program.is_daemon,
        "crash-on-stop": program.is_daemon,
        "no-respawn": _respawns(program) and program.fault == "worker-crash" and program.end == "time",
        "respawn-storm": _respawns(program) and program.events,
    }.get(program.bug, True)
