"""The queues that a claim may reclaim from, in the order of victim queues."""

import math
from collections.abc import Collection, Mapping
from operator import attrgetter
from typing import Any

from batchsched.cluster import Queue
from batchsched.cluster.amounts import Units
from batchsched.framework.api.values import Claim
from batchsched.framework.core.context import Context
from batchsched.framework.core.hooks import Hook, first_answer
from batchsched.framework.core.order import queue_rank
from batchsched.framework.core.victim_table import Reach
from batchsched.model.frozen import EMPTY
from batchsched.model.resource import SLOTS

_FEW_QUEUES = 32
"""Among more, a queue's key is asked again only when what that queue holds has changed."""
_name = attrgetter("name")


def victim_queues(context: Context, claim: Claim) -> Mapping[Queue, Reach]:
    """Their ranks start at 1, which leaves 0 for the claimant's own."""
    lenders, own, session = open_lenders(context, claim), claim.job.queue, context.session
    if len(lenders) < 2:
        return lenders
    ranks = _queue_ranks(context, lenders)
    queues = sorted(lenders, key=_name)
    queues.sort(key=ranks.__getitem__, reverse=True)
    for hook in reversed(context.hooks.victim_queue_key):
        nearness = {queue: hook(session, own, queue) for queue in queues}
        queues.sort(key=nearness.__getitem__)
        ranks = {queue: (nearness[queue], ranks[queue]) for queue in queues}
    reaches, rank, last = {}, 0, None
    for queue in queues:
        if ranks[queue] != last:
            rank, last = rank + 1, ranks[queue]
        reaches[queue] = tuple.__new__(Reach, (rank, *lenders[queue][1:]))
    return reaches


def open_lenders(context: Context, claim: Claim) -> dict[Queue, Reach]:
    """The same queues in no order, all of rank 1."""
    hooks, lenders = context.hooks.victim_hooks["reclaim"], all_lenders(context, claim)
    lenders.pop(claim.job.queue, None)
    if not hooks.shields_singly and [] in hooks.reclaims_from:
        return lenders
    return {q: it for q, it in lenders.items() if _is_open(context, claim, q, hooks.shields_singly)}


def all_lenders(context: Context, claim: Claim) -> dict[Queue, Reach]:
    """In no order, and for any claimant with these keys that lacks no more."""
    known: dict[Queue, tuple[Units, Reach]] = context.for_action((all_lenders, claim.lacking), dict)
    lenders, served = {}, context.served_queues
    for queue, loan in _stated_loans(context, claim).items():
        entry = known.get(queue)
        if entry is None or entry[0] != loan:
            entry = known[queue] = dict(loan), _reach(queue, loan)
        if queue._own.allocated.get(SLOTS) and (entry[1].ceiling > 0 or queue in served):
            lenders[queue] = entry[1]
    return lenders


def lends(context: Context, claim: Claim, queue: Queue) -> bool:
    """Whether the claim may reclaim anything from the queue."""
    return _is_open(context, claim, queue, context.hooks.victim_hooks["reclaim"].shields)


def _is_open(context: Context, claim: Claim, queue: Queue, shields: list[Hook]) -> bool:
    tiers, session = context.hooks.victim_hooks["reclaim"].reclaims_from, context.session
    if shields and first_answer(shields, session, claim, queue) is not None:
        return False
    return [] in tiers or any([all([hook(session, claim, queue) for hook in t]) for t in tiers])


def _stated_loans(context: Context, claim: Claim) -> Mapping[Queue, Units]:
    hooks = context.hooks.victim_hooks["reclaim"].lenders
    answers: list[Mapping[Queue, Units]] = [hook(context.session, claim) for hook in hooks]
    loans = answers.pop() if answers else dict.fromkeys(context.books.queues.known.values(), EMPTY)
    for answer in answers:
        loans = {
            queue: {**loan, **answer[queue]} for queue, loan in loans.items() if queue in answer
        }
    return loans


def _queue_ranks(context: Context, queues: Collection[Queue]) -> dict[Queue, Any]:
    if len(queues) <= _FEW_QUEUES:
        return {queue: queue_rank(context, queue) for queue in queues}
    known: dict[Queue, tuple[Units, Any]] = context.for_action(_queue_ranks, dict)
    ranks = {}
    for queue in queues:
        entry, held = known.get(queue), queue._own.allocated
        if entry is None or entry[0] != held:
            entry = known[queue] = dict(held), queue_rank(context, queue)
        ranks[queue] = entry[1]
    return ranks


def _reach(queue: Queue, loans: Units) -> Reach:
    ceiling = math.inf if queue.info.reclaimable else -math.inf
    spent = frozenset([name for name, loan in loans.items() if not loan])
    return Reach(1, ceiling, math.inf, tuple(loans.items()), spent)
