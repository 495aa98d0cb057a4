"""Which of all waiting jobs an evicting action might help.

On a busy cluster thousands wait, and eviction can help few. Jobs with equal bids are judged as one,
and the test of room, which rules out most, is made for all bids at once. It asks for no more than
a plan would need on the books as they are when the action begins. It keeps no state, so it gives a
parked job and an active one the same answer.
"""

import itertools
import math
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence

import attrs
import numpy as np

from batchsched.cluster import Job, Queue
from batchsched.cluster.amounts import Units, add
from batchsched.cluster.table import HUGE
from batchsched.framework.api.values import Claim
from batchsched.framework.core.admission_line import admission_ceiling, is_within
from batchsched.framework.core.context import Context
from batchsched.framework.core.shapes import Core
from batchsched.framework.core.victim_table import Floats, Reach
from batchsched.framework.eviction.admission import could_be_met
from batchsched.framework.eviction.entitled import entitlements
from batchsched.framework.eviction.lenders import all_lenders
from batchsched.framework.eviction.movers import FreeSums
from batchsched.framework.eviction.needs import Room
from batchsched.framework.eviction.request import need_of
from batchsched.framework.eviction.scope import Scope
from batchsched.framework.eviction.slot_counts import Amounts, SlotCounts
from batchsched.framework.eviction.sources import (
    OtherQueues,
    SameQueue,
    held_within,
    highest_victim,
    holding_less,
    is_preemptable,
)
from batchsched.model import JobPhase, Resource
from batchsched.model.frozen import FrozenMap

_MOST_LEVELS = 6
_FEW_JOBS = 2
_MOST_SETS_OF_LENDERS = 8
_SAME, _OTHERS = SameQueue(), OtherQueues()


@attrs.frozen(cache_hash=True)
class Bid:
    """All that the answer depends on, for a job that holds nothing.

    Attributes:
        ceilings: The highest priorities that it might preempt, and take back.
        core: That of the members whose room is likeliest to be lacking. It `needs` so many.
        fellows: The cores of the other members, if counts of slots alone tell whether it fits.
        awaited: Its minimum resources, if it is yet to be admitted.
    """

    queue: Queue
    ceilings: tuple[float, float]
    core: Core
    needs: int
    least: Units
    fellows: tuple[Core, ...] | None
    awaited: Resource | None
    keys: tuple[Hashable, ...]


def bid_of(context: Context, job: Job) -> Bid | None:
    """None for a job that has to be tried to tell."""
    if job.counts.placed or not job.reaches_minimum("valid") or not job.queue._known:
        return None
    if (need := need_of(context, job)) is None:
        return None
    sizes, certain = [len(kind.tasks) for kind in need.kinds], [0] * len(need.kinds)
    for among, needed in need.minimums:
        for i in among:
            certain[i] = max(certain[i], needed - sum([sizes[j] for j in among if j != i]))
    # Of a launcher and one worker, the worker asks for more.
    main = max(range(len(sizes)), key=lambda i: (certain[i], *_bulk(need.kinds[i].demand)))
    if certain[main] <= 0:
        return None
    others = [kind for i, kind in enumerate(need.kinds) if i != main]
    plain = not (job.info.topology or job.info.subgroups)
    plain = plain and all([kind.shape.is_plain for kind in need.kinds])
    countable = plain and (not others or certain == sizes) and sum(sizes) - sizes[main] <= 1
    least, ceiling = FrozenMap(need.least), highest_victim(context, job)
    claim = Claim("reclaim", job, None, least, frozenset(least))
    return Bid(
        job.queue,
        (ceiling, max(ceiling, job.info.priority)),
        need.kinds[main].shape.core,
        certain[main],
        least,
        tuple([kind.shape.core for kind in others]) if countable else None,
        job.info.min_resources if job.phase is JobPhase.PENDING else None,
        context.claim_keys(claim),
    )


def shortlist(context: Context, kinds: Collection[str], jobs: Sequence[Job]) -> Sequence[Job]:
    """Those of the jobs that these kinds of eviction might help, or all if they are few."""
    if len(jobs) <= _FEW_JOBS:
        return jobs
    bids = {job: bid_of(context, job) for job in jobs}
    known = {bid: job for job, bid in bids.items() if bid is not None}
    hopeful = {None, *hopeful_bids(context, kinds, known)}
    return [job for job, bid in bids.items() if bid in hopeful]


def hopeful_bids(
    context: Context, kinds: Collection[str], bids: Mapping[Bid, Job]
) -> Iterator[Bid]:
    """Those that an action with these kinds of eviction might help."""
    bids = {bid: job for bid, job in bids.items() if bid.core.has_nodes(context.books)}
    if "consolidate" in kinds:
        free = FreeSums(context)
        yield from (bid for bid in bids if not bid.awaited and free.allow(bid.queue, bid.least))
    if "reclaim" in kinds and context.hooks.entitlements:
        owed = {queue for queue in {bid.queue for bid in bids} if any(entitlements(context, queue))}
        yield from (bid for bid in bids if bid.queue in owed)
        bids = {bid: job for bid, job in bids.items() if bid.queue not in owed} if owed else bids
    if bids and ("preempt" in kinds or "reclaim" in kinds):
        yield from Shortlist(context, kinds, bids)


def _bulk(demand: Units) -> tuple[int, int]:
    return len(demand), sum(demand.values())


class Shortlist:
    """For an action that evicts in these `kinds` of ways. Each bid comes with one of its jobs."""

    def __init__(self, context: Context, kinds: Collection[str], bids: Mapping[Bid, Job]):
        self._context = context
        self._bids = list(bids)
        self._jobs = list(bids.values())
        self._needs = np.array([bid.needs for bid in bids], dtype=float)
        last = context.hooks.last_evicting
        mixes = len(context.hooks.eviction_kinds) > 1 and last is not None and last.evicts == kinds
        self._preempts, self._reclaims = "preempt" in kinds, "reclaim" in kinds or mixes
        self._takes_own = self._preempts or mixes
        self._scopes: dict[Hashable, tuple[Scope, Units]] = {}
        self._barred_outright: dict[Hashable, frozenset[str]] = {}
        self._roomy_nodes: dict[Core, int] = {}
        self._least_room: dict[str, int] = {}
        self._ceilings: dict[Queue | None, Units] = {}

    def __iter__(self) -> Iterator[Bid]:
        bids, jobs = self._bids, self._jobs
        counts, everyone = SlotCounts(self._context, [bid.core for bid in bids]), range(len(bids))
        free = Room(self._context).amounts
        lacks = self._needs - counts.in_room(free, everyone)
        fits = (lacks <= 0).tolist()
        with_own = self._suffice(counts, free, everyone, lacks) if self._preempts else fits
        reclaimers: dict[Hashable, list[int]] = {}
        for i in everyone if self._reclaims else itertools.compress(everyone, with_own):
            bid, job = bids[i], jobs[i]
            if fits[i] and bid.awaited is not None and self._is_kept_out(bid, job):
                continue
            if with_own[i] and self._has_quota(bid, job, own=self._preempts, others=False):
                yield bid
            elif self._reclaims and self._may_reclaim(bid, job):
                if fits[i]:
                    yield bid
                else:
                    reclaimers.setdefault((bid.keys, *bid.least), []).append(i)
        if len(reclaimers) <= _MOST_SETS_OF_LENDERS:
            for askers in reclaimers.values():
                yield from self._helped_by_lenders(counts, askers)
        else:
            askers = [i for some in reclaimers.values() for i in some]
            most = counts.in_room(Room(self._context).allocatable, askers).tolist()
            yield from (bids[i] for i, n in zip(askers, most, strict=True) if n >= bids[i].needs)

    def _helped_by_lenders(self, counts: SlotCounts, askers: Sequence[int]) -> Iterator[Bid]:
        """For bids that have the same lenders."""
        context, least = self._context, self._bids[askers[0]].least
        claim = Claim("reclaim", self._jobs[askers[0]], None, least, frozenset(least))
        if not (lenders := all_lenders(context, claim)):
            return
        candidates = context.victim_table().select(lenders)
        if locked := _OTHERS.locked(context):
            candidates = candidates.without_jobs(locked)
        room = Room(context, candidates).amounts
        lacks = self._needs[askers] - counts.in_room(room, askers)
        for i in itertools.compress(askers, self._suffice(counts, room, askers, lacks)):
            yield self._bids[i]

    def _own(self, bid: Bid, job: Job) -> tuple[Scope, Units]:
        """Its candidates in its own queue, and what they hold."""
        key = bid.queue, bid.ceilings
        own = self._scopes.get(key)
        if own is None:
            scope = Scope(job, {bid.queue: Reach(0, *bid.ceilings)} if self._takes_own else {})
            held = held_within(self._context, scope, bid.queue)
            locked = _SAME.locked(self._context) if held else ()
            for other in filter(locked.__contains__, bid.queue._jobs) if locked else ():
                if other.info.priority <= bid.ceilings[0] and is_preemptable(other):
                    add(held, other._allocated, -1)
            own = self._scopes[key] = scope, held if any(held.values()) else {}
        return own

    def _suffice(
        self, counts: SlotCounts, room: Amounts, askers: Sequence[int], lacks: Floats
    ) -> list[bool]:
        """Whether their own queues' candidates add to that room the slots that they lack."""
        bids, enough = self._bids, lacks <= 0
        by_level: dict[tuple[float, float], list[int]] = {}
        for at in np.flatnonzero(~enough).tolist():
            bid = bids[askers[at]]
            if self._own(bid, self._jobs[askers[at]])[1]:
                by_level.setdefault(bid.ceilings, []).append(at)
        levels = sorted(by_level)
        # Of many priorities, neighbours are judged together, by the highest.
        step = math.ceil(len(levels) / _MOST_LEVELS) or 1
        for start in range(0, len(levels), step):
            some = levels[start : start + step]
            places = [at for level in some for at in by_level[level]]
            ceilings = some[-1][0], max([level[1] for level in some])
            cores = [askers[at] for at in places]
            gained = counts.gained(room, cores, [bids[i].queue for i in cores], ceilings)
            enough[places] = gained >= lacks[places]
        answers: list[bool] = enough.tolist()
        return answers

    def _has_quota(self, bid: Bid, job: Job, *, own: bool, others: bool) -> bool:
        """Whether the victims could free enough of each limit that the job would pass."""
        for limit in self._context.limits(bid.queue):
            if (excess := limit.excess(bid.least)) and not (others and limit.subtree):
                held = self._own(bid, job)[1] if own else {}
                if any([over > held.get(name, 0) for name, over in excess.items()]):
                    return False
        return True

    def _may_reclaim(self, bid: Bid, job: Job) -> bool:
        key = bid.queue, bid.ceilings, bid.keys, *bid.least
        outright = self._barred_outright.get(key)
        if outright is None:
            token = dict.fromkeys(bid.least, 1)
            claim = Claim("reclaim", job, None, token, frozenset(token))
            outright = self._barred_outright[key] = _OTHERS.barred(self._context, claim)
        if outright >= bid.least.keys():
            return False
        if not self._has_quota(bid, job, own=self._takes_own, others=True):
            return False
        barred = outright | self._barred(bid, job, bid.least)
        return not barred or any(self._may_lack(bid, name) for name in bid.least.keys() - barred)

    def _barred(self, bid: Bid, job: Job, demand: Units) -> frozenset[str]:
        claim = Claim("reclaim", job, None, demand, frozenset(demand))
        if not (held := self._own(bid, job)[1]):
            return _OTHERS.barred(self._context, claim)
        with holding_less(bid.queue, held):
            return _OTHERS.barred(self._context, claim)

    def _may_lack(self, bid: Bid, resource: str) -> bool:
        if resource not in self._least_room:
            room = self._context.table.columns(resource).future
            self._least_room[resource] = int(room.min(initial=HUGE - 1))
        amount, limits = bid.least[resource], self._context.limits(bid.queue)
        if bid.fellows is None or self._least_room[resource] < amount:
            return True
        return any(limit.excess({resource: amount}) for limit in limits)

    def _is_kept_out(self, bid: Bid, job: Job) -> bool:
        """Whether it needs no victim for its place, and none could get it past admission."""
        context, (scope, held) = self._context, self._own(bid, job)
        reclaims = self._reclaims and self._may_reclaim(bid, job)
        if reclaims and is_within(self._ceiling(bid.queue), job):
            return False  # lenders may make up for any refusal but that of its own queue
        if (held or reclaims) and not self._surely_fits(bid, job):
            return False
        if not reclaims and bid.awaited is not None:
            releasing, wanted = context.books.releasing, bid.awaited.units
            for name, most in self._ceiling(None).items():
                if wanted.get(name, 0) > max(most + held.get(name, 0) + releasing.get(name, 0), 0):
                    return True
        for refusal in context.refusals(job):
            if refusal.amounts and not could_be_met(context, scope, refusal):
                named = context.books.queues.known.get(refusal.queue or "")
                if not reclaims or (named is bid.queue and not named.children):
                    return True
        return False

    def _ceiling(self, queue: Queue | None) -> Units:
        if queue not in self._ceilings:
            self._ceilings[queue] = admission_ceiling(self._context, queue)
        return self._ceilings[queue]

    def _surely_fits(self, bid: Bid, job: Job) -> bool:
        """For a bid whose main members do. Another fits if they cannot fill all its nodes."""
        context = self._context
        if bid.fellows is None or any([lim.excess(bid.least) for lim in context.limits(bid.queue)]):
            return False
        task = job.missing_tasks[0]
        now, ever = context.shape(task), context.shapes.of(task)
        if not now.is_plain or now.core.fixed_filters != ever.core.fixed_filters:
            return False  # a plugin has filters for this moment
        for core in bid.fellows:
            if core not in self._roomy_nodes:
                slots = Room(context).slots(core.demand, core.allowed(context.books))
                self._roomy_nodes[core] = int(np.count_nonzero(slots))
            if self._roomy_nodes[core] <= bid.needs:
                return False
        return True
