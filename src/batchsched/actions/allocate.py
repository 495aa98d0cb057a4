"""Placement in free room."""

import attrs

from batchsched.framework import Action, Job, Session, argument, register_action


@register_action("allocate")
@attrs.frozen(kw_only=True)
class Allocate(Action):
    """Let jobs take turns: a gang starts whole, and then grows by one task a turn."""

    error_cache: bool = argument("predicateErrorCacheEnable", True)

    only_places = True
    keeps_job_order = True

    def run(self, session: Session) -> None:
        # Nominees go first, or others could take their room while it is briefly idle.
        for job in session.waiting_jobs(lambda job: job.counts.pipelined):
            _bind_nominees(session, job, anywhere=False)
        line = session.waiting_jobs(_wants_resources)
        for job in line:
            if job.counts.pipelined:
                _bind_nominees(session, job, anywhere=True)
            if job.counts.pending and not session.overused(job.queue):
                with session.statement(job) as statement:
                    if statement.place_next() and statement.commit() and job.counts.pending:
                        line.again(job)


def _wants_resources(job: Job) -> bool:
    return bool(job.counts.pipelined) or not all(task.best_effort for task in job.missing_tasks)


def _bind_nominees(session: Session, job: Job, *, anywhere: bool) -> None:
    with session.statement(job) as statement:
        if statement.bind_nominees(anywhere=anywhere):
            statement.commit()
