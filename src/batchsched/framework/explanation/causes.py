"""What keeps one job or one task from being placed on the books as they are."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import attrs
import numpy as np

from batchsched.cluster import Job, Task
from batchsched.cluster.table import HUGE, Mask
from batchsched.framework.api.values import Domain, Limit
from batchsched.framework.core.fit import NOW, SOON, When, has_room
from batchsched.framework.explanation.values import Gate, Miss
from batchsched.framework.extension.session import Session
from batchsched.model import JobPhase
from batchsched.model.frozen import EMPTY
from batchsched.model.quantity import format_units


@attrs.frozen
class Cause:
    """The `gate` that holds a task back, and the `resources` that it lacks there.

    Attributes:
        task: The member that found no room, `within` a domain, after so many were `placed`.
        limit: The limit of its queue that it would pass.
    """

    gate: Gate
    reason: str
    resources: frozenset[str] = frozenset()
    turned_away: Mapping[str, int] = EMPTY
    task: Task | None = None
    within: Domain | None = None
    placed: int = 0
    limit: Limit | None = None
    misses: Sequence[Miss] = ()


def job_cause(session: Session, job: Job) -> Cause | None:
    """What keeps all of a job's tasks waiting, whatever the nodes hold."""
    voted_on = (
        job.queue._known and job.phase is JobPhase.PENDING and not session._context.hooks.admits_all
    )
    if refusals := session.refusals(job) if voted_on else ():
        reason = "; ".join(refusal.reason for refusal in refusals)
        lacking = frozenset[str]().union(*(refusal.lacking for refusal in refusals))
        return Cause(Gate.ADMISSION, f"not admitted: {reason}", lacking)
    if blocked := session.blocked(job):
        return Cause(Gate.JOB, blocked)
    return None


def task_cause(session: Session, task: Task, within: Domain | None) -> Cause:
    """Why the task, which has just been tried, found no place."""
    within = None if within is None or within.rows is None else within
    # Room held for the job's own nominees is told from that held for others.
    own = task.job if task.job and task.job.counts.pipelined else None
    key = ("cause", session._context.shape(task), within, own, session._context.table.version)
    cause = session._context.for_action(key, lambda: _node_cause(session, task, within))
    for limit in session.limits(task.job.queue) if task.job else ():
        # A share of all that there is says nothing that the full nodes do not.
        excess = [
            name
            for name in limit.excess(task.demand)
            if cause is None or limit.amounts[name] < session.total.get(name, 0)
        ]
        if excess:
            reason = _limit_reason(limit, task, excess)
            if cause is None:
                return Cause(Gate.QUEUE, reason, frozenset(excess), task=task, limit=limit)
            cause = attrs.evolve(cause, reason=f"{cause.reason}; and {reason}", limit=limit)
            break
    cause = cause or Cause(Gate.NODES, "it asks for shared cards, and no plugin assigns it any")
    return attrs.evolve(cause, task=task)


def _limit_reason(limit: Limit, task: Task, resources: Sequence[str]) -> str:
    figures = ", ".join(
        f"{name} {format_units(name, limit.allocated.get(name, 0))} allocated + "
        f"{format_units(name, task.demand[name])} > {format_units(name, limit.amounts[name])}"
        for name in resources
    )
    return f"queue {limit.queue.name!r} would exceed its {limit.name}: {figures}"


def room_counted(session: Session) -> When:
    """The most that placing without eviction can count on."""
    return SOON if session._context.books.terminating else NOW


def domain_mask(session: Session, within: Domain | None) -> Mask:
    mask = np.zeros(session._context.table.size, dtype=bool)
    mask[slice(None) if within is None or within.rows is None else within.rows] = True
    return mask


def _node_cause(session: Session, task: Task, within: Domain | None) -> Cause | None:
    """A node counts for the first filter on its description that it fails, else for all."""
    eligible = domain_mask(session, within)
    size = np.count_nonzero(eligible)
    counts, resources = Counter[str](), set()
    for check in session._context.shape(task).core.fixed_filters:
        passes = check.on_descriptions(session._context.books)
        counts[check.rule.reason] += int(np.count_nonzero(eligible & ~passes))
        eligible &= passes
    fit = eligible.copy()
    for reason, resource, fails in _failures_on_load(session, task):
        fit &= ~fails
        if count := int(np.count_nonzero(eligible & fails)):
            counts[reason] += count
            resources |= {resource} if resource else set()
    if fit.any():
        return None
    turned_away = dict((+counts).most_common())
    listed = ", ".join(f"{count} {reason}" for reason, count in turned_away.items())
    where = f" in {within.name}" if within else ""
    reason = f"0/{size} nodes{where} fit: {listed}" if size else f"there are no nodes{where}"
    gate = Gate.TOPOLOGY if within else Gate.NODES
    return Cause(gate, reason, frozenset(resources), turned_away, within=within)


def _failures_on_load(session: Session, task: Task) -> Iterator[tuple[str, str | None, Mask]]:
    """Each reason, the resource that it is about, and the nodes that it holds for."""
    nodes, shape = session.columns, session._context.shape(task)
    for resource, amount in task.demand.items():
        short = ~has_room(nodes, resource, amount, room_counted(session))
        if session._context.books.nominees:
            promised = _promised(session, task, resource) & short
            yield f"with {resource} held for nominated tasks", resource, promised
            short &= ~promised
        yield f"insufficient {resource}", resource, short
    for check in (*shape.core.load_filters, *shape.cross_node_filters):
        yield check.rule.reason, None, ~check.run(nodes)


def _promised(session: Session, task: Task, resource: str) -> Mask:
    """The nodes that would have room but for the nominees of other jobs."""
    columns = session._context.table.columns(resource)
    others = columns.pipelined.copy()
    for member in task.job._tasks.values() if task.job and task.job.counts.pipelined else ():
        if member in session._context.books.nominees and (
            node := session.nodes.get(member.node or "")
        ):
            others[node._row] -= min(member.demand.get(resource, 0), HUGE)
    promised: Mask = (others > 0) & (columns.future + others >= min(task.demand[resource], HUGE))
    return promised
