"""Guarantee 1: the books are exact, in any order and at any size."""

import attrs
import pytest
from hypothesis import given

from batchsched import (
    Cluster,
    InputError,
    JobInfo,
    NodeInfo,
    QueueInfo,
    Resource,
    Scheduler,
    TaskInfo,
    check_invariants,
)
from tests.core.scenes import GPU, PREEMPTIVE, books, gang, node, scene, task, where
from tests.core.worlds import World, effort, features, seeds


@effort(0.6)
@given(seed=seeds, features=features)
def test_any_arrival_order_gives_the_same_books(seed, features):
    """Objects also come twice, come changed at first, or go and return."""
    world = World(seed, (*features, "residents"))
    histories = []
    for info in world.objects:
        detours = [[], [info], [info, (type(info), info.name)]]
        if isinstance(info, TaskInfo):
            detours.append([attrs.evolve(info, requests=world.requests(), node=None)])
        elif isinstance(info, JobInfo):
            detours.append([attrs.evolve(info, queue="elsewhere", role_minimums={"a": 1})])
        elif isinstance(info, NodeInfo):
            detours.append([world.node(info.name)])
        histories.append([*world.pick(detours), info])

    cluster = Cluster()
    while histories := [it for it in histories if it]:
        event = world.pick(histories).pop(0)
        cluster.remove(*event) if isinstance(event, tuple) else cluster.apply(event)

    expected = Cluster(world.objects)
    assert books(cluster) == books(expected)
    check_invariants(cluster)
    assert Scheduler(cluster).run_cycle(now=9) == Scheduler(expected).run_cycle(now=9)


@effort(0.3)
@given(seed=seeds, features=features)
def test_removing_everything_leaves_an_empty_cluster(seed, features):
    world = World(seed, features)
    cluster = Cluster(world.objects)
    Scheduler(cluster, PREEMPTIVE).run_cycle(now=0)

    for info in world.random.sample(world.objects, len(world.objects)):
        cluster.remove(type(info), info.name)

    assert books(cluster) == books(Cluster())
    check_invariants(cluster)


def test_a_node_that_returns_still_has_its_tasks():
    cluster, scheduler = scene(node("n1", 4), task("ours", 3))
    scheduler.run_cycle(now=0)

    cluster.remove(NodeInfo, "n1")
    cluster.apply(task("next", 2))
    assert not scheduler.run_cycle(now=1).binds
    cluster.apply(node("n1", 4))

    assert not scheduler.run_cycle(now=2).binds
    assert cluster.nodes["n1"].idle[GPU] == 1


@pytest.mark.parametrize(
    ("phase", "used", "releasing", "allocated"),
    [
        ("active", 3, 0, 3),
        ("terminating", 3, 3, 0),
        ("unknown", 3, 0, 0),
        ("succeeded", 0, 0, 0),
        ("failed", 0, 0, 0),
    ],
)
def test_what_a_task_counts_for_in_each_phase(phase, used, releasing, allocated):
    cluster, _ = scene(node("n1", 4), task("t", 3, node="n1", phase=phase))

    assert (cluster.nodes["n1"].used[GPU], cluster.nodes["n1"].releasing[GPU]) == (used, releasing)
    assert cluster.queues["default"].allocated[GPU] == allocated


def test_another_schedulers_task_counts_on_its_node_alone_and_is_never_moved():
    cluster, scheduler = scene(
        node("n1", 4),
        task("placed", 4, node="n1", managed=False),
        TaskInfo("unplaced", managed=False),
        task("urgent", priority=9),
        config=PREEMPTIVE,
    )

    result = scheduler.run_cycle(now=0)

    assert (result.binds, result.evictions) == ((), ())
    assert not cluster.queues["default"].allocated


HUGE = [2**53 + 1, 2**62 - 1, 2**62, 2**63 - 1, 2**63, 2**64 + 1, 10**24]


@pytest.mark.parametrize("size", HUGE)
def test_huge_amounts_are_exact_to_the_byte(size):
    cluster, scheduler = scene(
        [NodeInfo(name, Resource(memory=size)) for name in ("n1", "n2", "n3")],
        [TaskInfo(f"on-{name}", Resource(memory=size), node=name) for name in ("n2", "n3")],
        TaskInfo("a-too-large", Resource(memory=size + 1)),
        TaskInfo("b-nearly-all", Resource(memory=size - 2)),
        TaskInfo("c-three", Resource(memory=3)),
        TaskInfo("d-two", Resource(memory=2)),
    )

    assert where(scheduler.run_cycle(now=0).binds) == {"b-nearly-all": "n1", "d-two": "n1"}
    assert cluster.nodes["n1"].idle["memory"] == 0
    assert cluster.queues["default"].allocated["memory"] == 3 * size
    assert scheduler.explain("c-three").resources == {"memory"}
    check_invariants(cluster)


@pytest.mark.parametrize("size", HUGE)
def test_huge_residents_do_not_wrap_into_free_room(size):
    residents = [TaskInfo(f"r{i}", Resource(memory=size), node="n1") for i in range(4)]
    cluster, scheduler = scene(
        NodeInfo("n1", Resource(cpu=1, memory=8)),
        residents,
        TaskInfo("one-byte", Resource(memory=1)),
        TaskInfo("web", Resource(cpu=1)),
    )

    assert where(scheduler.run_cycle(now=0).binds) == {"web": "n1"}
    assert cluster.nodes["n1"].idle["memory"] == 8 - 4 * size

    for resident in residents:
        cluster.remove(TaskInfo, resident.name)
    assert where(scheduler.run_cycle(now=1).binds) == {"one-byte": "n1"}


@pytest.mark.parametrize("size", HUGE)
@pytest.mark.parametrize("members", [3, 4])
def test_a_gang_of_huge_tasks_takes_no_more_than_the_node_has(size, members):
    tasks = [TaskInfo(f"g-{i}", Resource(memory=size), job="g") for i in range(members)]
    _, scheduler = scene(
        [NodeInfo("n1", Resource(memory=4 * size - 1)), NodeInfo("n2", Resource(memory=9))],
        JobInfo("g", min_available=members),
        tasks,
    )

    assert len(scheduler.run_cycle(now=0).binds) == {3: 3, 4: 0}[members]


@pytest.mark.parametrize("size", HUGE)
def test_a_huge_task_evicts_just_enough(size):
    _, scheduler = scene(
        NodeInfo("n1", Resource(memory=2 * size + 1)),
        TaskInfo("byte", Resource(memory=1), node="n1", priority=1),
        [TaskInfo(f"r{i}", Resource(memory=size), node="n1", priority=2 * i) for i in range(2)],
        TaskInfo("urgent", Resource(memory=size + 1), priority=9),
        config=PREEMPTIVE,
    )

    assert set(where(scheduler.run_cycle(now=0).evictions)) == {"r0", "byte"}


@pytest.mark.parametrize(
    "call",
    [
        lambda cluster: cluster.apply({"name": "n2"}),
        lambda cluster: cluster.apply(NodeInfo),
        lambda cluster: cluster.remove("TaskInfo", "g-0"),
        lambda cluster: cluster.remove(TaskInfo, cluster.tasks["g-0"]),
        lambda cluster: cluster.refuse("g-0"),
        lambda cluster: cluster.inbox.apply(None),
        lambda cluster: cluster.inbox.remove(str, "g-0"),
        lambda cluster: cluster.inbox.refuse("g-0"),
    ],
)
def test_a_bad_call_changes_nothing(call):
    cluster, _ = scene(node("n1", 4), gang("g", 2))
    before = books(cluster)

    with pytest.raises(InputError):
        call(cluster)

    assert books(cluster) == before
    assert len(cluster.inbox) == 0


@pytest.mark.parametrize("views", ["nodes", "tasks", "jobs", "queues"])
def test_the_mappings_of_views_are_read_only(views):
    with pytest.raises(TypeError):
        getattr(Cluster(), views)["x"] = None


def test_the_default_queue_always_exists():
    cluster = Cluster([QueueInfo("default", weight=3)])

    cluster.remove(QueueInfo, "default")

    assert cluster.queues["default"].info == QueueInfo("default")
