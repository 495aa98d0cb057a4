"""Arguments that are a length of time: a number of seconds, or text such as `1h30m`."""

import functools
import math
from typing import TypeVar

from batchsched.errors import ConfigError
from batchsched.framework import argument, parse_duration

T = TypeVar("T")


def duration_argument(key: str, default: T) -> T:
    """A field for a positive duration, which `seconds` reads. None is allowed as a default."""

    def check(plugin: object, field: object, value: object) -> None:
        readable = isinstance(value, str | int | float) and not isinstance(value, bool)
        if value is not default and not (readable and 0 < seconds(value) < math.inf):
            problem = f"expected a positive duration, such as '1h30m' or 90, got {value!r:.60}"
            raise ConfigError(problem, field=key)

    return argument(key, default, validator=check)


@functools.lru_cache(maxsize=64)
def seconds(duration: float | str) -> float:
    return (parse_duration(duration) or 0) if isinstance(duration, str) else duration
