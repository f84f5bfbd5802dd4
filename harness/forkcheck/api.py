"""The public functions, which the command line calls too. Their keywords are those of `[tool.forkcheck]`."""

import functools
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from forkcheck.config import Config, project_settings
from forkcheck.factory_names import name_of
from forkcheck.model import codec
from forkcheck.model.errors import UsageError, require_linux
from forkcheck.model.paths import nearby, project_root
from forkcheck.model.runner import SCENARIO_ARGUMENT, runners
from forkcheck.model.scenario import built_in
from forkcheck.model.settings import Settings
from forkcheck.model.summary import Summary
from forkcheck.modes import replay as replaying
from forkcheck.modes.search import search, usual_scenarios
from forkcheck.report.progress import Outcome, Progress
from forkcheck.report.text import render_failure

if TYPE_CHECKING:
    from forkcheck.modes.export import Exported
    from forkcheck.report.keeping import Changes

PathLike = str | os.PathLike[str]
Pool = str | Callable[..., Any]
Test = Callable[..., Any]


def _settings(*, pool: Pool | None = None, caller: str = "", **given: Any) -> Settings:
    require_linux()
    if any(frame.f_globals.get("__name__") == "forkcheck.driver.loader" for frame, _ in traceback.walk_stack(None)):
        raise UsageError('its file starts a search when it is imported: put that under `if __name__ == "__main__":`')
    if pool is None or isinstance(pool, str):
        return Settings.of(pool=pool, **given)
    name, options = name_of(pool, caller)
    settings = Settings.of(pool=name, **given)
    return replace(settings, options=options | settings.options)


def run(*scenarios: PathLike, progress: Progress | None = None, **settings: Any) -> Outcome:
    """Search the scenarios, or else all the built-in ones."""
    names = [os.fspath(name) for name in (*scenarios, *settings.pop("scenarios", ()))]
    return search(Config(_settings(scenarios=names, **settings)), progress or Progress())


def sweep(*, progress: Progress | None = None, **settings: Any) -> Outcome:
    """Try each fault at each fault point of a few small workloads."""
    return search(Config(_settings(**settings)), progress or Progress(), sweep=True)


def replay(file: PathLike, *, times: int | None = None, progress: Progress | None = None, **settings: Any) -> Outcome:
    """Run the plan of a finding again."""
    return replaying.replay(Path(file), _settings(runs=times, **settings), progress or Progress())


def shrink(file: PathLike, *, progress: Progress | None = None, **settings: Any) -> Outcome:
    """Go on shrinking and replaying a finding, into a new report."""
    return replaying.shrink(Path(file), _settings(**settings), progress or Progress())


def watch(command: Sequence[str], *, progress: Progress | None = None, **settings: Any) -> Outcome:
    """Check the processes of an unchanged program. The keywords are the options of `forkcheck watch`."""
    require_linux()
    from forkcheck.modes import watch as watching

    return watching.watch(command, progress or Progress(), settings)


def experiment(name: PathLike | None = None, *, progress: Progress | None = None, **settings: Any) -> Outcome:
    """Measure pools under load. The keywords are the options of `forkcheck load`."""
    require_linux()
    from forkcheck.load.experiment import Request, load

    return load(codec.from_keywords({"experiment": name, **settings}, Request), progress or Progress())


def keep(finding: PathLike, *, to: PathLike | None = None) -> Path:
    """Turn a finding's replay file into a regression file, and return its path."""
    from forkcheck.report import keeping

    return keeping.keep(Path(finding), Path(to) if to else None)


def export(finding: PathLike, *, to: PathLike | None = None, python: str | None = None) -> Exported:
    """Write a script that shows a finding without forkcheck, and run it to see that it does."""
    from forkcheck.modes import export as exporting

    return exporting.export(Path(finding), Path(to) if to else None, _settings(python=python))


def accept(folder: PathLike, *, baseline: PathLike | None = None, note: str = "") -> Changes:
    """Add a report's findings to a baseline, and remove those that are fixed. A replay file adds only its own."""
    from forkcheck.report import keeping

    return keeping.accept(Path(folder), Path(baseline) if baseline else None, note)


def check(pool: Pool | None = None, scenario: PathLike | None = None, **settings: Any) -> Summary:
    """Search, by default with the quick profile, and raise an `AssertionError` with the evidence unless it passes."""
    __tracebackhide__ = True
    return _check(pool, scenario, sys._getframe(1).f_globals.get("__name__", ""), (), settings)


def each_scenario(pool: Pool | None = None, *scenarios: PathLike, **settings: Any) -> Callable[[Test], Test]:
    """Make a pytest test of each scenario. The test's body runs after a pass, and may take the `summary`."""

    def decorate(test: Test) -> Test:
        @functools.wraps(test)
        def checked(*arguments: Any, **fixtures: Any) -> Any:
            __tracebackhide__ = True
            scenario, among = fixtures.pop(SCENARIO_ARGUMENT)
            out = {"out": Path(settings["out"], Path(scenario).stem)} if settings.get("out") else {}
            summary = _check(pool, scenario, test.__module__, among, settings | out)
            return test(*arguments, **fixtures, **({"summary": summary} if "summary" in parameters else {}))

        def names(profile: str | None) -> list[str]:
            project = project_settings(profile or settings.get("profile"))
            chosen = scenarios or project.scenarios or usual_scenarios(pool or project.pool)
            return list(dict.fromkeys(map(_found, chosen)))

        parameters = inspect.signature(test).parameters
        kept = [parameter for name, parameter in parameters.items() if name != "summary"]
        added = inspect.Parameter(SCENARIO_ARGUMENT, inspect.Parameter.KEYWORD_ONLY)
        vars(checked).update(__signature__=inspect.Signature([*kept, added]), forkcheck_scenarios=names)
        return checked

    return decorate


class _Impatient(Progress):
    """Ctrl-C is meant for the whole test session, and not for one search in it."""

    def interrupted(self) -> None:
        raise KeyboardInterrupt


def _found(path: PathLike) -> str:
    """A test's paths may start from the current folder or from the project's root."""
    rooted = project_root() / path
    return (
        nearby(rooted) if path not in built_in() and not os.path.exists(path) and rooted.exists() else os.fspath(path)
    )


def _check(
    pool: Pool | None, scenario: PathLike | None, caller: str, among: Sequence[str], settings: dict[str, Any]
) -> Summary:
    __tracebackhide__ = True

    def gate(scenarios: Sequence[PathLike] = (), baseline: PathLike | None = None, **settings: Any) -> Summary:
        __tracebackhide__ = True
        names = [_found(name) for name in ([scenario] if scenario else scenarios)]
        given = _settings(pool=pool, caller=caller, scenarios=names, baseline=baseline and _found(baseline), **settings)
        config = Config(given, project_settings(given.profile, fallback="quick"))
        return _require_pass(search(config, _Impatient(), among=among))

    return runners[-1].perform(gate, settings)


def check_regression(file: Path) -> Summary:
    """What pytest does with a replay file."""

    def gate(*, out: str | None = None, profile: str | None = None, python: str | None = None, **_: Any) -> Summary:
        return _require_pass(replay(file, progress=_Impatient(), out=out, profile=profile, python=python))

    return runners[-1].perform(gate, {})


def _require_pass(outcome: Outcome) -> Summary:
    __tracebackhide__ = True
    if outcome.summary.verdict != "pass":
        raise AssertionError(render_failure(*outcome))
    return outcome.summary
