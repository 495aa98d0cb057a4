"""Where an outcome rests on one of our guarantees, so that Volcano would decide otherwise."""

from collections.abc import Iterator, Sequence

import attrs

from batchsched.cluster import Job, Task
from batchsched.framework import Claim, Plugin, Session, VictimUnit
from batchsched.framework.explanation.eviction import listed
from batchsched.framework.extension.config import Config, PluginEntry
from batchsched.inspect.differences import Difference
from batchsched.inspect.dry_run import DryRun, dry_run
from batchsched.inspect.signs import in_decisions, in_waiting
from batchsched.inspect.signs.starts import may_come_back
from batchsched.inspect.signs.victims import FLAGS
from batchsched.inspect.validation import check_scheduler
from batchsched.inspect.variants import rebuilt, reconfigured
from batchsched.model import Spread
from batchsched.model.constraints import TaskTerm
from batchsched.scheduler import Scheduler, _time

__all__ = ["Difference"]  # the pickles of 0.1.0 look for it here


def volcano_differences(scheduler: Scheduler, now: float | None = None) -> list[Difference]:
    """Where Volcano would start, evict or leave waiting another job in the next cycle.

    Its choice among equally good nodes and victims is not compared. Nothing is changed.
    """
    check_scheduler(scheduler)
    if not may_differ(scheduler):
        return []
    fork, now = scheduler.fork(), _time(now)
    with dry_run(fork, now) as ours:
        waiting = still_waiting(ours)
        pending = [job for job in ours.session._worklist.jobs if job.counts.pending]
        found = [*in_decisions(ours), *in_waiting(ours.session, pending)]
    return [*found, *among_waiting(fork, now, waiting)]


def may_differ(scheduler: Scheduler) -> bool:
    """False only if it certainly does not, which spares most dumps a second cycle."""
    cluster = scheduler.cluster
    return bool(
        scheduler._state.hooks.evicts
        or cluster._books.nominees
        or any(queue.info.guarantee for queue in cluster.queues.values())
        or any(_may_need_a_search(job) or may_come_back(job) for job in cluster.jobs.values())
        or any(_has_a_topology(job) and job.counts.pending for job in cluster.jobs.values())
        or any(task.info.card_requests and not task.node for task in cluster.tasks.values())
    )


def _has_a_topology(job: Job) -> bool:
    return bool(job.info.topology or any(policy.topology for policy in job.info.subgroups))


def _may_need_a_search(job: Job) -> bool:
    """Equal members that only need room fit in any order."""
    if job.counts.pending < 2:
        return False
    first, *others = (task.info for task in job.missing_tasks)
    return bool(
        job.info.subgroups
        or first.card_requests
        or first.device_claims
        or first.volume_claims
        or any(isinstance(rule, TaskTerm | Spread) for rule in first.constraints)
        or any(
            (task.requests, task.constraints) != (first.requests, first.constraints)
            for task in others
        )
    )


def still_waiting(ours: DryRun) -> set[Job]:
    served = {task.job for task in ours.placed}
    return {job for job in ours.session._worklist.jobs if job.counts.pending and job not in served}


def among_waiting(
    fork: Scheduler, now: float, waiting: set[Job], *, alone: bool = False
) -> Iterator[Difference]:
    """Jobs that wait here and need not there, found by a dry run without the guarantee.

    If they are tried `alone`, that spares the other jobs' turns, which might take the room first.
    """
    if not waiting:
        return
    only = waiting if alone else None
    config, unasked = _first_tier_only(fork.config)
    if unasked:
        with dry_run(reconfigured(fork, config), now, only=only) as theirs:
            found = list(_served_past_later_tiers(theirs, waiting, unasked))
        yield from found
    if nominees := {task: task.node for task in fork.cluster._books.nominees}:
        with dry_run(fork, now, only=only, keep_nominations=False) as theirs:
            found = list(_served_in_held_room(theirs, waiting, nominees, certain=not alone))
        yield from found


def _served_in_held_room(
    theirs: DryRun, waiting: set[Job], nominees: dict[Task, str | None], *, certain: bool
) -> Iterator[Difference]:
    takers = waiting.intersection(task.job for task in theirs.placed)
    for job in sorted(takers - {task.job for task in nominees}, key=lambda job: job.name):
        nodes = {task.node for task in job.tasks.values()}
        # Room is held on a node and in a queue's quota. Failing both, it is a chain of jobs.
        held_for = [task for task, node in nominees.items() if node in nodes]
        held_for = held_for or [t for t in nominees if t.job and t.job.queue is job.queue]
        whom = listed(held_for) if held_for else "nominated tasks"
        instead = (
            f"it waits because room is held for {whom}; Volcano holds none from one cycle to the "
            f"next, and {'would' if certain else 'may'} give it that room"
        )
        yield Difference(job.name, instead, "give the nominee a higher priority")


def _served_past_later_tiers(
    theirs: DryRun, waiting: set[Job], unasked: dict[str, list[str]]
) -> Iterator[Difference]:
    taken: dict[tuple[Job, str], list[Task]] = {}
    for _, victim in theirs.victims:
        claim = victim.claim
        if claim and claim.job in waiting and claim.job not in theirs.admitted_by:
            taken.setdefault((claim.job, claim.kind), []).extend(victim.before)
    for (job, kind), tasks in taken.items():
        if plugins := ", ".join(unasked.get(kind, ())):
            yield Difference(
                job.name,
                f"Volcano would evict {listed(tasks)} for it, as the first tier to yield victims "
                f"decides there and {plugins} would not be asked",
                f"move {plugins} into the first tier that has {FLAGS[kind]} on",
                tuple(sorted({task.job.name for task in tasks if task.job})),
            )


@attrs.frozen
class _AsInVolcano(Plugin):
    """Protections alone yield victims there, and the gang plugin offers only surplus."""

    justifies: bool
    surplus_only: bool

    def uses(self, hook: str) -> bool:
        return self.surplus_only if hook == "victim_unit" else self.justifies

    def justifies_preempt(self, session: Session, claim: Claim, victims: Sequence[Task]) -> bool:
        return True

    def justifies_reclaim(self, session: Session, claim: Claim, victims: Sequence[Task]) -> bool:
        return True

    def victim_unit(self, job: Job) -> VictimUnit:
        return VictimUnit.SURPLUS

    def claim_key(self, session: Session, claim: Claim) -> None:
        return None


def judges_by_tier(config: Config, kind: str) -> list[tuple[int, list[PluginEntry]]]:
    """The plugins that have a say on victims, in each tier that has any."""
    hooks = (f"justifies_{kind}", "protects", "victim_unit")
    tiers = (
        [entry for entry in tier if any(entry.offers(hook, FLAGS[kind]) for hook in hooks)]
        for tier in config._tiers
    )
    return [(position, judges) for position, judges in enumerate(tiers) if judges]


def _first_tier_only(config: Config) -> tuple[Config, dict[str, list[str]]]:
    """A configuration in which later tiers have no say on victims, and who lost it, by kind."""
    tiers = [list(tier) for tier in config._tiers]
    unasked: dict[str, list[str]] = {}
    for kind, flag in FLAGS.items():
        judges = judges_by_tier(config, kind)
        if len(judges) < 2 or kind not in config.actions:
            continue
        first, deciders = judges[0]
        unasked[kind] = [entry.name for _, later in judges[1:] for entry in later]
        for tier in tiers[first + 1 :]:
            tier[:] = [attrs.evolve(entry, off=entry.off | {flag}) for entry in tier]
        stand_in = _AsInVolcano(
            justifies=not any(entry.offers(f"justifies_{kind}") for entry in deciders),
            surplus_only=any(entry.offers("victim_unit") for entry in deciders),
        )
        tiers[first].append(
            PluginEntry(f"volcano-{kind}", stand_in, frozenset(FLAGS.values()) - {flag})
        )
    return rebuilt(config, tiers=tiers), unasked
