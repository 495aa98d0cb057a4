"""Preempt and reclaim free one coherent domain. In most tests, a task fills a node."""

import random

import attrs
import pytest

from batchsched import BudgetInfo, QueueInfo, Resource, SubgroupPolicy, TaskInfo, Topology
from tests.plugins.racks import WHOLE, busy, config, gang, hall, racks_of, schedule

PREEMPT = config(actions="enqueue, allocate, preempt")
RECLAIM = config(actions="enqueue, allocate, reclaim")
MANY = "abcdefghijklmnopqrst"
RACK, ROW = Topology("rack"), Topology("row")


def filled(racks, priorities=(), size=2, **fields):
    """Racks whose every node runs one task, of priority 1 unless it is given."""
    nodes = [f"{rack}-{i}" for rack in racks for i in range(size)]
    priorities = dict(priorities)
    return [t for it in nodes for t in busy(it, priority=priorities.get(it, 1), **fields)]


def urgent(size, topology=RACK, **fields):
    return gang("w", size, topology=topology, priority=100, **fields)


@pytest.mark.parametrize("action", ["preempt", "gangpreempt"])
def test_the_rack_with_the_cheapest_victims_is_freed(action):
    """The two cheapest victims are in different racks."""
    load = filled("abcd", {"a-0": -5, "b-0": -5, "c-0": 0, "c-1": 0})

    scheduler, result = schedule(
        hall(), load, urgent(2), config=config(actions=f"allocate, {action}")
    )

    assert sorted(it.task for it in result.evictions) == ["on-c-0", "on-c-1"]
    for eviction in result.evictions:
        scheduler.cluster.remove(TaskInfo, eviction.task)
    assert racks_of(scheduler.run_cycle(now=1).binds) == "c"


def test_fewer_victims_beat_more_and_younger_beat_older():
    load = filled("abd", started=-50) + busy("c-0", priority=1, started=-90)
    assert racks_of(schedule(hall(), load, urgent(2), config=PREEMPT)[1].evictions) == "c"

    load = filled(MANY.replace("q", ""), started=-50) + filled("q", started=-1)
    assert racks_of(schedule(hall(MANY), load, urgent(2), config=PREEMPT)[1].evictions) == "q"


def test_nobody_is_evicted_if_no_one_domain_can_be_freed():
    load = filled("abcd", {f"{rack}-0": 200 for rack in "abcd"})

    _, result = schedule(hall(), load, urgent(2), config=PREEMPT)

    assert not result.evictions
    assert not result.pipelined


def test_the_lowest_workable_tier_wins_at_any_cost():
    load = filled("abcd", {"a-0": 200, "b-0": 200, "c-0": 200, "d-0": 50, "d-1": 50})

    _, result = schedule(hall(), load, urgent(2, ROW), config=PREEMPT)

    assert racks_of(result.evictions) == "d"


def test_a_partly_running_gang_evicts_only_in_its_own_rack():
    load = filled("abd") + busy("c-1", priority=50)

    _, result = schedule(hall(), load, urgent(2, on=["c-0"]), config=PREEMPT)

    assert [it.task for it in result.evictions] == ["on-c-1"]


@pytest.mark.parametrize("size", [1, 2])
def test_the_one_unprotected_rack_is_found_behind_many_that_look_cheaper(size):
    load = filled(MANY[:-1], critical=True) + filled("t", {"t-0": 50, "t-1": 50})

    _, result = schedule(hall(MANY), load, urgent(size), config=PREEMPT)

    assert (len(result.evictions), racks_of(result.evictions)) == (size, "t")


def test_a_budget_that_suffices_nowhere_evicts_nobody():
    load = filled(MANY, labels={"app": "web"})
    budget = BudgetInfo("web", selector={"app": "web"}, allowed=1)

    assert not schedule(hall(MANY), load, [budget], urgent(2), config=PREEMPT)[1].evictions


def test_reclaim_frees_a_rack_of_the_queue_that_is_over_its_share():
    queues = [QueueInfo("greedy"), QueueInfo("modest"), QueueInfo("owner")]
    load = filled("a", queue="modest") + filled("cd", {"c-0": 9}, queue="greedy")
    load += busy("b-0", queue="greedy") + busy("b-1", queue="greedy", preemptable=False)
    job = gang("w", 2, topology=RACK, queue="owner")

    _, result = schedule(hall(), queues, load, job, config=RECLAIM)

    assert (len(result.evictions), racks_of(result.evictions)) == (2, "d")


def test_subgroups_each_get_a_rack_of_one_row():
    pairs = SubgroupPolicy("pair", keys=["pair"], size=2, min_subgroups=2, topology=RACK)
    job, *tasks = urgent(4, ROW, subgroups=[pairs])
    tasks = [attrs.evolve(task, labels={"pair": str(i % 2)}) for i, task in enumerate(tasks)]

    _, result = schedule(hall(), filled("abcd", {"b-1": 200}), [job, *tasks], config=PREEMPT)

    rack = {it.task: it.node[0] for it in result.pipelined}
    assert racks_of(result.evictions) == "cd"
    assert rack["w-0"] == rack["w-2"] != rack["w-1"] == rack["w-3"]


def test_a_nominated_gang_moves_to_a_rack_that_frees_up_sooner():
    load = filled("abcd", {"a-0": 0, "a-1": 0})
    scheduler, result = schedule(hall(), load, urgent(2), config=PREEMPT)
    assert racks_of(result.pipelined) == "a"

    scheduler.cluster.remove(TaskInfo, "on-d-0")
    assert racks_of(scheduler.run_cycle(now=1).pipelined) == "a"
    scheduler.cluster.remove(TaskInfo, "on-d-1")
    assert racks_of(scheduler.run_cycle(now=2).binds) == "d"


@pytest.mark.parametrize("seed", range(60))
def test_the_highest_victim_priority_is_the_least_that_any_rack_needs(seed):
    draw = random.Random(seed)
    load = [
        TaskInfo(
            f"{rack}-{i}-{k}",
            Resource(cpu=draw.randint(1, 2)),
            node=f"{rack}-{i}",
            priority=priority,
        )
        for rack in MANY
        for i in range(3)
        for k, priority in enumerate(draw.choices(range(150), k=3))
    ]
    size, cpu = draw.randint(1, 4), draw.randint(3, 6)

    def holds(rack, level):
        kept = [task for task in load if task.priority > level]
        used = [sum(t.requests["cpu"] for t in kept if t.node == f"{rack}-{i}") for i in range(3)]
        return sum((6 - amount) // cpu for amount in used) >= size

    levels = range(-1, 100)
    least = next((it for it in levels if any(holds(rack, it) for rack in MANY)), None)
    job = gang("w", size, Resource(cpu=cpu), topology=RACK, priority=100)

    scheduler, result = schedule(hall(MANY, 3, WHOLE * 3), load, job, config=PREEMPT)

    placed = [*result.binds, *result.pipelined]
    assert (len(placed), len(racks_of(placed))) == ((0, 0) if least is None else (size, 1))
    priorities = [scheduler.cluster.tasks[it.task].info.priority for it in result.evictions]
    assert max(priorities, default=-1) == (-1 if least is None else least)


def test_a_gang_that_moves_takes_its_nominees_and_no_stand_ins():
    """Guarantee 8: a smaller member that fits now does not end the nomination of another."""
    half = Resource(cpu=1)
    job, nominee = gang("w", 1, topology=Topology(required=False))
    tasks = [attrs.evolve(nominee, nominated_node="a-0"), TaskInfo("w-1", half, job="w")]
    load = [TaskInfo("leaving", half, node="a-0", phase="terminating")]

    _, result = schedule(hall("a", size=1), load, [job, *tasks])

    assert not result.binds
    assert [(it.task, it.node) for it in result.pipelined] == [("w-0", "a-0")]
