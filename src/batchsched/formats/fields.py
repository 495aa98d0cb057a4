"""Typed access to a raw object, with errors that name the field."""

import enum
import re
from collections.abc import Collection, Mapping
from datetime import date
from typing import Any, TypeVar

from batchsched.errors import InputError, suggestion
from batchsched.formats.packed import Packed
from batchsched.formats.times import parse_time
from batchsched.model.frozen import EMPTY, FrozenMap

Raw = Mapping[str, Any]
E = TypeVar("E", bound=enum.StrEnum)

INT32 = 2**31 - 1
BOOLEANS = {
    spelling: truth
    for truth, words in ((True, ("true", "yes", "on")), (False, ("false", "no", "off")))
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_WHOLE = re.compile(r"[+-]?[0-9]{1,19}(?:\.0*)?(?:[eE]\+?[0-9]{1,2})?")


def as_integer(value: object) -> int | None:
    """`value` as an integer, if it is one however it was written."""
    if type(value) is int:
        return value
    if not _WHOLE.fullmatch(text := str(value).strip()):
        return None
    digits, _, exponent = text.lower().partition("e")
    return int(int(digits.partition(".")[0]) * 10 ** int(exponent or 0))


def as_text(value: object) -> str | None:
    """What someone meant who left the quotes off; None for a list or a mapping."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str | int | float | date):
        return str(value)
    return "" if value is None else None


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that it cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def describe(value: object) -> str:
    """A short account of a value that was not expected."""
    if isinstance(value, Mapping):
        return "a mapping"
    return "a list" if isinstance(value, list | tuple) else f"{value!r:.60}"


class Fields:
    """A mapping somewhere in an object. A null reads as missing, and so does an empty text."""

    __slots__ = ("path", "raw")

    def __init__(self, raw: object, path: str = ""):
        if type(raw) is not dict:
            if raw is None:
                raw = EMPTY
            elif type(raw) is Packed:
                raw = raw.unpack()
            elif not isinstance(raw, Mapping):
                raise InputError(f"expected a mapping, got {describe(raw)}", field=path)
        self.raw: Raw = raw
        self.path = path

    def has(self, key: str) -> bool:
        return self.raw.get(key) is not None

    def place(self, key: str) -> str:
        return f"{self.path}.{key}" if self.path else key

    def error(self, key: str, problem: str) -> InputError:
        return InputError(problem, field=self.place(key))

    def child(self, key: str) -> "Fields":
        return Fields(self.raw.get(key), f"{self.path}.{key}" if self.path else key)

    def required_child(self, key: str) -> "Fields":
        if not self.has(key):
            raise self.error(key, "is missing")
        return self.child(key)

    def sequence(self, key: str) -> list[Any] | tuple[Any, ...]:
        value = self.raw.get(key)
        if value is None:
            return ()
        if not isinstance(value, list | tuple):
            raise self.error(key, f"expected a list, got {describe(value)}")
        return value

    def children(self, key: str) -> list["Fields"]:
        if key not in self.raw:
            return []
        items = enumerate(self.sequence(key))
        return [Fields(item, f"{self.place(key)}[{i}]") for i, item in items if item is not None]

    def text(self, key: str, default: str = "") -> str:
        value = self.raw.get(key)
        if value is None:
            return default
        if type(value) is str and value.isprintable():
            return value or default
        return self._text(key, value) or default

    def required(self, key: str) -> str:
        if value := self.text(key):
            return value
        raise self.error(key, "is missing")

    def texts(self, key: str) -> tuple[str, ...]:
        return tuple(self._text(f"{key}[{i}]", item) for i, item in enumerate(self.sequence(key)))

    def _text(self, key: str, value: object, *, free: bool = False) -> str:
        text = as_text(value)
        if text is None:
            raise self.error(key, f"expected text, got {describe(value)}")
        if not (free or text.isprintable()):
            raise self.error(key, f"{text!r:.60} holds a control character")
        return text

    def table(self, key: str, *, free: bool = False) -> FrozenMap[str, str]:
        """A mapping of texts. Only `free` values may hold line breaks and control characters."""
        raw = self.raw.get(key)
        if raw is None or raw == {}:
            return EMPTY
        try:
            if "".join(raw).isprintable() and ("".join(raw.values()).isprintable() or free):
                return FrozenMap(raw)
        except (TypeError, AttributeError):  # not all is text
            pass
        table = self.child(key)
        return FrozenMap(
            (self._text(key, name), table._text(str(name), value, free=free))
            for name, value in table.raw.items()
        )

    def integer(self, key: str, default: int = 0, *, low: int = 0, high: int = INT32) -> int:
        value = self.raw.get(key)
        if value is None or value == "":
            return default
        number = as_integer(value)
        if number is None:
            raise self.error(key, f"expected a whole number, got {describe(value)}")
        if not low <= number <= high:
            raise self.error(key, f"must be from {low} to {high}, got {describe(value)}")
        return number

    def flag(self, key: str, default: bool = False) -> bool:
        value = self.raw.get(key)
        if value is None or value == "":
            return default
        if (text := as_text(value)) not in BOOLEANS:
            raise self.error(key, f"expected true or false, got {describe(value)}")
        return BOOLEANS[text]

    def choice(self, key: str, known: Collection[str], default: str = "") -> str:
        value = self.text(key)
        if value and value not in known:
            raise self.error(key, f"unknown value {value!r:.60}{suggestion(value[:60], known)}")
        return value or default

    def member(self, key: str, kind: type[E]) -> E | None:
        value = self.choice(key, [member.value for member in kind])
        return kind(value) if value else None

    def time(self, key: str) -> float | None:
        value = self.raw.get(key)
        if value is None or value == "":
            return None
        try:
            return parse_time(value)
        except InputError as error:
            raise self.error(key, error.problem) from None
