"""`forkcheck replay`."""

from typing import Annotated

from typer import Argument, Option

import forkcheck
from forkcheck.cli.options import ContractLines, Out, Python, table_of


def command(
    file: Annotated[str, Argument(metavar="FILE", help="A finding's replay file.")],
    pool: Annotated[str | None, Option("--pool", metavar="POOL", help="Another pool than the finding's.")] = None,
    python: Python = None,
    times: Annotated[
        int | None, Option(min=1, metavar="N", help="How many runs. [default: until it fails, or surely will not]")
    ] = None,
    pause: Annotated[bool, Option("--pause", help="Leave the failed run alive for py-spy or gdb.")] = False,
    contract: ContractLines = None,
    out: Out = None,
) -> None:
    """Run the plan of a finding again."""
    from forkcheck.cli.display import conclude

    if pause:
        from forkcheck.cli.pause import pause_at_failure

        pause_at_failure(file, runs=times, pool=pool, python=python, contract=table_of(contract))
    conclude(forkcheck.replay, file, times=times, pool=pool, python=python, contract=table_of(contract), out=out)
