"""Choosing among the domains that a plugin offers, in as few trials as will do."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from batchsched.cluster import Job, Subgroup, Task
from batchsched.cluster.table import HUGE
from batchsched.framework.eviction.placer import EvictingPlacer
from batchsched.framework.eviction.prospects import Want, prospects
from batchsched.framework.eviction.victims import Cost
from batchsched.framework.placing import Placer
from batchsched.framework.policy import blame
from batchsched.framework.terms import Domain, Refusal

if TYPE_CHECKING:
    from batchsched.framework.session import Session

Attempt = Callable[[Domain | None], bool]
Tiers = Iterable[Iterable[Domain]]

_RIVALS = 8
"""So many workable domains compete, unless a single task's victims could be of lower priority."""
_CLOSE_RIVALS = 3
"""So many compete once the lowest priority of victims is certain."""


def offered(
    session: "Session", job: Job, group: Subgroup | None, within: Domain | None, *, evicting: bool
) -> Tiers | Refusal | None:
    """The first plugin's answer for a job or subgroup that has a topology."""

    def room(resource: str) -> NDArray[np.float64]:
        columns = session._table.columns(resource)
        amounts = columns.allocatable if evicting else np.maximum(columns.future, 0)
        return np.where(amounts < HUGE, amounts, np.inf)

    for entry in session._policy.domains:
        try:
            answer = entry.plugin.domains(session, job, group, within, room)
        except Exception as error:
            raise blame(entry.name, "domains", error)  # noqa: B904
        if isinstance(answer, Refusal):
            return answer
        if answer is not None:
            tiers = (_blaming(entry.name, tier) for tier in _blaming(entry.name, answer))
            return map(_by_name, tiers) if "enabledHyperNodeOrder" in entry.off else tiers
    return None


def _blaming(plugin: str, items: Iterable[Any]) -> Iterator[Any]:
    try:
        yield from items
    except Exception as error:
        raise blame(plugin, "domains", error)  # noqa: B904


def _by_name(tier: Iterable[Domain]) -> list[Domain]:
    return [Domain(it.name, it.rows) for it in sorted(tier, key=lambda it: it.name)]


class DomainSearch:
    """The searches of one turn: for its job, and within each trial for its subgroups.

    Attributes:
        refusal: Why the latest search was offered no domain, if it was not.
    """

    def __init__(self, session: "Session", job: Job, placer: Placer, *, explaining: bool):
        self._explaining = explaining
        self._session = session
        self._journal = session._journal
        self._job = job
        self._placer = placer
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
        placer = self._placer
        evicting = isinstance(placer, EvictingPlacer)
        tiers = offered(self._session, self._job, group, within, evicting=evicting)
        self.refusal = tiers if isinstance(tiers, Refusal) else None
        if isinstance(tiers, Refusal):
            return False
        if tiers is None:
            return self._try(attempt, within)
        if isinstance(placer, EvictingPlacer):
            want = self._want(tasks, needed)
            chosen = self._with_cheapest_victims(placer, tiers, within, attempt, want)
        else:
            want = self._want(tasks, needed) if needed > 1 else None
            by_score = group is None and any(it.topology for it in self._job.info.subgroups)
            chosen = self._in_free_room(tiers, attempt, want, by_score=by_score)
        if chosen is not None and group is not None:
            self._score += chosen.score
        return chosen is not None

    def _try(self, attempt: Attempt, domain: Domain | None) -> bool:
        mark, score = self._journal.mark(), self._score
        if attempt(domain):
            return True
        self._return_to(mark, score)
        return False

    def _return_to(self, mark: int, score: float) -> None:
        self._journal.unwind(mark)
        self._score = score

    def _want(self, tasks: Sequence[Task], needed: int) -> Want:
        shapes = self._session._shapes
        cores = [shapes.of(task).core for task in tasks]
        examples = list(dict(zip(cores, tasks, strict=True)).values())
        core, count = Counter(cores).most_common(1)[0]
        if (unavoidable := count - (len(tasks) - needed)) > 0:
            return Want(
                examples, needed, unavoidable, core.demand, core.allowed(self._session._books)
            )
        demands = [task.demand for task in examples]
        least = {name: n for name in core.demand if (n := min(it.get(name, 0) for it in demands))}
        return Want(examples, needed, needed, least, None)

    def _in_free_room(
        self, tiers: Tiers, attempt: Attempt, want: Want | None, *, by_score: bool
    ) -> Domain | None:
        sieve = None if want is None else _Sieve(self._session, self._job, want)
        for tier in tiers:
            domains = iter(tier) if sieve is None else filter(sieve.passes, tier)
            if by_score:
                chosen = self._best_for_subgroups(list(domains), attempt)
            else:
                chosen = next((it for it in domains if self._try(attempt, it)), None)
            if chosen is not None:
                return chosen
        # A trial that is bound to fail still shows the placer what is missing.
        closest = sieve.roomiest if sieve and self._explaining else None
        return closest if closest and self._try(attempt, closest) else None

    def _best_for_subgroups(self, domains: Sequence[Domain], attempt: Attempt) -> Domain | None:
        """In a large tier, domains that are equally full are taken to serve equally well."""
        mark, score = self._journal.mark(), self._score
        workable: list[tuple[float, Domain]] = []
        for domain in domains:
            if len(domains) > _RIVALS and any(it.score == domain.score for _, it in workable):
                continue
            self._return_to(mark, score)
            if self._try(attempt, domain):
                workable.append((round(self._score - score, 6), domain))
                if len(workable) == _RIVALS:
                    break
        if not workable:
            return None
        _, best = max(workable, key=lambda it: it[0])
        return self._keep(attempt, best, workable[-1][1], mark, score)

    def _keep(
        self, attempt: Attempt, best: Domain, latest: Domain, mark: int, score: float
    ) -> Domain | None:
        """Leave the books with the trial in `best`. They show the `latest` success, or none."""
        if best is latest and self._journal.mark() > mark:
            return best
        self._return_to(mark, score)
        return best if self._try(attempt, best) else None

    def _with_cheapest_victims(
        self,
        placer: EvictingPlacer,
        tiers: Tiers,
        within: Domain | None,
        attempt: Attempt,
        want: Want,
    ) -> Domain | None:
        session = self._session
        mark, score = self._journal.mark(), self._score
        exact = want.needed == 1 and session._within_limits(want.examples[0])
        failures = 0
        for tier in tiers:
            workable: list[tuple[Cost, Domain]] = []
            for floor, domain in prospects(placer, list(tier), want):
                if workable and _settles(workable, floor, exact=exact):
                    break
                self._undo_evictions(mark, score)
                if self._try(attempt, domain):
                    workable.append((placer.cost_since(mark), domain))
                    continue
                session._setbacks += placer.placed_any
                failures += 1
                if failures == _RIVALS and not workable and self._is_futile(attempt, within, want):
                    return None
            if workable:
                _, best = min(workable, key=lambda it: it[0])
                session._setbacks += best is not workable[-1][1]
                return self._keep(attempt, best, workable[-1][1], mark, score)
        return None

    def _undo_evictions(self, mark: int, score: float) -> None:
        self._session._setbacks += self._journal.mark() > mark
        self._return_to(mark, score)

    def _is_futile(self, attempt: Attempt, within: Domain | None, want: Want) -> bool:
        """A share, a budget or a protection that stops it on all nodes stops it on fewer too."""
        if any(self._session._shape(task).wide_filters for task in want.examples):
            return False  # where the first task lands then decides where the others may
        mark, score = self._journal.mark(), self._score
        works = attempt(within)
        self._undo_evictions(mark, score)
        return not works


def _settles(workable: Sequence[tuple[Cost, Domain]], floor: Cost, *, exact: bool) -> bool:
    """Whether to stop short of a domain that will cost about `floor`, or more."""
    best = min(cost for cost, _ in workable)
    if floor[:2] < best[:2]:
        return len(workable) >= _RIVALS and not exact
    return best <= floor or len(workable) >= _CLOSE_RIVALS


class _Sieve:
    """Holds back the domains whose nodes cannot take enough tasks, and all if the queue cannot."""

    def __init__(self, session: "Session", job: Job, want: Want):
        self._needed = want.count
        takes = np.full(session._table.size, want.count)
        for resource, amount in want.demand.items():
            if amount < HUGE:
                room = session._table.columns(resource).future
                takes = np.minimum(takes, np.where(room < HUGE, room // amount, want.count))
        self._takes = np.maximum(takes if want.allowed is None else takes * want.allowed, 0)
        total = {resource: amount * want.count for resource, amount in want.demand.items()}
        self._over_quota = any(limit.excess(total) for limit in session.limits(job.queue))
        self._most = -1
        self.roomiest: Domain | None = None

    def passes(self, domain: Domain) -> bool:
        takes = int((self._takes if domain.rows is None else self._takes[domain.rows]).sum())
        if takes >= self._needed and not self._over_quota:
            return True
        if takes > self._most:
            self._most, self.roomiest = takes, domain
        return False
