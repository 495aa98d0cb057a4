"""Where an outcome rests on one of our guarantees, so that Volcano would decide otherwise."""

from collections.abc import Iterator, Sequence

import attrs

from batchsched.cluster import Job, Task
from batchsched.framework import Claim, Plugin, Session, VictimUnit
from batchsched.framework.explanation.eviction import listed
from batchsched.framework.extension.config import Config, PluginEntry
from batchsched.inspect.dry_run import DryRun, dry_run
from batchsched.inspect.validation import check_scheduler
from batchsched.inspect.variants import rebuilt, reconfigured
from batchsched.scheduler import Scheduler, _time

FLAGS = {"preempt": "enablePreemptable", "reclaim": "enableReclaimable"}


@attrs.frozen
class Difference:
    """What Volcano would do `instead` for a `job`, and its setting that comes `closest` to ours.

    `others` are the jobs that are evicted for it, here or there.
    """

    job: str
    instead: str
    closest: str
    others: Sequence[str] = ()

    def __str__(self) -> str:
        return f"{self.job}: {self.instead}. To come closest, {self.closest}."


def volcano_differences(scheduler: Scheduler, now: float | None = None) -> list[Difference]:
    """Where Volcano would decide the next cycle otherwise, as far as eviction goes.

    It covers admission for preemption, gangs evicted whole or for a topology, protections from
    a later tier, and room held for a nominee. Nothing is changed.
    """
    check_scheduler(scheduler)
    if not may_differ(scheduler):
        return []
    fork, now = scheduler.fork(), _time(now)
    with dry_run(fork, now) as ours:
        found, waiting = list(in_decisions(ours)), still_waiting(ours)
    return [*found, *among_waiting(fork, now, waiting)]


def may_differ(scheduler: Scheduler) -> bool:
    evicts = any(action.evicts for _, action in scheduler.config._actions)
    return evicts or bool(scheduler.cluster._books.nominees)


def still_waiting(ours: DryRun) -> set[Job]:
    served = {task.job for task in ours.placed}
    return {job for job in ours.session._worklist.jobs if job.counts.pending and job not in served}


def in_decisions(ours: DryRun) -> Iterator[Difference]:
    """What we do and Volcano would not."""
    for job, action in sorted(ours.admitted_by.items(), key=lambda pair: pair[0].name):
        yield Difference(
            job.name,
            f"it is admitted because {action} can make room; Volcano leaves a job that enqueue "
            "refuses Pending, and evicts nobody for it",
            "take enqueue out of the actions",
        )
    whole: dict[tuple[Job, str], set[str]] = {}
    for action, victim in ours.victims:
        if victim.claim is not None and action in FLAGS:
            gangs = whole.setdefault((victim.claim.job, action), set())
            gangs |= {victim.job.name} if victim.ends is victim.job else set()
    for (job, action), gangs in whole.items():
        closest = f"use gang{action} in place of {action}"
        if gangs:
            names = sorted(gangs)
            instead = (
                f"it evicts all of {', '.join(names)}; "
                f"in Volcano's {action}, gang offers only tasks beyond minMember"
            )
            yield Difference(job.name, instead, closest, tuple(names))
        elif action == "preempt" and job.info.topology is not None:
            yield Difference(job.name, "Volcano's preempt skips jobs with a topology", closest)


def among_waiting(fork: Scheduler, now: float, waiting: set[Job]) -> Iterator[Difference]:
    """Jobs that wait here and would not there, found by a dry run without the guarantee."""
    if not waiting:
        return
    config, unasked = _first_tier_only(fork.config)
    if unasked:
        with dry_run(reconfigured(fork, config), now) as theirs:
            found = list(_served_past_later_tiers(theirs, waiting, unasked))
        yield from found
    if fork.cluster._books.nominees:
        nominees = list(fork.cluster._books.nominees)
        with dry_run(fork, now, keep_nominations=False) as theirs:
            takers = {task.job.name for task in theirs.placed if task.job and task.job in waiting}
        for name in sorted(takers):
            instead = (
                f"it waits because room is held for {listed(nominees)}; Volcano holds none from "
                "one cycle to the next, and would give it that room"
            )
            yield Difference(name, instead, "give the nominee a higher priority")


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
