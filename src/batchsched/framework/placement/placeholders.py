"""The life of a placeholder: made for a victim, and handed over to its replacement or dropped.

In between it is reviewed with the other nominations, and lapses like them.
"""

from collections.abc import Callable, Hashable, Mapping

import attrs

from batchsched.cluster import Job, Task
from batchsched.cluster.placeholders import Placeholder, PlaceholderJob
from batchsched.cluster.status import BOUND, PIPELINED, SUCCEEDED
from batchsched.cluster.task import Moment, State
from batchsched.framework.core.context import Context
from batchsched.framework.core.order import sorted_tasks
from batchsched.model import JobInfo, JobPhase, TaskPhase


def placeholder_for(context: Context, task: Task) -> Placeholder:
    """The task as it will come back. It is not on the books yet."""
    info = attrs.evolve(
        task.info,
        # The cycle's number keeps it apart from one that an earlier eviction has left.
        name=f"replacement {context.books.serial + 1} of {task.name}",
        phase=TaskPhase.ACTIVE,
        node=None,
        nominated_node=None,
        started=None,
        cards=(),
        devices=(),
        volumes=(),
    )
    return Placeholder(info, context.journal.moment, task.name)


def hold(
    context: Context, job: Job, places: Mapping[Placeholder, State], *, consolidated: bool
) -> None:
    """Keep these places for the job's next tasks."""
    journal, told = context.journal, job.info
    info = JobInfo(
        min([task.name for task in places]),
        queue=told.queue,
        priority=told.priority,
        uid=told.uid,
        created=job.created,
        phase=JobPhase.INQUEUE,
        namespace=told.namespace,
        labels=told.labels,
        annotations=told.annotations,
        estimate=told.estimate,
    )
    holder = PlaceholderJob(info, journal.moment, consolidated=consolidated)
    # Unlike the session's own nominations, these are not free to be taken back.
    since = Moment(journal.moment.time)
    for task, (status, node, assignment, _) in places.items():
        journal.set(context.books.set_member, (holder, task), False, True)
        journal.move(task, (status, node, assignment, since))


def drop_needless(context: Context) -> None:
    """Drop those that have lost their room, and those that no replacement will come for."""
    for holder in list(context.books.placeholder_jobs):
        for task in holder.placeholders:
            if task.status is not PIPELINED or not _is_awaited(context, holder, task):
                _drop(context, holder, task)


def hand_over(context: Context) -> None:
    """Nominate the replacements that have come. A gang's wait until there are enough of them."""
    drop_needless(context)
    for holder in sorted(context.books.placeholder_jobs, key=lambda job: job.name):
        job = _owner(context, holder.placeholders[0])
        if job is None or not job.counts.pending:
            continue
        waiting = job.missing_tasks
        if context.starts_whole(job):
            if job.counts.placed + job.counts.pending < job.info.min_available:
                continue
            waiting = [task for task in waiting if _has_its_subgroup(task)]
        waiting = sorted_tasks(context, waiting)
        for likeness in _LIKENESSES:
            alike: dict[Hashable, list[Task]] = {}
            for task in waiting:
                if task.status is not PIPELINED:
                    alike.setdefault((_requests(task), likeness(task)), []).append(task)
            for held in sorted(holder.placeholders, key=lambda task: task.name):
                heirs = alike.get((_requests(held), likeness(held)), [])
                if heir := next((t for t in heirs if _may_take(context, t, held)), None):
                    heirs.remove(heir)
                    state = held._state
                    _drop(context, holder, held)
                    context.journal.move(heir, state)


_LIKENESSES: tuple[Callable[[Task], Hashable], ...] = (
    lambda task: task.origin if isinstance(task, Placeholder) else task.name,
    lambda task: (task.info.role, task.info.labels),
    lambda task: task.info.role,
    lambda task: None,
)
"""Of the tasks with the same requests, the one most like the evicted task gets its room."""


def _requests(task: Task) -> Hashable:
    return task.demand, task.info.card_requests


def _has_its_subgroup(task: Task) -> bool:
    group = task.subgroup
    return group is None or group.counts.placed + group.counts.pending >= group.policy.size


def _may_take(context: Context, task: Task, held: Placeholder) -> bool:
    node = context.books.nodes.get(held.node or "")
    allowed = context.shapes.of(task).core.allowed(context.books)
    if node is None or (allowed is not None and not allowed[node._row]):
        return False
    keys = task.subgroup.policy.keys if task.subgroup else ()
    return all(task.info.labels[key] == held.info.labels.get(key) for key in keys)


def _owner(context: Context, task: Placeholder) -> Job | None:
    books, job = context.books, task.info.job
    return books.solo_jobs.get(task.origin) if job is None else books.jobs.get(job)


def _is_awaited(context: Context, holder: PlaceholderJob, task: Placeholder) -> bool:
    origin, job = context.books.tasks.get(task.origin), _owner(context, task)
    if origin is not None and origin.status in (BOUND, SUCCEEDED):
        return False
    if task.info.job is None:  # a lone task's job goes and comes with it
        return job is None or job.queue is holder.queue
    same = job is not None and (holder.info.uid is None or holder.info.uid == job.info.uid)
    return same and job is not None and job.queue is holder.queue


def _drop(context: Context, holder: PlaceholderJob, task: Placeholder) -> None:
    context.journal.vanish(task)
    context.journal.set(context.books.set_member, (holder, task), True, False)
