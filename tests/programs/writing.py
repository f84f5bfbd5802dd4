"""Turns a drawn program into its source, its command, and the options with which it is watched."""

import shlex
import sys
from pathlib import Path

import jinja2

TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    line_statement_prefix="%",
    keep_trailing_newline=True,
    undefined=jinja2.StrictUndefined,
)
COMMANDS = {
    "bash": ["bash", "program.sh"],
    "dash": ["dash", "program.sh"],
    "python": [sys.executable, "-S", "program.py"],
    "php": ["php", "program.php"],
}
# A bug outlasts the wait that it breaks at least three times over.
CONTRACT = {"patience": "1s", "zombie_grace": "400ms", "orphan_grace": "500ms", "respawn_limit": 5}
ZOMBIE_SECONDS, ORPHAN_SECONDS, STILLBIRTHS = 1.5, 30, 100
NEEDS_PATIENCE = ("lost-task", "stalled-consumer", "deadlock", "no-respawn")


def write(program, folder):
    name = COMMANDS[program.language][-1]
    seconds = 0.06 if program.fault else 0.03
    source = TEMPLATES.get_template(f"{name}.jinja").render(
        {key: getattr(program, key) for key in dir(program) if not key.startswith("_")},
        seconds=seconds,
        job=f"sleep {seconds}" + (" | cat" if program.work == "pipeline" else ""),
        stray=f"(trap '' TERM; exec sleep {ORPHAN_SECONDS}) >/dev/null 2>&1 &",
        zombie_seconds=ZOMBIE_SECONDS,
        orphan_seconds=ORPHAN_SECONDS,
        stillbirths=STILLBIRTHS,
    )
    (folder / name).write_text(source)


def command(program):
    bare = COMMANDS[program.language]
    # Without --foreground, timeout passes a stop to the whole group. Only the workers in Python block it.
    foreground = ["--foreground"] if program.is_daemon and program.language != "python" else []
    return {
        None: bare,
        "env": ["env", "LC_ALL=C", *bare],
        "timeout": ["timeout", *foreground, "600", *bare],
        "sh": ["sh", "-c", f"{shlex.join(bare)}; exit $?"],
        "pipeline": ["bash", "-o", "pipefail", "-c", f"{shlex.join(bare)} | cat"],
    }[program.wrapper]


def options(program):
    """The keywords of `forkcheck.watch`."""
    must_recover = program.fault == "worker-crash" and program.is_resident
    given = {
        "seed": program.seed,
        "max_workers": program.limit,
        "workers_match": program.is_matched and _pattern(program),
        "helpers": int(program.has_helper and not program.is_wrapped),
        "faults": program.fault and [program.fault],
        "time": _time(program),
        "until_drained": program.end == "drained",
        "stop_grace": program.bug == "deadlock" and "1s",
        "verify": program.is_verified and f"awk '{{ sum += $1 }} END {{ exit sum != {sum(program.tasks)} }}'",
        "contract": CONTRACT | ({"worker_death": "fails-task"} if must_recover else {}),
    }
    return {key: value for key, value in given.items() if value}


def command_line(program):
    """The same watch, for a shell in the program's folder."""
    words = ["forkcheck", "watch"]
    for key, value in options(program).items():
        if key == "contract":
            words += [f"--contract={name}={each}" for name, each in value.items()]
        elif key == "faults":
            words += ["--fault", *value]
        else:
            words += [f"--{key.replace('_', '-')}", *([] if value is True else [str(value)])]
    return shlex.join([*words, "--", *command(program)])


def _pattern(program):
    if not program.is_named:
        return r"program\."
    # The command line of xargs ends with that of its workers.
    return r"^\S+ program\.sh worker" if program.is_shell else r"program\S* worker"


def _time(program):
    # Where a batch polls or has a timer beside its deadlock, it may only be slow. A user would bound it.
    polls = program.shape == "double-fork" or (program.is_shell and program.has_helper)
    may_wake = polls or program.wrapper == "timeout"
    if program.end == "time" or (program.bug == "deadlock" and program.end == "batch" and may_wake):
        return "4s" if program.bug in NEEDS_PATIENCE else "2s"
    return None
