"""Guarantee 12: what becomes of a job whose binds the host refuses, and of one that is over."""

import itertools

import pytest
from attrs import evolve

from batchsched import (
    Cluster,
    Config,
    JobInfo,
    JobPhase,
    NodeInfo,
    Scheduler,
    TaskInfo,
    Topology,
)

PREEMPTIVE = Config.preset("preemptive")
CORE = {"cpu": 1}


def play(scheduler, times, refuses):
    """Victims come back at once. Returns each cycle's time and result."""
    cluster, played = scheduler.cluster, []
    for now in times:
        played.append((now, result := scheduler.run_cycle(now=now)))
        for bind in result.binds:
            if refuses(bind):
                cluster.refuse(bind, "denied")
            else:
                cluster.apply(evolve(cluster.tasks[bind.task].info, node=bind.node))
        for eviction in result.evictions:
            cluster.apply(evolve(cluster.tasks[eviction.task].info, node=None, uid=f"{now}"))
    return played


@pytest.mark.parametrize("preset", ["default", "easy", "fcfs"])
def test_each_node_is_tried_before_any_is_tried_again(preset):
    cluster = Cluster([*(NodeInfo(name, CORE) for name in "abc"), TaskInfo("t", CORE)])

    played = play(Scheduler(cluster, Config.preset(preset)), range(0, 60, 10), lambda bind: True)

    assert "".join(bind.node for _, result in played for bind in result.binds) == "abcabc"


def test_a_gang_leaves_the_domain_of_a_node_that_refuses():
    nodes = [NodeInfo(f"{rack}{i}", CORE, labels={"rack": rack}) for rack in "ab" for i in "01"]
    tasks = [TaskInfo(name, CORE, job="g") for name in "xy"]
    cluster = Cluster([*nodes, JobInfo("g", min_available=2, topology=Topology("rack")), *tasks])
    racks = {"name": "network-topology-aware", "arguments": {"hypernode.labels": ["rack"]}}
    scheduler = Scheduler(cluster, Config().with_plugin(racks))

    play(scheduler, range(3), lambda bind: bind.node.startswith("a"))

    assert {task.info.node for task in cluster.tasks.values()} == {"b0", "b1"}


def test_a_nominee_leaves_the_node_that_refused_it():
    cluster = Cluster(
        [NodeInfo("bad", CORE), NodeInfo("good", CORE), TaskInfo("t", CORE, nominated_node="bad")]
    )

    play(Scheduler(cluster), range(2), lambda bind: bind.node == "bad")

    assert cluster.tasks["t"].info.node == "good"


def test_a_job_whose_binds_are_always_refused_evicts_ever_less_often():
    """KAI-Scheduler#2074"""
    low, doomed = TaskInfo("low", CORE, node="n", uid="old"), TaskInfo("doomed", CORE, priority=9)
    scheduler = Scheduler(Cluster([NodeInfo("n", CORE), low, doomed]), PREEMPTIVE)

    played = play(scheduler, range(0, 20_000, 7), lambda bind: bind.task == "doomed")

    times = [now for now, result in played if result.evictions]
    gaps = [later - earlier for earlier, later in itertools.pairwise(times)]
    assert len(gaps) >= 2
    assert all(later > 1.5 * earlier for earlier, later in itertools.pairwise(gaps))


def test_the_host_is_woken_when_a_job_may_evict_again():
    cluster = Cluster([NodeInfo("n", CORE), TaskInfo("high", CORE, priority=9)])
    scheduler = Scheduler(cluster, PREEMPTIVE)
    play(scheduler, range(0, 101, 10), lambda bind: True)
    cluster.apply(TaskInfo("low", CORE, node="n"))

    waiting = scheduler.run_cycle(now=110)

    assert (waiting.evictions, waiting.wake_at) == ((), 200)
    assert scheduler.run_cycle(now=200).evictions


def test_refusals_are_forgotten_once_the_job_has_started():
    cluster = Cluster([NodeInfo("n", CORE), JobInfo("j"), TaskInfo("t", CORE, job="j", uid="1")])
    scheduler = Scheduler(cluster)
    play(scheduler, range(0, 50, 10), lambda bind: True)
    play(scheduler, (50, 51), lambda bind: False)
    cluster.apply(TaskInfo("t", CORE, job="j", uid="2"))

    play(scheduler, [52], lambda bind: True)

    assert scheduler.run_cycle(now=52).wake_at == 53


def test_a_clock_that_steps_back_does_not_prolong_a_back_off():
    scheduler = Scheduler(Cluster([NodeInfo("n", CORE), TaskInfo("t", CORE)]))
    play(scheduler, [10_000], lambda bind: True)

    assert scheduler.run_cycle(now=6400).wake_at == 6401
    assert scheduler.run_cycle(now=6401).binds


def test_a_completed_job_stays_completed_until_it_has_an_unfinished_task():
    """volcano#4195"""
    done = TaskInfo("t", CORE, job="j", node="n", phase="succeeded")
    cluster = Cluster([NodeInfo("n", CORE), JobInfo("j", min_resources=CORE), done])
    scheduler = Scheduler(cluster)
    assert scheduler.run_cycle(now=0).phases == {"j": JobPhase.COMPLETED}

    cluster.remove(TaskInfo, "t")
    assert not scheduler.run_cycle(now=1).phases
    assert not any(cluster.queues["default"].own.reserved.values())

    cluster.apply(TaskInfo("again", CORE, job="j"))
    assert scheduler.run_cycle(now=2).binds
    assert cluster.jobs["j"].phase is not JobPhase.COMPLETED


def test_a_gang_binds_after_one_of_its_nominations_has_lapsed_and_been_made_again():
    cluster = Cluster([NodeInfo("n", {"cpu": 2}), JobInfo("g", min_available=2)])
    cluster.apply(TaskInfo("old", {"cpu": 2}, node="n", phase="terminating"))
    for name in "ab":
        cluster.apply(TaskInfo(name, CORE, job="g"))
    scheduler = Scheduler(cluster)
    scheduler.run_cycle(now=0)
    cluster.apply(TaskInfo("b", CORE, job="g", uid="1"))
    cluster.apply(TaskInfo("b", CORE, job="g", uid="2"))
    assert len(scheduler.run_cycle(now=300).pipelined) == 2
    cluster.remove(TaskInfo, "old")

    first = scheduler.run_cycle(now=601)

    assert first.binds or (first.wake_at == 601 and scheduler.run_cycle(now=601).binds)
