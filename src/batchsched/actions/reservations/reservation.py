"""Room that is kept for a job, and what it leaves to others."""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from batchsched.cluster import TaskStatus
from batchsched.framework import (
    BoundedFilter,
    Filter,
    Job,
    Limit,
    Mask,
    Nodes,
    Reads,
    Session,
    Task,
)
from batchsched.model import AssignedDevice, AssignedVolume, CardShare, TaskInfo

Amounts = dict[str, int]

_LARGEST = 2**62
_TERMINATING = TaskStatus.TERMINATING


class Place(NamedTuple):
    task: Task
    node: str
    cards: Sequence[CardShare | AssignedDevice | AssignedVolume] = ()


def node_names(session: Session) -> list[str]:
    """In the order of `Session.columns`."""
    return session.derived(node_names, lambda: sorted(session.nodes))


def rows_by_name(session: Session) -> dict[str, int]:
    """Each node's position in `Session.columns`."""
    return session.derived(
        rows_by_name, lambda: {name: row for row, name in enumerate(node_names(session))}
    )


def counts_against(limit: Limit, job: Job | None) -> bool:
    if job is None:
        return False
    return job.queue is limit.queue or (limit.subtree and limit.queue in job.queue.ancestors)


def reach_of(session: Session, places: Iterable[Place]) -> Reads:
    return max([session.reach(place.task) for place in places])


class Reservation:
    """The `places` that a job will have at `start`, when the tasks in `gone` have ended.

    If nobody knows when that will be, `start` is infinite and the nodes drain.

    Attributes:
        beside: The places of other reservations that will be in use at `start`.
        searched: Whether its places came from trying, not from counting.
    """

    def __init__(
        self, job: Job, start: float, places: Sequence[Place], gone: set[Task], *, searched: bool
    ):
        self.job = job
        self.start = start
        self.end = start + (math.inf if job.info.estimate is None else job.info.estimate)
        self.places = places
        self.gone = gone
        self.searched = searched
        self.beside: list[Place] = []
        self.wanted: dict[str, Amounts] = {}
        for task, node, _ in places:
            wanted = self.wanted.setdefault(node, {})
            for name, amount in task.demand.items():
                wanted[name] = wanted.get(name, 0) + amount

    @property
    def drains(self) -> bool:
        return self.start == math.inf

    def meets(self, end: float) -> bool:
        """Whether something that runs until `end` could be in its way."""
        return end > self.start or self.drains

    def spare(self, session: Session, node: str) -> Amounts:
        """What others may still hold on a reserved node at `start`, of what the job needs there."""
        return {name: spare for name, (spare, _) in self._balance(session, node).items()}

    def withheld(self, session: Session) -> Amounts:
        """How much of the room that is unclaimed now it keeps from those that it meets."""
        total: Amounts = {}
        for node in self.wanted:
            for name, (spare, unclaimed) in self._balance(session, node).items():
                total[name] = total.get(name, 0) + max(unclaimed - max(spare, 0), 0)
        return total

    def _balance(self, session: Session, name: str) -> dict[str, tuple[int, int]]:
        node = session.nodes[name]
        capacity = node.info.allocatable.units
        holders = [t for t in node.tasks.values() if t.status is not _TERMINATING]
        staying = holders if self.drains else [task for task in holders if task not in self.gone]
        staying = staying + [place.task for place in self.beside if place.node == name]
        return {
            resource: (
                size - wanted - sum([task.demand.get(resource, 0) for task in staying]),
                size - sum([task.demand.get(resource, 0) for task in holders]),
            )
            for resource, wanted in self.wanted[name].items()
            if (size := capacity.get(resource)) is not None
        }

    def survives(self, session: Session, placed: Sequence[Place]) -> bool:
        """Whether it can still be met with these tasks, which the books already show."""
        touched = {place.node for place in placed if place.node in self.wanted}
        for node in touched:
            taken = {name for place in placed if place.node == node for name in place.task.demand}
            if any([n < 0 and name in taken for name, n in self.spare(session, node).items()]):
                return False
        if not self._keeps_quota(session, placed):
            return False
        reach = reach_of(session, [*placed, *(self.places if self.searched else ())])
        if reach is Reads.NODE_DESCRIPTION or (reach is Reads.NODE_LOAD and not touched):
            return True
        return self._passes_filters(session, everywhere=reach is not Reads.NODE_LOAD)

    def _keeps_quota(self, session: Session, placed: Sequence[Place]) -> bool:
        for limit in session.limits(self.job.queue):
            if not counts_against(limit, placed[0].task.job):
                continue
            coming = [place.task for place in (*self.places, *self.beside)]
            coming = [task for task in coming if counts_against(limit, task.job)]
            leaving = (
                [] if self.drains else [task for task in self.gone if holds_quota(limit, task)]
            )
            needed = {name for place in self.places for name in place.task.demand}
            for name in needed.intersection(name for place in placed for name in place.task.demand):
                change = sum([task.demand.get(name, 0) for task in coming])
                change -= sum([task.demand.get(name, 0) for task in leaving])
                if limit.excess({name: change}):
                    return False
        return True

    def _passes_filters(self, session: Session, *, everywhere: bool) -> bool:
        with session.suppose() as future:
            for task in self.gone:
                if everywhere or task.node in self.wanted:
                    future.end(task)
            for place in self.beside:
                future.put(*place)
            return all(future.allocate(task, node) for task, node, _ in self.places)


def holds_quota(limit: Limit, task: Task) -> bool:
    return task.status is not _TERMINATING and counts_against(limit, task.job)


def _row_numbers(nodes: Nodes) -> NDArray[Any]:
    return np.arange(len(nodes))


@attrs.frozen(cache_hash=True)
class UsedAtMost(BoundedFilter):
    """Passes the nodes in `rows` only while their use of `resource` is within `ceilings`."""

    resource: str
    rows: tuple[int, ...]
    ceilings: tuple[int, ...]

    reads = Reads.NODE_LOAD
    reason = "reserved for another job"

    def passes(self, nodes: Nodes) -> Mask:
        return self._leeway(nodes) >= 0

    def traits(self, nodes: Nodes) -> Sequence[NDArray[Any]]:
        return [self._leeway(nodes)]

    def most_per_node(self, nodes: Nodes, task: TaskInfo, fellows: object) -> NDArray[Any]:
        leeway = self._leeway(nodes)
        amount = 1 if self.resource == "pods" else task.requests.units.get(self.resource)
        return leeway // amount + 1 if amount else np.where(leeway >= 0, _LARGEST, 0)

    @functools.cached_property
    def _columns(self) -> NDArray[np.int64]:
        return np.array([self.rows, self.ceilings])

    def _leeway(self, nodes: Nodes) -> NDArray[np.int64]:
        shown, (rows, ceilings) = nodes.fixed(_row_numbers), self._columns
        at = np.minimum(np.searchsorted(rows, shown), len(rows) - 1)
        return np.where(rows[at] == shown, ceilings[at] - nodes.used(self.resource), _LARGEST)


class SpareRoom:
    """What some reserved nodes can spare, by resource: their rows in order, and the amounts."""

    def __init__(self, session: Session, spare: Iterable[tuple[str, Amounts]]):
        self._session = session
        rows, least = rows_by_name(session), dict[str, dict[int, int]]()
        for node, amounts in spare:
            for name, amount in amounts.items():
                by_row = least.setdefault(name, {})
                by_row[rows[node]] = max(min(amount, by_row.get(rows[node], _LARGEST)), -1)
        self.columns = {name: np.array(sorted(least[name].items())).T for name in sorted(least)}

    def filters(self, tasks: Sequence[Task]) -> list[Filter]:
        """Those that let `tasks` add no more to each node than it has to spare."""
        demands, filters = {id(task.demand): task.demand for task in tasks}, list[Filter]()
        for name, (rows, amounts) in self.columns.items():
            if largest := max([demand.get(name, 0) for demand in demands.values()], default=0):
                ceilings = self._session.columns.used(name)[rows] + amounts - min(largest, _LARGEST)
                filters.append(UsedAtMost(name, tuple(rows.tolist()), tuple(ceilings.tolist())))
        return filters


@attrs.frozen
class Unreserved(Filter):
    """Turns these `nodes` away."""

    nodes: frozenset[str]

    reads = Reads.NODE_DESCRIPTION
    reason = "reserved for another job"

    def passes(self, nodes: Nodes) -> Mask:
        return nodes.each(lambda node: node.name not in self.nodes).astype(bool)
