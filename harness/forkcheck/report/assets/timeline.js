// Draws what timeline.py lays out. Times are nanoseconds.

const LANE = 34,
  BAR = 16,
  STRIP = 68,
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

function whenText(start, end, ending) {
  if (end === null) return `from ${timeText(start)} on`;
  if (end === start && !ending) return `at ${timeText(start)}`;
  return `from ${timeText(start)} ${ending ? `until ${ending} at` : "to"} ${timeText(end)} (${timeText(end - start, 3)})`;
}

function counted(count, plural) {
  return `${count.toLocaleString("en")} ${count === 1 ? plural.replace(/s\b/, "") : plural}`;
}

// One line of labels. It knows which of its pixels are taken, so that a label never lies under a mark or another label.
class Line {
  constructor(parent, y, left, width) {
    Object.assign(this, { parent, y, taken: new Uint8Array(width).fill(1, 0, left) });
  }

  take(from, to) {
    this.taken.fill(1, Math.max(Math.floor(from), 0), Math.max(Math.ceil(to), 0));
  }

  // The free room from `x` to the right, or with a `step` of -1 to the left.
  room(x, step) {
    let length = 0;
    while (this.taken[Math.round(x) + step * length] === 0) length++;
    return length;
  }

  write(text, kind, x) {
    if (!text) return;
    add(this.parent, "text", { class: kind, x, y: this.y }, text);
    this.take(x - 4, x + textWidth(text) + 4);
  }

  // In the first free stretch that holds it, or else shortened in the widest.
  within(text, kind, from, to, mayShorten) {
    if (to - from < 16) return;
    const needed = textWidth(text);
    let best = { x: from, room: 0 };
    for (let x = from; x < to && best.room < needed; x++) {
      const room = Math.min(this.room(x, 1), to - x);
      if (room > best.room) best = { x, room };
      x += room;
    }
    if (mayShorten || best.room >= needed) this.write(shortened(text, best.room), kind, best.x);
  }

  // Beside the mark at `x`: to its right, unless it fits better to its left.
  beside(text, kind, x) {
    const [after, before] = [this.room(x + 9, 1), this.room(x - 9, -1)];
    if (Math.max(after, before) < 40) return;
    if (after >= Math.min(textWidth(text), before)) return this.write(shortened(text, after), kind, x + 9);
    const fitted = shortened(text, before - 1);
    this.write(fitted, kind, x - 9 - textWidth(fitted));
  }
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
  constructor(timeline, svg, figure, cursor) {
    Object.assign(this, { timeline, svg, cursor, pieces: squeeze(timeline), low: 0, high: 1 });
    for (const { bars } of timeline.lanes)
      bars.sort((a, b) => LAYERS.indexOf(a[0]) - LAYERS.indexOf(b[0]) || a[1] - b[1]);
    const span = () => this.high - this.low;
    const middle = () => this.low + span() / 2;
    const chosen = () => cursor.shape?.isConnected && this.shareAt({ clientX: cursor.shape.getBoundingClientRect().x });
    const moves = {
      in: () => this.show(middle(), span() / 2),
      out: () => this.show(middle(), span() * 2),
      left: () => this.show(middle() - span() / 3, span()),
      right: () => this.show(middle() + span() / 3, span()),
      violation: () => this.show(this.share(timeline.violation), span() / 4),
      all: () => this.show(0.5, 1),
    };
    for (const button of figure.querySelectorAll("button")) button.addEventListener("click", moves[button.value]);
    const zoomInOnChosen = () => this.show(chosen() || middle(), span() / 2);
    const keys = { "+": zoomInOnChosen, "=": zoomInOnChosen, "-": moves.out, 0: moves.all };
    svg.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => ctrlKey || metaKey || keys[key]?.());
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
    const names = [...lanes.map(({ name }) => name), ...strips.flatMap(({ name }) => name.split(" "))];
    Object.assign(this, { width, left: Math.ceil(Math.max(...names.map(textWidth))) + 12 });
    const bottom = HEAD + lanes.length * LANE + strips.length * STRIP;
    this.svg.replaceChildren();
    this.svg.setAttribute("height", bottom + AXIS);
    this.drawAxis(bottom);
    this.drawViolation(bottom);
    lanes.forEach((lane, row) => this.drawLane(lane, HEAD + (row + 1) * LANE - BAR - 3));
    strips.forEach((strip, row) => this.drawStrip(strip, bottom - (strips.length - 1 - row) * STRIP));
    this.cursor.restore();
  }

  // The place of the violation's line, if it is in view.
  get violationX() {
    const x = this.timeline.violation === null ? -1 : this.x(this.timeline.violation);
    return x < this.left || x > this.width ? null : x;
  }

  line(parent, y) {
    return new Line(parent, y, this.left, this.width);
  }

  avoidViolation(line) {
    if (this.violationX !== null) line.take(this.violationX - 3, this.violationX + 3);
    return line;
  }

  drawAxis(bottom) {
    const labels = new Line(this.svg, bottom + 15, 0, this.width);
    const write = (x, text) => {
      const half = textWidth(text) / 2;
      if (labels.room(x - half, 1) >= 2 * half) labels.write(text, "faint", x - half);
    };
    for (const piece of this.pieces.toSorted((a, b) => !a.squeezed - !b.squeezed)) {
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
        write((from + to) / 2, `⋯ ${timeText(piece.to - piece.from, 3)} ⋯`);
        continue;
      }
      const timeAt = (x) =>
        piece.from + ((piece.to - piece.from) * (x - this.x(piece.from))) / (this.x(piece.to) - this.x(piece.from));
      for (const time of roundNumbers(timeAt(from), timeAt(to), (to - from) / 80)) {
        const x = this.x(time);
        add(this.svg, "line", { class: "grid", x1: x, x2: x, y1: HEAD, y2: bottom });
        write(x, timeText(time, 9));
      }
    }
  }

  drawViolation(bottom) {
    const { violation, symptom } = this.timeline;
    const x = this.violationX;
    if (x === null) return;
    const text = shortened(symptom, this.width - 14),
      width = textWidth(text) + 14,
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
    add(this.svg, "text", { class: "flag", x: left + width / 2, y: 14 }, text);
  }

  drawLane({ name, bars }, top) {
    const lane = add(this.svg, "g", { "data-lane": name });
    add(lane, "text", { class: "name", x: 0, y: top + 12 }, name);
    const shapes = bars
      .filter(([, start, end]) => this.x(end) >= this.left && this.x(start) <= this.width)
      .map(([kind, start, end, label, detail, ending]) => {
        const x = this.clamped(start);
        const shared = { class: kind, "data-detail": `${detail || label} · ${whenText(start, end, ending)}` };
        return { kind, label, x, width: Math.max(this.clamped(end) - x, 2), shared };
      });
    const [above, on] = [this.avoidViolation(this.line(lane, top - 4)), this.line(lane, top + 12)];
    for (const { kind, x, width, shared } of shapes) {
      if (kind === "death") {
        add(lane, "path", { ...shared, d: `M${x - 4},${top + 4}l8,8m0,-8l-8,8` });
        on.take(x - 6, x + 6);
      } else if (MARKS.includes(kind)) {
        add(lane, "path", { ...shared, d: `M${x},${top - 1}l-5,-9h10z${kind === "blow" ? `v${BAR + 2}` : ""}` });
        above.take(x - 7, x + 7);
        if (kind === "blow") on.take(x - 6, x + 6);
      } else {
        const inset = kind === "life" ? 5 : kind === "fault" ? -2 : 0;
        add(lane, "rect", { ...shared, x, y: top + inset, width, height: BAR - 2 * inset, rx: 2 });
      }
    }
    // From the top layer down, since a bar hides what lies under it, the violation's line too.
    for (const { kind, label, x, width } of shapes.toReversed()) {
      if (kind === "death" || kind === "fault" || MARKS.includes(kind)) continue;
      if (kind !== "life") on.within(label, `on ${kind}`, x + 3, x + width - 2, !/^(task|\d)/.test(label));
      on.take(x, x + width);
    }
    this.avoidViolation(on);
    for (const { kind, label, x } of shapes) {
      if (kind === "death") on.beside(label, "over", x);
      else if (MARKS.includes(kind)) above.beside(label, `over ${kind}`, x);
    }
  }

  drawStrip({ name, steps, limits, limit_name }, bottom) {
    const strip = add(this.svg, "g", { "data-strip": name });
    const most = Math.max(1, ...[...steps, ...limits].map(([, count]) => count));
    const y = (count) => bottom - ((STRIP - 26) * count) / most;
    const each = (series, draw) =>
      series.forEach(([start, count], at) => {
        const end = series[at + 1]?.[0] ?? null;
        if (this.x(end) >= this.left && this.x(start) <= this.width)
          draw(this.clamped(start), this.clamped(end), count, start);
      });
    name.split(" ").forEach((word, at) => add(strip, "text", { class: "name", x: 0, y: y(most) + 12 + 15 * at }, word));
    const labels = this.avoidViolation(this.line(strip, y(most) - 6)),
      peaks = [];
    each(steps, (from, to, count, start) => {
      const limit = limits.findLast(([at]) => at <= start)?.[1];
      const against = limit === undefined ? "" : ` · ${limit_name}: ${counted(limit, name)}`;
      const detail = `${counted(count, name)} at ${timeText(start)}${against}`;
      const shared = { x: from, y: y(count), "data-detail": detail };
      add(strip, "rect", { ...shared, class: "count", width: to - from, height: bottom - y(count) });
      if (count > limit)
        add(strip, "rect", { ...shared, class: "excess", width: Math.max(to - from, 3), height: y(limit) - y(count) });
      if (count > (limit ?? most - 1)) peaks.push({ from, count, kind: count > limit ? "over failure" : "over" });
    });
    for (const { from, count, kind } of peaks.sort((a, b) => b.count - a.count).slice(0, 1))
      labels.beside(counted(count, name), kind, from);
    each(limits, (from, to, count) => {
      add(strip, "line", { class: "limit", x1: from, x2: to, y1: y(count), y2: y(count) });
      labels.within(`${limit_name}: ${counted(count, name)}`, "faint", from, to, false);
    });
  }
}

drawEach("timeline", (data, svg, figure, cursor) => {
  const timeline = new Timeline(data, svg, figure, cursor);
  return (width) => {
    const isFirst = !svg.firstChild;
    timeline.draw(width);
    for (const key of isFirst ? figure.querySelectorAll(".key") : [])
      if (!svg.querySelector(`.${key.classList[1]}:not(text)`)) key.remove();
  };
});
