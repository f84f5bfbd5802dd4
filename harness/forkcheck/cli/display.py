"""Shows a search as it goes on, prints its summary, and turns its verdict into an exit status."""

import math
import signal
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NoReturn

from rich.console import Console
from rich.text import Text

from forkcheck.cli.endings import STATUSES, give_up
from forkcheck.model.summary import Summary
from forkcheck.model.units import counted
from forkcheck.report.progress import Outcome, Progress
from forkcheck.report.text import printable, render

_STYLES = {
    r"(?m)^ *FAIL\b|(?<=  )fail(?=  )": "bold red",
    r"(?m)^PASS\b|(?<=  )pass(?=  )": "bold green",
    r"(?m)^INCONCLUSIVE\b|(?<=  )inconclusive(?=  )": "bold yellow",
    r"(?m)^FIXED\b": "bold green",
    r"(?m)^((invariant|phase)  |\d+\. ).*": "bold",
}


class _Display(Progress):
    def __init__(self, console: Console, exits: ExitStack) -> None:
        self._console = console
        self._exits = exits
        self._update: Callable[[Summary], None] = lambda summary: None

    def seeded(self, seed: int) -> None:
        self._console.print(f"seed {seed}")

    def started(self, summary: Summary, seconds: float, runs: int | None) -> None:
        if not self._console.is_terminal:
            return
        from rich import progress

        columns = (
            progress.BarColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
        )
        bar = self._exits.enter_context(progress.Progress(*columns, console=self._console, transient=True))
        task, began = bar.add_task("", total=1 if runs or seconds < math.inf else None), time.monotonic()

        def update(summary: Summary) -> None:
            share = max(summary.runs / (runs or math.inf), (time.monotonic() - began) / max(seconds, 1e-3))
            broken = ", ".join(dict.fromkeys(finding.invariant for finding in summary.findings))
            text = f"{counted(summary.runs, 'run')}, {summary.failed_runs:,} failed" + (f": {broken}" if broken else "")
            bar.update(task, completed=share, description=text)

        self._update = update

    def advanced(self, summary: Summary) -> None:
        self._update(summary)


def conclude(
    command: Callable[..., Outcome], *arguments: Any, show: Callable[[Summary, Path], str] = render, **settings: Any
) -> NoReturn:
    console = Console(soft_wrap=True, highlight=False)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        with ExitStack() as exits:
            summary, folder = command(*arguments, progress=_Display(console, exits), **settings)
    except KeyboardInterrupt:
        give_up("interrupted before the first run", STATUSES["inconclusive"])
    text = Text(f"\n{show(summary, folder)}")
    for pattern, style in _STYLES.items():
        text.highlight_regex(pattern, style)
    console.print(text)
    sys.exit(STATUSES[summary.verdict])


def say(text: str) -> None:
    print(printable(text))
