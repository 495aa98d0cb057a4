"""The waiting tasks as a bin packer sees them: classes of equal tasks, and who fits where."""

import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from batchsched.cluster import Node, Task
from batchsched.cluster.table import Mask
from batchsched.framework import Reads, Session
from batchsched.framework.runtime import cycle
from batchsched.inspect.packing import Amounts, Packing, holds
from batchsched.model import Info
from batchsched.scheduler import Scheduler


class NodeEstimator:
    """The scheduler's own filters say which tasks a type takes, with one such node at hand.

    Each of the `samples` is a new node with its daemons. They are in the fork only for a moment.
    """

    def __init__(
        self,
        fork: Scheduler,
        tasks: Sequence[Task],
        samples: Sequence[Sequence[Info]],
        prices: Sequence[float],
        now: float,
    ):
        cluster, objects = fork.cluster, list(itertools.chain(*samples))
        for info in objects:
            cluster.apply(info)
        with cycle.dry_session(fork._state, now) as session:
            self._survey(session, tasks)
            rows = [session.nodes[node.name]._row for node, *_ in samples]
        self._packing = Packing(self._demands, self._room[rows], self._most[rows], np.array(prices))
        self._types = rows
        for info in reversed(objects):
            cluster.remove(type(info), info.name)

    def _survey(self, session: Session, tasks: Sequence[Task]) -> None:
        context, table = session._context, session._context.table
        classes: dict[object, list[Task]] = {}
        for task in tasks:
            classes.setdefault(context.shape(task), []).append(task)
        self._classes = [[task.name for task in members] for members in classes.values()]
        firsts = [members[0] for members in classes.values()]
        resources = sorted({name for task in firsts for name in task.demand})
        self._rows = {node.name: node._row for node in table.nodes}
        self._demands = np.zeros((len(firsts), len(resources)))
        self._room, self._sizes = np.zeros((2, table.size, len(resources)))
        for column, name in enumerate(resources):
            self._demands[:, column] = [task.demand.get(name, 0) for task in firsts]
            self._room[:, column] = np.maximum(table.columns(name).future, 0)
            self._sizes[:, column] = table.columns(name).allocatable
        self._most = np.zeros((table.size, len(firsts)))
        for column, task in enumerate(firsts):
            eligible = session.eligible(task)
            rows = slice(None) if eligible is None else eligible
            # Amounts do not say how many such tasks share a node, so one is the guess.
            simple = session.reach(task) is Reads.NODE_DESCRIPTION and not task.info.card_requests
            self._most[rows, column] = math.inf if simple else 1

    def of_use(self, nodes: Iterable[Node], tasks: frozenset[str]) -> set[str]:
        """The nodes that any of these tasks would fit, if they were empty."""
        wanted = np.array([not tasks.isdisjoint(names) for names in self._classes], bool)
        return {
            node.name
            for node in nodes
            if (self._fitting(self._rows[node.name], self._sizes) & wanted).any()
        }

    def beyond_all_types(self) -> set[str]:
        """The tasks that no new node would take."""
        fitting = [self._fitting(row, self._room) for row in self._types]
        return {
            name
            for i, names in enumerate(self._classes)
            if not any(fits[i] for fits in fitting)
            for name in names
        }

    def _fitting(self, row: int, room: Amounts) -> Mask:
        fits: Mask = (self._demands <= room[row]).all(axis=1) & (self._most[row] > 0)
        return fits

    def nodes_for(self, tasks: frozenset[str], *, using_free_room: bool) -> tuple[int, ...]:
        """A guess at how many new nodes of each type these tasks need."""
        counts = np.array([len(tasks.intersection(names)) for names in self._classes], float)
        if not counts.any() or not len(self._packing.prices):
            return (0,) * len(self._packing.prices)
        left = self._beyond_free_room(counts) if using_free_room else counts
        return tuple(self._packing.cheapest(left))

    def _beyond_free_room(self, counts: Amounts) -> Amounts:
        """A gang that waits may have room for some of its members already."""
        room, counts = self._room.copy(), counts.copy()
        room[self._types] = 0
        for column in np.lexsort(-self._demands.T):
            if count := counts[column]:
                fitting = np.minimum(holds(room, self._demands[column]), self._most[:, column])
                taken = np.diff(np.minimum(np.minimum(fitting, count).cumsum(), count), prepend=0)
                room -= taken[:, None] * self._demands[column]
                counts[column] -= taken.sum()
        return counts
