"""The last resort: evict all who may go, and place as `allocate` would.

Choosing each member's victims in turn can fail where this succeeds: the cheapest room for one may
be the only room for another, and a share or budget may stretch to some sets of victims only.
"""

from collections.abc import Callable, Sequence

from batchsched.cluster import Task
from batchsched.cluster.status import ALLOCATED
from batchsched.framework.core.context import Context
from batchsched.framework.eviction.selector import VictimSelector

_MOST = 2000
_MOST_STEPS = 400


class EvictAllFallback:
    def __init__(self, context: Context, selector: VictimSelector, place: Callable[[], bool]):
        self._context = context
        self._journal = context.journal
        self._selector = selector
        self._place = place
        self._steps = _MOST_STEPS

    def run(self, candidates: Sequence[Task], *, thoroughly: bool) -> bool:
        """Success leaves more victims evicted than it needs; failure leaves none."""
        mark, selector = self._journal.mark(), self._selector
        selector.find_tier(candidates)
        if list(selector.take_each(candidates[:_MOST])) and self._place():
            return True
        self._journal.unwind(mark)
        if not (thoroughly and selector.refused):
            return False
        units = {tuple(unit): None for task in candidates for unit in selector.units(task)}
        # A share is tested before each victim, so the largest should be the last.
        return self._extend(sorted(units, key=self._size))

    def _size(self, unit: Sequence[Task]) -> float:
        total, lacking = self._context.total, sorted(self._selector.claim.lacking)
        return sum(t.demand.get(it, 0) / total[it] for it in lacking if total.get(it) for t in unit)

    def _extend(self, units: Sequence[Sequence[Task]]) -> bool:
        """Try each set that the units can be extended to, once nothing more can be added."""
        mark, extended = self._journal.mark(), False
        for position, unit in enumerate(units):
            self._steps -= 1
            if self._steps < 0:
                return False
            whole = all(task.status in ALLOCATED for task in unit)
            if (
                whole
                and list(unit) in self._selector.units(unit[0])
                and self._selector.take(list(unit))
            ):
                extended = True
                if self._extend(units[position + 1 :]):
                    return True
                self._journal.unwind(mark)
        return not extended and self._place()
