"""Changes that the job's owner could make."""

import bisect
from collections.abc import Iterator

import attrs
import numpy as np

from batchsched.cluster import Task, TaskStatus
from batchsched.framework.explanation.eviction import possible_rows
from batchsched.framework.explanation.values import Gate
from batchsched.inspect.changes import Change
from batchsched.inspect.pods import is_held_by_kueue
from batchsched.inspect.remedies.waiting_job import WaitingJob
from batchsched.inspect.taints import is_fault
from batchsched.model import (
    HostPort,
    NodeAffinity,
    Resource,
    Spread,
    Taint,
    TaintEffect,
    TaskAffinity,
    TaskAntiAffinity,
    Toleration,
    Topology,
)
from batchsched.model.constraints import Constraint
from batchsched.model.quantity import format_units
from batchsched.model.resource import CPU, SLOTS
from batchsched.plugins.rules.description import Tolerable, tolerated

_GIBIBYTE = 2**30


def lift_gates(waiting: WaitingJob) -> Iterator[Change]:
    gated = [task.info for task in waiting.job.tasks.values() if task.status is TaskStatus.GATED]
    # To lift Kueue's gate by hand would go around its quotas.
    if any(map(is_held_by_kueue, gated)):
        return
    if gated and (waiting.cause.gate is Gate.GATES or waiting.cause.task is None):
        gates = ", ".join(sorted({gate for info in gated for gate in info.gates}))
        lifted = [attrs.evolve(info, gates=()) for info in gated]
        yield Change(f"remove its scheduling gates ({gates})", apply=lifted)


def raise_priority(waiting: WaitingJob) -> Iterator[Change]:
    """To go before those that took its room, or to preempt those that hold it."""
    job = waiting.job
    preempts = any("preempt" in action.evicts for _, action in waiting.session.config._actions)
    queued = waiting.cause.gate is Gate.POLICY
    others = [
        other
        for other in job.queue.jobs
        if other in waiting.rivals
        or (preempts and other.counts.placed)
        or ((queued or waiting.unadmitted) and other.counts.pending)
    ]
    levels = {other.info.priority + 1 for other in others if other is not job}
    levels = {level for level in levels if level > job.info.priority}
    for level in sorted({min(levels), max(levels)}) if levels else ():
        classes = sorted((value, name) for name, value in (waiting.priority_classes or {}).items())
        priority, name = next((known for known in classes if known[0] >= level), (level, ""))
        description = f"raise its priority from {job.info.priority} to {priority}"
        if waiting.priority_classes is not None:
            description += (
                f" with the PriorityClass {name}" if name else " with a new PriorityClass"
            )
        yield waiting.job_change(description, priority=priority)


def tolerate(waiting: WaitingJob) -> Iterator[Change]:
    task = waiting.unplaced_task
    if task is None:
        return
    own = [rule for rule in task.info.constraints if isinstance(rule, Toleration)]
    tainted = waiting.passing(task, Tolerable) & ~waiting.passing(task)
    takes = waiting.room_for(task) * tainted
    if not takes.any() and not possible_rows(waiting.session, waiting.cause):
        takes = takes + tainted  # they are full, but no others will ever do
    gains: dict[tuple[Taint, ...], int] = {}
    for row in np.flatnonzero(takes):
        taints = waiting.session._context.table.nodes[row].info.taints
        hard = (taint for taint in taints if taint.effect is not TaintEffect.PREFER_NO_SCHEDULE)
        key = tuple(taint for taint in hard if not tolerated(taint, own))
        if not any(map(is_fault, key)):
            gains[key] = gains.get(key, 0) + int(takes[row])
    for taints in sorted(gains, key=lambda key: -gains[key])[:2]:
        more = [Toleration(taint.key, taint.value, effect=taint.effect) for taint in taints]
        yield Change(
            f"let it tolerate {' and '.join(map(str, taints))}",
            apply=[
                attrs.evolve(member.info, constraints=[*member.info.constraints, *more])
                for member in waiting.pending
            ],
        )


def drop_constraint(waiting: WaitingJob) -> Iterator[Change]:
    task = waiting.unplaced_task
    for constraint in task.info.constraints if task else ():
        if name := _name_if_hard(constraint):
            freed = [
                attrs.evolve(
                    info, constraints=[rule for rule in info.constraints if rule != constraint]
                )
                for info in (member.info for member in waiting.pending)
                if constraint in info.constraints
            ]
            yield Change(f"drop its {name}", apply=freed)


def _name_if_hard(constraint: Constraint) -> str | None:
    match constraint:
        case NodeAffinity(weight=None):
            return f"node selector or affinity ({constraint.selector})"
        case TaskAffinity(weight=None):
            return f"affinity to tasks ({constraint.selector})"
        case TaskAntiAffinity(weight=None):
            return f"anti-affinity to tasks ({constraint.selector})"
        case Spread(required=True):
            return f"spreading over {constraint.topology_key}"
        case HostPort():
            return f"host port {constraint.port}"
    return None


def widen_topology(waiting: WaitingJob) -> Iterator[Change]:
    info = waiting.job.info
    if info.topology and info.topology.required:
        tier = info.topology.tier
        tiers = {domain.tier for domain in waiting.session.hypernodes.values()}
        for wider in sorted(level for level in tiers if isinstance(tier, int) and level > tier)[:3]:
            description = f"allow it topology tier {wider} in place of {tier}"
            yield waiting.job_change(description, topology=Topology(wider))
    if any(
        topology and topology.required
        for topology in (info.topology, *(p.topology for p in info.subgroups))
    ):
        subgroups = [
            attrs.evolve(policy, topology=_soft(policy.topology)) for policy in info.subgroups
        ]
        yield waiting.job_change(
            "make its topology limit soft", topology=_soft(info.topology), subgroups=subgroups
        )


def _soft(topology: Topology | None) -> Topology | None:
    return topology and attrs.evolve(topology, required=False)


def lower_minimum(waiting: WaitingJob) -> Iterator[Change]:
    job, cause = waiting.job, waiting.cause
    minimum = job.info.min_available
    count = job.counts.valid if cause.gate is Gate.JOB else cause.placed
    if job.counts.placed < count < minimum:
        fields: dict[str, object] = {"min_available": count}
        description = f"lower its minimum from {minimum} to {count} task{'s' * (count > 1)}"
        if waiting.unadmitted and (resources := job.info.min_resources):
            scaled = {name: n * count // minimum for name, n in resources.units.items()}
            fields["min_resources"] = Resource.from_units(scaled)
            description += f", with minimum resources of {fields['min_resources']}"
        yield waiting.job_change(description, **fields)


def request_less(waiting: WaitingJob) -> Iterator[Change]:
    """The most of one resource that the roomless member and those like it could ask for."""
    task = waiting.unplaced_task
    if task is None:
        return
    alike = [member for member in waiting.pending if member.demand == task.demand]
    needed = min(len(alike), max(waiting.job.info.min_available - waiting.job.counts.placed, 1))
    for resource in sorted(waiting.cause.resources - {SLOTS}):
        if amount := _most_that_fits(waiting, task, resource, needed):
            units = {**task.info.requests.units, resource: amount}
            before, after = (format_units(resource, n) for n in (task.demand[resource], amount))
            whom = task.name if len(alike) == 1 else f"each of {len(alike)} tasks"
            yield Change(
                f"request {after} {resource} in place of {before} for {whom}",
                apply=[
                    attrs.evolve(member.info, requests=Resource.from_units(units))
                    for member in alike
                ],
            )


def _most_that_fits(waiting: WaitingJob, task: Task, resource: str, count: int) -> int:
    """In round amounts, and no less than a quarter: below that it is another job."""
    asked, passing = task.demand[resource], waiting.passing(task)
    steps = [1000, 100, 1] if resource == CPU else [_GIBIBYTE, 2**20, 1]
    step = next((size for size in steps if asked >= 4 * size), 1)
    if asked // step > 2**60:
        return 0
    amounts = range((asked - 1) // step * step, (asked - 1) // 4, -step)

    def fits(amount: int) -> bool:
        return bool(
            waiting.room_for(task, {**task.demand, resource: amount})[passing].sum() >= count
        )

    position = bisect.bisect_left(amounts, True, key=fits)
    return amounts[position] if position < len(amounts) else 0
