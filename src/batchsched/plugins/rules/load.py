"""Scorers of how full a node would be with the task.

They run after nearly every placement, mostly on a handful of nodes. There a numpy call costs twice
as much with a Python number as with an array of no dimensions, so their constants are such arrays.
"""

import functools
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from batchsched.framework import Nodes, Reads, Scorer, Scores
from batchsched.plugins.names import CPU, MEMORY

Floats = NDArray[Any]
Builder = Callable[[Nodes], Floats]


@functools.lru_cache(maxsize=4096)
def _constant(number: float) -> Floats:
    return np.array(float(number))


_ZERO, _HALF, _ONE, _HUNDRED, _UNCHANGED = map(_constant, (0, 0.5, 1, 100, 75))


def _compact(column: Floats) -> Floats:
    """One value will do if all nodes agree."""
    return np.array(column[0]) if len(column) and (column == column[0]).all() else column


@functools.cache
def _capacity(resource: str) -> Builder:
    return lambda nodes: _compact(nodes.allocatable(resource).astype(float))


@functools.cache
def _divisor(resource: str) -> Builder:
    """The capacity, but a node that has none of the resource gives a fraction of 0."""
    return lambda nodes: _compact(np.where((it := nodes.allocatable(resource)) > 0, it, np.inf))


@functools.cache
def _kinds(*resources: str) -> Builder:
    """How many of the resources each node has."""
    return lambda nodes: _compact(np.sum([nodes.allocatable(it) > 0 for it in resources], 0, float))


def _kinds_or_one(nodes: Nodes) -> Floats:
    return np.asarray(np.maximum(nodes.fixed(_kinds(CPU, MEMORY)), 1.0))


def _half_with_both(nodes: Nodes) -> Floats:
    return np.asarray((nodes.fixed(_kinds(CPU, MEMORY)) == 2) * 0.5)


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
        mean /= nodes.fixed(_kinds_or_one)
        np.floor(mean, mean)
        return mean if self.weight == 1 else mean * self.weight

    def _percent(self, nodes: Nodes, resource: str, amount: int) -> Floats:
        capacity = nodes.fixed(_capacity(resource))
        part: Floats = nodes.nominal(resource).astype(float)
        part += _constant(amount)
        np.minimum(part, capacity, out=part)
        if not self.most:
            np.subtract(capacity, part, part)
        part *= _HUNDRED
        part /= nodes.fixed(_divisor(resource))
        np.floor(part, part)
        return part


@attrs.frozen
class Balanced(Scorer):
    """How much more evenly cpu, memory and perhaps a third resource would be used.

    No change gives 75.
    """

    requests: tuple[tuple[str, int], ...]
    weight: int

    reads = Reads.NODE_LOAD

    def score(self, nodes: Nodes) -> Scores:
        size = len(nodes)
        fractions = [_fractions(nodes, name, amount, size) for name, amount in self.requests]
        if len(fractions) == 2:
            deviation = np.abs(fractions[0] - fractions[1])
            deviation *= _twice(nodes.fixed(_half_with_both))
        else:
            deviation = _deviation_of_three(nodes, *fractions)
        evenness = np.subtract(_ONE, deviation, deviation)
        evenness *= _HUNDRED
        np.floor(evenness, evenness)
        gain: Floats = evenness[size:] - evenness[:size]
        gain *= _HALF
        np.floor(gain, gain)
        gain += _UNCHANGED
        return gain if self.weight == 1 else gain * self.weight


def _fractions(nodes: Nodes, resource: str, amount: int, size: int) -> Floats:
    """How much of the resource each node uses without the task, followed by how much with it."""
    used, divisor = nodes.used(resource).astype(float), nodes.fixed(_divisor(resource))
    fractions = np.empty(2 * size)
    np.divide(used, divisor, fractions[:size])
    used += _constant(amount)
    np.divide(used, divisor, fractions[size:])
    np.minimum(fractions, _ONE, out=fractions)
    return fractions


def _twice(column: Floats) -> Floats:
    return np.concatenate([column, column]) if column.ndim else column


def _deviation_of_three(nodes: Nodes, cpu: Floats, memory: Floats, other: Floats) -> Floats:
    """A node that fits the task has the third resource, but may lack cpu or memory."""
    kinds = _twice(nodes.fixed(_kinds(CPU, MEMORY)) + _ONE)
    mean = cpu + memory
    mean += other
    mean /= kinds
    for fraction in (cpu, memory, other):
        fraction -= mean
        fraction *= fraction
    if kinds.ndim or kinds != 3:
        cpu *= _twice(nodes.fixed(_kinds(CPU)))
        memory *= _twice(nodes.fixed(_kinds(MEMORY)))
    cpu += memory
    cpu += other
    cpu /= kinds
    np.sqrt(cpu, cpu)
    return cpu


@attrs.frozen
class Fullest(Scorer):
    """The weighted mean of how full the node would be; 0 if it would overflow.

    `parts` are the name, the amount requested and the weight of each resource.
    """

    parts: tuple[tuple[str, int, int], ...]
    points: float

    reads = Reads.NODE_LOAD

    def score(self, nodes: Nodes) -> Scores:
        total: Floats = _ZERO
        fullest: Floats = _ZERO
        weights = 0
        for name, amount, weight in self.parts:
            fraction = nodes.used(name).astype(float)
            fraction += _constant(amount)
            fraction /= nodes.fixed(_divisor(name))
            weighted = fraction if weight == 1 else fraction * weight
            total = total + weighted if weights else weighted
            fullest = np.maximum(fullest, fraction) if weights else fraction
            weights += weight
        scores: Floats = total * _constant(self.points / weights)
        scores[fullest > _ONE] = 0
        return scores
