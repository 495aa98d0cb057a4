"""The five failures that users of Volcano and kube-scheduler reported."""

import itertools

import attrs
import pytest

from batchsched import (
    Config,
    JobPhase,
    NodeInfo,
    QueueInfo,
    Resource,
    TaskInfo,
    TaskStatus,
    check_invariants,
)
from tests.core.scenes import (
    GPU,
    OUT_OF_REACH,
    PREEMPTIVE,
    apply,
    finish_evictions,
    gang,
    node,
    report,
    scene,
    task,
    where,
)


def test_a_node_that_a_second_scheduler_overdraws_mid_session_refuses_the_gang():
    """Guarantees 1 and 2: Volcano committed a stale plan, and panicked (volcano#3301)."""
    cluster, scheduler = scene(node("n1", 4), node("n2", 4), gang("train", 2, 3), task("small"))

    with scheduler.session(now=0) as session:
        with session.statement("train") as statement:
            assert statement.allocate("train-0", "n1")
            assert statement.allocate("train-1", "n2")
            assert statement.commit()
        cluster.inbox.apply(task("foreign", 6, node="n1", managed=False))
        with session.statement("small") as statement:
            assert statement.allocate("small", "n2")
            assert statement.commit()

    [refused] = session.result.refused
    assert (refused.job, list(refused.tasks)) == ("train", ["train-0", "train-1"])
    assert "n1" in refused.reason
    assert where(session.result.binds) == {"small": "n2"}
    assert [cluster.nodes[name].idle[GPU] for name in ("n1", "n2")] == [-2, 3]
    check_invariants(cluster)

    assert not scheduler.run_cycle(now=1).binds
    cluster.remove(TaskInfo, "foreign")
    assert set(where(scheduler.run_cycle(now=2).binds).values()) == {"n1", "n2"}


def test_a_node_that_is_overdrawn_after_a_bind_counts_both_tasks():
    cluster, scheduler = scene(node("n1", 4), task("ours", 3))
    [bind] = scheduler.run_cycle(now=0).binds

    cluster.apply(task("foreign", 3, node="n1", managed=False))
    assert cluster.nodes["n1"].idle[GPU] == -2

    cluster.refuse(bind, "out of GPUs")
    assert cluster.nodes["n1"].idle[GPU] == 1
    assert not scheduler.run_cycle(now=60).binds
    check_invariants(cluster)


LOST_GPU = [
    NodeInfo("n1", Resource({"cpu": 8, GPU: 3})),
    task("resident", 4, node="n1"),
    task("trainer"),
    TaskInfo("web", Resource({"cpu": 1})),
]


def test_a_lost_gpu_turns_away_only_gpu_tasks():
    """Guarantee 1: Volcano forgot a task that outgrew its node."""
    for objects in itertools.permutations(LOST_GPU):
        cluster, scheduler = scene(*objects)

        result = scheduler.run_cycle(now=0)

        assert where(result.binds) == {"web": "n1"}
        assert cluster.nodes["n1"].idle == Resource({"cpu": 7, GPU: -1})
        assert scheduler.explain("trainer").resources == {GPU}
        check_invariants(cluster)


def test_a_gpu_that_is_lost_in_use_and_found_again_is_counted_once():
    cluster, scheduler = scene(node("n1", 4), OUT_OF_REACH, task("resident", 4))
    assert scheduler.run_cycle(now=0).binds
    apply(cluster, task("trainer"))

    for now, gpus in enumerate([3, 0, 4], start=1):
        cluster.apply(node("n1", gpus))
        assert not scheduler.run_cycle(now=now).binds
        assert cluster.nodes["n1"].idle[GPU] == gpus - 4

    cluster.apply(node("n1", 5))
    assert where(scheduler.run_cycle(now=4).binds) == {"trainer": "n1"}


@pytest.mark.parametrize(
    "config",
    [PREEMPTIVE, Config(actions="enqueue, allocate, gangpreempt")],
    ids=["preempt", "gangpreempt"],
)
def test_an_urgent_gang_preempts_a_gang_that_fills_the_cluster(config):
    """Guarantees 5 and 7: admission hid the job, and gang protected its victims (volcano#2337)."""
    everything = Resource({GPU: 8})
    cluster, scheduler = scene(
        node("n1", 4),
        node("n2", 4),
        gang("low", 2, 4, on=["n1", "n2"], min_resources=everything),
        config=config,
    )
    scheduler.run_cycle(now=0)
    apply(cluster, gang("urgent", 2, 4, priority=100, min_resources=everything))

    result = scheduler.run_cycle(now=1)

    assert {(it.task, it.for_job) for it in result.evictions} == {
        ("low-0", "urgent"),
        ("low-1", "urgent"),
    }
    assert cluster.jobs["urgent"].phase is JobPhase.INQUEUE
    assert not result.binds
    finish_evictions(cluster, result)
    assert where(scheduler.run_cycle(now=2).binds) == where(result.pipelined)
    assert len(result.pipelined) == 2


@pytest.mark.parametrize("queues", list(itertools.permutations("abc")), ids="".join)
def test_preemption_does_not_depend_on_the_order_of_queues(queues):
    """Guarantee 9: Volcano lost one queue's preemptors while it visited another."""
    contested, idle, stuck = queues
    _, scheduler = scene(
        [QueueInfo(name) for name in queues],
        node("n1", 4),
        task("low", 4, node="n1", queue=contested),
        task("urgent", 4, queue=contested, priority=9),
        TaskInfo("web", Resource({"cpu": 1}), node="n1", queue=idle),
        TaskInfo("giant", Resource({"cpu": 999}), queue=stuck, priority=99),
        config=PREEMPTIVE,
    )

    result = scheduler.run_cycle(now=0)

    assert [(it.task, it.for_job) for it in result.evictions] == [("low", "urgent")]
    assert where(result.pipelined) == {"urgent": "n1"}


def test_freed_room_waits_for_a_preemptor_that_backs_off():
    """Guarantee 8: the victim's replacement took the room, for ever (kubernetes#93505)."""
    low = task("low", 4, node="n1", uid="1")
    high = task("high", 4, priority=9)
    cluster, scheduler = scene(node("n1", 4), OUT_OF_REACH, low, high, config=PREEMPTIVE)

    first = scheduler.run_cycle(now=0)
    assert where(first.evictions) == {"low": "n1"}
    assert where(first.pipelined) == {"high": "n1"}

    report(cluster, "low", phase="terminating")
    waiting = scheduler.run_cycle(now=1)
    assert (waiting.binds, waiting.evictions) == ((), ())

    cluster.remove(TaskInfo, "low", uid="1")
    [bind] = scheduler.run_cycle(now=2).binds
    cluster.refuse(bind, "the API server timed out")
    cluster.apply(attrs.evolve(low, node=None, uid="2"))

    backing_off = scheduler.run_cycle(now=2.5)
    assert (backing_off.binds, backing_off.evictions) == ((), ())
    assert where(backing_off.pipelined) == {"high": "n1"}
    assert backing_off.wake_at == 3

    last = scheduler.run_cycle(now=3)
    assert (where(last.binds), last.evictions) == ({"high": "n1"}, ())
    assert cluster.tasks["low"].status is TaskStatus.PENDING
    check_invariants(cluster)


@pytest.mark.parametrize("priority", [0, 9])
def test_a_newcomer_that_could_not_evict_the_nominee_leaves_its_room_alone(priority):
    cluster, scheduler = scene(
        [node("n1", 4), OUT_OF_REACH],
        gang("low", 2, 2, on=["n1"] * 2),
        task("high", 4, priority=9),
        config=PREEMPTIVE,
    )
    scheduler.run_cycle(now=0)
    cluster.remove(TaskInfo, "low-0")
    cluster.apply(task("newcomer", 2, priority=priority, created=-1))

    result = scheduler.run_cycle(now=1)

    assert (result.binds, where(result.pipelined)) == ((), {"high": "n1"})
    assert "nominated" in scheduler.explain("newcomer").reason
    cluster.remove(TaskInfo, "low-1")
    assert where(scheduler.run_cycle(now=2).binds) == {"high": "n1"}
