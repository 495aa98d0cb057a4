"""Tasks share cards, and each bind names the cards that it takes."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from batchsched.errors import ConfigError, ConfigWarning
from batchsched.framework import (
    Filter,
    Nodes,
    Plugin,
    Scorer,
    Session,
    Task,
    argument,
    register_plugin,
    suggestion,
)
from batchsched.model import CardShare, TaskInfo
from batchsched.plugins.cards.rules import (
    CardDemand,
    CardsFit,
    FullestCards,
    HasCards,
    Order,
    WholeCardsFree,
)
from batchsched.plugins.cards.table import GPU

_POLICIES: dict[str, Order] = {"binpack": "binpack", "spread": "spread"}


@register_plugin("deviceshare")
@attrs.frozen(kw_only=True)
class DeviceShare(Plugin):
    """Serve `TaskInfo.card_requests` from `NodeInfo.cards`, card by card.

    Volcano's three switches are not needed; they only select its order among cards. On a node that
    lists both cards and `whole_resource`, those are the same devices.
    """

    sharing: bool = argument("deviceshare.GPUSharingEnable", False)
    number: bool = argument("deviceshare.GPUNumberEnable", False)
    vgpu: bool = argument("deviceshare.VGPUEnable", False)
    policy: str = argument("deviceshare.SchedulePolicy", "")
    weight: int = argument("deviceshare.ScheduleWeight", 0)
    whole_resource: str = argument("deviceshare.WholeResource", GPU)
    node_lock: bool = argument("deviceshare.NodeLockEnable", False)
    geometries: str = argument("deviceshare.KnownGeometriesCMName", "")
    geometries_namespace: str = argument("deviceshare.KnownGeometriesCMNamespace", "")
    ascend_mind_cluster: bool = argument("deviceshare.AscendMindClusterVNPUEnable", False)
    ascend_hami: bool = argument("deviceshare.AscendHAMiVNPUEnable", False)
    exclusive_rules: Sequence[Any] = argument("deviceshare.GPUExclusiveRules", (), hash=False)

    def __attrs_post_init__(self) -> None:
        if self.sharing + self.number + self.vgpu > 1:
            raise ConfigError("switch on only one of GPUSharingEnable, GPUNumberEnable, VGPUEnable")
        if self.policy and self.policy not in _POLICIES:
            problem = f"unknown policy {self.policy!r:.60}{suggestion(self.policy, _POLICIES)}"
            raise ConfigError(problem, field="deviceshare.SchedulePolicy")
        ignored = {
            "NodeLockEnable writes to a live cluster's nodes": self.node_lock,
            "KnownGeometriesCM* name a ConfigMap of MIG geometries and renamed resources": (
                self.geometries or self.geometries_namespace
            ),
            "Ascend NPUs need their vendor's configuration, and count as plain resources": (
                self.ascend_mind_cluster or self.ascend_hami
            ),
            "GPUExclusiveRules is not supported": self.exclusive_rules,
        }
        for doubt in filter(ignored.get, ignored):
            warnings.warn(f"deviceshare: {doubt}; it is ignored", ConfigWarning, stacklevel=3)

    def filters(self, task: TaskInfo) -> Iterator[Filter]:
        if task.card_requests:
            demand = self._demand(task)
            for request, choice in demand.requests:
                yield HasCards(request, choice)
            yield CardsFit(demand)

    def scorers(self, task: TaskInfo) -> Iterator[Scorer]:
        if task.card_requests and self.weight and self._order() == "binpack":
            yield FullestCards(self._demand(task), self.weight)

    def rules(self, session: Session, task: Task) -> Sequence[Filter]:
        count = task.demand.get(self.whole_resource)
        if count and session.derived(self, lambda: self._counted_twice(session)):
            return [WholeCardsFree(self.whole_resource, count)]
        return ()

    def assign_cards(self, task: TaskInfo, node: Nodes) -> Sequence[CardShare] | None:
        return self._demand(task).shares(node)

    def _counted_twice(self, session: Session) -> bool:
        infos = (node.info for node in session.nodes.values())
        return any(info.cards and info.allocatable.units.get(self.whole_resource) for info in infos)

    def _order(self) -> Order:
        if self.sharing or self.number:
            return "first"
        return _POLICIES.get(self.policy, "last" if self.vgpu else "first")

    def _demand(self, task: TaskInfo) -> CardDemand:
        return CardDemand.of(task, self._order(), self.whole_resource)
