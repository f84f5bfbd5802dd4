"""How well findings lead to their bugs. docs/figures.md has the method.

python tests/benchmarks/evidence.py lines [NAME...] [--seed 1] [--time 25]
python tests/benchmarks/evidence.py exports [POOL...] [--seed 1] [--time 25]
"""

import argparse
import ast
import re
import tempfile
import tomllib
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from races import SPECIMENS, Specimen, row, search

import forkcheck
from forkcheck.model.summary import Finding, Summary
from forkcheck.report.progress import Progress


class UntilExplained(Progress):
    def __init__(self, invariant: str) -> None:
        self._invariant = invariant

    def advanced(self, summary: Summary) -> None:
        if any(
            each.invariant == self._invariant and each.replays.tried >= 10 and each.shrunk for each in summary.findings
        ):
            raise KeyboardInterrupt


def faulty_lines(specimen: Specimen) -> set[str]:
    """Those of the methods that the specimen spoils, in its own class or in the channel that it brings."""
    file, name = specimen.name.split(":")
    classes = {
        node.name: node for node in ast.parse((SPECIMENS / file).read_text()).body if isinstance(node, ast.ClassDef)
    }
    brought = [
        node.value.id
        for node in classes[name].body
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Name)
    ]
    methods = [node for each in (name, *brought) for node in classes[each].body if isinstance(node, ast.FunctionDef)]
    return {f"specimens/{file}:{line}" for node in methods for line in range(node.lineno, node.end_lineno + 1)}


def named_lines(finding: Finding) -> set[str]:
    return {finding.where, *re.findall(r"\S+\.py:\d+", " ".join([*finding.steps, *finding.breach.details]))}


def first_finding(specimen: Specimen, seed: int, seconds: float) -> Finding | None:
    findings = search(specimen, seed, seconds, UntilExplained(specimen.invariant)).findings
    return next((each for each in findings if specimen.invariant in (each.invariant, *each.also)), None)


def report_lines(options: argparse.Namespace) -> None:
    catalogue = tomllib.loads((SPECIMENS / "catalogue.toml").read_text())["specimens"]
    chosen = [
        Specimen(name, **entry)
        for name, entry in catalogue.items()
        if any(part in name for part in options.names or [""])
    ]
    exact = named = 0
    row("specimen", "where", "it is in the faulty function", "some named line is")
    row(*["---"] * 4)
    with ProcessPoolExecutor(2, max_tasks_per_child=1) as runner:
        findings = runner.map(partial(first_finding, seed=options.seed, seconds=options.time), chosen)
        for specimen, finding in zip(chosen, findings, strict=True):
            faulty = faulty_lines(specimen)
            hits = (finding.where in faulty, bool(named_lines(finding) & faulty)) if finding else (False, False)
            exact, named = exact + hits[0], named + hits[1]
            row(specimen.name, finding.where if finding else "not found", *("yes" if hit else "no" for hit in hits))
    print(f"\n- of {len(chosen)} specimens, {named} name a line in the faulty function, and {exact} have it as `where`")


def report_exports(options: argparse.Namespace) -> None:
    rates = []
    row("pool", "finding", "where", "the script shows it")
    row(*["---"] * 4)
    for pool in options.names or ["futures", "multiprocessing"]:
        with tempfile.TemporaryDirectory() as scratch:
            summary, folder = forkcheck.run(pool=pool, seed=options.seed, time=options.time, out=Path(scratch, "out"))
            for finding in summary.findings:
                try:
                    shown = forkcheck.export(folder / finding.replay, to=Path(scratch, "script.py")).shown
                    rates.append(shown.failed)
                    answer = f"{shown.failed} of {shown.tried}"
                except (forkcheck.UsageError, forkcheck.HarnessError) as error:
                    rates.append(0)
                    answer = str(error)
                row(pool, f"{finding.invariant}: {finding.breach.kind}", finding.where, answer)
    print(f"\n- {sum(map(bool, rates))} of {len(rates)} findings export to a script that shows the bug")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["lines", "exports"])
    parser.add_argument("names", nargs="*", metavar="NAME", help="parts of specimens' names, or pools")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--time", type=float, default=25, help="the seconds for one search")
    options = parser.parse_args()
    (report_lines if options.what == "lines" else report_exports)(options)


if __name__ == "__main__":
    main()
