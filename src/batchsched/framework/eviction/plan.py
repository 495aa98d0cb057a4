"""A job's new places with the victims that they need, and giving back those that they do not."""

from collections.abc import Callable, Iterable, Sequence

import attrs

from batchsched.cluster import Task
from batchsched.cluster.amounts import Sums, Units, add
from batchsched.cluster.status import PENDING, PIPELINED
from batchsched.framework.api.values import Claim, Domain
from batchsched.framework.core.context import Context
from batchsched.framework.core.fit import FUTURE
from batchsched.framework.eviction.needs import Need, Room
from batchsched.framework.eviction.reprieve import Reprieve, bundles_of
from batchsched.framework.eviction.selector import VictimSelector
from batchsched.framework.eviction.sources import holding_less
from batchsched.framework.eviction.victims import Victim, Victims
from batchsched.framework.placement.assigned import occupy_all
from batchsched.framework.placement.gang import GangPlacement
from batchsched.framework.placement.kinds import rough_kinds_of
from batchsched.framework.placement.placer import Placer
from batchsched.framework.placement.quorum import Quorum
from batchsched.model.frozen import EMPTY

_MOST_PLACEMENTS = 2000
"""So many tasks are placed on trial to spare victims one by one."""


class Plan:
    """The job's `tasks` that are nominated, and its victims since `mark`.

    Attributes:
        within: The domain that they may be placed afresh in.
        borrows: Whether the job takes its queue past its share in some resource.
    """

    def __init__(
        self, selector: VictimSelector, claim: Claim, tasks: Sequence[Task], within: Domain | None
    ):
        self.selector = selector
        self.job = claim.job
        self.within = within
        self.borrows = False
        self.mark = selector.context.journal.mark()
        self._context = selector.context
        self._claim = claim
        self._tasks = tasks
        self._is_built_on = False

    @property
    def placed(self) -> list[Task]:
        return [task for task in self._tasks if task.status is PIPELINED]

    @property
    def victims(self) -> list[Victim]:
        return self.selector.victims.since(self.mark)

    def resources(self) -> dict[str, int]:
        """Those that its tasks ask for, each with an amount of 0."""
        demands = {id(task.demand): task.demand for task in self.placed}
        return {name: 0 for demand in demands.values() for name in demand}

    def holds(self) -> bool:
        """Whether the places stand with the victims as they now are, given the room."""
        context, nothing_more = self._context, self.resources()
        if any([limit.excess(nothing_more) for limit in context.limits(self.job.queue)]):
            return False
        return not self.past_share() and still_pass(context, self.placed)

    def move_to(self, victims: Victims, mark: int) -> None:
        """Follow the plan into a statement that has made it again."""
        self.selector.victims, self.mark = victims, mark

    def past_share(self) -> Units:
        """By how much the job's own queue must shrink before it may take from others."""
        return self.oversteps() if self.selector.source.mixes else {}

    def oversteps(self, staying: Sequence[Victim] = (), at_least: Units = EMPTY) -> Units:
        """As `past_share`, for any source, if some victims were `staying` after all.

        With `at_least`, it is judged as if the plan's tasks already held so much.
        """
        source, queue = self.selector.source, self.job.queue
        foreign = [it for it in self.victims if it.job.queue is not queue and it not in staying]
        if not foreign:
            return {}
        demand, others = Sums(), Sums()
        for task in self.placed:
            add(demand, task.demand)
        for task, _ in _held_by(victim for victim in staying if victim.job.queue is queue):
            add(others, task.demand, -1)
        add(others, demand)
        demand |= {name: n for name, n in at_least.items() if n > demand.get(name, 0)}
        with holding_less(queue, others):
            claim = attrs.evolve(self._claim, demand=demand)
            past, excess = source.past_share(self._context, claim)
        lacking = {name for victim in foreign if victim.claim for name in victim.claim.lacking}
        return {} if past.isdisjoint(lacking) else excess or dict.fromkeys(past, 1)

    def takes_below_shares(self) -> bool:
        """Whether it is a mix that leaves a lender below its share."""
        if not self.selector.source.mixes:
            return False
        queues = dict.fromkeys([victim.job.queue for victim in self.victims])
        return bool(self.selector.pricing.below_shares(queues))

    def only_trades(self) -> bool:
        """Whether it takes a lender below its share, and an own victim goes only for the share.

        That victim would come back as a borrower and the lender would reclaim, so the two queues
        would evict each other's jobs and be no nearer to their shares.
        """
        queue, victims = self.job.queue, self.victims
        if not self.takes_below_shares():
            return False
        ours, limits = {task.node for task in self.placed}, self._context.limits(queue)
        for bundle in bundles_of([victim for victim in victims if victim.job.queue is queue]):
            wanted = self.resources()
            frees_quota = any([it.excess(_covered(it.covers, bundle, wanted)) for it in limits])
            if not frees_quota and ours.isdisjoint([node for _, node in _held_by(bundle)]):
                return True
        return False

    def lacking(self) -> frozenset[str]:
        """The resources that its tasks would be short of if the victims stayed."""
        context, wanted = self._context, self.resources()
        ours = {task.node for task in self.placed}
        back: dict[str | None, Sums] = {}
        lacking: set[str] = set()
        for task, node in _held_by(self.victims):
            add(back.setdefault(node, {}), task.demand)
        for name in ours.intersection(back):
            host = context.node(name or "")
            lacking.update(r for r in wanted if host._future(r) < back[name].get(r, 0))
        for limit in context.limits(self.job.queue):
            lacking.update(limit.excess(_covered(limit.covers, self.victims, wanted)))
        return frozenset(lacking or wanted)

    def spare(self, also_holds: Callable[[], bool] | None = None) -> None:
        """Give back each victim that can stay: with these places, and then with others.

        `also_holds` is for a plan that later ones build on.
        """
        if not self.victims:
            return
        wanted: dict[str, Sums] = {}
        for task in self.placed:
            wanted.setdefault(task.node or "", {}).update(dict.fromkeys(task.demand, 0))

        def holds() -> bool:
            return self.holds() and (also_holds is None or also_holds())

        self._is_built_on = also_holds is not None
        Reprieve(self.selector, wanted, holds).run(self.mark)
        if self.victims and self._could_move() and self._spare_by_moving(holds) and self.victims:
            wanted = {task.node or "": self.resources() for task in self.placed}
            Reprieve(self.selector, wanted, holds).run(self.mark)

    def _could_move(self) -> bool:
        """Equal tasks cannot, unless one more of them would fit somewhere."""
        context = self._context
        shapes = {context.shapes.of(task) for task in self.placed}
        if len(shapes) > 1 or not all(shape.is_plain for shape in shapes):
            return True
        rows = None if self.within is None else self.within.rows
        return any(context.rankings.best_row(shape, FUTURE, rows) >= 0 for shape in shapes)

    def _spare_by_moving(self, holds: Callable[[], bool]) -> bool:
        """Counts of slots say which victims might stay. Only those cost a trial."""
        context, tasks = self._context, self.placed
        need, room = Need.of(rough_kinds_of(context, tasks), Quorum(len(tasks))), Room(context)
        room.count([(task, task.node) for task in tasks], 1)
        hopeful = [
            bundle for bundle in bundles_of(self.victims) if self._may_stay(bundle, need, room)
        ]
        together: list[Victim] = []
        for bundle in hopeful:
            if not together or self._may_stay(bundle, need, room, together):
                room.count(_held_by(bundle), -1)
                together += bundle
        if not together or self._move_for(together, tasks, holds):
            return bool(together)
        trials = hopeful[: max(_MOST_PLACEMENTS // len(tasks), 2)] if len(hopeful) > 1 else []
        return any([self._move_for(bundle, tasks, holds) for bundle in trials])

    def _may_stay(
        self, bundle: list[Victim], need: Need, room: Room, others: Sequence[Victim] = ()
    ) -> bool:
        wanted, staying = dict.fromkeys(need.least, 0), [*others, *bundle]
        for limit in self._context.limits(self.job.queue):
            if limit.excess(_covered(limit.covers, staying, wanted)):
                return False
        if self.selector.source.mixes and self.oversteps(staying):
            return False
        held = list(_held_by(bundle))
        room.count(held, -1)
        fits = not (self._is_built_on and self._crowds_nominees(held, room)) and room.holds(need)
        room.count(held, 1)
        return fits

    def _crowds_nominees(self, held: Iterable[tuple[Task, str | None]], room: Room) -> bool:
        for task, name in held:
            node = self._context.books.nodes.get(name or "")
            for resource in task.demand if node is not None and node._pipelined else ():
                if node and room.amounts(resource)[node._row] < 0 < node._pipelined.get(
                    resource, 0
                ):
                    return True
        return False

    def _move_for(
        self, victims: list[Victim], tasks: list[Task], holds: Callable[[], bool]
    ) -> bool:
        journal, mark = self._context.journal, self._context.journal.mark()
        for task in tasks:
            journal.release(task)
        for victim in victims:
            self.selector.victims.restore(victim)
        if place_in_freed_room(self._context, tasks, self.within, everyone=True) and holds():
            return True
        journal.unwind(mark)
        return False


def place_in_freed_room(
    context: Context, tasks: Sequence[Task], within: Domain | None, *, everyone: bool = False
) -> bool:
    """Nominate a job's minimum, or one task if it has that. If False, some may be nominated."""
    job = tasks[0].job
    assert job is not None
    gang = GangPlacement(context, job, Placer(context, times=(FUTURE,)))
    if context.starts_whole(job) and not job.reaches_minimum("placed"):
        if not gang.start(tasks, within):
            return False
    elif not everyone:
        return any(gang.grow(task, within) for task in tasks)
    return not everyone or all(t.status is not PENDING or gang.grow(t, within) for t in tasks)


def still_pass(context: Context, nominees: Sequence[Task]) -> bool:
    """Whether these nominees of one job pass their filters. If False, some may be released."""
    if all([context.shape(task).is_plain for task in nominees]):
        return True
    nodes = {task: context.node(task.node or "") for task in nominees}
    for task in nominees:
        context.journal.release(task)
    return occupy_all(context, nodes, FUTURE)


def keep_their_places(context: Context, nominees: Sequence[Task]) -> bool:
    """As `still_pass`, and it changes nothing."""
    mark = context.journal.mark()
    keep = still_pass(context, nominees)
    context.journal.unwind(mark)
    return keep


def _held_by(victims: Iterable[Victim]) -> Iterable[tuple[Task, str | None]]:
    return [(task, state[1]) for victim in victims for task, state in victim.before.items()]


def _covered(covers: Callable[..., bool], victims: Iterable[Victim], wanted: Units) -> Sums:
    """What those victims held, of the wanted resources, that count against a limit."""
    sums = dict.fromkeys(wanted, 0)
    for victim in victims:
        if covers(victim.job.queue):
            for task in victim.before:
                for name in sums:
                    sums[name] += task.demand.get(name, 0)
    return sums
