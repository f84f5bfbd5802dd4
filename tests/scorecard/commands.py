"""Runs forkcheck for the scorecard, always in a folder of its own, where no project's settings apply."""

import re
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from catalogue import Bug, Subject
from environments import Unavailable
from msgspec.structs import replace

from forkcheck.model import codec
from forkcheck.model.summary import Rate, Replay, Summary

_GRACE_SECONDS, _REPLAY_SECONDS, _POLL_SECONDS = 60, 90, 0.2

stopping = threading.Event()


class Stopped(Exception):
    """A search or a check that was cut short says nothing, and must not count as a miss."""


def search(subject: Subject, python: Path | None, seed: int, seconds: int, until: list[Bug], out: Path) -> Summary:
    """The default search. It ends early once it has all the bugs in `until`, if there are any."""
    settings = {"pool": subject.pool, "contract": subject.contract, "seed": seed, "time": seconds, "out": str(out)}
    order = msgspec.json.encode([settings | ({"python": str(python)} if python else {}), until]).decode()
    return _summary([str(Path(__file__).with_name("search_until.py")), order], out, seconds + _GRACE_SECONDS)


def replay(saved: Replay, python: Path | None, out: Path) -> Summary:
    """It goes on until the plan fails, or has passed so often that its rate makes a miss unlikely."""
    file = _portable(saved, out.with_name(f"{out.name}.json"))
    return _summary(["-m", "forkcheck", "replay", str(file), "--out", str(out), *_on(python)], out, _REPLAY_SECONDS)


def export(saved: Replay, python: Path | None, script: Path) -> Rate | None:
    """How often the script shows the bug, if one can be written."""
    file = _portable(saved, script.with_suffix(".json"))
    try:
        said = _run(["-m", "forkcheck", "export", str(file), "--to", str(script), *_on(python)], script.parent)
    except Unavailable:
        return None
    shown = re.search(r"showed the bug in (\d+) of (\d+) runs", said)
    return Rate(int(shown[1]), int(shown[2])) if shown else None


def portable(saved: Replay) -> Replay:
    return replace(saved, python=None, folder="", folders=[])


def _portable(saved: Replay, file: Path) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    codec.write_json(file, portable(saved))
    return file


def _on(python: Path | None) -> list[str]:
    return ["--python", str(python)] if python else []


def _summary(arguments: list[str], out: Path, seconds: int) -> Summary:
    shutil.rmtree(out, ignore_errors=True)
    out.parent.mkdir(parents=True, exist_ok=True)
    said = _run(arguments, out.parent, seconds)
    if not (out / "summary.json").exists():
        raise Unavailable(said.strip() or "forkcheck wrote no report")
    return codec.read_json(out / "summary.json", Summary)


def _run(arguments: list[str], folder: Path, seconds: int = _REPLAY_SECONDS) -> str:
    """What it printed. One that is late or no longer wanted gets SIGTERM, on which it ends what it has started."""
    command, deadline, said = [sys.executable, *arguments], time.monotonic() + seconds, None
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as child:
        while said is None and not stopping.is_set() and time.monotonic() < deadline:
            with suppress(subprocess.TimeoutExpired):
                said = child.communicate(timeout=_POLL_SECONDS)[0]
        child.terminate()
    if stopping.is_set():
        raise Stopped
    if said is None:
        raise Unavailable(f"forkcheck does not end within {seconds} s")
    return said
