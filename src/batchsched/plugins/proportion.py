"""Queues share the cluster by weight."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal

import attrs

from batchsched.framework import (
    Claim,
    Job,
    Limit,
    Plugin,
    Queue,
    Refusal,
    Session,
    Task,
    hook,
    register_plugin,
)
from batchsched.plugins.guarantees import guarantee_limits, guaranteed
from batchsched.plugins.names import SLOTS
from batchsched.plugins.progress.surplus import demand_of, room_of
from batchsched.plugins.progress.switches import switches
from batchsched.plugins.shares import (
    Units,
    closed,
    combined,
    dominant_share,
    guarantee_broken,
    headroom,
    refusal,
    water_fill,
)


@attrs.frozen
class Share:
    """What a queue deserves: `exact`, and in the `whole` units that it can hold."""

    exact: dict[str, float] = attrs.field(factory=dict)
    whole: dict[str, int] = attrs.field(factory=dict)


@register_plugin("proportion")
@attrs.frozen(kw_only=True)
class Proportion(Plugin):
    """Give each queue its weight's part of what is asked for, and let it hold no more."""

    @hook
    def enforces(self) -> tuple[str, ...]:
        return ("capability", "guarantee", "open")

    def queue_key(self, session: Session, queue: Queue) -> tuple[int, float]:
        share = dominant_share(queue.own.allocated, _deserved(session, queue).exact)
        return -queue.info.priority, share

    def admits(self, session: Session, job: Job) -> Literal[True] | Refusal | None:
        queue = job.queue
        if reason := closed(queue):
            return Refusal(reason)
        if switches(session).admit_by_placement:
            return None
        wanted = job.info.min_resources.units if job.info.min_resources else {}
        limit = {name: _Ceilings.of(session)[queue, name] for name in wanted}
        what = f"the capacity of queue {queue.name!r}"
        return refusal(what, wanted, queue.own.committed, limit, queue.name) or True

    @hook
    def admits_up_to(self, session: Session, queue: Queue | None) -> Units:
        if queue is None or switches(session).admit_by_placement:
            return {}
        ceilings = _Ceilings.of(session)
        return headroom(queue.own.committed, {it: ceilings[queue, it] for it in session.total})

    def blocks(self, session: Session, job: Job) -> str | None:
        return closed(job.queue)

    def limits(self, session: Session, queue: Queue) -> Iterator[Limit]:
        deserved = _deserved(session, queue).whole
        capability = queue.info.capability.units
        capped = {name: n for name, n in deserved.items() if capability.get(name, n + 1) <= n}
        if switches(session).lend:
            capped, deserved = dict(capability), {}
        for name, amounts in (("capability", capped), ("deserved share", deserved)):
            if amounts := {it: n for it, n in amounts.items() if it != SLOTS}:
                yield Limit(queue, amounts, name)
        yield from guarantee_limits(session, queue, hierarchy=False)

    def deserved(self, session: Session, queue: Queue) -> Units:
        return _deserved(session, queue).whole

    def overused(self, session: Session, queue: Queue) -> bool:
        if switches(session).lend:
            return False
        allocated = queue.own.allocated
        for name, amount in _deserved(session, queue).exact.items():
            if allocated.get(name, 0) < amount:
                return False
        return True

    def shields(self, session: Session, claim: Claim, queue: Queue) -> str | None:
        if _above_share(session, queue, claim.lacking):
            return None
        return f"queue {queue.name!r} is within its deserved share"

    @hook
    def lenders(self, session: Session, claim: Claim) -> Mapping[Queue, Units]:
        loans = {}
        for queue in session.queues.values():
            held, share = queue.own.allocated, _deserved(session, queue).whole
            over = {
                n: more for n in claim.lacking if (more := held.get(n, 0) - share.get(n, 0)) > 0
            }
            if over:
                loans[queue] = over if len(over) == 1 else {}
        return loans

    def justifies_reclaim(self, session: Session, claim: Claim, victims: Sequence[Task]) -> bool:
        job = victims[0].job
        held = {name for task in victims for name in claim.lacking if name in task.demand}
        return job is not None and _above_share(session, job.queue, held)

    def forbids(self, session: Session, claim: Claim, victims: Sequence[Task]) -> str | None:
        job = victims[0].job
        if claim.kind == "reclaim" and job is not None and job.queue.info.guarantee.units:
            return guarantee_broken(job.queue, job.queue.own.allocated, victims)
        return None

    def beyond_share(self, session: Session, claim: Claim) -> Collection[str]:
        queue = claim.job.queue
        return Limit(queue, _deserved(session, queue).whole, "share").excess(claim.demand)

    def claim_key(self, session: Session, claim: Claim) -> None:
        return None


def _above_share(session: Session, queue: Queue, resources: Collection[str]) -> bool:
    allocated, deserved = queue.own.allocated, _deserved(session, queue).whole
    for name in resources:  # noqa: SIM110  (asked twice for each victim)
        if allocated.get(name, 0) > deserved.get(name, 0):
            return True
    return False


class _Ceilings(dict[tuple[Queue, str], int]):
    """A queue's capability in a resource, or what the others' guarantees leave if that is less."""

    def __init__(self, session: Session):
        self._total = session.total
        self.guarantees = {queue: guaranteed(queue) for queue in session.queues.values()}
        self.guaranteed = combined({}, self.guarantees.values())

    @classmethod
    def of(cls, session: Session) -> "_Ceilings":
        return session.derived(cls, lambda: cls(session))

    def __missing__(self, key: tuple[Queue, str]) -> int:
        queue, resource = key
        unpromised = _amount(self._total, resource) - self.guaranteed.get(resource, 0)
        ceiling = max(unpromised, 0) + self.guarantees.get(queue, {}).get(resource, 0)
        self[key] = min(ceiling, queue.info.capability.units.get(resource, ceiling))
        return self[key]


def _amount(total: Units, resource: str) -> int:
    return total.get(resource, 2**62 if resource == SLOTS else 0)


def _deserved(session: Session, queue: Queue) -> Share:
    return session.once(_divide, lambda: _divide(session)).get(queue) or Share()


def _divide(session: Session) -> dict[Queue, Share]:
    queues = [queue for queue in session.queues.values() if queue.has_jobs]
    requests = [demand_of(session, queue) for queue in queues]
    shares = {queue: Share() for queue in queues}
    total, ceilings = session.total, _Ceilings.of(session)
    resources = {name for it in requests for name, amount in it.items() if amount}
    for name in resources.union(*(ceilings.guarantees[queue] for queue in queues)):
        claims = []
        for queue, request in zip(queues, requests, strict=True):
            least = ceilings.guarantees[queue].get(name, 0)
            wanted = request.get(name, 0) and min(request[name], ceilings[queue, name])
            claims.append((queue.info.weight, least, max(least, wanted)))
        of_the_absent = ceilings.guaranteed.get(name, 0) - sum([least for _, least, _ in claims])
        room = _amount(total, name) if name == SLOTS else room_of(session, name)
        parts = water_fill(max(room - of_the_absent, 0), claims)
        for share, (amount, divisor) in zip(shares.values(), parts, strict=True):
            share.exact[name], share.whole[name] = amount / divisor, amount // divisor
    return shares
