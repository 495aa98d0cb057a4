"""Why a waiting task waits, found by trying its job in a session that is then undone."""

from collections import Counter
from collections.abc import Mapping

import attrs
import numpy as np

from batchsched.cluster import Job, Task
from batchsched.cluster.status import GATED, PENDING
from batchsched.framework.fit import NOW, SOON, has_room
from batchsched.framework.nodes import Nodes
from batchsched.framework.placing import Placer
from batchsched.framework.session import Session
from batchsched.framework.terms import Domain
from batchsched.framework.turn import Turn, in_order
from batchsched.model import JobPhase
from batchsched.model.quantity import format_units


@attrs.frozen
class Cause:
    """The `gate` that holds a task back, and the `resources` that it lacks there."""

    gate: str
    reason: str
    resources: frozenset[str] = frozenset()
    turned_away: Mapping[str, int] = attrs.field(factory=dict)


def diagnose(session: Session, job: Job) -> dict[Task, Cause]:
    """The cause for each of the job's pending and gated tasks."""
    tasks = in_order(session, job, job._tasks.values())
    causes = {
        task: Cause("gates", f"held by its scheduling gates: {', '.join(task.info.gates)}")
        for task in job._tasks.values()
        if task.status is GATED
    }
    if common := job_cause(session, job):
        return causes | dict.fromkeys(tasks, common)
    mark = session._journal.mark()
    try:
        return causes | _trial(session, job, tasks)
    finally:
        session._journal.unwind(mark)


def job_cause(session: Session, job: Job) -> Cause | None:
    if job.queue._known and job.phase is JobPhase.PENDING and not session._policy.admits_all:
        if refusals := session.refusals(job):
            reason = "; ".join(refusal.reason for refusal in refusals)
            lacking = frozenset[str]().union(*(refusal.lacking for refusal in refusals))
            return Cause("admission", f"not admitted: {reason}", lacking)
    if blocked := session.blocked(job):
        return Cause("job", blocked)
    return None


class _Witness(Placer):
    """Places as `allocate` does, and keeps the cause of each failure."""

    def __init__(self, session: Session):
        super().__init__(session)
        self.causes: dict[Task, Cause] = {}
        self.most_placed = 0
        self.last: Cause | None = None

    def put(self, task: Task, within: Domain | None, more: int) -> bool:
        placed = super().put(task, within, more)
        if task.job is not None and task.job.counts.placed >= self.most_placed:
            self.most_placed = task.job.counts.placed
            if not placed:
                self.causes[task] = self.last = task_cause(self.session, task, within)
        return placed


def _trial(session: Session, job: Job, tasks: list[Task]) -> dict[Task, Cause]:
    witness = _Witness(session)
    turn = Turn(session, job, witness)
    placed_before = job.counts.placed
    starts = session._starts_whole(job) and not job.reaches_minimum("placed")
    if starts and not turn.start(tasks, None):
        cause = _gang_cause(job, witness, placed_before)
        return {task: _own_cause(witness, task, placed_before, cause) for task in tasks}
    for task in tasks:
        if task.status is PENDING:
            turn.grow(task, None)
    fits = _held_back(session, job)
    unplaced = witness.last or Cause("topology", "no domain within its topology limit has room")
    return {t: witness.causes.get(t, unplaced) if t.status is PENDING else fits for t in tasks}


def _own_cause(witness: _Witness, task: Task, placed_before: int, gang: Cause) -> Cause:
    return witness.causes.get(task, gang) if witness.most_placed == placed_before else gang


def _gang_cause(job: Job, witness: _Witness, placed_before: int) -> Cause:
    last, minimum = witness.last, job.info.min_available
    gated = job.counts.valid - job.counts.placed - job.counts.pending
    if last is None and gated:
        return Cause("gang", f"its gang needs {minimum} tasks, and {gated} have scheduling gates")
    if last is None and (job.info.topology or any(it.topology for it in job.info.subgroups)):
        return Cause(
            "topology", f"no domain within its topology limit has room for {minimum} tasks"
        )
    found = max(witness.most_placed, placed_before)
    short = f"its gang needs {minimum} tasks, and {found} have room"
    if found >= minimum:
        short = "its gang cannot meet the minimum of each role and subgroup"
    if last is None:
        return Cause("gang", short)
    gate = "gang" if found > placed_before and last.gate == "nodes" else last.gate
    return attrs.evolve(last, gate=gate, reason=f"{short}; for the next, {last.reason}")


def _held_back(session: Session, job: Job) -> Cause:
    if note := session._workspace.notes.get(job):
        return Cause("policy", note)
    if job._refusal is not None:
        return Cause("back-off", f"it fits, and backs off after a refused bind: {job._refusal}")
    if session.overused(job.queue):
        return Cause("queue", f"queue {job.queue.name!r} already has its deserved share")
    return Cause("turn", "it fits now, and waits for a cycle whose actions place it")


def task_cause(session: Session, task: Task, within: Domain | None = None) -> Cause:
    """Why one task cannot be placed on the books as they are."""
    on_nodes = _node_cause(session, task, within)
    for limit in session.limits(task.job.queue) if task.job else ():
        if excess := limit.excess(task.demand):
            figures = ", ".join(
                f"{name} {format_units(name, limit.allocated.get(name, 0))} allocated + "
                f"{format_units(name, task.demand[name])} > {format_units(name, limit.amounts[name])}"
                for name in excess
            )
            reason = f"queue {limit.queue.name!r} would exceed its {limit.name}: {figures}"
            if on_nodes is None:
                return Cause("queue", reason, frozenset(excess))
            return attrs.evolve(on_nodes, reason=f"{on_nodes.reason}; and {reason}")
    return on_nodes or Cause("nodes", "it asks for shared cards, and no plugin assigns it any")


def _node_cause(session: Session, task: Task, within: Domain | None) -> Cause | None:
    shape = session._shape(task)
    key = ("cause", shape, within, session._table.version)
    return session._for_planner(key, lambda: _count_refusals(session, task, within))


def _count_refusals(session: Session, task: Task, within: Domain | None) -> Cause | None:
    """A node counts for the first filter on its description that it fails, else for all."""
    books, shape = session._books, session._shape(task)
    nodes = Nodes(books)
    open_ = np.zeros(len(nodes), dtype=bool)
    open_[slice(None) if within is None or within.rows is None else within.rows] = True
    size = int(open_.sum())
    counts, resources = Counter[str](), set()
    for check in shape.core.fixed_filters:
        passes = check.on_descriptions(books)
        counts[check.rule.reason] += int((open_ & ~passes).sum())
        open_ &= passes
    fit = open_.copy()
    for resource, amount in task.demand.items():
        room = has_room(nodes, resource, amount, SOON if books.terminating else NOW)
        if (short := open_ & ~room).any():
            resources.add(resource)
            columns = books.table.columns(resource)
            promised = short & (columns.future + columns.pipelined >= min(amount, 2**62))
            promised &= columns.pipelined > 0
            counts[f"insufficient {resource}"] += int((short & ~promised).sum())
            counts[f"with {resource} held for nominated tasks"] += int(promised.sum())
        fit &= room
    for check in (*shape.core.load_filters, *shape.wide_filters):
        passes = check.run(nodes)
        counts[check.rule.reason] += int((open_ & ~passes).sum())
        fit &= passes
    if fit.any():
        return None
    turned_away = dict((+counts).most_common())
    listed = ", ".join(f"{count} {reason}" for reason, count in turned_away.items())
    where = "" if within is None or within.rows is None else f" in {within.name}"
    reason = f"0/{size} nodes{where} fit: {listed}" if size else "there are no nodes"
    return Cause("topology" if where else "nodes", reason, frozenset(resources), turned_away)
