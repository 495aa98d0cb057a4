"""Nodes that are lent to batch work for some hours of each day."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence

import attrs

from batchsched.cluster import TaskStatus
from batchsched.framework import (
    Claim,
    Filter,
    FrozenMap,
    Job,
    Mask,
    Node,
    Nodes,
    Plugin,
    Reads,
    Scorer,
    Scores,
    Session,
    Task,
    argument,
    register_plugin,
)
from batchsched.plugins.durations import duration_argument, seconds
from batchsched.plugins.windows import Timetable

_ZONE = "volcano.sh/revocable-zone"
_PREEMPTABLE = "volcano.sh/preemptable"
_MIN_AVAILABLE, _MAX_UNAVAILABLE = "volcano.sh/jdb-min-available", "volcano.sh/jdb-max-unavailable"
_TRUE = frozenset({"1", "t", "T", "true", "True", "TRUE"})
_AMOUNT = re.compile(r"([0-9]{1,18})(%?)")
_LAST_PASS = "tdm.last-pass"


@attrs.frozen
class OutsideZones(Filter):
    """Passes the nodes that are in no zone, or in one of those that are `open`."""

    open: frozenset[str]
    reason: str

    reads = Reads.NODE_DESCRIPTION

    def passes(self, nodes: Nodes) -> Mask:
        return nodes.labelled(_ZONE, [None, "", *self.open])


@attrs.frozen
class PreferZones(Scorer):
    open: frozenset[str]

    reads = Reads.NODE_DESCRIPTION

    def score(self, nodes: Nodes) -> Scores:
        return nodes.labelled(_ZONE, self.open) * 100


_NOT_REVOCABLE = OutsideZones(frozenset(), "in a revocable zone, which takes only revocable tasks")


@register_plugin("tdm")
@attrs.frozen(kw_only=True)
class TimeDivision(Plugin):
    """Open each zone of nodes to revocable tasks in its daily window, and clear it afterwards.

    `zones` maps a zone's name to its windows, such as `10:00-21:00`, at `utc_offset`.
    """

    zones: Mapping[str, str] = argument("tdm.revocable-zone.", FrozenMap(), converter=FrozenMap)
    period: float | str = duration_argument("tdm.evict.period", "1m")
    utc_offset: str = argument("tdm.utc-offset", "+00:00")
    _timetable: Timetable = attrs.field(init=False, eq=False, repr=False)

    @_timetable.default
    def _read_timetable(self) -> Timetable:
        return Timetable(self.zones, self.utc_offset)

    def job_key(self, session: Session, job: Job) -> bool:
        return _is_marked(job)

    def starving(self, session: Session, job: Job) -> bool:
        waits = job.counts.pending > 0 or job.counts.placed < job.info.min_available
        return waits and not _is_marked(job)

    def rules(self, session: Session, task: Task) -> Sequence[Filter | Scorer]:
        if not _is_revocable(task):
            return [_NOT_REVOCABLE]
        return session.once(self, lambda: self._rules_for_revocable(session))

    def justifies_preempt(self, session: Session, claim: Claim, victims: Sequence[Task]) -> bool:
        job = victims[0].job
        if job is None or not self.claim_key(session, claim):
            return False
        nodes = [session.nodes.get(task.node or "") for task in victims]
        if any(node and node.info.labels.get(_ZONE) for node in nodes):
            return False
        budget = _budget(job)
        return budget is None or _running(victims) <= budget

    def claim_key(self, session: Session, claim: Claim) -> bool:
        """Whether it may preempt: only what cannot be evicted itself does."""
        tasks = claim.job.missing_tasks if claim.task is None else [claim.task]
        pinned = bool(tasks) and not any(task.info.preemptable for task in tasks)
        return (pinned or not claim.job.info.preemptable) and not any(map(_is_revocable, tasks))

    def shuffle_victims(self, session: Session) -> Iterator[tuple[Task, str]]:
        by_zone = session.derived(_nodes_by_zone, lambda: _nodes_by_zone(session))
        closed = []
        for zone in sorted(self.zones.keys() & by_zone.keys()):
            if not self._timetable.is_open(zone, session.clock):
                closed.append(zone)
            elif any(_candidates(by_zone[zone])):
                self._wake_at_change(session, zone)
        last = session.store.get(_LAST_PASS, -math.inf)
        if not closed or not session.has_passed(last + seconds(self.period)):
            return
        session.store[_LAST_PASS] = session.clock
        by_job: dict[Job | None, list[tuple[Task, str]]] = {}
        for zone in closed:
            for task in _candidates(by_zone[zone]):
                by_job.setdefault(task.job, []).append((task, f"revocable zone {zone} is closed"))
        for job, named in by_job.items():
            if job is not None:
                yield from _within_budget(session, job, named)
        if any(task.status is TaskStatus.BOUND for it in by_job.values() for task, _ in it):
            session.has_passed(session.clock + seconds(self.period))

    def _rules_for_revocable(self, session: Session) -> Sequence[Filter | Scorer]:
        for zone in self.zones:
            self._wake_at_change(session, zone)
        open_ = frozenset(it for it in self.zones if self._timetable.is_open(it, session.clock))
        return OutsideZones(open_, "in a revocable zone that is closed"), PreferZones(open_)

    def _wake_at_change(self, session: Session, zone: str) -> None:
        if (change := self._timetable.next_change(zone, session.clock)) is not None:
            session.has_passed(change)


def _is_revocable(task: Task) -> bool:
    annotations = task.info.annotations
    if _ZONE in annotations:
        return annotations[_ZONE] == "*"
    return annotations.get(_PREEMPTABLE) in _TRUE


def _is_marked(job: Job) -> bool:
    """Whether it says that it is preemptable. Being so by default does not count."""
    return job.info.annotations.get(_PREEMPTABLE, job.info.labels.get(_PREEMPTABLE)) in _TRUE


def _nodes_by_zone(session: Session) -> dict[str, list[Node]]:
    by_zone: dict[str, list[Node]] = {}
    for _, node in sorted(session.nodes.items()):
        if zone := node.info.labels.get(_ZONE):
            by_zone.setdefault(zone, []).append(node)
    return by_zone


def _candidates(nodes: Sequence[Node]) -> Iterator[Task]:
    for node in nodes:
        for _, task in sorted(node.tasks.items()):
            job = task.job
            if task.status is TaskStatus.BOUND and job and job.info.preemptable:
                yield from [task] if task.info.preemptable else ()


def _within_budget(
    session: Session, job: Job, named: Sequence[tuple[Task, str]]
) -> Iterator[tuple[Task, str]]:
    """A job without a budget loses one victim in a pass, where a whole gang counts as one."""
    budget = _budget(job)
    for task, cause in sorted(named, key=lambda it: it[0].info.priority):
        if budget is not None and budget <= 0:
            return
        size = _running(session.victim_with(task))
        if size and (budget is None or size <= budget):
            yield task, cause
            budget = 0 if budget is None else budget - size


def _running(tasks: Sequence[Task]) -> int:
    return sum([task.status is TaskStatus.BOUND for task in tasks])


def _budget(job: Job) -> int | None:
    """How many more of its running tasks the job's annotations let go, if they say."""
    counts, size = job.counts, len(job.tasks)
    for key in (_MIN_AVAILABLE, _MAX_UNAVAILABLE):
        if written := job.info.annotations.get(key):
            match = _AMOUNT.fullmatch(written)
            if match is None:
                return 0  # a budget that cannot be read may have been meant to protect them all
            amount = -(-int(match[1]) * size // 100) if match[2] else int(match[1])
            if key == _MAX_UNAVAILABLE:
                return max(amount - (size - counts.bound - counts.finished), 0)
            return counts.bound - amount if counts.bound >= amount else 1
    return None
