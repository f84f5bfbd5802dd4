"""The spans of a timeline, and how any number of them is brought down to what a page can draw."""

import heapq
from collections.abc import Iterable
from itertools import groupby
from typing import Literal

from msgspec import Struct

Kind = Literal[
    "call", "stuck", "raised", "life", "death", "zombie", "orphan",
    "task", "again", "cut", "fault", "blow", "failure", "wait",
]  # fmt: skip
_NOUNS = {
    "life": "processes",
    "death": "deaths",
    "call": "calls",
    "blow": "faults",
    "fault": "faults",
    "failure": "failures",
    "raised": "calls",
    "zombie": "zombies",
}


class Bar(Struct, array_like=True):
    """Times are nanoseconds, and `end` is None for what never ended. `label` is drawn, and `detail` shown on demand.

    `ending` is what happens at `end`, as in "until it died of SIGKILL".
    """

    kind: Kind
    start: int
    end: int | None
    label: str = ""
    detail: str = ""
    ending: str = ""


def coalesce(bars: Iterable[Bar], resolution: float, keep: tuple[float, float]) -> list[Bar]:
    """Bars of one kind that begin and end within `resolution` of each other become one, unless they begin in `keep`."""
    groups: dict[object, list[Bar]] = {}
    for position, bar in enumerate(bars):
        small = bar.end is not None and bar.end - bar.start < resolution and not keep[0] <= bar.start <= keep[1]
        groups.setdefault((bar.kind, bar.start // resolution, bar.start < keep[0]) if small else position, []).append(
            bar
        )
    return [group[0] if len(group) == 1 else _joined(group) for group in groups.values()]


def _joined(group: list[Bar]) -> Bar:
    kind, start, end = group[0].kind, min(bar.start for bar in group), max(bar.end or 0 for bar in group)
    label = f"{len(group):,} {_NOUNS.get(kind, 'tasks')}"
    return Bar(kind, start, end, label, f"{label}, the first: {group[0].detail or group[0].label}")


def pack(spans: Iterable[tuple[int, float]], most_rows: int) -> list[int]:
    """A row for each span, given in order of start. Spans share a row, and overlap only when the rows run out."""
    rows: list[int] = []
    free: list[tuple[float, int]] = []
    for start, end in spans:
        row = heapq.heappop(free)[1] if free and (free[0][0] <= start or len(free) >= most_rows) else len(free)
        heapq.heappush(free, (end, row))
        rows.append(row)
    return rows


def thin_steps(steps: list[tuple[int, int]], resolution: float) -> list[tuple[int, int]]:
    """Of the changes of a count within `resolution`, the highest and the last stay, so that no excess is lost."""
    buckets = (list(changes) for _, changes in groupby(steps, lambda step: step[0] // resolution))
    return [step for each in buckets for step in dict.fromkeys([max(each, key=lambda step: step[1]), each[-1]])]
