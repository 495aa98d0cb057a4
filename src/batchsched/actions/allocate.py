"""Placement in free room."""

import attrs

from batchsched.framework import Action, Job, Line, Session, argument, register_action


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
        if borrowers := _take_turns(session, session.waiting_jobs(_wants_resources), lend=False):
            _take_turns(session, session.waiting_jobs(borrowers.__contains__), lend=True)


def _take_turns(session: Session, line: Line, *, lend: bool) -> set[Job]:
    """Returns the jobs that it passed over because they would borrow."""
    borrowers = set()
    for job in line:
        if job.counts.pipelined:
            _bind_nominees(session, job, anywhere=True)
        if not job.counts.pending or session.overused(job.queue):
            continue
        if not lend and session.borrows(job):
            borrowers.add(job)
            continue
        with session.statement(job) as statement:
            if statement.place_next() and statement.commit() and job.counts.pending:
                line.again(job)
    return borrowers


def _wants_resources(job: Job) -> bool:
    return bool(job.counts.pipelined) or not all(task.best_effort for task in job.missing_tasks)


def _bind_nominees(session: Session, job: Job, *, anywhere: bool) -> None:
    with session.statement(job) as statement:
        if statement.bind_nominees(anywhere=anywhere):
            statement.commit()
