"""Tables as spreadsheets save them: any common separator, title rows, local number formats."""

import contextlib
import csv
import functools
import io
import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

import attrs

from batchsched.errors import InputError
from batchsched.formats.traces import dates
from batchsched.model.quantity import to_units

_SEPARATORS = ",;\t|"
_DATE_COLUMNS = ("submit", "start", "end")
_SPREADSHEET_DAYS = range(36_500, 55_000)  # the years 2000 to 2050
_TITLE_ROWS = 50
_MISSING = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null", "none"})
_TOTALS = frozenset({"total", "totals", "grand total", "subtotal"})
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_DECIMAL = re.compile(r"[+-]?\d+([.,])\d+")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,'’\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")  # noqa: RUF001
_CLOCK = re.compile(r"(?:(\d{1,6})-)?(\d{1,9}):([0-5]\d):([0-5]\d(?:\.\d+)?)")


@attrs.frozen
class Layout:
    """The columns of one kind of table. Headings match whatever their case, spaces and dashes.

    Attributes:
        aliases: Other headings that are taken for a column.
        fallbacks: Headings that are taken for a column only if it has no other.
        any_of: The header has a column from each of these lists, though its cells may be empty.
        none_of: The header has none of these.
    """

    required: Sequence[str]
    optional: Sequence[str] = ()
    aliases: Mapping[str, str] = attrs.field(factory=dict)
    fallbacks: Mapping[str, str] = attrs.field(factory=dict)
    any_of: Sequence[Sequence[str]] = ()
    none_of: Sequence[str] = ()

    def column(self, heading: str) -> str | None:
        return self._columns.get(_bare(heading))

    def columns(self, header: Sequence[str]) -> dict[str, int]:
        """The position of each column that the header has."""
        positions = {_bare(heading): index for index, heading in enumerate(header)}
        found = {name: i for i, heading in enumerate(header) if (name := self.column(heading))}
        for heading, name in self.fallbacks.items():
            if _bare(heading) in positions:
                found.setdefault(name, positions[_bare(heading)])
        return found

    def missing(self, found: Collection[str]) -> list[str]:
        groups = [*([name] for name in self.required), *self.any_of]
        return [" or ".join(group) for group in groups if not any(name in found for name in group)]

    @functools.cached_property
    def _columns(self) -> dict[str, str]:
        names = {name: name for name in (*self.required, *self.optional)} | dict(self.aliases)
        return {_bare(heading): name for heading, name in names.items()}


def are_day_numbers(times: Sequence[float]) -> bool:
    """Whether these look like dates that a spreadsheet saved as its own count of days."""
    return any(time % 1 for time in times) and all(int(time) in _SPREADSHEET_DAYS for time in times)


def _bare(heading: str) -> str:
    return re.sub(r"[\s_-]+", "", heading).lower()


class Table:
    """The rows below the first line that has all the required columns of one of `layouts`."""

    def __init__(self, text: str, source: str, layouts: Sequence[Layout]):
        self.source = source
        self._text = text
        self.layout, self._separator, self._header_line, self._header = self._find_header(layouts)
        self.columns = self.layout.columns(self._header)
        self.dropped: Counter[str] = Counter()
        for index, heading in enumerate(self._header):
            if (column := self.layout.column(heading)) and self.columns[column] != index:
                other = self._header[self.columns[column]]
                raise self.error(self._header_line, f"{heading!r} and {other!r} are one column")

    def __iter__(self) -> Iterator["Row"]:
        for line, cells in self._records(self._separator):
            if line <= self._header_line or not any(cells):
                continue
            if cells == self._header:
                self.dropped["a repeated header"] += 1
            elif cells[0].startswith("#") and not any(cells[1:]):
                self.dropped["a comment"] += 1
            elif cells[0].lower().rstrip(":") in _TOTALS:
                self.dropped["a row of totals"] += 1
            elif any(cells[len(self._header) :]):
                raise self.error(line, f"{len(cells)} values for {len(self._header)} columns")
            else:
                yield Row(self, line, cells)

    def submit_times(self, rows: Sequence["Row"]) -> list[float]:
        """Seconds as they are, or dates as seconds from the earliest."""
        times = [row.date("submit") for row in rows]
        for row, time in zip(rows, times, strict=True):
            if (time is None) != (times[0] is None):
                raise row.error("submit", "mixes dates with seconds")
        origin = min((time for time in times if time is not None), default=0)
        return [
            (row.seconds("submit") or 0) if time is None else time - origin
            for row, time in zip(rows, times, strict=True)
        ]

    def refuse_day_numbers(self, rows: Sequence["Row"], times: Sequence[float]) -> None:
        if are_day_numbers(times):
            problem = "looks like a spreadsheet's day number; save the column as dates"
            raise rows[0].error("submit", problem)

    def error(self, line: int, problem: str, column: str = "") -> InputError:
        return InputError(problem, source=self.source, subject=f"line {line}", field=column)

    @property
    def notes(self) -> list[str]:
        read = set(self.columns.values())
        ignored = ", ".join(repr(h) for i, h in enumerate(self._header) if h and i not in read)
        return [f"{self.source}: ignored the columns {ignored}"] if ignored else []

    @functools.cached_property
    def decimal_mark(self) -> str | None:
        """The mark that this file's unambiguous numbers use, if they agree."""
        marks = {
            match[1]
            for _, cells in self._records(self._separator)
            for cell in cells
            if (match := _DECIMAL.fullmatch(cell)) and not _AMBIGUOUS.fullmatch(cell)
        }
        return marks.pop() if len(marks) == 1 else None

    @functools.cached_property
    def date_orders(self) -> frozenset[str]:
        """The orders of day, month and year that all the file's dates allow."""
        orders = dates.ORDERS
        columns = [(name, self.columns[name]) for name in _DATE_COLUMNS if name in self.columns]
        for line, cells in self._records(self._separator):
            for name, index in columns if line > self._header_line else ():
                text = cells[index] if index < len(cells) else ""
                with Row(self, line, cells).blamed(name):
                    found = dates.readings(text)
                    if dates.is_evident(text):
                        continue
                    if found and not (orders := orders.intersection(found)):
                        raise dates.unreadable(text, ": the dates above it have another order")
        return orders

    def plain_number(self, text: str) -> str:
        """Respell a number as Python reads it. Any other text comes back unchanged."""
        if match := _AMBIGUOUS.fullmatch(text):
            mark = match[1]
            if mark == "." and self._separator != ";" and self.decimal_mark != ",":
                return text
            if self.decimal_mark is None:
                whole, fraction = text.replace(mark, ""), text.replace(mark, ".") + "0"
                raise InputError(f"{text!r} can be read in two ways; write {whole} or {fraction}")
            return text.replace(mark, "." if mark == self.decimal_mark else "")
        if match := _GROUPED.fullmatch(text):
            return text.replace(match[1], "").replace(",", ".")
        return text.replace(",", ".") if _DECIMAL.fullmatch(text) else text

    def _records(self, separator: str, *, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
        lines = io.StringIO(self._text, newline=None)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        line = 1
        try:
            for cells in reader:
                # An unclosed quote swallows the rows after it, which must not vanish unseen.
                if strict and any("\n" in c and c.count(separator) > 1 for c in cells):
                    raise self.error(line, "a quoted value runs over several rows; close its quote")
                yield line, [cell.strip() for cell in cells]
                line = reader.line_num + 1
        except csv.Error as error:
            if strict:
                raise self.error(line, f"not a table: {error}") from None

    def _find_header(self, layouts: Sequence[Layout]) -> tuple[Layout, str, int, list[str]]:
        nearest: tuple[int, list[str]] = (0, [])
        for separator in _SEPARATORS:
            for line, cells in itertools.islice(
                self._records(separator, strict=False), _TITLE_ROWS
            ):
                for layout in layouts:
                    found = layout.columns(cells)
                    if any(name in found for name in layout.none_of):
                        continue
                    missing = layout.missing(found)
                    if not missing:
                        return layout, separator, line, cells
                    nearest = max(nearest, (len(found), missing), key=lambda near: near[0])
        if nearest[0] > 1:
            raise InputError(f"the header lacks {', '.join(nearest[1])}", source=self.source)
        wanted = ", nor ".join(f"({', '.join(layout.required)})" for layout in layouts[:2])
        raise InputError(f"no header row has the columns {wanted}", source=self.source)


@attrs.frozen
class Row:
    """One row. Each reader returns None for an empty cell, unless its column is required."""

    table: Table
    line: int
    cells: Sequence[str]

    def error(self, column: str, problem: str) -> InputError:
        return self.table.error(self.line, problem, column)

    @contextlib.contextmanager
    def blamed(self, column: str = "") -> Iterator[None]:
        """Give this line's number to the errors raised inside."""
        try:
            yield
        except InputError as error:
            raise self.error(column or error.field, error.problem) from None

    def text(self, column: str) -> str:
        index = self.table.columns.get(column, len(self.cells))
        text = self.cells[index] if index < len(self.cells) else ""
        if not text and column in self.table.layout.required:
            raise self.error(column, "is empty")
        return text

    def names(self, column: str) -> list[str]:
        return [name.strip() for name in self._given(column).split("|") if name.strip()]

    def number(self, column: str, *, signed: bool = False) -> float | None:
        text = self._given(column)
        if not text:
            return None
        plain = self._plain(column, text)
        if not _PLAIN.fullmatch(plain) or not abs(value := float(plain)) < 1e18:
            raise self.error(column, f"expected a number, got {text!r:.60}")
        if value < 0 and not signed:
            raise self.error(column, f"must not be negative, got {text}")
        return int(value) if value.is_integer() else value

    def count(self, column: str, *, signed: bool = False) -> int | None:
        value = self.number(column, signed=signed)
        if value is not None and value != math.floor(value):
            raise self.error(column, f"expected a whole number, got {self.text(column)!r}")
        return None if value is None else int(value)

    def units(self, resource: str) -> dict[str, int]:
        """The quantity in the column named after `resource`, as a mapping to merge."""
        text = self._given(resource)
        if not text:
            return {}
        number, unit = re.fullmatch(r"(.*?)\s*([A-Za-z]*)", text, re.DOTALL).groups()  # type: ignore[union-attr]
        plain = self._plain(resource, number)
        with self.blamed(resource):
            units = to_units(resource, plain + unit)
        if units < 0:
            raise self.error(resource, f"must not be negative, got {text}")
        return {resource: units}

    def seconds(self, column: str) -> float | None:
        """A length of time: seconds, or `[days-]hours:minutes:seconds`."""
        text = self.text(column)
        if ":" not in text:
            return self.number(column)
        if not (match := _CLOCK.fullmatch(text)):
            raise self.error(column, f"expected seconds or [days-]HH:MM:SS, got {text!r:.60}")
        days, hours, minutes, seconds = (float(part or 0) for part in match.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds

    def date(self, column: str) -> float | None:
        """Seconds since 1970 if the cell holds a date, which is in UTC unless it says otherwise."""
        text = self.text(column)
        with self.blamed(column):
            found = None if text.isdecimal() else dates.readings(text)
        if found is None:
            return None
        orders = found.keys() if dates.is_evident(text) else self.table.date_orders & found.keys()
        times = {found[order] for order in orders}
        if len(times) != 1:
            why = ": no date in the file shows which part is the day" * bool(times)
            raise self.error(column, dates.unreadable(text, why).problem)
        return times.pop()

    def time(self, column: str) -> float | None:
        """A moment, as a date or in seconds."""
        if not self._given(column) or self.text(column).lower() == "unknown":
            return None
        date = self.date(column)
        return self.seconds(column) if date is None else date

    def _given(self, column: str) -> str:
        text = self.text(column)
        optional = column not in self.table.layout.required
        return "" if optional and text.lower() in _MISSING else text

    def _plain(self, column: str, text: str) -> str:
        if text.isdecimal():
            return text
        with self.blamed(column):
            return self.table.plain_number(text)
