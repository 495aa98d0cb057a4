"""Arguments that are a mapping of further arguments."""

from collections.abc import Mapping
from typing import Any, Self

import attrs

from batchsched.errors import InputError, suggestion
from batchsched.model.checked import Checked

_KEY = "key"


def setting(key: str, default: Any) -> Any:
    """A field that is spelt `key` in a configuration."""
    return attrs.field(default=default, metadata={_KEY: key})


class Settings(Checked):
    """A base for frozen attrs classes that a configuration gives as a mapping."""

    __slots__ = ()

    @classmethod
    def _from_mapping(cls, content: Mapping[str, Any]) -> Self:
        fields = attrs.fields(cls)  # type: ignore[arg-type]
        names = {field.metadata.get(_KEY, field.name): field.name for field in fields}
        for key in content:
            if key not in names:
                raise InputError(f"unknown argument{suggestion(key, names)}", field=str(key))
        return cls(**{names[key]: value for key, value in content.items()})
