"""Turns findings into files to commit: a regression, or the entries of a baseline."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from forkcheck.config import project_settings
from forkcheck.model import codec
from forkcheck.model.baseline import Baseline, Entry
from forkcheck.model.contract import Subject
from forkcheck.model.errors import UsageError
from forkcheck.model.paths import nearby, portable, project_root
from forkcheck.model.signature import least
from forkcheck.model.summary import Finding, Replay
from forkcheck.report import stored
from forkcheck.report.text import title

_REGRESSIONS = "tests/regressions"
_REGRESSION_SUFFIX = ".forkcheck.json"
_BASELINE = "forkcheck-baseline.json"


class Changes(NamedTuple):
    path: Path
    added: list[Entry]
    removed: list[Entry]


def keep(finding: Path, to: Path | None) -> Path:
    """`to` is a folder, or a file's name if it ends in .json. Nothing of this machine stays in the file."""
    saved = codec.read_json(finding, Replay)
    if saved.replays.never_came_back:
        raise UsageError(f"{finding} never came back in its replays, so it would test nothing: try `forkcheck shrink`")
    target = to or Path(nearby(project_root() / _REGRESSIONS))
    if target.suffix != ".json":
        target /= f"{saved.invariant}-{_digest(saved.pool, saved.plan)}{_REGRESSION_SUFFIX}"
    elif not target.name.endswith(_REGRESSION_SUFFIX):
        raise UsageError(f"pytest would not collect {target}: end its name in {_REGRESSION_SUFFIX}")
    root = project_root(target.parent)
    folders = [nearby(Path(folder), root) for folder in (saved.folder, *saved.folders) if os.path.isabs(folder)]
    folders = [folder for folder in dict.fromkeys([*folders, *saved.folders]) if not os.path.isabs(folder)]
    pool = portable(saved.pool, [saved.folder], root)
    source = pool.rpartition(":")[0]
    if source.endswith(".py") and not (root / source).resolve().is_relative_to(root.resolve()):
        raise UsageError(f"{source} lies outside {root}, so another checkout would lack it: move it into the project")
    regression = replace(saved, pool=pool, seen_on="", python=None, folder="", folders=folders)
    if target.exists() and codec.read_json(target, Replay).plan != saved.plan:
        raise UsageError(f"{target} holds another regression: choose another name")
    codec.write_json(target, regression)
    return target


def accept(source: Path, to: Path | None, note: str = "") -> Changes:
    """Add a report's findings to the baseline, and remove the entries that it found fixed. Or add just one finding."""
    folder = source.resolve().parent.parent if source.is_file() else source
    if source.is_file() and not (folder / stored.SUMMARY).exists():
        raise UsageError(f"{source} is not in a report: run `forkcheck replay` on it, and accept what that finds")
    summary = stored.summary_in(folder)
    if source.is_file():
        summary.accepted = []
        summary.findings = [each for each in summary.findings if folder / each.replay == source.resolve()]
        if not summary.findings:
            raise UsageError(f"{source} is not the replay file of a finding in {folder}")
    path = to or Path(project_settings().baseline or nearby(project_root() / _BASELINE))
    entries = {entry.id: entry for entry in codec.read_json(path, Baseline).accepted} if path.exists() else {}
    removed = [entries.pop(each.id) for each in summary.accepted if each.state == "fixed" and each.id in entries]
    added = []
    for entry in [_entry(folder, finding, summary.subject) for finding in summary.findings]:
        entry.note = note
        if earlier := entries.get(entry.id):
            earlier.note = note or earlier.note
            earlier.signatures = least([*earlier.known_by, *entry.known_by])
            earlier.sites = sorted({*earlier.sites, *entry.sites})
            earlier.triggers += [trigger for trigger in entry.triggers if trigger not in earlier.triggers]
        else:
            entries[entry.id] = entry
            added.append(entry)
    codec.write_json(path, Baseline(accepted=[entries[name] for name in sorted(entries)]))
    return Changes(path, added, removed)


def _entry(folder: Path, finding: Finding, subject: Subject) -> Entry:
    if not finding.replay:
        raise UsageError(f"the {finding.invariant} finding in {folder} has no plan, so no baseline can recognise it")
    saved, breach = codec.read_json(stored.member(folder, finding.replay), Replay), finding.breach
    pool = portable(saved.pool, [saved.folder])
    plan, name = saved.plan, saved.plan.program.arguments if saved.plan.program else pool
    if plan.program:
        plan = replace(plan, program=replace(plan.program, folder=nearby(Path(plan.program.folder), project_root())))
    return Entry(
        id=f"{finding.invariant}-{_digest(name, replace(finding.known_by[0], size=0, workers=1))}",
        title=title(finding),
        pool=pool,
        seen_on=saved.seen_on or subject.edition,
        invariant=finding.invariant,
        kind=breach.kind,
        text=breach.text,
        steps=finding.steps,
        sites=finding.sites or [breach.site],
        causes=finding.causes,
        triggers=finding.triggers,
        signatures=finding.known_by,
        contract=saved.contract,
        replays=finding.replays,
        plan=plan,
    )


def _digest(*parts: object) -> str:
    return hashlib.sha256(codec.encode(parts)).hexdigest()[:8]
