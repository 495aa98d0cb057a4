"""Scorers of how full a node would be with the task."""

import functools
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from batchsched.framework import Nodes, Reads, Scorer, Scores
from batchsched.model.resource import CPU, MEMORY

Floats = NDArray[np.float64]


@functools.cache
def _size(resource: str) -> Callable[[Nodes], NDArray[Any]]:
    """To divide by: a node that has none of the resource then gives 0."""
    return lambda nodes: np.where((size := nodes.allocatable(resource)) > 0, size, np.inf)


@functools.cache
def _has(resource: str) -> Callable[[Nodes], NDArray[Any]]:
    return lambda nodes: (nodes.allocatable(resource) > 0).astype(float)


@functools.cache
def _kinds(*resources: str) -> Callable[[Nodes], NDArray[Any]]:
    """How many of the resources each node has, or 1 if none."""
    return lambda nodes: np.maximum(sum(nodes.fixed(_has(name)) for name in resources), 1.0)


def _half_if_cpu_and_memory(nodes: Nodes) -> Floats:
    return nodes.fixed(_has(CPU)) * nodes.fixed(_has(MEMORY)) / 2


@attrs.frozen
class NominalLoad(Scorer):
    """The mean percentage of cpu and memory that is left, or with `most` that is taken."""

    cpu: int
    memory: int
    weight: int
    most: bool = False

    reads = Reads.NODE_LOAD

    def score(self, nodes: Nodes) -> Scores:
        mean = self._percent(nodes, CPU, self.cpu)
        mean += self._percent(nodes, MEMORY, self.memory)
        mean /= nodes.fixed(_kinds(CPU, MEMORY))
        np.floor(mean, out=mean)
        return mean if self.weight == 1 else mean * self.weight

    def _percent(self, nodes: Nodes, resource: str, amount: int) -> Floats:
        allocatable = nodes.allocatable(resource)
        left = (allocatable - nodes.nominal(resource)).astype(float)
        left -= float(amount)
        np.maximum(left, 0.0, out=left)
        part = allocatable - left if self.most else left
        part *= 100.0
        part /= nodes.fixed(_size(resource))
        return np.floor(part, out=part)


@attrs.frozen
class Balanced(Scorer):
    """How much more evenly the node's resources would be used. No change gives 75."""

    requests: tuple[tuple[str, int], ...]
    weight: int

    reads = Reads.NODE_LOAD

    def score(self, nodes: Nodes) -> Scores:
        evenness = self._deviation(nodes, [_fractions(nodes, *it) for it in self.requests])
        np.subtract(1.0, evenness, out=evenness)
        evenness *= 100.0
        np.floor(evenness, out=evenness)
        gain: Floats = evenness[1] - evenness[0]
        gain *= 0.5
        np.floor(gain, out=gain)
        gain += 75.0
        return gain if self.weight == 1 else gain * self.weight

    def _deviation(self, nodes: Nodes, fractions: list[Floats]) -> Floats:
        if len(fractions) == 2:
            gap = np.abs(fractions[0] - fractions[1])
            gap *= nodes.fixed(_half_if_cpu_and_memory)
            return gap
        names = [name for name, _ in self.requests]
        kinds = nodes.fixed(_kinds(*names))
        mean = fractions[0] + fractions[1]
        mean += fractions[2]
        mean /= kinds
        for name, fraction in zip(names, fractions, strict=True):
            fraction -= mean
            fraction *= fraction
            if name in (CPU, MEMORY):  # a node that fits the task has whatever else it asks for
                fraction *= nodes.fixed(_has(name))
        variance = fractions[0] + fractions[1]
        variance += fractions[2]
        variance /= kinds
        return np.sqrt(variance, out=variance)


def _fractions(nodes: Nodes, resource: str, amount: int) -> Floats:
    """Two rows: how much of the resource is used without the task, and with it."""
    fractions = np.empty((2, len(nodes)))
    fractions[:] = nodes.used(resource)
    fractions[1] += float(amount)
    fractions /= nodes.fixed(_size(resource))
    return np.minimum(fractions, 1.0, out=fractions)


@attrs.frozen
class Fullest(Scorer):
    """The weighted mean of how full the node would be; 0 if it would overflow.

    `parts` are the name, the amount requested and the weight of each resource.
    """

    parts: tuple[tuple[str, int, int], ...]
    points: float

    reads = Reads.NODE_LOAD

    def score(self, nodes: Nodes) -> Scores:
        total = fullest = np.zeros(0)
        for position, (name, amount, weight) in enumerate(self.parts):
            fraction = nodes.used(name) + float(amount)
            fraction /= nodes.fixed(_size(name))
            fullest = np.maximum(fullest, fraction) if position else fraction
            weighted = fraction if weight == 1 else fraction * weight
            total = total + weighted if position else weighted
        scale = self.points / sum([weight for _, _, weight in self.parts])
        return np.where(fullest > 1.0, 0.0, total * scale)
