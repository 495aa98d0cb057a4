"""Eviction between queues."""

import attrs

from batchsched.framework import Action, Session, argument, register_action


@register_action("reclaim")
@attrs.frozen(kw_only=True)
class Reclaim(Action):
    """Make room for starving jobs in queues below their share, from queues above theirs."""

    error_cache: bool = argument("predicateErrorCacheEnable", True)

    only_places = True
    keeps_job_order = True
    evicts = ("reclaim",)

    def run(self, session: Session) -> None:
        _reclaim(session, respect_gangs=False, evict_whole=True)


@register_action("gangreclaim")
@attrs.frozen(kw_only=True)
class GangReclaim(Action):
    """Reclaim, and leave no gang half alive whatever the gang plugin's flags."""

    evict_whole: bool = argument("allowWholeBundle", True)
    most_domains: int = argument("maxDomains", 8)

    only_places = True
    keeps_job_order = True
    respect_gangs = True
    evicts = ("reclaim",)

    def run(self, session: Session) -> None:
        _reclaim(session, respect_gangs=True, evict_whole=self.evict_whole)


def _reclaim(session: Session, *, respect_gangs: bool, evict_whole: bool) -> None:
    for job in session.starving_jobs():
        if not session.overused(job.queue):
            with session.statement(job) as statement:
                if statement.make_room(
                    "reclaim", respect_gangs=respect_gangs, evict_whole=evict_whole
                ):
                    statement.commit()
