"""Times as Kubernetes writes them."""

import functools
from datetime import UTC, date, datetime

from batchsched.errors import InputError

_WRITTEN = str | date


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
