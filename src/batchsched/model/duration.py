"""Durations as Kubernetes writes them."""

import re

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = re.compile(rf"([0-9]{{1,18}}(?:\.[0-9]{{0,18}})?|\.[0-9]{{1,18}})({'|'.join(_SECONDS)})")
_DURATION = re.compile(rf"\+?(?:{_PART.pattern}){{1,9}}")


def parse_duration(text: str) -> float | None:
    """The seconds in a duration such as `1h30m`, or None if it is negative or unreadable."""
    if text == "0":
        return 0
    if not _DURATION.fullmatch(text):
        return None
    return sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(text))
