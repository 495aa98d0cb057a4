"""The queues that a claim may reclaim from, in the order of victim queues."""

import math
from collections.abc import Mapping
from typing import Any

from batchsched.cluster import Queue
from batchsched.cluster.amounts import Units
from batchsched.framework.api.values import Claim
from batchsched.framework.core.context import Context
from batchsched.framework.core.hooks import Hook, first_answer
from batchsched.framework.core.order import queue_rank
from batchsched.framework.core.victim_table import Reach
from batchsched.model.resource import SLOTS

_FEW_QUEUES = 32
"""Among more, a queue's key is asked again only when what that queue holds has changed."""


def victim_queues(context: Context, claim: Claim) -> Mapping[Queue, Reach]:
    loans, own, session = _loans(context, claim), claim.job.queue, context.session
    if len(loans) < 2:
        return {queue: _reach(queue, 0, loan) for queue, loan in loans.items()}
    ranks = _queue_ranks(context, list(loans))
    hooks = context.hooks.victim_queue_key
    nearness = {queue: [key(session, own, queue) for key in hooks] for queue in loans}
    queues = sorted(loans, key=lambda queue: queue.name)
    queues.sort(key=ranks.__getitem__, reverse=True)
    queues.sort(key=nearness.__getitem__)
    reaches, rank, last = {}, -1, None
    for queue in queues:
        if (key := (nearness[queue], ranks[queue])) != last:
            rank, last = rank + 1, key
        reaches[queue] = _reach(queue, rank, loans[queue])
    return reaches


def lends(context: Context, claim: Claim, queue: Queue) -> bool:
    """Whether the claim may reclaim anything from the queue."""
    return _is_open(context, claim, queue, context.hooks.victim_hooks["reclaim"].shields)


def _is_open(context: Context, claim: Claim, queue: Queue, shields: list[Hook]) -> bool:
    tiers, session = context.hooks.victim_hooks["reclaim"].reclaims_from, context.session
    if shields and first_answer(shields, session, claim, queue) is not None:
        return False
    return [] in tiers or any([all([hook(session, claim, queue) for hook in t]) for t in tiers])


def _loans(context: Context, claim: Claim) -> dict[Queue, Units]:
    hooks, own = context.hooks.victim_hooks["reclaim"], claim.job.queue
    answers = [hook(context.session, claim) for hook in hooks.lenders]
    loans = (
        answers.pop() if answers else {queue: {} for queue in context.books.queues.known.values()}
    )
    for answer in answers:
        loans = {
            queue: {**loan, **answer[queue]} for queue, loan in loans.items() if queue in answer
        }
    return {
        queue: loan
        for queue, loan in loans.items()
        if queue is not own
        and queue._own.allocated.get(SLOTS)
        and (queue.info.reclaimable or queue in context.served_queues)
        and _is_open(context, claim, queue, hooks.shields_singly)
    }


def _queue_ranks(context: Context, queues: list[Queue]) -> dict[Queue, Any]:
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


def _reach(queue: Queue, rank: int, loans: Units) -> Reach:
    ceiling = math.inf if queue.info.reclaimable else -math.inf
    return Reach(rank, ceiling, math.inf, tuple(loans.items()))
