"""Fill nodes up, to keep others empty."""

from collections.abc import Iterator, Mapping, Sequence

import attrs

from batchsched.framework import FrozenMap, Plugin, Scorer, argument, register_plugin
from batchsched.model import TaskInfo
from batchsched.plugins.names import CPU, MEMORY
from batchsched.plugins.rules.load import Fullest


@register_plugin("binpack")
@attrs.frozen(kw_only=True)
class Binpack(Plugin):
    """Prefer the node that is fullest with the task. A resource's negative weight counts as 1."""

    weight: int = argument("binpack.weight", 1)
    cpu: int = argument("binpack.cpu", 1)
    memory: int = argument("binpack.memory", 1)
    resources: Sequence[str] = argument("binpack.resources", ())
    weights: Mapping[str, int] = argument("binpack.resources.", FrozenMap())

    def scorers(self, task: TaskInfo) -> Iterator[Scorer]:
        weights = {CPU: self.cpu, MEMORY: self.memory}
        weights |= {name: self.weights.get(name, 1) for name in self.resources}
        requests = task.requests.units
        parts = tuple(
            (name, requests[name], 1 if weight < 0 else weight)
            for name, weight in weights.items()
            if weight and requests.get(name)
        )
        if parts and self.weight:
            yield Fullest(parts, points=100 * self.weight)
