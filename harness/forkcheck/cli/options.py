"""The options that commands share."""

from typing import Annotated, Any

from typer import BadParameter, Option

Pool = Annotated[
    str | None,
    Option("--pool", metavar="POOL", help="A built-in name, module:name or file.py:name. [default: forkpool]"),
]
Python = Annotated[str | None, Option(metavar="PATH", help="The interpreter or virtualenv to run the pool in.")]
Seed = Annotated[int | None, Option(metavar="N", help="Draw the same plans as an earlier search.")]
Time = Annotated[str | None, Option(metavar="DURATION", help="A bound on the whole search, such as 30s or 5m.")]
Runs = Annotated[int | None, Option(metavar="N", help="A bound on the number of runs.")]
Jobs = Annotated[int | None, Option(metavar="N", help="Runs at a time. [default: one for each core, up to 8]")]
Out = Annotated[str | None, Option(metavar="DIR", help="The report's folder. [default: a new one under reports/]")]
Profile = Annotated[str | None, Option(metavar="NAME", help="quick, nightly, or one that pyproject.toml defines.")]
Baseline = Annotated[str | None, Option(metavar="FILE", help="Fail only on findings that this file does not accept.")]
Shard = Annotated[str | None, Option(metavar="I/N", help="Run only the I-th of N parts of the plans.")]
PoolOptions = Annotated[
    list[str] | None,
    Option("--option", metavar="KEY=VALUE", help="A keyword for the pool; [A,B] gives values to draw."),
]
ContractLines = Annotated[
    list[str] | None, Option("--contract", metavar="KEY=VALUE", help="A line of the pool's contract.")
]


def table_of(lines: list[str] | None) -> dict[str, Any]:
    """Each value is read as TOML, or else taken as text, since a shell removes quotes."""
    import tomllib

    table = {}
    for line in lines or ():
        key, equals, value = line.partition("=")
        if not equals:
            raise BadParameter(f"{line!r} should read KEY=VALUE")
        try:
            table[key.strip()] = tomllib.loads(f"value = {value}")["value"]
        except ValueError, RecursionError:
            table[key.strip()] = value.strip()
    return table
