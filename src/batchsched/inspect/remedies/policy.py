"""Changes to queues, quotas and the configuration."""

import bisect
import math
from collections.abc import Iterator, Mapping

import attrs

from batchsched.cluster import Queue
from batchsched.framework import Session
from batchsched.framework.explanation.values import Gate
from batchsched.framework.extension.config import PluginEntry
from batchsched.inspect.changes import Change
from batchsched.inspect.remedies.waiting_job import WaitingJob
from batchsched.inspect.variants import rebuilt
from batchsched.model import QueueInfo, Resource
from batchsched.model.resource import SLOTS
from batchsched.plugins.overcommit import Overcommit

_HEAVIEST = 2**16


def provide_queue(waiting: WaitingJob) -> Iterator[Change]:
    queue = waiting.job.queue
    if not queue._known and waiting.job._known:
        yield Change(f"create the queue {queue.name}", apply=[QueueInfo(queue.name)])
    if closed := [level for level in (queue, *queue.ancestors) if not level.info.open]:
        opened = [attrs.evolve(name.info, open=True) for name in closed]
        yield Change(f"open queue {' and '.join(level.name for level in closed)}", apply=opened)


def raise_capability(waiting: WaitingJob) -> Iterator[Change]:
    infos, descriptions = [], []
    minimum = waiting.job.info.min_resources
    for queue in (waiting.job.queue, *waiting.job.queue.ancestors):
        needed = _on_top(queue.total.allocated, waiting.demand)
        if waiting.unadmitted and minimum is not None:
            needed |= _on_top(queue.total.committed, minimum.units)
        capability = queue.info.capability.units
        units = needed.units
        if more := {name: units[name] for name, n in capability.items() if units.get(name, 0) > n}:
            infos.append(
                attrs.evolve(queue.info, capability=Resource.from_units({**capability, **more}))
            )
            descriptions.append(f"queue {queue.name} to {Resource.from_units(more)}")
    if infos:
        yield Change(f"raise the capability of {' and of '.join(descriptions)}", apply=infos)


def _on_top(held: Mapping[str, int], demand: Mapping[str, int]) -> Resource:
    return Resource.from_units({name: held.get(name, 0) + n for name, n in demand.items() if n})


def raise_weight(waiting: WaitingJob) -> Iterator[Change]:
    """The least weight at which the queue deserves enough."""
    session, queue = waiting.session, waiting.job.queue
    if "proportion" not in session.config.plugins or not queue._known:
        return
    needed = _on_top(queue.own.allocated, waiting.demand).units

    def suffices(weight: int) -> bool:
        deserved = _deserved_with(session, queue, weight)
        return all(deserved.get(name, n) >= n for name, n in needed.items() if name != SLOTS)

    weights = range(queue.info.weight, queue.info.weight + _HEAVIEST)
    if not suffices(weights[0]) and suffices(weights[-1]):
        weight = weights[bisect.bisect_left(weights, True, key=suffices)]
        yield Change(
            f"raise the weight of queue {queue.name} from {queue.info.weight} to {weight}",
            apply=[attrs.evolve(queue.info, weight=weight)],
        )


def _deserved_with(session: Session, queue: Queue, weight: int) -> Mapping[str, int]:
    info, cache = queue._info, session._context.session_cache
    queue._describe(attrs.evolve(info, weight=weight))
    session._context.session_cache = {}
    try:
        return session.deserved(queue) or {}
    finally:
        queue._describe(info)
        session._context.session_cache = cache


def raise_queue_priority(waiting: WaitingJob) -> Iterator[Change]:
    queue = waiting.job.queue
    levels = [rival.queue.info.priority + 1 for rival in waiting.rivals if rival.queue is not queue]
    if queue._known and (level := max(levels, default=queue.info.priority)) > queue.info.priority:
        yield Change(
            f"raise the priority of queue {queue.name} from {queue.info.priority} to {level}",
            apply=[attrs.evolve(queue.info, priority=level)],
        )


def raise_quota(waiting: WaitingJob) -> Iterator[Change]:
    info = waiting.job.info
    demand = info.quota_demand or info.min_resources
    if (
        not waiting.unadmitted
        or not demand
        or "resourcequota" not in waiting.session.config.plugins
    ):
        return
    for _, quota in sorted(waiting.session.quotas.items()):
        needed = (quota.used + demand).units
        more = {
            level: needed[level]
            for level in quota.hard
            if level in demand and needed[level] > quota.hard.units[level]
        }
        if more and quota.namespace == info.namespace:
            raised = attrs.evolve(quota, hard=Resource.from_units({**quota.hard.units, **more}))
            yield Change(f"raise quota {quota.name} to {Resource.from_units(more)}", apply=[raised])


def overcommit_more(waiting: WaitingJob) -> Iterator[Change]:
    session, minimum = waiting.session, waiting.job.info.min_resources
    plugin = session.config.plugins.get("overcommit")
    if not waiting.unadmitted or not minimum or not isinstance(plugin, Overcommit):
        return
    ratios = [
        (session.columns.used(name).sum(dtype=float) + session.reserved.get(name, 0) + n) / total
        for name, n in minimum.units.items()
        if (total := session.total.get(name, 0)) >= n > 0
    ]
    factor = math.ceil(max(ratios, default=0) * 10) / 10
    if factor > plugin.factor:

        def swapped(entry: PluginEntry) -> PluginEntry:
            raised = attrs.evolve(plugin, factor=factor)
            return attrs.evolve(entry, plugin=raised) if entry.plugin is plugin else entry

        tiers = [list(map(swapped, tier)) for tier in session.config._tiers]
        description = f"raise overcommit-factor from {plugin.factor:g} to {factor:g}"
        yield Change(description, config=rebuilt(session.config, tiers=tiers))


def enable_eviction(waiting: WaitingJob) -> Iterator[Change]:
    session, job = waiting.session, waiting.job
    if not (waiting.unadmitted or waiting.cause.task or waiting.cause.gate is Gate.TOPOLOGY):
        return
    lower = (
        other.counts.bound and other.info.priority < job.info.priority for other in job.queue.jobs
    )
    elsewhere = (queue is not job.queue and queue.allocated for queue in session.queues.values())
    actions = [action for _, action in session.config._actions]
    for kind, has_victims in (("preempt", any(lower)), ("reclaim", any(elsewhere))):
        if has_victims and not any(kind in action.evicts for action in actions):
            config = rebuilt(session.config, actions=[*actions, kind])
            yield Change(f"add {kind} to the configuration's actions", config=config)
