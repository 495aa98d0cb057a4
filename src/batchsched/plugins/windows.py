"""The daily windows of the tdm plugin's zones."""

import re
from collections.abc import Mapping

from batchsched.errors import ConfigError

_DAY = 24 * 3600
_TIME = r"\s*([01]?[0-9]|2[0-3]):([0-5][0-9])\s*"
_WINDOW = re.compile(f"{_TIME}-{_TIME}")
_OFFSET = re.compile(f"([+-]){_TIME}")


class Timetable:
    """Times are seconds since 1970, or since any other midnight in UTC."""

    def __init__(self, zones: Mapping[str, str], utc_offset: str):
        offset = _OFFSET.fullmatch(str(utc_offset))
        if offset is None:
            problem = f"expected an offset such as '+08:00', got {utc_offset!r:.60}"
            raise ConfigError(problem, field="tdm.utc-offset")
        self._offset = _seconds(offset[2], offset[3]) * (-1 if offset[1] == "-" else 1)
        self._windows = {
            zone: [_window(zone, part) for part in str(text).split(",")]
            for zone, text in zones.items()
        }

    def is_open(self, zone: str, time: float) -> bool:
        of_day = (time + self._offset) % _DAY
        return any([start <= of_day < end for start, end in self._windows[zone]])

    def next_change(self, zone: str, time: float) -> float | None:
        """When the zone next opens or closes, if it ever does."""
        midnight = (time + self._offset) // _DAY * _DAY - self._offset
        edges = [edge for window in self._windows[zone] for edge in window]
        times = sorted(midnight + day + edge for day in (0, _DAY) for edge in edges)
        now = self.is_open(zone, time)
        return next((it for it in times if it > time and self.is_open(zone, it) != now), None)


def _window(zone: str, text: str) -> tuple[int, int]:
    """As in Volcano, it includes the second that it ends on, and never runs past midnight."""
    match = _WINDOW.fullmatch(text)
    if match is None:
        problem = f"expected a window such as '10:00-21:00', got {text!r:.60}"
        raise ConfigError(problem, field=f"tdm.revocable-zone.{zone}")
    start, end = _seconds(match[1], match[2]), _seconds(match[3], match[4])
    return start, end + 1 if end > start else _DAY


def _seconds(hours: str, minutes: str) -> int:
    return 3600 * int(hours) + 60 * int(minutes)
