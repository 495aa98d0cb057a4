"""Choosing among the domains that a plugin offers, in as few trials as will do."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from batchsched.cluster import Job, Subgroup, Task
from batchsched.cluster.amounts import Units
from batchsched.cluster.table import HUGE, Column, Mask, Rows
from batchsched.framework.api.values import Domain, Refusal
from batchsched.framework.core.caches import cached
from batchsched.framework.core.context import Context
from batchsched.framework.core.hooks import blame
from batchsched.framework.core.journal import JournalEntry
from batchsched.framework.placement.spans import Spans

Attempt = Callable[[Domain | None], bool]
Tiers = Iterable[Iterable[Domain]]

_SPAN = "span"
RIVALS = 8
"""So many workable domains compete, unless a single task's victims could be of lower priority."""
_NARROWINGS = 24
"""So many sets of a domain's parts are tried before the gang spreads over all of it."""


@attrs.frozen
class Want:
    """A trial must place `needed` tasks like the `examples`.

    Of those, at least `count` have at least this `demand`, and may use only the `allowed` nodes.
    """

    examples: Sequence[Task]
    needed: int
    count: int
    demand: Units
    allowed: Mask | None


def offered(
    context: Context, job: Job, group: Subgroup | None, within: Domain | None, *, evicting: bool
) -> Tiers | Refusal | None:
    """The first plugin's answer for a job or subgroup that has a topology."""

    def room(resource: str) -> NDArray[np.float64]:
        columns = context.table.columns(resource)
        amounts = np.maximum(columns.allocatable if evicting else columns.future, 0).astype(float)
        amounts[amounts >= HUGE] = np.inf
        return amounts

    for entry in context.hooks.domains:
        try:
            answer = entry.plugin.domains(context.session, job, group, within, room)
        except Exception as error:
            raise blame(entry.name, "domains", error)  # noqa: B904
        if isinstance(answer, Refusal):
            return answer
        if answer is not None:
            tiers = (_blaming(entry.name, tier) for tier in _blaming(entry.name, answer))
            return map(_by_name, tiers) if "enabledHyperNodeOrder" in entry.off else tiers
    return None


def steered(context: Context) -> set[Job]:
    """The jobs whose domain `Spans` chose in this session, also in a trial that was undone."""
    return cached(context.session_cache, steered, set)


def _blaming(plugin: str, items: Iterable[Any]) -> Iterator[Any]:
    try:
        yield from items
    except Exception as error:
        raise blame(plugin, "domains", error)  # noqa: B904


def _by_name(tier: Iterable[Domain]) -> list[Domain]:
    return [attrs.evolve(domain, score=0) for domain in sorted(tier, key=attrgetter("name"))]


class DomainSet:
    """Some domains, for sums over each in one call."""

    def __init__(self, domains: Sequence[Domain], size: int):
        rows = [np.arange(size) if domain.rows is None else domain.rows for domain in domains]
        self._size, self._count = size, len(domains)
        self._rows = np.concatenate([np.arange(0), *rows])
        self._owners = np.repeat(np.arange(len(rows)), list(map(len, rows)))

    def sums(self, column: Column) -> Column:
        return np.bincount(self._owners, column[self._rows], self._count).astype(np.int64)

    def union(self, chosen: Mask) -> Mask:
        """The nodes of the chosen domains."""
        inside = np.zeros(self._size, dtype=bool)
        inside[self._rows[chosen[self._owners]]] = True
        return inside

    @functools.cached_property
    def first_around(self) -> Rows:
        """For each node, the position of the first domain that has it."""
        first = np.full(self._size, self._count)
        np.minimum.at(first, self._rows, self._owners)
        return first


class DomainSearch:
    """The searches of one turn: for its job, and within each trial for its subgroups.

    Attributes:
        refusal: Why the latest search was offered no domain, if it was not.
    """

    evicting = False

    def __init__(self, context: Context, job: Job, *, explaining: bool = False):
        self.explaining = explaining
        self._context = context
        self._journal = context.journal
        self._job = job
        self._score = 0.0
        self.refusal: Refusal | None = None

    def run(
        self,
        group: Subgroup | None,
        within: Domain | None,
        attempt: Attempt,
        tasks: Sequence[Task],
        needed: int,
    ) -> bool:
        """Make `attempt`, which must place `needed` of `tasks`, in the lowest tier that it can."""
        if needed > len(tasks):
            return False
        tiers = offered(self._context, self._job, group, within, evicting=self.evicting)
        self.refusal = tiers if isinstance(tiers, Refusal) else None
        if isinstance(tiers, Refusal):
            return False
        if tiers is None:
            return self._try(attempt, within)
        chosen = self._choose(tiers, group, within, attempt, tasks, needed)
        if chosen is not None and group is not None:
            self._score += chosen.score
        return chosen is not None

    @property
    def span(self) -> Domain | None:
        """The nodes that were chosen for all the job's tasks, when only its minimum started."""
        span: Domain | None = self._context.action_cache.get((_SPAN, self._job))
        return span

    def _choose(
        self,
        tiers: Tiers,
        group: Subgroup | None,
        within: Domain | None,
        attempt: Attempt,
        tasks: Sequence[Task],
        needed: int,
    ) -> Domain | None:
        """The domain in which `attempt` now stands, if there is one."""
        sieve = _Sieve(self._context, self._job, tasks, needed)
        by_score = group is None and any(it.topology for it in self._job.info.subgroups)
        spans = Spans(self._context, group or self._job, tasks)
        tiers = map(spans.ranked, tiers)
        if by_score:
            chosen = self._best_for_subgroups(tiers, attempt, sieve)
        else:
            chosen = self._first_that_works(tiers, attempt, sieve, spans)
            if group is None and len(tasks) > needed and chosen is not None and not chosen.parts:
                self._context.action_cache[_SPAN, self._job] = chosen
        if chosen is None and self.explaining and sieve.roomiest is not None:
            # A trial that is bound to fail still shows the placer what is missing.
            chosen = sieve.roomiest if self._try(attempt, sieve.roomiest) else None
        return chosen

    def _try(self, attempt: Attempt, domain: Domain | None) -> bool:
        mark, score = self._journal.mark(), self._score
        if attempt(domain):
            return True
        self._return_to(mark, score)
        return False

    def _return_to(self, mark: int, score: float) -> None:
        self._journal.unwind(mark)
        self._score = score

    def _first_that_works(
        self, tiers: Tiers, attempt: Attempt, sieve: "_Sieve", spans: Spans
    ) -> Domain | None:
        for position, domain in enumerate(itertools.chain.from_iterable(tiers)):
            # The first usually works, and then nothing need be counted.
            if not position or sieve.passes(domain):
                chosen = self._narrowest(attempt, domain, spans.narrowed(domain))
                if chosen is not None:
                    if chosen is not domain or spans.has_reordered:
                        steered(self._context).add(self._job)
                    return chosen
        return None

    def _narrowest(
        self, attempt: Attempt, domain: Domain, narrowed: Iterator[Domain]
    ) -> Domain | None:
        """The first of the `narrowed` domains that works, or else the whole one if that does."""
        journal, mark, score = self._journal, self._journal.mark(), self._score
        first = None if self.explaining else next(narrowed, None)
        if first is not None and self._try(attempt, first):
            return first
        if not self._try(attempt, domain):
            return None
        if first is not None:
            entries, wide_score = journal.entries[mark:], self._score
            self._return_to(mark, score)
            for narrow in itertools.islice(narrowed, _NARROWINGS):
                if self._try(attempt, narrow):
                    return narrow
            journal.replay(entries)
            self._score = wide_score
        return domain

    def _best_for_subgroups(self, tiers: Tiers, attempt: Attempt, sieve: "_Sieve") -> Domain | None:
        """In a large tier, domains that are equally full are taken to serve equally well."""
        journal, mark, score = self._journal, self._journal.mark(), self._score
        for tier in tiers:
            domains = list(filter(sieve.passes, tier))
            workable: list[tuple[float, Domain, list[JournalEntry]]] = []
            for domain in domains:
                if len(domains) > RIVALS and any(it[1].score == domain.score for it in workable):
                    continue
                if len(workable) < RIVALS and self._try(attempt, domain):
                    if len(domains) == 1:
                        return domain
                    workable.append((round(self._score, 6), domain, journal.entries[mark:]))
                    self._return_to(mark, score)
            if workable:
                self._score, best, entries = max(workable, key=lambda it: it[0])
                journal.replay(entries)
                return best
        return None


def wanted(context: Context, tasks: Sequence[Task], needed: int) -> Want:
    cores = [context.shapes.of(task).core for task in tasks]
    examples = list(dict(zip(cores, tasks, strict=True)).values())
    core, count = Counter(cores).most_common(1)[0]
    if (unavoidable := count - (len(tasks) - needed)) > 0:
        return Want(examples, needed, unavoidable, core.demand, core.allowed(context.books))
    demands = [task.demand for task in examples]
    least = {name: n for name in core.demand if (n := min(it.get(name, 0) for it in demands))}
    return Want(examples, needed, needed, least, None)


class _Sieve:
    """Holds back the domains whose nodes cannot take enough tasks, and all if the queue cannot.

    Attributes:
        roomiest: The one that came closest, of those held back.
    """

    def __init__(self, context: Context, job: Job, tasks: Sequence[Task], needed: int):
        self._context = context
        self._job = job
        self._tasks = tasks
        self._needed = needed
        self._most = -1
        self.roomiest: Domain | None = None

    @functools.cached_property
    def _takes(self) -> tuple[NDArray[np.int64], int]:
        """At most how many of the commonest tasks each node takes, and how many a domain must."""
        table, want = self._context.table, wanted(self._context, self._tasks, self._needed)
        takes = np.full(table.size, want.count)
        for resource, amount in want.demand.items():
            if amount * want.count < HUGE:
                takes = np.minimum(takes, table.columns(resource).future // amount)
        return np.maximum(takes if want.allowed is None else takes * want.allowed, 0), want.count

    @functools.cached_property
    def _over_quota(self) -> bool:
        demands = [task.demand for task in self._tasks]
        least = {
            name: sum(sorted([it.get(name, 0) for it in demands])[: self._needed])
            for name in set[str]().union(*set(demands))
        }
        least = {name: amount for name, amount in least.items() if amount}
        return any(limit.excess(least) for limit in self._context.limits(self._job.queue))

    def passes(self, domain: Domain) -> bool:
        by_node, enough = self._takes
        takes = int((by_node if domain.rows is None else by_node[domain.rows]).sum())
        if takes >= enough and not self._over_quota:
            return True
        if takes > self._most:
            self._most, self.roomiest = takes, domain
        return False
