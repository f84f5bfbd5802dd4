"""A service's programs, and the files, command and environment that it is started with."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from forkcheck.driver.service import work
from forkcheck.model import codec, features
from forkcheck.model.errors import UsageError, suggest
from forkcheck.model.history import Configured
from forkcheck.model.plan import Plan
from forkcheck.model.service import Service
from forkcheck.supervisor.leftovers import empty
from forkcheck.supervisor.protocol import TargetSpec
from forkcheck.targets.pool.target import lend_driver

PID_FILE = "pid_file"

_PLACES = ("python", "program", "folder", "workers", "options", work.SOCKET, work.BROKER, work.BACKEND, PID_FILE)
_FOREIGN = re.compile("NOTIFY_SOCKET|LISTEN_|GUNICORN_|UVICORN_|RQ_|SENTRY_DSN")
"""Variables through which a service would be given other settings or addresses."""
_PLACE = re.compile(r"\{(\w+)\}")
_VERSION = re.compile(r"\d+(\.\d+)+")
_SYSTEM_FOLDERS = ("/usr/local/sbin", "/usr/sbin", "/sbin")
_LONGEST_FOLDER = 96
"""A socket's path has room for 107 bytes."""
_HELPER_SECONDS = 120


class Setup:
    """It is made before the supervisor follows any process, and so may run commands of its own."""

    def __init__(self, service: Service, spec: TargetSpec) -> None:
        self.service = service
        self._python = spec.python
        self._real_folder = Path(spec.scratch) / "s"
        self._real_folder.mkdir(0o700)
        self.folder = self._real_folder
        if len(os.fsencode(self.folder)) > _LONGEST_FOLDER:
            self.folder = Path(f"/proc/{os.getpid()}/fd/{os.open(self.folder, os.O_PATH)}")
        self._program = self._find(service.program, service.install) if service.program else ""
        self._redis = self._find("redis-server", "apt install redis-server") if service.is_queue else ""
        self._path = [str(lend_driver(Path(spec.scratch) / "path")), os.getcwd()]
        self._read: dict[tuple[str, str], dict[str, Any]] = {}
        self._options: dict[str, Any] = {}
        self._initializer = "none"
        self.workers = 0

    def _find(self, pattern: str, install: str) -> str:
        """Beside the interpreter under test first, so that an environment can bring its own version."""
        if "/" in pattern and shutil.which(pattern):
            return os.path.abspath(pattern)
        folders = (os.path.dirname(self._python), *os.get_exec_path(), *_SYSTEM_FOLDERS) * ("/" not in pattern)
        found = (path for folder in folders for path in sorted(Path(folder).glob(pattern), reverse=True))
        if program := next(filter(None, map(shutil.which, found)), None):
            return str(program)
        raise UsageError(f"{pattern.rstrip('*')} is not installed" + (f": {install}" if install else ""))

    def version(self) -> str:
        if not self.service.version:
            return ""
        try:
            said = subprocess.run(self._command(self.service.version), capture_output=True, timeout=_HELPER_SECONDS)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise UsageError(f"the service's version command fails: {error}") from None
        found = _VERSION.search((said.stdout + said.stderr).decode(errors="replace"))
        return found[0] if found else ""

    def prepare(self, plan: Plan, run: Callable[[list[str]], None]) -> Configured:
        """`run` performs a command that reads the user's own settings. They lie beneath the options."""
        empty(self._real_folder, set())
        service, theirs = self.service, dict[str, Any]()
        given = {name: value for name, value in plan.options.items() if name not in service.settings_from}
        notes = {}
        for name in service.settings_from.keys() & plan.options.keys():
            if (key := (name, str(plan.options[name]))) not in self._read:
                path = self.folder / "read.json"
                run([*self._command(service.settings_from[name]), key[1], str(path)])
                self._read[key] = codec.decode(path.read_bytes(), dict[str, Any])
            read = dict(self._read[key])
            passed_over = [
                *(f"{each} (an option sets it)" for each in read if each in given),
                *read.pop(work.NOT_TAKEN, ()),
            ]
            taken = [features.option(*item) for item in read.items() if item[0] not in given]
            notes[f"settings taken from {key[1]}"] = ", ".join(taken) or "none"
            notes[f"not taken from {key[1]}"] = ", ".join(passed_over)
            theirs |= read
        self._options, self._initializer = service.defaults | theirs | given, plan.initializer
        # A wrong option is refused before anything is started.
        self._lines()
        return Configured(0, notes, self._unfilled())

    def _unfilled(self) -> list[str]:
        """A file or a script has braces of its own, so only a whole argument is sure to be meant as a placeholder."""
        known = {*_PLACES, *self._options}
        for word in self.service.start:
            if (place := _PLACE.fullmatch(word)) and place[1] not in known:
                raise UsageError(f"start: {word} is no placeholder, and no option fills it; {suggest(place[1], known)}")
        places = (place for text in self.service.texts for place in _PLACE.finditer(text))
        return list(dict.fromkeys(place[0] for place in places if place[1] not in known))

    def write(self, workers: int) -> None:
        self.workers = workers
        settings = {"workers": workers, "options": self._options, "initializer": self._initializer}
        codec.write_file(self.folder / work.SETTINGS, json.dumps(settings).encode())
        for name, text in self.service.files.items():
            codec.write_file(self.folder / name, self._filled(text).encode())

    @property
    def forks_on_demand(self) -> bool:
        chosen = (features.option(*item) for item in self._options.items())
        return self.service.master_for_each or not set(self.service.on_demand).isdisjoint(chosen)

    @property
    def master(self) -> list[str]:
        return self._command(self.service.start)

    @property
    def broker(self) -> list[str]:
        """With a point to save at, Redis saves when it is stopped."""
        settings = {"port": 0, "unixsocket": self.folder / work.BROKER, "dir": self.folder, "save": "86400 1"}
        words = (word for name, value in settings.items() for word in (f"--{name}", str(value)))
        return [self._redis, *words, "--loglevel", "warning", "--logfile", os.devnull]

    @property
    def environment(self) -> dict[str, str]:
        path = os.pathsep.join(filter(None, [*self._path, os.environ.get("PYTHONPATH")]))
        ours = {work.FOLDER: str(self.folder), "PYTHONPATH": path, "TMPDIR": str(self._real_folder)}
        # A master may execute itself again by the name `python`.
        ours["PATH"] = os.pathsep.join([os.path.dirname(self._python), *os.get_exec_path()])
        inherited = {name: value for name, value in os.environ.items() if not _FOREIGN.match(name)}
        return inherited | ours | {name: self._filled(value) for name, value in self.service.environment.items()}

    def _command(self, words: Sequence[str]) -> list[str]:
        return [each for word in words for each in (self._lines() if word == "{options}" else [self._filled(word)])]

    def _lines(self) -> list[str]:
        """The options that have no place of their own."""
        service = self.service
        rest = {name: value for name, value in self._options.items() if not service.mentions(name) or name in _PLACES}
        return [line for name, value in rest.items() if (line := _line(service, name, value))]

    def _filled(self, text: str) -> str:
        files = {name: self.folder / name for name in (work.SOCKET, work.BROKER, work.BACKEND, PID_FILE)}
        ours = {"python": self._python, "program": self._program, "folder": self.folder, "workers": self.workers}
        return _fill(text, self._options | files | ours | {"options": "\n".join(self._lines())})


def _line(service: Service, name: str, value: object) -> str:
    """A flag has dashes for underscores, and one that is true or false has no value."""
    form = service.option_format
    if form.startswith("-"):
        name = name.replace("_", "-")
    start = _fill(form.partition("{value}")[0], {"name": name})
    texts = (line.strip() for text in (*service.start, *service.files.values()) for line in text.splitlines())
    if start and any(text.startswith(start) and set(_PLACE.findall(text)) & set(_PLACES) for text in texts):
        raise UsageError(f"option {name} is one that forkcheck sets itself, as it chooses the addresses and the size")
    if form.startswith("-") and isinstance(value, bool):
        return start.rstrip("=") * value
    return _fill(form, {"name": name, "value": value})


def _fill(text: str, values: dict[str, Any]) -> str:
    """Other braces stay as they are."""

    def word(place: re.Match[str]) -> str:
        value = values.get(place[1], place[0])
        return str(value).lower() if isinstance(value, bool) else str(value)

    return _PLACE.sub(word, text)
