"""Guarantee 11: a gang spans as few domains as room allows, and those that it prefers."""

import itertools
import random

import attrs
import pytest

from batchsched import Config, NodeAffinity, NodeInfo, Resource, TaskAntiAffinity, Topology
from tests.plugins.racks import NAME, WHOLE, gang, racks_of, schedule

SOFT = Topology(required=False)
NETWORK = {"name": NAME, "arguments": {"hypernode.labels": ["rack", "row"]}}
CONFIG = Config(actions="allocate", tiers=[["gang"], ["predicates", "nodeorder", NETWORK]])


def row(name="r", allocatable=WHOLE, **sizes):
    return [
        NodeInfo(f"{rack}-{i}", allocatable, labels={"rack": rack, "row": name})
        for rack, size in sizes.items()
        for i in range(size)
    ]


def racks(*objects):
    return racks_of(schedule(*objects, config=CONFIG)[1].binds)


def constrained(objects, *rules):
    job, *tasks = objects
    return [job, *(attrs.evolve(task, constraints=rules, labels={"job": "w"}) for task in tasks)]


@pytest.mark.parametrize("topology", [SOFT, Topology("row")])
@pytest.mark.parametrize("minimum", [6, 1])
def test_a_gang_spans_the_fewest_racks(topology, minimum):
    job = gang("w", 6, topology=topology, min_available=minimum)

    assert racks(row(a=1, b=2, c=1, d=4), job) == "bd"


def test_the_last_rack_is_the_smallest_that_will_do():
    assert racks(row(a=4, b=4, c=2, d=1), gang("w", 6, topology=SOFT)) == "ac"


def test_the_row_that_needs_fewer_racks_wins():
    assert racks(row("p", a=2, b=2, c=2), row("q", d=4, e=4), gang("w", 6, topology=SOFT)) == "de"


def test_racks_are_measured_by_what_the_filters_let_in():
    apart = constrained(gang("w", 5, topology=SOFT), TaskAntiAffinity({"job": "w"}))

    assert racks(row(a=1, b=1, allocatable=Resource(cpu=64)), row(c=2, d=3), apart) == "cd"


def test_a_launcher_that_fits_one_rack_only_brings_that_rack_in():
    job, launcher, *workers = gang("w", 5, topology=SOFT)
    launcher = attrs.evolve(launcher, requests=Resource(memory=1))
    room = row(a=3, b=3) + row(c=1, allocatable=Resource(cpu=2, memory=1))

    assert racks(room, [job, launcher, *workers]) == "ac"


@pytest.mark.parametrize("seed", range(40))
def test_no_fewer_racks_would_hold_it(seed):
    chance = random.Random(seed)
    sizes = {rack: chance.randint(1, 5) for rack in "abcdef"}
    count = chance.randint(2, sum(sizes.values()))
    most = itertools.accumulate(sorted(sizes.values(), reverse=True))

    spanned = racks(row(**sizes), gang("w", count, topology=SOFT))

    assert len(spanned) == 1 + sum(room < count for room in most)


@pytest.mark.parametrize("rack", "abc")
def test_preferences_decide_between_equal_racks(rack):
    job = constrained(gang("w", 2, topology=SOFT), NodeAffinity({"rack": rack}, weight=10))

    assert racks(row(a=2, b=2, c=2), job) == rack


@pytest.mark.parametrize("rack", "abc")
def test_preferences_decide_which_equal_racks_a_wide_gang_spans(rack):
    job = constrained(gang("w", 4, topology=SOFT), NodeAffinity({"rack": rack}, weight=10))

    assert racks(row(a=2, b=2, c=2), job) == ("ac" if rack == "c" else "ab")
