"""On a large cluster, nodes of equal size and load are scored once. No decision may change."""

import random

import attrs
import numpy as np
import pytest

from batchsched import Cluster, Config, NodeAffinity, NodeInfo, Scheduler, TaskInfo
from batchsched.framework import Filter, Plugin, Reads, Scorer
from tests.core.scenes import GPU, where

NODES = 600


def _every_seventh(nodes):
    return np.arange(len(nodes)) % 7 == 6


READINGS = {
    "amounts": lambda nodes: nodes.releasing("cpu") + nodes.idle(GPU),
    "a label": lambda nodes: nodes.labelled("rack", ["3"]),
    "a field": lambda nodes: nodes.by_field("annotations", len),
    "a fixed column": lambda nodes: nodes.fixed(_every_seventh),
    "the views": lambda nodes: nodes.each(lambda node: node.name.endswith("9")),
}


@attrs.frozen
class Reading(Scorer):
    what: str
    shown: list = attrs.field(eq=False)

    reads = Reads.NODE_LOAD

    def score(self, nodes):
        self.shown.append(len(nodes))
        return 50 * READINGS[self.what](nodes)


@attrs.frozen
class Anywhere(Filter):
    """A filter on load has every node judged by itself."""

    reads = Reads.NODE_LOAD

    def passes(self, nodes):
        return np.ones(len(nodes), dtype=bool)


@attrs.frozen
class Preferring(Plugin):
    rule: Reading
    singly: bool

    def scorers(self, task):
        return [self.rule]

    def filters(self, task):
        return [Anywhere()] * self.singly


def objects():
    pick = random.Random(0).choice
    for i in range(NODES):
        size = {"cpu": pick([8, 16]), "memory": "32Gi", GPU: pick([0, 2])}
        notes = {"note": ""} if i % 11 == 10 else {}
        yield NodeInfo(f"n{i:03}", size, labels={"rack": pick("1234")}, annotations=notes)
        phase = pick(["active", "active", "terminating"])
        yield TaskInfo(f"r{i}", {"cpu": pick([1, 8])}, node=f"n{i:03}", phase=phase)
    for i in range(90):
        requests = {"cpu": pick([1, 3, 9, 16]), "memory": 2**30 + i, GPU: pick([0, 1])}
        yield TaskInfo(f"t{i}", requests, constraints=pick([[], [NodeAffinity({"rack": "2"})]]))


def decide(what, *, singly):
    rule = Reading(what, [])
    config = Config().with_plugin(Preferring(rule, singly))
    result = Scheduler(Cluster(objects()), config).run_cycle(now=0)
    return (where(result.binds), where(result.pipelined)), sum(rule.shown)


@pytest.mark.parametrize("what", READINGS)
def test_the_same_nodes_are_chosen_by_a_scorer_that_reads(what):
    decisions, shown = decide(what, singly=False)
    expected, shown_singly = decide(what, singly=True)

    assert decisions == expected
    assert all(decisions)
    assert (shown < 0.7 * shown_singly) == (what == "amounts")
