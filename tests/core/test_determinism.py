"""Guarantee 9, and that parking, caches and forks make no difference under eviction either."""

import os
import subprocess
import sys
from pathlib import Path

import attrs
from hypothesis import given

from batchsched import Cluster, Config, NodeInfo, Resource, Scheduler, TaskInfo, check_invariants
from tests.core.contests import TWISTS, Contest, twists
from tests.core.scenes import PREEMPTIVE, books, gang, node, scene, task, where
from tests.core.worlds import FEATURES, World, effort, features, seeds

CONTENDED = ("priorities", "queues", "residents")


def history(seed, features, *, shuffled=False):
    world = World(seed, (*features, *CONTENDED), nodes=3, jobs=9)
    objects = world.random.sample(world.objects, len(world.objects))
    cluster, scheduler = scene(objects if shuffled else world.objects, config=PREEMPTIVE)
    results = []
    for now in range(5):
        results.append(scheduler.run_cycle(now=now))
        world.stir(cluster)
    return results


def contested(kind, seed, twists, *, shuffled=False):
    contest = Contest(kind, seed, twists)
    # Equal ages leave the most to the last tie-breaks.
    objects = [
        attrs.evolve(it, started=0) if type(it) is TaskInfo else it for it in contest.objects
    ]
    if shuffled:
        contest.random.shuffle(objects)
    return scene(objects, config=contest.config)[1].run_cycle(now=1)


def many_decisions():
    results = [result for seed in range(10) for result in history(seed, FEATURES[seed % 3 :: 3])]
    for kind in ("preempt", "reclaim"):
        results += [contested(kind, seed, TWISTS[seed % 2 :: 2]) for seed in range(20)]
    return results


@effort(0.25)
@given(seed=seeds, features=features)
def test_shuffled_input_gives_the_same_decisions(seed, features):
    assert history(seed, features, shuffled=True) == history(seed, features)


@effort(0.4)
@given(seed=seeds, twists=twists)
def test_shuffled_input_gives_the_same_victims(seed, twists):
    for kind in ("preempt", "reclaim"):
        assert contested(kind, seed, twists, shuffled=True) == contested(kind, seed, twists)


def test_other_hash_seeds_give_the_same_decisions():
    results = many_decisions()
    assert sum(len(result.evictions) for result in results) > 20
    script = "from tests.core.test_determinism import *; print(many_decisions())"
    for seed in ("1", "2"):
        printed = subprocess.check_output(
            [sys.executable, "-c", script],
            cwd=Path(__file__).parents[2],
            env={**os.environ, "PYTHONHASHSEED": seed},
            text=True,
        )
        assert printed.strip().split("CycleResult") == str(results).split("CycleResult")


@effort(0.3)
@given(seed=seeds, features=features)
def test_a_fork_with_no_caches_and_nothing_parked_decides_the_same(seed, features):
    for config in (Config(), PREEMPTIVE):
        world = World(seed, (*features, *CONTENDED), nodes=3, jobs=8)
        scheduler = Scheduler(Cluster(world.objects), config)
        for now in range(6):
            fork = scheduler.fork()

            assert scheduler.run_cycle(now=now) == fork.run_cycle(now=now)

            assert books(scheduler.cluster) == books(fork.cluster)
            check_invariants(scheduler.cluster)
            world.stir(scheduler.cluster)


@effort(0.2)
@given(seed=seeds, features=features)
def test_explaining_changes_no_decision_and_leaves_no_task_out(seed, features):
    world = World(seed, (*features, *CONTENDED), nodes=3, jobs=9)
    world.random.sample(world.objects, len(world.objects))
    cluster, scheduler = scene(world.objects, config=PREEMPTIVE)
    for now, expected in enumerate(history(seed, features)):
        scheduler.reasons()
        assert scheduler.run_cycle(now=now) == expected
        waiting = {name for name, it in cluster.tasks.items() if it.status in ("pending", "gated")}
        assert {name for name, reason in scheduler.reasons().items() if reason} == waiting
        world.stir(cluster)


def test_ties_between_nodes_fall_to_the_name():
    _, scheduler = scene(node("n2", 1), node("n10", 1), node("n3", 1), task("t"))

    assert where(scheduler.run_cycle(now=0).binds) == {"t": "n10"}


def test_ties_between_jobs_fall_to_creation_then_name():
    waiting = [task("c", created=1), task("b", created=2), task("a", created=2)]
    _, scheduler = scene(node("n1", 9), waiting)

    assert [it.task for it in scheduler.run_cycle(now=5).binds] == ["c", "a", "b"]


def test_a_job_without_a_creation_time_takes_that_of_the_first_cycle_to_see_it():
    cluster, scheduler = scene(task("z"))
    scheduler.run_cycle(now=5)
    for info in (node("n1", 9), task("a"), task("older", created=4), task("between", created=6)):
        cluster.apply(info)

    assert [it.task for it in scheduler.run_cycle(now=7).binds] == ["older", "z", "between", "a"]


def test_ties_between_tasks_fall_to_the_pod_index():
    names = ["g-worker-10", "g-worker-9", "launcher"]
    _, scheduler = scene(node("n1", 9), gang("g", 0), [task(name, job="g") for name in names])

    assert [it.task for it in scheduler.run_cycle(now=0).binds] == names[::-1]


def test_every_node_is_examined():
    nodes = [NodeInfo(f"n{i}", Resource(cpu=4, memory="8Gi")) for i in range(700)]
    best = attrs.evolve(nodes.pop(577), images={"torch": 2**40})
    _, scheduler = scene(nodes, best, TaskInfo("t", Resource(cpu=1), images=["torch"]))

    assert where(scheduler.run_cycle(now=0).binds) == {"t": best.name}
