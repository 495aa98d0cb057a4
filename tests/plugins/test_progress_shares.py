"""Guarantee 13: shares, lending and admission under the plugin progress."""

from collections import Counter

import attrs
import pytest

from batchsched import (
    NodeAffinity,
    Resource,
    Taint,
    TaskInfo,
)
from tests.plugins.tenants import (
    GPU,
    RECLAIMING,
    apply,
    job,
    node,
    per_job,
    production,
    queue,
    scheduler_for,
    settle,
)

either_plugin = pytest.mark.parametrize("shares", ["proportion", "capacity"])
NOWHERE = {"constraints": [NodeAffinity({"model": "none"})]}
IN_POOL = {"constraints": [NodeAffinity({"pool": "etl"})]}


def progress(shares, *groups, actions=RECLAIMING, **switches):
    arguments = {f"progress.{name}": value for name, value in switches.items()}
    plugins = ["overcommit", "predicates", shares, {"name": "progress", "arguments": arguments}]
    return scheduler_for(plugins, *groups, actions=actions)


def many(name, queue, count, **fields):
    """Jobs of one task, since a job that has its minimum evicts nobody. They count as one."""
    return [info for i in range(count) for info in job(f"{name}.{i}", queue, **fields)]


def running(scheduler):
    settle(scheduler)
    bound = (task for task in scheduler.cluster.tasks.values() if task.status == "bound")
    return Counter(task.job.name.partition(".")[0] for task in bound if task.job)


@either_plugin
@pytest.mark.parametrize(
    "unusable",
    [
        node("other", 8, unschedulable=True),
        node("other", 8, taints=[Taint("control-plane")]),
        [*node("other", 8), TaskInfo("foreign", Resource(cpu=8), node="other", managed=False)],
    ],
    ids=["cordoned", "tainted", "taken"],
)
def test_room_that_nobody_can_use_is_not_shared(shares, unusable):
    """volcano#4165, #4370"""
    work = job("first", "a", 8, on="n"), many("second", "b", 8)
    scheduler = progress(shares, node("n", 8), unusable, queue("a"), queue("b"), *work)

    assert running(scheduler) == {"first": 4, "second": 4}


@either_plugin
@pytest.mark.parametrize(
    "idle",
    [
        queue("c") + job("never", "c", 8, task={"gates": ["later"]}),
        queue("c", open=False) + job("never", "c", 8),
        queue("c") + job("never", "c", 8, task=NOWHERE),
        queue("c") + job("never", "c", 1, size=13),
        queue("c") + job("never", "c", 13, min_available=13),
        queue("c") + job("never", "c", 4, min_available=5),
        queue("c", capability=3) + job("never", "c", 4, min_available=4),
    ],
    ids=["gated", "closed", "selector", "large", "wide", "incomplete", "capped"],
)
def test_demand_that_cannot_run_takes_no_share(shares, idle):
    """volcano#3444, #5814"""
    work = job("first", "a", 12, on="n"), many("second", "b", 12)
    scheduler = progress(shares, node("n", 12), queue("a"), queue("b"), idle, *work)

    assert running(scheduler) == {"first": 6, "second": 6}


@either_plugin
def test_a_task_that_never_fits_beside_a_daemon_takes_no_share(shares):
    daemons = [TaskInfo(f"agent-{n}", Resource(cpu=1), node=n, managed=False) for n in "mn"]
    work = job("m", "a", 6, on="m"), job("n", "a", 6, on="n"), many("second", "b", 12)
    nodes, queues = node("m", 7) + node("n", 7), queue("a") + queue("b") + queue("c")
    scheduler = progress(shares, nodes, daemons, queues, job("never", "c", size=7), *work)

    assert running(scheduler)["second"] == 6

    scheduler.cluster.remove(TaskInfo, "agent-m")
    with scheduler.session(now=10) as session:
        assert session.deserved(session.queues["c"])["cpu"] > 0


@either_plugin
def test_room_that_fits_no_share_is_lent_and_stays_lent(shares):
    """volcano#1096"""
    work = job("first", "a", size=8), job("second", "b", size=8)
    scheduler = progress(shares, node("n", 8), queue("a"), queue("b"), *work)

    assert settle(scheduler) == {}
    assert running(scheduler) == {"first": 1}


def test_lending_can_be_switched_off():
    work = job("first", "a", size=8), job("second", "b", size=8)
    scheduler = progress("proportion", node("n", 8), queue("a"), queue("b"), *work, lend=False)

    assert running(scheduler) == {}


@either_plugin
def test_a_loan_waits_for_those_within_their_shares(shares):
    work = job("wide", "a", size=6), job("small", "b", 4), job("more", "b", size=8)
    scheduler = progress(shares, node("n", 8), queue("a"), queue("b"), *work, actions="allocate")

    assert running(scheduler) == {"small": 4}


@either_plugin
def test_a_loan_ends_at_the_capability_and_spares_guarantees(shares):
    queues = queue("a", capability=3), queue("b"), queue("idle", guarantee=4)
    scheduler = progress(shares, node("n", 12), *queues, job("a", "a", 9), job("b", "b", 9))

    assert running(scheduler) == {"a": 3, "b": 5}


@either_plugin
def test_a_loan_is_reclaimed(shares):
    scheduler = progress(shares, node("n", 8), queue("a"), queue("b"), job("first", "a", 8))
    assert running(scheduler) == {"first": 8}

    apply(scheduler, many("second", "b", 3))
    assert running(scheduler) == {"first": 5, "second": 3}


@pytest.mark.parametrize("early", [None, "heavy", "light"])
def test_the_surplus_goes_by_weight_whoever_came_first(early):
    """volcano#3725"""
    queues = queue("heavy", weight=3, deserved=2), queue("light", deserved=2)
    work = [many(name, name, 12, on="n" if name == early else None) for name in ("heavy", "light")]

    assert running(production(node("n", 12), *queues, *work)) == {"heavy": 8, "light": 4}


def test_a_tree_of_weights_shares_from_the_top_down():
    queues = queue("x"), queue("y"), queue("a", parent="x", weight=2), queue("b", parent="x")
    work = job("a", "a", 12, on="n"), many("b", "b", 12), many("c", "c", 12)
    scheduler = production(node("n", 12), *queues, queue("c", parent="y"), *work)

    assert running(scheduler) == {"a": 4, "b": 2, "c": 6}


@pytest.mark.parametrize(
    ("of_queue", "of_job"),
    [
        ({}, {"task": {"preemptable": False}}),
        ({}, {"task": {"critical": True}}),
        ({}, {"preemptable": False}),
        ({"reclaimable": False}, {}),
    ],
)
@pytest.mark.parametrize("stated_by", ["team", "org"])
def test_work_that_cannot_be_reclaimed_does_not_borrow(stated_by, of_queue, of_job):
    stated = {"team": {}, "org": {}, stated_by: {"deserved": 3}}
    queues = (
        queue("org", **stated["org"]),
        queue("team", parent="org", **of_queue, **stated["team"]),
    )
    scheduler = production(node("n", 8), *queues, job("pinned", "team", 8, **of_job))

    assert running(scheduler) == {"pinned": 3}
    assert "deserve" in scheduler.reasons()["pinned-7"]


def test_other_work_borrows_beside_what_cannot_be_reclaimed():
    work = job("loose", "a", 4, on="n"), job("pinned", "a", 4, preemptable=False)

    assert running(production(node("n", 8), queue("a", deserved=3), *work)) == {
        "loose": 4,
        "pinned": 3,
    }


@either_plugin
def test_admitted_jobs_that_cannot_start_keep_nobody_out(shares):
    """volcano#3670, #4471, #5330"""
    stuck = job("stuck", "a", size=4, task=NOWHERE, min_resources=4, phase="Inqueue", priority=9)
    late = job("late", "a", size=4, min_resources=4)
    scheduler = progress(shares, node("n", 4), queue("a", capability=4), stuck, late)

    assert running(scheduler) == {"late": 1}


@either_plugin
def test_only_as_many_drivers_start_as_their_pool_has_room_for(shares):
    """volcano#2838"""
    drivers = [job(f"app{i}", size=2, task=IN_POOL, min_resources=6) for i in range(4)]
    scheduler = progress(shares, node("etl", 13, labels={"pool": "etl"}), node("web", 32), *drivers)
    assert running(scheduler) == {"app0": 1, "app1": 1}

    apply(scheduler, job("filler", count=9, task=IN_POOL))
    assert running(scheduler)["filler"] == 1
    assert "kept for app0" in scheduler.reasons()["filler-8"]

    apply(scheduler, [TaskInfo(f"e{i}", Resource(cpu=4), job=f"app{i}", **IN_POOL) for i in (0, 1)])
    assert running(scheduler) == {"app0": 2, "app1": 2, "filler": 1}


def test_a_group_without_tasks_keeps_its_room_from_those_behind_it_and_not_for_ever():
    scheduler = production(node("n", 8), job("group", count=0, min_resources=6))
    assert scheduler.run_cycle(now=0).phases == {"group": "Inqueue"}

    apply(scheduler, job("behind", count=8))
    result = scheduler.run_cycle(now=1)
    assert per_job(result.binds) == {"behind": 2}

    apply(scheduler, job("ahead", size=1, priority=1))
    assert per_job(scheduler.run_cycle(now=2).binds)["ahead"] == 1


def test_room_for_tasks_that_never_come_is_given_up():
    group = job("group", count=0, min_resources=6, phase="Inqueue", priority=1)
    scheduler = production(node("n", 8), group, job("other", count=8))

    result = scheduler.run_cycle(now=0)
    assert per_job(result.binds) == {"other": 2}
    assert per_job(scheduler.run_cycle(now=result.wake_at).binds) == {"other": 6}


def test_an_urgent_driver_preempts_for_its_admission():
    scheduler = production(
        node("n", 8), job("low", count=8, on="n"), job("app", size=2, min_resources=6, priority=5)
    )

    assert running(scheduler)["app"] == 1


@pytest.mark.parametrize(("spare_work", "victim"), [(True, "young"), (False, "old")])
def test_the_victims_that_lose_least_work_go(spare_work, victim):
    def started(name, on, count, at):
        return job(name, count=count, size={GPU: 4 // count}, on=on, task={"started": at})

    nodes = node("m", {GPU: 4}), node("n", {GPU: 4})
    work = started("old", "m", 1, 0), started("young", "n", 4, 900)
    urgent = job("urgent", size={GPU: 4}, priority=1)
    scheduler = progress(
        "capacity", *nodes, *work, urgent, actions="allocate, preempt", spareWork=spare_work
    )

    assert list(per_job(scheduler.run_cycle(now=1000).evictions)) == [victim]


def test_only_the_work_since_the_last_checkpoint_is_lost():
    old = job("old", size=4, on="n", task={"started": 0}, checkpoint=330)
    young = job("young", size=4, on="n", task={"started": 900})
    scheduler = production(node("n", 8), old, young, job("urgent", size=4, priority=1))

    assert per_job(scheduler.run_cycle(now=1000).evictions) == {"old": 1}


@pytest.mark.parametrize(
    ("checkpoint", "priority", "now", "evicted_at"),
    [(600, 0, 1000, 1200), (600, 0, 700, 700), (600, 1, 1000, 1000), (3600, 0, 2000, 2000)],
    ids=["about to save", "has just saved", "urgent", "too long to wait"],
)
def test_reclaim_lets_a_victim_save_first(checkpoint, priority, now, evicted_at):
    borrower = job("borrower", "a", size=8, on="n", task={"started": 0}, checkpoint=checkpoint)
    owner = job("owner", "b", size=4, priority=priority)
    scheduler = production(node("n", 8), queue("a"), queue("b"), borrower, owner)

    while not (result := scheduler.run_cycle(now=now)).evictions:
        now = result.wake_at
    assert now == evicted_at


def test_a_task_moves_once_it_has_saved():
    def small(name, on):
        return job(name, size=2, on=on, task={"started": 0}, checkpoint=600)

    work = small("one", "m"), small("other", "n"), job("wide", size=8)
    scheduler = production(node("m", 8), node("n", 8), *work)

    result = scheduler.run_cycle(now=300)
    assert (result.evictions, result.wake_at) == ((), 600)
    assert scheduler.run_cycle(now=600).evictions[0].to


def test_a_queue_that_closes_gives_up_its_share():
    queues = queue("a"), queue("b"), queue("c")
    work = (
        job("a", "a", 12, on="n"),
        many("b", "b", 12),
        job("c", "c", size=4, task={"may_preempt": False}),
    )
    scheduler = production(node("n", 12), *queues, *work)
    assert running(scheduler)["b"] == 4

    scheduler.cluster.apply(attrs.evolve(queues[2][0], open=False))
    assert running(scheduler)["b"] == 6
