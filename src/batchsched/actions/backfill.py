"""Placement of tasks that request nothing."""

import attrs

from batchsched.cluster import TaskStatus
from batchsched.framework import Action, Job, Session, Task, argument, register_action


@register_action("backfill")
@attrs.frozen(kw_only=True)
class Backfill(Action):
    """Place the tasks that request nothing, if their gang is whole with them."""

    error_cache: bool = argument("predicateErrorCacheEnable", True)

    only_places = True
    keeps_job_order = True
    only_best_effort = True

    def run(self, session: Session) -> None:
        for job in session.waiting_jobs(_has_only_best_effort_nominees):
            with session.statement(job) as statement:
                if statement.bind_nominees():
                    statement.commit()
        for job in list(session.waiting_jobs(_best_effort_tasks)):
            with session.statement(job) as statement:
                if statement.place(_best_effort_tasks(job)):
                    statement.commit()


def _has_only_best_effort_nominees(job: Job) -> bool:
    nominees = (task for task in job.tasks.values() if task.status is TaskStatus.PIPELINED)
    return job.counts.pipelined > 0 and all(task.best_effort for task in nominees)


def _best_effort_tasks(job: Job) -> list[Task]:
    return [task for task in job.missing_tasks if task.best_effort]
