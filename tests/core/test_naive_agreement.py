"""Columns, shapes, lookahead and parking must never change a decision."""

import contextlib
from unittest import mock

import pytest
from hypothesis import given

from batchsched import (
    Cluster,
    JobInfo,
    JobPhase,
    NodeAffinity,
    NodeInfo,
    Resource,
    Scheduler,
    TaskInfo,
    check_invariants,
)
from batchsched.framework.placement.search import GangSearch
from tests.core.naive import Naive
from tests.core.worlds import GPU, World, effort, features, seeds


@contextlib.contextmanager
def searches():
    """Notes the moves of each gang search that succeeds."""
    found, run = {}, GangSearch.run

    def noting(search, tasks, *arguments):
        journal = search._context.journal
        mark, placed = journal.mark(), run(search, tasks, *arguments)
        moves = [(task.name, task.status, task.node) for task in journal.moved_since(mark)]
        if placed:
            found[frozenset(task.name for task in tasks)] = moves
        return placed

    with mock.patch.object(GangSearch, "run", noting):
        yield found


def agreed_cycle(scheduler, now):
    cluster = scheduler.cluster
    naive = Naive(cluster)
    unadmitted = [job for job in cluster.jobs.values() if job.phase is JobPhase.PENDING]

    with searches() as searched:
        result = scheduler.run_cycle(now=now)

    binds, nominations = naive.run(searched)
    assert {it.task: it.node for it in result.binds} == binds
    assert {it.task: it.node for it in result.pipelined} == nominations
    for job in unadmitted:
        if job.name in naive.phase and not job.counts.started:
            assert job.phase is naive.phase[job.name], job.name
    check_invariants(cluster)
    return result


@effort(0.8)
@given(seed=seeds, features=features)
def test_the_fast_path_decides_as_the_naive_scheduler(seed, features):
    world = World(seed, features)
    scheduler = Scheduler(Cluster(world.objects))
    for now in range(10):
        agreed_cycle(scheduler, now)
        world.stir(scheduler.cluster)


@effort(0.15)
@given(seed=seeds)
def test_they_agree_when_gangs_of_two_shapes_take_turns(seed):
    """What was foreseen for one shape goes stale when the other lands on the same nodes."""
    world = World(seed, ("big gangs", "few shapes"), nodes=8, jobs=6)
    scheduler = Scheduler(Cluster(world.objects))
    for now in range(4):
        agreed_cycle(scheduler, now)
        world.stir(scheduler.cluster)


@effort(0.1)
@given(seed=seeds)
def test_they_agree_on_a_crowded_cluster_where_most_jobs_park(seed):
    world = World(seed, ("queues", "quotas", "selectors", "terminating"), nodes=2, jobs=8)
    scheduler = Scheduler(Cluster(world.objects))
    for now in range(12):
        agreed_cycle(scheduler, now)
        world.stir(scheduler.cluster)


def gang(name, size, requests, *constraints):
    tasks = [
        TaskInfo(f"{name}-t-{i}", Resource(requests), job=name, constraints=constraints, created=0)
        for i in range(size)
    ]
    return [JobInfo(name, min_available=size, created=0), *tasks]


def test_they_agree_on_many_nodes():
    """Few nodes fitting among many, and gangs deeper than the lookahead, take other branches."""
    world = World(7, ("selectors", "spread", "taints", "terminating"), nodes=520, jobs=4)
    rare = NodeAffinity({"zone": "a", "rack": "1"})
    cluster = Cluster([*world.objects, *gang("deep", 40, {"cpu": 0.25, "memory": "1Gi"}, rare)])
    scheduler = Scheduler(cluster)
    arrivals = [
        gang("wide", 36, {"cpu": 3, "memory": "5Gi", GPU: 5}),
        gang("again", 5, {"cpu": 0.25, "memory": "1Gi"}, rare),
        [],
    ]
    bound = 0
    for now, objects in enumerate(arrivals):
        for info in objects:
            cluster.apply(info)
        bound += len(agreed_cycle(scheduler, now).binds)
        world.stir(cluster)
    assert bound >= 81


@pytest.mark.parametrize("churn", [0, 15, 200])
def test_they_agree_on_a_shape_that_was_last_scored_long_ago(churn):
    """It catches up row by row, or all at once, or finds the record of changes cut short."""
    cluster = Cluster(NodeInfo(name, Resource(cpu=8, memory="8Gi")) for name in "abc")
    scheduler = Scheduler(cluster)
    for info in gang("first", 6, {"cpu": 1}):
        cluster.apply(info)
    agreed_cycle(scheduler, 0)
    for name in "ab":
        cluster.apply(TaskInfo(f"on-{name}", Resource(cpu=5), node=name, created=0))
    for _ in range(churn):
        cluster.apply(TaskInfo("blink", Resource(cpu=1), node="c"))
        cluster.remove(TaskInfo, "blink")
    agreed_cycle(scheduler, 1)

    for info in gang("second", 7, {"cpu": 1}):
        cluster.apply(info)

    assert len(agreed_cycle(scheduler, 2).binds) == 7
