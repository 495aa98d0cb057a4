"""Making room for a whole gang, or for none of it."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from batchsched.cluster import Job, Task
from batchsched.cluster.amounts import Sums, add
from batchsched.cluster.status import PENDING, PIPELINED
from batchsched.framework.eviction.admission import passes_without_victims
from batchsched.framework.eviction.chooser import Chooser
from batchsched.framework.eviction.clearing import Clearing
from batchsched.framework.eviction.placer import EvictingPlacer
from batchsched.framework.eviction.scope import Method, scopes
from batchsched.framework.eviction.sparing import Sparing
from batchsched.framework.eviction.victims import Victims
from batchsched.framework.fit import FUTURE
from batchsched.framework.placing import Placer, occupy_if_fits
from batchsched.framework.terms import Domain
from batchsched.framework.turn import Turn, in_order
from batchsched.model import JobPhase

if TYPE_CHECKING:
    from batchsched.framework.session import Session


class Planner:
    def __init__(self, session: "Session", victims: Victims, method: Method, job: Job):
        self._session = session
        self._journal = session._journal
        self._victims = victims
        self._method = method
        self._job = job
        self._mark = session._journal.mark()

    def make_room(self, within: Domain | None) -> bool:
        session, job = self._session, self._job
        session.limits(job.queue)  # shares are fixed before anyone is evicted
        unadmitted = job.phase is JobPhase.PENDING
        if unadmitted:
            if not all(it.lacking for it in session._refusals(job, past_lack_of_room=True)):
                return False
            if not job.counts.pending or not job.reaches_minimum("valid"):
                return passes_without_victims(session, self._victims, self._method, job)
        if session.blocked(job) is not None or not self._plan(within):
            return False
        if not unadmitted or self._victims.since(self._mark):
            return True
        self._journal.unwind(self._mark)  # it fits, so only other jobs' reservations are in its way
        return passes_without_victims(session, self._victims, self._method, job) and self._plan(
            within
        )

    def _plan(self, within: Domain | None) -> bool:
        session, job = self._session, self._job
        tasks = in_order(session, job, job._tasks.values())
        # Those that may not evict must find room before their fellows take it.
        tasks.sort(key=lambda task: task.info.may_preempt)
        goal: Sums = dict(job._allocated)
        for task in tasks[: max(job.info.min_available - job.counts.placed, 0)]:
            add(goal, task.demand)
        placer = EvictingPlacer(session, self._victims, self._method, job, goal)
        turn = Turn(session, job, placer)
        starts = session.starts_whole(job) and not job.reaches_minimum("placed")
        if starts and not (turn.start(tasks, within) or self._otherwise(placer, tasks, within)):
            session._setbacks += placer.placed_any
            return False
        for task in tasks:
            if task.status is PENDING and session.starves(job):
                turn.grow(task, within)
        placed = [task for task in self._journal.moved_since(self._mark) if task.job is job]
        placed = [task for task in placed if task.status is PIPELINED]
        if placed and self._spare(placed):
            return True
        session._setbacks += placer.placed_any
        self._journal.unwind(self._mark)
        return False

    def _otherwise(self, placer: EvictingPlacer, tasks: list[Task], within: Domain | None) -> bool:
        """Start the gang another way, if choosing victims member by member may be to blame."""
        session, job = self._session, self._job
        if not placer.failed or not (placer.placed_any or session._excess(tasks[0])):
            return False
        session._setbacks += 1
        shapes = {session._shape(task) for task in tasks}
        hardest_first = sorted(tasks, key=lambda task: task not in placer.failed)
        if len(shapes) > 1 and Turn(session, job, placer).start(hardest_first, within):
            return True
        claim = placer.claim(hardest_first[0], session._shape(hardest_first[0]))
        if placer.barred(claim) & claim.lacking or not all(it.info.may_preempt for it in tasks):
            return False
        interchangeable = len(shapes) == 1 and not any(shape.wide_filters for shape in shapes)
        for scope in scopes(session, self._method, claim)[-1:]:
            if interchangeable and not scope.is_small:
                return False
            turn = Turn(session, job, Placer(session, times=(FUTURE,)))
            chooser = Chooser(session, self._victims, self._method, claim)
            clearing = Clearing(session, chooser, partial(turn.start, tasks, within))
            return clearing.run(scope.all_tasks(session, job), thoroughly=scope.is_small)
        return False

    def _spare(self, placed: Sequence[Task]) -> bool:
        """Give back needless victims. False if a later victim took what an earlier task needs."""
        session = self._session
        wanted: dict[str, Sums] = {}
        for task in placed:
            wanted.setdefault(task.node or "", {}).update(dict.fromkeys(task.demand, 0))
        nothing_more = {name: 0 for amounts in wanted.values() for name in amounts}

        def holds() -> bool:
            within_limits = not any(
                it.excess(nothing_more) for it in session.limits(self._job.queue)
            )
            return within_limits and self._filters_hold(placed)

        if self._victims.since(self._mark):
            if not holds():
                return False
            Sparing(session, self._victims, self._method, wanted, holds).run(self._mark)
        return True

    def _filters_hold(self, placed: Sequence[Task]) -> bool:
        session = self._session
        if all(session._shape(task).is_plain for task in placed):
            return True
        nodes = [session._books.nodes[task.node or ""] for task in placed]
        for task in placed:
            self._journal.move(task, (PENDING, None, (), session._moment))
        pairs = zip(placed, nodes, strict=True)
        return all(occupy_if_fits(session, task, node, FUTURE) for task, node in pairs)
