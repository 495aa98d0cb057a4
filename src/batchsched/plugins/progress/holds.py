"""Room that is kept for a job, on the nodes and within its queue's limits.

A hold is not in the books. It is a filter on the tasks of other jobs: on each held node they may
use only what the job will not need. So it costs nothing while there is none, and it cannot outlive
its reason: the holds are listed afresh when each session opens, first the one that goes first.
"""

import functools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from batchsched.framework import (
    BoundedFilter,
    Column,
    Filter,
    Job,
    Mask,
    Nodes,
    Reads,
    Session,
    Tally,
    Task,
)
from batchsched.model import TaskInfo
from batchsched.plugins.names import SLOTS
from batchsched.plugins.shares import Units, combined

Room = Mapping[str, Units]
"""Amounts on each of some nodes."""

_LARGEST = 2**62


@attrs.frozen(eq=False)
class Hold:
    """The `room` that a job needs, for a `purpose` such as "its later tasks".

    Attributes:
        yields_to: Which jobs may take it all the same.
        is_over: Whether the job has no more need of it in this session.
        start: When the job is expected to start. Jobs that end by then are not in its way.
        ending: The running tasks that are expected to end by then.
    """

    job: Job
    room: Room
    purpose: str
    yields_to: Callable[[Job], bool]
    is_over: Callable[[], bool]
    start: float = math.inf
    ending: Sequence[Task] = ()


def node_names(session: Session) -> list[str]:
    """In the order of `Session.columns`."""
    return session.derived(node_names, lambda: sorted(session.nodes))


def rows_by_name(session: Session) -> dict[str, int]:
    names = node_names(session)
    return session.derived(rows_by_name, lambda: {name: row for row, name in enumerate(names)})


@attrs.frozen
class _Requests(Tally):
    def amounts(self, task: Task) -> Iterable[tuple[Hashable, int]]:
        return task.demand.items()


def _staying(nodes: Nodes, resource: str) -> Column:
    """What running and nominated tasks request."""
    return nodes.tally(_Requests(), resource, terminating=False)


def _row_numbers(nodes: Nodes) -> NDArray[Any]:
    return np.arange(len(nodes))


@attrs.frozen(cache_hash=True)
class UsedAtMost(BoundedFilter):
    """Passes the nodes in `rows` only while what stays of each resource is within its ceiling."""

    rows: tuple[int, ...]
    ceilings: tuple[tuple[str, tuple[int, ...]], ...]
    reason: str

    reads = Reads.NODE_LOAD

    def passes(self, nodes: Nodes) -> Mask:
        passes: Mask = np.logical_and.reduce([leeway >= 0 for leeway in self.traits(nodes)])
        return passes

    def traits(self, nodes: Nodes) -> Sequence[Column]:
        """By how much each resource is below its ceiling."""
        shown, (rows, *ceilings) = nodes.fixed(_row_numbers), self._columns
        at = np.minimum(np.searchsorted(rows, shown), len(rows) - 1)
        held = rows[at] == shown
        return [
            np.where(held, most[at] - _staying(nodes, name), _LARGEST)
            for (name, _), most in zip(self.ceilings, ceilings, strict=True)
        ]

    def most_per_node(self, nodes: Nodes, task: TaskInfo, fellows: object) -> Column:
        amounts = {**task.requests.units, SLOTS: 1}
        counts = [
            leeway // min(max(amounts.get(name, 0), 1), _LARGEST) + 1
            for (name, _), leeway in zip(self.ceilings, self.traits(nodes), strict=True)
        ]
        most: Column = np.minimum.reduce(counts)
        return most

    @functools.cached_property
    def _columns(self) -> Column:
        return np.array([self.rows, *(most for _, most in self.ceilings)])


@attrs.frozen
class Nowhere(BoundedFilter):
    reason: str

    reads = Reads.NODE_LOAD
    eviction_helps = False

    def passes(self, nodes: Nodes) -> Mask:
        return np.zeros(len(nodes), dtype=bool)

    def traits(self, nodes: Nodes) -> Sequence[Column]:
        return ()

    def most_per_node(self, nodes: Nodes, task: TaskInfo, fellows: object) -> Column:
        return np.zeros(len(nodes), dtype=np.int64)


class Holds:
    """The holds of one session.

    Attributes:
        nominations: The nodes that tasks were nominated to when it opened. No hold bars those.
    """

    def __init__(self, session: Session):
        self._session = session
        self.listed: list[Hold] = []
        self.nominations: dict[Task, str | None] = {}
        self._filters: dict[Hashable, Filter | None] = {}

    def before(self, job: Job) -> list[Hold]:
        """Those that the job must respect."""
        respected, clock = [], self._session.clock
        end = math.inf if job.info.estimate is None else clock + job.info.estimate
        for hold in self.listed:
            if hold.job is job:
                break
            in_time = end <= hold.start < math.inf
            if not (in_time or hold.is_over() or hold.yields_to(job)):
                respected.append(hold)
        return respected

    def filters(self, task: Task, job: Job) -> Iterator[Filter]:
        holds = tuple(self.before(job))
        if not holds:
            return
        key = holds, task.demand, self.nominations.get(task)
        if key not in self._filters:
            self._filters[key] = self._on_nodes(*key)
        if (on_nodes := self._filters[key]) is not None:
            yield on_nodes
        if task not in self.nominations and (reason := self.quota_taken(holds, job, task.demand)):
            yield Nowhere(f"of no use while {reason}")

    def _on_nodes(self, holds: Sequence[Hold], demand: Units, own: str | None) -> Filter | None:
        rows, columns = rows_by_name(self._session), self._session.columns
        kept, concerned = dict[str, dict[int, int]](), dict[Hold, None]()
        for hold in holds:
            for node, amounts in _beyond_what_ends(hold).items():
                for name in amounts.keys() & demand.keys() if node != own else ():
                    by_row, concerned[hold] = kept.setdefault(name, {}), None
                    by_row[rows[node]] = by_row.get(rows[node], 0) + amounts[name]
        if not kept:
            return None
        held = sorted(set().union(*kept.values()))

        def ceiling(name: str, row: int) -> int:
            if row not in kept[name]:
                return _LARGEST
            return max(int(columns.allocatable(name)[row]) - kept[name][row] - demand[name], -1)

        ceilings = [(name, tuple([ceiling(name, row) for row in held])) for name in sorted(kept)]
        return UsedAtMost(tuple(held), tuple(ceilings), f"kept for {_whom(list(concerned))}")

    def quota_taken(self, holds: Sequence[Hold], job: Job, demand: Units) -> str | None:
        """Which limit of a holder's queue has no room for the `demand` beside the holds."""
        session = self._session
        for hold in holds:
            for limit in session.limits(hold.job.queue):
                # A limit of all that there is says nothing that the nodes do not.
                names = [
                    name
                    for name in demand
                    if limit.amounts.get(name, math.inf) < session.total.get(name, 0)
                ]
                if not names or not limit.covers(job.queue):
                    continue
                sharing = [other for other in holds if limit.covers(other.job.queue)]
                kept = combined({}, (each for other in sharing for each in other.room.values()))
                ending = [t.demand for t in hold.ending if t.job and limit.covers(t.job.queue)]
                wanted = combined(combined(kept, ending, -1), [demand])
                if limit.excess({name: wanted[name] for name in names if name in kept}):
                    whom = _whom(sharing)
                    return f"the {limit.name} of queue {limit.queue.name!r} is kept for {whom}"
        return None


def _beyond_what_ends(hold: Hold) -> Room:
    room = {node: dict(amounts) for node, amounts in hold.room.items()}
    for task in hold.ending:
        amounts = room.get(task.node or "", {})
        for name in amounts:
            amounts[name] -= task.demand.get(name, 0)
    return room


def _whom(holds: Sequence[Hold]) -> str:
    others = f", and for {len(holds) - 1} more" if len(holds) > 1 else ""
    return f"{holds[0].job.name}, {holds[0].purpose}{others}"


class FreeRoom:
    """What no task and none of these `holds` will have on each node, to give out piece by piece."""

    def __init__(self, session: Session, holds: Iterable[Hold]):
        self._session = session
        self._taken = [hold.room for hold in holds]
        self._columns: dict[str, NDArray[np.float64]] = {}

    def _free(self, resource: str) -> NDArray[np.float64]:
        if resource not in self._columns:
            nodes, rows = self._session.columns, rows_by_name(self._session)
            free = (nodes.allocatable(resource) - _staying(nodes, resource)).astype(float)
            for room in self._taken:
                for node, amounts in room.items():
                    free[rows[node]] -= amounts.get(resource, 0)
            self._columns[resource] = free
        return self._columns[resource]

    def _times(self, amounts: Units, among: Mask | None) -> NDArray[np.float64]:
        """How often each node has the `amounts`."""
        each = [self._free(name) / float(min(n, _LARGEST)) for name, n in amounts.items()]
        times: NDArray[np.float64] = np.maximum(np.minimum.reduce(each), 0)
        return times if among is None else times * among

    def take(self, room: Room) -> None:
        rows = rows_by_name(self._session)
        self._taken.append(room)
        for name, free in self._columns.items():
            for node, amounts in room.items():
                free[rows[node]] -= amounts.get(name, 0)

    def node_for(self, demand: Units, among: Mask | None, rather: str | None) -> str | None:
        """A node that has the `demand`: the one that is `rather` had, or else the fullest."""
        times, row = self._times(demand, among), rows_by_name(self._session).get(rather or "")
        if row is not None and times[row] >= 1:
            return rather
        rows = np.flatnonzero(times >= 1)
        return node_names(self._session)[rows[times[rows].argmin()]] if len(rows) else None

    def spread(self, amounts: Units, among: Mask | None) -> tuple[Room, bool]:
        """The `amounts` in as few parts as may be, and whether that is all of them."""
        times, room, left = self._times(amounts, among), dict[str, Units](), dict(amounts)
        for row in np.argsort(-np.minimum(times, 1), kind="stable").tolist():
            if not left or not times[row]:
                break
            part = {name: min(n, round(amounts[name] * times[row])) for name, n in left.items()}
            room[node_names(self._session)[row]] = {name: n for name, n in part.items() if n}
            left = {name: n - part[name] for name, n in left.items() if n > part[name]}
        return room, not left
