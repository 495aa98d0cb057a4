"""Kubernetes' scorers."""

from collections.abc import Iterable, Iterator

import attrs

from batchsched.framework import (
    Plugin,
    Scorer,
    Session,
    Task,
    argument,
    nominal_size,
    register_plugin,
)
from batchsched.model import NodeAffinity, TaskInfo, Toleration
from batchsched.plugins.names import CPU, MEMORY
from batchsched.plugins.rules import affinity, description, load, spread

_GPU = "nvidia.com/gpu"


@register_plugin("nodeorder")
@attrs.frozen(kw_only=True)
class NodeOrder(Plugin):
    """Rank nodes by load and by preferences. Each scorer gives 0 to 100, times its weight."""

    least_requested: int = argument("leastrequested.weight", 1)
    most_requested: int = argument("mostrequested.weight", 0)
    balanced: int = argument("balancedresource.weight", 1)
    node_affinity: int = argument("nodeaffinity.weight", 2)
    taints: int = argument("tainttoleration.weight", 3)
    task_affinity: int = argument("podaffinity.weight", 2)
    spread: int = argument("podtopologyspread.weight", 2)
    images: int = argument("imagelocality.weight", 1)

    def uses(self, hook: str) -> bool:
        return hook != "rules" or bool(self.task_affinity)

    def scorers(self, task: TaskInfo) -> Iterator[Scorer]:
        yield from self._by_load(task)
        constraints = task.constraints
        preferred = tuple(it for it in constraints if isinstance(it, NodeAffinity) and it.weight)
        if self.node_affinity and preferred:
            yield description.PreferredNodes(preferred, self.node_affinity)
        if self.taints:
            tolerations = tuple(it for it in constraints if isinstance(it, Toleration))
            yield description.FewestTaints(tolerations, self.taints)
        if self.spread and (levels := spread.levels(task, required=False)):
            yield spread.EvenSpread(levels, self.spread)
        if self.images and task.images:
            yield description.ImageLocality(tuple(task.images), self.images)

    def rules(self, session: Session, task: Task) -> Iterable[Scorer]:
        others = affinity.terms_about(session, task, required=False)
        if not others and not task.info.constraints:
            return ()
        own = affinity.preferences(task.info.constraints, task.info.namespace)
        return (
            [affinity.PreferredAffinity(own, others, self.task_affinity)] if own or others else ()
        )

    def _by_load(self, task: TaskInfo) -> Iterator[Scorer]:
        requests = task.requests.units
        cpu, memory = nominal_size(task)
        if self.least_requested:
            yield load.NominalLoad(cpu, memory, self.least_requested)
        if self.most_requested:
            yield load.NominalLoad(cpu, memory, self.most_requested, most=True)
        names = (CPU, MEMORY, _GPU) if requests.get(_GPU) else (CPU, MEMORY)
        if self.balanced and any(map(requests.get, names)):
            yield load.Balanced(tuple((it, requests.get(it, 0)) for it in names), self.balanced)
