"""Giving back the victims that a placement does not need."""

import math
from collections.abc import Callable, Mapping, Sequence

from batchsched.cluster import Task
from batchsched.cluster.amounts import Units, add
from batchsched.cluster.status import ALLOCATED
from batchsched.framework.core.victim_table import Reach
from batchsched.framework.eviction.cost import SIZE, Cost, cost_of
from batchsched.framework.eviction.scope import Scope
from batchsched.framework.eviction.selector import VictimSelector
from batchsched.framework.eviction.victims import Victim


class Reprieve:
    """Each node in `wanted` must keep that much room, and `holds` must stay true."""

    def __init__(
        self, selector: VictimSelector, wanted: Mapping[str, Units], holds: Callable[[], bool]
    ):
        self._selector = selector
        self._context = selector.context
        self._journal = selector.context.journal
        self._victims = selector.victims
        self._wanted = wanted
        self._holds = holds

    def run(self, mark: int) -> None:
        """Restore what can be spared of the victims chosen since `mark`, dearest first."""
        chosen, room = self._victims.since(mark), self._room()
        if all([victim.ends is None and _crowds([victim], room) for victim in chosen]):
            return
        for bundle in bundles_of(chosen):
            if self._restore(bundle, room) or self._take_only_surplus(bundle):
                room = self._room()

    def _room(self) -> dict[str, Units]:
        nodes = self._context.books.nodes
        return {
            node: {name: nodes[node]._future(name) - amount for name, amount in amounts.items()}
            for node, amounts in self._wanted.items()
        }

    def _restore(self, bundle: list[Victim], room: Mapping[str, Units]) -> bool:
        if _crowds(bundle, room):
            return False
        mark = self._journal.mark()
        for victim in bundle:
            self._victims.restore(victim)
        if self._holds():
            return True
        self._journal.unwind(mark)
        return False

    def _take_only_surplus(self, bundle: list[Victim]) -> bool:
        """A job that went whole may be able to keep its minimum after all."""
        job, claim = bundle[0].job, bundle[0].claim
        tasks = [task for victim in bundle for task in victim.before]
        if claim is None or len(tasks) <= max(job.info.min_available - job.counts.ready, 1):
            return False
        mark = self._journal.mark()
        for victim in bundle:
            self._victims.restore(victim)
        restored = self._journal.mark()
        for task in sorted(tasks, key=lambda task: (_bulk(task), task.name)):
            self._victims.evict(job, [task], claim, gang=False)
        singles = self._victims.since(restored)
        needed = [single for single in singles if not self._restore([single], self._room())]
        self._journal.unwind(restored)
        selector = self._selector
        selector.find_tier(claim, tasks)
        going = [task for victim in needed for task in victim.before]
        reach = Reach(int(max(victim.price.rank for victim in bundle)), math.inf, math.inf)
        scope = Scope(selector.claimant, {job.queue: reach}, selector.source.own_tasks)
        spared = len(going) < len(tasks) and all(
            task.status not in ALLOCATED
            or selector.take_smallest(scope, claim, task, may_break=False)
            for task in going
        )
        if spared and self._holds():
            return True
        self._journal.unwind(mark)
        return False


def _bulk(task: Task) -> list[int]:
    return list(task.demand.values())


def bundles_of(victims: Sequence[Victim]) -> list[list[Victim]]:
    """Members of a gang that went whole can only come back together.

    A job that a later statement has placed again stays where it is.
    """
    ended = {victim.ends for victim in victims}
    bundles: dict[object, list[Victim]] = {}
    for victim in reversed(victims):
        group = next(iter(victim.before)).subgroup
        key = next((gang for gang in (victim.job, group) if gang and gang in ended), victim)
        bundles.setdefault(key, []).append(victim)
    away = [bundle for bundle in bundles.values() if all(map(_is_away, bundle))]
    return sorted(away, key=_dearness, reverse=True)


def _is_away(victim: Victim) -> bool:
    return not any([task.status in ALLOCATED for task in victim.before])


def _dearness(bundle: list[Victim]) -> Cost:
    breaks = any([victim.breaks for victim in bundle])
    return cost_of([victim.price for victim in bundle], breaks, 0)[SIZE]


def _crowds(bundle: list[Victim], room: Mapping[str, Units]) -> bool:
    """Whether the victims would take more than the room that is to spare."""
    taken: dict[str, Units] = {}
    for victim in bundle:
        for task, (_, node, _, _) in victim.before.items():
            if node is not None and node in room:
                held = task.demand
                if node in taken:
                    add(held := dict(held), taken[node])
                for resource, spare_room in room[node].items():
                    if held.get(resource, 0) > spare_room:
                        return True
                taken[node] = held
    return False
