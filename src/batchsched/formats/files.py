"""From files as people save them to parsed documents."""

import codecs
import gzip
import io
import json
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from batchsched.errors import InputError, MissingExtraError
from batchsched.formats import limits
from batchsched.formats.fields import printable
from batchsched.formats.packed import pack
from batchsched.formats.yaml_reader import load_yaml

Source = str | os.PathLike[str] | IO[bytes]

_CHUNK = 2**22
_PACK_ABOVE = 2**26  # characters: packing costs time, which is worth it only for large files
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml")
_ARCHIVES = {b"PK\x03\x04": "zip", b"BZh9": "bzip2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "zstd"}
_LOGS = "==== START logs for container "
_BLANK = re.compile(r"[\s\ufeff\x1a]*")
_JSON_START = re.compile(r'[\s\[]*(?:\{\s*["}]|\]\s*\Z)')
_YAML_START = re.compile(r"^\s*(?:[-\[{]|[\"']?[\w./-]+[\"']?\s*:(?:\s|$))", re.MULTILINE)


def open_sources(sources: Iterable[Source]) -> Iterator[tuple[str, str]]:
    """The name and the text of each file."""
    for source in sources:
        if source == "-":
            if sys.stdin is None:
                raise InputError("is closed", source="standard input")
            yield _load(getattr(sys.stdin, "buffer", sys.stdin), "standard input")
        elif isinstance(source, str | os.PathLike):
            for path in _paths(Path(source)):
                yield _load(path, str(path), may_be_empty=path != Path(source))
        elif hasattr(source, "read"):
            yield _load(source, str(getattr(source, "name", "input")))
        else:
            raise InputError(f"expected a path or an open file, got {source!r:.60}")


def _paths(path: Path) -> list[Path]:
    if not os.path.isdir(path):
        return [path]

    def refuse(error: OSError) -> None:
        raise InputError(str(error.strerror), source=printable(str(error.filename)))

    found = []
    for folder, folders, names in os.walk(path, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for name in names:
            if not name.startswith(".") and name.lower().removesuffix(".gz").endswith(_SUFFIXES):
                found.append(Path(folder, name))
    if not found:
        raise InputError("this folder holds no .json or .yaml file", source=printable(str(path)))
    return sorted(found)


def _load(source: Path | IO[Any], name: str, *, may_be_empty: bool = False) -> tuple[str, str]:
    name = printable(name)
    try:
        if isinstance(source, Path):
            with source.open("rb") as file:
                data = _read_all(file)
        else:
            data = _read_all(source)
        text = _decode(_unpack(data) if data.startswith(b"\x1f\x8b") else data)
        if not may_be_empty and _BLANK.fullmatch(text):
            raise InputError("is empty")  # as a failed kubectl leaves it
        return name, text
    except InputError as error:
        raise InputError(error.problem, source=name) from None
    except (OSError, ValueError) as error:
        raise InputError(getattr(error, "strerror", None) or str(error), source=name) from None


def _read_all(file: IO[Any]) -> bytes:
    too_large = InputError(f"is larger than the limit of {limits.MAX_BYTES:,} bytes")
    if isinstance(file, io.BufferedReader) and os.fstat(file.fileno()).st_size > limits.MAX_BYTES:
        raise too_large
    data = io.BytesIO()
    while chunk := file.read(_CHUNK):
        data.write(chunk.encode() if isinstance(chunk, str) else chunk)
        if data.tell() > limits.MAX_BYTES:
            raise too_large
    return data.getvalue()


def _unpack(packed: bytes) -> bytes:
    most = min(limits.MAX_BYTES, max(limits.PACKING_GRACE, limits.MAX_PACKING * len(packed)))
    data = io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(packed)) as file:
            while chunk := file.read(_CHUNK):
                data.write(chunk)
                if data.tell() > most:
                    raise InputError(f"unpacks to more than the limit of {most:,} bytes")
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"is a damaged or incomplete gzip file ({error})") from None
    return data.getvalue()


def _decode(data: bytes) -> str:
    for start, kind in _ARCHIVES.items():
        if data.startswith(start):
            raise InputError(f"is packed with {kind}; unpack it first, or use gzip")
    if data[257:262] == b"ustar":
        raise InputError("is a tar archive; unpack it first")
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        if not encoding.startswith("utf-8"):
            raise InputError(f"is not valid {encoding.upper()}; it may be cut short") from None
        # Names and amounts are ASCII, so a legacy code page can change only prose.
        text = data.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")
    if "\0" in text[:4096]:
        raise InputError("is a binary file, not JSON or YAML")
    return text


def documents(text: str, source: str, *, typed: bool = False) -> list[Any]:
    """The JSON or YAML documents in `text`.

    Unless `typed`, what could be a number stays as it was written, so `1.10` is not `1.1`.
    """
    try:
        if text.startswith(_LOGS) or f"\n{_LOGS}" in text:
            raise InputError(
                "has containers' logs between its objects, as `kubectl cluster-info dump` prints "
                "them; give that --output-directory, and name the folder here"
            )
        if _JSON_START.match(text):
            return _json_or_yaml(text, typed)
        if _BLANK.fullmatch(text):
            return []
        if text[:4096].lstrip().startswith(("//", "/*")):
            raise InputError("begins with a comment that neither JSON nor YAML allows; use `#`")
        if not _YAML_START.search(text[: 2**16]) and not text.lstrip().startswith("#"):
            start = text.split(None, 1)[0][:40]
            advice = "; give kubectl `-o yaml` or `-o json`" * (start in ("NAME", "NAMESPACE"))
            raise InputError(f"is not a manifest in JSON or YAML: it begins {start!r}{advice}")
        return load_yaml(text, typed=typed)
    except InputError as error:
        raise InputError(printable(error.problem), source=source, field=error.field) from None
    except MissingExtraError as error:
        raise MissingExtraError(f"{source}: {error}") from None


def _json_or_yaml(text: str, typed: bool) -> list[Any]:
    try:
        return _load_json(text, typed)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        if not text[error.pos :].strip() or error.msg.startswith("Unterminated"):
            raise InputError("the JSON stops short; the file is incomplete", field=place) from None
        failure = InputError(f"not valid JSON: {error.msg}", field=place)
    except RecursionError:
        raise InputError(f"is nested deeper than the limit of {limits.MAX_DEPTH}") from None
    except ValueError:
        raise InputError("holds a number with thousands of digits") from None
    try:  # JSON with comments, trailing commas or `---` between documents is still YAML
        return load_yaml(text, typed=typed)
    except (InputError, MissingExtraError):
        raise failure from None


def _load_json(text: str, typed: bool) -> list[Any]:
    """One document, or several in a row, as `kubectl` and `jq` print them."""
    hook = pack if len(text) > _PACK_ABOVE and not typed else None
    decoder = json.JSONDecoder(parse_float=None if typed else str, object_hook=hook)
    found = []
    position = 0
    while (blank := _BLANK.match(text, position)) and blank.end() < len(text):
        document, position = decoder.raw_decode(text, blank.end())
        found.append(document)
    return found
