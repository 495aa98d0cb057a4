"""The hooks of `progress`, each handed to the part that answers it."""

import math
from collections.abc import Iterable, Iterator, Sequence

import attrs

from batchsched.framework import (
    Claim,
    Filter,
    Job,
    Limit,
    Queue,
    Refusal,
    Session,
    Task,
    hook,
    register_plugin,
)
from batchsched.plugins.durations import seconds
from batchsched.plugins.progress import admission, reservations, short_gangs, unreclaimable
from batchsched.plugins.progress.holds import Hold, Holds
from batchsched.plugins.progress.lost_work import imminent_save, lost_work
from batchsched.plugins.progress.survey import Survey
from batchsched.plugins.progress.switches import Switches


@register_plugin("progress")
@attrs.frozen(kw_only=True)
class Progress(Switches):
    """Let no room idle while a job could use it, and no job wait for ever.

    Attributes:
        usable_shares: Shares divide the room that tasks can use among the demand that can use it.
        lend: A queue may pass its share, once the others have had their turns within theirs.
        weighted_surplus: Under capacity, what is left above `deserved` is shared by weight.
        cap_unreclaimable: Under capacity, what cannot be reclaimed stays within `deserved`.
        admit_by_placement: A job is admitted if its minimum could be placed, and keeps that room.
        spare_work: Of otherwise equal victims, those go that lose the least work. Eviction waits
            up to `save_wait` seconds for a victim's next checkpoint, except for a higher priority.
        reservations: So many jobs in each pool of nodes reserve room after `max_wait` seconds.
        mend_gangs: A short gang keeps room for `gang_grace` seconds, and is then released.
    """

    def uses(self, hook: str) -> bool:
        switch = {
            "borrows": self.lend,
            "limits": self.cap_unreclaimable,
            "admits": self.admit_by_placement,
            "victim_cost": self.spare_work,
            "forbids": any(
                [self.reservations, self.spare_work, self.admit_by_placement, self.mend_gangs]
            ),
            "after_actions": self.mend_gangs,
        }
        return bool(switch.get(hook, True))

    def begin(self, session: Session) -> None:
        survey, holds = Survey.of(session), Holds(session)
        for job in survey.nominated:
            holds.nominations |= {t: t.node for t in job.tasks.values() if t.status == "pipelined"}
        if self.mend_gangs:
            short_gangs.keep_room(session, holds, seconds(self.gang_grace))
        if self.admit_by_placement:
            admission.keep_room(session, holds)
        if self.reservations:
            patience = seconds(self.max_wait)
            reservations.keep_room(session, holds, self.reservations, self._deadline, patience)
        # Only now, so that the holds do not bar the trials that found them.
        in_force = _holds(session)
        in_force.listed, in_force.nominations = holds.listed, holds.nominations

    @hook
    def after_actions(self, session: Session) -> None:
        short_gangs.release(session, seconds(self.gang_grace))

    def end(self, session: Session) -> None:
        if self.reservations:
            reservations.note_starts(session, seconds(self.max_wait))
        # Jobs were turned away by holds that have ended, or that the next session may not renew.
        holds = [hold for hold in _holds(session).listed if hold.job.phase != "Pending"]
        if any([hold.is_over() or hold in admission.voted(session) for hold in holds]):
            session.has_passed(session.clock + 1)

    def admits(self, session: Session, job: Job) -> Refusal | None:
        deadline = self._deadline(job) if self.reservations else None
        return admission.vote(session, _holds(session), job, deadline)

    @hook
    def borrows(self, session: Session, job: Job) -> bool:
        queue, outlook = job.queue, Survey.of(session).outlooks.get(job)
        share = session.deserved(queue)
        if not share or outlook is None or any([h.job is job for h in _holds(session).listed]):
            return False
        need, held = outlook.need, queue.own.allocated
        shared = [name for name in need if name in share]
        names = [name for name in shared if name in queue.info.deserved] or shared
        return any([held.get(name, 0) + need[name] > share[name] for name in names])

    @hook
    def keeps_room(self, session: Session) -> Iterator[tuple[Job, float | None, Sequence[str]]]:
        for hold in _holds(session).listed:
            if not hold.is_over():
                yield hold.job, hold.start if hold.start < math.inf else None, list(hold.room)

    def limits(self, session: Session, queue: Queue) -> Iterable[Limit]:
        if queue.info.reclaimable or "capacity" not in session.config.plugins:
            return ()
        name = "deserved amounts, beyond which a queue that is not reclaimable borrows nothing"
        return [Limit(queue, unreclaimable.stated_share(queue), name)]

    def rules(self, session: Session, task: Task) -> Iterable[Filter]:
        job, holds = task.job, _holds(session)
        if job is None:
            return ()
        filters = list(holds.filters(task, job)) if holds.listed else []
        if self.cap_unreclaimable:
            filters += unreclaimable.filters(session, task, job)
        return filters

    @hook
    def victim_cost(self, session: Session, victims: Sequence[Task]) -> float:
        return lost_work(session, victims)

    def forbids(self, session: Session, claim: Claim, victims: Sequence[Task]) -> str | None:
        job = victims[0].job
        if job is None or job is claim.job:
            return None
        if hold := self._hold_behind(session, claim, job, victims):
            return f"its room is kept for {hold.job.name}, {hold.purpose}"
        if claim.job.info.priority > job.info.priority:
            return None
        until = reservations.shelter_until(session, job, seconds(self.max_wait))
        if claim.kind == "reclaim" and until is not None and not session.has_passed(until):
            return f"{job.name} waited too long to start, and keeps its room until {until:.15g}"
        save = imminent_save(session, victims[0], seconds(self.save_wait))
        if self.spare_work and save is not None and not session.has_passed(save):
            return f"{job.name} is about to save its work, and keeps its room until {save:.15g}"
        return None

    def claim_key(self, session: Session, claim: Claim) -> None:
        return None

    def _hold_behind(
        self, session: Session, claim: Claim, job: Job, victims: Sequence[Task]
    ) -> Hold | None:
        """The hold whose room the claim would get by way of these victims."""
        holds = _holds(session)
        if not holds.listed or not session.is_running(victims[0]):
            return None
        for hold in holds.listed:
            if hold.job is job:  # a move would end it
                moves = claim.kind == "preempt" and not admission.may_oust(session, claim.job, job)
                if moves and not hold.is_over():
                    return hold
            # Its filter counts on their ending, and would give their room away twice.
            awaited = any([task.node in hold.room and task in hold.ending for task in victims])
            if awaited and hold in holds.before(claim.job):
                return hold
        return None

    def _deadline(self, job: Job) -> float:
        own = job.info.max_wait
        return job.created + (seconds(self.max_wait) if own is None else own)


def _holds(session: Session) -> Holds:
    return session.once(Holds, lambda: Holds(session))
