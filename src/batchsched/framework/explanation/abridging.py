"""Texts hold their lists of names whole. They are cut short only when shown to a person."""

import re
from collections.abc import Sequence

_NAMES_SHOWN = 4
_LINES_SHOWN = 10
_NAME = r"(?!and )(?:(?:job|Pod|Node|PodGroup) )?[\w./:-]*\w(?: (?:on|to) [\w.-]*\w)?"
_LONG_LIST = re.compile(rf"(?<![\w./:-]){_NAME}(?:, {_NAME}){{{_NAMES_SHOWN + 2},}}")


def abridged(text: str) -> str:
    def shortened(match: re.Match[str]) -> str:
        names = match[0].split(", ")
        return f"{', '.join(names[:_NAMES_SHOWN])} and {len(names) - _NAMES_SHOWN:,} more"

    return _LONG_LIST.sub(shortened, text)


def abridged_lines(lines: Sequence[str]) -> list[str]:
    shown = lines if len(lines) <= _LINES_SHOWN + 1 else lines[:_LINES_SHOWN]
    hidden = len(lines) - len(shown)
    return [*map(abridged, shown), *[f"... and {hidden:,} more"] * bool(hidden)]
