// What timelines and charts share. Text reaches the page only through textContent.
"use strict";

const LETTER_WIDTH = 6.4;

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

function shortened(text, width) {
  const letters = Math.floor(width / LETTER_WIDTH);
  return text.length <= letters ? text : letters < 6 ? "" : `${text.slice(0, letters - 1)}…`;
}

// Has each figure of this class drawn, again whenever its width changes. Shapes explain themselves in its <output>.
function drawEach(name, prepare) {
  for (const figure of document.querySelectorAll(`figure.${name}`)) {
    const svg = figure.querySelector("svg");
    const draw = prepare(JSON.parse(figure.querySelector("script").textContent), svg, figure);
    let width = 0;
    const fit = () => {
      if (figure.clientWidth && figure.clientWidth !== width) draw((width = figure.clientWidth));
    };
    fit();
    new ResizeObserver(() => requestAnimationFrame(fit)).observe(figure);
    svg.addEventListener("pointerover", ({ target }) => {
      if (target.dataset.detail) figure.querySelector("output").textContent = target.dataset.detail;
    });
  }
}
