"""What a job asks for, and how it stands without victims. It is the same for every source."""

from functools import cached_property

import numpy as np

from batchsched.cluster import Job
from batchsched.cluster.table import HUGE
from batchsched.framework.api.values import Refusal
from batchsched.framework.core.context import Context
from batchsched.framework.core.fit import FUTURE
from batchsched.framework.eviction.needs import Need
from batchsched.framework.placement.capacity import Capacity
from batchsched.framework.placement.kinds import pending_kinds
from batchsched.framework.placement.quorum import Quorum


def need_of(context: Context, job: Job) -> Need | None:
    """What the job's next step needs: its minimum, or one task. None if it has no pending task."""
    if not job.counts.pending:
        return None
    starts = context.starts_whole(job) and not job.reaches_minimum("placed")
    return Need.of(pending_kinds(context, job), Quorum.of(job) if starts else Quorum(1))


class Request:
    """Holds for as long as the books stay as they are."""

    def __init__(self, context: Context, job: Job):
        self.context = context
        self.job = job
        self.need = need_of(context, job)

    @cached_property
    def refusals(self) -> list[Refusal]:
        """The votes against its admission, in all tiers."""
        return self.context.refusals(self.job, past_lack_of_room=True)

    @property
    def lacks_only_room(self) -> bool:
        return all([refusal.lacking for refusal in self.refusals])

    @cached_property
    def may_fit(self) -> bool:
        """False only if the gang would find no place without victims."""
        context, need = self.context, self.need
        if need is None or any([it.excess(need.least) for it in context.limits(self.job.queue)]):
            return False
        room, kinds = Capacity(context, FUTURE), need.kinds
        most = [len(kind.tasks) for kind in kinds]
        # The commonest kind is the likeliest to lack room.
        for i in sorted(range(len(kinds)), key=most.__getitem__, reverse=True):
            most[i] = room.most(kinds[i], kinds, room.by_room(kinds[i].shape.core))
            if not need.is_met_by(most):
                return False
        return True

    @cached_property
    def surely_fits(self) -> bool:
        """Each kind but the commonest must have more nodes than the other tasks could fill."""
        context, need, info = self.context, self.need, self.job.info
        if need is None or not self.may_fit or info.topology or info.subgroups:
            return False
        kinds = sorted(need.kinds, key=lambda kind: len(kind.tasks))
        everyone = sum([len(kind.tasks) for kind in kinds])
        if len(kinds) > 1 and everyone > need.tasks:
            return False
        for kind in kinds:
            task, shape = kind.tasks[0].info, context.shape(kind.tasks[0])
            if not shape.is_plain or shape.core.fixed_filters != kind.shape.core.fixed_filters:
                return False
            if task.card_requests or task.device_claims or task.volume_claims:
                return False
            if max(kind.demand.values()) >= HUGE:
                return False
        room = Capacity(context, FUTURE)
        nodes = (np.count_nonzero(room.by_room(kind.shape.core)) for kind in kinds[:-1])
        return all(count >= everyone for count in nodes)
