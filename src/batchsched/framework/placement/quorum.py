"""Which of a gang's waiting tasks would make its minimums: of all tasks, roles and subgroups."""

import itertools
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import attrs

from batchsched.cluster import Job, Subgroup
from batchsched.cluster.amounts import Sums, add
from batchsched.framework.placement.kinds import Kind

_HELPERS = 4
"""Up to so many tasks of a kind that no minimum needs are tried, for others' affinity or spread."""


class Minimum(NamedTuple):
    """The kinds at these `positions` must give `needed` tasks between them."""

    positions: Sequence[int]
    needed: int


@attrs.frozen
class Quorum:
    """What is still missing: so many `tasks`, so many of some `roles`, so many full subgroups.

    Attributes:
        subgroups: By the name of their policy. None if the tasks are of one subgroup, whose
            domain is already chosen.
    """

    tasks: int
    roles: Mapping[str, int] = attrs.field(factory=dict)
    subgroups: Mapping[str, int] | None = None

    @classmethod
    def of(cls, job: Job) -> "Quorum":
        roles = job.short_roles("placed") if job.role_minimums else {}
        subgroups = job.short_subgroups("placed") if job.info.subgroups else {}
        in_subgroups = 0
        for policy, short in subgroups.items():
            groups = (group for group in job._subgroups.values() if group.policy.name == policy)
            in_subgroups += sum(sorted(filter(None, map(_lack, groups)))[:short])
        missing = job.info.min_available - job.counts.placed
        return cls(max(missing, sum(roles.values()), in_subgroups, 1), roles, subgroups)

    def minimums(self, kinds: Sequence[Kind]) -> list[Minimum]:
        minimums = [Minimum(range(len(kinds)), self.tasks)]
        for role, short in self.roles.items():
            minimums.append(
                Minimum([i for i, kind in enumerate(kinds) if kind.role == role], short)
            )
        return minimums

    def least_demand(self, kinds: Sequence[Kind]) -> Sums:
        """What any selection takes of each resource."""
        sizes, least = [len(kind.tasks) for kind in kinds], Sums()
        certain = sizes
        if sum(sizes) > self.tasks:
            certain = [0] * len(kinds)
            for positions, needed in self.minimums(kinds):
                spare = sum([sizes[i] for i in positions]) - needed
                for i in positions:
                    certain[i] = max(certain[i], sizes[i] - spare)
        for kind, count in zip(kinds, certain, strict=True):
            if count:
                add(least, kind.demand, count)
        if (more := self.tasks - sum(certain)) > 0:
            for name in kinds[0].demand:
                if amount := min([kind.demand.get(name, 0) for kind in kinds]):
                    least[name] = least.get(name, 0) + amount * more
        return least

    def selections(
        self, kinds: Sequence[Kind], most: Sequence[int], *, helpers: bool
    ) -> Iterator[list[int] | None]:
        """The numbers of each kind, up to `most`, that meet the minimums and split no subgroup.

        Those that need all their tasks come first; then, with `helpers`, the larger ones. None
        stands for a dead end, so that the caller can count it as a step.
        """
        for extra in (0, _HELPERS)[: 1 + helpers]:
            for closed, whole in self._subgroup_choices(kinds):
                minimums = self.minimums(kinds) + whole
                limits = [0 if i in closed else count for i, count in enumerate(most)]
                yield None
                for counts in _counts(limits, minimums, extra):
                    yield counts if _is_minimal(counts, minimums) != bool(extra) else None

    def _subgroup_choices(self, kinds: Sequence[Kind]) -> Iterator[tuple[set[int], list[Minimum]]]:
        """The kinds of the subgroups that stay unstarted, and the minimums of those that start."""
        positions: dict[Subgroup, list[int]] = {}
        for i, kind in enumerate(kinds if self.subgroups is not None else ()):
            if kind.subgroup is not None and _lack(kind.subgroup):
                positions.setdefault(kind.subgroup, []).append(i)
        alike: dict[Hashable, list[Subgroup]] = {}
        for group, own in positions.items():
            content = Counter(
                {(kinds[i].likeness, kinds[i].role): len(kinds[i].tasks) for i in own}
            )
            if content.total() >= _lack(group):
                anchor = group if group.counts.placed else None
                key = group.policy.name, anchor, frozenset(content.items())
                alike.setdefault(key, []).append(group)

        def weight(groups: list[Subgroup]) -> list[int]:
            total = Sums()
            for i in positions[groups[0]]:
                add(total, kinds[i].demand, len(kinds[i].tasks))
            return sorted(total.values(), reverse=True)

        # The lightest are likeliest to fit, and `_counts` takes from the first as many as it can.
        classes = sorted(alike.values(), key=weight)
        by_policy = [
            Minimum([i for i, groups in enumerate(classes) if groups[0].policy.name == name], short)
            for name, short in (self.subgroups or {}).items()
        ]
        sizes = list(map(len, classes))
        fewest = _counts(sizes, by_policy, 0)
        more = (c for c in _counts(sizes, by_policy, sum(sizes)) if not _is_minimal(c, by_policy))
        for counts in itertools.chain(fewest, more):
            chosen = [
                group for groups, n in zip(classes, counts, strict=True) for group in groups[:n]
            ]
            closed = {i for group in positions.keys() - chosen for i in positions[group]}
            yield closed, [Minimum(positions[group], _lack(group)) for group in chosen]


def _lack(group: Subgroup) -> int:
    return max(group.policy.size - group.counts.placed, 0)


def _counts(limits: Sequence[int], minimums: Sequence[Minimum], extra: int) -> Iterator[list[int]]:
    """Numbers up to `limits` that meet the minimums, each at most `extra` above their need."""
    if any(sum([limits[i] for i in positions]) < needed for positions, needed in minimums):
        return
    touching: list[list[Minimum]] = [[] for _ in limits]
    for minimum in minimums:
        for i in minimum.positions:
            touching[i].append(minimum)
    counts: list[int] = []

    def options() -> Iterator[int]:
        at, low, high = len(counts), 0, 0
        for positions, needed in touching[at]:
            lacking = needed - sum([counts[i] for i in positions if i < at])
            low = max(low, lacking - sum([limits[i] for i in positions if i > at]))
            high = max(high, lacking)
        return iter(range(min(high + extra, limits[at]), low - 1, -1))

    if not limits:
        yield []
        return
    stack = [options()]
    while stack:
        del counts[len(stack) - 1 :]
        if (count := next(stack[-1], None)) is None:
            stack.pop()
            continue
        counts.append(count)
        if len(counts) == len(limits):
            yield list(counts)
        else:
            stack.append(options())


def _is_minimal(counts: Sequence[int], minimums: Sequence[Minimum]) -> bool:
    """Whether each of the tasks is needed."""
    needed_somewhere: set[int] = set()
    for positions, needed in minimums:
        if sum([counts[i] for i in positions]) == needed:
            needed_somewhere.update(positions)
    return all(i in needed_somewhere for i, count in enumerate(counts) if count)
