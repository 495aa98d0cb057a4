"""How many tasks of a kind the nodes would take once all our own tasks had ended."""

from collections.abc import Hashable, Iterable

import attrs
import numpy as np

from batchsched.framework import Column, Mask, Session, Tally, Task
from batchsched.plugins.shares import Units

Nodes = int
"""Names a set of nodes: the identity of its mask."""

Kind = tuple[Nodes, Units]
"""The nodes that a task may use, and its demand."""


@attrs.frozen
class _Foreign(Tally):
    def amounts(self, task: Task) -> Iterable[tuple[Hashable, int]]:
        return () if task.info.managed else task.demand.items()


class Vacancies:
    """Other schedulers' tasks are taken to stay, as a DaemonSet's do."""

    def __init__(self) -> None:
        self.masks: dict[Nodes, Mask | None] = {}
        self._room: dict[str, Column] = {}
        self._counts: dict[Kind, float] = {}
        self._most_asked: dict[Kind, int] = {}

    def __len__(self) -> int:
        return len(self._counts)

    def kind_of(self, session: Session, task: Task) -> Kind:
        mask = session.eligible(task)
        self.masks[id(mask)] = mask
        return id(mask), task.demand

    def take(self, session: Session, kind: Kind, tasks: int) -> int:
        """How many of so many `tasks` they would."""
        if kind not in self._counts:
            self._counts[kind] = self._count(session, kind)
        self._most_asked[kind] = max(tasks, self._most_asked.get(kind, 0))
        return int(min(tasks, self._counts[kind]))

    def takes_one(self, session: Session, kind: Kind, row: int) -> bool:
        """Whether the node in that row would."""
        mask, demand = self.masks[kind[0]], kind[1]
        if mask is not None and not mask[row]:
            return False
        return all([int(self.room_of(session, name)[row]) >= n for name, n in demand.items()])

    def _count(self, session: Session, kind: Kind) -> float:
        mask, demand = self.masks[kind[0]], kind[1]
        each = [self.room_of(session, name) / float(min(n, 2**63)) for name, n in demand.items()]
        return float(np.floor(np.minimum.reduce(each)).sum(where=mask is None or mask))

    def room_of(self, session: Session, resource: str) -> Column:
        if resource not in self._room:
            self._room[resource] = _room(session, resource)
        return self._room[resource]

    def have_changed(self, session: Session) -> bool:
        """Catch up with other schedulers. True if `take` would now give another answer."""
        now = {name: _room(session, name) for name in self._room}
        if all(np.array_equal(room, self._room[name]) for name, room in now.items()):
            return False
        self._room, before, self._counts = now, self._counts, {}
        asked = self._most_asked.items()
        return any([self.take(session, kind, n) != min(n, before[kind]) for kind, n in asked])


def _room(session: Session, resource: str) -> Column:
    nodes = session.columns
    foreign = nodes.tally(_Foreign(), resource, terminating=False)
    room: Column = np.maximum(nodes.allocatable(resource) - foreign, 0)
    return room
