"""The domains that HyperNodes and node labels declare, as arrays."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from batchsched.framework import Domain, Mask, Session
from batchsched.model import HyperNodeInfo

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]


class _Declared(NamedTuple):
    tier: int
    name: str
    rows: Collection[int]


class Network:
    """Every sound domain that has a node, by tier and then name. The last is the whole cluster.

    Domains may overlap. Nodes that lie in just the same domains form a cell, and whatever is
    computed for each task works on cells, which are few.

    Attributes:
        tiers: The tier of each domain.
        levels: The distinct tiers, each with the slice of `domains` that it has.
        faults: What is wrong with the HyperNodes around a node, if they are all it has.
    """

    def __init__(self, session: Session, labels: Sequence[str]):
        hypernodes = session.hypernodes
        names = tuple(sorted(session.nodes))
        row_of = {name: row for row, name in enumerate(names)}
        own = {it.name: _own_rows(session, it, names, row_of) for it in hypernodes.values()}
        held, broken = _resolve(hypernodes, own)
        declared = [_Declared(hypernodes[name].tier, name, rows) for name, rows in held.items()]
        declared += _by_labels(session, labels, names)
        declared = sorted((it for it in declared if it.rows), key=lambda it: it[:2])

        sound = set[int]().union(*(it.rows for it in declared)) if broken else set[int]()
        self.faults = {names[row]: it for name, it in broken.items() for row in own[name] - sound}
        self.fault = min(broken.values(), default=None)
        self.top = max([len(labels), *(it.tier for it in hypernodes.values())]) + 1
        usable = [row for row, name in enumerate(names) if name not in self.faults]
        declared += [_Declared(self.top, "the cluster", usable)] * bool(usable)

        named = [(it.tier, it.tier_name) for it in hypernodes.values() if it.tier_name]
        self.tier_names = {n: t for t, n in sorted([*named, *enumerate(labels, 1)], reverse=True)}
        self.tiers = [it.tier for it in declared]
        self.domains = _domains(declared, len(names))
        self.sizes = np.array([len(it.rows) for it in declared])
        self.levels: dict[int, slice] = {}
        for position, tier in enumerate(self.tiers):
            self.levels[tier] = slice(self.levels.get(tier, slice(position, 0)).start, position + 1)
        self._form_cells(declared, names)
        self._capacity: dict[str, Floats] = {}

    def _form_cells(self, declared: Sequence[_Declared], names: Sequence[str]) -> None:
        memberships: list[list[int]] = [[] for _ in names]
        for position, domain in enumerate(declared):
            for row in domain.rows:
                memberships[row].append(position)
        cells: dict[tuple[int, ...], int] = {}
        numbers = [cells.setdefault(tuple(it), len(cells)) for it in memberships]
        self.cell_of = np.array(numbers, dtype=np.intp)
        self.cell_by_name = dict(zip(names, numbers, strict=True))
        self._around = [frozenset(it) for it in cells]
        self._by_cell = np.argsort(self.cell_of, kind="stable")
        self._cell_starts = np.searchsorted(self.cell_of[self._by_cell], np.arange(len(cells)))
        pairs = [(cell, domain) for domains, cell in cells.items() for domain in domains]
        self._cell, self._domain = np.array(pairs, dtype=np.intp).reshape(-1, 2).T.copy()
        overlaps = Counter((cell, self.tiers[domain]) for cell, domain in pairs)
        self._share = np.array([1 / overlaps[cell, self.tiers[domain]] for cell, domain in pairs])

    def cell_sums(self, column: NDArray[Any]) -> Floats:
        """A column's sum over each cell."""
        return np.add.reduceat(column[self._by_cell], self._cell_starts, dtype=float)

    def sums_of_cells(self, by_cell: Floats) -> Floats:
        """The sum over each domain's cells."""
        return cast(Floats, np.bincount(self._domain, by_cell[self._cell], len(self.domains)))

    def sums(self, column: NDArray[Any]) -> Floats:
        """A column's sum over each domain."""
        return self.sums_of_cells(self.cell_sums(column))

    def capacity(self, resource: str, allocatable: Callable[[str], NDArray[Any]]) -> Floats:
        """Each domain's allocatable."""
        if resource not in self._capacity:
            self._capacity[resource] = self.sums(allocatable(resource))
        return self._capacity[resource]

    def total_around(self, values: Floats) -> Floats:
        """For each cell, the sum over tiers of the value of its domain, or of their mean."""
        shares = values[self._domain] * self._share
        return cast(Floats, np.bincount(self._cell, shares, len(self._around)))

    def highest_around(self, values: Floats) -> Floats:
        """For each cell, the highest value of its domains, or 0."""
        highest = np.zeros(len(self._around))
        np.maximum.at(highest, self._cell, values[self._domain])
        return highest

    def around(self, cells: Iterable[int]) -> list[int]:
        """The domains that hold all of one or more cells, lowest first."""
        return sorted(frozenset.intersection(*[self._around[cell] for cell in cells]))

    def mask(self, rows: Rows) -> Mask:
        inside = np.zeros(len(self.cell_of), dtype=bool)
        inside[rows] = True
        return inside


def _domains(declared: Sequence[_Declared], size: int) -> list[Domain]:
    """A node that is in no domain of some tier counts there as what it is in the tier below."""
    domains: list[Domain] = []
    parts: tuple[Rows, ...] = ()
    numbers = len(declared) + np.arange(size)
    for _, tier in itertools.groupby(declared, key=lambda domain: domain.tier):
        numbers = numbers.copy()
        for _, name, members in tier:
            rows = np.array(sorted(members), np.intp)
            numbers[rows] = len(domains)
            domains.append(Domain(name, None if len(rows) == size else rows, parts=parts))
        parts = (numbers, *parts)
    return domains


def _own_rows(
    session: Session, info: HyperNodeInfo, names: tuple[str, ...], row_of: Mapping[str, int]
) -> set[int]:
    rows = {row_of[name] for name in info.nodes if name in row_of}
    for pattern in info.patterns:
        rows.update(_searcher(names)(pattern))
    for selector in info.selectors:
        rows.update(np.flatnonzero(session.columns.matching(selector)).tolist())
    return rows


@functools.lru_cache(maxsize=2)
def _searcher(names: tuple[str, ...]) -> Callable[[str], list[int]]:
    """Searching is slow, and descriptions change far more often than names."""

    @functools.lru_cache(maxsize=4096)
    def rows_matching(pattern: str) -> list[int]:
        search = re.compile(pattern).search
        return [row for row, name in enumerate(names) if search(name)]

    return rows_matching


def _resolve(
    hypernodes: Mapping[str, HyperNodeInfo], own: Mapping[str, set[int]]
) -> tuple[dict[str, set[int]], dict[str, str]]:
    """The nodes beneath each HyperNode of a sound tree, and the fault for each of a broken one."""
    children = {
        name: sorted({child for child in hypernodes[name].children if child in hypernodes})
        for name in sorted(hypernodes)
    }
    parents: dict[str, list[str]] = {name: [] for name in children}
    for name, listed in children.items():
        for child in listed:
            parents[child].append(name)
    held: dict[str, set[int]] = {}
    broken: dict[str, str] = {}
    for name in children:
        if name in held or name in broken:
            continue
        tree = _reach(name, lambda it: children[it] + parents[it])
        if fault := _fault(tree, parents):
            broken |= dict.fromkeys(tree, fault)
        else:
            root = next(it for it in tree if not parents[it])
            for member in reversed(_reach(root, children.__getitem__)):
                held[member] = own[member].union(*[held[child] for child in children[member]])
    return held, broken


def _reach(start: str, neighbours: Callable[[str], Iterable[str]]) -> list[str]:
    found, seen = [start], {start}
    for name in found:
        fresh = [it for it in dict.fromkeys(neighbours(name)) if it not in seen]
        seen.update(fresh)
        found += fresh
    return found


def _fault(tree: Sequence[str], parents: Mapping[str, Sequence[str]]) -> str | None:
    for name in sorted(tree):
        if len(parents[name]) > 1:
            return f"HyperNode {name!r} has more than one parent: {', '.join(parents[name])}"
    if not all(parents[name] for name in tree):
        return None
    on_cycle = _reach(tree[0], parents.__getitem__)[-1]
    return f"HyperNodes form a cycle: {', '.join(sorted(_reach(on_cycle, parents.__getitem__)))}"


def _by_labels(session: Session, keys: Sequence[str], names: Sequence[str]) -> Iterator[_Declared]:
    """The labels above a domain are part of its name, as each zone may have a rack `r1`."""
    alike: dict[tuple[str | None, ...], list[int]] = {}
    nodes = session.nodes
    for row, name in enumerate(names if keys else ()):
        alike.setdefault(tuple(map(nodes[name].info.labels.get, keys)), []).append(row)
    for level in range(len(keys)):
        domains: dict[tuple[str | None, ...], list[int]] = {}
        for values, rows in alike.items():
            if values[level] is not None:
                domains.setdefault(values[level:], []).extend(rows)
        for values, rows in domains.items():
            path = zip(keys[level:], values, strict=True)
            parts = [f"{key}={value}" for key, value in path if value is not None]
            yield _Declared(level + 1, ",".join(reversed(parts)), rows)
