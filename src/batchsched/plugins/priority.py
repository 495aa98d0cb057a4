"""Higher priority goes first, and may evict lower."""

from collections.abc import Sequence

import attrs

from batchsched.framework import Claim, Job, Plugin, Session, Subgroup, Task, register_plugin


@register_plugin("priority")
@attrs.frozen(kw_only=True)
class Priority(Plugin):
    """Order by priority. Justify preempting a lower one, and protect a higher one."""

    orders_by_priority = True
    stable_job_key = True

    def job_key(self, session: Session, job: Job) -> int:
        return -job.info.priority

    def subgroup_key(self, session: Session, subgroup: Subgroup) -> int:
        return -max(task.info.priority for task in subgroup.tasks.values())

    def task_key(self, session: Session, task: Task) -> int:
        return -task.info.priority

    def starving(self, session: Session, job: Job) -> bool:
        return job.counts.placed < max(job.counts.valid, job.info.min_available)

    def justifies_preempt(self, session: Session, claim: Claim, victims: Sequence[Task]) -> bool:
        job = victims[0].job
        if job is claim.job and claim.task is not None:
            return all(victim.info.priority < claim.task.info.priority for victim in victims)
        return job is not None and job.info.priority < claim.job.info.priority

    def preempts_up_to(self, job: Job) -> int:
        return job.info.priority - 1

    def forbids(self, session: Session, claim: Claim, victims: Sequence[Task]) -> str | None:
        job = victims[0].job
        if claim.kind == "preempt" and job and job.info.priority > claim.job.info.priority:
            return f"priority {job.info.priority} is higher than {claim.job.info.priority}"
        return None

    def claim_key(self, session: Session, claim: Claim) -> None:
        return None
