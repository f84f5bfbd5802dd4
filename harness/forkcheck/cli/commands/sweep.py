"""`forkcheck sweep`."""

import forkcheck
from forkcheck.cli.options import ContractLines, Jobs, Out, Pool, PoolOptions, Python, Seed, Time, table_of


def command(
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
