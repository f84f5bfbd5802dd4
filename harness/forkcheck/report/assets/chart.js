// Draws what charts.py lays out: lines of [x, y, low, high], over numbers or over named categories.

const CHART = { height: 230, left: 52, right: 14, top: 10, bottom: 38 };

function numberText(value) {
  return Math.abs(value) >= 100 ? Math.round(value).toLocaleString("en") : String(Number(value.toPrecision(3)));
}

function tickText(value) {
  return Math.abs(value) >= 1e4 ? `${Number((value / 1e3).toPrecision(3))}k` : numberText(value);
}

function verticalScale(chart) {
  const values = chart.series.flatMap(({ points }) => points.flatMap((point) => point.slice(1)));
  const most = Math.max(...values, 0) || 1,
    least = Math.min(...values.filter((value) => value > 0), most);
  const base = CHART.height - CHART.bottom,
    room = base - CHART.top;
  if (!chart.may_be_logarithmic || most < 30 * least) {
    return { y: (value) => base - (room * value) / (most * 1.05), ticks: roundNumbers(0, most * 1.05, 5) };
  }
  const [low, high] = [Math.floor(Math.log10(least)), Math.ceil(Math.log10(most))];
  const y = (value) => base - (room * (Math.log10(Math.max(value, 10 ** low)) - low)) / (high - low);
  return { y, ticks: Array.from({ length: high - low + 1 }, (_, at) => 10 ** (low + at)) };
}

function drawChart(chart, svg, width) {
  svg.replaceChildren();
  svg.setAttribute("height", CHART.height);
  const { categories, series } = chart,
    { y, ticks } = verticalScale(chart);
  const base = CHART.height - CHART.bottom,
    room = width - CHART.left - CHART.right;
  const last = Math.max(...series.flatMap(({ points }) => points.map(([x]) => x)), 0) || 1;
  const x = (value) => CHART.left + room * (categories.length ? (value + 0.5) / categories.length : value / last);
  // Each pool has a lane of its own, so that no band hides another's.
  const lanes = [...Map.groupBy(chart.shades, ({ name }) => name).values()],
    laneHeight = (base - CHART.top) / lanes.length;
  lanes.forEach((lane, place) => {
    const group = add(svg, "g", { class: "shades" });
    for (const { name, colour, start, end } of lane.filter(({ start }) => start <= last)) {
      const recovery = end === null ? "no new worker follows" : `a new one is at work at ${numberText(end)} s`;
      add(group, "rect", {
        class: `colour-${colour}`,
        style: "fill: var(--shape)",
        x: x(start),
        y: CHART.top + place * laneHeight,
        width: Math.max(x(Math.min(end ?? last, last)) - x(start), 1.5),
        height: laneHeight,
        "data-detail": `${name}: a worker is killed at ${numberText(start)} s, and ${recovery}`,
      });
    }
  });
  for (const tick of ticks) {
    add(svg, "line", { class: "grid", x1: CHART.left, x2: width - CHART.right, y1: y(tick), y2: y(tick) });
    add(svg, "text", { class: "tick right", x: CHART.left - 6, y: y(Math.max(tick, 0)) + 4 }, tickText(tick));
  }
  const labels = categories.length
    ? [...categories.entries()]
    : roundNumbers(0, last, room / 60).map((tick) => [tick, numberText(tick)]);
  for (const [at, label] of labels) {
    add(
      svg,
      "text",
      { class: "tick", x: x(at), y: base + 16 },
      label.length < 7 ? label : shortened(label, room / labels.length),
    );
  }
  add(svg, "text", { class: "tick", x: CHART.left + room / 2, y: CHART.height - 4 }, chart.across);
  let labelled = 0;
  series.forEach(({ name, colour, points, troubles }, place) => {
    const group = add(svg, "g", { class: `series colour-${colour}` });
    const slot = Math.min((0.8 * room) / categories.length / series.length, 44);
    const across = (value) => x(value) + (categories.length ? (place - (series.length - 1) / 2) * slot : 0);
    if (!categories.length) add(group, "polyline", { points: points.map(([at, value]) => [x(at), y(value)]).join(" ") });
    points.forEach(([at, value, low, high], index) => {
      const trouble = troubles[index],
        where = categories.length ? `${chart.across} ${categories[at]}` : `at ${numberText(at)} s`,
        spread = high > low ? ` (repeats from ${numberText(low)} to ${numberText(high)})` : "";
      const detail = {
        "data-detail": `${name}, ${where}: ${chart.title}: ${numberText(value)}${spread}${trouble ? `, ${trouble}` : ""}`,
      };
      if (categories.length) {
        const bar = { x: across(at) - slot * 0.45, y: y(value), width: slot * 0.9, height: base - y(value) };
        add(group, "rect", { ...detail, ...bar, opacity: trouble ? 0.35 : 1 });
      } else add(group, "circle", { ...detail, cx: x(at), cy: y(value), r: points.length > 30 ? 1.5 : 3.5 });
      if (trouble && categories.length) {
        const transform = `translate(${across(at) + 4},${base - 4}) rotate(-90)`;
        add(svg, "text", { class: "over failure", transform }, trouble);
      } else if (trouble) {
        const anchor = { x: x(at), y: Math.max(y(value) - 6 - 13 * labelled++, CHART.top + 10) };
        const side = x(at) > width / 2 ? "end" : "start";
        add(svg, "text", { class: "over failure", ...anchor, "text-anchor": side }, `${name}: ${trouble}`);
      }
      if (spread) add(group, "line", { class: "whisker", x1: across(at), x2: across(at), y1: y(low), y2: y(high) });
    });
  });
}

drawEach("chart", (chart, svg) => (width) => drawChart(chart, svg, width));
