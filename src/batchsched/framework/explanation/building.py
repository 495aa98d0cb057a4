"""Putting an explanation together."""

from collections.abc import Iterable

import attrs

from batchsched.cluster import Job, Task
from batchsched.cluster.status import ABSENT, ALLOCATED, OCCUPYING, PENDING, PIPELINED, TERMINATING
from batchsched.framework.core.order import job_key
from batchsched.framework.explanation.causes import Cause, job_cause
from batchsched.framework.explanation.diagnosis import diagnose
from batchsched.framework.explanation.eviction import eviction_outlook, listed
from batchsched.framework.explanation.misses import nearest_misses
from batchsched.framework.explanation.scores import scores_of
from batchsched.framework.explanation.values import Explanation, Gate, Place
from batchsched.framework.extension.session import Session
from batchsched.model import JobPhase


def explain(session: Session, subject: Task | Job) -> Explanation:
    job, cause = job_of(subject), cause_of(session, subject)
    eviction = eviction_outlook(session, job, cause) if job and cause else ()
    return attrs.evolve(describe(session, subject, cause), eviction=eviction)


def replacements(session: Session) -> dict[str, str]:
    """The reasons of the waiting tasks that will take over held room in the next cycle."""
    moved = session._context.journal.moved_since(0).items()
    heirs = (task for task, was in moved if was[0] is PENDING and task.status is PIPELINED)
    return {task.name: _task_state(session, task) for task in heirs}


def job_of(subject: Task | Job) -> Job | None:
    return subject if isinstance(subject, Job) else subject.job


def cause_of(session: Session, subject: Task | Job) -> Cause | None:
    """A job's cause is that of its first task that does not fit."""
    job = job_of(subject)
    if job is None or not job._waits:
        return None

    def examine(cause: Cause) -> Cause:
        if cause.task is None or not cause.turned_away:
            return cause
        return attrs.evolve(cause, misses=nearest_misses(session, cause.task, cause.within))

    causes = diagnose(session, job, examine)
    if isinstance(subject, Task):
        return causes.get(subject)
    blocking = (cause for cause in causes.values() if cause.gate is not Gate.TURN)
    return next(blocking, None) or next(iter(causes.values()), None) or job_cause(session, job)


def describe(session: Session, subject: Task | Job, cause: Cause | None) -> Explanation:
    """All but the prospects of eviction."""
    job = job_of(subject)
    if cause is None or job is None:
        if isinstance(subject, Job):
            reason = _job_state(subject) + _lost_nodes(session, subject.tasks.values())
            return Explanation(name=subject.name, gate=None, reason=reason)
        scores = scores_of(session, subject) if job and subject.status in ALLOCATED else ()
        reason = _task_state(session, subject) + _lost_nodes(session, [subject])
        return Explanation(name=subject.name, gate=None, reason=reason, scores=scores)
    return Explanation(
        name=subject.name,
        gate=cause.gate,
        reason=cause.reason + _lost_nodes(session, job.tasks.values() if subject is job else ()),
        resources=cause.resources,
        task=cause.task.name if cause.task else None,
        place=_place(session, job),
        turned_away=cause.turned_away,
        misses=cause.misses,
    )


def _place(session: Session, job: Job) -> Place | None:
    if not job.queue._known:
        return None
    own = job_key(session._context, job)
    waiting = [
        (job_key(session._context, other), other.name)
        for other in job.queue._jobs
        if other is not job and other._waits and (other.counts.pending or not other._tasks)
    ]
    ahead = [name for key, name in sorted(waiting) if key < own]
    return Place(job.queue.name, len(ahead) + 1, len(waiting) + 1, tuple(ahead))


def _lost_nodes(session: Session, tasks: Iterable[Task]) -> str:
    lost = [task for task in tasks if task.status in OCCUPYING and task.node not in session.nodes]
    if not lost:
        return ""
    where = f"node {lost[0].node} is" if len({task.node for task in lost}) == 1 else "nodes are"
    return f"; {where} gone, and the host has yet to remove or fail {listed(lost)}"


def _job_state(job: Job) -> str:
    counts = job.counts
    if not job._tasks:
        admitted = "awaits admission" if job.phase is JobPhase.PENDING else f"is {job.phase}"
        return f"it {admitted}, and has no tasks yet"
    nodes = sorted(
        {task.node for task in job._tasks.values() if task.status in ALLOCATED and task.node}
    )
    where = f", on {', '.join(nodes)}" if 0 < len(nodes) <= 6 else f", on {len(nodes):,} nodes"
    pipelined = f" and {counts.pipelined} pipelined" * bool(counts.pipelined)
    ready = f"{counts.ready} of {len(job._tasks)} tasks ready{pipelined}"
    return f"{job.phase}, with {ready}{where * bool(nodes)}"


def _task_state(session: Session, task: Task) -> str:
    if task.status is ABSENT:
        return "it was withdrawn" if task.info.managed else "it is another scheduler's to place"
    state = f"{task.status}{f' on {task.node}' * bool(task.node)}"
    if task.status is PIPELINED and (node := session.nodes.get(task.node or "")):
        leaving = [other for other in node._tasks.values() if other.status is TERMINATING]
        awaited = f"{listed(leaving)} to leave" if leaving else "the rest of its gang to have room"
        if not leaving and task.job and task.job.counts.placed == 1:
            awaited = "an action to bind it"
        return f"{state}: it waits for {awaited}"
    if task._eviction is not None and task._eviction.serves is not None:
        return f"{state}: evicted for {task._eviction.serves.name}"
    return state if task.info.managed else f"{state}, placed by another scheduler"
