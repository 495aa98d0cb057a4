"""Hierarchical dominant shares: a weighted tree of queues, whose leaves are jobs."""

import re
from collections.abc import (
    Callable,
    Collection,
    Hashable,
    Iterable,
    Iterator,
    Mapping,
    Reversible,
    Sequence,
)
from contextlib import contextmanager
from typing import NamedTuple, cast

import attrs
from sortedcontainers import SortedList

from batchsched.cluster import TaskStatus
from batchsched.framework import Job, Queue, Session, Task
from batchsched.plugins.names import ROOT_QUEUE
from batchsched.plugins.shares import Units, combined, dominant_share

_PATH, _WEIGHTS = "volcano.sh/hierarchy", "volcano.sh/hierarchy-weights"
_NUMBER = re.compile(r"[+-]?[0-9]{1,18}(\.[0-9]{0,18})?")
_DEEPEST = 100
_ONE = 2**40
"""Scaled amounts are kept as integers, so that taking a job out leaves no rounding behind."""
_DIGITS = 12
_MOST_VERDICTS = 4096
_WAITING = (TaskStatus.PENDING, TaskStatus.GATED)

Rank = tuple[tuple[bool, float], ...]


class _Use(NamedTuple):
    amounts: Mapping[str, float]
    share: float
    saturated: bool


class _Leaf(NamedTuple):
    """A job. It is `hungry` if it wants more of each resource that it holds."""

    branch: "_Branch"
    held: Units
    hungry: bool


@attrs.define
class _Holders:
    """Sums over the jobs that hold the same resources, and so saturate together as one runs out."""

    sated: Units = attrs.Factory(dict)
    hungry: Units = attrs.Factory(dict)
    scaled: Units = attrs.Factory(dict)
    shares: "SortedList[float]" = attrs.Factory(SortedList)


@attrs.define(eq=False)
class _Branch:
    weight: float
    path: Sequence["_Branch"] = ()
    children: dict[str, "_Branch"] = attrs.Factory(dict)
    holders: dict[frozenset[str], _Holders] = attrs.Factory(dict)
    held: Units = attrs.Factory(dict)
    uses: dict[frozenset[str], _Use] = attrs.Factory(dict)
    """By the resources that have run out, as eviction goes to and fro between a few such sets."""


class ShareTree:
    """Lasts from one session to the next, and reads only the jobs that changed."""

    def __init__(self, session: Session):
        self._total = {name: amount for name, amount in session.total.items() if amount > 0}
        self._root = _Branch(1)
        self._branches: dict[Queue, _Branch] = {}
        self._leaves: dict[Job, _Leaf] = {}
        self._exhausted: frozenset[str] | None = None
        self._verdicts: dict[Hashable, bool] = {}
        self.faults: dict[Queue, str] = {}
        for _, queue in sorted(session.queues.items()):
            steps = _steps(queue)
            if isinstance(steps, str):
                self.faults[queue], steps = steps, [(queue.name, 1)]
            self._branches[queue] = self._grow(steps)
        self._depth = max(len(branch.path) for branch in self._branches.values())
        self._filled = False

    @staticmethod
    def of(session: Session) -> "ShareTree":
        return session.derived(ShareTree, lambda: ShareTree(session))

    def catch_up(self, session: Session) -> "ShareTree":
        changed: Iterable[Job] | None = session.changed_jobs(ShareTree)
        if changed is None or not self._filled:
            changed = {*self._leaves, *(job for queue in self._branches for job in queue.jobs)}
            self._filled = True
        for job in changed:
            self._verdicts.clear()
            self._put(job, self._leaf(job))
        return self

    def rank(self, queue: Queue) -> Rank:
        """From the top down: the unsaturated go first, and then the lower share by weight."""
        if self._exhausted is None:
            self._exhausted = self._run_out(self._root.held)
        rank = []
        for branch in self._branches[queue].path:
            use = self._use(branch, self._exhausted)
            rank.append((use.saturated, round(use.share / branch.weight, _DIGITS)))
        return tuple(rank + rank[-1:] * (self._depth - len(rank)))

    def leads(self, job: Job, gain: Units, victim: Job, loss: Units) -> bool:
        """Whether the job's queue would still come strictly before the victim's.

        It must by plain shares too: saturation flips as tasks come and go, and alone would let
        two queues take turns for ever.
        """
        # A search asks the same for each of a job's tasks, and again for each way to combine them.
        key = (job, frozenset(gain.items()), victim, frozenset(loss.items()))
        return self._verdict(key, lambda: self._would_lead(job, gain, victim, loss))

    def could_lead(self, job: Job, gain: Units, queue: Queue) -> bool:
        """False if `leads` holds for no victim in the queue: a loss only moves a branch ahead."""
        ours, theirs = self._branches[job.queue].path, self._branches[queue].path
        if not self._leads_plainly(ours, gain, theirs, {}):
            return False
        mine, other = next(it for it in zip(ours, theirs, strict=False) if it[0] is not it[1])
        if self._use(other, self._run_out(combined(self._root.held, [gain]))).saturated:
            return True

        def stays_unsaturated() -> bool:
            with self._imagining(job, gain):
                return not self._use(mine, frozenset()).saturated

        return self._verdict((job, frozenset(gain.items()), mine), stays_unsaturated)

    def _verdict(self, key: Hashable, judge: Callable[[], bool]) -> bool:
        if key not in self._verdicts:
            if len(self._verdicts) >= _MOST_VERDICTS:
                self._verdicts.clear()
            self._verdicts[key] = judge()
        return self._verdicts[key]

    def _would_lead(self, job: Job, gain: Units, victim: Job, loss: Units) -> bool:
        ours, theirs = self._branches[job.queue].path, self._branches[victim.queue].path
        if not self._leads_plainly(ours, gain, theirs, loss):
            return False
        depth = min(len(ours), len(theirs))
        with self._imagining(job, gain), self._imagining(victim, combined({}, [loss], -1)):
            return self.rank(job.queue)[:depth] < self.rank(victim.queue)[:depth]

    def _run_out(self, held: Units) -> frozenset[str]:
        return frozenset([name for name, size in self._total.items() if held.get(name, 0) >= size])

    def _leads_plainly(
        self, ours: Sequence[_Branch], gain: Units, theirs: Sequence[_Branch], loss: Units
    ) -> bool:
        for mine, other in zip(ours, theirs, strict=False):
            if mine is not other:
                after = self._plain_share(mine, gain, 1), self._plain_share(other, loss, -1)
                if after[0] != after[1]:
                    return after[0] < after[1]
        return False

    def _plain_share(self, branch: _Branch, change: Units, sign: int) -> float:
        share = dominant_share(combined(branch.held, [change], sign), self._total)
        return round(share / branch.weight, _DIGITS)

    @contextmanager
    def _imagining(self, job: Job, gain: Units) -> Iterator[None]:
        """As if the job held that much more of what it asks for. A loss is negative."""
        before = self._leaves.get(job)
        wanted = combined(combined({}, [task.demand for task in _waiting(job)]), [gain], -1)
        wants = {name for name, amount in wanted.items() if amount > 0}
        held = self._counted(combined(job.held, [gain]))
        hungry = bool(wants) and wants >= held.keys()
        self._put(job, _Leaf(self._branches[job.queue], held, hungry))
        try:
            yield
        finally:
            self._put(job, before)

    def _grow(self, steps: Iterable[tuple[str, float]]) -> _Branch:
        branch = self._root
        for name, weight in steps:
            if name not in branch.children:
                child = branch.children[name] = _Branch(weight)
                child.path = (*branch.path, child)
            branch = branch.children[name]
        return branch

    def _counted(self, held: Units) -> Units:
        return {name: amount for name, amount in held.items() if amount and name in self._total}

    def _leaf(self, job: Job) -> _Leaf | None:
        branch, held = self._branches.get(job.queue), self._counted(job.held)
        hungry = _wants_all(_waiting(job), held)
        return _Leaf(branch, held, hungry) if branch and (held or hungry) else None

    def _put(self, job: Job, leaf: _Leaf | None) -> None:
        before = self._leaves.pop(job, None)
        if leaf is not None:
            self._leaves[job] = leaf
        if leaf != before:
            self._exhausted = None
            for counted, sign in ((before, -1), (leaf, 1)):
                if counted is not None:
                    self._count(counted, sign)

    def _count(self, leaf: _Leaf, sign: int) -> None:
        branch, held, hungry = leaf
        for above in (self._root, *branch.path):
            above.held = combined(above.held, [held], sign)
            above.uses.clear()
        kinds = frozenset(held)
        holders = branch.holders.get(kinds) or branch.holders.setdefault(kinds, _Holders())
        if not hungry:
            holders.sated = combined(holders.sated, [held], sign)
            return
        share = dominant_share(held, self._total)
        scaled = {name: round(amount / share * _ONE) for name, amount in held.items()}
        holders.hungry = combined(holders.hungry, [held], sign)
        holders.scaled = combined(holders.scaled, [scaled], sign)
        (holders.shares.add if sign > 0 else holders.shares.remove)(share)

    def _use(self, branch: _Branch, exhausted: frozenset[str]) -> _Use:
        if exhausted not in branch.uses:
            branch.uses[exhausted] = self._add_up(branch, exhausted)
        return branch.uses[exhausted]

    def _add_up(self, branch: _Branch, exhausted: frozenset[str]) -> _Use:
        """Unsaturated children count as if each had the share of the one that has least."""
        fixed, scaled, shares = [], [], []
        for kinds, holders in branch.holders.items():
            fixed.append(holders.sated)
            if not kinds.isdisjoint(exhausted):
                fixed.append(holders.hungry)
            elif holders.shares:
                scaled.append(holders.scaled)
                shares.append(holders.shares[0])
        uses = [self._use(child, exhausted) for child in branch.children.values()]
        shares += [use.share for use in uses if not use.saturated]
        least = min(filter(None, shares), default=0)
        parts: list[tuple[Mapping[str, float], float]] = [
            (combined({}, fixed), 1),
            (combined({}, scaled), least / _ONE),
            *[(it.amounts, 1 if it.saturated else least / it.share) for it in uses if it.share],
        ]
        amounts: dict[str, float] = {}
        for part, factor in parts:
            for name, amount in part.items():
                amounts[name] = amounts.get(name, 0) + amount * factor
        return _Use(amounts, dominant_share(amounts, self._total), not shares)


def _waiting(job: Job) -> Iterator[Task]:
    """The last first, as those are the likeliest to be waiting still."""
    if job.counts.valid > job.counts.placed:
        tasks = cast(Reversible[Task], job.tasks.values())
        yield from (task for task in reversed(tasks) if task.status in _WAITING)


def _wants_all(waiting: Iterable[Task], resources: Collection[str]) -> bool:
    unwanted = set(resources)
    for task in waiting:
        unwanted.difference_update(task.demand)
        if not unwanted:
            return True
    return False


def _steps(queue: Queue) -> list[tuple[str, float]] | str:
    """The names and weights from below the root down to the queue, or what is wrong with them."""
    annotations = queue.info.annotations
    if names := [name for name in annotations.get(_PATH, "").split("/") if name]:
        written = annotations.get(_WEIGHTS)
        weights = written.split("/") if written else ["1"] * len(names)
        if len(weights) != len(names) or not all(map(_NUMBER.fullmatch, weights)):
            problem = f"needs a number for each part of {'/'.join(names)!r:.60}"
            return f"{_WEIGHTS} {written!r:.60} of queue {queue.name!r} {problem}"
        steps = [(name, max(float(it), 1)) for name, it in zip(names, weights, strict=True)]
    elif queue.fault:
        return queue.fault
    else:
        steps = [(it.name, it.info.weight) for it in reversed([queue, *queue.ancestors])]
    if len(steps) > _DEEPEST:
        return f"queue {queue.name!r} lies more than {_DEEPEST} levels deep"
    return steps[1:] if steps[0][0] == ROOT_QUEUE and len(steps) > 1 else steps
