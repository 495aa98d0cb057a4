"""Quick tests that a job cannot fit. One that passes them may still fail to be placed."""

import functools
from collections.abc import Iterable

import numpy as np

from batchsched.actions.reservations.backlog import Demand, JobGroup, WaitingJob
from batchsched.actions.reservations.reservation import Amounts, rows_by_name
from batchsched.framework import Session

_ROUNDING = 1 + 1e-9
_LARGEST = 2**50


class Room(dict[str, float]):
    """How much of each resource is idle or being released. Clear it after any step."""

    __slots__ = ("_session",)

    def __init__(self, session: Session):
        self._session = session

    def __missing__(self, resource: str) -> float:
        room = self[resource] = self._session.unclaimed(resource) * _ROUNDING
        return room

    def holds(self, demand: Demand) -> bool:
        for resource, amount in demand:  # noqa: SIM110  (quicker than all(), and called most)
            if amount > self[resource]:
                return False
        return True

    def fitting(self, groups: Iterable[JobGroup]) -> set[JobGroup]:
        """The admitted groups whose jobs it `holds`."""
        fitting = set()
        for group in groups:
            for resource, amount in group.least:
                if amount > self[resource]:
                    break
            else:
                if group.admitted:
                    fitting.add(group)
        return fitting

    def add(self, demand: Demand, sign: int) -> None:
        for resource, amount in demand:
            self[resource] += sign * amount

    def has_slots(self, waiter: WaitingJob, spare: Iterable[tuple[str, Amounts]] = ()) -> bool:
        """Whether the nodes, one by one, hold enough tasks. Some have only so much to `spare`."""
        session = self._session
        each = {resource: amount for resource, amount in waiter.each if amount < _LARGEST}
        if not each:
            return True
        columns, rows = session.columns, rows_by_name(session)
        counts = [(columns.idle(name) + columns.releasing(name)) // n for name, n in each.items()]
        slots = functools.reduce(np.minimum, counts)
        for node, amounts in spare:
            for resource in amounts.keys() & each.keys():
                row = rows[node]
                slots[row] = max(min(slots.item(row), amounts[resource] // each[resource]), 0)
        return bool(slots[slots > 0].sum(dtype=float) >= max(waiter.needed, 1))
