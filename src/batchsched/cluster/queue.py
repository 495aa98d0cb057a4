"""The books' view of queues: their tree, and the sums over their jobs."""

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType

from batchsched.cluster.amounts import Sums, Units, add, as_resource
from batchsched.cluster.job import Job
from batchsched.cluster.readings import Readings, WatchedQueueInfo
from batchsched.cluster.status import GATED
from batchsched.model import JobPhase, QueueInfo, Resource
from batchsched.model.info import DEFAULT_QUEUE, ROOT_QUEUE


class Account:
    """Sums over some jobs, in `Resource.units`. Read-only.

    Attributes:
        allocated: What their bound and pipelined tasks demand.
        requested: That, and what their waiting tasks demand.
        expected: The `min_resources` of those that have no tasks yet.
        committed: The `min_resources` of admitted jobs, and as much of it as the others hold.
        reserved: The `min_resources` of jobs yet to start, and what running ones lack of theirs.
    """

    __slots__ = ("allocated", "committed", "expected", "requested", "reserved")

    def __init__(self) -> None:
        self.allocated: Sums = {}
        self.requested: Sums = {}
        self.expected: Sums = {}
        self.committed: Sums = {}
        self.reserved: Sums = {}

    def _merge(self, other: "Account") -> None:
        for name in self.__slots__:
            add(getattr(self, name), getattr(other, name))

    def _charge(self, charges: Sequence[Units], sign: int) -> None:
        sums = (self.expected, self.committed, self.reserved)
        for total, amounts in zip(sums, charges, strict=False):
            add(total, amounts, sign)

    def __repr__(self) -> str:
        return f"<Account allocated: {as_resource(self.allocated)}>"


class Queue:
    """A queue as the books see it. Read-only, and always current."""

    __slots__ = (
        "_above",
        "_accounts",
        "_children",
        "_fault",
        "_info",
        "_jobs",
        "_known",
        "_own",
        "_total",
        "_tree",
        "_watched",
        "name",
    )

    def __init__(self, info: QueueInfo, tree: "QueueTree", *, known: bool):
        self.name = info.name
        self._tree = tree
        self._describe(info)
        self._known = known
        self._jobs: dict[Job, None] = {}
        self._own = self._total = Account()
        self._accounts = [self._own]
        self._above: tuple[Queue, ...] = ()
        self._children: list[Queue] = []
        self._fault: str | None = None

    def _describe(self, info: QueueInfo) -> None:
        self._info, self._watched = info, WatchedQueueInfo(info, self._tree.readings)

    @property
    def info(self) -> QueueInfo:
        """What the host last said."""
        return self._watched if self._tree.readings.in_session else self._info

    @property
    def jobs(self) -> Sequence[Job]:
        """Its own jobs, in no particular order."""
        return tuple(self._jobs)

    @property
    def has_jobs(self) -> bool:
        """Whether it has any job of its own."""
        return bool(self._jobs)

    @property
    def own(self) -> Account:
        """The sums over its own jobs, as of now."""
        if self._tree.stale_jobs:
            self._tree.settle(self)
        return self._own

    @property
    def total(self) -> Account:
        """The sums over its own jobs and those of all queues below it, as of now."""
        self._tree.settle()
        return self._total

    @property
    def allocated(self) -> Resource:
        """What bound and pipelined tasks request, here and in the queues below."""
        return as_resource(self.total.allocated)

    @property
    def requested(self) -> Resource:
        """What is allocated or waiting, here and in the queues below."""
        return as_resource(self.total.requested)

    @property
    def ancestors(self) -> Sequence["Queue"]:
        """The queues above it, nearest first. The last is `root`, if that queue exists."""
        self._tree.settle()
        return self._above

    @property
    def children(self) -> Sequence["Queue"]:
        """The queues just below it, by name."""
        self._tree.settle()
        return self._children

    @property
    def fault(self) -> str | None:
        """Why it has no place in the tree: a missing ancestor or a cycle."""
        self._tree.settle()
        return self._fault

    def __repr__(self) -> str:
        return f"<Queue {self.name!r} allocated: {self.allocated}>"


class QueueTree:
    """All queues. Links and the sums of `min_resources` are brought up to date when read."""

    def __init__(self, readings: Readings):
        self.readings = readings
        self.known: dict[str, Queue] = {}
        self.view: Mapping[str, Queue] = MappingProxyType(self.known)
        self.missing: dict[str, Queue] = {}
        self.everyone = Account()
        self.stale_jobs: dict[Job, None] = {}
        self._stale_links = False
        self.apply(QueueInfo(DEFAULT_QUEUE))

    def apply(self, info: QueueInfo) -> None:
        queue = self.known.get(info.name) or self.missing.pop(info.name, None)
        queue = queue or Queue(info, self, known=False)
        self._stale_links |= not queue._known or queue.info.parent != info.parent
        queue._describe(info)
        queue._known = True
        self.known[info.name] = queue

    def remove(self, name: str) -> None:
        if name == DEFAULT_QUEUE:
            self.apply(QueueInfo(DEFAULT_QUEUE))
        elif queue := self.known.pop(name, None):
            queue._describe(QueueInfo(name))
            queue._known = False
            self._unlink(queue)
            self._stale_links = True
            if queue._jobs:
                self.missing[name] = queue

    def join(self, job: Job) -> None:
        """Enter a job that has no tasks counted. One that the host has not described is in none."""
        name = job.info.queue
        queue = (self.known.get(name) or self.missing.get(name)) if job._known else None
        if queue is None:
            queue = Queue(QueueInfo(name), self, known=False)
            if job._known:
                self.missing[name] = queue
        job.queue = queue
        queue._jobs[job] = None
        if job.info.min_resources is not None:
            self.stale_jobs[job] = None

    def leave(self, job: Job) -> None:
        self._recharge(job, ())
        self.stale_jobs.pop(job, None)
        queue = job.queue
        del queue._jobs[job]
        if not queue._jobs and self.missing.get(queue.name) is queue:
            del self.missing[queue.name]

    def clear(self, jobs: Iterable[Job]) -> None:
        """Set all sums to zero, for these jobs to be counted again."""
        self.stale_jobs = {job: None for job in jobs if job.info.min_resources is not None}
        for queue in (*self.known.values(), *self.missing.values()):
            queue._own = Account()
            self._unlink(queue)
        self.everyone, self._stale_links = Account(), True

    def settle(self, only: Queue | None = None) -> None:
        """Bring the sums up to date: all of them, or at least that queue's own."""
        if only and len(self.stale_jobs) == 1 and next(iter(self.stale_jobs)).queue is not only:
            return
        if self._stale_links:
            self._relink()
        while self.stale_jobs:
            job, _ = self.stale_jobs.popitem()
            self._recharge(job, charges(job))

    def _recharge(self, job: Job, new: tuple[Units, ...]) -> None:
        if new != job._charged:
            for account in (*job.queue._accounts, self.everyone):
                account._charge(job._charged, -1)
                account._charge(new, 1)
            job._charged = new

    def _relink(self) -> None:
        self._stale_links = False
        queues = [self.known[name] for name in sorted(self.known)]
        for queue in queues:
            self._unlink(queue)
            queue._above, queue._fault = self._climb(queue)
        for queue in queues:
            if queue._above:
                queue._above[0]._children.append(queue)
                queue._above[0]._total = Account()
        for queue in queues:
            for holder in (queue, *queue._above):
                if holder._children:
                    queue._accounts.append(holder._total)
                    holder._total._merge(queue._own)

    def _climb(self, queue: Queue) -> tuple[tuple[Queue, ...], str | None]:
        path = {queue: None}
        while queue.name != ROOT_QUEUE:
            name = queue.info.parent or ROOT_QUEUE
            if name not in self.known:
                if name == ROOT_QUEUE:
                    break
                return (), f"queue {queue.name!r} has the parent {name!r}, which does not exist"
            queue = self.known[name]
            if queue in path:
                return (), f"the parents of queue {queue.name!r} form a cycle"
            path[queue] = None
        return tuple(path)[1:], None

    @staticmethod
    def _unlink(queue: Queue) -> None:
        queue._total, queue._accounts = queue._own, [queue._own]
        queue._above, queue._children, queue._fault = (), [], None


def charges(job: Job) -> tuple[Units, ...]:
    """What a job adds to its queue's expected, committed and reserved sums."""
    if job.info.min_resources is None:
        return ()
    minimum = job.info.min_resources.units
    counts, held = job.counts, job._allocated
    due = dict(minimum)
    if counts.valid > counts.placed + counts.pending:
        for task in job._tasks.values():
            if task.status is GATED:
                add(due, task.demand, -1)
    due = {name: max(0, due[name]) for name in minimum}
    core = {name: min(held.get(name, 0), amount) for name, amount in minimum.items()}
    expected = {} if job._tasks or job.phase is JobPhase.COMPLETED else minimum
    running = job.phase is JobPhase.RUNNING and counts.bound >= job.info.min_available
    if not running and job.phase is not JobPhase.INQUEUE:
        return expected, core
    committed = {name: max(due[name], core[name]) for name in minimum}
    lacking = {name: committed[name] - core[name] for name in minimum}
    return expected, committed, lacking if running else due
