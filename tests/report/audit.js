// Returns what is wrong with the layout of the open page, in any browser.
() => {
  const faults = [];
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const box = (element) => element.getBoundingClientRect();
  const name = (element) => element.outerHTML.slice(0, 120);
  const width = document.documentElement.clientWidth;

  for (const element of all("body *:not(svg *)")) {
    if (innerWidth > 640 && element.closest(".scroll[tabindex]")) continue;
    const hides = element.scrollWidth > element.clientWidth + 1 && getComputedStyle(element).overflowX !== "visible";
    if (box(element).right > width + 1 || (hides && element.tagName !== "svg")) faults.push(`cut off: ${name(element)}`);
  }
  for (const link of all("a")) if (!document.getElementById(link.hash.slice(1))) faults.push(`dead: ${name(link)}`);

  // Firefox adds a generous allowance for strokes to a client rectangle.
  const outlines = new Map(all("svg *").map((shape) => [shape, shape.getBBox()]));
  const shared = (a, b, from, size) => Math.min(a[from] + a[size], b[from] + b[size]) - Math.max(a[from], b[from]);
  const overlap = (a, b) => shared(a, b, "x", "width") >= 0 && shared(a, b, "y", "height") > 3;
  for (const figure of all("figure.timeline")) {
    const svg = figure.querySelector("svg");
    const labels = all("text", svg);
    for (const label of labels) {
      const own = outlines.get(label);
      if (own.x < -2 || own.x + own.width > box(svg).width + 2) faults.push(`cut off: ${name(label)}`);
      for (const other of [...labels, ...all(label.matches(".on") ? "path" : "path, line.violation", svg)])
        if (other !== label && overlap(own, outlines.get(other))) faults.push(`${name(other)} is over ${name(label)}`);
    }
    const drawn = new Set(all("rect, path, line", svg).map((shape) => shape.classList[0]));
    const keys = new Set(all(".key", figure).map((key) => key.classList[1]));
    for (const kind of drawn.symmetricDifference(keys))
      if (!["grid", "flag", "ring"].includes(kind)) faults.push(`the legend and the drawing differ on ${kind}`);
  }
  return faults;
}
