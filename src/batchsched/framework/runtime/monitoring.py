"""What a cycle tells a service about itself: figures for each action, and a debug log."""

import logging
from collections.abc import Sequence

from batchsched.cluster.placeholders import Placeholder
from batchsched.cluster.status import BOUND, PIPELINED, TERMINATING
from batchsched.framework.api.result import ActionStats, CycleResult
from batchsched.framework.transactions.statement import Statement

log = logging.getLogger("batchsched")


def stats_of(name: str, seconds: float, jobs: int, kept: Sequence[Statement]) -> ActionStats:
    if not kept:
        return ActionStats(name, seconds, jobs)
    moved = (task for statement in kept for task in statement._moved)
    count = [task.status for task in moved if not isinstance(task, Placeholder)].count
    return ActionStats(name, seconds, jobs, count(BOUND), count(PIPELINED), count(TERMINATING))


def log_cycle(now: float, result: CycleResult) -> None:
    if not log.isEnabledFor(logging.DEBUG):
        return
    log.debug("cycle at %s; the next is due at %s", now, result.wake_at)
    for stats in result.actions:
        log.debug("%s saw %d jobs and took %.6f s", stats.name, stats.jobs, stats.seconds)
    for bind in result.binds:
        log.debug("bind %s to %s", bind.task, bind.node)
    for nomination in result.pipelined:
        log.debug("hold room for %s on %s", nomination.task, nomination.node)
    for eviction in result.evictions:
        log.debug("evict %s from %s: %s", eviction.task, eviction.node, eviction.cause)
    for overtaken in result.refused:
        log.debug("dropped the plan for %s: %s", overtaken.job, overtaken.reason)
    for job, phase in result.phases.items():
        log.debug("%s is now %s", job, phase)
