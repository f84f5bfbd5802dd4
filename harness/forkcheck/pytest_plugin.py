"""The pytest plugin. pytest loads it on every start, so it imports the rest of forkcheck only when a test needs it.

PYTEST_DONT_REWRITE: it has no assertions, and rewriting would cost time on every start with no bytecode cache.
"""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Callable, Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from forkcheck.model.runner import SCENARIO_ARGUMENT, Runner, runners

if TYPE_CHECKING:
    from forkcheck.pytest_support.gathering import Gathering
    from forkcheck.pytest_support.searches import Searches

_OPTIONS = {
    "profile": ("NAME", str, "quick (the default), nightly, or one that pyproject.toml defines"),
    "seed": ("N", int, "draw the same plans as an earlier search"),
    "runs": ("N", int, "a bound on the runs of each search"),
    "time": ("DURATION", str, "a bound on the time of each search, such as 30s or 5m"),
    "jobs": ("N", int, "runs at a time on each machine, shared among its xdist workers"),
    "python": ("PATH", str, "the interpreter or virtualenv to run the pool in"),
    "baseline": ("FILE", str, "fail only on findings that this file does not accept"),
    "out": ("DIR", str, "the report's folder (default: a new one under reports/)"),
}
_MARKERS = (
    "forkcheck: a test that forkcheck made from a scenario or a replay file",
    "forkcheck_leaks(on=True): fail the test if it leaves a process behind",
)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("forkcheck", "checks of process pools")
    for name, (metavar, kind, text) in _OPTIONS.items():
        group.addoption(f"--forkcheck-{name}", metavar=metavar, type=kind, help=text)
    group.addoption("--forkcheck-leaks", action="store_true", help="fail each test that leaves a process behind")


def pytest_configure(config: pytest.Config) -> None:
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)
    runner = _Pytest(config)
    config.pluginmanager.register(runner, "forkcheck-runner")
    runners.append(runner)
    config.add_cleanup(lambda: runners.remove(runner))


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    is_named_so = file_path.name.endswith((".forkcheck.toml", ".forkcheck.json"))
    if not is_named_so and not (file_path.suffix in (".toml", ".json") and parent.session.isinitpath(file_path)):
        return None
    from forkcheck.pytest_support.files import SearchFile, looks_like_ours

    return SearchFile.from_parent(parent, path=file_path) if is_named_so or looks_like_ours(file_path) else None


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if SCENARIO_ARGUMENT in metafunc.fixturenames:
        from forkcheck.pytest_support.files import parametrize

        parametrize(metafunc)


def pytest_collection_finish(session: pytest.Session) -> None:
    config = session.config
    if config.getoption("forkcheck_leaks") or any(item.get_closest_marker("forkcheck_leaks") for item in session.items):
        if "wrapper" not in inspect.signature(pytest.hookimpl).parameters:
            raise pytest.UsageError("forkcheck's check for leaked processes needs pluggy 1.2 or later")
        from forkcheck.pytest_support.leaks import Leaks

        if not config.pluginmanager.has_plugin("forkcheck-leaks"):
            config.pluginmanager.register(Leaks(), "forkcheck-leaks")


class _Pytest(Runner):
    """Searches run where the tests do, and their reports are gathered where pytest was started."""

    def __init__(self, config: pytest.Config) -> None:
        self.root = config.rootpath
        self.neighbours = getattr(config, "workerinput", {}).get("forkcheck_neighbours", 1)
        self._config = config
        self._options = {
            name: value for name in _OPTIONS if (value := config.getoption(f"forkcheck_{name}")) is not None
        }
        self._searches: Searches | None = None
        self._gathering: Gathering | None = None
        self._hosts: Counter[str] = Counter()

    def perform[T](self, search: Callable[..., T], settings: dict[str, Any]) -> T:
        __tracebackhide__ = True
        from forkcheck.pytest_support.searches import Searches

        self._searches = self._searches or Searches(self._config, self._options)
        return self._searches.perform(search, settings)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        if self._options and not hasattr(self._config, "workerinput"):
            from forkcheck.pytest_support.searches import validate

            validate(self._options)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: list[Any]) -> None:
        self._hosts.update(map(_host, specs))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["forkcheck_neighbours"] = self._hosts[_host(node.gateway.spec)] or 1

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)  # The old style, which pluggy 1.0 knows too.
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any]:
        outcome = yield
        if self._searches and not outcome.excinfo:
            self._searches.attach(outcome.get_result(), call)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "forkcheck") and not hasattr(self._config, "workerinput"):
            from forkcheck.pytest_support.gathering import Gathering

            if not self._gathering:
                self._gathering = Gathering(self._config, self._options)
                self._config.pluginmanager.register(self._gathering, "forkcheck-gathering")
            self._gathering.add(report)


def _host(spec: Any) -> str:
    host = str(spec.ssh or (spec.socket or "").rpartition(":")[0])
    return "" if host in ("localhost", "127.0.0.1", "[::1]") else host
