"""Reservations with backfilling, as in Lifka's EASY scheduler."""

import math
from collections.abc import Iterator, Sequence

import attrs

from batchsched.actions.reservations.backlog import WaitingJob
from batchsched.actions.reservations.line_pass import LinePass, heads_of_line
from batchsched.actions.reservations.reservation import (
    Place,
    Reservation,
    excluding_nodes,
    spare_room_filters,
)
from batchsched.actions.reservations.search import Plan, reserve, surely_possible
from batchsched.actions.reservations.timeline import Timeline
from batchsched.framework import Action, Filter, Job, Session, argument, register_action

_NAMED_NODES = 3


@register_action("easy")
@attrs.frozen(kw_only=True)
class Easy(Action):
    """In place of `allocate`: the first blocked jobs reserve the earliest room that fits them.

    Others start only if they cannot delay that. Without estimates the reserved nodes drain, and a
    task that has run for `service_age` seconds is waited for only if there is no other way.
    """

    reservations: int = attrs.field(default=1, validator=attrs.validators.ge(1))
    service_age: float = argument("serviceAge", 7 * 24 * 3600, validator=attrs.validators.ge(0))

    only_places = True

    def run(self, session: Session) -> None:
        _EasyPass(session, self).run()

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
    """Reservations are worked out only once a later job might fit: until then they bar nothing."""

    def __init__(self, session: Session, action: Easy):
        super().__init__(session)
        self._action = action
        self._made: list[Reservation] = []
        self._considered = 0
        self._withheld: dict[Reservation, dict[str, int]] = {}

    def _block(self, waiter: WaitingJob) -> None:
        self._blocked.append(waiter)

    def _heads(self) -> tuple[tuple[str, Plan], ...]:
        if len(self._blocked) > self._considered and not self._known_in_advance():
            self._reserve()
        heads = [
            (it.job.name, tuple((p.task.name, p.node) for p in it.places if it.searched))
            for it in self._made
        ]
        unmade = self._blocked[self._considered :][: self._action.reservations - len(heads)]
        return (*heads, *[(it.job.name, ()) for it in unmade])

    def _known_in_advance(self) -> bool:
        """Whether the one reservation stays with the first blocked job, or is sure to go to it."""
        first = self._blocked[0]
        if self._action.reservations > 1 or self._considered:
            return False
        return self._plans.get(first.job.name) == () or surely_possible(self._session, first)

    def _reserve(self) -> None:
        action, made = self._action, self._made
        while len(made) < action.reservations and self._considered < len(self._blocked):
            waiter = self._blocked[self._considered]
            self._considered += 1
            plan = self._plans.get(waiter.job.name, ())
            timeline = Timeline(self._session, action.service_age, keep=True)
            if reservation := reserve(self._session, waiter, made, timeline, plan):
                made.append(reservation)
                self._withheld.clear()

    def _serve(self, waiter: WaitingJob) -> bool:
        if len(self._blocked) > self._considered:
            self._reserve()
        if not self._made:
            return super()._serve(waiter)
        estimate = waiter.job.info.estimate
        end = math.inf if estimate is None else self._session.clock + estimate
        met = [it for it in self._made if it.meets(end)]
        if any([self._plainly_delays(waiter, it) for it in met]):
            return False
        for filters in self._ever_stricter(waiter.job, met):
            if (outcome := self._backfill(waiter, met, filters)) is not None:
                return outcome
        return False

    def _plainly_delays(self, waiter: WaitingJob, reservation: Reservation) -> bool:
        withheld = self._withheld.get(reservation)
        if withheld is None:
            withheld = self._withheld[reservation] = reservation.withheld(self._session)
        return any([n + withheld.get(name, 0) > self._room(name) for name, n in waiter.least])

    def _ever_stricter(self, job: Job, met: list[Reservation]) -> Iterator[Sequence[Filter]]:
        """Anywhere; then in what the reserved nodes can spare; then off those nodes."""
        session = self._session
        yield ()
        spare = [(node, it.spare(session, node)) for it in met for node in it.wanted]
        if filters := spare_room_filters(session, spare, job.missing_tasks):
            yield filters
        yield [excluding_nodes(session, (node for it in self._made for node in it.wanted))]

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
            if not all(it.survives(session, placed) for it in met):
                return None
            if not statement.commit():
                return False
        for reservation in self._made:
            if reservation not in met:
                reservation.gone.update(place.task for place in placed)
        self._withheld.clear()
        return True
