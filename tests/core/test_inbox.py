"""Guarantee 2: events from other threads, and the statements that they overtake."""

import threading
from collections.abc import Callable

import attrs
import pytest
from hypothesis import given

from batchsched import (
    BudgetInfo,
    Cluster,
    Config,
    HostPort,
    JobInfo,
    NodeInfo,
    QueueInfo,
    Resource,
    Scheduler,
    Taint,
    TaskInfo,
    TaskStatus,
    UsageError,
    check_invariants,
)
from batchsched.framework import Action
from tests.core.scenes import GPU, OUT_OF_REACH, node, scene, task, where
from tests.core.worlds import World, effort, features, seeds


@attrs.frozen
class Meanwhile(Action):
    """Stands in for another thread that speaks up after the other actions have planned."""

    event: Callable[[], object]

    def run(self, session):
        self.event()


def overtaken(cluster, event):
    planning = ["enqueue", "allocate", "preempt", "reclaim", "backfill"]
    config = Config(actions=[*planning, Meanwhile(lambda: event(cluster.inbox))])
    config = config.with_plugin("gang").with_plugin("pdb")
    result = Scheduler(cluster, config).run_cycle(now=0)
    check_invariants(cluster)
    return result


def test_inbox_events_take_effect_in_order_when_a_session_opens():
    cluster, scheduler = scene()
    cluster.inbox.apply(node("n1", 1))
    cluster.inbox.remove(NodeInfo, "n1")
    cluster.inbox.apply(node("n1", 2))
    cluster.inbox.apply(task("t", 2, uid="2"))
    cluster.inbox.remove(TaskInfo, "t", uid="1")
    assert (len(cluster.inbox), len(cluster.nodes)) == (5, 0)

    [bind] = scheduler.run_cycle(now=0).binds
    cluster.inbox.refuse(bind)
    scheduler.run_cycle(now=0)

    assert (len(cluster.inbox), cluster.nodes["n1"].idle[GPU]) == (0, 2)


def test_only_the_inbox_takes_events_during_a_session():
    cluster, scheduler = scene(node("n1", 1), task("t"))
    [bind] = scheduler.run_cycle(now=0).binds
    calls = [
        lambda: cluster.apply(node("n2", 1)),
        lambda: cluster.remove(NodeInfo, "n1"),
        lambda: cluster.refuse(bind),
    ]

    with scheduler.session(now=1):
        for call in calls:
            with pytest.raises(UsageError, match="inbox"):
                call()
        for call in (scheduler.run_cycle, scheduler.fork):
            with pytest.raises(UsageError, match="session"):
                call()
        cluster.inbox.apply(node("n2", 1))
        assert list(cluster.nodes) == ["n1"]

    assert list(cluster.nodes) == ["n1", "n2"]


PORT = [HostPort(80)]
OVERTAKING = {
    "node gone": lambda inbox: inbox.remove(NodeInfo, "n2"),
    "node shrunk": lambda inbox: inbox.apply(node("n2", 1)),
    "node cordoned": lambda inbox: inbox.apply(node("n2", 2, unschedulable=True)),
    "node tainted": lambda inbox: inbox.apply(node("n2", 2, taints=[Taint("x")])),
    "room taken": lambda inbox: inbox.apply(task("x", node="n2", managed=False)),
    "port taken": lambda inbox: inbox.apply(task("x", 0, node="n2", constraints=PORT)),
    "member gone": lambda inbox: inbox.remove(TaskInfo, "g-1"),
    "member grown": lambda inbox: inbox.apply(task("g-1", 3, job="g")),
    "member gated": lambda inbox: inbox.apply(task("g-1", 2, job="g", gates=["x"])),
    "member replaced": lambda inbox: inbox.apply(task("g-1", 2, job="g", uid="2")),
    "member moved out": lambda inbox: inbox.apply(task("g-1", 2, job="other")),
    "job gone": lambda inbox: inbox.remove(JobInfo, "g"),
    "minimum raised": lambda inbox: inbox.apply(JobInfo("g", queue="q", min_available=3)),
    "queue gone": lambda inbox: inbox.remove(QueueInfo, "q"),
    "queue closed": lambda inbox: inbox.apply(QueueInfo("q", open=False)),
    "queue capped": lambda inbox: inbox.apply(QueueInfo("q", capability=Resource({GPU: 3}))),
}


def a_gang_and_a_bystander():
    members = [task(f"g-{i}", 2, job="g", uid="1", constraints=PORT) for i in range(2)]
    bystander = [NodeInfo("n3", Resource(memory=1)), TaskInfo("web", Resource(memory=1))]
    job = JobInfo("g", queue="q", min_available=2)
    nodes = [node("n1", 2), node("n2", 2), OUT_OF_REACH]
    return Cluster([QueueInfo("q"), *nodes, job, *members, *bystander])


@pytest.mark.parametrize("event", OVERTAKING)
def test_an_overtaken_statement_is_refused_whole_and_other_jobs_go_on(event):
    cluster = a_gang_and_a_bystander()

    result = overtaken(cluster, OVERTAKING[event])

    assert where(result.binds) == {"web": "n3"}
    assert [(it.job, list(it.tasks)) for it in result.refused] == [("g", ["g-0", "g-1"])]
    assert result.wake_at == 0
    assert not cluster.nodes["n1"].used


def test_events_that_leave_a_plan_sound_refuse_nothing():
    cluster = a_gang_and_a_bystander()

    result = overtaken(cluster, lambda inbox: inbox.apply(node("n2", 2, labels={"new": "yes"})))

    assert (where(result.binds), result.refused) == ({"g-0": "n1", "g-1": "n2", "web": "n3"}, ())


def test_a_refused_job_is_tried_again_in_the_next_cycle():
    cluster = Cluster([node("n1", 1), node("n2", 1), task("t")])
    events = [lambda: None, lambda: cluster.inbox.apply(task("x", node="n1", managed=False))]
    actions = ["allocate", Meanwhile(lambda: events.pop()())]
    scheduler = Scheduler(cluster, Config(actions=actions))

    assert scheduler.run_cycle(now=0).refused
    assert where(scheduler.run_cycle(now=0).binds) == {"t": "n2"}


LOW = task("low", 4, node="n1", labels={"app": "db"})
SAVING = {
    "preemptor gone": lambda inbox: inbox.remove(TaskInfo, "high"),
    "victim protected": lambda inbox: inbox.apply(attrs.evolve(LOW, critical=True)),
    "victim promoted": lambda inbox: inbox.apply(attrs.evolve(LOW, priority=99)),
    "budget spent": lambda inbox: inbox.apply(BudgetInfo("b", selector={"app": "db"}, allowed=0)),
    "preemptor may not": lambda inbox: inbox.apply(task("high", 2, priority=9, may_preempt=False)),
    "preemptor demoted": lambda inbox: inbox.apply(task("high", 2, priority=0)),
}


@pytest.mark.parametrize("event", SAVING)
def test_an_overtaken_eviction_is_refused_with_whatever_relied_on_it(event):
    waiting = [task("high", 2, priority=9), task("follower", 2)]
    cluster = Cluster([node("n1", 4), OUT_OF_REACH, LOW, *waiting])

    result = overtaken(cluster, SAVING[event])

    assert (result.evictions, result.pipelined) == ((), ())
    assert [it.job for it in result.refused] == ["high", "follower"]
    assert cluster.tasks["low"].status is TaskStatus.BOUND


class ByInbox:
    """A cluster as another thread uses it."""

    def __init__(self, cluster):
        self.tasks, self.jobs = cluster.tasks, cluster.jobs
        self.apply, self.remove = cluster.inbox.apply, cluster.inbox.remove


@effort(0.6)
@given(seed=seeds, features=features)
def test_what_survives_random_events_is_sound(seed, features):
    world = World(seed, (*features, "priorities", "residents"), nodes=3, jobs=8)
    cluster = Cluster(world.objects)

    result = overtaken(cluster, lambda _: world.stir(ByInbox(cluster)))

    for bind in result.binds:
        bound = cluster.tasks[bind.task]
        assert bound.job.reaches_minimum()
        assert all(cluster.nodes[bind.node].idle[name] >= 0 for name in bound.info.requests)
    for eviction in result.evictions:
        assert cluster.jobs[eviction.for_job].reaches_minimum("placed")


def test_threads_that_feed_the_inbox_lose_no_event():
    cluster, scheduler = scene([node(f"n{i}", 200) for i in range(4)])

    def feed(prefix):
        for i in range(200):
            cluster.inbox.apply(task(f"{prefix}{i}"))
            if i % 2:
                cluster.inbox.remove(TaskInfo, f"{prefix}{i}")

    threads = [threading.Thread(target=feed, args=[prefix]) for prefix in "abcd"]
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        scheduler.run_cycle(now=0)
    scheduler.run_cycle(now=0)

    assert set(cluster.tasks) == {f"{prefix}{i}" for prefix in "abcd" for i in range(0, 200, 2)}
    assert {it.status for it in cluster.tasks.values()} == {TaskStatus.BOUND}
    check_invariants(cluster)
