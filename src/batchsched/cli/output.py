"""Writing for people: plain text, which rich colours and wraps on a terminal if it is installed.

All text passes through here, so no name from the input can act as an escape or as markup.
"""

import contextlib
import json
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple, TextIO

import attrs

from batchsched.formats.fields import printable

if TYPE_CHECKING:
    import rich.console
    import rich.text

_PATIENCE = 1.0
_NARROWEST = 20
_BAR = 16
_STATUS_WIDTH = 60
_ERASE = "\r" + " " * _STATUS_WIDTH + "\r"


class Styled(NamedTuple):
    """Text with one of rich's styles, such as "bold" or "red"."""

    text: str
    style: str


Cell = str | Styled


def say(*parts: Cell, indent: int = 0) -> None:
    """Print a line. On a terminal it wraps at its indent."""
    console = _console()
    if console is None or not parts:
        print(" " * indent + "".join(_plain(part, sys.stdout) for part in parts))
        return
    text = _rich_text(*parts)
    indent += len(text) - len(text.plain.lstrip())
    text = text[len(text) - len(text.plain.lstrip()) :]
    for line in text.wrap(console, max(console.width - indent, _NARROWEST), overflow="fold"):
        line.rstrip()
        line.pad_left(indent)
        console.print(line, soft_wrap=True)


def heading(text: str) -> None:
    """Start a section."""
    say()
    say(Styled(text, "bold"))


def table(
    rows: Sequence[Sequence[Cell]],
    header: Sequence[str] = (),
    *,
    right: Sequence[int] = (),
    indent: int = 0,
) -> None:
    """Print columns. Those at the positions in `right` are aligned to the right."""
    rows = [[Styled(title, "dim") for title in header], *rows] if header else rows
    texts = [[_plain(cell, sys.stdout) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    console = _console()
    for row, line in zip(rows, texts, strict=True):
        cells = [Styled(" " * indent, "")]
        for position, (cell, text, width) in enumerate(zip(row, line, widths, strict=True)):
            padded = text.rjust(width) if position in right else text.ljust(width)
            cells.append(Styled(f"{padded}  ", getattr(cell, "style", "")))
        if console is None:
            print("".join(cell.text for cell in cells).rstrip())
        else:
            styled = _rich_text(*cells)
            styled.rstrip()
            console.print(styled, soft_wrap=True)


def print_json(answer: object) -> None:
    """Print one JSON value, in ASCII. It is indented only for a terminal."""
    print(json.dumps(answer, indent=2 if sys.stdout.isatty() else None, default=_as_json))


def warn(message: str) -> None:
    """Print a line on standard error."""
    print(_ERASE * _shows_progress() + _plain(message, sys.stderr), file=sys.stderr)


@contextlib.contextmanager
def progress(activity: str) -> Iterator[Callable[[int, int], None]]:
    """Show on a terminal what is going on, once it has taken a while.

    It gives a function that takes how much of how much is done, and then shows a bar.
    """
    bar = ""

    def advance(count: int, total: int) -> None:
        nonlocal bar
        bar = f" [{'#' * (_BAR * count // max(total, 1)):{_BAR}}] {count}/{total}"

    if not _shows_progress():
        yield advance
        return
    start, done = time.monotonic(), threading.Event()
    label = _plain(activity, sys.stderr)[: _STATUS_WIDTH - 12]

    def tick() -> None:
        shown = False
        while not done.wait(0.25 if shown else _PATIENCE):
            shown = True
            status = f"\r{label}...{bar} {time.monotonic() - start:.0f} s"
            print(status, end="", file=sys.stderr, flush=True)
        print(_ERASE * shown, end="", file=sys.stderr, flush=True)

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield advance
    finally:
        done.set()
        ticker.join()


def _shows_progress() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def _console() -> "rich.console.Console | None":
    if not sys.stdout.isatty():
        return None
    try:
        from rich.console import Console
    except ImportError:
        return None
    return Console(color_system=None if os.environ.get("NO_COLOR") else "auto")


def _rich_text(*parts: Cell) -> "rich.text.Text":
    from rich.text import Text

    return Text.assemble(
        *((_plain(part, sys.stdout), getattr(part, "style", "")) for part in parts)
    )


def _plain(cell: Cell, stream: TextIO) -> str:
    text = printable(cell if isinstance(cell, str) else cell.text)
    if text.isascii():
        return text
    encoding = stream.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _as_json(value: object) -> object:
    if attrs.has(kind := type(value)):
        fields = [field.name for field in attrs.fields(kind) if not field.name.startswith("_")]
        return {name: getattr(value, name) for name in fields}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):
        return sorted(value)
    if isinstance(value, Fraction):
        return float(value)
    raise TypeError(f"{value!r} has no form in JSON")
