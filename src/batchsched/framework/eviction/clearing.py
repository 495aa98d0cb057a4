"""The last resort: evict all who may go, and place as `allocate` would.

Choosing each member's victims in turn can fail where this succeeds: the cheapest room for one may
be the only room for another, and a share or budget may stretch to some sets of victims only.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from batchsched.cluster import Task
from batchsched.cluster.status import ALLOCATED
from batchsched.framework.eviction.chooser import Chooser

if TYPE_CHECKING:
    from batchsched.framework.session import Session

_MOST = 2000
_MOST_STEPS = 400


class Clearing:
    def __init__(self, session: "Session", chooser: Chooser, place: Callable[[], bool]):
        self._session = session
        self._journal = session._journal
        self._chooser = chooser
        self._place = place
        self._steps = _MOST_STEPS

    def run(self, candidates: Sequence[Task], *, thoroughly: bool) -> bool:
        """Success leaves more victims evicted than it needs; failure leaves none."""
        mark, chooser = self._journal.mark(), self._chooser
        chooser.find_tier(candidates)
        if list(chooser.take_each(candidates[:_MOST])) and self._place():
            return True
        self._journal.unwind(mark)
        if not (thoroughly and chooser.refused):
            return False
        units = {tuple(unit): None for task in candidates for unit in chooser.units(task)}
        # A share is tested before each victim, so the largest should be the last.
        return self._extend(sorted(units, key=self._size))

    def _size(self, unit: Sequence[Task]) -> float:
        total, lacking = self._session.total, sorted(self._chooser.claim.lacking)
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
                and list(unit) in self._chooser.units(unit[0])
                and self._chooser.take(list(unit))
            ):
                extended = True
                if self._extend(units[position + 1 :]):
                    return True
                self._journal.unwind(mark)
        return not extended and self._place()
