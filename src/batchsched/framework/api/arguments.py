"""From a configuration's `arguments` to the fields of a plugin or action."""

import re
import typing
from collections.abc import Mapping
from typing import Any, TypeVar

import attrs

from batchsched.errors import ConfigError, InputError, suggestion
from batchsched.model.checked import conform

T = TypeVar("T")

_KEY = "batchsched.argument"
_BOOLEANS = dict.fromkeys(("1", "t", "true"), True) | dict.fromkeys(("0", "f", "false"), False)
_LIST = re.compile(r"[^,\s]+")


def argument(key: str, default: T, **options: Any) -> T:
    """A field that configurations set as `key`. Other `options` go to `attrs.field`.

    A `key` that ends in a dot gathers all arguments that start with it into a mapping.
    """
    field: T = attrs.field(default=default, metadata={_KEY: key}, **options)
    return field


def keys_of(cls: type) -> dict[str, str]:
    """The field that each argument sets."""
    fields = attrs.fields(cls) if attrs.has(cls) else ()
    return {field.metadata.get(_KEY, field.alias): field.alias for field in fields if field.init}


def build(cls: type[T], name: str, subject: str, arguments: Mapping[Any, Any]) -> T:
    keys = keys_of(cls)
    hints = _hints(cls) if arguments else {}
    values: dict[str, Any] = {}
    for key, value in arguments.items():
        key = str(key)
        spellings = (key, key.removeprefix(f"{name}."))
        exact = next((keys[it] for it in spellings if it in keys and not it.endswith(".")), None)
        family = next((it for it in keys if it.endswith(".") and key.startswith(it)), None)
        try:
            if exact is not None:
                values[exact] = coerce(value, hints.get(exact, Any))
            elif family is not None:
                hint = (Any, *typing.get_args(hints.get(keys[family])))[-1]
                values.setdefault(keys[family], {})[key.removeprefix(family)] = coerce(value, hint)
            else:
                advice = suggestion(key, keys) if keys else "; it takes none"
                raise InputError(f"unknown argument{advice}")
        except InputError as error:
            field = f"{key}.{error.field}" if error.field else key
            raise ConfigError(error.problem, subject=subject, field=field) from None
    try:
        return cls(**{field: conform(it, hints.get(field, Any)) for field, it in values.items()})
    except InputError as error:
        raise ConfigError(error.problem, subject=subject, field=error.field) from None
    except (TypeError, ValueError) as error:
        raise ConfigError(str((*error.args, error)[0]), subject=subject) from None


def coerce(value: object, hint: Any) -> Any:
    """As `conform`, with Volcano's habits: quoted booleans, and lists joined by commas."""
    if isinstance(value, str):
        if bool in (hint, *typing.get_args(hint)) and value.lower() in _BOOLEANS:
            return _BOOLEANS[value.lower()]
        if typing.get_origin(hint) is typing.get_origin(typing.Sequence[str]):
            value = _LIST.findall(value)
    return conform(value, hint)


def _hints(cls: type) -> dict[str, Any]:
    try:
        return typing.get_type_hints(cls)
    except NameError:
        return {}  # annotations that only a type checker can resolve: the validators decide
