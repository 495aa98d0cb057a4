"""Nodes and GPUs that fail and are repaired."""

import copy
import math
import random
from collections import deque
from collections.abc import Mapping

import attrs

from batchsched.formats.traces.workload import GPU
from batchsched.model import NodeInfo, Resource
from batchsched.sim.conditions import Conditions
from batchsched.sim.gpus import gpus_of
from batchsched.sim.host import Host

_Part = tuple[str, int | None]
"""A node's name and the index of one of its GPUs, or None for the whole node."""


class Faults:
    """Failures arrive as a Poisson process of their own, so every policy meets the same ones."""

    def __init__(
        self, nodes: Mapping[str, NodeInfo], conditions: Conditions, seed: int, start: float
    ):
        self._nodes = nodes
        self._repair = conditions.repair
        self._random = random.Random(f"faults {seed}")
        names = sorted(nodes)
        self._kinds: list[list[_Part]] = []
        self._rates: list[float] = []
        if conditions.node_mtbf:
            self._kinds.append([(name, None) for name in names])
            self._rates.append(len(names) / conditions.node_mtbf)
        if conditions.gpu_mtbf:
            self._kinds.append([(name, i) for name in names for i in range(gpus_of(nodes[name]))])
            self._rates.append(len(self._kinds[-1]) / conditions.gpu_mtbf)
        self._broken: set[_Part] = set()
        self._repairs: deque[tuple[float, _Part]] = deque()
        self.next_repair = math.inf
        self.next_failure = start + self._interval()

    def fork(self) -> "Faults":
        twin = copy.copy(self)
        twin._random = copy.copy(self._random)
        twin._broken = set(self._broken)
        twin._repairs = deque(self._repairs)
        return twin

    def advance(self, host: Host) -> None:
        while self.next_repair <= host.now:
            _, part = self._repairs.popleft()
            self.next_repair = self._repairs[0][0] if self._repairs else math.inf
            self._broken.remove(part)
            self._report(host, part[0])
        while self.next_failure <= host.now:
            part = self._random.choice(self._random.choices(self._kinds, self._rates)[0])
            # The clock skips a failure only while no job can end, lest the run go on for ever.
            if self.next_failure == host.now and part not in self._broken:
                self._fail(host, part)
            self.next_failure += self._interval()

    def _interval(self) -> float:
        rate = sum(self._rates)
        return self._random.expovariate(rate) if rate else math.inf

    def _fail(self, host: Host, part: _Part) -> None:
        host.kill(self._victims(host, part))
        self._broken.add(part)
        self._repairs.append((host.now + self._repair, part))
        self.next_repair = self._repairs[0][0]
        self._report(host, part[0])

    def _victims(self, host: Host, part: _Part) -> list[str]:
        name, index = part
        holds = host.holds_on(name)
        if index is None:
            return [task.name for task, _ in holds]
        if cards := self._nodes[name].cards:
            lost = cards[index].name
            if sharing := [
                task.name for task, it in holds if any(s.card == lost for s in it.cards)
            ]:
                return sharing
        # GPUs that are only counted have no identity: deal the working ones out in name order.
        position = sum((name, earlier) not in self._broken for earlier in range(index))
        for task, _ in holds:
            position -= task.requests.units.get(GPU, 0)
            if position < 0:
                return [task.name]
        return []

    def _report(self, host: Host, name: str) -> None:
        if (name, None) in self._broken:
            host.cluster.remove(NodeInfo, name)
            return
        node = self._nodes[name]
        lost = {index for index in range(gpus_of(node)) if (name, index) in self._broken}
        units = dict(node.allocatable.units)
        if GPU in units:
            units[GPU] = max(0, units[GPU] - len(lost))
        cards = [
            attrs.evolve(card, healthy=False) if index in lost else card
            for index, card in enumerate(node.cards)
        ]
        host.cluster.apply(attrs.evolve(node, allocatable=Resource.from_units(units), cards=cards))
