"""Finds or fetches the interpreter of each subject, and makes its virtualenv."""

import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from catalogue import Subject

_BUILDING = threading.Lock()
_INSTALL = ("--quiet", "--compile-bytecode")
"""Where Python may write no bytecode, each new worker would compile the library again."""


class Unavailable(Exception):
    pass


def python_for(subject: Subject, folder: Path) -> Path | None:
    """An interpreter that has the subject's package, and nothing else that could change its ways."""
    with _BUILDING:
        return _environment(subject, folder) if subject.python else None


def _environment(subject: Subject, folder: Path) -> Path:
    interpreter = _interpreter(subject.python, folder)
    if not subject.package:
        return interpreter
    environment = folder / f"{subject.name}-on-{subject.python}"
    python, ready = environment / "bin" / "python", environment / "ready"
    requirements = [subject.package, *subject.extras, *subject.pins]
    if not ready.exists() or ready.read_text().split() != requirements:
        _run(interpreter, "-m", "venv", "--clear", "--without-pip", environment)
        _run(sys.executable, "-m", "uv", "pip", "install", *_INSTALL, "--python", python, *requirements)
        ready.write_text(" ".join(requirements))
    return python


def _interpreter(version: str, folder: Path) -> Path:
    fetched = folder / f"python-{version}" / "bin" / "python"
    if found := next((path for path in (fetched, *_installed(version)) if _version_of(path) == version), None):
        return found
    if not (micromamba := shutil.which("micromamba")):
        raise Unavailable(f"Python {version} is neither on PATH nor in pyenv, and there is no micromamba to fetch it")
    channel = ("--override-channels", "--channel", "conda-forge")
    _run(micromamba, "create", "--quiet", "--yes", "--prefix", fetched.parents[1], *channel, f"python={version}")
    return fetched


def _installed(version: str) -> Iterator[Path]:
    yield Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv", "versions", version, "bin", "python")
    for folder in os.get_exec_path():
        yield Path(folder, f"python{version.rpartition('.')[0]}")


def _version_of(python: Path) -> str:
    if not os.access(python, os.X_OK):
        return ""
    return subprocess.run([python, "--version"], capture_output=True, text=True).stdout.removeprefix("Python").strip()


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise Unavailable(f"{' '.join(map(str, command))} fails:\n{done.stderr.strip()}")
