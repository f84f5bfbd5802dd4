"""The command line: a thin layer over `forkcheck.api`, which it imports late so that help is quick."""

import atexit
import gc
import importlib
import pkgutil
from typing import Annotated

import typer

from forkcheck.cli import commands
from forkcheck.cli.endings import outlive_readers, plain_errors
from forkcheck.model.errors import require_linux

_OBJECTS_BETWEEN_COLLECTIONS = 100_000
"""Imports make most of the objects, and no garbage."""

app = typer.Typer(
    help="Stress a process pool with loads, crashes and signals, and check it from outside.",
    epilog="Exit status: 0 pass, 1 fail, 2 wrong usage or input, 3 inconclusive.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in pkgutil.iter_modules(commands.__path__):
    app.command(module.name)(importlib.import_module(f"{commands.__name__}.{module.name}").command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"forkcheck {version('forkcheck')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Nothing is gained by taking apart all that was imported.
    atexit.register(gc.freeze)
    outlive_readers()
    with plain_errors():
        require_linux()
        app(prog_name="forkcheck")
