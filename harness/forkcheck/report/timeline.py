"""Lays out a history for assets/timeline.js: a lane for each process, and counts over time against their limits."""

import math
from bisect import bisect_left
from itertools import accumulate

from msgspec import Struct

from forkcheck.invariants.facts import Facts
from forkcheck.model.crowds import changes
from forkcheck.model.history import NOBODY, OWNER, Called, Census, History
from forkcheck.model.node import Node
from forkcheck.model.verdict import Breach
from forkcheck.report import activity
from forkcheck.report.bars import Bar, coalesce, pack, thin_steps

_MOST_LANES = 32
"""With more processes, those of one role share lanes."""
_MOST_BARS = 3000
_KEPT_BARS = 300
"""So many bars on either side of the violation are never coalesced."""
_MOST_STEPS = 500

Steps = list[tuple[int, int]]


class Lane(Struct):
    name: str
    bars: list[Bar]


class Strip(Struct):
    """`name` is what is counted, in the plural."""

    name: str
    steps: Steps
    limits: Steps
    limit_name: str = "limit"


class Timeline(Struct):
    end: int
    lanes: list[Lane]
    strips: list[Strip]
    violation: int | None
    symptom: str
    coalesced: bool


def timeline_of(history: History, breach: Breach | None = None) -> Timeline:
    facts = Facts(history)
    violation = breach.at if breach else None
    end = max(history.end, violation or 0, 1)
    lanes = [Lane("calls", list(activity.calls(facts))), *_lanes(facts)]
    lanes = [lane for lane in lanes if lane.bars]
    starts = sorted(bar.start for lane in lanes for bar in lane.bars)
    if crowded := len(starts) > _MOST_BARS:
        keep = (math.inf, math.inf) if violation is None else _around(starts, violation)
        for lane in lanes:
            lane.bars = coalesce(lane.bars, end * len(lanes) / _MOST_BARS, keep)
    strips = [_live_workers(facts, end), *_growth(history)]
    return Timeline(end, lanes, strips, violation, breach.kind if breach else "", crowded)


def _around(starts: list[int], at: int) -> tuple[float, float]:
    """The ends are left out, since any number of bars may begin at one instant."""
    place = bisect_left(starts, at)
    return starts[max(place - _KEPT_BARS, 0)] + 1, starts[min(place + _KEPT_BARS, len(starts) - 1)] - 1


def _lanes(facts: Facts) -> list[Lane]:
    bars, nodes = activity.by_process(facts), list(facts.tree.nodes.values())
    if len(nodes) <= _MOST_LANES:
        lanes = [Lane(_short_name(node), bars[node.number]) for node in nodes]
    else:
        lanes = [Lane("owner", bars[OWNER])]
        for role, name in (("helper", "helpers"), ("worker", "workers"), ("subprocess", "subprocesses")):
            lanes += _shared(name, facts.tree.with_role(role), bars)  # type: ignore[arg-type]
    unplaced = sorted(bars.get(NOBODY, ()), key=lambda bar: bar.start)
    rows = pack(((bar.start, math.inf if bar.end is None else bar.end) for bar in unplaced), _MOST_LANES // 4)
    return lanes + _fill("unknown", rows, [[bar] for bar in unplaced])


def _short_name(node: Node) -> str:
    return "owner" if node.number == OWNER else f"{node.noun} {node.number}"


def _shared(name: str, nodes: list[Node], bars: dict[int, list[Bar]]) -> list[Lane]:
    ends = (max(math.inf if bar.end is None else bar.end for bar in bars[node.number]) for node in nodes)
    rows = pack(zip((node.born for node in nodes), ends, strict=True), _MOST_LANES)
    return _fill(name, rows, [bars[node.number] for node in nodes])


def _fill(name: str, rows: list[int], contents: list[list[Bar]]) -> list[Lane]:
    lanes = [Lane(name, []) for _ in range(max(rows, default=-1) + 1)]
    for row, bars in zip(rows, contents, strict=True):
        lanes[row].bars += bars
    return lanes


def _live_workers(facts: Facts, end: int) -> Strip:
    workers = facts.tree.with_role("worker")
    moves = list(changes(workers))
    counts = accumulate(1 if is_birth else -1 for _, _, is_birth in moves)
    steps = [(0, 0), *zip((at for at, _, _ in moves), counts, strict=True)]
    rooms = [(0, 0), *((call.at, call.step) for call in facts.history.all(Called))]
    limits = [(at, facts.contract.most_alive(facts.plan.room_at(step))) for at, step in rooms]
    limits = [limit for place, limit in enumerate(limits) if not place or limit[1] != limits[place - 1][1]]
    steps = thin_steps(steps, end / _MOST_STEPS) if len(steps) > _MOST_STEPS else steps
    return Strip("live workers", steps, limits if facts.history.bounded else [])


def _growth(history: History) -> list[Strip]:
    """What the owner holds after each life of the pool, against what it held after the first."""
    censuses = [census for census in history.all(Census) if census.counts]
    series = {
        what: [(each.at, each.counts[what]) for each in censuses] for census in censuses[:1] for what in census.counts
    }
    return [Strip(what, steps, steps[:1], "at first") for what, steps in series.items() if steps[-1][1] > steps[0][1]]
