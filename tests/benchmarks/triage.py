"""Findings for each cause, and the share that is shrunk and replayed. docs/figures.md has the method.

python tests/benchmarks/triage.py [pools] [pairs] [--time 120] [--pair-time 30] [--seed 1]
"""

import argparse
import os
import re
import tempfile
import tomllib
from pathlib import Path

import forkcheck
from forkcheck.model.summary import Finding

SPECIMENS = Path(__file__).resolve().parents[1] / "specimens"
_MOST_FOR_A_CAUSE, _LEAST_FINISHED = 1.3, 0.95
_JOINED = """\
import sys
sys.path.insert(0, {folder!r})
import {modules[0]}, {modules[1]}

class Both({modules[0]}.{names[0]}, {modules[1]}.{names[1]}):
    pass
"""


def described(finding: Finding) -> str:
    signature = finding.known_by[0]
    needs = " ".join([finding.invariant, finding.breach.kind, *signature.needs])
    return " @ ".join([needs, signature.site, signature.place, "; ".join(finding.steps)])


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def measure_pools(causes: dict[str, dict[str, str]], options: argparse.Namespace) -> bool:
    rows, all_findings, all_finished, ratios = [], 0, 0, []
    for pool, patterns in causes.items():
        findings = forkcheck.run(pool=pool, time=options.time, seed=options.seed, out=pool).summary.findings
        labels = [
            next((cause for cause, pattern in patterns.items() if re.search(pattern, described(finding))), "")
            for finding in findings
        ]
        for finding, label in zip(findings, labels, strict=True):
            print(f"- {pool}: {finding.title}: {label or f'NO KNOWN CAUSE: {described(finding)}'}", flush=True)
        found = len(set(labels) - {""})
        finished = sum(finding.shrunk and finding.replays.failed > 0 for finding in findings)
        ratios.append(len(findings) / max(found, 1))
        rows.append((pool, len(findings), found, f"{ratios[-1]:.2f}", finished))
        all_findings, all_finished = all_findings + len(findings), all_finished + finished
    print()
    for cells in [("pool", "findings", "causes", "findings for each", "shrunk and replayed"), ["---"] * 5, *rows]:
        row(*cells)
    print(f"\n- shrunk and replayed: {all_finished} of {all_findings}\n")
    return max(ratios) <= _MOST_FOR_A_CAUSE and all_finished >= _LEAST_FINISHED * all_findings


def measure_pairs(pairs: list[list[str]], options: argparse.Namespace) -> bool:
    """A finding shows a specimen's bug if its plan fails on that specimen alone."""
    row("specimens in one pool", "findings", "their bugs are")
    row(*["---"] * 3)
    states = []
    for number, pair in enumerate(pairs):
        modules, names = zip(*(name.split(".py:") for name in pair), strict=True)
        Path(f"pair{number}.py").write_text(_JOINED.format(folder=str(SPECIMENS), modules=modules, names=names))
        summary, folder = forkcheck.run(pool=f"pair{number}.py:Both", time=options.pair_time, seed=options.seed)
        first, second = (
            {finding.replay for finding in summary.findings if _shows(folder / finding.replay, finding, name)}
            for name in pair
        )
        is_apart = first and second and len(first | second) > 1
        states.append("apart" if is_apart else "merged, or one was not found")
        row(" + ".join(names), len(summary.findings), states[-1])
    print(f"\n- apart in {states.count('apart')} of {len(pairs)} pools")
    return states.count("apart") == len(pairs)


def _shows(replay: Path, finding: Finding, specimen: str) -> bool:
    again = forkcheck.replay(replay, pool=str(SPECIMENS / specimen), times=5, out="again").summary
    return any(each.invariant == finding.invariant for each in again.findings)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="pools or pairs; both by default")
    parser.add_argument("--time", type=float, default=120, help="the seconds for each real pool")
    parser.add_argument("--pair-time", type=float, default=30, help="the seconds for each pair of specimens")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    parts = options.parts or ["pools", "pairs"]
    if not {"pools", "pairs"}.issuperset(parts):
        parser.error("a part is pools or pairs")
    known = tomllib.loads(Path(__file__).with_name("triage_causes.toml").read_text())
    # In an empty folder, so that no project's settings apply.
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        met = [measure_pools(known["causes"], options)] if "pools" in parts else []
        met += [measure_pairs(known["pairs"], options)] if "pairs" in parts else []
    return 0 if all(met) else 1


if __name__ == "__main__":
    raise SystemExit(main())
