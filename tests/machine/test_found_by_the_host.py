"""Faults that the hostile host found, each cut down to what matters."""

import attrs

from batchsched import (
    Cluster,
    Config,
    JobInfo,
    NodeInfo,
    QueueInfo,
    Resource,
    Scheduler,
    TaskInfo,
    TaskStatus,
    check_invariants,
)
from batchsched.framework import Plugin, Tally
from batchsched.testing.courier import Courier
from tests.machine.configs import config

ONE, TWO = Resource(cpu=1), Resource(cpu=2)
NODE = NodeInfo("n", TWO)


def scheduler_of(*objects, name="preemptive", plugin=None):
    configuration = config(name) if plugin is None else config(name).with_plugin(plugin)
    return Scheduler(Cluster(objects), configuration)


def test_a_task_that_requests_nothing_is_bound_though_preempt_comes_before_backfill():
    result = scheduler_of(NODE, TaskInfo("light")).run_cycle(now=0)

    assert [bind.task for bind in result.binds] == ["light"]


def test_a_nominee_that_waits_for_no_victim_asks_for_the_next_cycle_at_once():
    scheduler = scheduler_of(
        *(NODE, NodeInfo("m", TWO), QueueInfo("default", capability=TWO)),
        *(TaskInfo("old", TWO, node="n"), TaskInfo("urgent", TWO, priority=1)),
    )

    result = scheduler.run_cycle(now=5)

    assert [(it.task, it.node) for it in result.pipelined] == [("urgent", "m")]
    assert result.wake_at == 5


def test_a_refusal_in_mid_cycle_gives_no_time_in_the_past_to_wake_at():
    courier = Courier()
    scheduler = scheduler_of(NODE, TaskInfo("task", ONE, nominated_node="n"), plugin=courier)
    (bind,) = scheduler.run_cycle(now=0).binds
    courier.errand = lambda: scheduler.cluster.inbox.refuse(bind)

    assert scheduler.run_cycle(now=1000).wake_at == 1000


def test_reclaim_does_not_make_futile_what_preempt_has_just_evicted():
    scheduler = scheduler_of(
        *(NODE, QueueInfo("owner", deserved=TWO), TaskInfo("old", TWO, node="n")),
        *(TaskInfo("urgent", TWO, priority=1), TaskInfo("owed", TWO, queue="owner")),
        name="capacity",
    )

    result = scheduler.run_cycle(now=0)

    (eviction,), (nomination,) = result.evictions, result.pipelined
    assert eviction.for_job == nomination.job


def test_a_tally_that_leaves_out_terminating_tasks_survives_an_undone_eviction():
    @attrs.frozen
    class Running(Tally):
        def amounts(self, task):
            return [("running", 1)] if task.status is TaskStatus.BOUND else []

    class Counting(Plugin):
        def begin(self, session):
            session.tally_keys(Running())

    cluster = Cluster([NODE, TaskInfo("old", TWO, node="n"), JobInfo("new")])
    with Scheduler(cluster, Config().with_plugin(Counting())).session(now=0) as session:
        with session.statement("new") as statement:
            assert statement.evict("old")
        assert list(session.columns.tally(Running(), "running")) == [1]
    check_invariants(cluster)


def test_a_removed_job_of_one_is_given_no_phase():
    scheduler = scheduler_of(NODE, TaskInfo("task", ONE, node="n"))
    scheduler.run_cycle(now=0)
    scheduler.cluster.remove(TaskInfo, "task")

    assert scheduler.run_cycle(now=1).phases == {}


def test_an_eviction_holds_when_the_task_turns_out_to_be_on_another_node():
    scheduler = scheduler_of(NODE, TaskInfo("old", TWO))
    cluster = scheduler.cluster
    scheduler.run_cycle(now=0)
    cluster.apply(TaskInfo("urgent", TWO, priority=1))
    (eviction,) = scheduler.run_cycle(now=1).evictions

    cluster.apply(TaskInfo("old", TWO, node="m"))

    old = cluster.tasks["old"]
    assert (old.status, old.node) == (TaskStatus.TERMINATING, "m")
    cluster.refuse(eviction)
    assert (old.status, old.node) == (TaskStatus.BOUND, "m")


def test_a_job_that_is_removed_in_mid_cycle_does_not_stay_admitted():
    courier = Courier()
    scheduler = scheduler_of(
        NODE, JobInfo("gone"), TaskInfo("orphan", ONE, job="gone"), plugin=courier
    )
    courier.errand = lambda: scheduler.cluster.inbox.remove(JobInfo, "gone")
    scheduler.run_cycle(now=0)
    scheduler.cluster.apply(TaskInfo("new", ONE))

    assert [bind.task for bind in scheduler.run_cycle(now=1).binds] == ["new"]


def test_a_gang_is_released_though_the_member_whose_bind_was_refused_is_then_deleted():
    members = [TaskInfo(f"gang-{i}", ONE, job="gang") for i in range(2)]
    scheduler = scheduler_of(NODE, JobInfo("gang", min_available=2), *members)
    kept, refused = scheduler.run_cycle(now=0).binds
    scheduler.cluster.refuse(refused)
    scheduler.cluster.remove(TaskInfo, refused.task)

    assert [it.task for it in scheduler.run_cycle(now=1).evictions] == [kept.task]
