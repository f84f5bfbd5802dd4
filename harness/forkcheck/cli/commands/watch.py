"""`forkcheck watch`."""

import sys
from contextlib import redirect_stdout
from typing import Annotated, Any

from typer import Argument, Option

import forkcheck
from forkcheck.cli.options import Baseline, ContractLines, Out, Profile, Seed, Shard, table_of

_FAULTS = (
    "worker-crash, signal-storm or parent-exit; or one of kill-busy, kill-idle, kill-several, kill-all, stillbirth, "
    "storm-workers, storm-owner, storm-group, signal-workers, signal-owner, signal-group, term-owner and kill-owner."
)


def _text(metavar: str, explanation: str) -> Any:
    return Option(metavar=metavar, help=explanation)


def command(
    program: Annotated[list[str], Argument(metavar="-- COMMAND...")],
    max_workers: Annotated[int | None, _text("N", "The most workers that may be alive at once.")] = None,
    workers_match: Annotated[
        str | None, _text("REGEX", "Workers are the processes whose command line matches.")
    ] = None,
    helpers: Annotated[int | None, _text("K", "Its first K children are no workers.")] = None,
    fault: Annotated[list[str] | None, _text("KIND", _FAULTS)] = None,
    time: Annotated[str | None, _text("DURATION", "Tell it to stop after this long. [default: never]")] = None,
    until_drained: Annotated[bool, Option("--until-drained", help="Stop it once its tasks are all done.")] = False,
    stop_signal: Annotated[str | None, _text("SIGNAL", "How to tell it. [default: TERM]")] = None,
    stop_grace: Annotated[str | None, _text("DURATION", "How long it may take to stop. [default: 10s]")] = None,
    expect_exit: Annotated[int | None, _text("N", "The exit status of a good run. [default: 0]")] = None,
    verify: Annotated[str | None, _text("SHELL", "Reads the program's output, and fails if it is wrong.")] = None,
    ready: Annotated[str | None, _text("SHELL", "Faults wait until this command succeeds.")] = None,
    load: Annotated[str | None, _text("SHELL", "Gives it tasks once it is ready; it is stopped after that.")] = None,
    setup: Annotated[str | None, _text("SHELL", "A command to run before each run.")] = None,
    teardown: Annotated[str | None, _text("SHELL", "A command to run after each run.")] = None,
    daemon: Annotated[bool, Option("--daemon", help="It daemonises: watch the process that it leaves.")] = False,
    runs: Annotated[int | None, _text("N", "Run it so many times, and shrink what fails. [default: 1]")] = None,
    sweep: Annotated[bool, Option("--sweep", help="Run it once for each fault at each system call.")] = False,
    search_time: Annotated[str | None, _text("DURATION", "Run it over and over, or sweep, for so long.")] = None,
    jobs: Annotated[int | None, _text("N", "Runs at a time. [default: 1]")] = None,
    seed: Seed = None,
    profile: Profile = None,
    baseline: Baseline = None,
    shard: Shard = None,
    contract: ContractLines = None,
    out: Out = None,
) -> None:
    """Check the processes of an unchanged program."""
    from forkcheck.cli.display import conclude

    settings: dict[str, Any] = {"max_workers": max_workers, "helpers": helpers, "contract": table_of(contract)}
    settings |= {"time": time, "stop_signal": stop_signal, "stop_grace": stop_grace, "daemon": daemon}
    settings |= {"ready": ready, "setup": setup, "teardown": teardown, "verify": verify, "load": load}
    settings |= {"workers_match": workers_match, "until_drained": until_drained, "expect_exit": expect_exit}
    settings |= {"faults": fault, "runs": runs, "sweep": sweep, "jobs": jobs, "seed": seed, "out": out}
    settings |= {"search_time": search_time, "profile": profile, "baseline": baseline, "shard": shard}
    # Standard output belongs to the program.
    with redirect_stdout(sys.stderr):
        conclude(forkcheck.watch, program, **settings)
