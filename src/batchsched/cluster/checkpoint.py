"""All that a cluster knows, as frozen values. Forks, pickles and snapshots go through here.

A checkpoint holds the host's reports and what the books know beyond them: unanswered decisions,
nominations, first-seen times and back-offs. Sums and indexes are left out, since applying the
reports to empty books counts them again. A time of None stands for the next cycle's.

Snapshots store these classes and fields by name. So never rename one, and give a new field a
default.
"""

import itertools
from collections.abc import Iterable, Sequence

import attrs

from batchsched.cluster.backoff import Backoff
from batchsched.cluster.books import Books
from batchsched.cluster.decisions import Bind, Eviction
from batchsched.cluster.inbox import Event
from batchsched.cluster.job import Job
from batchsched.cluster.placeholders import Placeholder, PlaceholderJob
from batchsched.cluster.status import TaskStatus
from batchsched.cluster.task import Assignment, Assumption, Moment, State
from batchsched.model import Info, JobInfo, JobPhase, TaskInfo
from batchsched.model.growing import Growing

JobKey = tuple[str, str]
"""Whether a job is `described`, a lone task's (`solo`) or `missing`, and its name."""


@attrs.frozen
class Placement(Growing):
    """A task's `State`."""

    status: TaskStatus
    node: str | None
    assignment: Assignment
    since: float | None


@attrs.frozen
class TaskRecord(Growing):
    name: str
    seen: float | None
    placement: Placement


@attrs.frozen
class JobRecord(Growing):
    kind: str
    name: str
    phase: JobPhase
    seen: float | None
    refusal: str | None = None
    just_refused: bool = False
    backoff: Backoff | None = None


@attrs.frozen
class DecisionRecord(Growing):
    """An `Assumption`."""

    decision: Bind | Eviction
    before: Placement
    serves: JobKey | None = None


@attrs.frozen
class PlaceholderRecord(Growing):
    info: TaskInfo
    origin: str
    job: JobInfo
    placement: Placement


@attrs.frozen(kw_only=True)
class Checkpoint(Growing):
    objects: list[list[Info]]
    tasks: list[TaskRecord]
    jobs: list[JobRecord]
    binds: list[DecisionRecord]
    evictions: list[DecisionRecord]
    spent_budgets: dict[str, frozenset[tuple[str, str | None]]]
    inbox: list[Event]
    room_came_free: bool
    serial: int
    last_cycle: float | None
    placeholders: Sequence[PlaceholderRecord] = ()


def export(books: Books, objects: Iterable[Info], inbox: Iterable[Event]) -> Checkpoint:
    keys, tasks = _job_keys(books), books.tasks.values()

    def records(assumptions: Iterable[Assumption | None]) -> list[DecisionRecord]:
        return [
            DecisionRecord(decision, _placement(before), keys.get(serves) if serves else None)
            for decision, before, serves in filter(None, assumptions)
        ]

    refused, backoffs = books.changes.refused, books.backoffs
    return Checkpoint(
        objects=[list(of_a_kind) for _, of_a_kind in itertools.groupby(objects, type)],
        tasks=[TaskRecord(task.name, task._seen.time, _placement(task._state)) for task in tasks],
        jobs=[
            JobRecord(
                *key, job.phase, job._seen.time, job._refusal, job in refused, backoffs.get(job)
            )
            for job, key in sorted(keys.items(), key=lambda pair: pair[1])
        ],
        binds=records(task._bind for task in tasks),
        evictions=records(task._eviction for task in tasks),
        spent_budgets={
            name: frozenset(budget._spent)
            for name, budget in books.budgets.by_name.items()
            if budget._spent
        },
        inbox=list(inbox),
        room_came_free=books.changes.released,
        serial=books.serial,
        last_cycle=books.last_cycle,
        placeholders=[
            PlaceholderRecord(task.info, task.origin, job.info, _placement(task._state))
            for job in books.placeholder_jobs
            for task in job.placeholders
        ],
    )


def restore(books: Books, checkpoint: Checkpoint) -> None:
    """Complete new books that have just been given the checkpoint's objects."""
    jobs = {key: job for job, key in _job_keys(books).items()}
    moments: dict[float | None, Moment] = {None: books.moment}

    def moment(time: float | None) -> Moment:
        return moments.get(time) or moments.setdefault(time, Moment(time))

    def state(placement: Placement) -> State:
        return placement.status, placement.node, placement.assignment, moment(placement.since)

    def assumption(record: DecisionRecord) -> Assumption:
        serves = None if record.serves is None else jobs[record.serves]
        return Assumption(record.decision, state(record.before), serves)

    for job_record in checkpoint.jobs:
        job = jobs[job_record.kind, job_record.name]
        job._seen, job._refusal = moment(job_record.seen), job_record.refusal
        books.set_phase(job, job_record.phase)
        if job_record.just_refused:
            books.changes.refused[job] = None
        if job_record.backoff is not None:
            books.backoffs[job] = job_record.backoff
    for task_record in checkpoint.tasks:
        task, placed = books.tasks[task_record.name], state(task_record.placement)
        if task._state[:-1] != placed[:-1]:
            books.move(task, placed)
        task._seen, task._since = moment(task_record.seen), placed[-1]
    holders: dict[str, PlaceholderJob] = {}
    for held in checkpoint.placeholders:
        since = moment(held.placement.since)
        holder = holders.setdefault(held.job.name, PlaceholderJob(held.job, since))
        placeholder = Placeholder(held.info, since, held.origin)
        books.set_member((holder, placeholder), True)
        books.move(placeholder, state(held.placement))
    for record in checkpoint.binds:
        books.tasks[record.decision.task]._bind = assumption(record)
    for record in checkpoint.evictions:
        books.tasks[record.decision.task]._eviction = assumption(record)
    for name, spent in checkpoint.spent_budgets.items():
        books.budgets.by_name[name]._spent = set(spent)
    books.changes.released = checkpoint.room_came_free
    books.serial, books.last_cycle = checkpoint.serial, checkpoint.last_cycle


def _placement(state: State) -> Placement:
    status, node, assignment, since = state
    return Placement(status, node, assignment, since.time)


def _job_keys(books: Books) -> dict[Job, JobKey]:
    kinds = {"described": books.jobs, "solo": books.solo_jobs, "missing": books.missing_jobs}
    return {job: (kind, name) for kind, jobs in kinds.items() for name, job in jobs.items()}
