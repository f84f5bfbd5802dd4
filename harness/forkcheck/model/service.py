"""A service, as its TOML file describes it. docs/services.md explains each key."""

import os
import re
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from forkcheck.model import codec
from forkcheck.model.codec import Value
from forkcheck.model.contract import Contract, Traits, Use
from forkcheck.model.operations import Operation
from forkcheck.model.plan import Workers
from forkcheck.model.units import SignalName

Command = Annotated[tuple[str, ...], Meta(min_length=1)]


class Signals(Value, frozen=True):
    stop: SignalName = SignalName("SIGTERM")
    quick_stop: SignalName | None = None
    reload: SignalName | None = None
    upgrade: SignalName | None = None
    more: SignalName | None = None
    fewer: SignalName | None = None


class Service(Value, frozen=True):
    start: Command
    tasks: Literal["http", "fastcgi", "celery", "rq", "dramatiq"] = "http"
    format: int = codec.FORMAT
    description: str = ""
    package: str = ""
    program: str = ""
    install: str = ""
    version: tuple[str, ...] = ()
    files: dict[str, str] = {}
    environment: dict[str, str] = {}
    defaults: dict[str, Any] = {}
    option_format: str = ""
    options: dict[str, list[Any]] = {}
    options_since: dict[str, int] = {}
    settings_from: dict[str, Command] = {}
    signals: Signals = field(default_factory=Signals)
    fewest_workers: Workers = 1
    daemon: bool = False
    master_for_each: bool = False
    workers_watch_master: bool = False
    on_demand: tuple[str, ...] = ()
    uses: tuple[Use, ...] = ()
    scenarios: tuple[str, ...] = ()
    rounds: Annotated[int, Meta(ge=1, le=100)] = 1
    contract: dict[str, Any] = {}

    def __post_init__(self) -> None:
        if odd := [name for name in self.files if not re.fullmatch(r"\w[\w.-]*", name)]:
            raise ValueError(f"files: {odd[0]!r} should be a plain name, with no folder")
        if self.signals.upgrade and not self.mentions("pid_file"):
            raise ValueError("signals.upgrade needs the master to write its pid to {pid_file}")
        if not self.mentions("broker" if self.is_queue else "socket"):
            raise ValueError(f"it must use {'{broker}' if self.is_queue else '{socket}'}, as tasks go only there")
        if "reload" in self.uses and not self.signals.reload:
            raise ValueError("uses: reload needs signals.reload")

    @property
    def texts(self) -> tuple[str, ...]:
        """Those in which placeholders are filled."""
        return (*self.start, *self.files.values(), *self.environment.values())

    def mentions(self, name: str) -> bool:
        return any(f"{{{name}}}" in text for text in self.texts)

    @property
    def is_queue(self) -> bool:
        return self.tasks not in ("http", "fastcgi")

    @property
    def is_relayed(self) -> bool:
        """Whether its workers pass each task on to the backend, and run no Python of ours."""
        return self.mentions("backend")

    @property
    def offers(self) -> list[Use]:
        implied: dict[Use, object] = {
            "callback": not self.is_queue,
            "shutdown-kill": self.signals.quick_stop,
            "resize": self.signals.more and self.signals.fewer,
        }
        return sorted({*self.uses, *(use for use, holds in implied.items() if holds)})

    @property
    def traits(self) -> Traits:
        signals = self.signals
        possible: dict[Operation, object] = {
            "restart": True,
            "kill-master": True,
            "reload": signals.reload,
            "broker-restart": self.is_queue,
            "quick-restart": signals.quick_stop,
            "broker-drop": self.is_queue,
            "upgrade": signals.upgrade,
            "early-stop": not self.master_for_each,
            "early-reload": signals.reload and not self.master_for_each,
        }
        return Traits(
            operations=tuple(name for name, holds in possible.items() if holds),
            runs_python=not self.is_relayed,
            has_idle_workers=not self.master_for_each,
            rounds=self.rounds,
            workers_watch_master=self.workers_watch_master,
        )


def built_in_services() -> dict[str, Path]:
    package = Path(str(resources.files("forkcheck")))
    in_wheel, in_checkout = package / "services", package.parents[1] / "services"
    return {path.stem: path for path in sorted((in_wheel if in_wheel.is_dir() else in_checkout).glob("*.toml"))}


def is_service(pool: str) -> bool:
    return pool.endswith(".toml") or pool in built_in_services()


def service_file(pool: str, folders: tuple[str, ...] = ()) -> Path:
    """One of the user's is looked for in the current folder, and then in `folders`."""
    places = (os.path.join(folder, pool) for folder in ("", *folders))
    return built_in_services().get(pool) or Path(next(filter(os.path.exists, places), pool))


def read_service(path: Path) -> Service:
    written = codec.read_toml(path)
    codec.require_format(written.get("format"), path)
    service = codec.convert(written, Service, path)
    codec.convert(service.contract, Contract, f"{path}: contract")
    return service
