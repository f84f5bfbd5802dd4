// What timelines and charts share. Text reaches the page only through textContent.
"use strict";

const ruler = document.createElement("canvas").getContext("2d");
ruler.font = "12px system-ui, sans-serif";

function textWidth(text) {
  return ruler.measureText(text).width;
}

function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (text) element.textContent = text;
  return parent.appendChild(element);
}

// About `count` round numbers from `low` to `high`.
function roundNumbers(low, high, count) {
  const rough = (high - low) / Math.max(count, 1);
  if (!(rough > 0)) return [low];
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.max(Math.floor(high / step) - first + 1, 0) }, (_, at) => (first + at) * step);
}

// It never ends in a number, which would then be another number or have no unit.
function shortened(text, width) {
  if (textWidth(text) <= width) return text;
  let kept = text.slice(0, Math.max(width / 3, 0));
  while (kept && textWidth(`${kept}…`) > width) kept = kept.slice(0, -1);
  kept = kept.replace(/\s+\S*$/, "").replace(/\s*[\d.,#]+$/, "");
  return kept.length < 4 ? "" : `${kept}…`;
}

// Lets the pointer and the arrow keys choose one of the shapes with a `data-detail`, which the figure's <output> shows.
// Left and right move among the shapes of one parent element, and up and down between parents.
class Cursor {
  constructor(figure) {
    this.svg = figure.querySelector("svg");
    this.output = figure.querySelector("output");
    this.svg.tabIndex = 0;
    this.svg.setAttribute("role", "application");
    this.svg.addEventListener("pointerover", ({ target }) => target.dataset.detail && this.choose(target));
    this.svg.addEventListener("keydown", (event) => this.move(event));
  }

  choose(shape) {
    this.shape = shape;
    this.output.textContent = shape.dataset.detail;
    this.ring?.remove();
    const box = shape.getBoundingClientRect(),
      origin = this.svg.getBoundingClientRect();
    const place = { x: box.x - origin.x - 2, y: box.y - origin.y - 2, width: box.width + 4, height: box.height + 4 };
    this.ring = add(this.svg, "rect", { class: "ring", ...place, rx: 3 });
  }

  get shapes() {
    return [...this.svg.querySelectorAll("[data-detail]")];
  }

  // Finds the chosen shape again once the figure has been drawn anew.
  restore() {
    const same = this.shapes.find(({ dataset }) => dataset.detail === this.shape?.dataset.detail);
    if (same) this.choose(same);
  }

  move(event) {
    if (!/^(Arrow|Home|End)/.test(event.key) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    const lefts = new Map(this.shapes.map((shape) => [shape, shape.getBoundingClientRect().x]));
    const rows = [...Map.groupBy(lefts.keys(), (shape) => shape.parentNode).values()];
    for (const row of rows) row.sort((a, b) => lefts.get(a) - lefts.get(b));
    const at = rows.findIndex((row) => row.includes(this.shape)),
      row = rows[at];
    const distance = (shape) => Math.abs(lefts.get(shape) - lefts.get(this.shape));
    const nearest = (other) => other?.reduce((best, shape) => (distance(shape) < distance(best) ? shape : best));
    const next = row
      ? {
          ArrowLeft: row[row.indexOf(this.shape) - 1],
          ArrowRight: row[row.indexOf(this.shape) + 1],
          ArrowUp: nearest(rows[at - 1]),
          ArrowDown: nearest(rows[at + 1]),
          Home: row[0],
          End: row.at(-1),
        }[event.key]
      : rows[0]?.[0];
    if (!next) return;
    this.choose(next);
    this.ring.scrollIntoView({ block: "nearest" });
  }
}

// Has each figure of this class drawn, again whenever its width changes.
function drawEach(name, prepare) {
  for (const figure of document.querySelectorAll(`figure.${name}`)) {
    const cursor = new Cursor(figure);
    const draw = prepare(JSON.parse(figure.querySelector("script").textContent), cursor.svg, figure, cursor);
    let width = 0;
    const fit = () => {
      if (figure.clientWidth && figure.clientWidth !== width) draw((width = figure.clientWidth));
    };
    fit();
    new ResizeObserver(() => requestAnimationFrame(fit)).observe(figure);
  }
}
