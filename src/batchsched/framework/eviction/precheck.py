"""Whether eviction could possibly help a job, judged from its queue's sums alone."""

from collections.abc import Hashable

import attrs

from batchsched.cluster import Job, Queue
from batchsched.cluster.amounts import Units
from batchsched.framework.api.values import Claim
from batchsched.framework.core.context import Context
from batchsched.framework.eviction.sources import highest_victim, unshielded
from batchsched.model.frozen import FrozenMap


@attrs.frozen(cache_hash=True)
class PreemptionPrecheck:
    """All that the answer depends on, so that equal jobs share it."""

    queue: Queue
    ceiling: float
    demand: Units
    keys: tuple[Hashable, ...]

    @classmethod
    def of(cls, context: Context, job: Job) -> "PreemptionPrecheck | None":
        """None unless the job holds nothing and its pending tasks all demand the same."""
        demands = {id(task.demand): task.demand for task in job.missing_tasks}
        if len(demands) != 1 or job.counts.placed or not job.queue._known:
            return None
        (each,) = demands.values()
        needed = max(job.info.min_available, 1) if context.starts_whole(job) else 1
        demand = FrozenMap({name: amount * needed for name, amount in each.items()})
        hooks, claim = context.hooks.victim_hooks["reclaim"].claim_key, _claim(job, demand)
        keys = (job.info.priority, *[key(context.session, claim) for key in hooks])
        return cls(job.queue, highest_victim(context, job), demand, keys)

    def may_help(self, context: Context, kind: str, job: Job) -> bool:
        """`job` is any of those that have this hope."""
        if kind == "reclaim":
            limits = context.limits(self.queue)
            if any([it.excess(self.demand) for it in limits if not it.subtree]):
                return False  # others' victims free none of this queue's own limit
            return bool(unshielded(context, _claim(job, self.demand)))
        evictable = context.books.preemptable.up_to(self.queue, self.ceiling)
        return bool(evictable) and not any(
            over > evictable.get(name, 0)
            for limit in context.limits(self.queue)
            for name, over in limit.excess(self.demand).items()
        )


def _claim(job: Job, demand: Units) -> Claim:
    return Claim("reclaim", job, None, demand, frozenset(demand))
