"""Guarantee 8: freed room goes to the task that it was freed for."""

import attrs
import pytest

from batchsched import Config, NodeInfo, QueueInfo, Resource, TaskInfo, TaskStatus
from tests.core.scenes import (
    GPU,
    OUT_OF_REACH,
    PREEMPTIVE,
    apply,
    gang,
    node,
    report,
    scene,
    task,
    where,
)


def nominated(*others, config=PREEMPTIVE):
    """`high` waits on n1 for `low` to go. `spare` could be evicted too, and need not be."""
    cluster, scheduler = scene(
        [node("n1", 4), task("low", 4, node="n1")],
        [node("n2", 4), task("spare", 4, node="n2", priority=1)],
        [task("high", 4, priority=9), OUT_OF_REACH],
        *others,
        config=config,
    )
    result = scheduler.run_cycle(now=0)
    assert (where(result.evictions), where(result.pipelined)) == ({"low": "n1"}, {"high": "n1"})
    return cluster, scheduler


def test_a_nominee_is_listed_in_every_cycle_and_evicts_nothing_more():
    cluster, scheduler = nominated()

    for now in (1, 2, 300, 599):
        cluster.apply(NodeInfo("noise", Resource(cpu=now)))
        result = scheduler.run_cycle(now=now)
        assert (where(result.pipelined), result.evictions) == ({"high": "n1"}, ())
        assert result.wake_at == 600


def test_a_nominee_binds_elsewhere_if_room_appears_sooner():
    cluster, scheduler = nominated()

    cluster.apply(node("n3", 4))
    result = scheduler.run_cycle(now=1)

    assert (where(result.binds), result.pipelined) == ({"high": "n3"}, ())
    assert not cluster.nodes["n1"].pipelined


def test_a_task_that_could_evict_the_nominee_takes_its_room_and_evicts_nobody():
    cluster, scheduler = nominated()
    report(cluster, "spare", preemptable=False)

    cluster.apply(task("top", 4, priority=99))
    result = scheduler.run_cycle(now=1)

    assert (where(result.pipelined), result.evictions) == ({"top": "n1"}, ())


def test_a_higher_priority_that_may_not_preempt_leaves_the_room_alone():
    cluster, scheduler = nominated()

    cluster.remove(TaskInfo, "low")
    cluster.apply(task("top", 4, priority=99, may_preempt=False))

    assert where(scheduler.run_cycle(now=1).binds) == {"high": "n1"}


def test_a_nominee_holds_its_queues_quota_too():
    cluster, scheduler = nominated(QueueInfo("default", capability=Resource({GPU: 8})))

    apply(cluster, node("small", 1), task("newcomer"))

    assert not scheduler.run_cycle(now=1).binds
    assert scheduler.explain("newcomer").resources == {GPU}


def test_a_nomination_survives_a_restart():
    cluster, _ = nominated()
    report(cluster, "low", phase="terminating")
    report(cluster, "high", nominated_node="n1")
    older = task("older", 4, priority=9, created=-1, may_preempt=False)
    cluster, scheduler = scene(cluster.objects(), older, config=PREEMPTIVE)

    result = scheduler.run_cycle(now=1000)
    assert (where(result.pipelined), result.evictions) == ({"high": "n1"}, ())
    assert result.wake_at == 1600

    cluster.remove(TaskInfo, "low")
    assert where(scheduler.run_cycle(now=1001).binds) == {"high": "n1"}


def test_reports_neither_erase_nor_renew_a_nomination():
    cluster, scheduler = nominated()

    for now, said in ((100, "n1"), (200, None), (300, "n2")):
        report(cluster, "high", nominated_node=said)
        result = scheduler.run_cycle(now=now)
        assert (where(result.pipelined), result.wake_at) == ({"high": "n1"}, 600)


def test_a_lapsed_nomination_looks_for_other_victims():
    cluster, scheduler = nominated()
    assert not scheduler.run_cycle(now=599).evictions

    result = scheduler.run_cycle(now=600)

    assert (where(result.pipelined), where(result.evictions)) == ({"high": "n2"}, {"spare": "n2"})
    assert cluster.nodes["n1"].idle[GPU] == 0


def test_the_timeout_is_configurable():
    config = Config(actions="allocate, preempt", nomination_timeout=30)
    cluster, scheduler = nominated(config=config)
    report(cluster, "spare", preemptable=False)

    assert scheduler.run_cycle(now=29).wake_at == 30
    lapsed = scheduler.run_cycle(now=30)

    assert (lapsed.pipelined, lapsed.wake_at) == ((), None)
    cluster.remove(TaskInfo, "low")
    assert where(scheduler.run_cycle(now=31).binds) == {"high": "n1"}


UNMEETABLE = {
    "node gone": lambda cluster: cluster.remove(NodeInfo, "n1"),
    "node shrunk": lambda cluster: cluster.apply(node("n1", 3)),
    "node cordoned": lambda cluster: cluster.apply(node("n1", 4, unschedulable=True)),
    "room taken": lambda cluster: cluster.apply(task("x", node="n1", managed=False)),
    "task grown": lambda cluster: report(cluster, "high", requests=Resource({GPU: 5})),
    "task gated": lambda cluster: report(cluster, "high", gates=["x"]),
    "queue closed": lambda cluster: cluster.apply(QueueInfo("default", open=False)),
}


@pytest.mark.parametrize("event", UNMEETABLE)
def test_a_nomination_that_can_no_longer_be_met_ends(event):
    cluster, scheduler = nominated()
    report(cluster, "spare", preemptable=False)

    UNMEETABLE[event](cluster)

    assert not scheduler.run_cycle(now=1).pipelined
    assert cluster.tasks["high"].node is None


def test_members_that_fit_wait_with_the_one_that_does_not():
    """Guarantee 3: Volcano holds their room for one cycle only."""
    leaving = task("old", node="n2", phase="terminating")
    cluster, scheduler = scene(node("n1", 1), node("n2", 1), OUT_OF_REACH, leaving, gang("g", 2))

    first = scheduler.run_cycle(now=0)
    cluster.apply(task("older", created=-1))
    second = scheduler.run_cycle(now=1)
    cluster.remove(TaskInfo, "old")

    assert (first.binds, second.binds) == ((), ())
    assert where(first.pipelined) == where(second.pipelined) == {"g-0": "n1", "g-1": "n2"}
    assert where(scheduler.run_cycle(now=2).binds) == where(first.pipelined)


def test_a_gang_that_loses_one_nomination_gives_up_the_others():
    leaving = task("old", node="n2", phase="terminating")
    cluster, scheduler = scene(node("n1", 1), node("n2", 1), leaving, gang("g", 2), task("next"))
    assert set(where(scheduler.run_cycle(now=0).pipelined)) == {"g-0", "g-1"}

    cluster.remove(NodeInfo, "n2")
    result = scheduler.run_cycle(now=1)

    assert not result.pipelined
    # A host that runs cycles only on events and at wake_at must not leave the room unused.
    later = scheduler.run_cycle(now=result.wake_at).binds if result.wake_at is not None else ()
    assert where([*result.binds, *later]) == {"next": "n1"}


def test_of_two_restored_nominations_to_one_room_the_higher_priority_keeps_it():
    claimant = task("a", 4, nominated_node="n1")
    cluster, scheduler = scene(
        [node("n1", 4), OUT_OF_REACH],
        task("old", 4, node="n1", phase="terminating"),
        [claimant, attrs.evolve(claimant, name="b", priority=1)],
    )

    assert where(scheduler.run_cycle(now=0).pipelined) == {"b": "n1"}
    assert cluster.tasks["a"].status is TaskStatus.PENDING
