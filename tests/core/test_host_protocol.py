"""Guarantee 2: decisions are assumed until the host answers, however late or often it does."""

import pytest

from batchsched import Config, JobInfo, Scheduler, TaskInfo, TaskStatus, check_invariants
from tests.core.scenes import (
    GPU,
    PREEMPTIVE,
    apply,
    books,
    finish_evictions,
    gang,
    node,
    report,
    scene,
    task,
    where,
)


def test_a_bind_is_issued_once_and_holds_its_room_until_answered():
    cluster, scheduler = scene(node("n1", 4), task("t", 4, uid="u"))
    [bind] = scheduler.run_cycle(now=0).binds
    cluster.apply(task("next"))

    assert (bind.task, bind.node, bind.job, bind.uid) == ("t", "n1", "t", "u")
    assert not scheduler.run_cycle(now=10**6).binds


def test_a_report_without_a_node_never_undoes_a_bind():
    cluster, scheduler = scene(node("n1", 4), task("t", 4))
    [bind] = scheduler.run_cycle(now=0).binds

    report(cluster, "t", labels={"edited": "yes"})

    assert (cluster.tasks["t"].status, cluster.tasks["t"].node) == (TaskStatus.BOUND, "n1")
    assert not scheduler.run_cycle(now=1).binds
    cluster.refuse(bind)
    assert cluster.nodes["n1"].idle[GPU] == 4


def test_the_host_has_the_last_word_on_where_a_task_runs():
    cluster, scheduler = scene(node("n1", 4), node("n2", 4), task("t", 4))
    assert where(scheduler.run_cycle(now=0).binds) == {"t": "n1"}

    report(cluster, "t", node="n2")

    assert [cluster.nodes[name].idle[GPU] for name in ("n1", "n2")] == [4, 0]


def test_a_refused_bind_backs_off_ever_longer():
    cluster, scheduler = scene(node("n1", 4), task("t"))
    now, delays = 0, []
    for _ in range(6):
        [bind] = scheduler.run_cycle(now=now).binds
        cluster.refuse(bind, "no disk")
        waiting = scheduler.run_cycle(now=now + 0.5)
        assert not waiting.binds
        assert "no disk" in scheduler.explain("t").reason
        delays.append(waiting.wake_at - now)
        now = waiting.wake_at

    assert delays == [1, 2, 4, 8, 10, 10]


def test_freed_room_cuts_a_back_off_short():
    cluster, scheduler = scene(node("n1", 4), task("old", node="n1"), task("t"))
    cluster.refuse(scheduler.run_cycle(now=0).binds[0])
    assert not scheduler.run_cycle(now=0.1).binds

    cluster.remove(TaskInfo, "old")

    assert where(scheduler.run_cycle(now=0.2).binds) == {"t": "n1"}


def bind_again(cluster, scheduler, bind):
    cluster.refuse(bind)
    assert scheduler.run_cycle(now=60).binds


def replace_and_bind(cluster, scheduler, bind):
    cluster.apply(task("t", uid="2"))
    assert scheduler.run_cycle(now=1).binds


def recreate_and_bind(cluster, scheduler, bind):
    cluster.remove(TaskInfo, "t")
    cluster.apply(task("t", uid="1"))
    assert scheduler.run_cycle(now=1).binds


SUPERSEDING = {
    "confirmed": lambda cluster, *_: report(cluster, "t", node="n1"),
    "finished": lambda cluster, *_: report(cluster, "t", phase="succeeded"),
    "removed": lambda cluster, *_: cluster.remove(TaskInfo, "t"),
    "refused": lambda cluster, _, bind: cluster.refuse(bind),
    "bound again": bind_again,
    "replaced": replace_and_bind,
    "recreated": recreate_and_bind,
}


@pytest.mark.parametrize("since", SUPERSEDING)
def test_refusing_a_superseded_bind_does_nothing(since):
    cluster, scheduler = scene(node("n1", 4), task("t", uid="1"))
    [bind] = scheduler.run_cycle(now=0).binds
    SUPERSEDING[since](cluster, scheduler, bind)
    before = books(cluster)

    cluster.refuse(bind)

    assert books(cluster) == before


def test_a_new_uid_is_a_new_task_and_a_late_removal_misses_it():
    cluster, scheduler = scene(node("n1", 4), task("t", 4, uid="1", node="n1"))

    cluster.apply(task("t", 4, uid="2"))
    cluster.remove(TaskInfo, "t", uid="1")

    assert [(it.task, it.uid) for it in scheduler.run_cycle(now=0).binds] == [("t", "2")]
    cluster.remove(TaskInfo, "t", uid="2")
    assert not cluster.tasks


def test_a_new_uid_is_a_new_job_at_the_back_of_the_line():
    cluster, scheduler = scene(gang("a", 1, uid="1"), gang("b", 1))
    scheduler.run_cycle(now=0)

    apply(cluster, JobInfo("a", uid="2"), node("n1", 1))
    cluster.remove(JobInfo, "a", uid="1")

    assert "a" in cluster.jobs
    assert where(scheduler.run_cycle(now=1).binds) == {"b-0": "n1"}


def preempted():
    cluster, scheduler = scene(
        node("n1", 4), task("low", 4, node="n1"), task("high", 4, priority=9), config=PREEMPTIVE
    )
    return cluster, scheduler, scheduler.run_cycle(now=0)


def test_a_stale_report_never_undoes_an_eviction():
    cluster, scheduler, _ = preempted()

    report(cluster, "low", labels={"edited": "yes"})

    assert cluster.tasks["low"].status is TaskStatus.TERMINATING
    assert not scheduler.run_cycle(now=1).evictions


def test_refusing_an_eviction_ends_the_nominations_that_relied_on_it():
    cluster, scheduler, result = preempted()

    cluster.refuse(result.evictions[0], "its budget is spent")

    assert cluster.tasks["low"].status is TaskStatus.BOUND
    assert cluster.tasks["high"].status is TaskStatus.PENDING
    assert not cluster.nodes["n1"].pipelined
    check_invariants(cluster)
    waiting = scheduler.run_cycle(now=0.5)
    assert not waiting.evictions
    assert where(scheduler.run_cycle(now=waiting.wake_at).evictions) == {"low": "n1"}


def test_refusing_an_eviction_also_ends_another_jobs_nomination_to_that_room():
    cluster, scheduler = scene(
        node("n1", 4), task("low", 4, node="n1"), task("high", 2, priority=9), config=PREEMPTIVE
    )
    [eviction] = scheduler.run_cycle(now=0).evictions
    cluster.apply(task("follower", 2))
    assert set(where(scheduler.run_cycle(now=1).pipelined)) == {"high", "follower"}

    cluster.refuse(eviction)

    assert not scheduler.run_cycle(now=1.5).pipelined


def test_refusing_an_eviction_that_is_under_way_does_nothing():
    cluster, _, result = preempted()
    report(cluster, "low", phase="terminating")
    before = books(cluster)

    cluster.refuse(result.evictions[0])

    assert books(cluster) == before


def test_refusing_a_nomination_frees_the_room_of_its_whole_gang():
    cluster, scheduler = scene(
        node("n1", 4), task("old", 4, node="n1", phase="terminating"), gang("g", 2, 2)
    )
    first, _ = scheduler.run_cycle(now=0).pipelined

    cluster.refuse(first)

    assert not scheduler.run_cycle(now=0.5).pipelined
    assert len(scheduler.run_cycle(now=1).pipelined) == 2


def short_gang(*others, config=None):
    cluster, scheduler = scene(node("n1", 1), node("n2", 1), gang("g", 2, created=5), config=config)
    _, second = scheduler.run_cycle(now=10).binds
    cluster.refuse(second, "the node is unwell")
    apply(cluster, *others)
    return cluster, scheduler


def test_a_short_gang_is_completed_at_once_and_ahead_of_older_jobs():
    _, scheduler = short_gang(task("older", created=0))

    result = scheduler.run_cycle(now=10)

    assert (where(result.binds), result.evictions) == ({"g-1": "n2"}, ())


def test_a_short_gang_that_cannot_be_completed_is_released_whole():
    cluster, scheduler = short_gang(node("n2", 0))

    result = scheduler.run_cycle(now=11)

    [eviction] = result.evictions
    assert (eviction.task, eviction.for_job) == ("g-0", None)
    assert "refused" in eviction.cause
    finish_evictions(cluster, result)
    assert cluster.nodes["n1"].idle[GPU] == 1


def test_a_short_gang_does_not_go_ahead_of_a_higher_priority():
    _, scheduler = short_gang(task("urgent", priority=9))

    result = scheduler.run_cycle(now=11)

    assert (where(result.binds), where(result.evictions)) == ({"urgent": "n2"}, {"g-0": "n1"})


def test_a_protected_member_keeps_a_short_gang_from_being_released():
    cluster, scheduler = short_gang(node("n2", 0))
    report(cluster, "g-0", critical=True)

    assert not scheduler.run_cycle(now=11).evictions


def test_a_gang_that_lost_a_member_goes_first_but_is_not_released():
    cluster, scheduler = scene(node("n1", 1), gang("g", 2, on=["n1", None], created=5))
    cluster.apply(task("older", created=0))
    assert not scheduler.run_cycle(now=10).evictions

    cluster.apply(node("n2", 1))

    assert where(scheduler.run_cycle(now=11).binds) == {"g-1": "n2"}


def test_each_of_two_schedulers_on_one_cluster_sees_every_event():
    cluster, first = scene(node("n1", 1), task("old", node="n1"), task("t"))
    idle = Scheduler(cluster, Config(actions="enqueue"))
    assert not first.run_cycle(now=0).binds

    cluster.remove(TaskInfo, "old")
    idle.run_cycle(now=1)

    assert where(first.run_cycle(now=2).binds) == {"t": "n1"}


def test_the_result_lists_the_phases_that_changed_of_the_jobs_that_exist():
    cluster, scheduler = scene(node("n1", 2), task("stays"), task("goes"))
    assert scheduler.run_cycle(now=0).phases == {"stays": "Inqueue", "goes": "Inqueue"}
    assert scheduler.run_cycle(now=1).phases == {"stays": "Running", "goes": "Running"}
    assert not scheduler.run_cycle(now=2).phases

    cluster.remove(TaskInfo, "goes")
    report(cluster, "stays", phase="succeeded")

    assert scheduler.run_cycle(now=3).phases == {"stays": "Completed"}
