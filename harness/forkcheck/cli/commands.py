"""The commands."""

from typing import Annotated

from typer import Argument, Option

import forkcheck
from forkcheck.cli.options import ContractLines, Jobs, Out, Pool, PoolOptions, Python, Runs, Seed, Time, table_of


def run(
    scenarios: Annotated[
        list[str] | None, Argument(metavar="[SCENARIO]...", help="Built-in names or TOML files. [default: all]")
    ] = None,
    pool: Pool = None,
    python: Python = None,
    seed: Seed = None,
    time: Time = None,
    runs: Runs = None,
    jobs: Jobs = None,
    option: PoolOptions = None,
    contract: ContractLines = None,
    out: Out = None,
) -> None:
    """Search for failures with random loads and faults, by default for 25 s."""
    from forkcheck.cli.display import conclude

    limits = {"seed": seed, "time": time, "runs": runs, "jobs": jobs}
    tables = {"options": table_of(option), "contract": table_of(contract)}
    conclude(forkcheck.run, *scenarios or (), pool=pool, python=python, out=out, **limits, **tables)


def sweep(
    pool: Pool = None,
    python: Python = None,
    seed: Seed = None,
    time: Time = None,
    jobs: Jobs = None,
    option: PoolOptions = None,
    contract: ContractLines = None,
    out: Out = None,
) -> None:
    """Try each fault at each system call of a few small workloads."""
    from forkcheck.cli.display import conclude

    tables = {"options": table_of(option), "contract": table_of(contract)}
    conclude(forkcheck.sweep, pool=pool, python=python, seed=seed, time=time, jobs=jobs, out=out, **tables)


def replay(
    file: Annotated[str, Argument(metavar="FILE", help="A finding's replay file.")],
    pool: Annotated[str | None, Option("--pool", metavar="POOL", help="Another pool than the finding's.")] = None,
    python: Python = None,
    times: Annotated[
        int | None, Option(min=1, metavar="N", help="How many runs. [default: until it fails, or surely will not]")
    ] = None,
    contract: ContractLines = None,
    out: Out = None,
) -> None:
    """Run the plan of a finding again."""
    from forkcheck.cli.display import conclude

    conclude(forkcheck.replay, file, times=times, pool=pool, python=python, contract=table_of(contract), out=out)


def list_names() -> None:
    """Name the built-in scenarios and pools, and the invariants."""
    from forkcheck.driver.adapters import BUILT_IN
    from forkcheck.model.scenario import built_in, load_scenario
    from forkcheck.model.verdict import MEANINGS

    scenarios = {name: load_scenario(name).description for name in built_in()}
    for title, entries in (("scenarios", scenarios), ("pools", BUILT_IN), ("invariants", MEANINGS)):
        print(title, *(f"  {name:18}{text}" for name, text in entries.items()), sep="\n")
