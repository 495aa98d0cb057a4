"""Finding the jobs that a claim cannot touch, by asking the plugins once about each."""

import math
from collections.abc import Collection

from batchsched.cluster import Job, Queue
from batchsched.framework.api.values import Claim
from batchsched.framework.core.context import Context
from batchsched.framework.eviction.claims import Claims
from batchsched.framework.eviction.precheck import protected_jobs
from batchsched.framework.eviction.scope import Scope
from batchsched.framework.eviction.selector import VictimSelector

_FEW_JOBS = 200


def is_unbounded(context: Context, claims: Claims, claim: Claim) -> bool:
    """Whether only `justifies_preempt` can tell the candidates, and it is quick to ask it."""
    if claim.kind != "preempt" or len(claim.job.queue._jobs) > 4 * _FEW_JOBS:
        return False
    scope, queue = claims.scope(claim), claim.job.queue
    reach = scope.queues.get(queue)
    return reach is not None and reach.ceiling == math.inf and len(scope.jobs(queue)) <= _FEW_JOBS


def out_of_reach(
    selector: VictimSelector, scope: Scope, claim: Claim, queues: Collection[Queue]
) -> frozenset[Job]:
    """The jobs that may lose nothing as the books stand. More victims would not change that."""
    context, spared = selector.context, set(scope.spared)
    protected = protected_jobs(context, selector.source)
    for queue in filter(queues.__contains__, scope.queues):
        for job in scope.jobs(queue):
            tasks = scope.covered(context, job._tasks.values())
            if verdict := "protected" if job in protected else selector.screen(claim, job, tasks):
                spared.add(job)
                if verdict == "protected" and not scope.best_effort:
                    protected.add(job)
    return frozenset(spared)
