"""Evictions that Volcano would not make, or would make of other tasks."""

from collections.abc import Iterable, Iterator

from batchsched.cluster import Job, Node, Task, TaskStatus
from batchsched.cluster.amounts import Sums, add
from batchsched.framework import Session
from batchsched.framework.api.values import Claim, VictimUnit
from batchsched.framework.core.order import job_key
from batchsched.framework.eviction.victims import (
    Victim,
    is_running,
    protection,
    surplus_with,
    unit_of,
)
from batchsched.framework.explanation.eviction import listed
from batchsched.inspect.differences import Difference
from batchsched.inspect.dry_run import DryRun

FLAGS = {"preempt": "enablePreemptable", "reclaim": "enableReclaimable"}


def whole_gangs(ours: DryRun) -> Iterator[Difference]:
    whole: dict[tuple[Job, str], set[str]] = {}
    for action, victim in ours.victims:
        if victim.claim is not None and victim.stopped and action in FLAGS:
            gangs = whole.setdefault((victim.claim.job, action), set())
            gangs |= {victim.job.name} if victim.ends is victim.job else set()
    for (job, action), gangs in whole.items():
        closest = f"use gang{action} in place of {action}"
        if gangs:
            names = sorted(gangs)
            instead = (
                f"it evicts all of {', '.join(names)}; "
                f"in Volcano's {action}, gang offers only tasks beyond minMember"
            )
            yield Difference(job.name, instead, closest, tuple(names))
        elif action == "preempt" and job.info.topology is not None:
            yield Difference(job.name, "Volcano's preempt skips jobs with a topology", closest)


def moves(ours: DryRun) -> Iterator[Difference]:
    moved: dict[Job, list[Task]] = {}
    for action, victim in ours.victims:
        if victim.claim and victim.stopped and action == "consolidate":
            moved.setdefault(victim.claim.job, []).extend(victim.stopped)
    for job, tasks in moved.items():
        instead = f"it gets its room by moving {listed(tasks)}; Volcano moves no task for another"
        others = tuple(sorted({task.job.name for task in tasks if task.job}))
        yield Difference(job.name, instead, "restart them by hand on other nodes", others)


def binds_taken_back(ours: DryRun) -> Iterator[Difference]:
    losers: dict[tuple[str, str], set[str]] = {}
    for action, victim in ours.victims:
        was_bound = (task for task, state in victim.before.items() if state[0] is TaskStatus.BOUND)
        if victim.claim and any(not task.node and task not in victim.stopped for task in was_bound):
            losers.setdefault((victim.job.name, action), set()).add(victim.claim.job.name)
    for (job, action), winners in sorted(losers.items()):
        names = tuple(sorted(winners))
        instead = (
            f"it leaves free room to {', '.join(names)}, which would evict it; Volcano starts it, "
            "and evicts it or another task afterwards"
        )
        yield Difference(job, instead, f"put {action} before allocate", names)


def far_victims(ours: DryRun) -> Iterator[Difference]:
    """Volcano takes victims of one kind at a time, on the node that it is trying."""
    for job, victims in _by_claimant(ours).items():
        nodes = {task.node for task in job.tasks.values()}
        others = tuple(sorted({victim.job.name for victim in victims}))
        foreign = [task for v in victims if v.job.queue is not job.queue for task in v.stopped]
        far = [
            task
            for v in victims
            if nodes.isdisjoint(t.node for t in v.stopped) and not _could_replace(ours.session, v)
            for task in v.stopped
        ]
        if foreign and any(victim.job.queue is job.queue for victim in victims):
            instead = (
                "it needs victims from its own queue and from others together; Volcano's preempt "
                "and reclaim each give up unless their own victims are enough"
            )
            yield Difference(job.name, instead, f"delete {listed(foreign)} by hand", others)
        elif far and job.counts.placed:
            instead = (
                f"it evicts {listed(far)} on other nodes than its own, for a quota or a rule; "
                "Volcano looks for victims only on the node that it is trying"
            )
            yield Difference(job.name, instead, f"delete {listed(far)} by hand", others)


def _could_replace(session: Session, victim: Victim) -> bool:
    """Whether the claimant's task would fit where the victim ran, so that Volcano finds it."""
    task = victim.claim.task if victim.claim else None
    nodes = filter(None, (session.nodes.get(stopped.node or "") for stopped in victim.stopped))
    return task is not None and any(_would_hold(session, node, task, ()) for node in nodes)


def _would_hold(session: Session, node: Node, task: Task, gone: Iterable[Task]) -> bool:
    eligible, freed = session.eligible(task), Sums()
    for other in gone:
        add(freed, other.demand)
    return bool(eligible is None or eligible[node._row]) and all(
        node._future(name) + freed.get(name, 0) >= amount for name, amount in task.demand.items()
    )


def _by_claimant(ours: DryRun) -> dict[Job, list[Victim]]:
    served: dict[Job, list[Victim]] = {}
    for action, victim in ours.victims:
        if victim.claim and victim.stopped and action.removeprefix("gang") in FLAGS:
            served.setdefault(victim.claim.job, []).append(victim)
    return served


def cheaper_victims(ours: DryRun) -> Iterator[Difference]:
    """Volcano takes the first node that works, and there the jobs that are last in order."""
    session = ours.session
    actions = dict(session.config._actions)
    for job, victims in _by_claimant(ours).items():
        first = min(victims, key=lambda victim: job_key(session._context, victim.job))
        if (claim := first.claim) is None or claim.kind not in actions or first.job is job:
            continue
        closest = "give the tasks that should stay a higher priority, or make them not preemptable"
        if claim.kind == "preempt":
            if getattr(actions["preempt"], "by_cost", False):
                continue
            closest = "set enableTopologyAwarePreemption for preempt"
        if spared := _spared_beside(session, claim, first):
            how = "evicts in reverse order of jobs until there is room, and spares nobody: also"
        elif spared := _dearer_elsewhere(session, claim, victims):
            how = "takes the first node that works, whatever its victims cost: perhaps that of"
        else:
            continue
        stopped = [task for victim in victims for task in victim.stopped]
        others = {task.job.name for task in (*stopped, *spared) if task.job}
        instead = f"it evicts only {listed(stopped)}; Volcano {how} {listed(spared)}"
        yield Difference(job.name, instead, closest, tuple(sorted(others)))


def _spared_beside(session: Session, claim: Claim, victim: Victim) -> list[Task]:
    """On the victim's nodes, the tasks of its queue that Volcano would come to before it."""
    context = session._context
    names = {task.node for task in claim.job.tasks.values()} & {t.node for t in victim.stopped}
    nodes = filter(None, (session.nodes.get(name or "") for name in names))
    key = job_key(context, victim.job)
    return [
        task
        for node in nodes
        for task in node.tasks.values()
        if task.job and task.job.queue is victim.job.queue and job_key(context, task.job) > key
        if _is_offered(session, claim, task)
    ]


def _dearer_elsewhere(session: Session, claim: Claim, victims: list[Victim]) -> list[Task]:
    """Tasks of a higher priority than any victim, whose end would make room on another node."""
    if claim.task is None:
        return []
    highest = max(victims, key=lambda victim: victim.job.info.priority).job
    by_node: dict[str, list[Task]] = {}
    for other in highest.queue.jobs:
        if other.info.priority > highest.info.priority:
            for task in other.tasks.values():
                if task.node and task.node in session.nodes and _is_offered(session, claim, task):
                    by_node.setdefault(task.node, []).append(task)
    for name in sorted(by_node.keys() - {task.node for task in claim.job.tasks.values()}):
        if _would_hold(session, session.nodes[name], claim.task, by_node[name]):
            return by_node[name]
    return []


def _is_offered(session: Session, claim: Claim, task: Task) -> bool:
    """Whether Volcano may evict it, given that it may evict another task of its queue."""
    context, job = session._context, task.job
    if job is None or job is claim.job or not is_running(context, task):
        return False
    if claim.kind == "preempt" and job.info.priority >= claim.job.info.priority:
        return False
    unit = unit_of(job, context.hooks.victim_hooks[claim.kind].victim_unit)
    is_surplus = unit is VictimUnit.TASK or surplus_with(job, task) is not None
    return is_surplus and protection(context, [task], claim.kind) is None
