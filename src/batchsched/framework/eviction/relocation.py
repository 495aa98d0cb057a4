"""New places for victims, in the room that is free once all victims have gone.

A running victim stays on its node until the host has stopped it, so a placeholder is placed in its
stead. For the trial it joins the victim's job, whose minimums and topology then hold for it as for
any member. A victim that this cycle had only just placed is simply placed again.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import attrs

from batchsched.cluster import Job, Task
from batchsched.cluster.placeholders import Placeholder
from batchsched.cluster.status import PENDING, PIPELINED
from batchsched.cluster.table import Mask
from batchsched.cluster.task import State
from batchsched.framework.api.node_columns import Nodes
from batchsched.framework.api.rules import Filter, Reads
from batchsched.framework.core.context import Context
from batchsched.framework.core.fit import FUTURE
from batchsched.framework.eviction.plan import keep_their_places
from batchsched.framework.eviction.victims import Victim
from batchsched.framework.placement.gang import GangPlacement, in_order
from batchsched.framework.placement.placeholders import hold, placeholder_for
from batchsched.framework.placement.placer import Placer
from batchsched.model.selector import NODE_NAME

_SECOND_TRIES = 24
"""So often a task gives up its best node, to leave room for the others."""

Places = dict[Job, dict[Task, State]]


@attrs.frozen
class _Outside(Filter):
    names: frozenset[str]

    reads = Reads.NODE_DESCRIPTION

    def passes(self, nodes: Nodes) -> Mask:
        return ~nodes.labelled(NODE_NAME, self.names)


class _Step(NamedTuple):
    """Tasks of one job that are placed together."""

    job: Job
    victims: Sequence[Victim]


class Relocation:
    """Serves one set of victims, which the books show as evicted.

    Attributes:
        stuck: After a failure, the victims that the trial did not get past.
    """

    def __init__(
        self,
        context: Context,
        victims: Sequence[Victim],
        barred: Mapping[Job, Collection[str]] | None = None,
    ):
        self._context = context
        self._barred = barred or {}
        self._steps = list(_steps(context, victims))
        self._claimants = {victim.claim.job: None for victim in victims if victim.claim}
        self._places: Places = {}
        self._tries = _SECOND_TRIES
        self._furthest = 0

    @property
    def stuck(self) -> Sequence[Victim]:
        return self._steps[self._furthest].victims

    def find(self) -> Places | None:
        """A place for every one of them, off the nodes that are `barred`. Nothing is changed."""
        journal, mark = self._context.journal, self._context.journal.mark()
        found = self._place_from(0)
        journal.unwind(mark)
        return self._places if found else None

    def _place_from(self, position: int) -> bool:
        if position == len(self._steps):
            return all(map(self._keeps_its_places, self._claimants))
        self._furthest = max(self._furthest, position)
        context, (job, victims) = self._context, self._steps[position]
        homes = {state[1] for victim in victims for state in victim.before.values()}
        avoided = frozenset(self._barred.get(job, ())).difference(homes)
        tasks = in_order(context, job, [*self._enter(job, victims)])
        mark = context.journal.mark()
        while context.blocked(job) is None and self._place(job, tasks, avoided):
            if self._place_from(position + 1):
                self._places.setdefault(job, {}).update({task: task._state for task in tasks})
                return True
            self._tries -= 1
            if len(tasks) > 1 or self._tries < 0:
                break
            avoided |= {tasks[0].node or ""}
            context.journal.unwind(mark)
        return False

    def _keeps_its_places(self, claimant: Job) -> bool:
        """A victim may be back before it starts, and must not then upset its spread."""
        nominees = [task for task in claimant._tasks.values() if task.status is PIPELINED]
        checks = (self._context.shapes.of(task).cross_node_filters for task in nominees)
        return not any(checks) or keep_their_places(self._context, nominees)

    def _enter(self, job: Job, victims: Iterable[Victim]) -> Iterator[Task]:
        """The tasks to place, as pending members of the job."""
        context, journal = self._context, self._context.journal
        for victim in victims:
            yield from (task for task in victim.before if task.status is PENDING)
            for task in victim.stopped:
                stand_in = placeholder_for(context, task)
                journal.set(context.books.set_member, (job, stand_in), False, True)
                journal.release(stand_in)
                yield stand_in

    def _place(self, job: Job, tasks: Sequence[Task], avoided: frozenset[str]) -> bool:
        context, filters = self._context, [_Outside(avoided)] if avoided else []
        gang = GangPlacement(context, job, Placer(context, filters, (FUTURE,)))
        if _is_short(context, job) and not gang.start(tasks, None):
            return False
        return all(task.status is not PENDING or gang.grow(task, None) for task in tasks)


def hold_places(context: Context, places: Places, *, consolidated: bool) -> None:
    """Put the placeholders among these on the books."""
    for job, states in places.items():
        held = {task: state for task, state in states.items() if isinstance(task, Placeholder)}
        if held:
            hold(context, job, held, consolidated=consolidated)


def hold_spare_room(context: Context, victims: Iterable[Victim]) -> None:
    """Give each of these victims a place that fits elsewhere. Higher priorities choose first."""
    held = (task for job in context.books.placeholder_jobs for task in job.placeholders)
    placed = {task.origin for task in held if task._seen is context.journal.moment}
    homeless = [v for v in victims if v.claim and v.stopped and v.stopped[0].name not in placed]
    steps = sorted(_steps(context, homeless), key=lambda step: -step.job.info.priority)
    for step in steps:
        if places := Relocation(context, step.victims).find():
            hold_places(context, places, consolidated=False)


def _is_short(context: Context, job: Job) -> bool:
    return context.starts_whole(job) and not job.reaches_minimum("placed")


def _steps(context: Context, victims: Iterable[Victim]) -> list[_Step]:
    """The largest first, since small tasks fit the room that large ones leave."""
    together: dict[object, list[Victim]] = {}
    for victim in victims:
        group = next(iter(victim.before)).subgroup
        gang = victim.job if _is_short(context, victim.job) else group
        together.setdefault(gang or victim, []).append(victim)
    total = context.total

    def size(step: _Step) -> float:
        demands = {task.demand for victim in step.victims for task in victim.before}
        parts = [n / total[name] for it in demands for name, n in it.items() if total.get(name)]
        return max(parts, default=0)

    return sorted([_Step(own[0].job, own) for own in together.values()], key=size, reverse=True)
