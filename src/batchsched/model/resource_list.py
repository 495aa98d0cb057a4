"""Exact amounts of named resources."""

from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any

from batchsched.errors import InputError
from batchsched.model.frozen import FrozenMap
from batchsched.model.quantity import Quantity, format_units, from_units, to_units


class Resource(Mapping[str, int | float | Fraction]):
    """Amounts by resource name: `Resource({"cpu": 0.5, "memory": "16Gi", "nvidia.com/gpu": 1})`.

    Amounts are numbers or Kubernetes quantities, and read back as cores, bytes and counts.
    A name that is not listed reads as 0. `+`, `-`, `*` and `|` (the larger of each) are exact;
    `a <= b` holds if it does for every name.
    """

    __slots__ = ("_units",)
    _units: FrozenMap[str, int]

    def __init__(self, amounts: Mapping[str, Quantity] | None = None, /, **more: Quantity):
        if amounts is not None and not isinstance(amounts, Mapping):
            raise InputError(f"expected amounts by resource name, got {amounts!r:.60}")
        units = {}
        for name, quantity in {**(amounts or {}), **more}.items():
            if not name or not isinstance(name, str):
                raise InputError(f"{name!r} is not a resource name")
            try:
                units[name] = to_units(name, quantity)
            except InputError as error:
                raise InputError(error.problem, field=name) from None
        self._units = FrozenMap(units)

    @classmethod
    def from_units(cls, units: Mapping[str, int]) -> "Resource":
        """Build from amounts that are already in `units`."""
        resource = cls.__new__(cls)
        resource._units = FrozenMap(units)
        return resource

    @property
    def units(self) -> Mapping[str, int]:
        """The amounts as integers, as node columns hold them: cpu is in thousandths.

        So is any resource in the domain `kubernetes.io`.
        """
        return self._units

    def __getitem__(self, name: str) -> int | float | Fraction:
        return from_units(name, self._units.get(name, 0))

    def get(self, name: str, default: Any = None) -> Any:
        """The amount of `name` if it is listed, else `default`."""
        return self[name] if name in self._units else default

    def __contains__(self, name: object) -> bool:
        return name in self._units

    def __iter__(self) -> Iterator[str]:
        return iter(self._units)

    def __len__(self) -> int:
        return len(self._units)

    def __bool__(self) -> bool:
        return any(self._units.values())

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Resource):
            return self._units == other._units or self._nonzero() == other._nonzero()
        return dict(self) == other if isinstance(other, dict) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._units if all(self._units.values()) else self._nonzero())

    def __add__(self, other: "Resource") -> "Resource":
        if not isinstance(other, Resource):
            return NotImplemented
        return Resource.from_units({name: a + b for name, a, b in self._paired(other)})

    def __radd__(self, other: int) -> "Resource":
        return self if other == 0 else NotImplemented  # so that sum() works

    def __sub__(self, other: "Resource") -> "Resource":
        if not isinstance(other, Resource):
            return NotImplemented
        return Resource.from_units({name: a - b for name, a, b in self._paired(other)})

    def __or__(self, other: "Resource") -> "Resource":
        if not isinstance(other, Resource):
            return NotImplemented
        return Resource.from_units({name: max(a, b) for name, a, b in self._paired(other)})

    def __mul__(self, times: int) -> "Resource":
        if not isinstance(times, int):
            return NotImplemented
        return Resource.from_units({name: units * times for name, units in self._units.items()})

    __rmul__ = __mul__

    def __le__(self, other: "Resource") -> bool:
        if not isinstance(other, Resource):
            return NotImplemented
        return all(a <= b for _, a, b in self._paired(other))

    def __lt__(self, other: "Resource") -> bool:
        return self <= other and self != other

    def positive(self) -> "Resource":
        """Only the amounts above zero: `(wanted - idle).positive()` is what is lacking."""
        return Resource.from_units({name: n for name, n in self._units.items() if n > 0})

    def __str__(self) -> str:
        listed = (f"{name} {format_units(name, n)}" for name, n in sorted(self._units.items()))
        return ", ".join(listed) or "nothing"

    def __repr__(self) -> str:
        written = {name: format_units(name, units) for name, units in self._units.items()}
        plain = {name: self[name] for name, text in written.items() if text == str(self[name])}
        return f"Resource({written | plain})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Resource.from_units, (dict(self._units),)

    def _nonzero(self) -> FrozenMap[str, int]:
        return FrozenMap((name, units) for name, units in self._units.items() if units)

    def _paired(self, other: "Resource") -> list[tuple[str, int, int]]:
        mine, theirs = self._units, other._units
        return [(name, mine.get(name, 0), theirs.get(name, 0)) for name in {**mine, **theirs}]
