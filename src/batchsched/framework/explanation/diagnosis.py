"""Why a waiting task waits, found by trying its job in a session that is then undone.

Each trial starts from the same books, so gangs of the same shapes in the same queue fare the same.
When all jobs are diagnosed, the first of them is tried, and the others take its reasons.
"""

from collections.abc import Callable, Hashable, Iterable

import attrs

from batchsched.cluster import Job, Task
from batchsched.cluster.status import GATED, PENDING
from batchsched.framework.api.values import Domain, Refusal
from batchsched.framework.explanation.causes import Cause, job_cause, task_cause
from batchsched.framework.explanation.values import Gate
from batchsched.framework.extension.session import Session
from batchsched.framework.placement.domains import DomainSearch
from batchsched.framework.placement.gang import GangPlacement, in_order
from batchsched.framework.placement.placer import Placer

_MEMBER = "\0"

Examiner = Callable[[Cause], Cause]
"""Adds to a task's cause while the books still show the members placed before it."""


def diagnose(session: Session, job: Job, examine: Examiner | None = None) -> dict[Task, Cause]:
    """The cause for each of the job's pending tasks, in order, and then for its gated ones."""
    tasks = in_order(session._context, job, job._tasks.values())
    gated = {
        task: Cause(Gate.GATES, f"held by its scheduling gates: {', '.join(task.info.gates)}")
        for task in job._tasks.values()
        if task.status is GATED
    }
    if common := job_cause(session, job):
        return dict.fromkeys(tasks, common) | gated
    return (_causes(session, job, tasks, examine) if tasks else {}) | gated


def _causes(
    session: Session, job: Job, tasks: list[Task], examine: Examiner | None
) -> dict[Task, Cause]:
    mark = session._context.journal.mark()
    try:
        causes = _trial(session, job, tasks, _RecordingPlacer(session, examine))
    finally:
        session._context.journal.unwind(mark)
    if causes and (note := action_notes(session, job)):
        causes = {task: _with_note(cause, note) for task, cause in causes.items()}
    return causes


def all_reasons(session: Session, jobs: Iterable[Job]) -> dict[str, str]:
    """The reason for each of these jobs' waiting tasks, by name."""
    reasons: dict[str, str] = {}
    tried: dict[Hashable, list[tuple[str, int]]] = {}
    for job in jobs:
        counts = job.counts
        if counts.valid > counts.placed + counts.pending:  # it has gated tasks
            reasons |= {task.name: cause.reason for task, cause in diagnose(session, job).items()}
        elif counts.pending and (common := job_cause(session, job)):
            reasons |= dict.fromkeys((task.name for task in job.missing_tasks), common.reason)
        elif counts.pending:
            tasks = in_order(session._context, job, job._tasks.values())
            key = _likeness(session, job, tasks)
            if key is None or key not in tried:
                causes, positions = (
                    _causes(session, job, tasks, None),
                    {t: i for i, t in enumerate(tasks)},
                )
                tried[key] = [_template(causes[task], positions) for task in tasks]
            for task, (reason, position) in zip(tasks, tried[key], strict=True):
                reasons[task.name] = reason.replace(_MEMBER, tasks[position].name)
    return dict(sorted(reasons.items()))


def _likeness(session: Session, job: Job, tasks: list[Task]) -> Hashable | None:
    """All that a trial's outcome depends on, or None if that includes who the job is."""
    info, context = job.info, session._context
    if (
        job.counts.placed
        or info.topology
        or info.subgroups
        or job._refusal
        or action_notes(session, job)
    ):
        return None
    members = tuple((context.shape(task), task.info.role) for task in tasks)
    if not all(shape.is_plain for shape, _ in members):
        return None
    minimums = info.min_available, tuple(job.role_minimums.items()), session.starts_whole(job)
    return job.queue, minimums, members, tuple(map(id, context.limits(job.queue)))


def _template(cause: Cause, positions: dict[Task, int]) -> tuple[str, int]:
    """The reason with a blank for the member that it names, and that member's position."""
    if cause.task not in positions:
        return cause.reason, 0
    return cause.reason.replace(f"; for {cause.task.name}, ", f"; for {_MEMBER}, "), positions[
        cause.task
    ]


def action_notes(session: Session, job: Job) -> str:
    """What the actions hold the job back for, or have promised it."""
    said = (action.explain(session, job) for _, action in session.config._actions)
    return "; ".join(filter(None, said))


class _RecordingPlacer(Placer):
    """Places as `allocate` does, and keeps the cause of each failure in its best attempts."""

    def __init__(self, session: Session, examine: Examiner | None):
        super().__init__(session._context)
        self._session = session
        self._examine = examine
        self.causes: dict[Task, Cause] = {}
        self.most_placed = 0
        self.last: Cause | None = None
        self.last_placed = -1

    def put(self, task: Task, within: Domain | None, more: int) -> bool:
        placed = super().put(task, within, more)
        count = task.job.counts.placed if task.job else 0
        self.most_placed = max(self.most_placed, count)
        if not placed and (count > self.last_placed or task not in self.causes):
            cause = self.causes[task] = self._cause(task, within, count)
            if count > self.last_placed:
                self.last, self.last_placed = cause, count
        return placed

    def _cause(self, task: Task, within: Domain | None, count: int) -> Cause:
        last, shape = self.last, self.context.shape
        unchanged = last and not task.subgroup and (count, within) == (self.last_placed, None)
        if last and last.task and unchanged and shape(last.task) is shape(task):
            return last
        cause = task_cause(self._session, task, within)
        return self._examine(cause) if self._examine else cause


def _trial(
    session: Session, job: Job, tasks: list[Task], recorder: _RecordingPlacer
) -> dict[Task, Cause]:
    gang = GangPlacement(
        session._context, job, recorder, DomainSearch(session._context, job, explaining=True)
    )
    before, fits = job.counts.placed, _held_back(session, job)
    starts = session.starts_whole(job) and not job.reaches_minimum("placed")
    if starts and not gang.start(tasks, None):
        if gang.refusal is not None and recorder.last is None:
            return dict.fromkeys(tasks, _no_domain(gang.refusal))
        shared, last = _gang_cause(job, recorder, before), recorder.last
        if gang.gave_up:
            reason = (
                f"{shared.reason}; the search for another arrangement gave up at its step limit"
            )
            return dict.fromkeys(tasks, attrs.evolve(shared, reason=reason))
        if last is None or last.task is None or recorder.last_placed > before or last.within:
            return dict.fromkeys(tasks, shared)
        # Members like the one that found no room at all have its cause, whatever their gang.
        shape = session._context.shape(last.task)
        return {task: last if session._context.shape(task) is shape else shared for task in tasks}
    for task in tasks:
        if task.status is PENDING and not gang.grow(task, None) and gang.refusal is not None:
            recorder.causes[task] = _no_domain(gang.refusal)
    causes = {}
    for task in tasks:
        own = recorder.causes.get(task)
        causes[task] = own or _subgroup_cause(task, recorder) if task.status is PENDING else fits
    return causes


def _no_domain(refusal: Refusal) -> Cause:
    return Cause(Gate.TOPOLOGY, refusal.reason, refusal.lacking)


def _gang_cause(job: Job, recorder: _RecordingPlacer, before: int) -> Cause:
    last, minimum = recorder.last, job.info.min_available
    gated = job.counts.valid - job.counts.placed - job.counts.pending
    needs = f"its gang needs {minimum} task{'s' * (minimum != 1)}"
    if job.counts.valid - gated < minimum or (last is None and gated):
        return Cause(Gate.GANG, f"{needs}, and scheduling gates hold {gated} back")
    if last is None or last.task is None:
        for group in job.subgroups:
            if (size := group.counts.valid) < group.policy.size:
                part = f"its subgroup {group.name} has only {size} of {group.policy.size}"
                return Cause(Gate.GANG, f"{needs}, and {part}")
        if job.info.topology or any(policy.topology for policy in job.info.subgroups):
            return Cause(
                Gate.TOPOLOGY, f"{needs}, and no domain within its topology limit has room"
            )
        return Cause(Gate.GANG, "its gang cannot meet the minimum of each role and subgroup")
    found = recorder.last_placed
    if found >= minimum:
        needs += " with each role's and subgroup's minimum"
    if last.within is not None:
        needs += " within its topology limit"
    progress = f", and finds room for {found}" if found else ""
    gate = Gate.GANG if found > before and last.gate is Gate.NODES else last.gate
    reason = f"{needs}{progress}; for {last.task.name}, {last.reason}"
    return attrs.evolve(last, gate=gate, reason=reason, placed=found)


def _subgroup_cause(task: Task, recorder: _RecordingPlacer) -> Cause:
    """For a task that was never tried, or was taken back with the rest of its subgroup."""
    group = task.subgroup
    if group is None:
        return Cause(Gate.TOPOLOGY, "no domain within its topology limit has room")
    needs = f"its subgroup {group.name} needs {group.policy.size} tasks"
    for name, member in sorted(group._tasks.items()):
        if cause := recorder.causes.get(member):
            return attrs.evolve(cause, reason=f"{needs}; for {name}, {cause.reason}")
    if (ready := group.counts.placed + group.counts.pending) < group.policy.size:
        return Cause(Gate.GANG, f"{needs}, and has {ready}")
    return Cause(Gate.TOPOLOGY, f"{needs}, and no domain within its topology limit has room")


def _held_back(session: Session, job: Job) -> Cause:
    if job._refusal is not None:
        return Cause(Gate.BACK_OFF, f"it fits, and backs off after a refused bind: {job._refusal}")
    if session.overused(job.queue) and not all(task.best_effort for task in job._tasks.values()):
        return Cause(Gate.QUEUE, f"queue {job.queue.name!r} already has its deserved share")
    return Cause(Gate.TURN, "it fits now, and waits for a cycle whose actions place it")


def _with_note(cause: Cause, note: str) -> Cause:
    if cause.gate is Gate.TURN:
        return Cause(Gate.POLICY, f"it fits; {note}")
    return attrs.evolve(cause, reason=f"{cause.reason}; {note}")
