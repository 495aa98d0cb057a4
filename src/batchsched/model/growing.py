"""Values that may gain fields, and still open the pickles that earlier releases wrote."""

from typing import Any

import attrs


class Growing:
    """A base for slotted attrs classes: a field that a pickle lacks gets its default.

    attrs pickles such a class as its fields by name, and leaves unset those that are not there.
    """

    __slots__ = ()

    @classmethod
    def __attrs_init_subclass__(cls) -> None:
        restore = vars(cls).get("__setstate__")
        if restore is None:
            return
        fields = attrs.fields(cls)  # type: ignore[arg-type]
        names = {field.name for field in fields}

        def restore_with_defaults(self: Any, state: Any) -> None:
            restore(self, state)
            if isinstance(state, dict) and not names <= state.keys():
                for field in fields:
                    if field.default is not attrs.NOTHING and not hasattr(self, field.name):
                        object.__setattr__(self, field.name, _default(field, self))

        cls.__setstate__ = restore_with_defaults  # type: ignore[attr-defined]


def _default(field: Any, instance: object) -> object:
    default = field.default
    if isinstance(default, attrs.Factory):  # type: ignore[arg-type]
        default = default.factory(instance) if default.takes_self else default.factory()
    return field.converter(default) if callable(field.converter) else default
