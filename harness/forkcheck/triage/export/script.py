"""Puts a script together, with only the helpers and the imports that it needs."""

import ast
import inspect
import sys
import textwrap
from collections.abc import Iterator, Sequence

from forkcheck.driver import callers, place_hook
from forkcheck.model.history import Fired
from forkcheck.triage.export import parts
from forkcheck.triage.export.checks import check_of
from forkcheck.triage.export.scenario import Scenario
from forkcheck.triage.export.source import Evidence, Lines, block, when

MARK = "Written by `forkcheck export`."
SHOWS = "The bug shows."

_MOST_TURNS = 6
_WIDTH = 110
_FROM = {
    "Callable": "collections.abc",
    "Iterator": "collections.abc",
    "suppress": "contextlib",
    "Path": "pathlib",
    "Any": "typing",
}


def scripts_for(evidence: Evidence, steps: Sequence[str]) -> list[str]:
    """The likeliest first. A line may run more or less often than its system call, so each turn has a script."""
    faults = evidence.plan.faults
    counts = [point.nth for fired in evidence.history.all(Fired) if (point := faults[fired.fault].point)]
    turns = [counts[0], *range(1, _MOST_TURNS + 1)] if counts else [1]
    return list(dict.fromkeys(_script(evidence, steps, turn) for turn in turns))


def _script(evidence: Evidence, steps: Sequence[str], turn: int) -> str:
    check = check_of(evidence)
    scenario = Scenario(evidence, check, turn)
    own = "\n\n\n".join(
        "\n".join(lines) for lines in [*scenario.functions, block("def shows_bug(child)", check.verdict)]
    )
    ending = "\n".join(_ending(scenario.hook, prints_stacks=evidence.breach.kind == "hang"))
    helpers = "\n\n\n".join(_helpers(f"{own}\n{ending}"))
    code = f"{own}\n\n\n# The rest is the same for any bug.\n\n\n{helpers}\n\n\n{ending}\n"
    return "\n".join([*_heading(evidence, steps), "", *_imports(code), "", "", code])


def _heading(evidence: Evidence, steps: Sequence[str]) -> Iterator[str]:
    """As comments, which no text from the pool can break out of."""
    numbered = [f"  {number}. {step}" for number, step in enumerate(steps, 1)]
    usage = f"It exits with 1 if the bug shows, and with 0 if not. It needs Linux. {MARK}"
    for line in [evidence.subject.title, "", *numbered, "", evidence.breach.text, "", usage]:
        plain = "".join(letter if letter.isprintable() else " " for letter in line)
        yield from textwrap.wrap(plain, _WIDTH, initial_indent="# ", subsequent_indent="#      ") or ["#"]


def _ending(hook: Lines, *, prints_stacks: bool) -> Lines:
    owning = ['os.environ["POOL_OWNER"] = str(os.getpid())', "signal.signal(signal.SIGINT, signal.default_int_handler)"]
    owning += ["faulthandler.register(signal.SIGUSR1)"] if prints_stacks else []
    owning += ["hook_fresh_interpreters()"] if hook else []
    outside = ["shown = run_and_check(shows_bug)", f'print("{SHOWS}" if shown else "The bug does not show.")']
    return [
        *block('if __name__ == "__main__" and "POOL_NOTES" not in os.environ', [*outside, "sys.exit(shown)"]),
        *block('if __name__ == "__main__"', [*owning, "play(scenario)"]),
        *when(['__name__ == "sitecustomize"'], hook),
    ]


def _names(code: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}


def _helpers(code: str) -> list[str]:
    defined = {
        name: value
        for module in (parts, callers, place_hook)
        for name, value in vars(module).items()
        if getattr(value, "__module__", "") == module.__name__
    }
    sources = {name: inspect.getsource(value).rstrip() for name, value in defined.items()}
    needed = _names(code) & sources.keys()
    while more := set().union(*(_names(sources[name]) for name in needed)) & sources.keys() - needed:
        needed |= more
    return [source for name, source in sources.items() if name in needed]


def _imports(code: str) -> Lines:
    """A module is a name of the standard library that is used before a dot."""
    owners = (node.value for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Attribute))
    modules = {node.id for node in owners if isinstance(node, ast.Name)} & sys.stdlib_module_names
    plain = [f"import {name}{'.futures' * (name == 'concurrent')}" for name in sorted(modules)]
    return plain + [f"from {module} import {name}" for name, module in _FROM.items() if name in _names(code)]
