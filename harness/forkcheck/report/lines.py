"""The lines that a search reached, as the files and the totals of its report."""

import tempfile
import tokenize
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from forkcheck.model import codec
from forkcheck.model.frames import Frame
from forkcheck.model.lines import LineTotals, Reach, SourceFile, Sources
from forkcheck.report.statements import statements_of
from forkcheck.report.stored import COVERAGE_DATA, LINES

_MOST_NAMED = 2


def sources_of(reach: Reach) -> list[SourceFile]:
    files = []
    for path, ran in reach.ran.items():
        # Code may have been compiled from a string, or its file removed since.
        with suppress(OSError, SyntaxError, UnicodeError), tokenize.open(path) as source:
            attacked = sorted(reach.attacked.get(path, ()))
            files.append(SourceFile(Frame.of(path, 0, "_").path, path, source.read(), sorted(ran - {0}), attacked))
    return pools_own(files)


def pools_own(files: list[SourceFile]) -> list[SourceFile]:
    """The user's own, and the package in which most ran. The standard library counts only for a pool that is in it."""
    outside = [file for file in files if not Frame.of(file.path, 0, "_").is_standard]
    ran: Counter[str] = Counter()
    for file in outside:
        ran[_package(file)] += sum(statement.ran for statement in statements_of(file))
    if not ran.total():
        return files
    [(busiest, _)] = ran.most_common(1)
    return [file for file in outside if "-packages/" not in file.path or _package(file) == busiest]


def _package(file: SourceFile) -> str:
    return file.name.partition("/")[0]


def joined(files: Iterable[SourceFile]) -> list[SourceFile]:
    """Each machine may have a file at another path. Two versions of one stay apart."""
    known: dict[tuple[str, str], SourceFile] = {}
    for file in files:
        same = known.get((file.name, file.text), file)
        ran, attacked = sorted({*same.ran, *file.ran}), sorted({*same.attacked, *file.attacked})
        known[file.name, file.text] = replace(same, ran=ran, attacked=attacked)
    return list(known.values())


def report_of(files: Iterable[SourceFile], *, is_partial: bool) -> tuple[LineTotals | None, dict[str, bytes]]:
    """Files of which no function ran are left out. The one in which most ran comes first."""
    parsed = [(file, statements_of(file)) for file in files]
    parsed = [(file, statements) for file, statements in parsed if any(each.ran for each in statements)]
    if not parsed:
        return None, {}
    parsed.sort(key=lambda pair: (-sum(each.ran for each in pair[1]), pair[0].name))
    everything = [(file.name, statement) for file, statements in parsed for statement in statements]
    entered = {(name, each.function) for name, each in everything if each.ran}
    branches = [(name, each) for name, each in everything if each.is_error_branch]
    # A branch of a function that did run is the nearest to being reached.
    branches.sort(key=lambda pair: (pair[0], pair[1].function) not in entered)
    totals = LineTotals(
        statements=len(everything),
        ran=sum(each.ran for _, each in everything),
        attacked=sum(each.attacked for _, each in everything),
        error_branches=len(branches),
        missed=[f"{name}:{each.lines.start}" for name, each in branches if not each.ran],
        is_partial=is_partial,
    )
    used = [file for file, _ in parsed]
    return totals, {LINES: codec.encode(Sources(files=used)), **_coverage_data(used)}


def line_notes(totals: LineTotals | None) -> dict[str, str]:
    if not totals:
        return {}
    ran = f"{totals.ran:,} of {totals.statements:,} ran, {totals.attacked:,} attacked"
    notes = {"lines of the pool": ran + (", in the runs that were recorded" if totals.is_partial else "")}
    if missed := totals.missed:
        some = ", ".join(missed[:_MOST_NAMED]) + (", ..." if len(missed) > _MOST_NAMED else "")
        notes["error branches that never ran"] = f"{len(missed):,} of {totals.error_branches:,}: {some}"
    return notes


def _coverage_data(files: list[SourceFile]) -> dict[str, bytes]:
    """Nothing if the disk is full, which the report's folder will tell."""
    from coverage import CoverageData, CoverageException

    with suppress(OSError, CoverageException), tempfile.TemporaryDirectory() as folder:
        data = CoverageData(path := Path(folder, COVERAGE_DATA))
        try:
            data.add_lines({file.path: file.ran for file in files})
        finally:
            data.close()
        return {COVERAGE_DATA: path.read_bytes()}
    return {}
