"""From a history that fails to a short one that fails in the same way."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs

from batchsched import InputError, Resource
from batchsched.testing.moves import Cycle, Event, Report

Fails = Callable[[Sequence[Event]], bool]


def shrink(history: Sequence[Event], fails: Fails) -> list[Event]:
    """Drop events, and put fields back to their defaults, while it still `fails`."""
    best = list(history)

    def adopt(candidate: list[Event]) -> bool:
        nonlocal best
        if not fails(candidate):
            return False
        best = candidate
        return True

    previous = None
    while best != previous:
        previous = best
        for size in (32, 8, 3, 1):
            for start in reversed(range(0, len(best), size)):
                adopt(best[:start] + best[start + size :])
        for name in sorted({it.info.name for it in best if isinstance(it, Report)}):
            adopt([it for it in best if not (isinstance(it, Report) and it.info.name == name)])
        for at in range(len(best)):
            while any(adopt([*best[:at], it, *best[at + 1 :]]) for it in _simpler(best[at])):
                pass
    return best


def _simpler(event: Event) -> Iterator[Event]:
    if isinstance(event, Cycle):
        yield from _with_a_default(event)
        for at in range(len(event.meanwhile)):
            yield attrs.evolve(event, meanwhile=(*event.meanwhile[:at], *event.meanwhile[at + 1 :]))
    elif isinstance(event, Report):
        yield from map(Report, _with_a_default(event.info))


def _with_a_default(value: Any) -> Iterator[Any]:
    for field in attrs.fields(type(value)):
        held, simpler = getattr(value, field.name), []
        if field.default is not attrs.NOTHING and held != field.default:
            simpler.append(field.default)
        if isinstance(held, Resource) and len(held) > 1:
            simpler += [Resource({it: held[it] for it in held if it != name}) for name in held]
        for replacement in simpler:
            with contextlib.suppress(InputError):
                yield attrs.evolve(value, **{field.name: replacement})
