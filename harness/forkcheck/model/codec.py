"""Model objects to and from JSON and TOML, with errors that name the place and the fix."""

import os
import re
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from forkcheck.model.errors import UsageError, suggest

FORMAT = 1
"""The version of every stored format."""

MAX_TOML_BYTES = 1 << 20
MAX_JSON_BYTES = 1 << 30


class Data(msgspec.Struct, forbid_unknown_fields=True):
    """The base of the model's records."""


class Value(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """The base of those that never change."""


def _plain(value: Any) -> Any:
    return value.plain()


def _parse(kind: Any, written: Any) -> Any:
    return kind.parse(written)


def encode(value: object) -> bytes:
    return msgspec.json.encode(value, enc_hook=_plain)


def decode[T](encoded: bytes, kind: type[T]) -> T:
    return msgspec.json.decode(encoded, type=kind, dec_hook=_parse)


def decoder(kind: object) -> Callable[[bytes], Any]:
    """For many messages, of a type that may be a union."""
    return msgspec.json.Decoder(kind, dec_hook=_parse).decode


def plain(value: object) -> Any:
    return msgspec.to_builtins(value, enc_hook=_plain)


def convert[T](written: object, kind: type[T], source: object) -> T:
    """Check what a user wrote in `source` against `kind`."""
    try:
        return msgspec.convert(written, kind, dec_hook=_parse)
    except msgspec.ValidationError as error:
        raise UsageError(f"{source}: {_explain(error, kind)}") from None


def from_keywords[T](given: dict[str, Any], kind: type[T]) -> T:
    """Those that are None were not given."""
    texts = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in given.items()}
    return convert({key: value for key, value in texts.items() if value is not None}, kind, "wrong option")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(_read(path, MAX_TOML_BYTES))
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply") from None


def read_json[T](path: Path, kind: type[T]) -> T:
    text = _read(path, MAX_JSON_BYTES)
    try:
        require_format(msgspec.json.decode(text, type=_Versioned).format, path)
        return msgspec.json.decode(text, type=kind, dec_hook=_parse)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path} is not a {kind.__name__.lower()} file: {_explain(error, kind)}") from None
    except msgspec.DecodeError as error:
        raise UsageError(f"{path} is not complete JSON: {error}") from None
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply") from None


def write_file(path: Path, content: bytes) -> None:
    """Replace `path` in one step, so that a full disk or a kill never spoils what it held."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def readable(value: object) -> bytes:
    return msgspec.json.format(encode(value)) + b"\n"


def write_json(path: Path, value: object) -> None:
    write_file(path, readable(value))


def require_format(version: object, source: object) -> None:
    if isinstance(version, int) and version > FORMAT:
        raise UsageError(f"{source} has format {version}, and this forkcheck reads up to {FORMAT}: upgrade forkcheck")


class _Versioned(msgspec.Struct):
    format: int


def _read(path: Path, limit: int) -> str:
    """A pipe or a device has no size to go by, and may have no end."""
    content = bytearray()
    try:
        with path.open("rb") as file:
            while chunk := file.read(MAX_TOML_BYTES):
                content += chunk
                if max(len(content), os.fstat(file.fileno()).st_size) > limit:
                    raise UsageError(f"{path} is larger than the limit of {limit >> 20} MiB")
                if b"\0" in chunk:
                    raise UsageError(f"{path} is not UTF-8 text")
        return content.decode("utf-8-sig")
    except MemoryError:
        raise UsageError(f"{path} is too large for the memory that is left") from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text") from None


def _explain(error: msgspec.ValidationError, kind: type) -> str:
    problem, _, place = str(error).partition(" - at `$")
    place = place.strip(".`")
    unknown = re.fullmatch(r"Object contains unknown field `(.*)`|Invalid enum value '(.*)'", problem)
    if unknown:
        name = unknown[1] or unknown[2] or ""
        known = set(_names_at(msgspec.inspect.type_info(kind), re.findall(r"[a-z_]+", place)))
        problem = f"unknown {'key' if unknown[1] else 'value'} {name!r}; {suggest(name, known)}"
    return f"{place}: {problem}" if place else problem


def _names_at(kind: msgspec.inspect.Type, path: list[str]) -> Iterator[str]:
    """The keys or the values that `kind` allows at `path`."""
    match kind:
        case msgspec.inspect.UnionType(types=members):
            for member in members:
                yield from _names_at(member, path)
        case msgspec.inspect.CollectionType(item_type=item):
            yield from _names_at(item, path)
        case msgspec.inspect.LiteralType(values=values):
            yield from map(str, values)
        case msgspec.inspect.StructType(fields=fields):
            for field in fields:
                if not path:
                    yield field.name
                elif field.name == path[0]:
                    yield from _names_at(field.type, path[1:])
