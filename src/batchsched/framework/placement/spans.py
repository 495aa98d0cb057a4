"""Keeping a gang to few domains, and choosing between domains that are otherwise equal.

A domain of a higher tier is made of parts: a zone of rows, a row of racks. A gang that needs the
zone is first offered the fewest of its rows that have enough slots, and of those the fewest racks.
Slots are counted for each kind of member apart, so an offer may fail, and wider ones follow.
"""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchsched.cluster import Job, Subgroup, Task
from batchsched.cluster.status import ALLOCATED
from batchsched.cluster.table import Column, Rows
from batchsched.framework.api.node_columns import Nodes
from batchsched.framework.api.rules import Reads
from batchsched.framework.api.values import Domain
from batchsched.framework.core.context import Context
from batchsched.framework.core.fit import NOW, SOON
from batchsched.framework.core.ranking import scores_among
from batchsched.framework.core.shapes import Check
from batchsched.framework.placement.capacity import Capacity
from batchsched.framework.placement.kinds import Kind, rough_kinds_of

_CHOICES = 64
"""So many choices of all parts but the last are looked at, for each number of parts."""
_OFFERS = 6
"""So many sets of one size are offered."""


class Spans:
    """For the `tasks` that are to be placed next, on the books as they are when first asked."""

    def __init__(self, context: Context, whose: Job | Subgroup, tasks: Sequence[Task]):
        self._whose = whose
        self._context = context
        self._tasks = tasks
        self.has_reordered = False
        """Whether `ranked` has put another domain first than the plugin did."""

    @functools.cached_property
    def _kinds(self) -> list[Kind]:
        kinds = rough_kinds_of(self._context, self._tasks)
        return sorted(kinds, key=lambda kind: -len(kind.tasks))

    @functools.cached_property
    def _counts(self) -> Column:
        return np.array([len(kind.tasks) for kind in self._kinds])

    @functools.cached_property
    def _slots(self) -> list[Column]:
        """By kind and node: in the room that is free, and then with what will be."""
        times, kinds = (NOW, SOON) if self._context.books.terminating else (NOW,), self._kinds
        capacities = [Capacity(self._context, when) for when in times]
        return [np.array([capacity.slots(k, kinds) for k in kinds]) for capacity in capacities]

    def ranked(self, tier: Iterable[Domain]) -> Iterator[Domain]:
        """Those in which the gang spans the fewest parts first; among equals, those it prefers."""
        rest = iter(tier)
        first = list(itertools.islice(rest, 2))
        domains: Iterable[Domain] = itertools.chain(first, rest)
        if len(first) < 2 or not (first[0].parts or any(self._preferences)):
            yield from domains
            return
        fewest = functools.cache(self._fewest_parts)
        groups = itertools.groupby(sorted(domains, key=fewest), lambda d: (fewest(d), d.score))
        for position, (_, equals) in enumerate(groups):
            alike = sorted(equals, key=self._aversion) if any(self._preferences) else list(equals)
            self.has_reordered |= not position and alike[0] is not first[0]
            yield from alike

    def narrowed(self, domain: Domain) -> Iterator[Domain]:
        """Some of the domain's parts taken together, fewest first. Never the whole of it."""
        if not domain.parts or len(self._tasks) < 2:
            return
        rows = self._rows(domain)
        slots = next(filter(functools.partial(self._suffice, rows), self._slots), self._slots[-1])
        rows = rows[slots[:, rows].any(axis=0)]
        wanted = np.minimum(slots[:, rows].sum(axis=1), self._counts)
        held = rows_held(self._context, self._whose)
        liking = (self._points * slots).sum(axis=0) if any(self._preferences) else None
        for chosen in _fewest_first(rows, domain.parts, _Need(slots, wanted, held, liking)):
            yield Domain(domain.name, chosen, score=domain.score)

    def _rows(self, domain: Domain) -> Rows:
        return np.arange(self._context.table.size) if domain.rows is None else domain.rows

    def _suffice(self, rows: Rows, slots: Column) -> bool:
        return bool((slots[:, rows].sum(axis=1) >= self._counts).all())

    def _fewest_parts(self, domain: Domain) -> tuple[float, ...]:
        """For the commonest kind, in free room."""
        if not domain.parts:
            return ()
        rows, slots = self._rows(domain), self._slots[0]
        if not self._suffice(rows, slots):
            return (math.inf,)
        sums = (np.sort(np.bincount(part[rows], slots[0, rows]))[::-1] for part in domain.parts)
        return tuple(int(np.searchsorted(np.cumsum(most), self._counts[0])) for most in sums)

    @functools.cached_property
    def _preferences(self) -> list[list[Check]]:
        """Each kind's scorers, without those that only weigh a node's load."""
        shapes = [self._context.shape(kind.tasks[0]) for kind in self._kinds]
        return [
            [check for check in shape.core.scorers if check.reads is Reads.NODE_DESCRIPTION]
            + list(shape.normalized_scorers)
            for shape in shapes
        ]

    @functools.cached_property
    def _points(self) -> NDArray[np.float64]:
        points = np.zeros(self._slots[-1].shape)
        for own, checks, slots in zip(points, self._preferences, self._slots[-1], strict=True):
            nodes, rows = Nodes(self._context.books, candidates=slots > 0), np.flatnonzero(slots)
            for check in checks if len(rows) else ():
                own[rows] += scores_among(check, nodes, rows)
        return points

    def _aversion(self, domain: Domain) -> tuple[bool, float]:
        """Whether it must wait for room there, and less the points of its best slots."""
        rows, total = self._rows(domain), 0.0
        for points, slots, count in zip(self._points, self._slots[-1], self._counts, strict=True):
            total += np.sort(np.repeat(points[rows], slots[rows]))[-count:].sum()
        return not self._suffice(rows, self._slots[0]), -round(total, 6)


class _Need(NamedTuple):
    """The `slots` by kind and node, of which so many of each kind are `wanted`.

    Attributes:
        held: The nodes that the gang has already. Their parts add nothing to its span.
        liking: The points that its tasks give each node's slots, if they prefer any.
    """

    slots: Column
    wanted: Column
    held: list[int]
    liking: NDArray[np.float64] | None


def rows_held(context: Context, whose: Job | Subgroup) -> list[int]:
    """The nodes that have its bound and nominated tasks."""
    tasks = whose._tasks.values() if whose.counts.placed else ()
    names, nodes = {task.node for task in tasks if task.status in ALLOCATED}, context.books.nodes
    return [nodes[name]._row for name in names if name in nodes]


def _fewest_first(rows: Rows, parts: Sequence[Rows], need: _Need) -> Iterator[Rows]:
    """The rows of each set of parts that has enough slots, but for all of `rows`."""
    if not parts or not len(rows):
        return
    spanned = np.isin(parts[0][rows], parts[0][need.held])
    own, others = rows[spanned], rows[~spanned]
    lacking = need.wanted - need.slots[:, own].sum(axis=1)
    if len(others):
        _, part_of = np.unique(parts[0][others], return_inverse=True)
        sums = np.array([np.bincount(part_of, row[others]) for row in need.slots], dtype=np.int64)
        # The roomiest for the commonest kind first; then the best liked; then by the other kinds.
        liked = [] if need.liking is None else [-np.bincount(part_of, need.liking[others])]
        order = np.lexsort([*-sums[:0:-1], *liked, -sums[0]])
        covers = _covers(sums, order, lacking, best_fit=len(parts) == 1)
        for chosen in itertools.chain([[]] if (lacking <= 0).all() else [], covers):
            inside = np.union1d(own, others[np.isin(part_of, chosen)])
            yield from _fewest_first(inside, parts[1:], need)
            yield inside
    yield from _fewest_first(rows, parts[1:], need)


def _covers(sums: Column, order: Rows, wanted: Column, *, best_fit: bool) -> Iterator[list[int]]:
    """Sets of columns, smallest first, whose `sums` reach what is `wanted` in each row.

    Columns are taken in that `order`. With `best_fit` the last is the smallest that will do, which
    leaves larger ones whole.
    """
    sums = sums[:, order]
    reach = np.cumsum(np.sort(sums, axis=1)[:, ::-1], axis=1)
    for size in range(int((reach < wanted[:, None]).sum(axis=1).max()) + 1, len(order)):
        offers = 0
        for head in itertools.islice(itertools.combinations(range(len(order)), size - 1), _CHOICES):
            lacking, after = wanted - sums[:, list(head)].sum(axis=1), max(head, default=-1) + 1
            lasts = after + np.flatnonzero((sums[:, after:] >= lacking[:, None]).all(axis=0))
            if best_fit:
                lasts = lasts[np.argsort(sums[0, lasts], kind="stable")]
                lasts = np.append(lasts[:1], np.sort(lasts[1:]))  # if it fails, more room may help
            for last in lasts[: _OFFERS - offers].tolist():
                offers += 1
                yield order[[*head, last]].tolist()
            if offers == _OFFERS:
                break
