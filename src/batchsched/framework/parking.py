"""What a job that found no place is waiting for."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

import attrs
import numpy as np
from sortedcontainers import SortedKeyList

from batchsched.cluster import Job, Node, Queue
from batchsched.cluster.amounts import Units
from batchsched.cluster.books import Books
from batchsched.cluster.table import HUGE
from batchsched.framework.session import Session
from batchsched.framework.shapes import Checks, Core, allowed_by
from batchsched.model.frozen import FrozenMap


@attrs.frozen(cache_hash=True)
class Room:
    """A node that passes the `filters` gains room for `demand`. Nominees are disregarded."""

    demand: Units
    filters: Checks
    scarcest: str

    def appears_on(self, books: Books, node: Node) -> bool:
        if any(_unheld(node, name) < amount for name, amount in self.demand.items()):
            return False
        allowed = allowed_by(self.filters, books)
        return allowed is None or bool(allowed[node._row])


@attrs.frozen(cache_hash=True)
class Quota:
    """The queue's limits leave room for `demand`."""

    queue: Queue
    demand: Units

    def is_free(self, session: Session) -> bool:
        return not any(limit.excess(self.demand) for limit in session.limits(self.queue))


def _unheld(node: Node, resource: str) -> int:
    return node._future(resource) + node._pipelined.get(resource, 0)


class Needs:
    """The events without which a job surely cannot be placed, when actions only place."""

    def __init__(self, session: Session):
        self._session = session
        self._rooms: dict[Core, tuple[Room, int]] = {}

    def of(self, job: Job) -> list[Hashable]:
        """Empty if there is no telling."""
        session = self._session
        cores = Counter(session._shapes.of(task).core for task in job.missing_tasks)
        if not cores or job.counts.pipelined:
            return []
        missing = job.info.min_available - job.counts.placed
        needed = max(missing, 1) if session._starts_whole(job) else 1
        rooms = [(*self._room(core), tasks) for core, tasks in cores.items()]
        if sum(min(takes, tasks) for _, takes, tasks in rooms) < needed:
            return [room for room, takes, tasks in rooms if takes < tasks]
        least = {
            name: min(it.demand.get(name, 0) for it in cores) for name in next(iter(cores)).demand
        }
        quota = Quota(job.queue, FrozenMap({name: n * needed for name, n in least.items() if n}))
        return [] if quota.is_free(session) else [quota]

    def _room(self, core: Core) -> tuple[Room, int]:
        """The event for a core, and at most how many of its tasks the nodes could take."""
        if core not in self._rooms:
            books = self._session._books
            takes = {}
            for name, amount in core.demand.items():
                columns = books.table.columns(name)
                takes[name] = np.maximum(columns.future + columns.pipelined, 0) // min(amount, HUGE)
            each = np.minimum.reduce(list(takes.values()))
            allowed = core.allowed(books)
            scarcest = min(takes, key=lambda name: np.count_nonzero(takes[name]))
            room = Room(core.demand, core.fixed_filters, scarcest)
            self._rooms[core] = (
                room,
                int((each if allowed is None else each[allowed]).sum(dtype=float)),
            )
        return self._rooms[core]


class Watch:
    """The awaited events, filed so that a change is compared with few of them."""

    def __init__(self) -> None:
        self._filed: set[Hashable] = set()
        self._rooms: dict[str, SortedKeyList[Room, int]] = {}
        self._quotas: list[Quota] = []

    def __len__(self) -> int:
        return len(self._filed)

    def add(self, events: Iterable[Hashable]) -> None:
        for event in events:
            if event not in self._filed:
                self._filed.add(event)
                if isinstance(event, Quota):
                    self._quotas.append(event)
                elif isinstance(event, Room):
                    if event.scarcest not in self._rooms:
                        self._rooms[event.scarcest] = SortedKeyList(key=_scarcest_amount)
                    self._rooms[event.scarcest].add(event)

    def occurred(self, session: Session, roomier: Iterable[str]) -> Iterator[Hashable]:
        books = session._books
        yield from (quota for quota in self._quotas if quota.is_free(session))
        seen: set[Room] = set()
        for node in filter(None, map(books.nodes.get, roomier)):
            for resource, rooms in self._rooms.items():
                for room in rooms.irange_key(max_key=_unheld(node, resource)):
                    if room not in seen and room.appears_on(books, node):
                        seen.add(room)
                        yield room


def _scarcest_amount(room: Room) -> int:
    return room.demand[room.scarcest]
