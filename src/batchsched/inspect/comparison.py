"""What a change would do: two forks settle, one with it and one without."""

from collections.abc import Iterator, Sequence

import attrs

from batchsched.cluster import Cluster, TaskStatus
from batchsched.errors import InputError
from batchsched.inspect import draining
from batchsched.inspect.admission import PodAdmission, queue_refusals
from batchsched.inspect.changes import Change
from batchsched.inspect.pods import awaits_pods, is_daemon, replacement
from batchsched.inspect.settling import MAX_CYCLES, Settlement, settle
from batchsched.inspect.validation import check_scheduler
from batchsched.inspect.variants import place_foreign
from batchsched.inspect.volcano import Difference, volcano_differences
from batchsched.model import JobPhase, NodeInfo, QueueInfo, TaskInfo
from batchsched.model.growing import Growing
from batchsched.model.quantity import format_units
from batchsched.scheduler import Scheduler, _time


@attrs.frozen
class Effect:
    """A `task` whose fate changes. `node` is where it runs, or would have; `why` may be empty."""

    task: str
    node: str
    why: str = ""


@attrs.frozen
class BrokenGang:
    """A `job` that is left with only `running` tasks, of the `minimum` that it needs."""

    job: str
    running: int
    minimum: int

    def __str__(self) -> str:
        idle = ", which hold their room in vain" * bool(self.running)
        return f"{self.job}: its gang needs {self.minimum} tasks, and keeps {self.running}{idle}"


@attrs.frozen(kw_only=True)
class Diff(Growing):
    """How the tasks fare with a change, against how they would without it.

    Attributes:
        starts: Tasks that start only with the change.
        stops: Waiting tasks that start only without it, each with its reason.
        evicted: Running tasks that lose their node only with it, each with the cause.
        spared: Running tasks that are evicted only without it.
        moved: Tasks that run either way, but on another node.
        waiting: Tasks that the change adds and that do not start, each with its reason.
        settled: Whether both forks settled.
        differences: Where Volcano would decide otherwise, with the change.
        displaced: The names of those in `evicted` that come back and find no place.
        broken: Running gangs that fall below their minimum only with the change.
        blocked: Why Kubernetes or Volcano would refuse the change, or a part of it.
        notes: What else the change does that shows in no task's fate.
    """

    starts: Sequence[Effect]
    stops: Sequence[Effect]
    evicted: Sequence[Effect]
    spared: Sequence[Effect]
    moved: Sequence[Effect]
    waiting: Sequence[Effect]
    settled: bool
    differences: Sequence[Difference]
    displaced: Sequence[str] = ()
    broken: Sequence[BrokenGang] = ()
    blocked: Sequence[str] = ()
    notes: Sequence[str] = ()


def diff(
    scheduler: Scheduler, change: Change, now: float | None = None, *, max_cycles: int = MAX_CYCLES
) -> Diff:
    """Compare where the cluster settles with a change and without it. Nothing is changed."""
    check_scheduler(scheduler)
    if not isinstance(change, Change):
        raise InputError(f"expected a Change, got {change!r:.60}", field="change")
    now, origin = _time(now), scheduler.cluster
    running, plain, changed = _running(origin), scheduler.fork(), change.fork(scheduler)
    blocked = list(_refused_queues(origin, changed.cluster, change))
    refused = _refuse_pods(origin, changed.cluster, change)
    blocked += _by_reason(refused)
    foreign_reasons = place_foreign(changed, _foreign(changed.cluster, change), now)
    differences = volcano_differences(changed, now)
    first = settle(plain, now, max_cycles=max_cycles)
    second = settle(changed, now, max_cycles=max_cycles)
    if foreign_reasons:  # terminating tasks have left by now
        foreign_reasons = place_foreign(changed, _foreign(changed.cluster, change), now)
    before, after = _running(plain.cluster), _running(changed.cluster)
    reasons = changed.reasons() | foreign_reasons | refused
    broken = tuple(_broken_gangs(origin, plain.cluster, changed.cluster))
    notes = list(_queues_above_capability(changed.cluster, change))
    notes += _overdrawn_nodes(origin, changed.cluster, change)
    notes += _podless_groups(origin, plain.cluster, changed.cluster, change)
    nodes = [origin.nodes[name] for name in change.drained if name in origin.nodes]
    evictees = [task for node in nodes for task in draining.evictees(node)]
    for blocks, verdict in draining.budget_verdicts(changed.cluster, evictees, after):
        (blocked if blocks else notes).append(verdict)

    causes = {eviction.task: eviction.cause for eviction in second.evictions}
    for task in evictees:
        lost = task.info.owner == ""
        causes[task.name] = "drained" + ", and lost for good: it has no controller" * lost
    restarted = _resubmit_victims(origin, changed, second, now, reasons)

    def cause(task: str) -> str:
        then = f"; then it waits: {reasons[task]}" if task in reasons else ""
        then = f"; then it restarts on {restarted[task]}" if task in restarted else then
        return causes.get(task, "removed by the change") + then

    removed = {name for kind, name in change.remove if kind is TaskInfo}
    losers, gainers = sorted(before.keys() - after.keys()), sorted(after.keys() - before.keys())
    return Diff(
        starts=tuple(Effect(task, after[task]) for task in gainers if task not in running),
        stops=tuple(
            Effect(task, before[task], reasons.get(task) or cause(task))
            for task in losers
            if task not in running
        ),
        evicted=tuple(
            Effect(task, before[task], cause(task)) for task in losers if task in running
        ),
        spared=tuple(Effect(task, after[task]) for task in gainers if task in running),
        moved=tuple(
            Effect(task, after[task], f"{'restarts, from' if again else 'in place of'} {node}")
            for task, node in sorted(before.items())
            for again in [task in removed and task in running]
            if task in after and (again or after[task] != node)
        ),
        waiting=tuple(
            Effect(task, "", why)
            for task, why in sorted(reasons.items())
            if task not in origin.tasks
        ),
        settled=first.settled and second.settled,
        differences=tuple(differences),
        displaced=tuple(task for task in losers if task in running and task in reasons),
        broken=broken,
        blocked=tuple(blocked),
        notes=tuple(notes),
    )


def _running(cluster: Cluster) -> dict[str, str]:
    tasks = cluster.tasks.values()
    return {task.name: task.node or "" for task in tasks if task.status is TaskStatus.BOUND}


def _changed_queues(cluster: Cluster, change: Change) -> list[str]:
    names = {info.name for info in change.apply if isinstance(info, QueueInfo)}
    return sorted(names & cluster.queues.keys())


def _refused_queues(origin: Cluster, changed: Cluster, change: Change) -> Iterator[str]:
    for name in _changed_queues(changed, change):
        queue, before = changed.queues[name], origin.queues.get(name)
        if before is None or before.info != queue.info:
            for refusal in queue_refusals(queue, before.info if before else None, changed):
                yield f"Volcano's webhook refuses the queue {name}: {refusal}"


def _queues_above_capability(cluster: Cluster, change: Change) -> Iterator[str]:
    for queue in map(cluster.queues.__getitem__, _changed_queues(cluster, change)):
        for name, most in queue.info.capability.units.items():
            if (held := queue.total.allocated.get(name, 0)) > most:
                yield (
                    f"queue {queue.name} holds {format_units(name, held)} {name}, more than its "
                    f"capability of {format_units(name, most)}; nobody is evicted for that, but "
                    "it gets no more until it is back below"
                )


def _overdrawn_nodes(origin: Cluster, changed: Cluster, change: Change) -> Iterator[str]:
    names = {info.name for info in change.apply if isinstance(info, NodeInfo)}
    for name in sorted(names & origin.nodes.keys() & changed.nodes.keys()):
        before, after = (cluster.nodes[name].idle.units for cluster in (origin, changed))
        for resource, idle in after.items():
            if idle < min(before.get(resource, 0), 0):
                yield (
                    f"the tasks on {name} then hold {format_units(resource, -idle)} {resource} "
                    "more than it has; the scheduler evicts nobody for that"
                )


def _podless_groups(
    origin: Cluster, plain: Cluster, changed: Cluster, change: Change
) -> Iterator[str]:
    """They have no task to fare differently, so only their admission shows."""
    given_pods = {info.job for info in change.apply if isinstance(info, TaskInfo)}
    for name, job in sorted(changed.jobs.items()):
        before = plain.jobs.get(name)
        had_pods = name in given_pods or (name in origin.jobs and origin.jobs[name].tasks)
        if awaits_pods(job) and not had_pods and (before is None or before.phase is not job.phase):
            fate = "admitted" if job.phase is JobPhase.INQUEUE else "not admitted"
            yield f"{name} is then {fate}; its pods do not exist yet, and may or may not fit"


def _refuse_pods(origin: Cluster, changed: Cluster, change: Change) -> dict[str, str]:
    """Take out the new pods that would never be created. Returns the reason for each."""
    removed = {name for kind, name in change.remove if kind is TaskInfo} & origin.tasks.keys()
    pods = {info.name: info for info in change.apply if isinstance(info, TaskInfo)}
    replaced = {
        name
        for name in removed
        if name in pods and pods[name] == replacement(origin.tasks[name].info)
    }
    admission = PodAdmission(changed, [origin.tasks[name].info for name in removed - replaced])
    refused = {}
    for name, pod in pods.items():
        is_new = name not in replaced and (name in removed or name not in origin.tasks)
        if is_new and not pod.node and (reason := admission.admit(pod)):
            refused[name] = reason
            changed.remove(TaskInfo, name)
    return refused


def _by_reason(refused: dict[str, str]) -> list[str]:
    groups: dict[str, list[str]] = {}
    for name, reason in refused.items():
        groups.setdefault(reason, []).append(name)
    return [f"{', '.join(names)}: {reason}" for reason, names in groups.items()]


def _foreign(cluster: Cluster, change: Change) -> list[TaskInfo]:
    """The replicas that the change leaves for other schedulers to place."""
    names = {info.name for info in change.apply if isinstance(info, TaskInfo)}
    infos = [cluster.tasks[name].info for name in sorted(names & cluster.tasks.keys())]
    return [
        info for info in infos if info.owner and not (info.managed or info.node or is_daemon(info))
    ]


def _broken_gangs(origin: Cluster, plain: Cluster, changed: Cluster) -> Iterator[BrokenGang]:
    for name, job in sorted(changed.jobs.items()):
        ran = all(
            name in other.jobs and other.jobs[name].reaches_minimum() for other in (origin, plain)
        )
        if ran and job.info.min_available > 1 and not job.reaches_minimum():
            yield BrokenGang(name, job.counts.ready, job.info.min_available)


def _resubmit_victims(
    origin: Cluster, changed: Scheduler, settled: Settlement, now: float, reasons: dict[str, str]
) -> dict[str, str]:
    """Bring back the victims that have a controller: where each restarts, or else its reason."""
    victims = [
        origin.tasks[name] for name in {e.task for e in settled.evictions} & origin.tasks.keys()
    ]
    returning = [task.info for task in victims if task.info.owner]
    if not returning:
        return {}
    for info in returning:
        changed.cluster.apply(replacement(info))
    settle(changed, now)
    names, running = {info.name for info in returning}, _running(changed.cluster)
    reasons |= {name: reason for name, reason in changed.reasons().items() if name in names}
    return {name: running[name] for name in names & running.keys()}
