"""Guarantee 12: tasks move so that a job fits, and none loses its place."""

import itertools
import json
import pickle
import random

import attrs
import pytest

from batchsched import (
    BudgetInfo,
    Card,
    CardRequest,
    CardShare,
    Config,
    ConfigError,
    Device,
    DeviceClaim,
    DeviceRequest,
    JobInfo,
    NodeAffinity,
    NodeInfo,
    QueueInfo,
    Resource,
    Scheduler,
    TaskAntiAffinity,
    TaskInfo,
    Topology,
    Volume,
    VolumeClaim,
    VolumeRequest,
    check_invariants,
    inspect,
)
from batchsched.model import AssignedDevice, AssignedVolume
from tests.core.scenes import GPU, apply, gang, node, report, scene, task, where

PRODUCTION = Config.preset("production")


def moving(**arguments):
    return Config.from_dict(
        {
            "actions": "enqueue, allocate, consolidate, backfill",
            "tiers": [{"plugins": ["priority", "gang", "pdb", "predicates", "nodeorder"]}],
            "configurations": [{"name": "consolidate", "arguments": arguments}],
        }
    )


def moves(result):
    return {eviction.task: eviction.to for eviction in result.evictions}


def come_back(cluster, *names):
    for name in names:
        info = cluster.tasks[name].info
        cluster.remove(TaskInfo, name)
        cluster.apply(attrs.evolve(info, node=None, cards=(), devices=()))


def two_nodes(*more, config=PRODUCTION):
    """`two` must join `three` for `wide` to start."""
    running = [task("three", 3, node="a"), task("two", 2, node="b")]
    return scene(node("a", 8), node("b", 8), running, task("wide", 8), *more, config=config)


def test_a_move_names_its_node_and_whom_it_serves():
    cluster, scheduler = two_nodes()
    assert "consolidate can make room for it, by evicting two" in str(scheduler.explain("wide"))
    result = scheduler.run_cycle(now=0)
    (move,) = result.evictions
    assert (move.task, move.to, move.for_job, move.cause) == ("two", "a", "wide", "moved for wide")
    assert where(result.pipelined) == {"wide": "b"}
    assert cluster.nodes["a"].pipelined[GPU] == 2
    check_invariants(cluster)


@pytest.mark.parametrize(
    "carry_over",
    [
        lambda scheduler: scheduler,
        Scheduler.fork,
        lambda scheduler: pickle.loads(pickle.dumps(scheduler)),
        lambda scheduler: Scheduler.restore(json.loads(json.dumps(scheduler.snapshot()))),
    ],
)
def test_the_room_is_held_until_the_replacement_comes(carry_over):
    cluster, scheduler = two_nodes()
    scheduler.run_cycle(now=0)
    cluster.remove(TaskInfo, "two")
    scheduler = carry_over(scheduler)
    scheduler.cluster.apply(task("late", 5))
    assert where(scheduler.run_cycle(now=1).binds) == {"wide": "b"}
    assert "held for nominated tasks" in scheduler.reasons()["late"]
    scheduler.cluster.apply(task("two", 2))
    assert scheduler.reasons()["two"].startswith("pipelined on a")
    assert where(scheduler.run_cycle(now=2).binds) == {"two": "a"}
    assert not scheduler.cluster.nodes["a"].pipelined
    check_invariants(scheduler.cluster)


def test_room_that_nobody_comes_for_is_given_up():
    cluster, scheduler = two_nodes()
    scheduler.run_cycle(now=0)
    cluster.remove(TaskInfo, "two")
    cluster.apply(task("late", 5))
    assert scheduler.run_cycle(now=1).wake_at == 600
    assert where(scheduler.run_cycle(now=600).binds) == {"late": "a"}


def test_a_drain_takes_held_room_for_no_task():
    cluster, scheduler = two_nodes()
    scheduler.run_cycle(now=0)
    diff = inspect.diff(scheduler, inspect.Change.drain(cluster, "a"), now=1)
    assert ([it.task for it in diff.evicted], diff.waiting) == (["three"], ())


def test_a_refused_eviction_holds_no_room():
    cluster, scheduler = two_nodes()
    cluster.refuse(scheduler.run_cycle(now=0).evictions[0])
    cluster.apply(task("late", 5, constraints=[NodeAffinity({"metadata.name": "a"})]))
    assert where(scheduler.run_cycle(now=0).binds) == {"late": "a"}


def test_a_higher_priority_takes_held_room_before_it_evicts():
    cluster, scheduler = two_nodes()
    scheduler.run_cycle(now=0)
    cluster.apply(task("urgent", 5, priority=9))
    result = scheduler.run_cycle(now=1)
    assert (where(result.pipelined), moves(result)) == ({"urgent": "a", "wide": "b"}, {})


def test_any_new_task_of_the_job_with_the_same_requests_gets_the_room():
    running = [task("three", 3, node="a"), JobInfo("web"), task("web-x", 2, job="web", node="b")]
    cluster, scheduler = scene(
        node("a", 5), node("b", 8), running, task("wide", 8), config=PRODUCTION
    )
    scheduler.run_cycle(now=0)
    cluster.remove(TaskInfo, "web-x")
    apply(cluster, task("web-a", 1, job="web"), task("web-y", 2, job="web"))
    assert where(scheduler.run_cycle(now=1).binds) == {"wide": "b", "web-y": "a"}


def test_the_queues_quota_is_held_too():
    running = [task("pinned", 3, node="a", preemptable=False), task("two", 2, node="b", queue="q")]
    capped = QueueInfo("q", capability=Resource({GPU: 2}))
    cluster, scheduler = scene(
        node("a", 8), node("b", 8), capped, running, task("wide", 8), config=PRODUCTION
    )
    scheduler.run_cycle(now=0)
    cluster.apply(task("late", 1, queue="q"))
    assert not scheduler.run_cycle(now=1).binds


def test_nobody_moves_for_a_job_beyond_its_queues_limit():
    _, scheduler = two_nodes(QueueInfo("default", capability=Resource({GPU: 12})))
    assert not scheduler.run_cycle(now=0).evictions


def test_a_gang_restarts_whole_and_keeps_its_room_until_all_are_back():
    nodes = [node("a", 8), node("b", 8)]
    cluster, scheduler = scene(
        nodes, gang("ring", 2, 3, on=["a", "b"]), task("wide", 8), config=PRODUCTION
    )
    assert moves(scheduler.run_cycle(now=0)) == {"ring-0": "b", "ring-1": "b"}
    come_back(cluster, "ring-0")
    cluster.apply(task("late", 4))
    assert where(scheduler.run_cycle(now=1).binds) == {"wide": "a"}
    come_back(cluster, "ring-1")
    assert where(scheduler.run_cycle(now=2).binds) == {"ring-0": "b", "ring-1": "b"}


def test_a_gang_with_surplus_moves_only_that():
    elastic = gang("ring", 2, 3, on=["a", "b"], min_available=1)
    _, scheduler = scene(node("a", 8), node("b", 8), elastic, task("wide", 8), config=PRODUCTION)
    assert len(scheduler.run_cycle(now=0).evictions) == 1


def test_a_budget_keeps_a_task_where_it_is():
    cluster, scheduler = two_nodes(BudgetInfo("b", selector={"app": "db"}, allowed=0))
    report(cluster, "two", labels={"app": "db"})
    assert moves(scheduler.run_cycle(now=0)) == {"three": "b"}


@pytest.mark.parametrize(("most", "moved"), [(0, 0), (1, 0), (3, 2), (4, 4)])
def test_the_moves_of_a_cycle_are_bounded(most, moved):
    nodes = [node("a", 4), node("b", 4), node("c", 4)]
    picky = [NodeAffinity({"metadata.name": name}) for name in "abc"]
    running = [task(f"{n}{i}", node=n, constraints=picky[2:]) for n in "ab" for i in (0, 1)]
    waiting = [task(f"wide{i}", 4, constraints=[picky[i]]) for i in (0, 1)]
    _, scheduler = scene(nodes, running, waiting, config=moving(maxMoves=most))
    assert len(scheduler.run_cycle(now=0).evictions) == moved


def test_a_negative_bound_is_refused():
    with pytest.raises(ConfigError, match="consolidate"):
        moving(maxMoves=-1)


def test_a_task_never_moves_back():
    only = {name: [NodeAffinity({"metadata.name": name})] for name in "ab"}
    running, first = task("small", node="b"), task("first", 8, constraints=only["b"])
    cluster, scheduler = scene(node("a", 8), node("b", 8), running, first, config=moving())
    assert moves(scheduler.run_cycle(now=0)) == {"small": "a"}
    come_back(cluster, "small")
    scheduler.run_cycle(now=1)
    cluster.remove(TaskInfo, "first")
    cluster.apply(task("second", 8, constraints=only["a"]))
    assert not scheduler.run_cycle(now=2).evictions
    cluster.apply(node("c", 1))
    assert moves(scheduler.run_cycle(now=3)) == {"small": "c"}


def test_a_task_is_not_started_where_it_would_have_to_move():
    nodes, running = [node("a", 8), node("b", 8)], task("three", 3, node="a", preemptable=False)
    waiting = [task("small", 2, created=0), task("wide", 8, created=1)]
    _, scheduler = scene(nodes, running, waiting, config=moving())
    result = scheduler.run_cycle(now=1)
    assert (where(result.binds), moves(result)) == ({"small": "a", "wide": "b"}, {})


def test_two_tasks_swap_places():
    sizes = {"a": (5, 2), "b": (4, 3)}
    running = [task(f"t{n}", n, node=name) for name in "ab" for n in sizes[name]]
    _, scheduler = scene(node("a", 8), node("b", 8), running, task("new", 2), config=moving())
    assert moves(scheduler.run_cycle(now=0)) == {"t2": "b", "t3": "a"}


def test_a_victim_of_preempt_that_fits_elsewhere_keeps_a_place():
    late = PRODUCTION.with_actions("allocate, preempt, consolidate")
    for config, to in ((late, "a"), (late.with_actions("allocate, preempt"), None)):
        cluster, scheduler = two_nodes(config=config)
        report(cluster, "wide", priority=9)
        (eviction,) = scheduler.run_cycle(now=0).evictions
        assert (eviction.cause, eviction.to) == ("preempted for wide", to)


def test_filters_see_the_task_that_room_is_held_for():
    cluster, scheduler = two_nodes()
    report(cluster, "two", labels={"app": "db"})
    scheduler.run_cycle(now=0)
    come_back(cluster, "two")
    cluster.remove(TaskInfo, "two")
    cluster.apply(task("shy", 1, constraints=[TaskAntiAffinity({"app": "db"})]))
    assert where(scheduler.run_cycle(now=1).binds) == {"wide": "b"}


def test_a_moved_gang_keeps_to_its_topology():
    nodes = [node(f"{rack}{i}", 4, labels={"rack": rack}) for rack in "ab" for i in (0, 1)]
    ring = gang("ring", 2, 2, on=["a0", "a1"], topology=Topology("rack"))
    pinned = [task(f"p{i}", 2, node=f"b{i}", preemptable=False) for i in (0, 1)]
    topology = {"name": "network-topology-aware", "arguments": {"hypernode.labels": ["rack"]}}
    waiting = gang("wide", 2, 4, topology=Topology("rack"))
    _, scheduler = scene(nodes, ring, pinned, waiting, config=moving().with_plugin(topology))
    result = scheduler.run_cycle(now=0)
    assert set(moves(result).values()) == {"b0", "b1"}
    assert set(where(result.pipelined).values()) == {"a0", "a1"}


def test_shares_of_cards_are_gathered_on_one_card():
    half = [CardRequest(memory=500)]
    cards = NodeInfo("n", Resource(cpu=8), cards=[Card(f"c{i}", memory=1000) for i in (0, 1)])
    running = [
        TaskInfo(f"t{i}", node="n", card_requests=half, cards=[CardShare(f"c{i}", memory=500)])
        for i in (0, 1)
    ]
    whole = TaskInfo("whole", card_requests=[CardRequest(memory=1000)])
    cluster, scheduler = scene(cards, running, whole, config=PRODUCTION)
    (move,) = scheduler.run_cycle(now=0).evictions
    come_back(cluster, move.task)
    binds = {bind.task: bind.cards[0].card for bind in scheduler.run_cycle(now=1).binds}
    assert binds == {"whole": f"c{move.task[1]}", move.task: f"c{1 - int(move.task[1])}"}


def test_claimed_devices_are_held():
    def claiming(name, count, on=None):
        claims = [DeviceClaim("gpus", [DeviceRequest("gpu", count)])]
        held = [AssignedDevice(f"{on}0", claim="gpus")] if on else []
        return TaskInfo(name, node=on, device_claims=claims, devices=held)

    nodes = [node(n, 0, devices=[Device(f"{n}{i}", ["gpu"]) for i in (0, 1)]) for n in "ab"]
    running = [claiming("x", 1, "a"), claiming("y", 1, "b")]
    cluster, scheduler = scene(nodes, running, claiming("pair", 2), config=PRODUCTION)
    (move,) = scheduler.run_cycle(now=0).evictions
    cluster.apply(claiming("late", 1))
    assert not scheduler.run_cycle(now=1).binds
    come_back(cluster, move.task)
    assert where(scheduler.run_cycle(now=2).binds) == {"pair": move.node, move.task: move.to}


@pytest.mark.parametrize(
    "mounts",
    [
        {"volume_claims": [VolumeClaim("data", reach=[NodeAffinity({"metadata.name": "b"})])]},
        {
            "volume_claims": [VolumeClaim("data", request=VolumeRequest("local"))],
            "volumes": [AssignedVolume("disk-b", claim="data")],
        },
    ],
)
def test_a_task_stays_with_its_volume(mounts):
    disks = [node(name, 8, volumes=[Volume(f"disk-{name}", "local")]) for name in "ab"]
    cluster, scheduler = two_nodes(disks)
    report(cluster, "two", **mounts)
    assert moves(scheduler.run_cycle(now=0)) == {"three": "b"}


def test_an_exclusive_volume_moves_with_its_task():
    cluster, scheduler = two_nodes()
    report(cluster, "two", volume_claims=[VolumeClaim("data", exclusive=True)])
    assert moves(scheduler.run_cycle(now=0)) == {"two": "a"}


def cheapest_by_brute_force(size, running, wanted):
    nodes = sorted({info.node for info in running})
    costs = []
    for count in range(1, len(running) + 1):
        for moved in itertools.combinations(running, count):
            amounts = [wanted, *(info.requests[GPU] for info in moved)]
            used = dict.fromkeys(nodes, 0)
            for info in set(running).difference(moved):
                used[info.node] += info.requests[GPU]
            if packs(amounts, [size - amount for amount in used.values()]):
                costs.append((max(info.priority for info in moved), count, sum(amounts[1:])))
    return min(costs, default=None)


def packs(amounts, rooms):
    return not amounts or any(
        packs(amounts[1:], [*rooms[:i], room - amounts[0], *rooms[i + 1 :]])
        for i, room in enumerate(rooms)
        if room >= amounts[0]
    )


def test_the_cheapest_set_moves():
    solved = 0
    for seed in range(60):
        dice, running = random.Random(seed), []
        for name, i in itertools.product("abc", (0, 1)):
            size = dice.randint(1, 4 - i)
            running.append(task(f"{name}{i}", size, node=name, priority=dice.randint(0, 1)))
        free = [8 - sum(t.requests[GPU] for t in running if t.node == name) for name in "abc"]
        wanted = min(max(free) + dice.randint(1, 3), 8)
        waiting = task("wide", wanted, priority=1)
        cluster, scheduler = scene([node(n, 8) for n in "abc"], running, waiting, config=moving())
        moved = [cluster.tasks[name].info for name in moves(scheduler.run_cycle(now=0))]
        amount = sum(info.requests[GPU] for info in moved)
        cost = (max(info.priority for info in moved), len(moved), amount) if moved else None
        assert cost == cheapest_by_brute_force(8, running, wanted), seed
        solved += bool(moved)
    assert solved > 30


def test_on_a_large_cluster_the_lowest_priority_that_has_a_place_moves():
    nodes = [node(f"n{i:02}", 8) for i in range(40)]
    running = [task(f"t{i:02}", 5, node=f"n{i:02}", priority=i // 10) for i in range(38)]
    running += [task("fits", 3, node="n38", priority=2), task("dear", 1, node="n39", priority=3)]
    only_new = [NodeAffinity({"metadata.name": "n00"})]
    running[0] = attrs.evolve(running[0], constraints=only_new)
    _, scheduler = scene(nodes, running, task("wide", 8, priority=5), config=moving())
    (move,) = scheduler.run_cycle(now=0).evictions
    assert (move.task[:2], move.to) in {("t0", "n38"), ("t0", "n39")}
    assert move.task != "t00"
