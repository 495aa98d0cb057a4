"""Jobs that start here, and in Volcano later or elsewhere."""

from collections.abc import Iterator

from batchsched.cluster import Job, Queue
from batchsched.framework.placement.domains import steered
from batchsched.framework.placement.gang import searched
from batchsched.inspect.differences import Difference
from batchsched.inspect.dry_run import DryRun
from batchsched.model import JobPhase


def admissions(ours: DryRun) -> Iterator[Difference]:
    for job, action in sorted(ours.admitted_by.items(), key=lambda pair: pair[0].name):
        yield Difference(
            job.name,
            f"it is admitted because {action} can make room; Volcano leaves a job that enqueue "
            "refuses Pending, and evicts nobody for it",
            "take enqueue out of the actions",
        )


def searches(ours: DryRun) -> Iterator[Difference]:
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


def chosen_domains(ours: DryRun) -> Iterator[Difference]:
    jobs = steered(ours.session._context).intersection(task.job for task in ours.placed)
    for name in sorted(job.name for job in jobs):
        yield Difference(
            name,
            "it keeps to the fewest network domains, and to those that its tasks prefer; Volcano "
            "takes a domain by its fill alone, and may spread the gang over more of its parts",
            "give it a lower highestTierAllowed, or a selector for those domains",
        )


def beside_completed_groups(ours: DryRun) -> Iterator[Difference]:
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


def may_come_back(job: Job) -> bool:
    return job.phase is JobPhase.COMPLETED and not job.tasks and bool(job.info.min_resources)
