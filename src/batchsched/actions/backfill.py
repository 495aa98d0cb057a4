"""Placement of tasks that request nothing."""

import attrs

from batchsched.framework import Action, Job, Session, Task, argument, register_action


@register_action("backfill")
@attrs.frozen(kw_only=True)
class Backfill(Action):
    """Place the tasks that request nothing, if their gang is whole with them."""

    error_cache: bool = argument("predicateErrorCacheEnable", True)

    only_places = True

    def run(self, session: Session) -> None:
        for job in list(session.waiting_jobs(_best_effort_tasks)):
            with session.statement(job) as statement:
                if statement.place(_best_effort_tasks(job)):
                    statement.commit()


def _best_effort_tasks(job: Job) -> list[Task]:
    return [task for task in job.missing_tasks if task.best_effort]
