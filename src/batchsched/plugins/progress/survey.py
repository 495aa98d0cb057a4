"""What each job wants and could use, kept from one session to the next.

Only the jobs whose tasks have moved are looked at again, so a long backlog costs nothing while it
waits. Everything here follows from the books, and a fresh survey gives the same answers.
"""

from collections import Counter

import attrs
import numpy as np

from batchsched.framework import Job, Mask, Queue, Session
from batchsched.plugins.names import SLOTS
from batchsched.plugins.progress.vacancies import Kind, Nodes, Vacancies
from batchsched.plugins.shares import Units, combined


@attrs.define(eq=False)
class Outlook:
    """One job's part in the survey.

    Attributes:
        unusable: What its gated tasks request, and those that no empty cluster or queue would take.
        need: What its next turn asks for: the rest of its minimum, or else one task.
        uses: For each resource that its tasks request, the sets of nodes that they may use.
        waiting: The kinds of its pending tasks.
        fits: Whether an empty cluster might hold its minimum.
        seen: All of the job that this follows from.
    """

    queue: Queue
    unusable: Units
    need: Units
    uses: set[tuple[str, Nodes]]
    waiting: tuple[Kind, ...]
    fits: bool
    seen: object


class Survey:
    """Get it with `of`.

    Attributes:
        unstarted: The jobs that wait for their minimum, and that an empty cluster might hold.
        short: The gangs that hold room, and less than their minimum.
        unfilled: The other jobs with tasks whose `min_resources` still call for more of them.
        nominated: The jobs with nominees.
    """

    def __init__(self) -> None:
        self.outlooks: dict[Job, Outlook] = {}
        self.unstarted: dict[Job, None] = {}
        self.short: dict[Job, None] = {}
        self.unfilled: dict[Job, None] = {}
        self.nominated: dict[Job, None] = {}
        self._unusable: dict[Queue, Units] = {}
        self._users = Counter[tuple[str, Nodes]]()
        self._usable: dict[str, Mask] = {}
        self.vacancies = Vacancies()
        self._complete = False

    @classmethod
    def of(cls, session: Session) -> "Survey":
        """The survey as of the first time that this session asks."""
        return session.once(__name__, lambda: session.derived(__name__, cls).follow(session))

    def demand(self, queue: Queue) -> Units:
        """What the queue's own jobs hold, and what they wait for and could use."""
        account = queue.own
        if not queue.info.open:
            return account.allocated
        demand = combined(account.requested, [account.expected])
        return combined(demand, [self._unusable.get(queue, {})], -1)

    def room(self, session: Session, resource: str) -> int:
        """What the queues hold, and what is free on the nodes that any of their tasks may use."""
        nodes = session.columns
        free = np.maximum(nodes.idle(resource) + nodes.releasing(resource), 0)
        usable = self._usable_nodes(session, resource)
        held = sum([queue.own.allocated.get(resource, 0) for queue in session.queues.values()])
        # A nominee is among what its queue holds, and its room is among what is free.
        promised = sum(
            task.demand.get(resource, 0)
            for job in self.nominated
            for task in job.tasks.values()
            if task.status == "pipelined"
        )
        room: int = held + max(sum(free[usable].tolist()) - promised, 0)
        # Of a resource that belongs to no node, each node offers all that there is.
        total = session.total.get(resource, room)
        return min(room, total) if (nodes.allocatable(resource) == total).sum() > 1 else room

    def _usable_nodes(self, session: Session, resource: str) -> Mask:
        if resource not in self._usable:
            masks = [self.vacancies.masks[nodes] for name, nodes in self._users if name == resource]
            usable = np.zeros(len(session.nodes), dtype=bool)
            # A group without tasks has not said yet where they may go.
            for mask in masks or [schedulable(session)]:
                usable |= True if mask is None else mask
            self._usable[resource] = usable
        return self._usable[resource]

    def follow(self, session: Session) -> "Survey":
        """Catch up with the books."""
        changed = session.changed_jobs(Survey)
        complete, self._complete = self._complete, False
        if len(self.vacancies) > 4 * len(self.outlooks) + 1000:  # mostly of jobs that are gone
            self.vacancies, complete = Vacancies(), False
            self._usable.clear()
        if self.vacancies.have_changed(session) or changed is None or not complete:
            everyone = (job for queue in session.queues.values() for job in queue.jobs)
            changed = dict.fromkeys([*self.outlooks, *everyone])
        else:  # most were only moved on trial
            changed = [job for job in changed if not self._is_as_seen(job)]
        for job in changed:
            old = self.outlooks.pop(job, None)
            for group in (self.unstarted, self.short, self.unfilled, self.nominated):
                group.pop(job, None)
            if job.tasks and session.queues.get(job.queue.name) is job.queue:
                self.outlooks[job] = outlook = self._look_at(session, job)
                self._count(outlook, 1)
                self._file(session, job, outlook)
            if old is not None:
                self._count(old, -1)
        self._complete = True
        return self

    def _is_as_seen(self, job: Job) -> bool:
        outlook = self.outlooks.get(job)
        return outlook is not None and outlook.seen == _state_of(job)

    def _count(self, outlook: Outlook, sign: int) -> None:
        if outlook.unusable:
            so_far = self._unusable.get(outlook.queue, {})
            self._unusable[outlook.queue] = combined(so_far, [outlook.unusable], sign)
        for use in outlook.uses:
            self._users[use] += sign
            if self._users[use] == (sign > 0):
                self._usable.pop(use[0], None)
            if not self._users[use]:
                del self._users[use]

    def _file(self, session: Session, job: Job, outlook: Outlook) -> None:
        counts, whole = job.counts, session.starts_whole(job)
        if counts.pipelined:
            self.nominated[job] = None
        if counts.pending and outlook.fits and not is_under_way(session, job):
            self.unstarted[job] = None
        if counts.bound and whole and not job.reaches_minimum():
            self.short[job] = None
        elif not counts.finished and (
            shortfall(job, job.held) if counts.bound else not counts.started and still_to_come(job)
        ):
            self.unfilled[job] = None

    def _look_at(self, session: Session, job: Job) -> Outlook:
        waiting: dict[Kind, int] = {}
        gated: list[Units] = []
        kinds = set[Kind]()
        for task in job.tasks.values():
            if (status := task.status) == "gated":
                gated.append(task.demand)
            elif status in ("bound", "pending", "pipelined"):
                kinds.add(kind := self.vacancies.kind_of(session, task))
                if status == "pending":
                    waiting[kind] = waiting.get(kind, 0) + 1
        taken = {kind: self.vacancies.take(session, kind, n) for kind, n in waiting.items()}
        missing = job.info.min_available - job.counts.placed if session.starts_whole(job) else 1
        need, left = dict[str, int](), max(missing, 1)
        fits = sum(taken.values()) >= left
        for kind in sorted(waiting, key=lambda kind: sorted(kind[1].items())) if fits else ():
            if taken[kind] and left > 0:
                need = combined(need, [kind[1]], min(waiting[kind], left))
                left -= waiting[kind]
        most = job.queue.info.capability.units
        may_start = fits and all(
            [n <= most.get(name, n) for name, n in need.items() if name != SLOTS]
        )
        unusable = combined({}, gated)
        for kind, count in waiting.items():
            if not (may_start and taken[kind]):
                unusable = combined(unusable, [kind[1]], count)
        uses = {(name, nodes) for nodes, demand in kinds for name in demand}
        return Outlook(job.queue, unusable, need, uses, tuple(waiting), fits, _state_of(job))


def _state_of(job: Job) -> object:
    return job.info, job.queue, [(task.info, task.status) for task in job.tasks.values()]


def is_under_way(session: Session, job: Job) -> bool:
    """Whether it has a place for its minimum, or for one task if that is all that it needs."""
    return job.counts.placed > 0 and (
        job.reaches_minimum("placed") or not session.starts_whole(job)
    )


def schedulable(session: Session) -> Mask:
    cordoned: Mask = session.columns.by_field("unschedulable", bool)[: len(session.nodes)]
    return ~cordoned


def shortfall(job: Job, amounts: Units) -> dict[str, int]:
    """By how much the `amounts` fall short of the job's `min_resources`."""
    minimum = job.info.min_resources.units if job.info.min_resources else {}
    gaps = {name: n - amounts.get(name, 0) for name, n in minimum.items() if name != SLOTS}
    return {name: gap for name, gap in gaps.items() if gap > 0}


def still_to_come(job: Job) -> dict[str, int]:
    """The part of its `min_resources` that no task asks for yet."""
    if job.info.min_resources is None:
        return {}
    return shortfall(job, combined({}, [task.demand for task in job.tasks.values()]))


def podless(session: Session) -> list[Job]:
    """The jobs that state `min_resources`, and have no tasks yet."""
    queues = (queue for queue in session.queues.values() if any(queue.own.expected.values()))
    return [job for queue in queues for job in queue.jobs if not job.tasks and still_to_come(job)]
