"""What a job asks for, and how it stands without victims. It is the same for every source."""

from functools import cached_property

from batchsched.cluster import Job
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
            core = kinds[i].shape.core
            slots = room.slots(kinds[i], kinds) if core.load_filters else room.by_room(core)
            most[i] = room.most(kinds[i], kinds, slots)
            if not need.is_met_by(most):
                return False
        return True
