"""Finding a gang's placement where the greedy order fails.

The gang fits if its tasks can be placed one after another, in some order, each passing its filters
when its turn comes. For each selection of tasks that makes the minimums, the search tries moves (a
task of some kind, on some node) depth first, best nodes first. Four things keep it small, and none
of them can hide a placement:

- A state is dropped as soon as a bound shows that the remaining tasks cannot fit. Where only
  resources and nodes' descriptions matter the bound is exact, so no wrong move is followed.
- Once a move has failed, so would the same move to any node that the remaining tasks cannot tell
  from that one, and so would any other way to the same state.
- Kinds are taken in one order, unless a filter such as affinity or spread makes the order matter.
- The commonest kind, the workers, is first placed without looking back. Further rounds may revise
  more of their first choices, and the last may revise them all.

One bad early move can hide an easy placement behind many hopeless ones. So a round that takes long
yields to the next, and later starts over in a shuffled order, keeping the failures that it has
proved. The shuffles are seeded and the limit is in steps, so the outcome is always the same.
"""

import itertools
import math
import random
from collections import deque
from collections.abc import Container, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchsched.cluster import Job, Subgroup, Task
from batchsched.cluster.amounts import Sums, add
from batchsched.cluster.table import HUGE, Column
from batchsched.framework.api.rules import BoundedFilter
from batchsched.framework.api.values import Domain
from batchsched.framework.core.context import Context
from batchsched.framework.core.fit import When
from batchsched.framework.core.ranking import UNFIT
from batchsched.framework.core.shapes import Check
from batchsched.framework.placement.capacity import Capacity
from batchsched.framework.placement.confinement import Confinement
from batchsched.framework.placement.kinds import Kind, kinds_of, load_checks, order_matters
from batchsched.framework.placement.packing import MOST_FEW, Packing
from batchsched.framework.placement.placer import Placer, occupy
from batchsched.framework.placement.quorum import Quorum

_STEPS = 200
_STEPS_PER_TASK = 4
_STEPS_IF_SMALL = 20_000
"""For a gang of up to eight, or of equal workers and up to four others."""
_PATIENCE = 30
"""The steps after which the search first starts over, besides two for each task."""
_SMALL_GANG, _FEW_OTHERS = 8, 4
_PRIME = 2**31 - 1


class OutOfSteps(Exception):
    pass


class Steps:
    """What is left of a turn's budget, which all its searches share."""

    def __init__(self) -> None:
        self.limit = self.taken = 0

    def take(self, count: int = 1) -> None:
        self.taken += count
        if self.taken > self.limit:
            raise OutOfSteps


class GangSearch:
    """The searches of one turn.

    Attributes:
        gave_up: Whether one of them ran out of steps, and so may have missed a placement.
    """

    def __init__(self, context: Context, job: Job):
        self._context = context
        self._job = job
        self._steps = Steps()
        self.gave_up = False

    def run(
        self, tasks: Sequence[Task], quorum: Quorum, within: Domain | None, placer: Placer
    ) -> bool:
        """Place enough of these pending tasks for the quorum, or change nothing."""
        context = self._context
        kinds = kinds_of(context, tasks, placer.filters)
        workers = max(len(kind.tasks) for kind in _merged(kinds, ()))
        small = len(tasks) <= _SMALL_GANG or len(tasks) - workers <= _FEW_OTHERS
        steps = _STEPS + _STEPS_PER_TASK * len(tasks) + _STEPS_IF_SMALL * small
        self._steps.limit = max(self._steps.limit, steps)
        # The largest kind goes last, where the minimums leave no choice of how many to take.
        kinds.sort(key=lambda kind: len(kind.tasks) == workers)
        groups = [kind.subgroup for kind in kinds] if quorum.subgroups is not None else []
        limited = [group for group in dict.fromkeys(groups) if group and group.policy.topology]
        confinement = Confinement(context, self._job, limited, within)
        mark = context.journal.mark()
        try:
            for last in range(len(placer.times)):  # a placement that can be bound now goes first
                plain = Placer(context, placer.filters, placer.times[: last + 1])
                if self._run(kinds, quorum, _Walk(plain, within, confinement, self._steps)):
                    return True
        except OutOfSteps:
            self.gave_up = True
            context.journal.unwind(mark)
        return False

    def _run(self, kinds: Sequence[Kind], quorum: Quorum, walk: "_Walk") -> bool:
        capacity, limits = walk.capacity, self._context.limits(self._job.queue)
        if not capacity.may_hold(self._job.queue, kinds, quorum):
            return False
        most = [capacity.most(kind, kinds, capacity.slots(kind, kinds)) for kind in kinds]
        helpers = any(order_matters(kind.shape) for kind in kinds)
        for counts in quorum.selections(kinds, most, helpers=helpers):
            self._steps.take()
            if counts is not None:
                pairs = zip(kinds, counts, strict=True)
                chosen = [kind._replace(tasks=kind.tasks[:count]) for kind, count in pairs if count]
                within_limits = not any(limit.excess(_demand(chosen)) for limit in limits)
                if within_limits and walk.run(_merged(chosen, walk.confinement)):
                    return True
        return False


class _State(NamedTuple):
    """The kinds that are still to be placed, and the nodes' room for them. Workers come last."""

    kinds: list[Kind]
    slots: list[Column]
    packing: Packing | None
    moves: tuple[tuple[Any, ...], ...]


_Visit = Iterator["_Visit | None"]
"""Places a task before each state that it yields, and takes it back after. None ends the search."""


class _Walk:
    """The depth-first search for one selection of tasks."""

    def __init__(
        self, placer: Placer, within: Domain | None, confinement: Confinement, steps: Steps
    ):
        self._placer = placer
        self._context = placer.context
        self._journal = placer.context.journal
        self._within = within
        self._steps = steps
        self.confinement = confinement
        self.capacity = Capacity(placer.context, placer.times[-1], within)
        self._number: dict[Task, int] = {}
        self._workers: Sequence[Task] = ()
        self._failed: dict[Hashable, float] = {}
        """For each state, with how many revisions it is known to fail."""
        self._cut_short = False
        self._shuffler: random.Random | None = None

    def run(self, kinds: list[Kind]) -> bool:
        kinds.sort(key=lambda kind: len(kind.tasks))
        self._number = {task: i for i, kind in enumerate(kinds) for task in kind.tasks}
        self._workers, self._failed = kinds[-1].tasks, {}
        start = self._assess(kinds, ())
        if start is None:
            return False
        deepest = min(len(kinds), len(self._workers) - 1, _FEW_OTHERS + 1)
        open_rounds: deque[float] = deque([*range(deepest + 1), math.inf])
        patience, mark = _PATIENCE + 2 * len(self._number), self._journal.mark()
        for attempt in itertools.count():
            revisions = open_rounds.popleft()
            self._cut_short = False
            self._shuffler = random.Random(attempt) if attempt else None
            found = self._exhaust(self._visit(start, revisions), patience * _luby(attempt // 4 + 1))
            if found is None:
                self._journal.unwind(mark)
                open_rounds.append(revisions)
            elif found or not self._cut_short or revisions == math.inf:
                break
        return bool(found)

    def _exhaust(self, visit: _Visit, steps: int) -> bool | None:
        """Whether any visit ends the search, or None if so many steps do not tell."""
        # A gang may be deeper than Python lets calls nest.
        stack, stop = [visit], self._steps.taken + steps
        while stack:
            try:
                deeper = next(stack[-1])
            except StopIteration:
                stack.pop()
                continue
            if deeper is None:
                return True
            if self._steps.taken > stop:
                return None
            stack.append(deeper)
        return False

    def _visit(self, state: _State, revisions: float) -> _Visit:
        kinds = state.kinds
        if not kinds:
            yield None
        has_workers = kinds[-1].tasks[-1] is self._workers[-1]
        others = range(len(kinds) - has_workers)
        if others and not any([order_matters(kind.shape) for kind in kinds]):
            scarcest = min(others, key=lambda i: state.slots[i].sum() / len(kinds[i].tasks))
            yield from self._branch(state, scarcest, revisions)
            return
        options = [self._branch(state, i, revisions) for i in others]
        if has_workers:
            options.append(self._place_workers(state, revisions))
        if self._shuffler is not None:
            self._shuffler.shuffle(options)
        for option in options:
            yield from option

    def _place_workers(self, state: _State, revisions: float) -> _Visit:
        *others, workers = state.kinds
        if not others and workers.subgroup not in self.confinement:
            if self._fill(workers.tasks):
                yield None
            if not workers.shape.cross_node_filters:
                return  # each node took as many as it could
        elif not revisions:
            yield from self._dive(state)
        if revisions:
            yield from self._branch(state, len(others), revisions - 1)
        else:
            self._cut_short = True

    def _branch(self, state: _State, position: int, revisions: float) -> _Visit:
        for after in self._moves(state, position, revisions):
            yield self._visit(after, revisions)
            self._failed[after.moves] = revisions

    def _fill(self, tasks: Sequence[Task]) -> bool:
        mark = self._journal.mark()
        for position, task in enumerate(tasks):
            if not self._placer.put(task, self._within, len(tasks) - position - 1):
                self._journal.unwind(mark)
                self._steps.take(position // 4)
                return False
        return True

    def _dive(self, state: _State) -> _Visit:
        """Place worker after worker on the best node that leaves the rest a chance."""
        mark, others = self._journal.mark(), range(len(state.kinds) - 1)
        choosy = [i for i in others if order_matters(state.kinds[i].shape)]
        start = state
        while after := next(self._moves(state, len(others), None), None):
            state = after
            if len(state.kinds) == len(others):
                yield self._visit(state, 0)
                break
            for i in choosy:
                yield from self._branch(state, i, 0)
        else:
            for i in others if state is not start else ():
                yield from self._branch(state, i, 0)
        self._journal.unwind(mark)

    def _moves(self, state: _State, position: int, revisions: float | None) -> Iterator[_State]:
        """The states after placing a task of that kind. Each stands until the next is asked."""
        context, journal, kind = self._context, self._journal, state.kinds[position]
        task, kinds = kind.tasks[0], list(state.kinds)
        kinds[position : position + 1] = [kind._replace(tasks=kind.tasks[1:])] * (
            len(kind.tasks) > 1
        )
        if not context.within_limits(task):
            return
        mark, traits = journal.mark(), None
        shape = context.shape(task, self._placer.filters)
        untried = state.slots[position] > 0
        for when in self._placer.times:
            scores = context.rankings.scores(shape, when, np.flatnonzero(untried))
            if self._shuffler is not None:
                stride = self._shuffler.randrange(1, _PRIME)
                shuffled = np.arange(1, len(scores) + 1) * stride % _PRIME
                scores = np.where(scores > UNFIT, shuffled, UNFIT)
            while untried.any() and scores[row := int(scores.argmax())] > UNFIT:
                self._steps.take()
                if after := self._move(task, row, when, kinds, state, revisions):
                    yield after
                journal.unwind(mark)
                traits = self._traits(state) if traits is None else traits
                untried &= (traits != traits[:, row, None]).any(axis=0)
                scores[~untried] = UNFIT

    def _move(
        self,
        task: Task,
        row: int,
        when: When,
        kinds: list[Kind],
        state: _State,
        revisions: float | None,
    ) -> _State | None:
        if not occupy(self._context, task, self._context.table.nodes[row], when):
            return None
        move = self._number[task], row, repr(task.assignment) if task.assignment else ""
        moves = tuple(sorted((*state.moves, move)))
        known = self._failed.get(moves, -1)
        if known >= (math.inf if revisions is None else revisions):
            self._cut_short |= known < math.inf
            return None
        after = self._assess(kinds, moves)
        if after is None:
            self._failed[moves] = math.inf
        return after

    def _assess(self, kinds: list[Kind], moves: tuple[tuple[Any, ...], ...]) -> _State | None:
        """None if the kinds surely do not fit the books as they are."""
        capacity, shape, filters = self.capacity, self._context.shape, self._placer.filters
        kinds = [kind._replace(shape=shape(kind.tasks[0], filters)) for kind in kinds]
        slots = [capacity.slots(kind, kinds) for kind in kinds]
        if not self.confinement.narrow(kinds, slots):
            return None
        for kind, own in zip(kinds, slots, strict=True):
            if capacity.most(kind, kinds, own) < len(kind.tasks):
                return None
        packing = None
        if len(kinds) > 1:
            if sum([len(kind.tasks) for kind in kinds[:-1]]) <= MOST_FEW:
                packing = Packing(capacity, kinds, slots)
            fits = packing.fits() if packing else capacity.covers(_demand(kinds), slots)
            if not fits or not self._share_filters(kinds, slots):
                return None
        return _State(kinds, slots, packing, moves)

    def _share_filters(self, kinds: Sequence[Kind], slots: Sequence[Column]) -> bool:
        """Whether kinds that have a filter in common could pass it between them."""
        holders: dict[tuple[Check, Hashable], list[int]] = {}
        for i, kind in enumerate(kinds):
            for check in dict.fromkeys(kind.shape.cross_node_filters):  # a term may be stated twice
                if isinstance(check.rule, BoundedFilter):
                    holders.setdefault((check, kind.seen_as), []).append(i)
        for (check, _), positions in holders.items():
            if len(positions) > 1:
                together = [kinds[i] for i in positions]
                summed = np.add.reduce([slots[i] for i in positions])
                most = self.capacity.most_under(check, together, kinds, summed)
                if most < sum([len(kind.tasks) for kind in together]):
                    return False
        return True

    def _traits(self, state: _State) -> NDArray[Any]:
        """A column for each node. The remaining tasks cannot tell nodes with equal ones apart."""
        traits: list[NDArray[Any]] = [*state.slots, *self.confinement.traits()]
        if packing := state.packing:
            workers = np.zeros((len(packing.workers), self._context.table.size), dtype=np.int64)
            workers[:, packing.rows] = packing.workers
            traits += list(workers)
        elif len(state.kinds) > 1:
            for resource, amount in _demand(state.kinds).items():
                traits.append(np.minimum(self.capacity.room(resource), min(amount, HUGE)))
        for check in {check for kind in state.kinds for check in load_checks(kind.shape)}:
            traits += self.capacity.traits(check)
        return np.array(traits)


def _luby(position: int) -> int:
    """1, 1, 2, 1, 1, 2, 4, ...: lengths of restarts that suit any unknown chance of success."""
    half = 1 << (position.bit_length() - 1)
    return half if position == 2 * half - 1 else _luby(position - half + 1)


def _merged(kinds: Sequence[Kind], confined: Container[Subgroup | None]) -> list[Kind]:
    """Once the tasks are selected, roles and subgroups matter only through a topology."""
    merged: dict[Hashable, Kind] = {}
    for kind in kinds:
        group = kind.subgroup if kind.subgroup in confined else None
        tasks = merged[kind.likeness, group].tasks if (kind.likeness, group) in merged else ()
        merged[kind.likeness, group] = kind._replace(tasks=[*tasks, *kind.tasks], subgroup=group)
    return list(merged.values())


def _demand(kinds: Sequence[Kind]) -> Sums:
    total = Sums()
    for kind in kinds:
        add(total, kind.demand, len(kind.tasks))
    return total
