"""Recommends a pool and a number of workers, or says why it cannot."""

from collections.abc import Callable, Iterator, Sequence

from forkcheck.load.crash import Crash, cheapest
from forkcheck.load.machine import is_crowded
from forkcheck.load.race import CLOSE_ENOUGH, MOST_REGRET, Standings, by_kind, sound, speed_ratio
from forkcheck.model.intervals import FEWEST_REPEATS
from forkcheck.model.results import SERIAL, Cell, Recommendation, Results, Row
from forkcheck.model.units import counted
from forkcheck.report.tables import describe, number

_SAME_MEMORY = 1.1
_NO_POOL = Crash("ends the whole job")

type Setup = tuple[str, str]
"""A pool and its variant."""


class _NoAnswer(Exception):
    pass


def advise(results: Results, rows: Sequence[Row], try_crash: Callable[[Cell], Crash]) -> None:
    """For each kind of task, `results` gets a recommendation and its tie, or an answer that says why there is none."""
    for kind, group in by_kind(rows).items():
        rivals, about = sound(group), f" for {kind}" if kind else ""
        if all(row.cell.pool == SERIAL for row in rivals):
            continue
        standings = Standings(rivals)
        for row in rivals:
            if row is not standings.fastest and (speed := standings.ratios[row.cell]):
                row.against["fastest"] = speed
        try:
            _require_room(group, results.cores)
            choice, crashes = _choose(standings, try_crash)
        except _NoAnswer as reason:
            results.answers.append(f"No recommendation{about}: {reason}.")
        else:
            results.answers += _tie_lines(choice, standings, crashes, about)
            results.recommendations.append(_recommendation(choice, standings, crashes, about))


def _require_room(rows: Sequence[Row], cores: int) -> None:
    if len(rows) > 1 and (taken := [row.median("other_cores") for row in rows if is_crowded(row, cores)]):
        raise _NoAnswer(
            f"other programs took up to {number(max(taken))} of the {cores} cores, which changes the ranking."
            " Use a quiet machine"
        )


def _require_certainty(standings: Standings, rows: Sequence[Row]) -> None:
    if min(len(row.repeats) for row in standings.tie) < FEWEST_REPEATS and len(standings.tie) > 1:
        raise _NoAnswer(f"it takes {FEWEST_REPEATS} repeats to know the noise. Give more --time or --repeats")
    if (regret := min(map(standings.regret, rows))) > MOST_REGRET:
        raise _NoAnswer(
            f"noise drowns the answer. {len(standings.tie)} cells cannot be told apart, and the choice among them"
            f" could be {regret:.0%} slower than the best. Give more --time, or fewer pools or workers"
        )


def _choose(standings: Standings, try_crash: Callable[[Cell], Crash]) -> tuple[Row, dict[Setup, Crash]]:
    """Of the tie: no pool; or else by the cost of a crash, by memory, by workers, and last by the order given."""
    tie = standings.tie
    _require_certainty(standings, tie)
    crashes = {_setup(row): _NO_POOL for row in tie if row.cell.pool == SERIAL}
    if not crashes:
        for row in sorted(tie, key=lambda row: row.median("memory_mb")):
            if _setup(row) not in crashes:
                crashes[_setup(row)] = try_crash(row.cell)
    least_harm = cheapest(list(crashes.values()))
    safest = [row for row in tie if crashes.get(_setup(row)) in least_harm]
    least_memory = min(row.median("memory_mb") for row in safest)
    smallest = [row for row in safest if row.median("memory_mb") <= _SAME_MEMORY * least_memory]
    choice = min(smallest, key=lambda row: row.cell.workers)
    _require_certainty(standings, [choice])
    return choice, crashes


def _setup(row: Row) -> Setup:
    return row.cell.pool, row.cell.variant


def _recommendation(row: Row, standings: Standings, crashes: dict[Setup, Crash], about: str) -> Recommendation:
    cell, throughput, memory = row.cell, row.median("throughput"), row.high("memory_mb")
    is_job = "seconds" in row.measures
    choice = describe(cell, ["pool", "variant", "workers", *(["chunk"] if is_job else [])])
    if cell.pool == SERIAL:
        choice = f"no pool, since none is shown to beat one process by {CLOSE_ENOUGH:.0%}"
    facts = [f"{number(row.median('seconds'))} s" if is_job else f"{number(throughput)} tasks a second"]
    for serial in (each for each in standings.rows if each.cell.pool == SERIAL and each is not row):
        if (speed := speed_ratio(row, serial, len(standings.rows))) and speed.is_significant:
            facts.append(f"{speed.value:.2f} times as fast as one process")
    facts += [f"{number(memory)} MB at the peak"] if memory else []
    crash = crashes[_setup(row)].text
    text = f"Recommendation{about}: {choice}. {', '.join(facts)}. A crash {crash}."
    tied = [each.cell for each in standings.tie if each is not row]
    if tied and cell.pool != SERIAL:
        text += f" It ties for speed with {counted(len(tied), 'other cell')}, so crashes and memory decided."
    return Recommendation(cell, throughput, memory, crash, text, tied)


def _tie_lines(choice: Row, standings: Standings, crashes: dict[Setup, Crash], about: str) -> Iterator[str]:
    others = [row for row in standings.tie if row is not choice]
    for setup in dict.fromkeys(map(_setup, others)):
        rows = [row for row in others if _setup(row) == setup]
        workers = " or ".join([*(str(row.cell.workers) for row in rows[:-1]), describe(rows[-1].cell, ["workers"])])
        memory = " or ".join(number(row.high("memory_mb")) for row in rows)
        crash = f" A crash {crashes[setup].text}." if setup in crashes else ""
        yield f"In the tie{about}: {describe(rows[0].cell, ['pool', 'variant'])}, {workers}, {memory} MB.{crash}"
