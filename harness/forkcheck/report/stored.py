"""Reads a report's folder as data. The folder may come from anywhere, so its names never lead outside it."""

from pathlib import Path

from forkcheck.model import codec
from forkcheck.model.errors import UsageError
from forkcheck.model.history import History
from forkcheck.model.lines import SourceFile, Sources
from forkcheck.model.results import Results
from forkcheck.model.summary import Summary

SUMMARY = "summary.json"
RESULTS = "results.json"
RESULTS_CSV = "results.csv"
LOAD_FILES = (RESULTS, RESULTS_CSV)
LINES = "lines.json"
COVERAGE_DATA = "lines.coverage"
LINE_FILES = (LINES, COVERAGE_DATA)


def member(folder: Path, name: str) -> Path:
    path = folder / name
    try:
        if path.is_file() and path.resolve().is_relative_to(folder.resolve()):
            return path
    except OSError, ValueError:
        pass
    raise UsageError(f"{folder} holds no file {name}")


def summary_in(folder: Path) -> Summary:
    return codec.read_json(member(folder, SUMMARY), Summary)


def history_in(folder: Path, name: str) -> History:
    history = codec.read_json(member(folder, name), History)
    if not history.roles:
        from forkcheck.targets.migration import migrate

        try:
            migrate(history)
        except (LookupError, ValueError) as error:
            raise UsageError(f"{folder / name} is not a whole history: {type(error).__name__}: {error}") from None
    return history


def results_in(folder: Path, summary: Summary) -> Results | None:
    if summary.command != "load" or not (folder / RESULTS).exists():
        return None
    return codec.read_json(member(folder, RESULTS), Results)


def sources_in(folder: Path, summary: Summary) -> list[SourceFile]:
    return codec.read_json(member(folder, LINES), Sources).files if summary.lines and (folder / LINES).exists() else []


def content_of(folder: Path, name: str) -> bytes:
    try:
        return member(folder, name).read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {folder / name}: {error.strerror}") from None
