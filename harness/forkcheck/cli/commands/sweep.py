"""`forkcheck sweep`."""

from typing import Any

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
    Seed,
    Shard,
    Time,
    table_of,
)


def command(
    pool: Pool = None,
    python: Python = None,
    seed: Seed = None,
    time: Time = None,
    jobs: Jobs = None,
    profile: Profile = None,
    baseline: Baseline = None,
    shard: Shard = None,
    option: PoolOptions = None,
    contract: ContractLines = None,
    out: Out = None,
) -> None:
    """Try each fault at each system call and each place in the code, in a few small workloads."""
    from forkcheck.cli.display import conclude

    gate: dict[str, Any] = {"profile": profile, "baseline": baseline, "shard": shard}
    tables: dict[str, Any] = {"options": table_of(option), "contract": table_of(contract)}
    conclude(forkcheck.sweep, pool=pool, python=python, seed=seed, time=time, jobs=jobs, out=out, **gate, **tables)
