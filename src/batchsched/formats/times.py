"""Times and durations as Kubernetes writes them."""

import functools
import re
from datetime import UTC, date, datetime

from batchsched.errors import InputError

_WRITTEN = str | date
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = re.compile(rf"([0-9]{{1,18}}(?:\.[0-9]{{0,18}})?|\.[0-9]{{1,18}})({'|'.join(_SECONDS)})")
_DURATION = re.compile(rf"\+?(?:{_PART.pattern}){{1,9}}")


def parse_time(text: str | date) -> float:
    """Seconds since 1970 for an RFC 3339 time such as `2026-01-31T09:00:00Z`.

    A time without a zone is in UTC, and a date alone means its midnight.
    """
    if not isinstance(text, _WRITTEN):
        raise InputError(f"expected a time such as '2026-01-31T09:00:00Z', got {text!r:.60}")
    return _parse_time(str(text))


@functools.lru_cache(maxsize=1024)
def _parse_time(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise InputError(f"{text!r:.60} is not a time, such as '2026-01-31T09:00:00Z'") from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def parse_duration(text: str) -> float | None:
    """The seconds in a duration such as `1h30m`, or None if it is negative or unreadable."""
    if text == "0":
        return 0
    if not _DURATION.fullmatch(text):
        return None
    return sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(text))
