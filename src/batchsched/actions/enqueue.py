"""Admission."""

import attrs

from batchsched.framework import Action, Session, register_action


@register_action("enqueue")
@attrs.frozen(kw_only=True)
class Enqueue(Action):
    """Admit each job that no plugin refuses. A refusal does not hold up later jobs."""

    only_places = True
    keeps_job_order = True
    decides_admission = True

    def run(self, session: Session) -> None:
        session.admit(lambda job: job.info.min_resources is None)
        for job in session.admissible_jobs():
            with session.statement(job) as statement:
                statement.admit()
                statement.commit()
