import random

import pytest

from batchsched import JobInfo, TaskInfo, TaskStatus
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

DRF = [{"name": "drf", "enableHierarchy": True}]


def placed(name, path, weights):
    marks = {"volcano.sh/hierarchy": path, "volcano.sh/hierarchy-weights": weights}
    return queue(name, annotations=marks)


@pytest.mark.parametrize(
    "queues",
    [
        placed("a", "root/a", "1/1") + placed("b", "root/x/b", "1/3/1") + placed("c", "x/c", "3/2"),
        placed("a", "a", "0") + placed("b", "x/b", "3/-5") + placed("c", "x/c", "3/2.0"),
        queue("a")
        + queue("x", weight=3)
        + queue("b", parent="x")
        + queue("c", parent="x", weight=2),
    ],
    ids=["annotations", "weights below 1", "parents"],
)
def test_each_level_is_divided_by_weight(queues):
    jobs = job("a", "a", 12) + job("b", "b", 12) + job("c", "c", 12)
    result = scheduler_for(DRF, node("n", 12), queues, jobs).run_cycle(now=0)
    assert per_job(result.binds) == {"a": 3, "b": 3, "c": 6}


def test_siblings_are_not_charged_for_each_others_resource():
    queues = queue("lab") + queue("shop") + queue("c", parent="shop") + queue("m", parent="shop")
    jobs = job("lab", "lab", 10, size={"cpu": 1, "memory": "1G"})
    jobs += job("c", "c", 10) + job("m", "m", 10, size={"memory": "1G"})
    scheduler = scheduler_for(DRF, node("n", {"cpu": 10, "memory": "10G"}), queues, jobs)
    assert per_job(scheduler.run_cycle(now=0).binds) == {"lab": 5, "c": 5, "m": 5}


def test_a_saturated_sibling_counts_in_full():
    queues = queue("lab") + queue("shop") + queue("c", parent="shop") + queue("m", parent="shop")
    jobs = job("m", "m", 10, size={"memory": "1G"}, on="n") + job("c", "c", 10)
    jobs += job("lab", "lab", 10)
    scheduler = scheduler_for(DRF, node("n", {"cpu": 10, "memory": "10G"}), queues, jobs)
    assert per_job(scheduler.run_cycle(now=0).binds) == {"lab": 10}


def test_reclaim_stops_before_the_order_would_turn():
    jobs = job("hog", "a", 8, on="n") + [it for i in range(8) for it in job(f"b{i}", "b")]
    scheduler = scheduler_for(DRF, node("n", 8), queue("a") + queue("b"), jobs, actions=RECLAIMING)
    assert settle(scheduler) == {"hog": 3}


def test_saturation_alone_justifies_no_victim():
    """The victim's queue is saturated as the memory is all held, but has the smaller share."""
    size = {"cpu": 21, "memory": "10G"}
    jobs = job("small", "a", 2, size={"cpu": 2, "memory": "1G"}, on="n")
    jobs += job("pinned", "c", size={"memory": "9G"}, on="n", preemptable=False)
    jobs += job("large", "b", 8, size=2, on="n") + job("claim", "b", 3, size=2)
    queues = queue("a") + queue("b") + queue("c")
    assert settle(scheduler_for(DRF, node("n", size), queues, jobs, actions=RECLAIMING)) == {}


@pytest.mark.parametrize(
    ("broken", "reason"),
    [
        (placed("bad", "root/bad", "1"), "needs a number for each part of 'root/bad'"),
        (placed("bad", "root/bad", "1/nan"), "needs a number"),
        (placed("bad", "x/" * 2000, ""), "levels deep"),
        (queue("bad", parent="gone"), "does not exist"),
    ],
)
def test_a_queue_without_a_place_stops_only_its_own_jobs(broken, reason):
    scheduler = scheduler_for(DRF, node("n", 8), broken, job("stuck", "bad"), job("fine"))
    assert per_job(scheduler.run_cycle(now=0).binds) == {"fine": 1}
    assert reason in scheduler.reasons()["stuck-0"]


@pytest.mark.parametrize("seed", range(4))
def test_the_tree_that_is_kept_ranks_as_a_new_one_does(seed):
    draw = random.Random(seed)
    queues = queue("x", weight=2) + queue("a", parent="x") + queue("b", parent="x") + queue("c")
    nodes = node("n", {"cpu": 12, "memory": 12})
    scheduler = scheduler_for(DRF, nodes, queues, actions=RECLAIMING)
    cluster = scheduler.cluster

    def ranks(scheduler, now):
        with scheduler.session(now=now) as session:
            return [session.queue_key(session.queues[name]) for name in "abc"]

    for now in range(60):
        name = f"j{draw.randrange(8)}"
        size = draw.choice([{"cpu": 1}, {"memory": 2}, {"cpu": 2, "memory": 1}])
        match draw.randrange(5):
            case 0:
                cluster.remove(JobInfo, name)
            case 1:
                cluster.apply(JobInfo(name, queue=draw.choice(["a", "b", "c", "none"])))
            case 2:
                for task in list(cluster.tasks.values()):
                    if task.status is TaskStatus.TERMINATING or draw.random() < 0.2:
                        cluster.remove(TaskInfo, task.name)
            case _:
                apply(scheduler, job(name, draw.choice("abc"), draw.randint(1, 5), size))
        scheduler.run_cycle(now=now)
        assert ranks(scheduler.fork(), now) == ranks(scheduler, now)
