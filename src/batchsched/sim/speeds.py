"""How fast a job runs where it is."""

from collections.abc import Iterable, Mapping, Sequence

import attrs

from batchsched import Cluster, Scheduler
from batchsched.formats.traces import Submission
from batchsched.formats.traces.workload import GPU_MODEL
from batchsched.model import CardShare, HyperNodeInfo, Info, NodeInfo
from batchsched.model.checked import Checked
from batchsched.model.frozen import EMPTY
from batchsched.plugins.topology.network import Network


@attrs.frozen(kw_only=True)
class Placement:
    """Where a job runs now. `Conditions.speed` is called with it, whenever it changes.

    Attributes:
        nodes: The node of each task that is placed. An elastic job may not have them all.
        gpu_models: The models of the GPUs that it holds, where cards or nodes name them.
        distance: 0 on one node; else the lowest tier of a HyperNode that holds all its nodes, or
            one above the highest tier if none does.
        sharers: The most tasks of other jobs on any one of its cards.
    """

    job: Submission
    nodes: Sequence[NodeInfo]
    gpu_models: frozenset[str] = frozenset()
    distance: int = 0
    sharers: int = 0


@attrs.frozen(repr=False, kw_only=True)
class Speeds(Checked):
    """A simple `Conditions.speed`: the product of four factors, each 1 in the best case.

    Attributes:
        gpu_models: The speed on each model, or 1 if it is not listed. The slowest sets the pace.
        distance: The factor for each step of `Placement.distance`.
        sharing: The factor for each other task on a card.
        scaling: An elastic job runs at its share of its tasks, to this power.
    """

    gpu_models: Mapping[str, float] = EMPTY
    distance: float = 1
    sharing: float = 1
    scaling: float = 1

    def _validate(self) -> None:
        self._at_least(0, "scaling")
        factors = {f"gpu_models[{model}]": speed for model, speed in self.gpu_models.items()}
        for field, factor in (
            factors | {"distance": self.distance, "sharing": self.sharing}
        ).items():
            if factor <= 0:
                raise self._error(field, f"must be above 0, got {factor}")

    def __call__(self, placement: Placement) -> float:
        slowest = min([self.gpu_models.get(name, 1) for name in placement.gpu_models], default=1)
        share = len(placement.nodes) / placement.job.tasks
        hindrance = self.distance**placement.distance * self.sharing**placement.sharers
        return float(slowest * hindrance * share**self.scaling)


def models_held(node: NodeInfo, shares: Sequence[CardShare] = ()) -> set[str]:
    """The models of these cards of a node, or of any of its GPUs."""
    names = {share.card for share in shares}
    models = {card.model for card in node.cards if not names or card.name in names} - {""}
    return models or {node.labels.get(GPU_MODEL, "")} - {""}


class Distances:
    """How far apart nodes are, by the HyperNodes among some objects."""

    def __init__(self, objects: Iterable[Info]):
        layout = [info for info in objects if isinstance(info, NodeInfo | HyperNodeInfo)]
        with Scheduler(Cluster(layout)).session(now=0) as session:
            network, names = Network(session, ()), sorted(session.nodes)
        self._top = network.top
        self._domains: dict[str, set[tuple[int, str]]] = {name: set() for name in names}
        for tier, domain in zip(network.tiers, network.domains, strict=True):
            for row in range(len(names)) if domain.rows is None else domain.rows.tolist():
                self._domains[names[row]].add((tier, domain.name))

    def between(self, nodes: set[str]) -> int:
        if len(nodes) < 2:
            return 0
        common = set.intersection(*[self._domains[name] for name in nodes])
        return min([tier for tier, _ in common], default=self._top)
