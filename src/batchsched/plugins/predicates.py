"""Kubernetes' filters."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import attrs

from batchsched.framework import (
    Filter,
    Nodes,
    Plugin,
    Session,
    Task,
    argument,
    hook,
    register_plugin,
)
from batchsched.model import (
    AssignedDevice,
    AssignedVolume,
    HostPort,
    NodeAffinity,
    TaskAffinity,
    TaskAntiAffinity,
    TaskInfo,
    Toleration,
)
from batchsched.plugins.claims import binding, devices, volumes
from batchsched.plugins.claims.unmet import Unmet
from batchsched.plugins.rules import affinity, description, spread
from batchsched.plugins.rules.ports import PortsFree


@register_plugin("predicates")
@attrs.frozen(kw_only=True)
class Predicates(Plugin):
    """Hold tasks to their constraints and claims, and keep them off cordoned nodes.

    Claims on devices are always served: as in Volcano, `claims` is not read. Nor are the time
    limits, or the weight and shape by which Volcano can score nodes for their storage.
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
    volume_weight: int = argument("volumebinding.weight", 1)
    volume_shape: Sequence[Any] = argument("volumebinding.shape", (), hash=False)
    bind_timeout: int = argument("volumebinding.bindTimeoutSeconds", 600)
    filter_timeout: int = argument("dynamicresources.filterTimeoutSeconds", 10)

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
        if task.device_claims:
            yield from devices.filters(task)
        if task.volume_claims:
            yield from self._volume_filters(task)

    def rules(self, session: Session, task: Task) -> Iterable[Filter]:
        terms = affinity.terms_about(session, task, required=True) if self.task_affinity else ()
        repelling = map(affinity.OthersAntiAffinity, terms) if terms else ()
        if task.info.device_claims:
            return [*repelling, *devices.network_filters(session, task.info)]
        return repelling

    @hook
    def assign_claims(
        self, task: TaskInfo, node: Nodes
    ) -> Sequence[AssignedDevice | AssignedVolume] | None:
        taken = devices.assign(task, node) if task.device_claims else []
        found = binding.assign(task, node) if task.volume_claims and self.volume_binding else []
        return None if taken is None or found is None else (*taken, *found)

    def _volume_filters(self, task: TaskInfo) -> Iterator[Filter]:
        for claim in task.volume_claims:
            if claim.exclusive and claim.shared:
                yield volumes.NotInUse(claim.name)
            if claim.zone and self.volume_zone:
                yield volumes.WithinReach(claim.zone, "the zone of its volume")
            if claim.problem and self.volume_binding:
                yield Unmet(claim.problem)
            for reach in claim.reach if self.volume_binding and not claim.request else ():
                yield volumes.WithinReach(reach, "the reach of its volume")
        if self.volume_binding and (unbound := binding.unbound(task)):
            yield binding.VolumesFound(unbound)
        if self.volume_limits:
            yield from volumes.limit_filters(task)


def _affinity_filters(task: TaskInfo) -> Iterator[Filter]:
    attracted = False
    for term in task.constraints:
        if isinstance(term, TaskAntiAffinity) and term.weight is None:
            yield affinity.RequiredAntiAffinity(affinity.Term.of(term, task.namespace))
        attracted |= isinstance(term, TaskAffinity) and term.weight is None
    if attracted:
        yield affinity.RequiredAffinity.for_task(task)
