"""Guarantee 12: nothing starts only to be evicted, no victim goes in vain, and evictions end."""

import pytest

from batchsched import Config, JobInfo, NodeAffinity, QueueInfo, Resource, TaskAffinity, TaskInfo
from tests.core.scenes import GPU, OUT_OF_REACH, PREEMPTIVE, apply, gang, node, scene, task, where
from tests.core.test_refusals import play

TIERS = [["priority", "gang"], ["predicates", "capacity", "nodeorder"]]
MIXES = [
    "allocate, preempt, reclaim",
    "enqueue, allocate, reclaim, preempt, backfill",
    "reclaim, allocate, preempt",
    "allocate, gangpreempt, gangreclaim",
]
CAPACITY = Config(actions=MIXES[0], tiers=TIERS)


def deserving(name, gpus, **fields):
    return QueueInfo(name, deserved=Resource({GPU: gpus}), **fields)


def cycle(*objects, config=CAPACITY):
    return scene(*objects, config=config)[1].run_cycle(now=10)


def started(result):
    return {*where(result.binds), *where(result.pipelined)}


def test_no_task_starts_in_room_that_a_waiting_job_would_preempt_it_for():
    """volcano#748"""
    waiting = [task("urgent", 6, priority=9), task("filler", 3)]

    result = cycle(node("n", 6), task("old", 3, node="n"), waiting)

    assert (started(result), where(result.evictions)) == ({"urgent"}, {"old": "n"})


def test_no_task_starts_if_a_waiting_job_would_then_evict_another_in_its_stead():
    """Nobody may evict `filler`. With it in the free room, `urgent` would need both residents."""
    residents = [task("old", 2, node="n"), task("older", 2, node="n", priority=1)]
    waiting = [task("urgent", 4, priority=9), task("filler", 2, preemptable=False)]

    result = cycle(node("n", 6), residents, waiting)

    assert (started(result), where(result.evictions)) == ({"urgent"}, {"old": "n"})


def test_free_room_goes_to_the_queue_that_would_reclaim_it():
    """kueue#3405. The borrower's queue is further below its share, so its turn comes first."""
    result = cycle(
        [node("n", 16), deserving("a", 8), deserving("b", 8)],
        [task("old-a", 3, node="n", queue="a"), task("old-b", 5, node="n", queue="b")],
        [task("borrower", 7, queue="a"), task("entitled", 3, queue="b")],
    )

    assert (started(result), result.evictions) == ({"entitled"}, ())


@pytest.mark.parametrize("kind", ["preempt", "reclaim"])
def test_a_stream_of_arrivals_does_not_hold_off_the_job_that_may_evict_them(kind):
    queue = "default" if kind == "preempt" else "borrowers"
    cluster, scheduler = scene(
        [node("n", 4), deserving("default", 4), QueueInfo("borrowers")],
        [task(f"old-{i}", node="n", queue=queue) for i in range(3)],
        gang("wide", 2, 2, priority=9),
        config=CAPACITY.with_actions(f"allocate, {kind}"),
    )
    bound = []
    for now in range(3):
        apply(cluster, task(f"arrival-{now}", queue=queue))
        ((_, result),) = play(scheduler, [now], lambda bind: False)
        bound += where(result.binds)

    assert sorted(bound) == ["wide-0", "wide-1"]


def test_a_victim_stays_if_the_gang_fits_the_room_that_the_others_free():
    """The first member's cheapest victim is `single`. The second's frees two nodes."""
    nodes = [node(f"n{i}", 4) for i in range(3)]
    residents = [task("single", 4, node="n0"), *gang("pair", 2, 4, on=["n1", "n2"])]

    result = cycle(nodes, residents, gang("urgent", 2, 4, priority=9))

    assert set(where(result.evictions)) == {"pair-0", "pair-1"}
    assert set(where(result.pipelined).values()) == {"n1", "n2"}


def test_a_victim_stays_if_a_later_plan_frees_room_for_both_jobs():
    result = cycle(
        [node("n", 8), OUT_OF_REACH],
        [task("small", 2, node="n"), task("large", 6, node="n", priority=1)],
        [task("first", 2, priority=9), task("second", 3, priority=8)],
    )

    assert (started(result), where(result.evictions)) == ({"first", "second"}, {"large": "n"})


def test_a_victim_stays_if_a_later_plan_frees_room_for_both_jobs_on_another_node():
    pinned = [NodeAffinity({"metadata.name": "n2"})]
    result = cycle(
        [node("n1", 2), node("n2", 6), OUT_OF_REACH],
        [task("small", 2, node="n1"), task("large", 6, node="n2", priority=1)],
        [task("first", 2, priority=9), task("second", 3, priority=8, constraints=pinned)],
    )

    assert (started(result), where(result.evictions)) == ({"first", "second"}, {"large": "n2"})


@pytest.mark.parametrize("actions", MIXES)
def test_whoever_evicts_starts_and_evictions_end(actions):
    """`high` takes its queue past its share, so `other` may reclaim the room that it frees."""
    cluster, scheduler = scene(
        [node("n", 8), deserving("a", 4), deserving("b", 4)],
        TaskInfo("low", Resource({"cpu": 40, GPU: 2}), node="n", queue="a"),
        TaskInfo("high", Resource({"cpu": 32, GPU: 8}), queue="a", priority=9),
        TaskInfo("other", Resource({"cpu": 32, GPU: 2}), queue="b"),
        config=CAPACITY.with_actions(actions),
    )

    results = [result for _, result in play(scheduler, range(20), lambda bind: False)]

    evictors = {eviction.for_job for result in results for eviction in result.evictions}
    assert all(cluster.tasks[name].info.node for name in evictors)
    assert not any(result.evictions or started(result) for result in results[5:])


def test_a_gang_with_affinity_to_itself_evicts_once_and_starts():
    own, nodes = {"job": "g"}, [node(f"n{i}", 4 * i, labels={"zone": f"z{i}"}) for i in (0, 1)]
    near = {"job": "g", "labels": own, "constraints": [TaskAffinity(own, topology_key="zone")]}
    cluster, scheduler = scene(
        [
            *nodes,
            OUT_OF_REACH,
            task("victim", 2, node="n1"),
            JobInfo("g", min_available=4, priority=9),
        ],
        TaskInfo("g-launcher-0", Resource(cpu=1), job="g", labels=own),
        [task(f"g-worker-{i}", **near) for i in range(3)],
        config=PREEMPTIVE,
    )

    played = play(scheduler, range(10), lambda bind: False)

    assert [eviction.task for _, result in played for eviction in result.evictions] == ["victim"]
    assert cluster.jobs["g"].reaches_minimum()


def test_a_job_that_backs_off_neither_evicts_nor_keeps_free_room_from_others():
    cluster, scheduler = scene(node("n", 4), task("doomed", 4, priority=9), config=PREEMPTIVE)
    play(scheduler, range(0, 101, 10), lambda bind: True)
    apply(cluster, task("old", 2, node="n"), task("filler", 2))

    result = scheduler.run_cycle(now=101)

    assert (started(result), result.evictions) == ({"filler"}, ())
