"""The fewest tasks whose end would make room, whether or not the scheduler may evict them."""

from collections.abc import Iterator, Mapping

import attrs

from batchsched.cluster import Job, Node, Task
from batchsched.cluster.status import ABSENT, BOUND, STUCK
from batchsched.framework import Session
from batchsched.framework.api.values import Domain
from batchsched.framework.core.fit import SOON, fits, lacking_on
from batchsched.framework.eviction.victims import surplus_with
from batchsched.framework.explanation.causes import Cause, inside
from batchsched.framework.explanation.eviction import possible_rows
from batchsched.framework.placement.domains import DomainSearch
from batchsched.framework.placement.gang import GangPlacement
from batchsched.framework.placement.placer import Placer
from batchsched.inspect.changes import Change, Removal
from batchsched.inspect.proposals.case import Case, some
from batchsched.model import JobInfo, TaskInfo

_NODES_COMPARED = 6
_LARGEST_GANG = 256


def stop_tasks(case: Case) -> Iterator[Change]:
    session, job, task = case.session, case.job, case.cause.task
    if task is None or case.missing > _LARGEST_GANG:
        return
    journal, mark = session._context.journal, session._context.journal.mark()
    turn = GangPlacement(
        session._context,
        job,
        _Clearer(session, job, case.cause),
        DomainSearch(session._context, job, explaining=True),
    )
    starts = session.starts_whole(job) and not job.reaches_minimum("placed")
    placed = turn.start(case.pending, None) if starts else turn.grow(task, None)
    stopped = [it for it in journal.moved_since(mark) if it.status is ABSENT]
    ended = {it.job for it in stopped if it.job and not it.job.counts.bound}
    journal.unwind(mark)
    if placed and stopped:
        singles = [it for it in stopped if it.job not in ended]
        members = [it for other in ended for it in other.tasks.values()]
        removals: list[Removal] = sorted((TaskInfo, it.name) for it in (*singles, *members))
        removals += sorted((JobInfo, other.name) for other in ended)
        names = sorted(f"job {other.name}" for other in ended)
        names += sorted(f"{it.name} on {it.node}" for it in singles)
        yield Change(f"stop or wait for {some(names)}", remove=removals)


class _Clearer(Placer):
    """Ends other tasks where a member finds no room."""

    def __init__(self, session: Session, job: Job, cause: Cause):
        super().__init__(session._context)
        self.session = session
        self._job = job
        self._cause = cause

    def put(self, task: Task, within: Domain | None, more: int) -> bool:
        session, mark = self.session, self.session._context.journal.mark()
        if (
            session._context.rankings.best_row(
                session._context.shape(task), SOON, within.rows if within else None
            )
            < 0
        ):
            self._clear_cheapest(task, within)
        self._free_quota(task)
        if super().put(task, within, 0):
            return True
        session._context.journal.unwind(mark)
        return False

    def _clear_cheapest(self, task: Task, within: Domain | None) -> None:
        session, mark = self.session, self.session._context.journal.mark()
        allowed = inside(session, within)
        rows = possible_rows(session, attrs.evolve(self._cause, task=task))
        costs = {}
        for row in [row for row in rows if allowed[row]][:_NODES_COMPARED]:
            if self._clear(task, session._context.table.nodes[row]):
                costs[row] = session._context.journal.mark() - mark
            session._context.journal.unwind(mark)
        if costs:
            self._clear(task, session._context.table.nodes[min(costs, key=costs.__getitem__)])

    def _clear(self, task: Task, node: Node) -> bool:
        """End what covers most of the lack, until none is left. For a filter, try each alone."""
        session = self.session
        while lack := lacking_on(node, task.demand):
            if not self._end_most_useful(list(node.tasks.values()), lack):
                return False
        mark = session._context.journal.mark()
        for other in [None, *sorted(filter(self._may_end, node.tasks.values()), key=_name)]:
            if other is not None:
                self._end(other)
            if fits(session._context.books, session._context.shape(task), node, SOON):
                return True
            session._context.journal.unwind(mark)
        return False

    def _free_quota(self, task: Task) -> None:
        for limit in self.session.limits(self._job.queue):
            if limit.excess(task.demand):
                below = (it for it in self.session.queues.values() if limit.queue in it.ancestors)
                queues = [limit.queue, *(below if limit.subtree else ())]
                members = [t for it in queues for job in it.jobs for t in job.tasks.values()]
                while (over := limit.excess(task.demand)) and self._end_most_useful(members, over):
                    pass

    def _end_most_useful(self, tasks: list[Task], lack: Mapping[str, int]) -> bool:
        def cost(task: Task) -> tuple[float, int, int, str]:
            cover = sum(min(task.demand.get(name, 0) / short, 1) for name, short in lack.items())
            gang = task.job.counts.bound if task.job else 1
            return -cover, gang, task.job.info.priority if task.job else 0, task.name

        useful = (it for it in tasks if self._may_end(it) and not lack.keys().isdisjoint(it.demand))
        if chosen := min(useful, key=cost, default=None):
            self._end(chosen)
        return chosen is not None

    def _may_end(self, task: Task) -> bool:
        system = task.info.critical or task.info.namespace == "kube-system"
        new = task._since is self.session._context.journal.moment
        return task.status in (BOUND, STUCK) and task.job is not self._job and not (system or new)

    def _end(self, task: Task) -> None:
        """With its gang, unless that can spare it."""
        job, tasks = task.job, [task]
        if job is not None and task.status is BOUND:
            gang = [it for it in job.tasks.values() if it.status is BOUND]
            tasks = surplus_with(job, task) or gang
        for it in tasks:
            self.session._context.journal.vanish(it)


def _name(task: Task) -> str:
    return task.name
