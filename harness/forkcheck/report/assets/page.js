// What the page does besides drawing: it copies commands, and fits tables to a narrow screen.

// Opened from its folder, the page knows where that is, so that its commands work from anywhere.
function completeCommands() {
  if (location.protocol !== "file:" || location.host || /^\/\w:/.test(location.pathname)) return;
  let folder;
  try {
    folder = decodeURIComponent(new URL(".", location).pathname);
  } catch {
    return;
  }
  if (/\p{C}/u.test(folder)) return;
  const quoted = /^[\w/.+=:,@%-]+$/.test(folder) ? folder : `'${folder.replaceAll("'", "'\\''")}'`;
  for (const place of document.querySelectorAll(".folder")) place.textContent = quoted;
  for (const hint of document.querySelectorAll(".in-folder")) hint.remove();
}

async function copy(button) {
  const code = button.parentNode.querySelector("code");
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(code);
    button.textContent = "Press Ctrl+C";
  }
  button.addEventListener("blur", () => (button.textContent = "Copy"), { once: true });
}

// A table that is too wide becomes a list of rows on a narrow screen, and elsewhere scrolls, by keyboard too.
function fitTable(frame) {
  const table = frame.querySelector("table");
  const columns = (row) => [...row.cells].flatMap((cell) => Array(cell.colSpan).fill(cell));
  const [head, ...rows] = [...table.rows].map(columns);
  for (const row of rows) row.forEach((cell, at) => (cell.dataset.heading = head[at]?.textContent.trim() ?? ""));
  const fit = () => {
    const overflows = () => frame.scrollWidth > frame.clientWidth;
    table.classList.remove("stacked");
    table.classList.toggle("stacked", innerWidth <= 640 && (overflows() || table.classList.contains("wordy")));
    if (overflows()) frame.tabIndex = 0;
    else frame.removeAttribute("tabindex");
  };
  fit();
  addEventListener("resize", fit);
  frame.closest("details")?.addEventListener("toggle", fit);
}

completeCommands();
for (const button of document.querySelectorAll("button.copy")) button.addEventListener("click", () => copy(button));
document.querySelectorAll(".scroll:has(table)").forEach(fitTable);
