"""The files that show a summary to people and to CI. They can always be made again from the folder's JSON."""

import importlib
import sys
from contextlib import suppress
from pathlib import Path

from forkcheck.model import codec
from forkcheck.model.summary import Summary
from forkcheck.report.text import printable

_RENDERERS = {"junit.xml": "junit", "summary.md": "markdown", "index.html": "page"}
NAMES = tuple(_RENDERERS)
_SIGNATURE = b"<!-- written by forkcheck -->\n"


def is_foreign(path: Path) -> bool:
    """Whether somebody else's file has the name of a view."""
    if not path.is_file():
        return path.exists()
    with path.open("rb") as file:
        return file.read(len(_SIGNATURE)) != _SIGNATURE


def write(summary: Summary, folder: Path) -> None:
    """A view that cannot be made is a warning, and never changes a verdict."""
    for name, module in _RENDERERS.items():
        path = folder / name
        try:
            if is_foreign(path):
                raise FileExistsError("a file of that name is not forkcheck's to replace")
            # An earlier view must not stand beside a newer verdict.
            path.unlink(missing_ok=True)
            content = importlib.import_module(f"{__package__}.{module}").render(summary, folder)
            codec.write_file(path, _SIGNATURE + content.encode(errors="backslashreplace") + b"\n")
        except Exception as error:
            with suppress(OSError):
                print(printable(f"forkcheck: {path} was not written: {type(error).__name__}: {error}"), file=sys.stderr)
