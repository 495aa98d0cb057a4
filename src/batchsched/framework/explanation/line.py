"""The whole line of waiting jobs, as data.

A queue's turn depends on what it holds, so the line cannot be had by sorting. Each job is supposed
to start, on no real node, before the next one is asked for.
"""

from collections.abc import Iterable, Iterator, Sequence

import attrs

from batchsched.cluster import Job
from batchsched.cluster.status import PIPELINED
from batchsched.framework.core.order import Line
from batchsched.framework.extension.hook_names import is_marked
from batchsched.framework.extension.session import Session
from batchsched.framework.placement.gang import in_order
from batchsched.model.growing import Growing

_NOWHERE = "(in line)"

Turn = tuple[Job, float | None, Sequence[str]]


@attrs.frozen(kw_only=True)
class PlaceInLine(Growing):
    """A waiting `job` of this `queue`, and its `position` among the jobs of all queues, from 1.

    Attributes:
        expected_start: When its reservation begins, if it has one and that can be told.
        reserved_nodes: The nodes that are reserved for it, or that its tasks are nominated to.
    """

    job: str
    queue: str
    position: int
    expected_start: float | None = None
    reserved_nodes: Sequence[str] = ()


def whole_line(session: Session) -> list[PlaceInLine]:
    context, places = session._context, dict[Job, PlaceInLine]()
    waiting = session._worklist.jobs
    session._worklist.jobs = [job for job in waiting if not context.books.backs_off(job)]
    if context.hooks.admits_all:
        session.admit()
    for queue in {job.queue: None for job in waiting if job.queue._known}:
        session.limits(queue)  # shares are fixed before anyone starts
    kept = {job: rest for hook in context.hooks.keeps_room for job, *rest in hook(session)}
    with session.suppose() as future:
        for job, start, nodes in _turns(session, [*waiting, *kept]):
            if job in places:
                continue
            start, nodes = kept.get(job, (start, nodes))
            nominated = (task.node for task in job._tasks.values() if task.status is PIPELINED)
            places[job] = PlaceInLine(
                job=job.name,
                queue=job.info.queue,
                position=len(places) + 1,
                expected_start=start,
                reserved_nodes=tuple(sorted({*nodes, *filter(None, nominated)})),
            )
            needed = max(job.info.min_available - job.counts.placed, 1)
            for task in in_order(context, job, job._tasks.values())[:needed]:
                future.put(task, _NOWHERE)
    return list(places.values())


def _turns(session: Session, waiting: Sequence[Job]) -> Iterator[Turn]:
    """Those that an action serves in its own order, the admitted, the unadmitted, and the rest."""
    admitted = list(session.waiting_jobs())
    for _, action in session.config._actions:
        if (line_up := getattr(action, "line_up", None)) and is_marked(line_up):
            yield from line_up(session)
    yield from _unreserved(Line(session._context, admitted))
    yield from _unreserved(session.unadmitted_jobs())
    yield from _unreserved(sorted(waiting, key=lambda job: (job.created, job.name)))


def _unreserved(jobs: Iterable[Job]) -> Iterator[Turn]:
    return ((job, None, ()) for job in jobs)
