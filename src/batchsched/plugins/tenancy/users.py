"""The users of one queue: each has a cap, and they take turns."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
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
    Plugin,
    Queue,
    Reads,
    Session,
    Tally,
    Task,
    argument,
    format_units,
    hook,
    register_plugin,
)
from batchsched.model import TaskInfo
from batchsched.plugins.rules.peers import Fellows
from batchsched.plugins.shares import Units, combined, dominant_share


@register_plugin("users")
@attrs.frozen(kw_only=True)
class Users(Plugin):
    """Apply `user_capability` and `user_turns`. A job's user is the value of its `label`."""

    label: str = argument("users.label", "user", validator=attrs.validators.min_len(1))

    @hook
    def enforces(self) -> tuple[str, ...]:
        return ("user_capability", "user_turns")

    def begin(self, session: Session) -> None:
        # Before any job starts, so that turns do not depend on who is asked about first.
        for queue in session.derived(_taking_turns, lambda: _taking_turns(session)):
            self._turns(session, queue)

    def job_key(self, session: Session, job: Job) -> float:
        info = job.queue.info
        turns = info.user_turns and not info.strict_order
        return self._turns(session, job.queue).get(job, 0) if turns else 0

    def blocks(self, session: Session, job: Job) -> str | None:
        """Sums spare the search for victims where only a job's equals and betters could yield."""
        caps = job.queue.info.user_capability.units
        if not caps or job.counts.placed:
            return None
        owner, nodes = (job.queue.name, job.info.labels.get(self.label)), session.columns
        needed = job.info.min_available if session.starts_whole(job) else 1
        for name, cap in caps.items():
            least = sum(sorted([t.demand.get(name, 0) for t in job.missing_tasks])[: needed or 1])
            tally = _HeldByPriority(self.label, name)
            keys = [k for k in nodes.tally_keys(tally).get(owner, ()) if k[1] >= job.info.priority]
            held = sum([nodes.tally_sum(tally, key, terminating=False) for key in keys])
            if least and held + least > cap:
                needs = f"it needs {format_units(name, least)}"
                return f"{needs}; {_standing(owner, name, cap, held)} of no lower priority"
        return None

    def rules(self, session: Session, task: Task) -> Iterable[Filter]:
        job = task.job
        if job is None or not job.queue.info.user_capability.units:
            return ()
        return tuple(self._caps(session, task, job))

    def _caps(self, session: Session, task: Task, job: Job) -> Iterator[Filter]:
        """Only those that the whole job could pass, since a filter on all nodes is slow."""
        asked = session.once((_asked, job, len(job.tasks)), lambda: _asked(job))
        user, nodes = job.info.labels.get(self.label), session.columns
        for name, cap in job.queue.info.user_capability.units.items():
            if amount := task.demand.get(name):
                tally, key = _Held(self.label, name), (job.queue.name, user)
                others = nodes.tally_sum(tally, key, terminating=False) - job.held.get(name, 0)
                if others + asked[name] > cap:
                    yield _WithinCap(tally, key, amount, cap, others)

    def _turns(self, session: Session, queue: Queue) -> dict[Job, float]:
        return session.once((Users, queue), lambda: _turns(session, queue, self.label))


def _taking_turns(session: Session) -> list[Queue]:
    return [queue for queue in session.queues.values() if queue.info.user_turns]


def _turns(session: Session, queue: Queue, label: str) -> dict[Job, float]:
    """For each waiting job, its user's dominant share once the user's earlier ones have started."""
    by_user: dict[str | None, list[Job]] = {}
    for job in queue.jobs:
        by_user.setdefault(job.info.labels.get(label), []).append(job)
    turns = {}
    for jobs in by_user.values():
        held = combined({}, [job.held for job in jobs])
        waiting = [job for job in jobs if job.counts.pending or not job.tasks]
        for job in sorted(waiting, key=lambda job: (-job.info.priority, job.created, job.name)):
            turns[job] = dominant_share(held, session.total)
            held = combined(held, _next_step(job))
    return turns


def _next_step(job: Job) -> list[Units]:
    if not job.tasks and job.info.min_resources is not None:
        return [job.info.min_resources.units]
    tasks = sorted(job.missing_tasks, key=lambda task: task.name)
    return [task.demand for task in tasks[: max(job.info.min_available - job.counts.placed, 1)]]


def _asked(job: Job) -> Units:
    return combined({}, [task.demand for task in job.tasks.values()])


@attrs.frozen
class _Held(Tally):
    """What each user holds in each queue."""

    label: str
    resource: str

    def amounts(self, task: Task) -> Iterable[tuple[Hashable, int]]:
        if (job := task.job) is None or not (amount := task.demand.get(self.resource)):
            return ()
        return [((job.info.queue, job.info.labels.get(self.label)), amount)]


@attrs.frozen
class _HeldByPriority(_Held):
    def amounts(self, task: Task) -> Iterable[tuple[Hashable, int]]:
        priority = task.job.info.priority if task.job else 0
        return [((owner, priority), amount) for owner, amount in _Held.amounts(self, task)]

    def group(self, key: Any) -> Hashable:
        owner: Hashable = key[0]
        return owner


def _standing(owner: tuple[str, str | None], resource: str, cap: int, held: int) -> str:
    queue, user = owner
    whose = "the jobs without a user" if user is None else f"user {user!r}"
    most, has = format_units(resource, cap), format_units(resource, held)
    return f"{whose} may hold {resource} {most} in queue {queue!r}, and has {has} in other jobs"


@attrs.frozen(cache_hash=True)
class _WithinCap(BoundedFilter):
    """Its `key` is the queue and the user. The user's other jobs hold `others`."""

    tally: _Held
    key: tuple[str, str | None]
    amount: int
    cap: int
    others: int

    reads = Reads.ALL_NODES
    order_matters = False

    @property
    def reason(self) -> str:
        return f"of no use, as {_standing(self.key, self.tally.resource, self.cap, self.others)}"

    def _left(self, nodes: Nodes) -> int:
        return self.cap - nodes.tally_sum(self.tally, self.key, terminating=False)

    def passes(self, nodes: Nodes) -> Mask:
        return np.full(len(nodes), self.amount <= self._left(nodes))

    def traits(self, nodes: Nodes) -> Sequence[NDArray[Any]]:
        return ()

    def most_in_all(
        self, nodes: Nodes, task: TaskInfo, fellows: Fellows, slots: Column, evicting: bool
    ) -> int:
        return max(self.cap if evicting else self._left(nodes), 0) // self.amount
