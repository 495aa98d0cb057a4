"""Choosing nodes and tasks by their labels."""

import enum
import re
from collections.abc import Mapping, Sequence

import attrs

from batchsched.model.checked import Checked
from batchsched.model.frozen import EMPTY

NODE_NAME = "metadata.name"
"""As a label key, stands for the node's own name."""

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


class Operator(enum.StrEnum):
    """How a `Requirement` compares a label with its values."""

    IN = "In"
    NOT_IN = "NotIn"
    EXISTS = "Exists"
    DOES_NOT_EXIST = "DoesNotExist"
    GT = "Gt"
    LT = "Lt"


@attrs.frozen(repr=False)
class Requirement(Checked):
    """A test of one label: `Requirement("zone", Operator.IN, ["east", "west"])`."""

    key: str
    operator: Operator
    values: Sequence[str] = ()

    def _validate(self) -> None:
        numeric = len(self.values) == 1 and _INTEGER.fullmatch(self.values[0])
        if self.operator in (Operator.GT, Operator.LT) and not numeric:
            raise self._error("values", f"{self.operator} needs one integer, got {self.values}")

    def accepts(self, value: str | None) -> bool:
        """Whether a label of this value passes. None stands for a missing label."""
        match self.operator:
            case Operator.IN:
                return value in self.values
            case Operator.NOT_IN:
                return value not in self.values
            case Operator.EXISTS:
                return value is not None
            case Operator.DOES_NOT_EXIST:
                return value is None
        if value is None or not _INTEGER.fullmatch(value):
            return False
        difference = int(value) - int(self.values[0])
        return difference > 0 if self.operator is Operator.GT else difference < 0

    def __str__(self) -> str:
        return f"{self.key} {self.operator} {','.join(self.values)}".rstrip()


@attrs.frozen(repr=False)
class Selector(Checked):
    """Matches whatever has all of `labels` and passes all `requirements`; if empty, everything.

    Wherever a Selector is expected, a plain dict of labels will do.
    """

    labels: Mapping[str, str] = EMPTY
    requirements: Sequence[Requirement] = attrs.field(default=(), kw_only=True)

    @classmethod
    def _from_mapping(cls, labels: Mapping[str, str]) -> "Selector":
        return cls(labels)

    def matches(self, labels: Mapping[str, str]) -> bool:
        """Whether something with these labels is selected."""
        return self.labels.items() <= labels.items() and all(
            requirement.accepts(labels.get(requirement.key)) for requirement in self.requirements
        )

    def __str__(self) -> str:
        parts = [f"{key}={value}" for key, value in sorted(self.labels.items())]
        return ", ".join([*parts, *map(str, self.requirements)]) or "anything"
