"""The command line: a thin layer over `forkcheck.api`, which it imports late so that help is quick."""

import typer

from forkcheck.cli import commands

app = typer.Typer(
    help="Stress a process pool with loads, crashes and signals, and check it from outside.",
    epilog="Exit status: 0 pass, 1 fail, 2 wrong usage or input, 3 inconclusive.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(commands.run)
app.command()(commands.sweep)
app.command()(commands.replay)
app.command("list")(commands.list_names)


def main() -> None:
    app(prog_name="forkcheck")
