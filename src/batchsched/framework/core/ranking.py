"""The best node for a shape, from scores that are kept and refreshed only where nodes changed.

A core's rules judge each node by that node alone, so a score stays true until the node changes,
and the best node is an `argmax`. For a run of equal tasks there is a look-ahead. The next `k` of
them can only land on the `k` best nodes, since no other node's score changes before it gets a
task. Those nodes are scored with 1 to `k` imagined tasks in one call, and each placement is then
a look-up. A rule that looks at tasks cannot be shown imagined ones, and turns the look-ahead off.
"""

from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from batchsched.cluster.books import Books
from batchsched.cluster.table import HUGE, Mask, Rows
from batchsched.errors import PluginError
from batchsched.framework.api.node_columns import Extra, Nodes, Scores
from batchsched.framework.api.rules import Reads
from batchsched.framework.core.fit import FUTURE, NOW, When, core_fits, has_room_on, seen_by
from batchsched.framework.core.shapes import Check, Core, Shape
from batchsched.framework.core.twins import FEWEST_NODES, OneOfEach, Twins

Totals = NDArray[np.float64]

UNFIT = -np.inf
ORIGIN = 1.5 * 2**32
"""Sums start here, which rounds each score to 2**-20: their order then makes no difference."""

_FEW = 24
_ORIGINS = np.full(_FEW, ORIGIN)
_LOOKAHEAD = 32
_KEPT_SCORES = 2_000_000
_FEWEST_KEPT = 128
"""However many nodes there are. If more shapes than are kept take turns, none is ever reused."""


class Ranking:
    """Each node's score for one core, or UNFIT.

    While equal tasks follow one another, `_ahead` holds what the likely nodes will score after
    each further one. Placing a task then costs a look-up where it would cost a round of rules.
    """

    __slots__ = ("_ahead", "_books", "_core", "_version", "_when", "precomputes", "scores")

    def __init__(self, books: Books, core: Core, when: When):
        self._books = books
        self._core = core
        self._when = when
        self._ahead: dict[int, list[float]] = {}
        self._version = books.table.version
        self.precomputes = when is NOW and max(*core.demand.values(), *core.nominal) < HUGE >> 6
        self.scores = self._evaluate_all()

    def _view(self, rows: Rows | None, extra: Extra | None = None) -> Nodes:
        return Nodes(self._books, rows, future=self._when is FUTURE, extra=extra)

    def _evaluate_all(self) -> Totals:
        totals = self._by_twins() if self._books.table.size >= FEWEST_NODES else None
        return self._evaluate(self._view(None)) if totals is None else totals

    def _by_twins(self) -> Totals | None:
        books, core, twins = self._books, self._core, Twins.of(self._books.table)
        if core.load_filters or any(
            check.reads is Reads.NODE_DESCRIPTION or type(check.rule) in twins.discerning
            for check in core.scorers
        ):
            return None
        if (rows := twins.one_of_each()) is None:
            return None
        numbers = np.flatnonzero(rows >= 0)
        nodes = Nodes(books, rows[numbers], future=self._when is FUTURE)
        numbers = numbers[core_fits(Core(core.demand, core.nominal, (), (), ()), nodes, self._when)]
        nodes = OneOfEach(books, rows[numbers], future=self._when is FUTURE)
        sums = np.full(len(numbers), ORIGIN)
        for check in core.scorers if len(numbers) else ():
            sums += check.run(nodes)
            if nodes._read:
                twins.discerning.add(type(check.rule))
                return None
        by_class = np.full(len(rows), UNFIT)
        by_class[numbers] = sums
        totals = by_class.take(twins.classes)
        if (allowed := core.allowed(books)) is not None:
            np.putmask(totals, ~allowed, UNFIT)
        return totals

    def _evaluate(self, nodes: Nodes) -> Totals:
        fits = core_fits(self._core, nodes, self._when)
        count = np.count_nonzero(fits)
        if count == len(fits):
            return self._sum(nodes, np.full(count, ORIGIN))
        totals = np.full(len(fits), UNFIT)
        if count * 2 > len(fits) or (count and nodes._rows is not None):
            np.copyto(totals, self._sum(nodes, np.full(len(fits), ORIGIN)), where=fits)
        elif count:
            rows = np.flatnonzero(fits)
            totals[rows] = self._sum(self._view(rows), np.full(count, ORIGIN))
        return totals

    def refresh(self) -> None:
        """Catch up with the books."""
        table = self._books.table
        log = table.changed_since(self._version)
        if log is None or len(log) > table.size // 2 + 16:
            log = list(range(table.size)) if table.size <= _FEW else None
        if log is None:
            self._ahead.clear()
            self.scores = self._evaluate_all()
        elif log:
            changed = set(log)
            if self._ahead:
                for row in changed:
                    self._ahead.pop(row, None)
            if len(changed) <= _FEW and not self._core.load_filters:
                self._refresh_few(changed)
            else:
                rows = np.fromiter(changed, np.intp, len(changed))
                self.scores[rows] = self._evaluate(self._view(rows))
        self._version = table.version

    def _refresh_few(self, changed: set[int]) -> None:
        """For a few nodes, sums are quicker than columns to test for room."""
        core, nodes, fitting = self._core, self._books.table.nodes, []
        allowed = core.allowed(self._books)
        for row in changed:
            if (allowed is None or allowed[row]) and has_room_on(
                nodes[row], core.demand, self._when
            ):
                fitting.append(row)
            else:
                self.scores[row] = UNFIT
        if len(nodes) == 1 and fitting:  # one pool: there is no choice to score
            self.scores[0] = ORIGIN
        elif fitting:
            rows = np.array(fitting)
            self.scores[rows] = self._sum(self._view(rows), _ORIGINS[: len(rows)])

    def _sum(self, nodes: Nodes, totals: Totals) -> Totals:
        for check in self._core.scorers if self._books.table.size > 1 else ():
            totals = totals + _raw_scores(check, nodes)
        return totals

    def precompute(self, row: int, totals: Totals, rows: Rows | None, tasks: int) -> None:
        """Prepare for `tasks` more after one on `row`: they can only land on the best nodes."""
        if self._ahead.get(row):
            return
        depth = min(tasks, _LOOKAHEAD)
        best = _best(totals, depth)
        best = best if rows is None else rows[best]
        best = np.append(best[best != row], row)
        depths = np.tile(np.arange(1, depth + 1), len(best))
        nodes = self._view(np.repeat(best, depth), (depths, self._core.demand, self._core.nominal))
        scores = self._evaluate(nodes).reshape(len(best), depth)
        if nodes._read:
            self.precomputes = False  # a rule looked at tasks, which cannot be imagined
        else:
            self._ahead = dict(zip(best.tolist(), scores[:, ::-1].tolist(), strict=True))

    def advance(self, row: int) -> None:
        """Note that a task of this core was just bound on `row`."""
        if (ahead := self._ahead.get(row)) and self._version + 1 == self._books.table.version:
            self.scores[row] = ahead.pop()
            self._version += 1


class Rankings:
    """The rankings of recent cores, on one node table."""

    def __init__(self, books: Books):
        self._books = books
        self._kept: dict[tuple[Core, When], Ranking] = {}
        self._capacity = max(_FEWEST_KEPT, min(1024, _KEPT_SCORES // max(books.table.size, 1)))
        self.last: Ranking | None = None

    def best_row(self, shape: Shape, when: When, rows: Rows | None, more: int = 0) -> int:
        """The best of `rows` for the shape, or -1. `more` equal tasks are likely to follow."""
        ranking = self._current(shape.core, when)
        totals = ranking.scores
        if shape.normalized_scorers:
            totals, more = self._widely(shape, totals, when, rows), 0  # the next nodes are unknown
        elif shape.cross_node_filters:
            nodes, totals = Nodes(self._books, future=when is FUTURE), totals.copy()
            for check in shape.cross_node_filters:
                totals[~check.run(seen_by(check, nodes, when))] = UNFIT
        if rows is not None:
            totals = totals[rows]
        if not len(totals):
            return -1
        best = totals.argmax()
        if not totals[best] > UNFIT:
            return -1 if totals[best] == UNFIT else self._blame_for_nan(shape, when)
        row = int(best if rows is None else rows[best])
        if more and ranking.precomputes:
            ranking.precompute(row, totals, rows, more)
        return row

    def scores(self, shape: Shape, when: When, rows: Rows) -> Totals:
        """Each node's score for the shape, in a new array. UNFIT outside `rows`."""
        return self._widely(shape, self._current(shape.core, when).scores, when, rows)

    def _current(self, core: Core, when: When) -> Ranking:
        ranking = self._kept.pop((core, when), None)
        if ranking is None:
            ranking = Ranking(self._books, core, when)
            if len(self._kept) >= self._capacity:
                del self._kept[next(iter(self._kept))]
        else:
            ranking.refresh()
        self._kept[core, when] = self.last = ranking
        return ranking

    def _blame_for_nan(self, shape: Shape, when: When) -> NoReturn:
        nodes = Nodes(self._books, future=when is FUTURE)
        scorers = (*shape.core.scorers, *shape.normalized_scorers)
        culprit = next((it for it in scorers if np.isnan(it.run(nodes)).any()), scorers[-1])
        raise PluginError(culprit.plugin, f"{culprit.rule!r} gave a score that is not a number")

    def _widely(self, shape: Shape, totals: Totals, when: When, rows: Rows | None) -> Totals:
        candidates: Mask = totals != UNFIT
        if rows is not None:
            inside = np.zeros(len(totals), dtype=bool)
            inside[rows] = True
            candidates &= inside
        nodes = Nodes(self._books, future=when is FUTURE, candidates=candidates)
        for check in shape.cross_node_filters:
            if candidates.any():
                candidates &= check.run(seen_by(check, nodes, when))
        totals = np.where(candidates, totals, UNFIT)
        if shape.normalized_scorers and len(chosen := np.flatnonzero(candidates)) > 1:
            sums = totals[chosen]
            for check in shape.normalized_scorers:
                sums += scores_among(check, nodes, chosen)
            totals[chosen] = sums
        return totals


def scores_among(check: Check, everywhere: Nodes, candidates: Rows) -> Scores:
    scores = _raw_scores(check, everywhere)[candidates]
    return check.normalize(scores) if check.normalizes else scores


def _raw_scores(check: Check, nodes: Nodes) -> Scores:
    if check.reads is Reads.NODE_DESCRIPTION:
        return nodes._select(check.on_descriptions(nodes._books))
    return check.run(nodes)


def _best(totals: Totals, count: int) -> Rows:
    """The positions of the `count` highest totals that fit. Ties fall to the earliest."""
    if len(totals) <= count:
        return np.flatnonzero(totals != UNFIT)
    # Each of `count` blocks has a total that reaches the threshold. `np.partition` is slow on ties.
    threshold = np.maximum.reduceat(totals, np.arange(count) * (len(totals) // count)).min()
    above = np.flatnonzero(totals > threshold)
    if len(above) >= count:
        return above[np.argsort(-totals[above], kind="stable")[:count]]
    if threshold == UNFIT:
        return above
    return np.concatenate([above, np.flatnonzero(totals == threshold)[: count - len(above)]])
