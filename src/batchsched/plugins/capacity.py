"""Queues deserve stated amounts, and borrow what the others leave idle."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Literal

import attrs

from batchsched.errors import ConfigError
from batchsched.framework import (
    Claim,
    Job,
    Limit,
    Plugin,
    Queue,
    Refusal,
    Session,
    Task,
    argument,
    hook,
    register_plugin,
)
from batchsched.plugins.entitlements import Entitlement, Entitlements
from batchsched.plugins.guarantees import guarantee_limits
from batchsched.plugins.loans import Loans
from batchsched.plugins.progress.surplus import WeightedEntitlements
from batchsched.plugins.progress.switches import switches
from batchsched.plugins.shares import (
    Units,
    closed,
    dominant_share,
    guarantee_broken,
    headroom,
    refusal,
)

Standing = tuple[float, bool]


@register_plugin("capacity")
@attrs.frozen(kw_only=True)
class Capacity(Plugin):
    """Let a queue grow to its capability, and take back what it holds beyond `deserved`.

    With `hierarchy`, queues form a tree by their `parent`. Then the shares of the nearest
    `ancestor_levels` ancestors count in reclaiming too.
    """

    hierarchy: bool = argument("enableHierarchy", False)
    ancestor_levels: int = argument("ancestorReclaimLevel", 0)
    device_quotas: bool = argument("capacity.DynamicResourceAllocationEnable", True)
    device_capacity_quotas: bool = argument("capacity.DRAConsumableCapacityEnable", False)

    def __attrs_post_init__(self) -> None:
        if self.ancestor_levels < 0:
            problem = f"must be at least 0, got {self.ancestor_levels}"
            raise ConfigError(problem, field="ancestorReclaimLevel")

    def uses(self, hook: str) -> bool:
        return hook != "victim_queue_key" or self.hierarchy

    @hook
    def enforces(self) -> tuple[str, ...]:
        return ("capability", "deserved", "guarantee", "open", *["parent"] * self.hierarchy)

    def queue_key(self, session: Session, queue: Queue) -> tuple[int, tuple[Standing, ...]]:
        everyone = self._entitlements(session)
        terms = everyone[queue]
        branch = _branch(session, terms)
        # Keys are equally long, so that depth alone breaks no tie.
        own = (_standing(terms),) * (everyone.depth + 1 - len(branch))
        return -queue.info.priority, branch + own

    def victim_queue_key(self, session: Session, claimant: Queue, queue: Queue) -> int:
        ours, theirs = claimant.ancestors, queue.ancestors
        return -(queue in ours) - sum(map(ours.__contains__, theirs))

    def admits(self, session: Session, job: Job) -> Literal[True] | Refusal | None:
        if reason := self.blocks(session, job):
            return Refusal(reason)
        if switches(session).admit_by_placement:
            return None
        wanted = job.info.min_resources.units if job.info.min_resources else {}
        limits = self._entitlements(session)[job.queue].limits
        absent = () if self.hierarchy else wanted.keys() - session.total.keys()
        if vote := refusal("what the nodes have", wanted, {}, dict.fromkeys(absent, 0)):
            return vote
        refusals = []
        for limit in limits:
            what = f"the limit of queue {limit.queue.name!r} ({limit.name})"
            if vote := refusal(what, wanted, _committed(limit), limit.amounts, limit.queue.name):
                if not vote.lacking:
                    return vote
                refusals.append(vote)
        if not refusals:
            return True
        lacking = frozenset[str]().union(*(vote.lacking for vote in refusals))
        return attrs.evolve(refusals[0], lacking=lacking)

    @hook
    def admits_up_to(self, session: Session, queue: Queue | None) -> Units:
        ceiling: dict[str, int] = {}
        if queue is not None and not switches(session).admit_by_placement:
            for limit in self._entitlements(session)[queue].limits:
                for name, room in headroom(_committed(limit), limit.amounts).items():
                    ceiling[name] = min(room, ceiling.get(name, room))
        return ceiling

    def blocks(self, session: Session, job: Job) -> str | None:
        queue = job.queue
        if self.hierarchy and queue.fault:
            return queue.fault
        if self.hierarchy and queue.children:
            child = queue.children[0].name
            return f"queue {queue.name!r} is the parent of {child!r}; only leaf queues run jobs"
        return closed(queue)

    def limits(self, session: Session, queue: Queue) -> Sequence[Limit]:
        terms = self._entitlements(session)[queue]
        _branch(session, terms)  # fixed before the queue gains anything
        limits = (*terms.limits, *guarantee_limits(session, queue, hierarchy=self.hierarchy))
        return limits if self.device_quotas else [_without_devices(limit) for limit in limits]

    def deserved(self, session: Session, queue: Queue) -> Units:
        return self._entitlements(session)[queue].share

    def beyond_share(self, session: Session, claim: Claim) -> Collection[str]:
        levels = self._levels(session, claim.job.queue)
        return set.intersection(*[terms.beyond(claim.demand) for terms in levels])

    def shields(self, session: Session, claim: Claim, queue: Queue) -> str | None:
        _branch(session, self._entitlements(session)[queue])  # fixed before it loses anything
        for terms in self._lenders(session, claim, queue):
            allocated, deserved = terms.allocated, terms.share
            if all([allocated.get(it, 0) <= deserved.get(it, 0) for it in claim.lacking]):
                return _within_share(terms)
        return None

    @hook
    def lenders(self, session: Session, claim: Claim) -> Mapping[Queue, Units]:
        everyone = self._entitlements(session)
        loans = session.once((Loans, self.hierarchy), lambda: Loans(session, everyone))
        lenders = loans.of(session, claim.lacking)
        if not self.ancestor_levels:
            return lenders
        return {it: loan for it, loan in lenders.items() if not self.shields(session, claim, it)}

    def justifies_reclaim(self, session: Session, claim: Claim, victims: Sequence[Task]) -> bool:
        return self._share_protects(session, claim, victims) is None

    def forbids(self, session: Session, claim: Claim, victims: Sequence[Task]) -> str | None:
        job = victims[0].job
        if claim.kind != "reclaim" or job is None:
            return None
        everyone = self._entitlements(session)
        theirs, ours = everyone[job.queue], everyone[claim.job.queue]
        for terms in (theirs, *theirs.above):
            if terms in ours.above:
                break  # what moves within a branch is no loss to it
            if terms.queue.info.guarantee.units and (
                reason := guarantee_broken(terms.queue, terms.allocated, victims)
            ):
                return reason
        return None if claim.entitled else self._share_protects(session, claim, victims)

    def claim_key(self, session: Session, claim: Claim) -> Hashable:
        return (claim.job.queue, frozenset(claim.demand.items())) if self.ancestor_levels else None

    def _entitlements(self, session: Session) -> Entitlements | WeightedEntitlements:
        def current() -> Entitlements | WeightedEntitlements:
            stated = session.derived(key, lambda: Entitlements(session, hierarchy=self.hierarchy))
            weighted = switches(session).weighted_surplus
            return WeightedEntitlements(session, stated) if weighted else stated

        key = (Entitlements, self.hierarchy)
        return session.once(key, current)

    def _levels(self, session: Session, queue: Queue) -> list[Entitlement]:
        """The terms that count in reclaiming: the queue's own, and then its ancestors'."""
        terms = self._entitlements(session)[queue]
        return [terms, *terms.above[: self.ancestor_levels]]

    def _lenders(self, session: Session, claim: Claim, queue: Queue) -> list[Entitlement]:
        """Those that must all be above their shares for the queue to lose anything."""
        if not self.ancestor_levels:
            return [] if queue is claim.job.queue else [self._entitlements(session)[queue]]
        ours, theirs = self._levels(session, claim.job.queue), self._levels(session, queue)
        return [terms for at, terms in enumerate(theirs) if terms not in ours[at : at + 1]]

    def _share_protects(
        self, session: Session, claim: Claim, victims: Sequence[Task]
    ) -> str | None:
        queue = (victims[0].job or claim.job).queue
        held, demand = set[str](), None
        for task in victims:
            if task.demand is not demand:
                held.update(demand := task.demand)
        for terms in self._lenders(session, claim, queue):
            if not terms.borrowed(claim.lacking & held, held):
                return _within_share(terms)
        if not (self.hierarchy and self.ancestor_levels):
            return None
        ours, theirs = self._levels(session, claim.job.queue), self._levels(session, queue)
        related = any(mine is other for mine, other in zip(ours, theirs, strict=False))
        if related and not ours[0].lists(claim.demand) and not theirs[0].lists(held):
            return f"queue {queue.name!r} has as good a claim to their ancestor's share"
        # On the share of a common ancestor, two queues would take turns for ever.
        apart = [it for it in ours if it is not theirs[0] and it not in theirs[0].above]
        if not any(claim.lacking.isdisjoint(it.beyond(claim.demand)) for it in apart):
            return f"queue {claim.job.queue.name!r} has no share to claim from {queue.name!r}"
        return None


def _committed(limit: Limit) -> Units:
    return (limit.queue.total if limit.subtree else limit.queue.own).committed


def _within_share(terms: Entitlement) -> str:
    return f"queue {terms.queue.name!r} is within its deserved share"


def _standing(terms: Entitlement) -> Standing:
    """One that deserves nothing counts as having its share, and loses a tie."""
    if any(terms.deserved.values()):
        return dominant_share(terms.allocated, terms.deserved), False
    return 1, True


def _branch(session: Session, terms: Entitlement) -> tuple[Standing, ...]:
    """Its ancestors' standings from the top down, as they were when the session opened."""
    if not terms.above:
        return ()

    def standings() -> tuple[Standing, ...]:
        known: dict[Entitlement, Standing] = session.once(_standing, dict)
        return tuple([known.setdefault(it, _standing(it)) for it in reversed(terms.above)])

    return session.once(terms.above[0], standings)


def _without_devices(limit: Limit) -> Limit:
    amounts = {name: n for name, n in limit.amounts.items() if not name.startswith("deviceclass/")}
    return attrs.evolve(limit, amounts=amounts)
