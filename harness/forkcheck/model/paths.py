"""Where the user's project lies, and names for its files that hold in any checkout."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from forkcheck.model.runner import runners

PROJECT_FILE = "pyproject.toml"


def project_root(start: Path | None = None) -> Path:
    """The nearest folder with a pyproject.toml, from `start` or the current folder upwards."""
    here = Path(os.path.abspath(start or "."))
    roots = (folder for folder in (here, *here.parents) if os.path.isfile(folder / PROJECT_FILE))
    return next(roots, runners[-1].root or Path.cwd())


def nearby(path: Path, folder: Path | None = None) -> str:
    """An absolute path from `folder` or the current one, if it lies there."""
    folder = folder or Path.cwd()
    return str(path.relative_to(folder) if path.is_relative_to(folder) else path)


def import_folders() -> tuple[str, ...]:
    """The project's root, and the folders in it that this process imports from, such as pytest's `pythonpath`."""
    root, entries = project_root(), (Path(os.path.abspath(entry)) for entry in sys.path)
    own = (path for path in entries if path.is_relative_to(root) and not path.is_relative_to(sys.prefix))
    return tuple(dict.fromkeys(str(path) for path in (root, *own) if not path.is_relative_to(sys.base_prefix + "/lib")))


def portable(pool: str, folders: Sequence[str] = (".",), root: Path | None = None) -> str:
    """The pool's name in any checkout: a file in one of `folders` goes by its path from the project's root."""
    root = root or project_root()
    source, _, name = pool.rpartition(":")
    paths = (Path(os.path.abspath(os.path.join(folder, source))) for folder in (*folders, str(root)))
    found = next(filter(os.path.isfile, paths), None) if source.endswith(".py") else None
    return f"{nearby(found, root)}:{name}" if found else pool
