"""Arithmetic that the plugins for fair shares have in common. Amounts are in `Resource.units`."""

from collections.abc import Iterable, Mapping, Sequence

from batchsched.framework import Queue, Refusal, Task, format_units
from batchsched.plugins.names import SLOTS

Units = Mapping[str, int]


def dominant_share(held: Mapping[str, float], whole: Mapping[str, float]) -> float:
    share = 0.0
    for name, amount in held.items():
        if (size := whole.get(name)) and amount / size > share:
            share = amount / size
    return share


def combined(start: Units, parts: Iterable[Units], sign: int = 1) -> dict[str, int]:
    total = dict(start)
    for part in parts:
        for name, amount in part.items():
            total[name] = total.get(name, 0) + sign * amount
    return total


def refusal(what: str, wanted: Units, taken: Units, limit: Mapping[str, int]) -> Refusal | None:
    """Refuse a job whose minimum, on top of what is `taken`, would pass a limit."""
    over = [
        name
        for name, amount in wanted.items()
        if amount and name != SLOTS and name in limit and taken.get(name, 0) + amount > limit[name]
    ]
    if not over:
        return None
    figures = overrun(over, wanted, taken, limit)
    hopeless = any(wanted[name] > limit[name] for name in over)
    return Refusal(f"its minimum resources exceed {what}: {figures}", () if hopeless else over)


def overrun(names: Iterable[str], wanted: Units, taken: Units, limit: Units) -> str:
    return ", ".join(
        f"{name} {format_units(name, wanted[name])} + {format_units(name, taken.get(name, 0))} "
        f"taken > {format_units(name, limit[name])}"
        for name in names
    )


def guarantee_broken(queue: Queue, allocated: Units, victims: Sequence[Task]) -> str | None:
    """Why the queue may not lose these tasks, if it would fall below its guarantee."""
    for name, guaranteed in queue.info.guarantee.units.items():
        lost = sum(task.demand.get(name, 0) for task in victims)
        if lost and allocated.get(name, 0) - lost < guaranteed:
            return f"queue {queue.name!r} is guaranteed {name} {format_units(name, guaranteed)}"
    return None


def closed(queue: Queue) -> str | None:
    return None if queue.info.open else f"queue {queue.name!r} is closed"
