"""Defragmentation."""

import attrs

from batchsched.framework import Action, Session, argument, register_action


@register_action("consolidate")
@attrs.frozen(kw_only=True)
class Consolidate(Action):
    """Move running tasks so that a starving job fits: at most `max_moves` of them in a cycle.

    With this action, the victims of the others also keep a place if they fit elsewhere.
    """

    max_moves: int = argument("maxMoves", 32, validator=attrs.validators.ge(0))

    only_places = True
    keeps_job_order = True
    evicts = ("consolidate",)

    def run(self, session: Session) -> None:
        for job in session.starving_jobs():
            if not session.overused(job.queue):
                session.consolidate(job, max_moves=self.max_moves)
