"""`forkcheck load`."""

from typing import Annotated, Any

from typer import Argument, BadParameter, Option

import forkcheck
from forkcheck.cli.options import ContractLines, Out, PoolOptions, Python, table_of


def command(
    experiment: Annotated[
        str | None,
        Argument(
            metavar="[EXPERIMENT]", help="workers (the default), saturation, forking, crashes, soak, or a TOML file."
        ),
    ] = None,
    pool: Annotated[
        list[str] | None, Option("--pool", metavar="POOL", help="A pool to measure; give it once for each.")
    ] = None,
    task: Annotated[
        str | None,
        Option(metavar="FILE.py:NAME", help="Your own function of one input. It will run many times on each."),
    ] = None,
    inputs: Annotated[
        str | None, Option(metavar="FILE.py:NAME", help="Its inputs: an iterable, or a function that returns one.")
    ] = None,
    workers: Annotated[str | None, Option(metavar="1,2,4", help="The numbers of workers to try.")] = None,
    repeats: Annotated[
        int | None, Option(metavar="N", help="The most trials of a cell. [default: as time allows]")
    ] = None,
    time: Annotated[str | None, Option(metavar="DURATION", help="The time that all trials share, such as 5m.")] = None,
    compare: Annotated[
        str | None, Option(metavar="PATH", help="A saved results.json, or its folder. A slowdown against it fails.")
    ] = None,
    tolerance: Annotated[
        float | None,
        Option(metavar="PERCENT", help="The slowdown that --compare allows beyond the noise. [default: 10]"),
    ] = None,
    python: Python = None,
    option: PoolOptions = None,
    contract: ContractLines = None,
    out: Out = None,
) -> None:
    """Measure pools under load, or on a job of your own, and recommend one."""
    from forkcheck.cli.display import conclude
    from forkcheck.report.tables import render
    from forkcheck.report.text import printable

    given: dict[str, Any] = {"pools": pool, "task": task, "inputs": inputs, "workers": _counts(workers)}
    limits: dict[str, Any] = {"repeats": repeats, "time": time, "compare": compare, "tolerance": tolerance}
    setup: dict[str, Any] = {"python": python, "out": out, "options": table_of(option), "contract": table_of(contract)}
    if task and inputs:
        print(printable(f"{task} will run many times on each input, with all its side effects."), flush=True)
    conclude(forkcheck.experiment, experiment, show=render, **given, **limits, **setup)


def _counts(written: str | None) -> list[int] | None:
    try:
        return None if written is None else [int(count) for count in written.split(",")]
    except ValueError:
        raise BadParameter(f"{written!r} should read like 1,2,4", param_hint="--workers") from None
