"""Eviction within a queue."""

import attrs

from batchsched.framework import Action, Session, argument, register_action


@register_action("preempt")
@attrs.frozen(kw_only=True)
class Preempt(Action):
    """Make room for starving jobs: among their queue's other jobs, then among their own tasks.

    Every node is examined, so Volcano's arguments for sampling change nothing.
    """

    error_cache: bool = argument("predicateErrorCacheEnable", True)
    by_cost: bool = argument("enableTopologyAwarePreemption", False)
    sample_percentage: int = argument("minCandidateNodesPercentage", 10)
    smallest_sample: int = argument("minCandidateNodesAbsolute", 1)
    largest_sample: int = argument("maxCandidateNodesAbsolute", 100)
    workers: int = argument("topologyAwarePreemptWorkerNum", 16)

    only_places = True
    keeps_job_order = True
    evicts = ("preempt",)

    def run(self, session: Session) -> None:
        for job in session.starving_jobs():
            with session.statement(job) as statement:
                if statement.make_room("preempt"):
                    statement.commit()
        for job in session.starving_jobs(lambda job: job.counts.bound):
            with session.statement(job) as statement:
                if statement.make_room("preempt", own_tasks=True):
                    statement.commit()


@register_action("gangpreempt")
@attrs.frozen(kw_only=True)
class GangPreempt(Action):
    """Preempt between jobs, and leave no gang half alive whatever the gang plugin's flags."""

    evict_whole: bool = argument("allowWholeBundle", True)
    most_domains: int = argument("maxDomains", 8)

    only_places = True
    keeps_job_order = True
    respect_gangs = True
    evicts = ("preempt",)

    def run(self, session: Session) -> None:
        for job in session.starving_jobs():
            with session.statement(job) as statement:
                if statement.make_room("preempt", respect_gangs=True, evict_whole=self.evict_whole):
                    statement.commit()
