"""Tasks with equal demands and rules share one shape, and so all that is cached for it."""

import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from operator import attrgetter
from typing import Any, TypeVar, cast

import attrs
import numpy as np
from numpy.typing import NDArray

from batchsched.cluster import Job, Task
from batchsched.cluster.amounts import Units
from batchsched.cluster.books import Books
from batchsched.cluster.table import Mask
from batchsched.errors import PluginError
from batchsched.framework.api.node_columns import Nodes, Scores
from batchsched.framework.api.rules import Filter, Reads, Rule, Scorer
from batchsched.framework.core.cluster_resources import filters_for
from batchsched.framework.core.hooks import HookTable, about, blame
from batchsched.model import TaskInfo

K = TypeVar("K")
V = TypeVar("V")

_FIELDS = frozenset(field.name for field in attrs.fields(TaskInfo))
_CACHE_SIZE = 4096
_MOST_RECHECKED = 256


def remember(cache: dict[K, V], key: K, value: V) -> V:
    if len(cache) >= _CACHE_SIZE:
        cache.clear()
    cache[key] = value
    return value


class Check:
    """A rule and the plugin that answers for it. Equal rules share one, so identity will do."""

    __slots__ = ("idle", "is_filter", "normalizes", "plugin", "reads", "rule")

    def __init__(self, plugin: str, rule: Any):
        self.plugin = plugin
        self.rule = rule
        self.reads: Reads = rule.reads
        self.is_filter = isinstance(rule, Filter)
        self.normalizes = not self.is_filter and type(rule).normalize is not Scorer.normalize
        self.idle = False
        """Whether it passes every node, or scores all alike."""

    def run(self, nodes: Nodes) -> NDArray[Any]:
        try:
            verdict = self.rule.passes(nodes) if self.is_filter else self.rule.score(nodes)
            if type(verdict) is not np.ndarray or verdict.shape != (len(nodes),):
                verdict = np.broadcast_to(verdict, len(nodes))
            if verdict.dtype.kind not in "biuf":
                raise TypeError(
                    f"expected a number or truth value for each node, got {verdict[:1]}"
                )
            checked: NDArray[Any] = verdict.astype(bool, copy=False) if self.is_filter else verdict
            return checked
        except Exception as error:
            raise blame(self.plugin, self.rule, error)  # noqa: B904

    def normalize(self, scores: Scores) -> Scores:
        try:
            rescaled: Scores = self.rule.normalize(scores)
            if np.shape(rescaled) != scores.shape or rescaled.dtype.kind not in "biuf":
                raise TypeError(f"expected a number for each score, got {rescaled!r:.60}")
            return rescaled
        except Exception as error:
            raise blame(self.plugin, self.rule, error)  # noqa: B904

    def on_descriptions(self, books: Books) -> NDArray[Any]:
        verdict: NDArray[Any] = books.table.derived(self, lambda: self.run(Nodes(books)))
        return verdict

    def treats_all_alike(self, books: Books) -> bool:
        verdict = self.on_descriptions(books)
        return bool(np.all(verdict if self.is_filter else verdict == verdict[:1]))


Checks = tuple[Check, ...]


@attrs.frozen(eq=False)
class Core:
    """The part of a shape whose verdict on a node depends on that node alone."""

    demand: Units
    nominal: tuple[int, int]
    fixed_filters: Checks
    load_filters: Checks
    scorers: Checks

    def allowed(self, books: Books) -> Mask | None:
        """The nodes whose descriptions pass. None if all do."""
        return allowed_by(self.fixed_filters, books)

    def has_nodes(self, books: Books) -> bool:
        """False if every node's description rules it out, so that no freed room can help."""
        allowed = allowed_by(self.fixed_filters, books)
        return allowed is None or bool(np.count_nonzero(allowed))


def allowed_by(filters: Checks, books: Books) -> Mask | None:
    if not filters:
        return None
    allowed: Mask = books.table.derived(
        filters, lambda: np.logical_and.reduce([check.on_descriptions(books) for check in filters])
    )
    return allowed


@attrs.frozen(eq=False)
class Shape:
    """The rules outside the `core` look beyond one node, so they run for each task."""

    checks: Checks
    core: Core
    cross_node_filters: Checks
    normalized_scorers: Checks
    reads_anything: bool

    @property
    def is_plain(self) -> bool:
        """Whether other tasks matter to its fit only through the resources that they hold."""
        return not (self.core.load_filters or self.cross_node_filters)


class _Watched:
    """Stands in for a TaskInfo, and notes which fields a plugin reads."""

    __slots__ = ("__weakref__", "_info", "_read")

    def __init__(self, info: TaskInfo, read: set[str]):
        self._info = info
        self._read = read

    def __getattr__(self, name: str) -> Any:
        self._read.update(_FIELDS)  # a method or property may read any
        return getattr(self._info, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return TaskInfo

    def __hash__(self) -> int:
        return cast(int, self.__getattr__("__hash__")())

    def __eq__(self, other: object) -> bool:
        return cast(bool, self.__getattr__("__eq__")(getattr(other, "_info", other)))

    def __repr__(self) -> str:
        return cast(str, self.__getattr__("__repr__")())


def _watching(field: str) -> property:
    def read(task: _Watched) -> Any:
        task._read.add(field)
        return getattr(task._info, field)

    return property(read)


for _field in _FIELDS:  # much quicker than `__getattr__`
    setattr(_Watched, _field, _watching(_field))


class Shapes:
    """A shape leaves out the rules that are idle, so all are dropped if other rules come to be."""

    def __init__(self, books: Books, policy: HookTable):
        self._books = books
        self._policy = policy
        self._fields = {"requests"}
        self._key: Callable[[TaskInfo], Hashable] = _key_of(self._fields)
        self._by_task: dict[Hashable, Shape] = {}
        self._last: tuple[Hashable, Shape] | None = None
        self._extended: dict[Hashable, Shape] = {}
        self._checks: dict[Hashable, Check] = {}
        self._shapes: dict[Hashable, Shape] = {}
        self._cores: dict[Hashable, Core] = {}
        self._by_description: list[Check] = []
        self.by_job: dict[Job, Any] = {}
        """What placement has worked out from the shapes of a job's waiting tasks."""

    def still_hold(self) -> bool:
        """Whether a new node table leaves the same rules idle. Very many are not worth asking."""
        checks = self._by_description
        try:
            return len(checks) < _MOST_RECHECKED and all(
                check.idle == check.treats_all_alike(self._books) for check in checks
            )
        except PluginError:
            return False  # perhaps no task has that rule any longer

    def of(self, task: Task) -> Shape:
        """The shape that follows from the task's info alone."""
        key, last = self._key(task.info), self._last
        if last is None or last[0] != key:  # members follow one another, and hashing is slow
            last = self._last = key, self._by_task.get(key) or self._ask(task)
        return last[1]

    def extended(self, shape: Shape, more: Sequence[tuple[str, Rule]]) -> Shape:
        checks = tuple([self._check(plugin, rule) for plugin, rule in more])
        extended = self._extended.get((shape, checks))
        if extended is None:
            extended = self._intern(shape.core.demand, shape.core.nominal, shape.checks + checks)
            remember(self._extended, (shape, checks), extended)
        return extended

    def _ask(self, task: Task) -> Shape:
        known = len(self._fields)
        watched = _Watched(task.info, self._fields)
        try:
            checks = self._checks_for(watched)
        except PluginError as error:
            raise about(error, task)  # noqa: B904
        kept = weakref.ref(watched)
        del watched
        if kept() is not None:  # a rule holds on to the task, and may read anything later
            self._fields |= _FIELDS
        if len(self._fields) > known:
            self._key = _key_of(self._fields)
            self._by_task.clear()
        if cluster_wide := self._books.cluster_wide:
            checks += tuple(
                [self._check("cluster", it) for it in filters_for(task.demand, cluster_wide)]
            )
        shape = self._intern(task.demand, task.nominal, checks)
        return remember(self._by_task, self._key(task.info), shape)

    def _checks_for(self, task: _Watched) -> Checks:
        hooks = (*self._policy.filters, *self._policy.scorers)
        return tuple(
            [self._check(entry.name, rule) for entry, hook in hooks for rule in hook(task)]
        )

    def _check(self, plugin: str, rule: Rule) -> Check:
        try:
            check = self._checks.get((plugin, rule))
        except TypeError as error:
            _expect_rule(plugin, rule)
            raise PluginError(plugin, f"{rule!r:.60} must be frozen and hashable") from error
        if check is None:
            _expect_rule(plugin, rule)
            check = Check(plugin, rule)
            if check.reads is Reads.NODE_DESCRIPTION:
                check.idle = check.treats_all_alike(self._books)
                if len(self._by_description) < _MOST_RECHECKED:
                    self._by_description.append(check)
            remember(self._checks, (plugin, rule), check)
        return check

    def _intern(self, demand: Units, nominal: tuple[int, int], checks: Checks) -> Shape:
        if shape := self._shapes.get((demand, nominal, checks)):
            return shape
        fixed, load, wide, scorers, late = _sorted_out(checks)
        key = (demand, nominal, fixed, load, scorers)
        core = self._cores.get(key) or remember(self._cores, key, Core(*key))
        shape = Shape(checks, core, wide, late, any(it.reads is Reads.ANYTHING for it in checks))
        return remember(self._shapes, (demand, nominal, checks), shape)


def _expect_rule(plugin: str, rule: object) -> None:
    if not isinstance(rule, Filter | Scorer):
        raise PluginError(plugin, f"it gave {rule!r:.60}, which is no Filter or Scorer")


def _key_of(fields: Iterable[str]) -> Callable[[TaskInfo], Hashable]:
    return attrgetter("requests._units", "nominal", *sorted(set(fields) - {"requests", "nominal"}))


def _sorted_out(checks: Checks) -> list[Checks]:
    fixed, load, wide, scorers, late = groups = tuple(list[Check]() for _ in range(5))
    for check in checks:
        local = check.reads <= Reads.NODE_LOAD
        if check.idle:
            continue
        if not check.is_filter:
            (scorers if local and not check.normalizes else late).append(check)
        elif check.reads is Reads.NODE_DESCRIPTION:
            fixed.append(check)
        else:
            (load if local else wide).append(check)
    return [tuple(group) for group in groups]
