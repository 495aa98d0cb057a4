"""Queues keep to their own groups of nodes."""

import json
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

import attrs
import numpy as np

from batchsched.errors import InputError
from batchsched.framework import (
    BoundedFilter,
    Column,
    Filter,
    FrozenMap,
    Mask,
    Nodes,
    Plugin,
    Queue,
    Reads,
    Scorer,
    Scores,
    Session,
    Tally,
    Task,
    argument,
    conform,
    format_units,
    hook,
    register_plugin,
)
from batchsched.model import NodeGroups, Resource
from batchsched.plugins.names import SLOTS

_GROUP = "volcano.sh/nodegroup-name"
_LIMITS = "volcano.sh/nodegroup-resource-limits"


@attrs.frozen(cache_hash=True)
class InGroups(Filter):
    """None among the `groups` stands for the nodes that are in none."""

    groups: frozenset[str | None]
    reason: str

    reads = Reads.NODE_DESCRIPTION

    def passes(self, nodes: Nodes) -> Mask:
        return nodes.labelled(_GROUP, self.groups)


@attrs.frozen(cache_hash=True)
class GroupPoints(Scorer):
    points: Mapping[str | None, float]

    reads = Reads.NODE_DESCRIPTION

    def score(self, nodes: Nodes) -> Scores:
        return nodes.by_label(_GROUP, lambda group: self.points.get(group, 0.0))


@attrs.frozen
class HeldByQueue(Tally):
    def amounts(self, task: Task) -> Iterable[tuple[Hashable, int]]:
        job = task.job
        return [((job.info.queue, name), n) for name, n in task.demand.items()] if job else ()


@attrs.frozen
class WithinGroupLimit(BoundedFilter):
    queue: str
    group: str
    resource: str
    limit: int
    amount: int

    reads = Reads.ALL_NODES
    order_matters = False

    def passes(self, nodes: Nodes) -> Mask:
        fits = nodes.domain_sum(self._held(nodes), _GROUP) <= min(self.limit - self.amount, 2**62)
        return np.logical_or(fits, ~nodes.labelled(_GROUP, [self.group]))

    def traits(self, nodes: Nodes) -> Sequence[Mask]:
        return [nodes.labelled(_GROUP, [self.group])]

    def most_in_all(
        self, nodes: Nodes, task: object, fellows: object, slots: Column, evicting: bool
    ) -> int:
        inside = nodes.labelled(_GROUP, [self.group])
        held = 0 if evicting else sum(self._held(nodes)[inside].tolist())
        return int(slots[~inside].sum()) + max(self.limit - held, 0) // self.amount

    def _held(self, nodes: Nodes) -> Column:
        return nodes.tally(HeldByQueue(), (self.queue, self.resource), terminating=False)

    @property
    def reason(self) -> str:
        limit = f"{self.resource} {format_units(self.resource, self.limit)}"
        return f"in node group {self.group}, where queue {self.queue!r} is limited to {limit}"


@attrs.frozen
class _Terms:
    rules: Sequence[Filter | Scorer]
    limits: Sequence[tuple[str, str, int]] = ()


@register_plugin("nodegroup")
@attrs.frozen(kw_only=True)
class NodeGroupAffinity(Plugin):
    """Hold each queue to its `QueueInfo.node_groups`, and to its limit within each group.

    Without `strict`, a queue that lists no group may use the nodes that are in none.
    """

    strict: bool = argument("strict", True)
    preferred_order: bool = argument("enablePreferredOrder", False)
    hierarchy: bool = argument("enableHierarchy", False)

    @hook
    def enforces(self) -> tuple[str, ...]:
        return ("node_groups",)

    def rules(self, session: Session, task: Task) -> Iterator[Filter | Scorer]:
        if task.job is not None:
            queue = task.job.queue
            terms = session.derived((self, queue), lambda: self._terms(queue))
            yield from terms.rules
            for group, resource, limit in terms.limits:
                if amount := task.demand.get(resource):
                    yield WithinGroupLimit(queue.name, group, resource, limit, amount)

    def _terms(self, queue: Queue) -> _Terms:
        try:
            limits = _limits(queue)
        except InputError as error:
            return _shut_out(f"queue {queue.name!r} has a malformed {_LIMITS}: {error}")
        heirs = [queue, *queue.ancestors] if self.hierarchy else [queue]
        groups = next((it.info.node_groups for it in heirs if it.info.node_groups), None)
        if groups is None and self.hierarchy and queue.fault:
            return _shut_out(queue.fault)
        if groups is None or groups == NodeGroups():
            if self.strict:
                return _shut_out(f"queue {queue.name!r} lists no node group")
            reason = "in a node group, while its queue lists none"
            return _Terms([InGroups(frozenset([None]), reason)])
        allowed = {*groups.required, *groups.preferred}.difference(groups.forbidden)
        allowed.update(groups.avoided)
        reason = f"outside its queue's node groups ({', '.join(sorted(allowed)) or 'none'})"
        rules = (InGroups(frozenset(allowed), reason), GroupPoints(self._points(groups)))
        return _Terms(rules, [it for it in limits if it[0] in allowed])

    def _points(self, groups: NodeGroups) -> Mapping[str | None, float]:
        points: dict[str | None, float] = dict.fromkeys(groups.required, 100.0)
        count = len(groups.preferred)
        for group in dict.fromkeys(groups.preferred):
            rank = groups.preferred.index(group) if self.preferred_order else 0
            points[group] = points.get(group, 0) + 50 * (count - rank) / count
        points.update(dict.fromkeys(groups.avoided, -1.0))
        return FrozenMap(points)


def _shut_out(why: str) -> _Terms:
    return _Terms([InGroups(frozenset(), f"closed to it, as {why}")])


def _limits(queue: Queue) -> list[tuple[str, str, int]]:
    try:
        written = json.loads(queue.info.annotations.get(_LIMITS, "").strip() or "{}")
    except (ValueError, RecursionError):
        raise InputError('expected JSON such as {"group": {"cpu": "8"}}') from None
    limits = []
    for group, amounts in sorted(conform(written, Mapping[str, Resource]).items()):
        for resource, limit in sorted(amounts.units.items()):
            if limit < 0:
                raise InputError(f"{resource} must not be negative", field=group)
            if resource != SLOTS:
                limits.append((group, resource, limit))
    return limits
