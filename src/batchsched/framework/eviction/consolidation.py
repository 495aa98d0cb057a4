"""Making room for a gang by moving others, so that nobody loses a place.

The eviction planner finds the cheapest victims among the tasks that fit elsewhere, and its plan
stands only if all of them then get a place together. If one does not, it is left out and the
planner tries again. Where there are few candidates, every cheaper set is tried as well, which also
finds tasks that swap places.
"""

from collections.abc import Collection, Hashable, Mapping, MutableMapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from batchsched.cluster import Job, Task
from batchsched.framework.api.values import Domain
from batchsched.framework.core.context import Context
from batchsched.framework.core.fit import FUTURE
from batchsched.framework.core.shapes import Shape
from batchsched.framework.eviction.claims import Claims
from batchsched.framework.eviction.cost import Cost
from batchsched.framework.eviction.movers import Movable, Movers
from batchsched.framework.eviction.needs import Need
from batchsched.framework.eviction.plan import Plan, place_in_freed_room
from batchsched.framework.eviction.planner import Planner
from batchsched.framework.eviction.relocation import Places, Relocation, hold_places
from batchsched.framework.eviction.request import Request, need_of
from batchsched.framework.eviction.selector import VictimSelector
from batchsched.framework.eviction.subsets import Subsets, Unit
from batchsched.framework.eviction.victims import Victim, Victims
from batchsched.framework.placement.capacity import Capacity
from batchsched.framework.placement.gang import in_order
from batchsched.model import JobPhase
from batchsched.model.frozen import EMPTY, FrozenMap

_LEFT = "consolidate.left"
_MOST_PLANS = 4
_MOST_FAILURES = 12
"""Once so many jobs have failed although the counts gave them a chance, no more are tried."""
_TRIAL_MOVES = 600


class Consolidation:
    """Serves one job. Success leaves the victims evicted, their places held and the gang nominated.

    Attributes:
        plan: What it made.
        places: Where the victims go. Those that were not running are yet to be put there.
    """

    def __init__(
        self,
        context: Context,
        victims: Victims,
        job: Job,
        store: MutableMapping[Hashable, Any],
        most: int,
    ):
        self._context = context
        self._victims = victims
        self._job = job
        self._store = store
        self._most = most
        self._stuck: Sequence[Victim] = ()
        self.plan: Plan | None = None
        self.places: Places = {}

    def run(self, need: Need) -> bool:
        context, journal, job = self._context, self._context.journal, self._job
        movers, mark = Movers.of(context), journal.mark()
        source, few = movers.source(job, need, self._most), movers.few(job, need)
        if source is None and not few:
            return False
        if source is not None:
            self._plan_greedily(source)
        if few and (self.plan is None or self.plan.victims):
            best, entries = (self.plan, self.places), journal.entries[mark:]
            cost = self.plan.selector.cost_since(mark) if self.plan else None
            journal.unwind(mark)
            if not self._try_all_sets(need, few, cost):
                self.plan, self.places = best
                journal.replay(entries)
        if self.plan is None:
            _failures(context).append(_Wish.of(context, job, need))
            return False
        self._note_moves(self.plan.victims)
        return True

    def _plan_greedily(self, source: Movable) -> None:
        request = Request(self._context, self._job)
        for _ in range(_MOST_PLANS):
            self._stuck = ()
            planner = Planner(request, self._victims, source, self._accepts)
            if planner.make_room(None):
                self.plan = planner.plan
                return
            if not self._stuck:
                return
            source = source.without([task for victim in self._stuck for task in victim.before])

    def _accepts(self, victims: Sequence[Victim]) -> bool:
        if sum([len(victim.stopped) for victim in victims]) > self._most:
            self._stuck = [max(victims, key=lambda victim: len(victim.stopped))]
            return False
        left = self._store.get(_LEFT, EMPTY)
        barred = {victim.job: left.get(_key(self._context, victim.job), ()) for victim in victims}
        relocation = Relocation(self._context, victims, barred)
        if (places := relocation.find()) is None:
            self._stuck = relocation.stuck
            return False
        hold_places(self._context, places, consolidated=True)
        self.places = places
        return True

    def _try_all_sets(self, need: Need, few: list[Task], below: Cost | None) -> bool:
        context, job = self._context, self._job
        source = Movable(most=self._most, queues=tuple(context.books.queues.known.values()))
        claims = Claims(context, source, job, need)
        claim, selector = claims.first, VictimSelector(context, self._victims, source, job)
        scope, tasks = claims.scope(claim), in_order(context, job, job._tasks.values())
        plan = Plan(selector, claim, tasks, None)
        candidates = scope.in_order(context, few)
        units = {tuple(unit): unit for task in candidates for unit in selector.units(task)}
        permitted = [unit for unit in units.values() if selector.permits(claim, unit)]
        if not permitted or not all([task.info.may_preempt for task in tasks]):
            return False

        def trial(chosen: list[Unit]) -> int | None:
            for took, unit in enumerate(chosen):
                if not selector.take_if_unit(scope, claim, unit):
                    context.journal.unwind(plan.mark)
                    return took
            if self._place_beside(plan, tasks, need):
                self.plan = plan
                return None
            context.journal.unwind(plan.mark)
            return len(chosen)

        subsets = Subsets(selector, scope, need, permitted)
        return subsets.try_cheapest(trial, below, _TRIAL_MOVES, {})

    def _place_beside(self, plan: Plan, tasks: list[Task], need: Need) -> bool:
        """A lone task's best node may be the only one for a victim, so it tries theirs in turn."""
        context, victims, mark = self._context, plan.victims, self._context.journal.mark()
        homes = {state[1] for victim in victims for state in victim.before.values()}
        untried, within = sorted(filter(None, homes)) if need.tasks == 1 else [], None
        while True:
            if place_in_freed_room(context, tasks, within) and plan.holds():
                if self._accepts(victims):
                    return True
                untried = [name for name in untried if name != plan.placed[0].node]
            elif within is None:
                return False
            context.journal.unwind(mark)
            if not untried:
                return False
            node = context.books.nodes.get(untried.pop(0))
            within = Domain("node", np.array([node._row] if node else [], dtype=np.intp))

    def _note_moves(self, victims: Sequence[Victim]) -> None:
        """A job never moves back to a node that it has left."""
        left = dict(self._store.get(_LEFT, EMPTY))
        for victim in victims:
            targets = {state[1] for state in self.places[victim.job].values()}
            if homes := {task.node or "" for task in victim.stopped} - targets:
                key = _key(self._context, victim.job)
                left[key] = tuple(sorted(homes.union(left.get(key, ()))))
                self._store[_LEFT] = FrozenMap(left)


def worth_trying(context: Context, job: Job) -> Need | None:
    """What the job needs, unless sums or an earlier failure show that no move helps."""
    failures = _failures(context)
    if len(failures) >= _MOST_FAILURES or job in context.vetoed:
        return None
    if job.phase is JobPhase.PENDING and context.refusals(job):
        return None  # a move frees nothing that admission counts
    need, movers = need_of(context, job), Movers.of(context)
    if need is None or not movers.free.allow(job.queue, need.least):
        return None
    if context.blocked(job) is not None or _is_capped(context, need):
        return None
    wish = _Wish.of(context, job, need) if failures else None
    if wish is not None and any([failed and wish.is_no_easier(failed) for failed in failures]):
        return None
    return need if context.books.may_evict(job) else None


def _is_capped(context: Context, need: Need) -> bool:
    """Whether filters that treat all nodes alike, as a user's cap does, keep the gang out."""
    capacity, most = Capacity(context, FUTURE), [len(kind.tasks) for kind in need.kinds]
    for i, kind in enumerate(need.kinds):
        for check in context.shape(kind.tasks[0]).cross_node_filters:
            if not capacity.traits(check):
                slots = np.full(context.table.size, most[i])
                most[i] = min(most[i], capacity.most_under(check, [kind], need.kinds, slots))
    return not need.is_met_by(most)


def moves_so_far(context: Context) -> int:
    moment, holders = context.journal.moment, context.books.placeholder_jobs
    return sum([len(job._tasks) for job in holders if job.consolidated and job._seen is moment])


def forget_ended_jobs(context: Context, store: MutableMapping[Hashable, Any]) -> None:
    left: Mapping[tuple[str, str | None], Collection[str]] = store.get(_LEFT, EMPTY)
    if left:
        books = context.books
        away = {task.origin for job in books.placeholder_jobs for task in job.placeholders}
        kept = {
            (name, uid): nodes
            for (name, uid), nodes in left.items()
            if name in books.solo_jobs
            or name in away
            or (name in books.jobs and books.jobs[name].info.uid == uid)
        }
        if len(kept) < len(left):
            store[_LEFT] = FrozenMap(kept)


def _key(context: Context, job: Job) -> tuple[str, str | None]:
    """A lone task's job gets a new uid with each replacement."""
    return job.name, job.info.uid if context.books.jobs.get(job.name) is job else None


class _Wish(NamedTuple):
    """How many tasks of each shape a job cannot start without."""

    priority: int
    topology: object
    members: Sequence[tuple[Shape, int]]

    @classmethod
    def of(cls, context: Context, job: Job, need: Need) -> "_Wish | None":
        """None for a job whose failure says nothing about another's."""
        kinds, tasks = need.kinds, job.missing_tasks
        if need.has_choice or job.counts.placed or job.info.subgroups:
            return None
        if not all([task.info.may_preempt for task in tasks]):
            return None
        members = [(context.shape(k.tasks[0]), min(len(k.tasks), need.tasks)) for k in kinds]
        return cls(job.info.priority, job.info.topology, members)

    def is_no_easier(self, other: "_Wish") -> bool:
        if self.priority > other.priority or other.topology not in (None, self.topology):
            return False
        return len(self.members) == len(other.members) and all(
            count >= fewer and _asks_no_less(shape, smaller)
            for (shape, count), (smaller, fewer) in zip(self.members, other.members, strict=True)
        )


def _asks_no_less(shape: Shape, other: Shape) -> bool:
    if not other.is_plain:
        return shape is other
    core, demand = shape.core, other.core.demand.items()
    filters = set(other.core.fixed_filters).issubset(core.fixed_filters)
    return filters and all([core.demand.get(name, 0) >= amount for name, amount in demand])


def _failures(context: Context) -> list[_Wish | None]:
    return context.for_action(_failures, list)
