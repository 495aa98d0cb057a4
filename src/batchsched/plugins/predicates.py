"""Kubernetes' filters."""

from collections.abc import Iterable, Iterator

import attrs

from batchsched.framework import Filter, Plugin, Session, Task, argument, register_plugin
from batchsched.model import (
    HostPort,
    NodeAffinity,
    TaskAffinity,
    TaskAntiAffinity,
    TaskInfo,
    Toleration,
)
from batchsched.plugins.rules import affinity, description, spread
from batchsched.plugins.rules.ports import PortsFree


@register_plugin("predicates")
@attrs.frozen(kw_only=True)
class Predicates(Plugin):
    """Hold tasks to their constraints, and keep them off cordoned nodes.

    The switches for volumes and claims are accepted, but those checks need a live cluster.
    """

    node_affinity: bool = argument("predicate.NodeAffinityEnable", True)
    taints: bool = argument("predicate.TaintTolerationEnable", True)
    ports: bool = argument("predicate.NodePortsEnable", True)
    task_affinity: bool = argument("predicate.PodAffinityEnable", True)
    spread: bool = argument("predicate.PodTopologySpreadEnable", True)
    volume_limits: bool = argument("predicate.NodeVolumeLimitsEnable", True)
    volume_zone: bool = argument("predicate.VolumeZoneEnable", True)
    volume_binding: bool = argument("predicate.VolumeBindingEnable", True)
    claims: bool = argument("predicate.DynamicResourceAllocationEnable", False)
    cache: bool = argument("predicate.CacheEnable", False)

    def uses(self, hook: str) -> bool:
        return hook != "rules" or self.task_affinity

    def filters(self, task: TaskInfo) -> Iterator[Filter]:
        constraints = task.constraints
        tolerations = tuple(it for it in constraints if isinstance(it, Toleration))
        if not description.tolerated(description.CORDON, tolerations):
            yield description.Schedulable()
        for it in constraints if self.node_affinity else ():
            if isinstance(it, NodeAffinity) and it.weight is None:
                yield description.MatchesNodeAffinity(it)
        if self.taints:
            yield description.Tolerable(tolerations)
        if self.ports and (ports := tuple(it for it in constraints if isinstance(it, HostPort))):
            yield PortsFree(ports)
        if self.task_affinity:
            yield from _affinity_filters(task)
        for level in spread.levels(task, required=True) if self.spread else ():
            yield spread.HasSpreadKey(level.spread.topology_key)
            yield spread.WithinSkew(level)

    def rules(self, session: Session, task: Task) -> Iterable[Filter]:
        terms = affinity.terms_about(session, task, required=True)
        return map(affinity.OthersAntiAffinity, terms) if terms else ()


def _affinity_filters(task: TaskInfo) -> Iterator[Filter]:
    attracting = []
    for it in task.constraints:
        if isinstance(it, TaskAntiAffinity) and it.weight is None:
            yield affinity.RequiredAntiAffinity(affinity.Term.of(it, task.namespace))
        elif isinstance(it, TaskAffinity) and it.weight is None:
            attracting.append(affinity.Term.of(it, task.namespace))
    if attracting:
        yield affinity.RequiredAffinity(tuple(attracting), task.namespace, task.labels)
