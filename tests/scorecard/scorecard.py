"""Runs the default search on every pool and version, and writes reports/scorecard.md."""

import argparse
import sys
from pathlib import Path

import msgspec
from catalogue import Card, Catalogue
from environments import Unavailable
from msgspec.structs import replace
from page import render
from searches import search

from forkcheck.model import codec

_ROOT = Path(__file__).resolve().parents[2]
_CARD = "card.json"


def main() -> int:
    catalogue = Catalogue.read()
    subjects = {subject.name: subject for subject in catalogue.subjects}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"search only these: {', '.join(subjects)}")
    parser.add_argument("--resume", action="store_true", help="pass over those that have a result")
    parser.add_argument("--page-only", action="store_true", help="search nothing, and write the page from the results")
    parser.add_argument("--seconds", type=int, help="for each search, in place of the time in pools.toml")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--out", type=Path, default=_ROOT / "reports", help="the page's folder")
    parser.add_argument("--work", type=Path, default=_ROOT / ".tox" / "scorecard-work", help="for the virtualenvs")
    given = parser.parse_args()
    if unknown := [name for name in given.names if name not in subjects]:
        parser.error(f"{unknown[0]} is not one of {', '.join(subjects)}")
    results, skipped = given.out.resolve() / "scorecard", False
    results.mkdir(parents=True, exist_ok=True)
    for name in () if given.page_only else given.names or subjects:
        if given.resume and (results / name / _CARD).exists():
            continue
        subject = replace(subjects[name], seconds=given.seconds or subjects[name].seconds)
        known = [bug for bug in catalogue.known if bug.subject == name]
        try:
            card = search(subject, known, given.work.resolve(), results / name, given.seed, given.jobs)
        except Unavailable as reason:
            print(f"{name}: skipped: {reason}", file=sys.stderr)
            skipped = True
            continue
        codec.write_json(results / name / _CARD, card)
        print(f"{name}: {card.runs} runs, {len(card.findings)} findings", flush=True)
    cards = {path.parent.name: msgspec.json.decode(path.read_bytes(), type=Card) for path in results.glob(f"*/{_CARD}")}
    (given.out / "scorecard.md").write_text(render(catalogue, cards))
    return 3 if skipped else 0


if __name__ == "__main__":
    sys.exit(main())
