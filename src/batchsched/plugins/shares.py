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


def refusal(
    what: str, wanted: Units, taken: Units, limit: Units, queue: str | None = None
) -> Refusal | None:
    """Refuse a job whose minimum, on top of what a queue or all have `taken`, passes a limit."""
    over = [
        name
        for name, amount in wanted.items()
        if amount and name != SLOTS and name in limit and taken.get(name, 0) + amount > limit[name]
    ]
    if not over:
        return None
    figures = overrun(over, wanted, taken, limit)
    hopeless = any(wanted[name] > limit[name] for name in over)
    return Refusal(
        f"its minimum resources exceed {what}: {figures}",
        () if hopeless else over,
        amounts={name: taken.get(name, 0) + wanted[name] - limit[name] for name in over},
        queue=queue,
    )


def headroom(taken: Units, limit: Units) -> dict[str, int]:
    """The most that a job may want without a `refusal`."""
    return {name: most - taken.get(name, 0) for name, most in limit.items() if name != SLOTS}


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


def water_fill(total: int, claims: Sequence[tuple[int, int, int]]) -> list[tuple[int, int]]:
    """Divide `total` among claims of (weight, least, most). The parts are exact fractions.

    Each starts at its weight's part, within its bounds; the rest is then poured on by weight. If
    those that start at their least take more than there is, the others give it up by weight.
    """
    if sum([most for _, _, most in claims]) <= total:
        return [(most, 1) for _, _, most in claims]
    scale = active = sum([weight for weight, _, _ in claims])
    start = [max(least * scale, min(total * w, most * scale)) for w, least, most in claims]
    pool = total * scale - sum(start)
    if pool < 0:
        return _level(total, claims)
    gaps = [most * scale - begun for (_, _, most), begun in zip(claims, start, strict=True)]
    parts = [(0, 1)] * len(claims)
    for i in sorted(range(len(claims)), key=lambda i: (gaps[i] << 64) // claims[i][0]):
        weight, _, most = claims[i]
        if gaps[i] * active <= pool * weight:
            parts[i] = most, 1
            pool, active = pool - gaps[i], active - weight
        else:
            parts[i] = start[i] * active + pool * weight, active * scale
    return parts


def _level(total: int, claims: Sequence[tuple[int, int, int]]) -> list[tuple[int, int]]:
    """Each gets its weight times one level, within its bounds. The level uses up `total`."""
    bends = [(least, weight, 1) for weight, least, _ in claims]
    bends += [(most, weight, -1) for weight, _, most in claims]
    bends.sort(key=lambda bend: ((bend[0] << 64) // bend[1], -bend[2]))
    left, rising = total - sum([least for _, least, _ in claims]), 0
    for amount, weight, sign in bends:
        if left * weight <= amount * rising:
            break
        left, rising = left + sign * amount, rising + sign * weight
    rising = rising or 1
    return [
        (max(least * rising, min(left * w, most * rising)), rising) for w, least, most in claims
    ]
