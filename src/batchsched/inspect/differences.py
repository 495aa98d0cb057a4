"""The signs, in one dry run, that an outcome rests on a guarantee that Volcano lacks."""

from collections.abc import Iterator, Sequence

import attrs

from batchsched.cluster import Job, Queue, TaskStatus
from batchsched.framework import Session
from batchsched.framework.eviction.victims import Victim
from batchsched.framework.explanation.building import cause_of
from batchsched.framework.explanation.causes import Cause
from batchsched.framework.explanation.eviction import gang_demand, listed
from batchsched.framework.explanation.values import Gate
from batchsched.framework.placement.gang import searched
from batchsched.inspect.dry_run import DryRun
from batchsched.model import JobPhase

FLAGS = {"preempt": "enablePreemptable", "reclaim": "enableReclaimable"}


@attrs.frozen
class Difference:
    """What Volcano would do `instead` for a `job`, and its setting that comes `closest` to ours.

    `others` are the jobs that are evicted for it, here or there.
    """

    job: str
    instead: str
    closest: str
    others: Sequence[str] = ()

    def __str__(self) -> str:
        return f"{self.job}: {self.instead}. To come closest, {self.closest}."


def in_decisions(ours: DryRun) -> Iterator[Difference]:
    """What we do and Volcano would not."""
    for test in (_admissions, _whole_gangs, _searches, _binds_taken_back, _far_victims, _completed):
        yield from test(ours)


def _admissions(ours: DryRun) -> Iterator[Difference]:
    for job, action in sorted(ours.admitted_by.items(), key=lambda pair: pair[0].name):
        yield Difference(
            job.name,
            f"it is admitted because {action} can make room; Volcano leaves a job that enqueue "
            "refuses Pending, and evicts nobody for it",
            "take enqueue out of the actions",
        )


def _whole_gangs(ours: DryRun) -> Iterator[Difference]:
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


def _searches(ours: DryRun) -> Iterator[Difference]:
    arranged = {task.job for tasks in searched(ours.session._context) for task in tasks[:1]}
    for name in sorted(
        {task.job.name for task in ours.placed if task.job and task.job in arranged}
    ):
        yield Difference(
            name,
            "its gang fits only in another arrangement than the first; Volcano places members in "
            "order and never moves one, so there the gang waits, or evicts others",
            "give the members that are hardest to place a higher task priority, or tie them to "
            "their nodes with a selector",
        )


def _binds_taken_back(ours: DryRun) -> Iterator[Difference]:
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


def _far_victims(ours: DryRun) -> Iterator[Difference]:
    """Volcano takes victims of one kind at a time, on the node that it is trying."""
    served: dict[Job, list[Victim]] = {}
    for action, victim in ours.victims:
        if victim.claim and victim.stopped and action.removeprefix("gang") in FLAGS:
            served.setdefault(victim.claim.job, []).append(victim)
    for job, victims in served.items():
        nodes = {task.node for task in job.tasks.values()}
        others = tuple(sorted({victim.job.name for victim in victims}))
        foreign = [task for v in victims if v.job.queue is not job.queue for task in v.stopped]
        far = [
            task
            for v in victims
            if nodes.isdisjoint(t.node for t in v.stopped)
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


def _completed(ours: DryRun) -> Iterator[Difference]:
    admitted: dict[Queue, set[str]] = {}
    for job in {task.job for task in ours.placed}:
        if job and job.info.phase is JobPhase.PENDING and job.info.min_resources:
            admitted.setdefault(job.queue, set()).add(job.name)
    for queue, names in admitted.items() if "enqueue" in ours.session.config.actions else ():
        for job in sorted(filter(may_come_back, queue.jobs), key=lambda job: job.name):
            instead = (
                "it stays Completed; Volcano may admit it again now that its pods are gone, and "
                f"keep its minimum resources from {', '.join(sorted(names))}"
            )
            yield Difference(job.name, instead, "delete its PodGroup", tuple(sorted(names)))


def in_waiting(session: Session, waiting: set[Job]) -> Iterator[Difference]:
    """Jobs that a guarantee of ours holds back, by the books at the end of a dry run."""
    context = session._context
    guarantees = any(queue.info.guarantee for queue in session.queues.values())
    for job in sorted(waiting, key=lambda job: job.name):
        if job in context.vetoed:
            instead = (
                "it evicts nobody, as a job that waits would take the room; Volcano evicts for it "
                "all the same, and may do so again and again"
            )
            yield Difference(job.name, instead, "keep only one of preempt and reclaim")
        elif context.hooks.evicts and not context.books.may_evict(job):
            instead = "it evicts nobody for now, as its binds were refused; Volcano would go on"
            yield Difference(job.name, instead, "remove what makes its binds fail")
        if (
            guarantees
            and (cause := cause_of(session, job))
            and cause.gate in (Gate.QUEUE, Gate.ADMISSION)
        ):
            yield from _kept_by_guarantees(session, job, cause)


def _kept_by_guarantees(session: Session, job: Job, cause: Cause) -> Iterator[Difference]:
    queue, limit, demand = job.queue, cause.limit, gang_demand(job, cause)
    wanted = {
        name: queue.total.allocated.get(name, 0) + demand.get(name, 0) for name in cause.resources
    }
    guarantee, capability = queue.info.guarantee.units, queue.info.capability.units
    if (
        wanted
        and "proportion" in session.config.plugins
        and all(
            capability.get(name, amount) < amount <= guarantee.get(name, 0)
            for name, amount in wanted.items()
        )
    ):
        instead = (
            f"the capability of queue {queue.name} holds it back; under Volcano's proportion the "
            "larger guarantee lifts that"
        )
        yield Difference(job.name, instead, "lower the guarantee to the capability")
    elif (
        limit
        and "guarantees" in limit.name
        and all(limit.amounts.get(name, 0) >= amount for name, amount in wanted.items())
    ):
        instead = (
            "it waits since others' loans already reach a queue's unused guarantee; Volcano tests "
            "each borrower alone, and starts it in that room"
        )
        yield Difference(job.name, instead, "give the borrowers capabilities that leave that room")


def may_come_back(job: Job) -> bool:
    return job.phase is JobPhase.COMPLETED and not job.tasks and bool(job.info.min_resources)
