"""Dates as spreadsheets save them.

`12/03/2026` has two readings and `13/03/2026` has one. A file writes all its dates in one way, so
each date rules out the orders of day, month and year that cannot be its own. If the orders that are
left still disagree about a date, it is refused.
"""

import functools
import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, time

from batchsched.errors import InputError

ORDERS = frozenset({"ymd", "dmy", "mdy"})

_MONTHS = "january february march april may june july august september october november december"
_DATE = re.compile(
    r"(?:[A-Za-z]{3,9},? )??"  # a weekday
    r"(?P<day>(\d{1,4}|[A-Za-z]{3,9})[-/. ] ?(\d{1,2}|[A-Za-z]{3,9})[-/., ] ?(\d{1,4}))"
    r"(?:,?[T ]+(?P<time>\d.*))?",
    re.ASCII,
)
_TIME = re.compile(r"(\d{1,2})(.*?)\s*(?:([AP])M|UTC)?", re.IGNORECASE)


def readings(text: str) -> Mapping[str, float] | None:
    """Seconds since 1970 under each order that makes it a date. None if it looks like none.

    It is in UTC unless it says otherwise.
    """
    match = _DATE.fullmatch(text)
    if match is None:
        return None
    try:
        clock = _time_of_day(match["time"] or "0:00")
    except ValueError:
        raise unreadable(text) from None
    return {
        order: datetime.combine(day, clock, clock.tzinfo or UTC).timestamp()
        for order, day in _days(match["day"]).items()
    }


def is_evident(text: str) -> bool:
    """A full year that comes first, or a month by name, needs no help from other dates."""
    return bool(re.match(r"\d{4}|\d{0,2}\W?[A-Za-z]{3}", text))


def unreadable(text: str, why: str = "") -> InputError:
    return InputError(f"write {text!r:.60} as YYYY-MM-DD HH:MM:SS{why}")


def _time_of_day(text: str) -> time:
    match = _TIME.fullmatch(text)
    if match is None or (match[3] and not 1 <= int(match[1]) <= 12):
        raise ValueError(text)
    hour = int(match[1]) % 12 + 12 * (match[3] in "Pp") if match[3] else int(match[1])
    return time.fromisoformat(f"{hour:02}{match[2]}")


@functools.lru_cache(maxsize=4096)
def _days(text: str) -> dict[str, date]:
    parts, days = re.findall(r"\w+", text), {}
    for order in ORDERS:
        year, month, day = (parts[order.index(part)] for part in "ymd")
        if month.isalpha():
            named = [
                i for i, name in enumerate(_MONTHS.split(), 1) if name.startswith(month.lower())
            ]
            month = str(named[0]) if named else ""
        # A short year comes first only in the style of ISO dates.
        short = len(year) == 2 and (order != "ymd" or bool(re.fullmatch(r"[\d/-]+", text)))
        if (year + day).isdecimal() and month and (short or len(year) == 4) and len(day) <= 2:
            try:
                full = datetime.strptime(year, "%y").year if short else int(year)
                days[order] = date(full, int(month), int(day))
            except ValueError:
                continue
    return days
