"""Guarantee 6: a queue's guarantee is kept from all others together, and lifts no capability."""

import random
from fractions import Fraction

import pytest

from batchsched import Resource
from batchsched.plugins.shares import water_fill
from tests.plugins.tenants import (
    RECLAIMING,
    apply,
    job,
    node,
    per_job,
    queue,
    scheduler_for,
    settle,
)

TREE = {"name": "capacity", "enableHierarchy": True}
ALL = pytest.mark.parametrize("plugin", ["proportion", "capacity", TREE], ids=str)


@ALL
def test_two_borrowers_together_leave_a_guarantee_free(plugin):
    """volcano#4995"""
    queues = queue("one") + queue("two") + queue("idle", guarantee=3)
    work = job("held", "one", 7, on="n") + job("greedy", "two", 5)
    scheduler = scheduler_for([plugin], node("n", 12), queues, work)
    assert per_job(scheduler.run_cycle(now=0).binds) == {"greedy": 2}
    assert "guarantees, where their loans count too: cpu 9" in scheduler.reasons()["greedy-4"]

    apply(scheduler, job("owner", "idle", 3))
    assert per_job(scheduler.run_cycle(now=1).binds) == {"owner": 3}


@ALL
def test_a_capability_caps_a_guarantee_and_what_it_keeps_from_others(plugin):
    """volcano#2166"""
    queues = queue("capped", guarantee=6, capability=2) + queue("other")
    work = job("a", "capped", 6) + job("b", "other", 9)
    scheduler = scheduler_for([plugin], node("n", 10), queues, work)
    assert per_job(scheduler.run_cycle(now=0).binds) == {"a": 2, "b": 8}


@ALL
def test_a_queue_reclaims_a_loan_and_not_the_idle_guarantee(plugin):
    queues = queue("one", deserved=4) + queue("two", deserved=4) + queue("idle", guarantee=4)
    work = job("held", "one", 8, on="n") + job("late", "two", 4, min_available=4)
    scheduler = scheduler_for([plugin], node("n", 12), queues, work, actions=RECLAIMING)
    assert settle(scheduler) == {"held": 4}
    assert scheduler.cluster.nodes["n"].idle == Resource(cpu=4)


@pytest.mark.parametrize(("home", "bound"), [("dept", 2), ("elsewhere", 15)])
def test_a_guarantee_deep_in_a_tree_is_kept_in_its_parent_and_in_the_cluster(home, bound):
    queues = queue("dept", capability=10) + queue("elsewhere") + queue("two", parent=home)
    queues += queue("one", parent="dept") + queue("idle", parent="dept", guarantee=3)
    work = job("held", "one", 5, on="n") + job("greedy", "two", 20)
    scheduler = scheduler_for([TREE], node("n", 23), queues, work)
    assert per_job(scheduler.run_cycle(now=0).binds) == {"greedy": bound}


def test_weighted_shares_add_up_to_the_cluster_beside_a_large_guarantee():
    queues = queue("a", guarantee=60) + queue("b") + queue("c")
    work = [info for name in "abc" for info in job(name, name, 18, size=5)]
    scheduler = scheduler_for(["proportion"], node("n", 90), queues, work)
    assert per_job(scheduler.run_cycle(now=0).binds) == {"a": 12, "b": 3, "c": 3}


def test_water_filling_gives_out_all_that_is_wanted_and_no_more_than_there_is():
    dice = random.Random(0)
    for _ in range(2000):
        bounds = [sorted((dice.choice([0, dice.randrange(9)]), dice.randrange(12))) for _ in "abcd"]
        claims, total = [(dice.randint(1, 4), *pair) for pair in bounds], dice.randrange(30)
        parts = [Fraction(*part) for part in water_fill(total, claims)]
        assert all(least <= part <= most for part, (least, most) in zip(parts, bounds, strict=True))
        least, most = map(sum, zip(*bounds, strict=True))
        assert sum(parts) == max(least, min(total, most))
