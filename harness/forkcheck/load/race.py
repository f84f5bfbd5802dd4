"""Tells the cells that are slower from those that may be the fastest, and gives the time to the latter."""

from collections.abc import Callable, Iterable, Sequence

from forkcheck.load.machine import is_crowded
from forkcheck.model.intervals import FEWEST_REPEATS, RISK, Ratio, ratio, typical
from forkcheck.model.results import Row
from forkcheck.report.tables import grouped, varying

CLOSE_ENOUGH = 0.05
"""A cell that is slower by less is in the tie, however sure the difference."""
MOST_REGRET = 0.15
"""No cell is recommended that the noise would allow to be slower by more."""
_ENOUGH_ALONE = 6
"""The repeats of a cell that has no rival left. They give it an interval."""


def sound(rows: Iterable[Row]) -> list[Row]:
    """Those that gave every result, in every repeat."""
    return [row for row in rows if row.state == "ok" and row.low("throughput") and not row.high("failed")]


def by_kind(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """Only cells with the same tasks are rivals."""
    return grouped(rows, [axis for axis in varying(row.cell for row in rows) if axis in ("task_ms", "payload_bytes")])


def speed_ratio(row: Row, other: Row, cells: int) -> Ratio | None:
    """Among `cells` that are equally fast, the chance that any pair seems to differ, after any round, is `RISK`.

    The risk is shared equally among the pairs. The rounds get 1/2, 1/6, 1/12 and so on of it, which add up to 1.
    """
    look = max(min(len(row.repeats), len(other.repeats)) - FEWEST_REPEATS + 1, 1)
    return _ratio(row, other, RISK / max(cells * (cells - 1), 2) / (look * (look + 1)))


def _ratio(row: Row, other: Row, risk: float) -> Ratio | None:
    """Of the rounds that both were in, since the machine may have changed after one was dropped."""
    rounds = min(len(row.repeats), len(other.repeats))
    speeds, others = (each.values("throughput")[:rounds] for each in (row, other))
    return ratio(speeds, others, risk) if rounds >= FEWEST_REPEATS and all(speeds + others) else None


class Standings:
    """Of sound rows that are rivals. `tie` has the `fastest`, and all that are not known to be slower."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self.fastest = max(rows, key=lambda row: typical(row.values("throughput")))
        self.ratios = {row.cell: speed_ratio(row, self.fastest, len(rows)) for row in rows}
        self.tie = [row for row in rows if not _is_slower(self.ratios[row.cell])]

    def regret(self, row: Row) -> float:
        """By how much, at worst, it is slower than the best of the tie. It is asked once, after the last round."""
        ratios = [_ratio(row, rival, RISK / (len(self.rows) - 1)) for rival in self.tie if rival is not row]
        return max((1 - each.low if each else 1 for each in ratios), default=0)


def _is_slower(speed: Ratio | None) -> bool:
    return speed is not None and speed.is_significant and speed.value < 1 - CLOSE_ENOUGH


def contenders(rows: Sequence[Row], cores: int) -> list[Row]:
    """Those that deserve another round. One that other programs held back has not lost yet."""
    wanted = []
    for rivals in by_kind(sound(rows)).values():
        tie = Standings(rivals).tie
        left = [row for row in rivals if row in tie or is_crowded(row, cores)]
        wanted += [row for row in left if len(left) > 1 or len(row.repeats) < _ENOUGH_ALONE]
    return wanted


def take_turns(
    rows: Sequence[Row], rounds: int, attempt: Callable[[Row], bool], choose: Callable[[Sequence[Row]], Sequence[Row]]
) -> None:
    """In rounds, there and back, so that a change in the machine's speed meets all cells alike.

    After the first, `choose` says which go on. It ends with the round in which an `attempt` finds no time.
    """
    for turn in range(rounds):
        chosen = choose(rows) if turn else rows
        due = [row for row in chosen if len(row.repeats) <= turn and row.state in ("not run", "ok")]
        attempts = [attempt(row) for row in (reversed(due) if turn % 2 else due)]
        if not all(attempts):
            return
