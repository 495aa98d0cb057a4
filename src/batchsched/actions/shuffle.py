"""Eviction that serves no other job."""

import attrs

from batchsched.cluster import TaskStatus
from batchsched.framework import Action, Job, Session, Task, register_action


@register_action("shuffle")
@attrs.frozen(kw_only=True)
class Shuffle(Action):
    """Evict the tasks that plugins name: alone if their gang can spare them, else with it."""

    def run(self, session: Session) -> None:
        for task, cause in session.shuffle_victims():
            job = task.job
            if job is not None and task.status is TaskStatus.BOUND:
                gang = [it for _, it in sorted(job.tasks.items()) if it.status is TaskStatus.BOUND]
                if not _evict(session, job, [task], cause):
                    _evict(session, job, gang, f"{cause}, with its whole gang")


def _evict(session: Session, job: Job, tasks: list[Task], cause: str) -> bool:
    with session.statement(job) as statement:
        return statement.evict(*tasks, cause=cause) and statement.commit()
