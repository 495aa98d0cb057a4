"""Subgroups' topology limits, as the gang search sees them: one more filter on nodes."""

import itertools
from collections.abc import Sequence

import numpy as np

from batchsched.cluster import Job, Subgroup
from batchsched.cluster.table import Column, Rows
from batchsched.framework.api.values import Domain, Refusal
from batchsched.framework.core.context import Context
from batchsched.framework.placement.domains import DomainSet, offered
from batchsched.framework.placement.kinds import Kind
from batchsched.framework.placement.spans import rows_held


class Confinement:
    """The domains that were on offer to each of the `groups` before the search placed anything."""

    def __init__(
        self, context: Context, job: Job, groups: Sequence[Subgroup], within: Domain | None
    ):
        self._context = context
        self._domains: dict[Subgroup | None, DomainSet] = {}
        for group in groups:
            tiers = offered(context, job, group, within, evicting=False)
            if tiers is not None:
                domains = () if isinstance(tiers, Refusal) else itertools.chain.from_iterable(tiers)
                self._domains[group] = DomainSet(list(domains), context.table.size)

    def __contains__(self, group: object) -> bool:
        return group in self._domains

    def narrow(self, kinds: Sequence[Kind], slots: list[Column]) -> bool:
        """Keep the slots in domains that hold all of a subgroup. False if none does."""
        for group, domains in self._domains.items():
            own = [i for i, kind in enumerate(kinds) if kind.subgroup is group]
            if group is None or not own:
                continue
            times = np.minimum.reduce([domains.sums(slots[i]) // len(kinds[i].tasks) for i in own])
            if held := rows_held(self._context, group):
                marks = np.zeros(self._context.table.size, dtype=np.int64)
                marks[held] = 1
                times *= domains.sums(marks) == len(held)
            if not times.any():
                return False
            inside = domains.union(times > 0)
            for i in own:
                slots[i] = slots[i] * inside
        return True

    def traits(self) -> list[Rows]:
        return [domains.first_around for domains in self._domains.values()]
