"""Arguments that are a mapping of further arguments."""

import functools
import typing
from collections.abc import Callable, Mapping
from typing import Any, Self

import attrs

from batchsched.errors import InputError
from batchsched.framework import conform, suggestion

_KEY = "key"
_annotations: Callable[[type], Mapping[str, Any]] = functools.cache(typing.get_type_hints)


def setting(key: str, default: Any) -> Any:
    """A field that is spelt `key` in a configuration."""
    return attrs.field(default=default, metadata={_KEY: key})


class Settings:
    """A base for frozen attrs classes that a configuration gives as a mapping."""

    __slots__ = ()

    @classmethod
    def from_mapping(cls, content: Mapping[str, Any]) -> Self:
        fields = attrs.fields(cls)  # type: ignore[arg-type]
        names = {field.metadata.get(_KEY, field.name): field.name for field in fields}
        for key in content:
            if key not in names:
                raise InputError(f"unknown argument{suggestion(key, names)}", field=str(key))
        return cls(**{names[key]: value for key, value in content.items()})

    def __attrs_post_init__(self) -> None:
        for name, hint in _annotations(type(self)).items():
            try:
                object.__setattr__(self, name, conform(getattr(self, name), hint))
            except InputError as error:
                field = f"{name}[{error.field}]" if error.field else name
                raise self._error(field, error.problem) from None
        self._validate()

    def _validate(self) -> None:
        """Check what the annotations cannot say."""

    def _error(self, field: str, problem: str) -> InputError:
        return InputError(problem, subject=type(self).__name__, field=field)

    def _at_least(self, lowest: int, *fields: str) -> None:
        for field in fields:
            if (value := getattr(self, field)) < lowest:
                raise self._error(field, f"must be at least {lowest}, got {value}")
