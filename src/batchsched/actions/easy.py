"""Reservations with backfilling, as in Lifka's EASY scheduler."""

import math
from collections.abc import Iterator, Sequence

import attrs

from batchsched.actions.reservations.backlog import JobGroup, WaitingJob
from batchsched.actions.reservations.line_pass import LinePass, heads_of_line
from batchsched.actions.reservations.reservation import (
    Place,
    Reservation,
    SpareRoom,
    Unreserved,
)
from batchsched.actions.reservations.search import is_too_large, reserve, surely_possible
from batchsched.actions.reservations.timeline import Timeline
from batchsched.framework import Action, Filter, Job, Session, argument, hook, register_action

_NAMED_NODES = 3


@register_action("easy")
@attrs.frozen(kw_only=True)
class Easy(Action):
    """In place of `allocate`: the first blocked jobs reserve the earliest room that fits them.

    Others start only if they cannot delay that. Without estimates the reserved nodes drain, and a
    task that has run for `service_age` seconds is waited for only if there is no other way. With
    `keep_turn`, a job keeps its reservation until it starts, unless a higher priority comes.
    """

    reservations: int = attrs.field(default=1, validator=attrs.validators.ge(1))
    service_age: float = argument("serviceAge", 7 * 24 * 3600, validator=attrs.validators.ge(0))
    keep_turn: bool = argument("keepTurn", True)

    only_places = True

    def run(self, session: Session) -> None:
        _EasyPass(session, self).run()

    @hook
    def line_up(self, session: Session) -> Iterator[tuple[Job, float | None, list[str]]]:
        reserved = {
            made.job: (None if made.drains else made.start, list(made.wanted))
            for made in self._recall(session)
        }
        jobs = _EasyPass(session, self).jobs_in_line()
        return ((job, *reserved.get(job, (None, []))) for job in jobs)

    def explain(self, session: Session, job: Job) -> str | None:
        made = session.once(self, lambda: self._recall(session))
        for reservation in made:
            if reservation.job is job:
                return f"it has {_describe(session, reservation)}"
        if not made:
            return None
        first = made[0]
        why = "it has no estimate, and" if job.info.estimate is None and not first.drains else "it"
        return f"{why} must not delay {first.job.name}, which has {_describe(session, first)}"

    def _recall(self, session: Session) -> list[Reservation]:
        made: list[Reservation] = []
        timeline = Timeline(session, self.service_age, keep=False)
        for name, plan in heads_of_line(session).items():
            job = session.jobs.get(name)
            if job and (waiter := WaitingJob(session, job)).needed:
                made += filter(None, [reserve(session, waiter, made, timeline, plan)])
        return made


def _describe(session: Session, reservation: Reservation) -> str:
    nodes = sorted(reservation.wanted)
    where = ", ".join(nodes[:_NAMED_NODES])
    if len(nodes) > _NAMED_NODES:
        where += f" and {len(nodes) - _NAMED_NODES} more"
    if reservation.drains:
        return f"reserved {where}, to be drained: running tasks lack estimates"
    wait = reservation.start - session.clock
    when = f"in {wait:.10g} s" if wait else "as soon as tasks that are due have ended"
    return f"reserved room on {where}, and is expected to start at {reservation.start:.15g}, {when}"


class _EasyPass(LinePass):
    def __init__(self, session: Session, action: Easy):
        super().__init__(session, keep_turn=action.keep_turn)
        self._action = action
        self._made: list[Reservation] = []
        self._withheld: dict[Reservation, dict[str, int]] = {}
        self._spares: dict[tuple[Reservation, ...], SpareRoom] = {}

    def _block(self, waiter: WaitingJob) -> None:
        session, action, made = self._session, self._action, self._made
        if len(made) == action.reservations:
            if not self._room.holds(waiter.least):
                self._backlog.skip_group(waiter)
            return
        # Only trying would take long to find that out, and the next job in line is tried too.
        if not waiter.possible and is_too_large(session, waiter):
            return
        name, fitting = waiter.job.name, self._room.fitting(self._backlog.groups.values())
        if action.reservations == 1 and self._bars_nobody(waiter, fitting):
            self._heads.append((name, ()))
            self._over = True
            return
        timeline = Timeline(session, action.service_age, keep=True)
        if reservation := reserve(session, waiter, made, timeline, self._plans.get(name, ())):
            made.append(reservation)
            self._forget_balances()
            places = reservation.places if reservation.searched else ()
            self._heads.append((name, tuple([(place.task.name, place.node) for place in places])))
            if len(made) == action.reservations:
                self._backlog.skip_groups(but=fitting)

    def _stands_in_line(self, waiter: WaitingJob) -> bool:
        if len(self._made) < self._action.reservations:
            return super()._stands_in_line(waiter)
        return self._pass_over(waiter, [])

    def _bars_nobody(self, waiter: WaitingJob, fitting: set[JobGroup]) -> bool:
        """Whether the job's reservation is sure, and no other job fits to make it matter."""
        others = sum([len(group.entries) for group in fitting]) - (waiter.group in fitting)
        if others or self._backlog.growing:
            return False
        return self._plans.get(waiter.job.name) == () or surely_possible(self._session, waiter)

    def _serve(self, waiter: WaitingJob) -> bool:
        session, made = self._session, self._made
        if not made:
            return super()._serve(waiter)
        end = session.clock + waiter.estimate
        met = [reservation for reservation in made if reservation.meets(end)]
        if any([self._plainly_delays(waiter, reservation) for reservation in met]):
            return self._pass_over(waiter, met)
        if len(session.nodes) > 1:
            if not self._room.has_slots(waiter):
                return self._pass_over(waiter, [])
            if met and not self._room.has_slots(waiter, self._spare(met)):
                return self._pass_over(waiter, met)
        if not session.overused(waiter.job.queue):
            for filters in self._ever_stricter(waiter.job, met):
                if (outcome := self._backfill(waiter, met, filters)) is not None:
                    return outcome
        return False

    def _pass_over(self, waiter: WaitingJob, met: list[Reservation]) -> bool:
        """Room only shrinks during a pass, so of its group only those that meet fewer may start."""
        if len(self._made) == self._action.reservations:
            starts = [reservation.start for reservation in met if not reservation.drains]
            # A hair longer, since whether a job meets a reservation is a sum that was rounded.
            longest = (
                max(starts) - self._session.clock + 2 * math.ulp(max(starts)) if starts else -1
            )
            self._backlog.skip_group(waiter, longer_than=longest)
        return False

    def _plainly_delays(self, waiter: WaitingJob, reservation: Reservation) -> bool:
        withheld = self._withheld.get(reservation)
        if withheld is None:
            withheld = self._withheld[reservation] = reservation.withheld(self._session)
        return any([n + withheld.get(name, 0) > self._room[name] for name, n in waiter.least])

    def _spare(self, met: list[Reservation]) -> SpareRoom:
        session, key = self._session, tuple(met)
        if key not in self._spares:
            spare = ((node, it.spare(session, node)) for it in met for node in it.wanted)
            self._spares[key] = SpareRoom(session, spare)
        return self._spares[key]

    def _ever_stricter(self, job: Job, met: list[Reservation]) -> Iterator[Sequence[Filter]]:
        """Anywhere; then in what the reserved nodes can spare; then off those nodes."""
        yield ()
        if filters := self._spare(met).filters(job.missing_tasks):
            yield filters
        reserved = (node for reservation in self._made for node in reservation.wanted)
        yield [Unreserved(frozenset(reserved))]

    def _backfill(
        self, waiter: WaitingJob, met: list[Reservation], filters: Sequence[Filter]
    ) -> bool | None:
        """Whether the job was placed, or None if it was but would have delayed a reservation."""
        session, job = self._session, waiter.job
        tasks = job.missing_tasks
        with session.statement(job) as statement:
            if not self._place(statement, waiter, filters):
                return False
            placed = [Place(task, task.node) for task in tasks if task.node is not None]
            if job.counts.pipelined:
                met = self._made  # nobody knows when a nominee starts, and so when it ends
            for reservation in met:
                if not reservation.survives(session, placed):
                    return None
            if not statement.commit():
                return False
        for reservation in self._made:
            if reservation not in met:
                reservation.gone.update([place.task for place in placed])
        self._forget_balances()
        return True

    def _forget_balances(self) -> None:
        self._withheld.clear()
        self._spares.clear()
