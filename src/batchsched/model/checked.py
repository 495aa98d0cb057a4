"""Validation of attrs values by their annotations, with errors that name object and field."""

import enum
import functools
import numbers
import operator
import types
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import attrs

from batchsched.errors import InputError, suggestion
from batchsched.model.frozen import FrozenMap
from batchsched.model.growing import Growing
from batchsched.model.resource_list import Resource

_LARGEST = 1e300
_WORDS = {str: "text", int: "a whole number", float: "a finite number", bool: "true or false"}


class Checked(Growing):
    """A base for frozen attrs classes: checks and freezes each field, then calls `_validate`.

    A `Mapping` becomes read-only, a `Sequence` a tuple, a dict a `Resource`, a string an enum.
    """

    __slots__ = ()

    def __attrs_post_init__(self) -> None:
        cls: type = type(self)
        schema = _schema(cls)
        values = schema.read(self)
        kinds = tuple(map(type, values))
        to_recheck = schema.to_recheck.get(kinds)
        if to_recheck is None:
            self._conform(schema, values, range(len(values)))
            if kinds == tuple(map(type, schema.read(self))):
                schema.to_recheck[kinds] = [
                    i for i, kind in enumerate(kinds) if _content_matters(kind, schema.fields[i][1])
                ]
        else:
            # Values of these types have passed before: only their contents can be wrong.
            for i in to_recheck:
                value = values[i]
                if not value:
                    continue
                if type(value) is float or type(value) is int:
                    if not abs(value) < _LARGEST:
                        self._conform(schema, values, (i,))
                elif (i, id(value)) not in schema.passed:
                    self._conform(schema, values, (i,))
                    schema.remember(i, getattr(self, schema.fields[i][0]))
        self._validate()

    def _conform(self, schema: "_Schema", values: Sequence[object], indexes: Iterable[int]) -> None:
        for i in indexes:
            name, hint = schema.fields[i]
            try:
                object.__setattr__(self, name, conform(values[i], hint))
            except InputError as error:
                field = f"{name}[{error.field}]" if error.field else name
                raise self._error(field, error.problem) from None

    def _validate(self) -> None:
        """Check what the annotations cannot say."""

    def _error(self, field: str, problem: str) -> InputError:
        name = getattr(self, "name", None)
        subject = type(self).__name__ + ("" if name is None else f" {name!r}")
        return InputError(problem, subject=subject, field=field)

    def _at_least(self, lowest: int, *fields: str) -> None:
        for field in fields:
            value = getattr(self, field)
            if value is not None and value < lowest:
                raise self._error(field, f"must be at least {lowest}, got {value}")

    def _not_negative(self, field: str, amounts: Resource | None) -> None:
        if amounts is not None:
            for name, units in amounts.units.items():
                if units < 0:
                    problem = f"must not be negative, got {amounts[name]}"
                    raise self._error(f"{field}[{name}]", problem)

    def __repr__(self) -> str:
        shown = []
        for field in attrs.fields(type(self)):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            if repr(value) != repr(field.default):
                shown.append(f"{field.name}={value!r}" if field.kw_only else repr(value))
        return f"{type(self).__name__}({', '.join(shown)})"


@attrs.frozen
class _Schema:
    fields: list[tuple[str, Any]]
    read: Callable[[object], tuple[object, ...]]
    to_recheck: dict[tuple[type, ...], list[int]] = attrs.Factory(dict)
    passed: dict[tuple[int, int], object] = attrs.Factory(dict)

    def remember(self, index: int, items: object) -> None:
        """Many values share one tuple or map. Holding on to it keeps its id from being reused."""
        if len(self.passed) >= 1024:
            self.passed.clear()
        self.passed[index, id(items)] = items


def _content_matters(kind: type, hint: Any) -> bool:
    """Whether one value of the type `kind` can suit the annotation `hint` and another not."""
    if kind is int:  # it may be too large to stand for a float
        return hint is float or float in typing.get_args(hint)
    return kind in (float, tuple, FrozenMap)


@functools.cache
def _schema(cls: type) -> _Schema:
    hints = typing.get_type_hints(cls)
    names = [field.name for field in attrs.fields(cls)]
    read = (
        operator.attrgetter(*names) if len(names) > 1 else lambda value: (getattr(value, names[0]),)
    )
    return _Schema([(name, hints[name]) for name in names], read)


def conform(value: object, hint: Any) -> Any:
    """Return `value` as an immutable instance of the annotation `hint`, or raise InputError.

    A mapping becomes an instance of a class by the class's `from_mapping`, if it has one.
    """
    if hint is Any or (type(value) is hint and hint is not float):
        return value
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return _conform_union(value, arguments)
    if origin is Mapping:
        if not isinstance(value, Mapping):
            raise _mismatch("a mapping", value)
        if type(value) is FrozenMap and _holds_only(value, *arguments):
            return value
        table = FrozenMap(_conform_item(key, item, arguments) for key, item in value.items())
        return (
            value if type(value) is FrozenMap and _same(value.values(), table.values()) else table
        )
    if origin is Sequence:
        if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
            raise _mismatch("a list", value)
        items = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
        listed = tuple(conform(item, arguments[0]) for item in items)
        return value if type(value) is tuple and _same(value, listed) else listed
    if origin is not None:
        return value
    return _conform_scalar(value, hint)


def _holds_only(table: Mapping[Any, Any], key_type: Any, item_type: Any) -> bool:
    """The quick test for labels and the like. A float needs a look at its value too."""
    keys, items = {*map(type, table)}, {*map(type, table.values())}
    return keys <= {key_type} and items <= {item_type} and float not in items


def _same(old: Iterable[object], new: Iterable[object]) -> bool:
    """What needed no change is kept, so that values can share it."""
    return all(map(operator.is_, old, new))


def _conform_union(value: object, options: Sequence[Any]) -> Any:
    if type(value) in options and type(value) is not float:
        return value
    problems = []
    for option in options:
        if option is not type(None):
            try:
                return conform(value, option)
            except InputError as error:
                problems.append(error)
    if len(problems) == 1:
        raise problems[0]
    raise _mismatch(" or ".join(_describe(option) for option in options), value)


def _conform_item(key: object, item: object, hints: Sequence[Any]) -> tuple[Any, Any]:
    try:
        return conform(key, hints[0]), conform(item, hints[1])
    except InputError as error:
        raise InputError(error.problem, field=str(key)) from None


def _conform_scalar(value: object, hint: Any) -> Any:
    if not isinstance(value, bool):
        number: Any = value
        if hint is int and isinstance(value, numbers.Integral):
            return int(value)
        if hint is float and isinstance(value, numbers.Real) and abs(number) < _LARGEST:
            return number if type(number) is int else float(number)
    if hint is str and isinstance(value, str):
        return str(value)
    if hint not in _WORDS and isinstance(value, hint):
        return value
    if issubclass(hint, enum.Enum):
        try:
            return hint(value)
        except ValueError:
            known = [str(member.value) for member in hint]
            raise InputError(f"unknown value {value!r:.60}{suggestion(value, known)}") from None
    if isinstance(value, Mapping) and (hint is Resource or hasattr(hint, "_from_mapping")):
        return getattr(hint, "_from_mapping", hint)(value)
    if isinstance(value, Mapping) and hasattr(hint, "from_mapping"):
        return hint.from_mapping(value)
    raise _mismatch(_describe(hint), value)


def _describe(hint: Any) -> str:
    return _WORDS.get(hint) or str(getattr(hint, "__name__", hint))


def _mismatch(expected: str, value: object) -> InputError:
    return InputError(f"expected {expected}, got {value!r:.60}")
