"""`forkcheck run`."""

from typing import Annotated, Any

from typer import Argument

import forkcheck
from forkcheck.cli.options import (
    Baseline,
    ContractLines,
    Jobs,
    Out,
    Pool,
    PoolOptions,
    Profile,
    Python,
    Runs,
    Seed,
    Shard,
    Time,
    table_of,
)


def command(
    scenarios: Annotated[
        list[str] | None, Argument(metavar="[SCENARIO]...", help="Built-in names or TOML files. [default: all]")
    ] = None,
    pool: Pool = None,
    python: Python = None,
    seed: Seed = None,
    time: Time = None,
    runs: Runs = None,
    jobs: Jobs = None,
    profile: Profile = None,
    baseline: Baseline = None,
    shard: Shard = None,
    option: PoolOptions = None,
    contract: ContractLines = None,
    out: Out = None,
) -> None:
    """Search for failures with random loads and faults, by default for 25 s."""
    from forkcheck.cli.display import conclude

    limits: dict[str, Any] = {"seed": seed, "time": time, "runs": runs, "jobs": jobs}
    gate: dict[str, Any] = {"profile": profile, "baseline": baseline, "shard": shard}
    tables: dict[str, Any] = {"options": table_of(option), "contract": table_of(contract)}
    conclude(forkcheck.run, *scenarios or (), pool=pool, python=python, out=out, **limits, **gate, **tables)
