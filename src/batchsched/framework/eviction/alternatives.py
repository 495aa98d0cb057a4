"""Other ways to start a gang than each member's cheapest victims in turn."""

import itertools
from collections.abc import Collection, Iterator, Sequence

import attrs
import numpy as np

from batchsched.cluster import Task
from batchsched.cluster.status import ALLOCATED
from batchsched.framework.api.node_columns import Nodes
from batchsched.framework.api.rules import BoundedFilter
from batchsched.framework.api.values import Claim, Domain
from batchsched.framework.core.fit import FUTURE
from batchsched.framework.eviction.claims import Claims
from batchsched.framework.eviction.cost import LEVEL, Cost
from batchsched.framework.eviction.culprits import Culprits
from batchsched.framework.eviction.movers import Movable
from batchsched.framework.eviction.needs import Need, Room
from batchsched.framework.eviction.plan import Plan, place_in_freed_room
from batchsched.framework.eviction.scope import Scope
from batchsched.framework.eviction.subsets import Subsets, Unit
from batchsched.framework.placement.assigned import occupy_all

FEW_CANDIDATES = 40
"""Among so many candidates, a plan that works is still compared with all others."""
_MOST_UNITS = 24
_MOST_CLEARED = 600
_MOST_DOMAINS = 8
_FEW_NODES = 16
_MOST_PARTNERS = 4
_SMALL, _MOVES_IF_SMALL, _MOVES = 100, 3000, 60


class Alternatives:
    def __init__(self, plan: Plan, claims: Claims, need: Need, tasks: Sequence[Task]):
        self._plan = plan
        self._selector = plan.selector
        self._context = plan.selector.context
        self._journal = plan.selector.context.journal
        self._claims = claims
        self._need = need
        self._tasks = tasks
        self._within = plan.within
        self._plain = all([kind.shape.is_plain for kind in need.kinds])
        self._claim = claims.first

    @property
    def _scope(self) -> Scope:
        return self._claims.scope(self._claim)

    def domains(self) -> Iterator[Domain]:
        """Under affinity the first member fixes the domain of the rest, so each is worth a try."""
        context, need = self._context, self._need
        kind = max(need.kinds, key=lambda kind: len(kind.tasks))
        view = Nodes(context.books, future=True)
        for check in kind.shape.cross_node_filters:
            if not check.rule.eviction_helps:
                check.run(view)
        labels = [what for what, _ in view._read if isinstance(what, str) and what]
        if not labels or need.tasks < 2 or self._within is not None or self._plan.job.info.topology:
            return
        room = Room(context, self._scope.selection(context))
        codes = view.domains(labels[0])
        slots = np.minimum(
            room.slots(kind.demand, kind.shape.core.allowed(context.books)), need.tasks
        )
        sums = np.bincount(codes, slots)
        for code in np.argsort(-sums, kind="stable")[:_MOST_DOMAINS].tolist():
            if sums[code] and room.holds(need, codes == code):
                yield Domain(labels[0], np.flatnonzero(codes == code))

    def improve(self) -> None:
        """Replace the plan on the books by a cheaper one, if there are few enough to compare."""
        plan, journal = self._plan, self._journal
        if isinstance(self._selector.source, Movable):
            return  # a cheaper set might have no new places
        victims = plan.victims
        one_for_one = self._need.tasks == 1 == sum([len(victim.before) for victim in victims])
        if not any([victim.stopped for victim in victims]) or one_for_one or not self._may_evict():
            return
        if any([victim.job.queue not in self._scope.queues for victim in victims]):
            return  # a member's own claim reached further, so the costs do not compare
        cost = self._selector.cost_since(plan.mark)
        rank, priority = cost[LEVEL]
        taken = [task for victim in victims for task in victim.before]
        rivals = self._scope.up_to(rank, priority).few(self._context, FEW_CANDIDATES - len(taken))
        if rivals is None:
            return
        entries = journal.entries[plan.mark :]
        journal.unwind(plan.mark)
        units = self._units([*taken, *self._useful(rivals)])
        if not self._try_subsets(units, cost):
            journal.replay(entries)

    def find(self, failed: Collection[Task]) -> bool:
        """Start the gang another way, unless the members that `failed` show that there is none."""
        selector, kinds = self._selector, self._need.kinds
        first = self._context.shapes.of(self._tasks[0])
        unavoidable = len(kinds) == 1 or len(self._tasks) == self._need.tasks
        # Plain and equal members that came first had all the room that there is.
        no_room = unavoidable and all(self._context.shapes.of(task) is first for task in failed)
        simple = self._plain and no_room and not self._plan.job._subgroups
        if not self._may_evict() or (simple and not selector.refusals):
            return False
        tasks = self._useful(self._candidates())
        if not simple and len(tasks) <= _MOST_CLEARED:
            refusals = selector.refusals
            if self._clear(tasks):
                self.improve()
                return True
            # Only sparing a partner can help: with the same ones left, fewer victims fail too.
            partners = self._partners(tasks) if self._has_partners() else []
            if selector.refusals == refusals and partners is not None:
                for count in range(1, len(partners) + 1):
                    for kept in itertools.combinations(partners, count):
                        if self._clear([task for task in tasks if task not in kept]):
                            self.improve()
                            return True
                if selector.refusals == refusals:
                    return False
        return self._try_subsets(self._units(tasks), None)

    def _try_subsets(self, units: list[Unit], below: Cost | None) -> bool:
        if not units:
            return False
        context, source = self._context, self._selector.source
        past, excess = source.past_share(context, self._claim)
        certain = excess if self._claim.lacking <= past else {}
        # Trials are cheap on a small cluster. On a large one, thousands of jobs want their turn.
        small = len(context.books.tasks) <= _SMALL and context.table.size <= _FEW_NODES
        moves = _MOVES_IF_SMALL if small else _MOVES
        subsets = Subsets(self._selector, self._scope, self._need, units)
        return subsets.try_cheapest(self._try, below, moves, certain)

    def _may_evict(self) -> bool:
        return all([task.info.may_preempt for task in self._tasks]) and not (
            self._claim.lacking <= self._claims.barred_at_first
        )

    def _has_partners(self) -> bool:
        checks = [check for kind in self._need.kinds for check in kind.shape.cross_node_filters]
        return not all(check.rule.eviction_helps for check in checks)

    def _partners(self, tasks: Sequence[Task]) -> list[Task] | None:
        """Those that the gang's rules count, if they are known, few, and free to stay alone."""
        culprits, counted = Culprits(self._context, self._scope), set[Task]()
        for kind in self._need.kinds:
            for check in kind.shape.cross_node_filters:
                check.run(view := Nodes(self._context.books, future=True))
                found = culprits.anywhere(view)
                # A rule for affinity reads no tally's key while no placed task matches it.
                if not (found or isinstance(check.rule, BoundedFilter)):
                    return None
                counted.update(found)
        partners = [task for task in tasks if task in counted]
        alone = all([task.job is None or task.job.counts.placed == 1 for task in partners])
        return partners if alone and len(partners) <= _MOST_PARTNERS else None

    def _candidates(self) -> list[Task]:
        """Cheapest first if they are few, and else those whose jobs would free most."""
        context, scope, need = self._context, self._scope, self._need
        if (tasks := scope.few(context, FEW_CANDIDATES)) is not None:
            return tasks
        candidates = scope.selection(context)
        kind = max(need.kinds, key=lambda kind: len(kind.tasks))
        allowed = kind.shape.core.allowed(context.books)
        free, room = Room(context), Room(context, candidates)
        gain = room.slots(kind.demand, allowed) - free.slots(kind.demand, allowed)
        if self._plain:
            candidates = candidates.where(gain[candidates.row] > 0)
        held = sum(candidates.amounts(name) / amount for name, amount in kind.demand.items())
        _, job = np.unique(candidates.job, return_inverse=True)
        worth = np.bincount(job, held * (gain[candidates.row] > 0)).round(6)[job]
        if len(candidates) > _MOST_CLEARED:
            # The table's own order depends on its past, so a node's tasks stay together.
            keys = candidates.row, candidates.priority, candidates.rank, -worth
            order = np.lexsort(keys)
            kept = np.logical_and.reduce([key == key[order[_MOST_CLEARED]] for key in keys])
            kept[order[:_MOST_CLEARED]] = True
            candidates, worth = candidates.where(kept), worth[kept]
        of_task = dict(zip(candidates.tasks, worth.tolist(), strict=True))
        return sorted(scope.in_order(context, of_task), key=lambda task: -of_task[task])

    def _useful(self, tasks: Sequence[Task]) -> list[Task]:
        """Without those that are neither on a node that the gang may use, nor in its quota."""
        context, need = self._context, self._need
        masks = [kind.shape.core.allowed(context.books) for kind in need.kinds]
        limits = context.limits(self._plan.job.queue)
        anywhere = any([kind.shape.cross_node_filters for kind in need.kinds])
        if anywhere or self._selector.source.mixes or any(lim.excess(need.least) for lim in limits):
            return list(tasks)
        nodes = context.books.nodes
        return [
            task
            for task in tasks
            if (node := nodes.get(task.node or "")) is not None
            and any([mask is None or mask[node._row] for mask in masks])
        ]

    def _units(self, tasks: Sequence[Task]) -> list[Unit]:
        """Those that may go if no other does."""
        selector, seen, units = self._selector, set[tuple[Task, int]](), list[Unit]()
        selector.find_tier(self._claim, tasks)
        whole: set[Task] = set()
        for task in dict.fromkeys(tasks):
            job = task.job or self._plan.job
            if task in whole and job.counts.placed <= job.info.min_available:
                continue
            for unit in selector.units(task):
                if (unit[0], len(unit)) not in seen:
                    seen.add((unit[0], len(unit)))
                    whole.update(unit)
                    units += [unit] if selector.permits(self._claim, unit) else []
            if len(units) >= _MOST_UNITS:
                break
        return units

    def _clear(self, tasks: Sequence[Task]) -> bool:
        """Evict all who may go, and give back those that are not needed."""
        selector, scope, claim = self._selector, self._scope, self._claim
        selector.find_tier(claim, tasks)
        for task in scope.in_order(self._context, tasks):
            if task.status in ALLOCATED:
                selector.take_smallest(scope, claim, task)
        return self._place()

    def _try(self, units: Sequence[Unit]) -> int | None:
        took = self._take(units, self._claim)
        if took == len(units) and self._place():
            return None
        self._journal.unwind(self._plan.mark)
        return took

    def _take(self, units: Sequence[Unit], claim: Claim) -> int:
        def take(unit: Unit) -> bool:
            return self._selector.take_if_unit(self._scope, claim, unit)

        return len(list(itertools.takewhile(take, units)))

    def _place(self) -> bool:
        plan = self._plan
        if place_in_freed_room(self._context, self._tasks, plan.within) and plan.holds():
            plan.spare()
            if self._claim.kind != "reclaim" or self._is_justified():
                return True
        self._journal.unwind(plan.mark)
        return False

    def _is_justified(self) -> bool:
        """The victims were taken for all that the gang might lack. Ask again for what it does."""
        context, plan = self._context, self._plan
        lacking, victims = plan.lacking(), plan.victims
        if victims and not lacking.isdisjoint(self._claims.barred_at_first):
            return False
        if not victims or lacking == self._claim.lacking:
            return True
        nodes = {task: context.node(task.node or "") for task in plan.placed}
        self._journal.unwind(plan.mark)
        units = [list(victim.before) for victim in victims]
        took = self._take(units, attrs.evolve(self._claim, lacking=lacking))
        return took == len(units) and occupy_all(context, nodes, FUTURE) and plan.holds()
