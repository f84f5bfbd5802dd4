// Draws what timeline.py lays out. Times are nanoseconds.

const LANE = 34,
  BAR = 16,
  STRIP = 64,
  HEAD = 24,
  AXIS = 22;
const MARKS = ["blow", "failure"];
const LAYERS = [
  "life",
  "call",
  "raised",
  "stuck",
  "zombie",
  "orphan",
  "task",
  "again",
  "cut",
  "wait",
  "death",
  "fault",
  ...MARKS,
];

function timeText(nanoseconds, digits = 6) {
  const [unit, size] = nanoseconds >= 1e9 ? ["s", 1e9] : ["ms", 1e6];
  return `${Number((nanoseconds / size).toPrecision(digits))} ${unit}`;
}

// A hang is a few busy milliseconds and then seconds of nothing, so the longest silences are drawn squeezed.
// Returns pieces of time, each with the place and the room that it gets, as shares of the whole axis.
function squeeze(timeline) {
  const times = [
    0,
    timeline.end,
    ...timeline.lanes.flatMap(({ bars }) => bars.flatMap(([, start, end]) => [start, end ?? start])),
  ];
  times.sort((a, b) => a - b);
  const gaps = times.slice(1).map((to, at) => ({ from: times[at], to }));
  const length = ({ from, to }) => to - from;
  const whole = times.at(-1);
  const silences = gaps.filter((gap) => length(gap) > 0.3 * whole).sort((a, b) => length(b) - length(a));
  const busy = whole - silences.reduce((sum, gap) => sum + length(gap), 0);
  const pieces = [];
  let from = 0;
  for (const gap of busy > 0 ? silences.sort((a, b) => a.from - b.from) : []) {
    pieces.push({ from, to: gap.from, room: gap.from - from }, { ...gap, room: 0.25 * busy, squeezed: true });
    from = gap.to;
  }
  pieces.push({ from, to: whole, room: whole - from });
  const total = pieces.reduce((sum, { room }) => sum + room, 0);
  // What never ends needs room of its own to be seen in.
  const endless = timeline.lanes.some(({ bars }) => bars.some(([, , end]) => end === null));
  let place = 0;
  for (const piece of pieces) {
    Object.assign(piece, { place, room: (piece.room / total) * (endless ? 0.85 : 0.98) });
    place += piece.room;
  }
  return pieces.filter(({ room }) => room > 0);
}

class Timeline {
  constructor(timeline, svg, figure) {
    Object.assign(this, { timeline, svg, pieces: squeeze(timeline), low: 0, high: 1 });
    for (const { bars } of timeline.lanes)
      bars.sort((a, b) => LAYERS.indexOf(a[0]) - LAYERS.indexOf(b[0]) || a[1] - b[1]);
    const span = () => this.high - this.low;
    const middle = () => this.low + span() / 2;
    const moves = {
      in: () => this.show(middle(), span() / 2),
      out: () => this.show(middle(), span() * 2),
      left: () => this.show(middle() - span() / 3, span()),
      right: () => this.show(middle() + span() / 3, span()),
      violation: () => this.show(this.share(timeline.violation), span() / 4),
      all: () => this.show(0.5, 1),
    };
    for (const button of figure.querySelectorAll("button")) button.addEventListener("click", moves[button.value]);
    svg.addEventListener("dblclick", moves.all);
    svg.addEventListener("pointerdown", (event) => this.select(event));
    svg.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
  }

  share(time) {
    if (time === null) return 1;
    const piece = this.pieces.find(({ to }) => time <= to) ?? this.pieces.at(-1);
    return piece.place + (piece.room * (time - piece.from)) / (piece.to - piece.from);
  }

  x(time) {
    return this.left + ((this.width - this.left) * (this.share(time) - this.low)) / (this.high - this.low);
  }

  clamped(time) {
    return Math.min(Math.max(this.x(time), this.left), this.width);
  }

  shareAt({ clientX }) {
    const x = Math.max(clientX - this.svg.getBoundingClientRect().left, this.left);
    return this.low + ((this.high - this.low) * (x - this.left)) / (this.width - this.left);
  }

  show(middle, span) {
    span = Math.min(Math.max(span, 1e-7), 1);
    this.low = Math.min(Math.max(middle - span / 2, 0), 1 - span);
    this.high = this.low + span;
    this.draw(this.width);
  }

  wheel(event) {
    if (!event.ctrlKey) return;
    event.preventDefault();
    const at = this.shareAt(event),
      factor = event.deltaY < 0 ? 0.8 : 1.25;
    this.show(at + ((this.low + this.high) / 2 - at) * factor, (this.high - this.low) * factor);
  }

  select(down) {
    const origin = this.svg.getBoundingClientRect().left,
      done = new AbortController();
    const band = add(this.svg, "rect", { class: "selection", height: "100%" });
    const on = (name, handler) => window.addEventListener(name, handler, { signal: done.signal });
    on("pointermove", ({ clientX }) => {
      band.setAttribute("x", Math.min(clientX, down.clientX) - origin);
      band.setAttribute("width", Math.abs(clientX - down.clientX));
    });
    for (const name of ["pointerup", "pointercancel"]) {
      on(name, (up) => {
        done.abort();
        band.remove();
        if (name === "pointercancel" || Math.abs(up.clientX - down.clientX) < 6) return;
        const [from, to] = [this.shareAt(down), this.shareAt(up)];
        this.show((from + to) / 2, Math.abs(to - from));
      });
    }
  }

  draw(width) {
    const { lanes, strips } = this.timeline;
    const longest = Math.max(...[...lanes, ...strips].map(({ name }) => name.length));
    Object.assign(this, { width, left: Math.min(longest * LETTER_WIDTH + 8, width / 4) });
    const bottom = HEAD + lanes.length * LANE + strips.length * STRIP;
    this.svg.replaceChildren();
    this.svg.setAttribute("height", bottom + AXIS);
    this.drawAxis(bottom);
    this.drawViolation(bottom);
    lanes.forEach((lane, row) => this.drawLane(lane, HEAD + (row + 1) * LANE - BAR - 3));
    strips.forEach((strip, row) => this.drawStrip(strip, bottom - (strips.length - 1 - row) * STRIP));
  }

  drawAxis(bottom) {
    let free = 0;
    const write = (x, text) => {
      const half = (text.length * LETTER_WIDTH) / 2;
      if (x - half < free || x + half > this.width) return;
      add(this.svg, "text", { class: "tick", x, y: bottom + 15 }, text);
      free = x + half + 4;
    };
    for (const piece of this.pieces) {
      const [from, to] = [this.clamped(piece.from), this.clamped(piece.to)];
      if (to <= from) continue;
      if (piece.squeezed) {
        const detail = `Nothing happens for ${timeText(piece.to - piece.from, 3)}, which is not drawn to scale.`;
        add(this.svg, "rect", {
          class: "silence",
          x: from,
          y: HEAD,
          width: to - from,
          height: bottom - HEAD,
          "data-detail": detail,
        });
        free = Math.min(free, from);
        write((from + to) / 2, `⋯ ${timeText(piece.to - piece.from, 2)} ⋯`);
        continue;
      }
      const timeAt = (x) =>
        piece.from + ((piece.to - piece.from) * (x - this.x(piece.from))) / (this.x(piece.to) - this.x(piece.from));
      for (const time of roundNumbers(timeAt(from), timeAt(to), (to - from) / 80)) {
        const x = this.x(time);
        add(this.svg, "line", { class: "grid", x1: x, x2: x, y1: HEAD, y2: bottom });
        if (x < to - 20 || piece === this.pieces.at(-1)) write(x, timeText(time, 9));
      }
    }
  }

  drawViolation(bottom) {
    const { violation, symptom } = this.timeline;
    const x = violation === null ? -1 : this.x(violation);
    if (x < this.left || x > this.width) return;
    const width = symptom.length * (LETTER_WIDTH + 0.6) + 14,
      left = Math.min(Math.max(x - width / 2, 0), this.width - width);
    add(this.svg, "line", { class: "violation", x1: x, x2: x, y1: HEAD - 6, y2: bottom });
    add(this.svg, "rect", {
      class: "flag",
      x: left,
      y: 1,
      width,
      height: 18,
      rx: 4,
      "data-detail": `${symptom} at ${timeText(violation)}`,
    });
    add(this.svg, "text", { class: "flag", x: left + width / 2, y: 14 }, symptom);
  }

  drawLane({ name, bars }, top) {
    add(this.svg, "text", { class: "name", x: 0, y: top + 12 }, shortened(name, this.left));
    let free = 0;
    for (const [kind, start, end, label, detail] of bars) {
      if (this.x(end) < this.left || this.x(start) > this.width) continue;
      const x = this.clamped(start),
        width = Math.max(this.clamped(end) - x, 2);
      const when =
        end === start
          ? `at ${timeText(start)}`
          : end === null
            ? `from ${timeText(start)} on`
            : `at ${timeText(start)}, for ${timeText(end - start, 3)}`;
      const shared = { class: kind, "data-detail": `${detail || label} · ${when}` };
      if (kind === "death") {
        add(this.svg, "path", { ...shared, d: `M${x - 4},${top + 4}l8,8m0,-8l-8,8` });
        const alone = bars.every(([other, , until]) => MARKS.includes(other) || (until !== null && until <= start));
        if (alone)
          add(this.svg, "text", { class: "over", x: x + 8, y: top + 12 }, shortened(label, this.width - x - 8));
        continue;
      }
      if (!MARKS.includes(kind)) {
        const inset = kind === "life" ? 5 : kind === "fault" ? -2 : 0;
        add(this.svg, "rect", { ...shared, x, y: top + inset, width, height: BAR - 2 * inset, rx: 2 });
        const text = kind === "task" && label.length * LETTER_WIDTH > width - 6 ? "" : shortened(label, width - 4);
        if (text) add(this.svg, "text", { class: `on ${kind}`, x: x + 3, y: top + 12 }, text);
        continue;
      }
      add(this.svg, "path", { ...shared, d: `M${x},${top - 1}l-5,-9h10z${kind === "blow" ? `v${BAR + 2}` : ""}` });
      const text = shortened(label, this.width - this.left - 16),
        room = text.length * LETTER_WIDTH;
      const from = x + 8 + room <= this.width ? x + 8 : Math.max(x - 8 - room, 0);
      if (from < free) continue;
      add(this.svg, "text", { class: `over ${kind}`, x: from, y: top - 3 }, text);
      free = Math.max(from + room, x) + 6;
    }
  }

  drawStrip({ name, steps, limits, limit_name }, bottom) {
    const most = Math.max(1, ...[...steps, ...limits].map(([, count]) => count));
    const y = (count) => bottom - ((STRIP - 20) * count) / most;
    const each = (series, draw) =>
      series.forEach(([start, count], at) => {
        const end = series[at + 1]?.[0] ?? null;
        if (this.x(end) >= this.left && this.x(start) <= this.width)
          draw(this.clamped(start), this.clamped(end), count, start);
      });
    add(this.svg, "text", { class: "name", x: 0, y: bottom - 16 }, shortened(name, this.left));
    let free = 0;
    each(steps, (from, to, count, start) => {
      const limit = limits.findLast(([at]) => at <= start)?.[1] ?? count;
      const shared = { x: from, y: y(count), "data-detail": `${name}: ${count} from ${timeText(start)}` };
      add(this.svg, "rect", { ...shared, class: "count", width: to - from, height: bottom - y(count) });
      if (count <= limit) return;
      add(this.svg, "rect", { ...shared, class: "excess", width: Math.max(to - from, 3), height: y(limit) - y(count) });
      if (from >= free) add(this.svg, "text", { class: "over failure", x: from + 4, y: y(count) - 3 }, String(count));
      free = Math.max(free, from + 26);
    });
    each(limits, (from, to, count) => {
      add(this.svg, "line", { class: "limit", x1: from, x2: to, y1: y(count), y2: y(count) });
      add(
        this.svg,
        "text",
        { class: "over", x: from + 2, y: y(count) + (count * 3 > most ? 12 : -3) },
        `${limit_name} ${count}`,
      );
    });
  }
}

drawEach("timeline", (...parts) => {
  const timeline = new Timeline(...parts);
  return (width) => timeline.draw(width);
});
