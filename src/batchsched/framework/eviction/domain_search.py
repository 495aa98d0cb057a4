"""Choosing the domain whose victims are cheapest, within the lowest tier that works."""

from collections.abc import Sequence

from batchsched.cluster import Job, Subgroup, Task
from batchsched.framework.api.values import Domain
from batchsched.framework.core.context import Context
from batchsched.framework.eviction.cost import COUNTS, LEVEL, NO_COST, Cost
from batchsched.framework.eviction.domain_bounds import domain_cost_bounds
from batchsched.framework.eviction.placer import EvictingPlacer
from batchsched.framework.placement.domains import (
    RIVALS,
    Attempt,
    DomainSearch,
    Tiers,
    Want,
    wanted,
)

_CLOSE_RIVALS = 3
"""So many of a large tier compete once the lowest priority of victims is certain."""


class EvictingDomainSearch(DomainSearch):
    evicting = True

    def __init__(self, context: Context, job: Job, placer: EvictingPlacer):
        super().__init__(context, job)
        self._placer = placer
        self.chosen: Domain | None = None
        """The domain of the job as a whole."""

    def _choose(
        self,
        tiers: Tiers,
        group: Subgroup | None,
        within: Domain | None,
        attempt: Attempt,
        tasks: Sequence[Task],
        needed: int,
    ) -> Domain | None:
        context, placer = self._context, self._placer
        want = wanted(context, tasks, needed)
        mark, score = self._journal.mark(), self._score
        exact = want.needed == 1
        failures = 0
        for tier in tiers:
            workable: list[tuple[Cost, Domain]] = []
            promising = domain_cost_bounds(placer, list(tier), want)
            for floor, domain in promising:
                if workable and _settles(workable, floor, exact=exact, among=len(promising)):
                    break
                self._return_to(mark, score)
                if self._try(attempt, domain):
                    workable.append((placer.selector.cost_since(mark), domain))
                    continue
                failures += 1
                if placer.selector.should_screen:
                    return None
                if failures == RIVALS and not workable and self._is_futile(attempt, within, want):
                    return None
            if workable:
                _, best = min(workable, key=lambda trial: trial[0])
                self.chosen = best if group is None else self.chosen
                if best is workable[-1][1] and self._journal.mark() > mark:
                    return best
                self._return_to(mark, score)
                return best if self._try(attempt, best) else None
        return None

    def _is_futile(self, attempt: Attempt, within: Domain | None, want: Want) -> bool:
        """A share, a budget or a protection that stops it on all nodes stops it on fewer too."""
        if any(self._context.shape(task).cross_node_filters for task in want.examples):
            return False  # where the first task lands then decides where the others may
        mark, score = self._journal.mark(), self._score
        works = attempt(within)
        self._return_to(mark, score)
        return not works


def _settles(
    workable: Sequence[tuple[Cost, Domain]], floor: Cost, *, exact: bool, among: int
) -> bool:
    """Whether to stop short of a domain that will cost about `floor`, or more."""
    best = min(cost for cost, _ in workable)
    if floor[LEVEL] < best[LEVEL]:
        return len(workable) >= RIVALS and not exact
    if among <= RIVALS:
        return best == NO_COST
    # Among many, the victims' youth only sets the order of the trials.
    return best[COUNTS] <= floor or len(workable) >= _CLOSE_RIVALS
