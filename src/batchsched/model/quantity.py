"""Kubernetes quantities, to and from whole numbers of a resource's smallest unit."""

import functools
import math
import numbers
import re
from decimal import Decimal
from fractions import Fraction

from batchsched.errors import InputError

Quantity = int | float | str | Fraction | Decimal

NATIVE_DOMAIN = "kubernetes.io/"
"""Kubernetes takes fractions of the resources in this domain, as it does of cpu."""

_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
_DECIMAL = {letter: 1000**power for power, letter in enumerate("kMGTPE", 1)}
_SMALL = {letter: Fraction(1, 1000**power) for power, letter in enumerate("mun", 1)}
_SUFFIXES: dict[str, int | Fraction] = {"": 1, **_BINARY, **_DECIMAL, **_SMALL}
_QUANTITY = re.compile(
    r"([+-]?(?:[0-9]{1,100}(?:\.[0-9]{0,100})?|\.[0-9]{1,100}))"
    r"(?:[eE]([+-]?[0-9]{1,2})|\s?([A-Za-z]{0,3}))"
)
_CPU_NAMES = frozenset({"cpu", "requests.cpu", "limits.cpu"})
_BYTE_NAMES = re.compile(r"(?:requests\.|limits\.)?(?:memory|(?:ephemeral-)?storage|hugepages-.*)")


def scale(resource: str) -> int:
    """How many smallest units make one written unit."""
    return 1000 if resource in _CPU_NAMES or NATIVE_DOMAIN in resource else 1


def to_units(resource: str, quantity: object) -> int:
    """Convert to thousandths of a core, bytes or a count. Cores and bytes round up."""
    if type(quantity) is int:
        return quantity * scale(resource)
    if isinstance(quantity, str):
        return _text_to_units(resource, quantity)
    return _round(resource, _exact(quantity), quantity)


def from_units(resource: str, units: int) -> int | float | Fraction:
    """The inverse of `to_units`: an int if whole, else a float wherever that loses nothing."""
    if scale(resource) == 1:
        return units
    if units % 1000 == 0:
        return units // 1000
    return units / 1000 if abs(units) < 10**15 else Fraction(units, 1000)


def format_units(resource: str, units: int) -> str:
    """Write an amount exactly, as people would: `0.5`, `32Gi`, `4`."""
    if scale(resource) > 1:
        whole, thousandths = divmod(abs(units), 1000)
        return f"{'-' * (units < 0)}{whole}.{thousandths:03}".rstrip("0").rstrip(".")
    spellings = [str(units)]
    if units and _BYTE_NAMES.fullmatch(resource):
        sizes = (_BINARY | _DECIMAL).items()
        spellings += [f"{units // size}{suffix}" for suffix, size in sizes if units % size == 0]
    return min(spellings, key=len)


@functools.lru_cache(maxsize=4096)
def _text_to_units(resource: str, text: str) -> int:
    return _round(resource, parse_quantity(text), text)


def parse_quantity(text: str) -> Fraction:
    """The exact value of a Kubernetes quantity."""
    match = _QUANTITY.fullmatch(text.strip())
    if match is None:
        raise InputError(f"{text[:60]!r} is not a quantity, such as 2, '500m' or '16Gi'")
    number, exponent, suffix = match.groups()
    if exponent is not None:
        return Fraction(number) * Fraction(10) ** int(exponent)
    if suffix not in _SUFFIXES:
        raise InputError(f"{text!r} has the unknown unit {suffix!r}{_unit_advice(number, suffix)}")
    return Fraction(number) * _SUFFIXES[suffix]


def _unit_advice(number: str, suffix: str) -> str:
    letter = suffix[0].upper()
    if f"{letter}i" not in _BINARY:
        return ""
    decimal = "k" if letter == "K" else letter
    return f"; write '{number}{letter}i' (powers of 1024) or '{number}{decimal}' (powers of 1000)"


def _exact(quantity: object) -> Fraction:
    if isinstance(quantity, numbers.Rational) and not isinstance(quantity, bool):
        return Fraction(int(quantity.numerator), int(quantity.denominator))
    if isinstance(quantity, Decimal) and (quantity.is_nan() or abs(quantity.adjusted()) > 300):
        raise InputError(f"{quantity!s:.60} is out of range")
    if isinstance(quantity, numbers.Real | Decimal) and not isinstance(quantity, bool):
        if math.isfinite(quantity):
            return Fraction(str(quantity))  # as written: 0.1 is a tenth, not the nearest double
        raise InputError(f"{quantity} is not a finite amount")
    raise InputError(f"expected a number or a quantity such as '16Gi', got {quantity!r:.60}")


def _round(resource: str, amount: Fraction, written: object) -> int:
    if scale(resource) > 1 or _BYTE_NAMES.fullmatch(resource):
        return math.ceil(amount * scale(resource))
    if amount.denominator != 1:
        raise InputError(
            f"{written!r} is not a whole number; ask for part of a device with a CardRequest"
        )
    return int(amount)
