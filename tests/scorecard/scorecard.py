"""Runs the default search on every pool and version, and writes reports/scorecard.md."""

import argparse
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from catalogue import Bug, Catalogue, Subject
from commands import Stopped, stopping
from environments import Unavailable, python_for
from msgspec.structs import replace
from page import render
from results import Results
from searches import Searcher

_HERE = Path(__file__).resolve().parent
_ROOT = _HERE.parents[1]


class Scorecard:
    """It saves the results and the page after each search, so that it may be stopped at any time."""

    def __init__(self, catalogue: Catalogue, out: Path) -> None:
        self.catalogue, self.kept = catalogue, out / "scorecard"
        self._file, self._page = self.kept / "results.json", out / "scorecard.md"
        self.results = Results.read(self._file)
        self._lock = threading.Lock()

    def save(self) -> None:
        self.kept.mkdir(parents=True, exist_ok=True)
        self.results.write(self._file)
        self._page.write_text(render(self.catalogue, self.results))

    def measure(self, searcher: Searcher, subjects: list[Subject]) -> None:
        """Seed by seed, so that a run that is cut short has the first of each subject.

        A blind bug has only one search, so that comes first and has the machine to itself.
        """
        blind = [each for each in subjects if any(bug in self.catalogue.blind for bug in self.open_bugs(each))]
        self.results.errors = sorted(set(self.results.errors) - {subject.name for subject in subjects})
        self._search_all(searcher.alone(), blind, 1)
        for seed in range(1, max(bug.seeds for bug in self.catalogue.known) + 1):
            self._search_all(searcher, sorted(subjects, key=lambda subject: subject.old), seed)

    def _search_all(self, searcher: Searcher, subjects: list[Subject], seed: int) -> None:
        with ThreadPoolExecutor(searcher.at_once) as threads:
            list(threads.map(lambda subject: self._search(searcher, subject, seed), subjects))

    def open_bugs(self, subject: Subject) -> list[Bug]:
        return [bug for bug in self.catalogue.bugs_in(subject) if self.results.is_found(bug) is None]

    def _search(self, searcher: Searcher, subject: Subject, seed: int) -> None:
        with self._lock:
            done, bugs = self.results.of(subject.name), self.open_bugs(subject)
        with_card = not subject.old and not done
        if subject.name in self.results.errors or seed <= len(done) or not (bugs or with_card):
            return
        try:
            search = searcher.search(subject, seed, bugs, with_card=with_card)
        except Unavailable as reason:
            print(f"{subject.name}: not searched: {reason}", file=sys.stderr, flush=True)
            with self._lock:
                self.results.errors.append(subject.name)
                self.save()
            return
        with self._lock:
            self.results.searches.append(search)
            self.results.blind |= {bug.id: replace(search, card=None) for bug in bugs if bug in self.catalogue.blind}
            self.save()
        outcomes = "".join(f"; {bug}: {outcome}" for bug, outcome in search.outcomes.items())
        print(f"{time.strftime('%X')} {subject.name}, seed {seed}: {search.runs} runs in {search.seconds} s{outcomes}")


def _build(catalogue: Catalogue, subjects: list[Subject], work: Path) -> int:
    status = 0
    for subject in subjects:
        try:
            for each in (subject, *(subject.at(bug.fixed) for bug in catalogue.bugs_in(subject) if bug.fixed)):
                python_for(each, work)
        except Unavailable as reason:
            print(f"{subject.name}: {reason}", file=sys.stderr)
            status = 3
    return status


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="search only these subjects, such as loky-3.7.0")
    parser.add_argument("--resume", action="store_true", help="keep the results so far, and go on")
    parser.add_argument("--page-only", action="store_true", help="search nothing, and write the page from the results")
    parser.add_argument("--build-only", action="store_true", help="search nothing, and make the virtualenvs")
    parser.add_argument("--seconds", type=int, help="for each search, in place of 25 to 60")
    parser.add_argument("--at-once", type=int, default=1, metavar="N", help="searches that share the machine")
    parser.add_argument("--blind", type=Path, metavar="FILE", help="the blind bugs, in place of blind.toml")
    parser.add_argument("--out", type=Path, default=_ROOT / "reports", help="the page's folder")
    parser.add_argument("--work", type=Path, default=_ROOT / ".tox" / "scorecard-work", help="for the virtualenvs")
    given = parser.parse_args()
    if given.at_once < 1 or (given.seconds is not None and given.seconds < 1):
        parser.error("--at-once and --seconds must be at least 1")
    try:
        catalogue = Catalogue.read(given.blind or next(_HERE.glob("blind.toml"), None))
    except (OSError, ValueError) as error:
        parser.error(str(error))
    known = {subject.name: subject for subject in catalogue.subjects}
    if unknown := [name for name in given.names if name not in known]:
        parser.error(f"{unknown[0]} is not one of {', '.join(known)}")
    subjects = {name: known[name] for name in given.names or known}
    if given.build_only:
        return _build(catalogue, list(subjects.values()), given.work.resolve())
    scorecard = Scorecard(catalogue, given.out.resolve())
    results = scorecard.results
    if not given.page_only:
        results.searches = [search for search in results.searches if given.resume or search.subject not in subjects]
        searcher = Searcher(catalogue, given.work.resolve(), scorecard.kept, given.at_once, given.seconds)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stopping.set())
        try:
            scorecard.measure(searcher, list(subjects.values()))
        except Stopped:
            print("Stopped. --resume goes on from here.", file=sys.stderr)
    scorecard.save()
    is_partial = stopping.is_set() or subjects.keys() & results.errors
    return 3 if is_partial and not given.page_only else 0


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    sys.exit(main())
