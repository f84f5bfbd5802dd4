"""Every number that a timeline shows agrees with the history, and with the tables of its page."""

import re

import pytest

from forkcheck.model import history as events

NANOSECONDS = {"ms": 1e6, "s": 1e9}
TIME = re.compile(r"([\d.]+) (m?s)\b")
SHAPES = """svg => [...svg.querySelectorAll("g > [data-detail]")].map((shape) => ({
    ...shape.parentNode.dataset,
    kind: shape.classList[0],
    detail: shape.dataset.detail,
    x: Number(shape.getAttribute("x") ?? shape.getBBox().x + shape.getBBox().width / 2),
    height: Number(shape.getAttribute("height")),
}))"""
TICKS = """svg => [...svg.querySelectorAll(":scope > text.faint")].map(
    (tick) => [tick.textContent, Number(tick.getAttribute("x")) + tick.getComputedTextLength() / 2])"""


def times_in(words):
    return [float(number) * NANOSECONDS[unit] for number, unit in TIME.findall(words)]


def near(nanoseconds):
    """Six digits are shown."""
    return pytest.approx(nanoseconds, rel=1e-5)


def count_at(made, strip, at):
    if strip != "live workers":
        return next(census.counts[strip] for census in made.all(events.Census) if at == near(census.at))
    born, died = (
        sum(event.at <= at * (1 + 1e-5) for event in made.all(kind) if event.process)
        for kind in (events.Born, events.Died)
    )
    return born - died


@pytest.mark.parametrize("seed", range(12))
def test_each_number_of_a_timeline_is_true(eventful, report, visit, seed):
    made, expected = eventful(seed)
    page = visit(report("out", made), 390 if seed % 2 else 1200)
    svg = page.locator("figure.timeline svg").first
    drawn = svg.evaluate(SHAPES)
    bars = [shape for shape in drawn if "lane" in shape and not shape["detail"].startswith("no outcome")]
    counts = [shape for shape in drawn if shape["kind"] == "count"]

    told = []
    for bar in bars:
        what, _, when = bar["detail"].rpartition(" · ")
        times = times_in(when)
        told.append((bar["lane"], bar["kind"], *times[:2]))
        if len(times) > 1:
            assert times[2] == pytest.approx(times[1] - times[0], rel=0.01), bar
        for number, pid in re.findall(r"worker (\d+) \(pid (\d+)\)", bar["detail"]):
            assert (bar["lane"], int(pid)) == (f"worker {number}", 100 + int(number))
        if bar["kind"] in ("task", "cut"):
            assert re.match(rf"task {int(bar['lane'].split()[1]) - 1}\b", what)
        if death := re.search(r"(?:died of \w+|exited with \d+)(?: ·)? (.*)", bar["detail"]):
            process = 0 if bar["lane"] == "owner" else int(bar["lane"].split()[1])
            [died] = [event.at for event in made.all(events.Died) if event.process == process]
            assert times_in(death[1])[0] == near(died), bar
    assert sorted(told) == [(lane, kind, *map(near, times)) for lane, kind, *times in sorted(expected)]

    for strip in {shape["strip"] for shape in counts}:
        steps = [(int(each["detail"].split()[0]), each) for each in counts if each["strip"] == strip]
        most, highest = max(steps, key=lambda step: step[0])
        for count, shape in steps:
            assert count == count_at(made, strip, times_in(shape["detail"])[0]), shape
            assert shape["height"] == pytest.approx(highest["height"] * count / most)
        if strip == "live workers":
            assert f"limit: {made.plan.workers} live worker" in highest["detail"]
            assert (f"{most} workers are alive" in page.inner_text("main")) == (most > made.plan.workers)
            assert bool(svg.locator(f'[data-strip="{strip}"] .excess').count()) == (most > made.plan.workers)
    births = sum(bar["kind"] == "life" and bar["lane"] != "owner" for bar in bars)
    assert page.inner_text("#invariant-max-workers").split()[-3:] == ["worker", "births:", str(births)]

    # The axis: a shape lies to the right of each earlier tick, and to the left of each later one.
    ticks = [(times_in(words)[0], x) for words, x in svg.evaluate(TICKS) if "⋯" not in words]
    assert ticks
    for shape in [*bars, *counts]:
        start = times_in(shape["detail"].rpartition(" · ")[2] if "lane" in shape else shape["detail"])[0]
        for at, x in ticks:
            assert shape["x"] >= x - 1 if start >= at else shape["x"] <= x + 1, (shape, at, x)
