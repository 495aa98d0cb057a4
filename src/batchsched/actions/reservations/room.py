"""Quick tests that a job cannot fit. One that passes them may still fail to be placed."""

import functools
import math
from collections.abc import Iterable

import numpy as np

from batchsched.actions.reservations.backlog import Demand, JobGroup, WaitingJob
from batchsched.actions.reservations.reservation import SpareRoom
from batchsched.framework import Session

_ROUNDING = 1 + 1e-9
_LARGEST = 2**50


class Room(dict[str, float]):
    """How much of each resource is idle or being released. Clear it after any step."""

    __slots__ = ("_session", "_slots")

    def __init__(self, session: Session):
        self._session = session
        self._slots: dict[tuple[Demand, SpareRoom | None], float] = {}

    def clear(self) -> None:
        super().clear()
        self._slots.clear()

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

    def has_slots(self, waiter: WaitingJob, spare: SpareRoom | None = None) -> bool:
        """Whether the nodes, one by one, hold enough tasks. Some have only so much to `spare`."""
        key = waiter.each, spare
        if key not in self._slots:
            self._slots[key] = self._count(waiter.each, spare)
        return self._slots[key] >= waiter.alike

    def _count(self, each: Demand, spare: SpareRoom | None) -> float:
        columns, counts = self._session.columns, []
        for name, amount in each:
            if amount < _LARGEST:
                room = columns.idle(name) + columns.releasing(name)
                if spare is not None and name in spare.columns:
                    rows, amounts = spare.columns[name]
                    room[rows] = np.minimum(room[rows], amounts)
                counts.append(room // amount)
        if not counts:
            return math.inf
        return float(np.maximum(functools.reduce(np.minimum, counts), 0).sum(dtype=float))
