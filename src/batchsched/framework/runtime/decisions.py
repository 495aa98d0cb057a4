"""From a session's journal to the decisions that its host gets."""

from collections.abc import Mapping, Sequence

from batchsched.cluster import Bind, Eviction, Nomination, Task
from batchsched.cluster.placeholders import Placeholder, PlaceholderJob
from batchsched.cluster.status import BOUND, TERMINATING
from batchsched.cluster.task import Assumption, State
from batchsched.framework.eviction.victims import Victim
from batchsched.framework.extension.session import Session


def issue(
    session: Session, moved: Mapping[Task, State]
) -> tuple[Sequence[Bind], Sequence[Nomination], Sequence[Eviction]]:
    """Number the decisions, so that a refusal can be told from that of an earlier one."""
    books = session._context.books
    books.serial = serial = books.serial + 1
    victims = {
        task: victim
        for statement in session._statements.committed
        if statement._victims
        for victim in statement._victims.since()
        for task in victim.before
    }
    moment, held = session._context.journal.moment, dict[str, Placeholder]()
    for holder in books.placeholder_jobs:
        held |= {task.origin: task for task in holder.placeholders if task._seen is moment}
    binds, evictions = [], []
    for task, before in moved.items():
        name, node, job, uid = task.name, task.node or "", _job_name(task), task.info.uid
        if task.status is BOUND:
            bind = Bind(
                task=name,
                node=node,
                job=job,
                uid=uid,
                serial=serial,
                cards=task.cards,
                devices=task.devices,
                volumes=task.volumes,
            )
            task._bind = Assumption(bind, before, None)
            binds.append(bind)
        elif task.status is TERMINATING:
            victim = victims[task]
            served = victim.claim.job if victim.claim else None
            eviction = Eviction(
                task=name,
                node=node,
                job=job,
                uid=uid,
                serial=serial,
                for_job=served.name if served else None,
                cause=_cause(victim, held.get(name)),
                forced=victim.forced,
                to=held[name].node if name in held else None,
            )
            task._eviction = Assumption(eviction, before, served)
            evictions.append(eviction)
    nominations = [
        Nomination(task=t.name, node=t.node or "", job=_job_name(t), uid=t.info.uid, serial=serial)
        for t in sorted(books.nominees, key=lambda task: task.name)
        if not isinstance(t, Placeholder)
    ]
    return tuple(binds), tuple(nominations), tuple(evictions)


def _job_name(task: Task) -> str:
    return task.info.job or task.name


def _cause(victim: Victim, held: Placeholder | None) -> str:
    if victim.claim is None:
        return victim.cause
    job = victim.claim.job
    whole = ", with its whole gang" if victim.ends is victim.job and len(victim.before) > 1 else ""
    if held is not None and isinstance(held.job, PlaceholderJob) and held.job.consolidated:
        return f"moved for {job.name}{whole}"
    if victim.claim.kind == "reclaim":
        return f"reclaimed by queue {job.queue.name} for {job.name}{whole}"
    return f"preempted for {job.name}{whole}"
