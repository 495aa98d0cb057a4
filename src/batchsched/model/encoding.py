"""Values as plain JSON, and back, with their types intact.

A value becomes an item and a table of entries. An item is null, a boolean, a string, an integer,
a number with a fraction, or `[n]` for entry n. An entry is a list that starts with the name of its
type, and it refers only to earlier entries. Equal frozen values share one entry, so the ten
thousand workers of a job store their constraints once, and share them again when read.

An attrs value is written from its class's field list, so a new field needs no code here. A field
at its default is left out, and one that an entry lacks gets its default. A list of values of one
class is written by columns, which is several times quicker. Reading calls only the constructors of
the classes that the reader was given.
"""

import enum
import math
import sys
import typing
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from operator import attrgetter
from typing import Any

import attrs
import numpy as np

from batchsched import model
from batchsched.errors import InputError
from batchsched.model.frozen import FrozenMap
from batchsched.model.resource_list import Resource

Json = Any
Classes = Mapping[str, type]

_SCALARS = frozenset({type(None), bool, int, str})
_COLLECTIONS: dict[str, type] = {cls.__name__: cls for cls in (tuple, list, set, frozenset)}
_MAPPINGS: dict[str, Callable[[Any], Any]] = {
    "dict": dict,
    "FrozenMap": FrozenMap,
    "Resource": lambda pairs: Resource.from_units(dict(pairs)),
}


def classes_within(*hints: object) -> Classes:
    """The model's attrs classes and enums, and those that these annotations lead to, by name."""
    found: dict[str, type] = {}
    pending = [*hints, *(getattr(model, name) for name in model.__all__)]
    while pending:
        hint = pending.pop()
        pending += typing.get_args(hint)
        if isinstance(hint, type) and hint.__name__ not in found:
            if issubclass(hint, enum.Enum):
                found[hint.__name__] = hint
            elif attrs.has(hint):
                found[hint.__name__] = hint
                pending += _annotations(hint)
    return found


def _annotations(cls: type) -> Iterable[object]:
    try:
        return typing.get_type_hints(cls).values()
    except NameError:  # only a type checker can resolve them
        return ()


class Encoder:
    """Gathers the `entries` of the values that it is given."""

    def __init__(self, classes: Classes):
        self.entries: list[Json] = []
        self._names = {cls: name for name, cls in classes.items()}
        self._by_content: dict[str, int] = {}
        self._by_identity: dict[int, int] = {}
        self._kept: list[object] = []
        """Keeps the ids above from being reused."""

    def item(self, value: object) -> Json:
        """Raises InputError for a value of any other type than the plain ones and its classes."""
        if type(value) in _SCALARS:
            return value
        index = self._by_identity.get(id(value))
        if index is None:
            if isinstance(value, np.generic) and value.dtype.kind in "biufU":
                return self.item(value.item())
            # Other programs write 1.0 as 1, and JSON has no infinity.
            if type(value) is float and math.isfinite(value) and not value.is_integer():
                return value
            entry, index = self._entry(value), len(self.entries)
            if type(value) not in (list, set, dict):
                index = self._by_content.setdefault(repr(entry), index)
            if index == len(self.entries):
                self.entries.append(entry)
            self._by_identity[id(value)] = index
            self._kept.append(value)
        return [index]

    def _items(self, values: Iterable[object]) -> list[Json]:
        return [value if type(value) in _SCALARS else self.item(value) for value in values]

    def _entry(self, value: Any) -> Json:
        cls = type(value)
        if name := self._names.get(cls):
            if isinstance(value, enum.Enum):
                return [name, value.value]
            given = ((field, getattr(value, field.name)) for field in _fields(cls))
            return [name, {f.alias: self.item(v) for f, v in given if not _is_default(f, v)}]
        if cls is list and len(kinds := set(map(type, value))) == 1:
            (kind,) = kinds
            if kind in self._names and attrs.has(kind):
                return ["columns", self._names[kind], len(value), self._columns(kind, value)]
        if cls in (tuple, list):
            return [cls.__name__, self._items(value)]
        if cls in (set, frozenset):
            return [cls.__name__, self._items(sorted(value, key=repr))]
        if cls in (dict, FrozenMap, Resource):
            pairs = value.units if cls is Resource else value
            return [cls.__name__, self._items(pairs), self._items(pairs.values())]
        if cls in (float, Fraction):
            return [cls.__name__, str(value)]
        raise InputError(f"a {cls.__name__} is not a plain value")

    def _columns(self, cls: type, rows: list[object]) -> dict[str, Json]:
        columns = {}
        for field in _fields(cls):
            column = list(map(attrgetter(field.name), rows))
            distinct = dict(zip(map(id, column), column, strict=True)).values()
            if not all(_is_default(field, value) for value in distinct):
                columns[field.alias] = self.item(column)
        return columns


def _fields(cls: type) -> list[Any]:
    return [field for field in attrs.fields(cls) if field.init]


def _is_default(field: Any, value: object) -> bool:
    """Equality is not enough: 0 equals False, and a limit of zero equals no limit."""
    default = field.default
    if value is default:
        return True
    if type(value) is not type(default):
        return False
    if isinstance(value, Resource):
        return not value.units and not field.default.units
    return bool(value == default) and (type(value) in _SCALARS or not value)


class Decoder:
    """Reads all the entries at once. `value` then looks an item up."""

    def __init__(self, entries: Iterable[Json], classes: Classes):
        self._classes = classes
        self._values: list[Any] = []
        for name, *content in entries:
            self._values.append(self._build(name, *content))

    def value(self, item: Json) -> Any:
        return self._values[item[0]] if type(item) is list else item

    def _each(self, items: Iterable[Json]) -> list[Any]:
        values = self._values
        return [values[item[0]] if type(item) is list else item for item in items]

    def _build(self, name: str, first: Json, *rest: Json) -> Any:
        if name in _COLLECTIONS:
            return _COLLECTIONS[name](self._each(first))
        if name in _MAPPINGS:
            return _MAPPINGS[name](zip(self._each(first), self._each(*rest), strict=True))
        if name in ("float", "Fraction"):
            return float(first) if name == "float" else Fraction(first)
        if name == "columns":
            cls, (count, columns) = self._class(first), rest
            rows = zip(*self._each(columns.values()), strict=True) if columns else [()] * count
            # Keywords that are not interned are matched letter by letter, in every call.
            names = [sys.intern(name) for name in columns]
            return [cls(**dict(zip(names, row, strict=True))) for row in rows]
        cls = self._class(name)
        if issubclass(cls, enum.Enum):
            return cls(first)
        return cls(**{field: self.value(item) for field, item in first.items()})

    def _class(self, name: str) -> type:
        if name not in self._classes:
            raise InputError(f"unknown type {name!r:.60}")
        return self._classes[name]
