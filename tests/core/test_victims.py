"""Guarantees 4, 6 and 7, case by case: who may be evicted, and who goes first."""

import attrs
import pytest

from batchsched import (
    BudgetInfo,
    Config,
    HostPort,
    JobInfo,
    JobPhase,
    NodeAffinity,
    NodeInfo,
    QueueInfo,
    Resource,
    TaskAntiAffinity,
    TaskInfo,
)
from tests.core.scenes import GPU, OUT_OF_REACH, PREEMPTIVE, gang, node, scene, task, where

HIGH = task("high", 2, priority=9)
DB = {"app": "db"}


def evicted(*objects, config=PREEMPTIVE):
    return set(where(scene(*objects, config=config)[1].run_cycle(now=10).evictions))


def test_nobody_is_evicted_for_part_of_a_gang():
    residents = [task("low", node="n1"), task("top", node="n2", priority=99)]

    assert not evicted(node("n1", 1), node("n2", 1), residents, gang("g", 2, priority=9))


def test_a_task_that_may_not_preempt_evicts_nobody():
    polite = attrs.evolve(HIGH, may_preempt=False)

    assert not evicted(node("n1", 2), task("low", 2, node="n1"), polite)


@pytest.mark.parametrize(
    ("constraints", "queue"),
    [
        ([HostPort(80)], QueueInfo("default")),
        ([TaskAntiAffinity(DB)], QueueInfo("default")),
        ([], QueueInfo("default", capability=Resource({GPU: 3}))),
    ],
    ids=["port", "anti-affinity", "quota"],
)
def test_a_victim_may_free_something_other_than_room(constraints, queue):
    culprit = task("culprit", 2, node="n1", priority=1, labels=DB, constraints=constraints)
    bystander = TaskInfo("bystander", Resource(cpu=1), node="n1")
    high = attrs.evolve(HIGH, constraints=constraints)

    assert evicted(queue, node("n1", 8), culprit, bystander, high) == {"culprit"}


def pair(name, on, **fields):
    return [task(f"{name}-{i}", node=on, **fields) for i in range(2)]


@pytest.mark.parametrize(
    ("dear", "cheap"),
    [
        ([task("dear", 2, node="n1", priority=2)], pair("cheap", "n2", priority=1)),
        ([task("dear", 2, node="n1")], gang("cheap", 2, on=["n2"] * 2, min_available=0)),
        (gang("dear", 2, on=["n1"] * 2), [task("cheap", 2, node="n2")]),
        ([task("dear", 2, node="n1", started=1)], [task("cheap", 2, node="n2", started=2)]),
    ],
    ids=["priority", "jobs broken", "task count", "youth"],
)
def test_the_cheapest_victims_go_whichever_node_they_are_on(dear, cheap):
    expected = {it.name for it in cheap if isinstance(it, TaskInfo)}

    assert evicted(node("n1", 2), node("n2", 2), dear, cheap, HIGH) == expected


def test_the_lowest_priority_is_found_among_many_nodes():
    """Most nodes look cheap at first sight, as a budget protects their lowest tasks."""
    nodes = [node(f"n{i}", 4) for i in range(60)]
    decoys = [task(f"decoy-{i}", 2, node=f"n{i}", labels=DB) for i in range(60)]
    others = [task(f"t{i}", 2, node=f"n{i}", priority=2 if i == 47 else 3) for i in range(60)]

    assert evicted(nodes, decoys, others, BudgetInfo("b", selector=DB, allowed=0), HIGH) == {"t47"}


def test_many_preemptors_each_take_the_cheapest_victim_that_is_left():
    nodes = [node(f"n{i}", 2) for i in range(90)]
    residents = [task(f"t{i * 7 % 90}", 2, node=f"n{i}", priority=i * 7 % 90) for i in range(90)]
    waiting = [*gang("g", 70, 2, priority=99), *(task(f"s{i}", 2, priority=98) for i in range(5))]

    assert evicted(nodes, residents, waiting) == {f"t{i}" for i in range(75)}


def on(name):
    return NodeAffinity({"metadata.name": name})


def test_room_left_over_by_one_preemptor_makes_a_node_cheaper_for_the_next():
    victims = evicted(
        [node("n1", 2), node("n2", 4), node("n3", 2), OUT_OF_REACH],
        [task("first", 2, node="n1"), task("dear", 2, node="n3", priority=3)],
        [task("big", 3, node="n2", priority=5), task("small", node="n2")],
        [task("a", 2, priority=9), task("b", 2, priority=9, constraints=[on("n2")])],
        task("c", 2, priority=9),
    )

    assert victims == {"first", "big", "small"}


def test_a_budget_that_a_failed_gang_gave_back_serves_a_later_task():
    """Meanwhile `b` takes the port on n1, so `c` needs the victim that the gang was refused."""
    port = [HostPort(80)]
    victims = evicted(
        [node("n1", 2), node("n2", 2), OUT_OF_REACH, BudgetInfo("b", selector=DB, allowed=1)],
        [task(f"low-{i}", 2, node=f"n{i}", priority=i, labels=DB) for i in (1, 2)],
        JobInfo("a", min_available=2, priority=9),
        [task(f"a-{i}", 2, job="a", constraints=port) for i in range(2)],
        TaskInfo("b", Resource(cpu=1), priority=9, constraints=[*port, on("n1")]),
        task("c", 2, priority=9, constraints=port),
        config=PREEMPTIVE.with_actions("preempt"),
    )

    assert victims == {"low-2"}


def test_task_priority_ranks_only_within_a_job():
    low = [JobInfo("low"), task("low-0", 2, job="low", node="n1", priority=99)]
    assert evicted(node("n1", 2), low, HIGH) == {"low-0"}

    peers = [JobInfo("a"), task("a-0", 2, job="a", node="n1"), JobInfo("b")]
    assert not evicted(node("n1", 2), peers, attrs.evolve(HIGH, job="b"))


PROTECTIONS = {
    "none": ({}, {}),
    "not preemptable": ({"preemptable": False}, {}),
    "job not preemptable": ({}, {"preemptable": False}),
    "critical": ({"critical": True}, {}),
    "kube-system": ({"namespace": "kube-system"}, {}),
    "cooldown": ({"started": 0, "cooldown": 60}, {}),
    "budget": ({"labels": DB}, {}),
}


@pytest.mark.parametrize("kind", ["preempt", "reclaim"])
@pytest.mark.parametrize("protection", PROTECTIONS)
def test_a_protection_holds_from_a_later_tier(protection, kind):
    fields, job_fields = PROTECTIONS[protection]
    queue = "default" if kind == "preempt" else "other"
    tiers = [["priority", "proportion"], ["gang", "conformance", "cdp", "pdb"]]

    victims = evicted(
        [QueueInfo("default", weight=9), QueueInfo("other"), node("n1", 3)],
        JobInfo("low", queue=queue, **job_fields),
        task("low-0", 3, job="low", node="n1", **fields),
        BudgetInfo("b", selector=DB, allowed=0),
        HIGH,
        config=Config(actions=kind, tiers=tiers),
    )

    assert victims == ({"low-0"} if protection == "none" else set())


def test_a_protection_whose_flag_is_off_does_not_hold():
    config = PREEMPTIVE.with_plugin({"name": "conformance", "enablePreemptable": False})

    assert evicted(node("n1", 2), task("low", 2, node="n1", critical=True), HIGH, config=config)


@pytest.mark.parametrize(("priority", "victims"), [(9, 1), (10, 0)])
def test_drf_in_a_later_tier_takes_an_equal_priority_but_no_higher(priority, victims):
    config = Config(actions="preempt", tiers=[["priority", "gang"], ["drf"]])
    hog = gang("hog", 4, on=["n1"] * 4, min_available=1, priority=priority)

    assert len(evicted(node("n1", 4), hog, task("t", priority=9), config=config)) == victims


def test_only_actual_victims_spend_a_budget_across_nodes_and_cycles():
    cluster, scheduler = scene(
        [node(f"n{i}", 2) for i in range(4)],
        [task(f"low-{i}", 2, node=f"n{i}", labels=DB) for i in range(4)],
        BudgetInfo("b", selector=DB, allowed=2),
        gang("too-large", 3, 2, priority=99),
        HIGH,
        config=PREEMPTIVE,
    )
    assert [it.for_job for it in scheduler.run_cycle(now=0).evictions] == ["high"]

    cluster.remove(JobInfo, "too-large")
    for name in ("second", "third"):
        cluster.apply(attrs.evolve(HIGH, name=name))

    assert [it.for_job for it in scheduler.run_cycle(now=1).evictions] == ["second"]


@pytest.mark.parametrize(
    ("fields", "victims"),
    [
        ({}, 4),
        ({"weight": 3}, 2),
        ({"reclaimable": False}, 0),
        ({"guarantee": Resource({GPU: 7})}, 1),
    ],
    ids=["equal", "heavier", "not reclaimable", "guaranteed"],
)
def test_reclaim_stops_at_the_shares_whatever_the_priorities(fields, victims):
    hogs = [task(f"hog-{i}", node="n1", queue="other", priority=99) for i in range(8)]
    waiting = [task(f"t{i}") for i in range(8)]

    assert len(evicted(QueueInfo("other", **fields), node("n1", 8), hogs, waiting)) == victims


def test_reclaim_spares_a_queue_that_is_above_its_share_only_in_what_is_not_lacking():
    cpu_hog = TaskInfo("hog", Resource({"cpu": 8, GPU: 1}), node="n1", queue="other")
    nodes = [NodeInfo("n1", Resource({"cpu": 8, GPU: 2})), node("n2", 1, unschedulable=True)]
    capped = QueueInfo("other", capability=Resource(cpu=1))

    assert not evicted(capped, nodes, cpu_hog, HIGH)


def unadmitted(*objects, tasks=1):
    everything = Resource({GPU: 4})
    cluster, scheduler = scene(
        node("n1", 4),
        gang("low", 1, 4, on=["n1"], min_resources=everything),
        gang("urgent", tasks, 4, min_available=1, priority=9, min_resources=everything),
        *objects,
        config=PREEMPTIVE,
    )
    return cluster.jobs["urgent"], scheduler.run_cycle(now=0)


def test_a_job_without_tasks_is_admitted_on_its_minimum_and_evicts_nobody():
    job, result = unadmitted(tasks=0)

    assert (job.phase, result.evictions) == (JobPhase.INQUEUE, ())


@pytest.mark.parametrize("tasks", [0, 1])
@pytest.mark.parametrize(
    "obstacle",
    [QueueInfo("default", open=False), task("low-0", 4, job="low", node="n1", critical=True)],
    ids=["closed queue", "protected task"],
)
def test_what_eviction_cannot_change_keeps_a_job_unadmitted(obstacle, tasks):
    job, result = unadmitted(obstacle, tasks=tasks)

    assert (job.phase, result.evictions) == (JobPhase.PENDING, ())


def test_quota_freed_for_one_preemptor_makes_a_node_cheaper_for_the_next():
    """For `a`, n1 costs a priority of 2, as its own task frees too little quota."""
    victims = evicted(
        [
            QueueInfo("default", capability=Resource(cpu=10)),
            node("n1", 1),
            node("n2", 1),
            node("n3", 1),
        ],
        TaskInfo("cheap", Resource({"cpu": 1, GPU: 1}), node="n1", priority=1),
        TaskInfo("large", Resource({"cpu": 6, GPU: 1}), node="n2", priority=2, started=9),
        TaskInfo("dear", Resource({"cpu": 3, GPU: 1}), node="n3", priority=2, started=5),
        [TaskInfo(name, Resource({"cpu": 2, GPU: 1}), priority=9) for name in "ab"],
    )

    assert victims == {"dear", "cheap"}


def test_a_victim_that_is_refused_to_one_job_may_go_for_the_next():
    config = Config(actions="preempt", tiers=[["gang", "drf"]])
    hog = gang("hog", 4, on=["n1"] * 4, min_available=1)

    assert evicted(node("n1", 4), hog, gang("a", 4), task("b"), config=config) == {"hog-3"}
