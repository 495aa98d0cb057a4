"""Values as the JSON that a person would write for them. The annotations bring the types back."""

import enum
import typing
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from batchsched.errors import InputError
from batchsched.model.checked import conform
from batchsched.model.quantity import format_units
from batchsched.model.resource_list import Resource


def plain(value: Any) -> Any:
    if attrs.has(cls := type(value)):
        return {field.alias: plain(getattr(value, field.name)) for field in attrs.fields(cls)}
    if isinstance(value, Resource):
        return {name: format_units(name, units) for name, units in value.units.items()}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    return value.value if isinstance(value, enum.Enum) else value


def from_plain(value: Any, hint: Any) -> Any:
    if isinstance(hint, type) and attrs.has(hint) and isinstance(value, Mapping):
        hints = typing.get_type_hints(hint)
        fields = {field.alias: hints[field.name] for field in attrs.fields(hint)}
        arguments = {}
        for key, item in value.items():
            try:
                arguments[key] = from_plain(item, fields.get(key, Any))
            except InputError as error:
                raise InputError(error.problem, subject=hint.__name__, field=key) from None
        try:
            return hint(**arguments)
        except TypeError as error:
            raise InputError(str(error), subject=hint.__name__) from None
    if typing.get_origin(hint) is Sequence and isinstance(value, list):
        return tuple(from_plain(item, *typing.get_args(hint)) for item in value)
    return conform(value, hint)
