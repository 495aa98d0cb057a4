"""How the host's reports and refusals change the books."""

from collections.abc import Iterator
from contextlib import contextmanager

from batchsched.cluster.backoff import Backoff
from batchsched.cluster.books import Books
from batchsched.cluster.decisions import Bind, Decision, Eviction
from batchsched.cluster.job import Job
from batchsched.cluster.node import Node
from batchsched.cluster.readings import changed_fields
from batchsched.cluster.status import (
    ABSENT,
    BOUND,
    FAILED,
    GATED,
    OCCUPYING,
    PENDING,
    PIPELINED,
    STUCK,
    SUCCEEDED,
    TERMINATING,
)
from batchsched.cluster.task import Assignment, State, Task
from batchsched.model import JobInfo, JobPhase, NodeInfo, QueueInfo, Resource, TaskInfo, TaskPhase
from batchsched.model.resource import NOTHING

_STATUS_ON_A_NODE = {
    TaskPhase.ACTIVE: BOUND,
    TaskPhase.TERMINATING: TERMINATING,
    TaskPhase.UNKNOWN: STUCK,
    TaskPhase.SUCCEEDED: SUCCEEDED,
    TaskPhase.FAILED: FAILED,
}
_ACTIVE = TaskPhase.ACTIVE
_MONITORED = frozenset({"annotations", "images", "usage"})
"""These change all the time, so they cut no back-off short."""


def apply_node(books: Books, info: NodeInfo, *, matters: bool) -> None:
    """It `matters` unless the node is known, and no session has read what changes."""
    node = books.nodes.get(info.name)
    changed = {"allocatable"} if node is None else set(changed_fields(node._info, info))
    node = node or books.missing_nodes.pop(info.name, None)
    node = node or Node(info, books.readings)
    node._describe(info, books.cluster_wide)
    books.nodes[info.name] = node
    if matters:
        books.nodes_changed(node)
    if "allocatable" in changed:
        books.changes.freed_nodes.add(info.name)
    books.changes.released |= not changed <= _MONITORED


def remove_node(books: Books, name: str) -> None:
    node = books.nodes.pop(name)
    node._describe(NodeInfo(name, NOTHING))
    node._row = -1
    if node._tasks:
        books.missing_nodes[name] = node
    books.nodes_changed(node)


def follow_cluster_resources(books: Books) -> None:
    amounts = {name: info.amount for name, info in books.cluster_resources.items()}
    books.cluster_wide = Resource(amounts).units
    for node in books.nodes.values():
        node._describe(node._info, books.cluster_wide)
    books.forget_caches()
    books.changes.any = books.changes.released = True


def apply_queue(books: Books, info: QueueInfo) -> None:
    if (awaited := books.queues.missing.get(info.name)) is not None:
        books.changes.jobs |= awaited._jobs
    books.queues.apply(info)


def remove_queue(books: Books, name: str) -> None:
    books.changes.jobs |= books.queues.known[name]._jobs
    books.queues.remove(name)


def apply_job(books: Books, info: JobInfo) -> None:
    job = books.jobs.get(info.name) or books.missing_jobs.pop(info.name, None)
    if job is None:
        job = Job(info, books.moment, known=True)
        books.queues.join(job)
    else:
        if not job._known or _replaces(info.uid, job.info.uid):
            job.phase, job._seen, job._refusal = info.phase, books.moment, None
            books.backoffs.pop(job, None)
        elif info.phase is not job.info.phase:
            job.phase = info.phase
        _redescribe(books, job, info, known=True)
    books.jobs[info.name] = job
    books.changes.jobs[job] = None


def remove_job(books: Books, name: str) -> None:
    job = books.jobs.pop(name)
    job.phase, job._refusal = JobPhase.PENDING, None
    if job._tasks:
        _redescribe(books, job, JobInfo(name), known=False)
        books.missing_jobs[name] = job
    else:
        books.queues.leave(job)
        job._known = False
    books.changes.jobs[job] = None


def _redescribe(books: Books, job: Job, info: JobInfo, *, known: bool) -> None:
    with _uncounted(books, job):
        books.queues.leave(job)
        job._describe(info)
        job._known = known
        books.queues.join(job)


@contextmanager
def _uncounted(books: Books, job: Job) -> Iterator[None]:
    """Take a job's tasks off the books, and put them back as the job then is."""
    members = [(task, task._state) for task in job._tasks.values()]
    for task, _ in members:
        books.move(task, (ABSENT, None, (), task._since))
        job._leave(task)
    yield
    for task, state in members:
        job._join(task)
        books.move(task, state)


def apply_task(books: Books, info: TaskInfo) -> None:
    task = books.tasks.get(info.name)
    if task is not None and (_replaces(info.uid, task.info.uid) or _came_back(task, info)):
        remove_task(books, info.name)
        task = None
    if task is None:
        task = books.tasks[info.name] = Task(info, books.moment)
        state = _reported_state(books, task, info)
        _enrol(books, task)
        books.move(task, state)
        return
    state = _reported_state(books, task, info)
    if task.status in OCCUPYING and (
        state[:2] != (task.status, task.node) or info.requests != task.info.requests
    ):
        _free_room(books, task)
    if info.node is not None or state[0] not in OCCUPYING:
        task._bind = None
    if info.phase is not _ACTIVE or state[0] not in OCCUPYING:
        task._eviction = None
    books.move(task, (ABSENT, None, (), task._since))
    left = _withdraw(books, task)
    task._describe(info)
    _enrol(books, task)
    books.move(task, state)
    _drop_if_unused(books, left)


def remove_task(books: Books, name: str) -> None:
    task = books.tasks.pop(name)
    if task.status in OCCUPYING:
        _free_room(books, task)
    books.move(task, (ABSENT, None, (), task._since))
    _drop_if_unused(books, _withdraw(books, task))


def _replaces(uid: str | None, earlier: str | None) -> bool:
    return uid != earlier and uid is not None and earlier is not None


def _came_back(task: Task, info: TaskInfo) -> bool:
    """Whether a task's first uid is that of its successor, and not one that it had all along.

    It was placed or told to stop, so a report that it waits cannot be news of the same task.
    """
    first_uid = task.info.uid is None and info.uid is not None
    past_waiting = task.info.node is not None or task.status in (TERMINATING, STUCK)
    return first_uid and past_waiting and info.node is None and info.phase is _ACTIVE


def _free_room(books: Books, task: Task) -> None:
    books.changes.freed_nodes.add(task.node or "")
    books.changes.released = True


def _reported_state(books: Books, task: Task, info: TaskInfo) -> State:
    """What a task's state becomes with the report `info`. Unanswered decisions still hold."""
    status, node = _STATUS_ON_A_NODE[info.phase], info.node
    held: Assignment = (*info.cards, *info.devices, *info.volumes)
    if task.status in OCCUPYING and node in (None, task.node):
        node = task.node
        if task.assignment:  # what the report leaves out stays as it was decided
            cards, devices = info.cards or task.cards, info.devices or task.devices
            held = (*cards, *devices, *(info.volumes or task.volumes))
        overdue = task.status is STUCK and status is TERMINATING and info.phase is task.info.phase
        status = STUCK if overdue else status
    elif node is None and status in OCCUPYING:
        if status is not BOUND or not info.managed:
            status = ABSENT
        elif info.gates:
            status = GATED
        elif task.status is PIPELINED:
            return task._state
        else:
            told_before = task.status is not ABSENT and task.info.nominated_node
            node = None if told_before == info.nominated_node else info.nominated_node
            status = PENDING if node is None else PIPELINED
        held = ()
    if task._eviction is not None and status is BOUND:
        status = task.status
    unchanged = status is task.status and node == task.node
    return status, node, held, task._since if unchanged else books.moment


def _enrol(books: Books, task: Task) -> None:
    info = task.info
    if not info.managed:
        return
    if info.job is None:
        job = _solo_job(books, task)
    elif known := books.jobs.get(info.job) or books.missing_jobs.get(info.job):
        job = known
    else:
        job = books.missing_jobs[info.job] = Job(JobInfo(info.job), books.moment, known=False)
        books.queues.join(job)
    job._join(task)
    books.changes.jobs[job] = None


def _solo_job(books: Books, task: Task) -> Job:
    told = task.info
    info = JobInfo(
        told.name,
        queue=told.queue,
        priority=told.priority,
        uid=told.uid,
        created=told.created,
        namespace=told.namespace,
        labels=told.labels,
        annotations=told.annotations,
    )
    job = books.solo_jobs.get(told.name)
    if job is None:
        job = books.solo_jobs[told.name] = Job(info, task._seen, known=True)
        books.queues.join(job)
    else:
        _redescribe(books, job, info, known=True)
    return job


def _withdraw(books: Books, task: Task) -> Job | None:
    job = task.job
    if job is not None:
        job._leave(task)
        books.changes.jobs[job] = None
        if job.info.min_resources is not None:
            books.queues.stale_jobs[job] = None
    return job


def _drop_if_unused(books: Books, job: Job | None) -> None:
    """Forget a job that existed only for its tasks, once it has none."""
    if job is not None and not job._tasks:
        for jobs in (books.solo_jobs, books.missing_jobs):
            if jobs.get(job.name) is job:
                del jobs[job.name]
                books.queues.leave(job)
                job._known = False


def wake(books: Books, name: str | None) -> None:
    """Have the next cycle try the job of this name, or this task's. Without a name, all jobs."""
    if name is None:
        books.forget_caches()
    else:
        task = books.tasks.get(name)
        for job in filter(None, (books.jobs.get(name), task.job if task else None)):
            books.changes.jobs[job] = None
    books.changes.any = True


def refuse(books: Books, decision: Decision, reason: str) -> None:
    task = books.tasks.get(decision.task)
    if task is None or task.job is None or _replaces(decision.uid, task.info.uid):
        return
    served: Job | None = task.job
    if isinstance(decision, Bind):
        if task._bind is None or task._bind.serial != decision._serial:
            return
        _refuse_bind(books, task, task._bind.before)
        task.job._refusal = reason
    elif isinstance(decision, Eviction):
        if task._eviction is None or task._eviction.serial != decision._serial:
            return
        served = task._eviction.serves
        _refuse_eviction(books, task, task._eviction.before, served)
    elif task.status is PIPELINED and task.node == decision.node:
        books.move(task, (PENDING, None, (), books.moment))
    else:
        return
    changes = books.changes
    changes.any = True
    changes.jobs[task.job] = None
    if served is not None:
        changes.jobs[served] = changes.refused[served] = None
        backoff = books.backoffs.get(served) or Backoff()
        backoff = backoff.after_refusal(books.serial, books.last_cycle or 0)
        if isinstance(decision, Bind):
            backoff = backoff.after_refused_bind(decision.node, decision._serial)
        books.backoffs[served] = backoff


def _refuse_bind(books: Books, task: Task, before: State) -> None:
    books.changes.freed_nodes.add(task.node or "")
    if task.info.phase is not _ACTIVE:
        before = (ABSENT, None, (), books.moment)
    elif task.info.gates:
        before = (GATED, None, (), books.moment)
    elif before[:2] != (PIPELINED, task.node):
        before = (PENDING, None, (), books.moment)
    task._bind = task._eviction = None
    books.move(task, before)


def _refuse_eviction(books: Books, task: Task, before: State, served: Job | None) -> None:
    task._eviction = None
    books.move(task, (BOUND, task.node, task.assignment, before[3]))
    for budget in books.budgets.covering(task.info):
        books.set_spent((budget, task), False)
    for nominee in () if served is None else served._tasks.values():
        if nominee.status is PIPELINED:
            books.move(nominee, (PENDING, None, (), books.moment))
