"""Faults that the hostile host found, each cut down to what matters."""

import attrs
import pytest

from batchsched import (
    Card,
    CardRequest,
    Cluster,
    Config,
    JobInfo,
    NodeAffinity,
    NodeGroups,
    NodeInfo,
    PluginError,
    QueueInfo,
    Resource,
    Scheduler,
    Selector,
    Spread,
    TaskAffinity,
    TaskInfo,
    TaskPhase,
    TaskStatus,
    check_invariants,
)
from batchsched.framework import Plugin, Tally
from batchsched.framework.placement.search import Steps
from batchsched.testing.courier import Courier
from tests.machine.configs import config

ONE, TWO = Resource(cpu=1), Resource(cpu=2)
NODE = NodeInfo("n", TWO)


def on(pool):
    return {"constraints": [NodeAffinity({"pool": pool})]}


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


def test_room_held_for_a_nominee_is_the_reason_for_other_jobs_only():
    scheduler = scheduler_of(
        *(NODE, TaskInfo("old", TWO, node="n", phase="terminating"), JobInfo("own")),
        *(
            TaskInfo("nominee", TWO, job="own", nominated_node="n"),
            TaskInfo("fellow", ONE, job="own"),
        ),
        TaskInfo("stranger", ONE),
    )
    scheduler.run_cycle(now=0)

    reasons = scheduler.reasons()

    assert "nominated" in reasons["stranger"]
    assert "nominated" not in reasons["fellow"]


def gang_of(name, size, minimum):
    tasks = [TaskInfo(f"{name}-{i}", ONE, job=name) for i in range(size)]
    return [JobInfo(name, min_available=minimum), *tasks]


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_gangs_are_released_in_one_order_whatever_that_of_the_refusals(order):
    scheduler = scheduler_of(NodeInfo("n", TWO * 2), *gang_of("a", 2, 2), *gang_of("b", 2, 2))
    binds = {bind.task: bind for bind in scheduler.run_cycle(now=0).binds}
    for job in order:
        scheduler.cluster.refuse(binds[f"{job}-0"])
    scheduler.cluster.apply(NODE)

    assert [it.task for it in scheduler.run_cycle(now=1).evictions] == ["a-1", "b-1"]


def test_a_gang_that_backs_off_is_completed_at_once_when_another_refusal_leaves_it_short():
    scheduler = scheduler_of(NodeInfo("n", ONE * 3), *gang_of("a", 3, 2))
    first, second, _ = scheduler.run_cycle(now=0).binds
    scheduler.cluster.refuse(first)
    assert not scheduler.run_cycle(now=0).binds
    scheduler.cluster.refuse(second)

    assert scheduler.run_cycle(now=0).binds
    assert scheduler.cluster.jobs["a"].reaches_minimum()


def test_a_gang_that_is_nominated_anew_does_not_sleep_beside_room_for_all_of_it():
    scheduler = scheduler_of(
        *(NodeInfo("m", ONE * 3), TaskInfo("old", ONE, node="n", phase="terminating")),
        *(NodeInfo("n", ONE), JobInfo("gang", min_available=2)),
        TaskInfo("gang-0", ONE, job="gang", nominated_node="n"),
        TaskInfo("gang-1", ONE, job="gang"),
    )

    result = scheduler.run_cycle(now=0)

    assert len(result.binds) == 2 or result.wake_at == 0


def test_a_job_that_already_runs_does_not_sleep_behind_admission():
    scheduler = scheduler_of(
        *(NODE, JobInfo("job", min_resources=Resource(cpu=100))),
        *(TaskInfo("runs", ONE, job="job", node="n"), TaskInfo("waits", ONE, job="job")),
    )

    result = scheduler.run_cycle(now=0)

    assert result.binds or result.wake_at == 0


def test_a_job_whose_queue_is_removed_is_not_offered_to_reclaim():
    scheduler = scheduler_of(
        *(QueueInfo("gone"), TaskInfo("runs", node="n"), TaskInfo("waits", queue="gone")),
        name="drf-tree",
    )
    scheduler.run_cycle(now=0)
    scheduler.cluster.remove(QueueInfo, "gone")

    assert not scheduler.run_cycle(now=1).evictions
    assert "'gone' does not exist" in scheduler.reasons()["waits"]


def test_a_failed_cycle_does_not_forget_a_gang_that_is_to_be_released():
    courier = Courier()
    scheduler = scheduler_of(NODE, *gang_of("a", 2, 2), plugin=courier)
    kept, refused = scheduler.run_cycle(now=0).binds
    scheduler.cluster.refuse(refused)
    scheduler.cluster.remove(TaskInfo, refused.task)
    courier.errand = lambda: 1 / 0
    with pytest.raises(PluginError):
        scheduler.run_cycle(now=1)

    assert [it.task for it in scheduler.run_cycle(now=2).evictions] == [kept.task]


def test_no_share_joins_a_nominee_on_a_card_that_is_still_taken_whole():
    half, gpu = [CardRequest(fraction=0.5)], Resource({"nvidia.com/gpu": 1})
    scheduler = scheduler_of(
        NodeInfo("n", gpu, cards=[Card("c0")]),
        TaskInfo("whole", gpu, node="n", phase="terminating"),
        TaskInfo("nominee", card_requests=half, nominated_node="n"),
        TaskInfo("newcomer", card_requests=half),
        name="cards",
    )

    result = scheduler.run_cycle(now=0)

    assert not result.binds
    assert "nominee" in [it.task for it in result.pipelined]


def test_a_failed_cycle_does_not_count_a_refusal_twice():
    courier = Courier()
    scheduler = scheduler_of(NODE, TaskInfo("task", ONE), plugin=courier)
    scheduler.cluster.refuse(scheduler.run_cycle(now=0).binds[0])
    courier.fuse = 0
    with pytest.raises(PluginError):
        scheduler.run_cycle(now=1)
    courier.fuse = None

    assert scheduler.fork().run_cycle(now=1).binds
    assert scheduler.run_cycle(now=1).binds


def test_a_job_whose_place_an_event_took_may_preempt_in_the_next_cycle():
    courier = Courier()
    scheduler = scheduler_of(TaskInfo("urgent", TWO, priority=8), plugin=courier)
    scheduler.run_cycle(now=0)
    scheduler.cluster.apply(NODE)
    courier.errand = lambda: scheduler.cluster.inbox.apply(TaskInfo("rival", ONE, node="n"))
    assert scheduler.run_cycle(now=0).refused

    assert [it.task for it in scheduler.run_cycle(now=0).evictions] == ["rival"]


@pytest.mark.parametrize("order", ["012", "210"])
def test_rank_lists_its_victims_by_name(order):
    old = [TaskInfo(f"old-{i}", ONE, job="old", node="n") for i in order]
    nodes, urgent = NodeInfo("n", Resource(cpu=3)), TaskInfo("urgent", TWO, priority=1)
    result = scheduler_of(nodes, JobInfo("old"), *old, urgent, name="rank").run_cycle(now=0)

    assert [it.task for it in result.evictions] == ["old-0", "old-1", "old-2"]


def test_nobody_evicts_the_partner_that_its_affinity_needs():
    partner = TaskInfo("partner", TWO, node="n", labels={"app": "green"})
    urgent = TaskInfo(
        "urgent", TWO, priority=5, constraints=[TaskAffinity(Selector({"app": "green"}))]
    )

    assert not scheduler_of(NODE, partner, urgent, name="rank").run_cycle(now=0).evictions


def test_rank_grows_a_parked_job_when_a_fork_does():
    old = [TaskInfo(f"old-{i}", ONE, job="old", node="n") for i in range(2)]
    elastic = [TaskInfo("first", job="elastic", node="n"), TaskInfo("second", ONE, job="elastic")]
    jobs = JobInfo("old", min_available=2), JobInfo("elastic", priority=8)
    scheduler = scheduler_of(NODE, *jobs, *old, *elastic, name="rank")
    scheduler.run_cycle(now=0)
    scheduler.cluster.apply(TaskInfo("urgent", ONE, priority=8))

    expected = scheduler.fork().run_cycle(now=0)

    assert expected.evictions
    assert scheduler.run_cycle(now=0) == expected
    assert "second" in [it.task for it in scheduler.run_cycle(now=0).pipelined]


def test_without_the_gang_plugin_a_job_with_few_tasks_preempts_as_it_is_admitted():
    job = JobInfo("urgent", min_available=3, min_resources=TWO, priority=8)
    old = JobInfo("old", min_resources=TWO), TaskInfo("victim", TWO, job="old", node="n")
    scheduler = scheduler_of(NODE, *old, job, TaskInfo("one", TWO, job="urgent"), name="no-gang")

    assert [it.task for it in scheduler.run_cycle(now=0).evictions] == ["victim"]


def test_a_gang_that_a_later_plan_took_whole_does_not_get_its_surplus_back():
    nodes = NodeInfo("a", TWO, labels={"pool": "a"}), NodeInfo("b", ONE, labels={"pool": "b"})
    members = [TaskInfo(f"old-{i}", ONE, job="old", node=node) for i, node in enumerate("aab")]
    first = TaskInfo("first", ONE, priority=9, **on("a"))
    second = TaskInfo("second", ONE, priority=8, **on("b"))
    scheduler = scheduler_of(*nodes, JobInfo("old", min_available=2), *members, first, second)

    evicted = {it.task for it in scheduler.run_cycle(now=0).evictions}

    assert evicted == {"old-0", "old-1", "old-2"}


def test_drf_lets_no_job_preempt_its_equal():
    node = NodeInfo("n", Resource(pods=1))
    roomy = NodeInfo("roomy", ONE, unschedulable=True)
    scheduler = scheduler_of(node, roomy, TaskInfo("old", node="n"), TaskInfo("new"), name="drf")

    assert not scheduler.run_cycle(now=0).evictions


@pytest.mark.parametrize("name", ["easy", "fcfs", "rank"])
def test_a_parked_job_whose_start_an_event_overtook_is_tried_again(name):
    courier = Courier()
    old = TaskInfo("old", TWO, node="n")
    scheduler = scheduler_of(NODE, old, TaskInfo("task", TWO), name=name, plugin=courier)
    cluster = scheduler.cluster
    scheduler.run_cycle(now=0)
    cluster.remove(TaskInfo, "old")
    courier.errand = lambda: cluster.inbox.apply(TaskInfo("rival", ONE, node="n", managed=False))
    assert scheduler.run_cycle(now=1).refused
    cluster.remove(TaskInfo, "rival")

    assert [it.task for it in scheduler.run_cycle(now=2).binds] == ["task"]


def test_rank_passes_over_a_victim_that_has_only_finished_tasks_left():
    old = [
        TaskInfo("old-0", ONE, job="old", node="n"),
        TaskInfo("old-1", job="old", phase=TaskPhase.SUCCEEDED),
    ]
    short = JobInfo("short", min_available=2, priority=2), TaskInfo("lone", job="short")
    urgent = TaskInfo("urgent", TWO, priority=5)
    result = scheduler_of(NODE, JobInfo("old"), *old, *short, urgent, name="rank").run_cycle(now=0)

    assert [it.task for it in result.evictions] == ["old-0"]


def test_a_job_is_not_moved_for_the_room_that_is_kept_for_its_later_tasks():
    driver = JobInfo("spark", min_resources=TWO), TaskInfo("driver", job="spark")
    scheduler = scheduler_of(NODE, *driver, TaskInfo("waiting", ONE), name="production")
    assert [it.task for it in scheduler.run_cycle(now=0).binds] == ["driver"]

    assert not scheduler.run_cycle(now=0).evictions


def test_no_task_moves_to_where_it_upsets_the_spread_of_the_job_that_it_moves_for():
    red, spread = {"app": "red"}, Spread(Selector({"app": "red"}))
    nodes = NODE, NodeInfo("other", TWO, unschedulable=True)
    waiting = TaskInfo("waiting", ONE, labels=red, constraints=[spread])
    scheduler = scheduler_of(
        *nodes, TaskInfo("old", node="n", labels=red), waiting, name="consolidate"
    )

    assert not scheduler.run_cycle(now=0).evictions


def test_a_gang_with_a_choice_of_members_reclaims_no_more_than_its_share():
    queues = QueueInfo("owner", deserved=TWO), QueueInfo("guest", deserved=ONE)
    old = TaskInfo("old", TWO, queue="guest", node="n")
    gang = [TaskInfo(name, size, job="gang") for name, size in (("a", TWO), ("b", ONE), ("c", ONE))]
    job, node = JobInfo("gang", queue="owner", min_available=2), NodeInfo("n", Resource(cpu=3))
    result = scheduler_of(node, *queues, old, job, *gang, name="capacity").run_cycle(now=0)

    assert {it.task for it in result.pipelined} == {"b", "c"}


def test_a_nomination_ends_if_its_node_goes_during_the_cycle():
    courier = Courier()
    old, urgent = TaskInfo("old", TWO, node="n"), TaskInfo("urgent", TWO, priority=8)
    scheduler = scheduler_of(NODE, old, urgent, plugin=courier)
    assert scheduler.run_cycle(now=0).pipelined
    courier.errand = lambda: scheduler.cluster.inbox.remove(NodeInfo, "n")

    assert not scheduler.run_cycle(now=1).pipelined


@pytest.mark.parametrize(
    "queue",
    [
        QueueInfo("team", deserved=Resource(cpu=20), node_groups=NodeGroups(required=["g"])),
        QueueInfo(
            "team",
            node_groups=NodeGroups(required=["g"]),
            annotations={"volcano.sh/nodegroup-resource-limits": '{"g": {"cpu": "20"}}'},
        ),
    ],
    ids=["what cannot be reclaimed", "a node group"],
)
def test_a_limit_that_a_filter_keeps_costs_a_gang_no_long_search(queue, monkeypatch):
    steps = []
    monkeypatch.setattr(Steps, "take", lambda self, count=1: steps.append(count))
    labels = {"volcano.sh/nodegroup-name": "g"}
    nodes = [NodeInfo(f"n{i}", Resource(cpu=8), labels=labels) for i in range(6)]
    job = JobInfo("gang", queue="team", min_available=12, preemptable=False)
    gang = [TaskInfo(f"gang-{i}", TWO if i else ONE, job="gang") for i in range(12)]
    scheduler = scheduler_of(*nodes, queue, job, *gang, name="production")

    assert not scheduler.run_cycle(now=0).binds
    assert len(steps) < 10


def test_nobody_moves_for_a_job_whose_room_another_would_take_with_the_new_places():
    four = Resource(cpu=4)
    nodes = NodeInfo("a", four), NodeInfo("b", four)
    running = TaskInfo("old", TWO, node="a"), TaskInfo("pinned", TWO, node="b", preemptable=False)
    gang = [TaskInfo(name, size, job="urgent") for name, size in (("large", four), ("small", TWO))]
    waiting = JobInfo("urgent", min_available=2, priority=3), *gang, TaskInfo("wide", four)
    result = scheduler_of(*nodes, *running, *waiting, name="production").run_cycle(now=0)

    assert [(it.task, it.for_job) for it in result.evictions] == [("old", "urgent")]


def test_a_task_on_a_lost_node_does_not_open_anothers_guarantee():
    queues = QueueInfo("idle", guarantee=TWO), QueueInfo("lost"), QueueInfo("a"), QueueInfo("b")
    tasks = [TaskInfo(name, ONE, queue=name) for name in "ab"]
    lost = TaskInfo("lost", Resource(cpu=3), queue="lost", node="gone", preemptable=False)
    scheduler = scheduler_of(NodeInfo("n", Resource(cpu=3)), *queues, lost, *tasks, name="capacity")

    assert len(scheduler.run_cycle(now=0).binds) < 2


def test_a_queue_that_loses_a_victim_reclaims_before_a_borrower_starts():
    nodes = [NodeInfo(n, size, labels={"pool": n}) for n, size in (("x", TWO), ("y", ONE))]
    queues = QueueInfo("a", deserved=ONE), QueueInfo("b", deserved=TWO), QueueInfo("guest")
    tasks = [
        TaskInfo("loan", TWO, queue="a", node="x"),
        TaskInfo("owner", TWO, queue="b", **on("x")),
        TaskInfo("entitled", ONE, queue="a", **on("y")),
        TaskInfo("borrower", ONE, queue="guest", **on("y")),
    ]
    result = scheduler_of(*nodes, *queues, *tasks, name="capacity").run_cycle(now=0)

    assert [it.task for it in result.binds] == ["entitled"]


def test_a_gang_that_lost_its_surplus_goes_whole_with_the_task_that_it_just_gained():
    nodes = [NodeInfo(name, ONE, labels={"pool": name}) for name in "abc"]
    gang = [TaskInfo(f"old-{at}", ONE, job="old", node=at) for at in "ab"]
    gang.append(TaskInfo("old-c", ONE, job="old"))
    queues = QueueInfo("default", deserved=ONE, priority=1), QueueInfo("two", deserved=ONE)
    first = TaskInfo("first", ONE, priority=9, **on("a"))
    second = TaskInfo("second", ONE, queue="two", **on("c"))
    job = JobInfo("old", min_available=2)
    scheduler = scheduler_of(*nodes, *queues, job, *gang, first, second, name="capacity")

    assert {it.task for it in scheduler.run_cycle(now=0).evictions} == {"old-a", "old-b"}


def test_a_vetoed_job_is_still_a_rival_of_the_next_to_evict():
    def size(cpu, gpus):
        return Resource({"cpu": cpu, "nvidia.com/gpu": gpus})

    queues = QueueInfo("default", deserved=size(4, 1)), QueueInfo("owner", deserved=size(4, 4))
    tasks = [
        TaskInfo("old", size(1, 4), node="n"),
        TaskInfo("first", size(1, 2), priority=5),
        TaskInfo("second", size(4, 1), priority=3),
        TaskInfo("owner", size(1, 4), queue="owner"),
    ]
    scheduler = scheduler_of(NodeInfo("n", size(4, 4)), *queues, *tasks, name="capacity")

    assert [it.for_job for it in scheduler.run_cycle(now=0).evictions] == ["owner"]


def test_a_job_that_a_newly_admitted_ones_room_kept_out_is_soon_tried_again():
    node, queue = NodeInfo("n", Resource(cpu=4)), QueueInfo("default", capability=TWO)
    running = TaskInfo("low", ONE, node="n"), TaskInfo("high", ONE, node="n", priority=8)
    podless = JobInfo("a", min_resources=ONE, priority=5)
    job = JobInfo("f", min_resources=ONE, priority=5), TaskInfo("task", ONE, job="f")
    scheduler = scheduler_of(node, queue, *running, podless, *job, name="production")

    assert scheduler.run_cycle(now=0).wake_at == 1
    assert [it.task for it in scheduler.run_cycle(now=1).evictions] == ["low"]


def test_no_job_gets_reserved_room_by_evicting_a_task_that_the_reservation_waits_for():
    def job(name, size, node=None, **fields):
        return JobInfo(name, **fields), TaskInfo(
            name, size, job=name, node=node, started=node and 0
        )

    scheduler = scheduler_of(
        NodeInfo("n", Resource(cpu=4)),
        *job("long", Resource(cpu=3), "n", estimate=1000, priority=9),
        *job("short", ONE, "n", estimate=20),
        *job("overdue", Resource(cpu=4), max_wait=0, priority=1),
        *job("late", ONE, priority=1),
        name="production",
    )

    assert not scheduler.run_cycle(now=0).evictions


def test_a_task_is_not_bound_beside_a_partner_that_is_taken_back():
    blue = {"app": "blue"}
    tasks = [
        TaskInfo("partner", ONE, labels=blue, priority=1),
        TaskInfo("follower", ONE, constraints=[TaskAffinity(Selector(blue))], queue="other"),
        TaskInfo("owner", ONE, queue="owner"),
    ]
    queues = [
        QueueInfo("default", priority=2),
        QueueInfo("other", priority=1, deserved=ONE),
        QueueInfo("owner", deserved=ONE),
    ]
    result = scheduler_of(NODE, *queues, *tasks, name="capacity").run_cycle(now=0)

    assert [it.task for it in result.binds] == ["owner"]
    assert result.wake_at == 0


def test_a_parked_task_that_is_given_a_moved_ones_room_is_bound_at_once():
    nodes, queue = [NodeInfo("a", TWO), NodeInfo("b", ONE)], QueueInfo("capped", capability=ONE)
    tasks = TaskInfo("moved", ONE, job="job", node="a"), TaskInfo("heir", ONE, job="job")
    job, wide = JobInfo("job", queue="capped"), TaskInfo("wide", TWO)
    scheduler = scheduler_of(*nodes, queue, job, *tasks, name="production")
    scheduler.run_cycle(now=0)
    scheduler.cluster.apply(wide)
    assert scheduler.run_cycle(now=1).evictions

    assert [it.task for it in scheduler.run_cycle(now=2).binds] == ["heir"]


def test_room_is_not_kept_for_a_borrower_from_the_queue_that_would_reclaim_it():
    gpu = "nvidia.com/gpu"
    borrower = JobInfo("a", queue="other", min_resources=Resource({"cpu": 1, gpu: 4}))
    tasks = TaskInfo("large", Resource({gpu: 4}), job="a"), TaskInfo("small", Resource({gpu: 1}))
    node = NodeInfo("n", Resource({"cpu": 2, gpu: 4}))
    scheduler = scheduler_of(node, QueueInfo("other"), borrower, *tasks, name="production")

    assert [it.task for it in scheduler.run_cycle(now=0).binds] == ["small"]


def test_a_later_nominee_loses_the_room_of_a_victim_that_is_given_up_on():
    scheduler = scheduler_of(NODE, TaskInfo("old", TWO, node="n"), TaskInfo("a", ONE, priority=8))
    scheduler.run_cycle(now=0)
    scheduler.cluster.apply(TaskInfo("b", ONE, priority=8))
    assert len(scheduler.run_cycle(now=10).pipelined) == 2

    assert not scheduler.run_cycle(now=600).pipelined
