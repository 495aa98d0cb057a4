"""What the plans of one cycle mean for each other, and for the jobs that still wait."""

from collections.abc import Collection, Sequence

from batchsched.cluster import Job, Node, Subgroup, Tally, Task
from batchsched.cluster.status import PIPELINED
from batchsched.framework.api.node_columns import Nodes
from batchsched.framework.api.rules import BoundedFilter
from batchsched.framework.api.values import Claim, Limit
from batchsched.framework.core.context import Context
from batchsched.framework.eviction.lenders import lends
from batchsched.framework.eviction.plan import Plan, keep_their_places, still_pass
from batchsched.framework.eviction.shortlist import shortlist
from batchsched.framework.eviction.sources import OtherQueues, highest_victim
from batchsched.framework.eviction.victims import Victim

_MOST_RETRIED = 64
"""More would set off a further wave of evictions, which is left to the next cycle."""


def rivals_of(context: Context, plans: Sequence[Plan]) -> list[Job]:
    """The waiting jobs that might be entitled to the room of these plans' nominees."""
    kinds, rivals = context.hooks.eviction_kinds, dict[Job, None]()
    lowest: dict[object, Job] = {}
    for plan in plans:
        known = lowest.setdefault(plan.job.queue, plan.job)
        lowest[plan.job.queue] = min(known, plan.job, key=lambda job: job.info.priority)
    for evictor in lowest.values() if "preempt" in kinds else ():
        waiting = (job for job in evictor.queue._jobs if job.counts.pending)
        priority = evictor.info.priority
        rivals.update({job: None for job in waiting if highest_victim(context, job) >= priority})
    if "reclaim" in kinds:
        # A job that came after a plan has already met its nominees, and was thwarted or not.
        last = context.hooks.last_evicting
        preempts_last = last is not None and "reclaim" not in last.evicts
        late = [
            p.job
            for p in plans
            if (p.borrows if p.selector.source.kind == "reclaim" else preempts_last)
        ]
        for job in context.books.all_jobs() if late else context.thwarted:
            if job.counts.pending and job not in rivals:
                evictors = lowest.values() if job in context.thwarted else late
                demand = max((task.demand for task in job.missing_tasks), key=len)
                claim = Claim("reclaim", job, None, demand, frozenset(demand))
                queues = {evictor.queue for evictor in evictors} - {job.queue}
                if any(queue.info.reclaimable and lends(context, claim, queue) for queue in queues):
                    rivals[job] = None
    waiting = (job for job in rivals if job._waits and job.queue._known)
    return [job for job in waiting if not context.books.backs_off(job)]


def newly_entitled(context: Context, victims: Sequence[Victim]) -> Sequence[Job]:
    """The waiting jobs that may be able to reclaim, now that their queues have lost these."""
    jobs = []
    for queue in {victim.job.queue: None for victim in victims if victim.kind == "reclaim"}:
        below_share: dict[frozenset[str], bool] = {}
        for job in queue._jobs:
            if job.counts.pending and job._waits and not context.books.backs_off(job):
                names = frozenset[str]().union(*[task.demand for task in job.missing_tasks])
                if names not in below_share:
                    token = Claim("reclaim", job, None, dict.fromkeys(names, 1), names)
                    below_share[names] = not names <= OtherQueues().barred(context, token)
                jobs += [job] * below_share[names]
                if len(jobs) > _MOST_RETRIED:
                    return ()
    return shortlist(context, ("reclaim",), jobs)


def evictors_keep_their_places(context: Context) -> bool:
    """Whether the nominees of those who evicted still pass their filters."""
    return all(
        keep_their_places(context, [t for t in job._tasks.values() if t.status is PIPELINED])
        for job in context.evictors
    )


def spare_needless(context: Context, plans: Sequence[Plan]) -> None:
    """Give back the victims that later plans have made needless."""
    nominees: dict[Job, list[Task]] = {}
    for task in context.books.nominees:
        if task.job is not None and not context.shape(task).is_plain:
            nominees.setdefault(task.job, []).append(task)
    gangs = [_Nominees(context, job, tasks) for job, tasks in nominees.items()]
    limits = [
        (limit, limit.excess(dict.fromkeys(limit.amounts, 0)))
        for queue in context.served_queues
        for limit in context.limits(queue)
    ]
    ended_by = {victim.ends: plan for plan in plans for victim in plan.victims if victim.ends}
    for plan in plans[:-1]:
        placed = plan.placed
        if not placed or len(placed) != plan.job.counts.pipelined:
            continue
        names = {state[1] or "" for victim in plan.victims for state in victim.before.values()}
        nodes = [node for node in map(context.books.nodes.get, names) if node is not None]
        # Its victim may be the surplus of a gang that another plan then took whole.
        ended = [
            gang
            for victim in plan.victims
            for gang in (victim.job, next(iter(victim.before)).subgroup)
            if gang is not None and ended_by.get(gang, plan) is not plan
        ]

        def others_keep_their_places(
            nodes: list[Node] = nodes, job: Job = plan.job, ended: list[Job | Subgroup] = ended
        ) -> bool:
            return (
                all(map(_keeps_its_promises, nodes))
                and all(map(_is_whole_or_gone, ended))
                and all(_is_no_worse(*limit) for limit in limits)
                and all(gang.still_pass(nodes) for gang in gangs if gang.job is not job)
            )

        plan.spare(others_keep_their_places)


class _Nominees:
    """One job's nominees. They are tested again only if what their filters read has changed."""

    def __init__(self, context: Context, job: Job, tasks: list[Task]):
        self.job = job
        self._context = context
        self._tasks = tasks
        self._look()

    def still_pass(self, refilled: Collection[Node]) -> bool:
        """Victims may have come back to the `refilled` nodes."""
        names = {node.name for node in refilled} if self._reads_nodes else ()
        untouched = not names or not any([task.node in names for task in self._tasks])
        if untouched and self._reads_only_tallies and self._counts() == self._seen:
            return True
        if not still_pass(self._context, [t for t in self._tasks if t.status is PIPELINED]):
            return False
        self._look()
        return True

    def _look(self) -> None:
        context = self._context
        shapes, view = set(map(context.shape, self._tasks)), Nodes(context.books, future=True)
        self._reads_nodes = any([shape.core.load_filters for shape in shapes])
        checks = {check for shape in shapes for check in shape.cross_node_filters}
        for check in checks:
            check.run(view)
        self._reads_only_tallies = (None, None) not in view._read and all(
            [isinstance(check.rule, BoundedFilter) for check in checks]
        )
        self._read = {(tally, key) for tally, key in view._read if isinstance(tally, Tally)}
        self._listed = {key for what, key in view._read if what is None and isinstance(key, Tally)}
        sums, keys = self._counts()
        self._seen = [{node: list(it) for node, it in by_node.items()} for by_node in sums], keys

    def _counts(self) -> tuple[list[dict[Node, list[int]]], list[int]]:
        """The sums that were read, and how many keys there are. Victims that return add keys."""
        book = self._context.books.tally
        sums = [book(tally).sums.get(key, {}) for tally, key in self._read]
        return sums, [len(book(tally).sums) for tally in self._listed]


def _keeps_its_promises(node: Node) -> bool:
    return all(node._future(name) >= 0 for name, amount in node._pipelined.items() if amount)


def _is_whole_or_gone(gang: Job | Subgroup) -> bool:
    if isinstance(gang, Job):
        return gang.reaches_minimum() or not gang.counts.bound
    return not 0 < gang.counts.bound < gang.policy.size


def _is_no_worse(limit: Limit, excess: dict[str, int]) -> bool:
    now = limit.excess(dict.fromkeys(limit.amounts, 0))
    return all(over <= excess.get(name, 0) for name, over in now.items())
