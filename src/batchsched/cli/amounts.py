"""Amounts for tables, where being short matters more than being exact."""

from collections.abc import Iterable

from batchsched.model.quantity import format_units
from batchsched.model.resource import CPU, MEMORY, SLOTS

_BYTES = ("memory", "ephemeral-storage", "storage", "hugepages-")


def rounded(resource: str, units: int) -> str:
    """Bytes to one decimal of the largest binary unit, and all else exactly."""
    if resource.startswith(_BYTES) and abs(units) < 2**70:
        for power, letter in reversed(list(enumerate("KMGTPE", 1))):
            if abs(units) >= 1024**power:
                return f"{units / 1024**power:.1f}".removesuffix(".0") + f"{letter}i"
    return format_units(resource, units)


def in_order(resources: Iterable[str]) -> list[str]:
    """Accelerators and other extended resources first: they are the scarce ones."""
    names = set(resources) - {SLOTS}
    return sorted(
        names, key=lambda name: (name.startswith(_BYTES), name != MEMORY, name == CPU, name)
    )
