"""Guarantee 11: a gang that fits starts, whatever its members are called."""

import itertools

import attrs
import pytest

from batchsched import (
    Card,
    CardRequest,
    CardShare,
    Cluster,
    Config,
    JobInfo,
    NodeInfo,
    QueueInfo,
    Resource,
    Scheduler,
    Spread,
    SubgroupPolicy,
    TaskAffinity,
    TaskInfo,
    TaskPhase,
    check_invariants,
)
from batchsched.framework import Filter, Plugin, Reads

CARDS = Config().with_plugin("deviceshare")


def nodes(**cpus):
    """A node's zone is the first letter of its name."""
    return [NodeInfo(name, Resource(cpu=n), labels={"zone": name[0]}) for name, n in cpus.items()]


def members(role, count, cpu, *rules, labels=None, **fields):
    labels = {"job": "g", "role": role, **(labels or {})}
    common = {"job": "g", "role": role, "constraints": rules, **fields}
    return [
        TaskInfo(f"g-{role}-{i}", Resource(cpu=cpu), labels={**labels, "index": str(i)}, **common)
        for i in range(count)
    ]


def run(room, tasks, config=None, **job):
    job = JobInfo("g", **{"min_available": len(tasks), **job})
    scheduler = Scheduler(Cluster([*room, job, *tasks]), config or Config())
    result = scheduler.run_cycle(now=0)
    check_invariants(scheduler.cluster)
    return scheduler, {bind.task: bind.node for bind in result.binds}


@pytest.mark.parametrize("launcher", ["a", "z"])
@pytest.mark.parametrize("workers", [2, 300])
def test_a_launcher_leaves_the_large_nodes_to_its_workers(launcher, workers):
    room = nodes(small=2, **{f"big{i}": 16 for i in range(workers)})
    spreading = Config(actions="allocate", tiers=[["gang"], ["predicates", "nodeorder"]])

    _, placed = run(room, members(launcher, 1, 2) + members("w", workers, 16), spreading)

    assert (len(placed), placed[f"g-{launcher}-0"]) == (workers + 1, "small")


@pytest.mark.parametrize("roles", list(itertools.permutations("abc")))
def test_followers_start_with_their_leader_in_any_order_of_names(roles):
    tasks = members(roles[0], 1, 1)
    for leader, follower in itertools.pairwise(roles):
        tasks += members(follower, 2, 2, TaskAffinity({"role": leader}, topology_key="zone"))

    _, placed = run(nodes(x0=8, y0=5, y1=4), tasks)

    assert (len(placed), set(placed.values())) == (5, {"y0", "y1"})


def test_a_gang_with_affinity_to_itself_finds_the_one_zone_that_holds_it():
    room = nodes(**{f"{zone}{i}": 4 for zone in "abcd" for i in range(30 + (zone == "c"))})

    _, placed = run(room, members("w", 31, 4, TaskAffinity({"job": "g"}, topology_key="zone")))

    assert (len(placed), {node[0] for node in placed.values()}) == (31, {"c"})


def test_a_launcher_that_would_skew_its_workers_goes_last():
    workers = members("w", 5, 1, Spread({"job": "g"}, topology_key="zone"))

    _, placed = run(nodes(a0=7, b0=2), members("launcher", 1, 4) + workers)

    assert len(placed) == 6


def test_the_subgroups_that_fit_together_make_the_minimum():
    sizes = [5] * 10 + [1] * 6
    tasks = [t for i, n in enumerate(sizes) for t in members(f"p{i}", 2, n, labels={"p": str(i)})]
    policy = SubgroupPolicy("parts", keys=["p"], size=2, min_subgroups=6)

    _, placed = run(nodes(n=12), tasks, min_available=12, subgroups=[policy])

    assert {name.split("-")[1] for name in placed} == {f"p{i}" for i in range(10, 16)}


def test_the_members_that_fit_the_quota_make_the_minimum():
    room = [*nodes(n=64), QueueInfo("q", capability=Resource(cpu=6))]

    _, placed = run(room, members("a", 1, 5) + members("b", 3, 2), min_available=3, queue="q")

    assert sorted(placed) == ["g-b-0", "g-b-1", "g-b-2"]


def test_unequal_shares_fill_the_cards():
    node = NodeInfo("n", Resource(cpu=8), cards=[Card("c0", memory=10), Card("c1", memory=10)])
    sizes = zip("abcd", (4, 4, 6, 6), strict=True)
    tasks = [members(r, 1, 1, card_requests=[CardRequest(memory=n)])[0] for r, n in sizes]

    assert len(run([node], tasks, CARDS)[1]) == 4


def test_a_gang_that_fits_free_room_waits_for_no_terminating_task():
    leaving = TaskInfo("leaving", Resource(cpu=8), node="c", phase=TaskPhase.TERMINATING)
    spreading = Config(actions="allocate", tiers=[["gang"], ["predicates", "nodeorder"]])

    _, placed = run(
        [*nodes(a=8, b=2, c=8), leaving], members("l", 1, 2) + members("w", 1, 8), spreading
    )

    assert placed == {"g-l-0": "b", "g-w-0": "a"}


def test_a_card_that_a_terminating_task_frees_goes_to_the_first_in_line():
    def sharer(name, memory, **fields):
        return TaskInfo(name, Resource(cpu=1), card_requests=[CardRequest(memory=memory)], **fields)

    held = {"node": "n", "cards": [CardShare("c0", memory=6)], "phase": TaskPhase.TERMINATING}
    node = NodeInfo("n", Resource(cpu=8), cards=[Card("c0", memory=10)])
    tasks = [sharer("leaving", 6, **held), sharer("urgent", 9, priority=9), sharer("filler", 3)]
    scheduler = Scheduler(Cluster([node, *tasks]), CARDS)

    first = scheduler.run_cycle(now=0)
    scheduler.cluster.remove(TaskInfo, "leaving")

    assert (first.binds, [nominee.task for nominee in first.pipelined]) == ((), ["urgent"])
    assert [bind.task for bind in scheduler.run_cycle(now=1).binds] == ["urgent"]


def test_restored_nominations_stand_although_the_first_member_would_spoil_them():
    near = TaskAffinity({"job": "g"}, topology_key="zone")
    tasks = members("launcher", 1, 1, nominated_node="a0") + members(
        "w", 3, 2, near, nominated_node="b0"
    )
    leaving = TaskInfo("leaving", Resource(cpu=6), node="b0", phase=TaskPhase.TERMINATING)
    scheduler, placed = run([*nodes(a0=1, b0=6), leaving], tasks)
    assert (placed, scheduler.cluster.jobs["g"].counts.pipelined) == ({}, 4)

    scheduler.cluster.remove(TaskInfo, "leaving")

    assert len(scheduler.run_cycle(now=1).binds) == 4


def test_a_final_number_in_a_name_counts_as_a_number():
    tasks = [TaskInfo(name, Resource(cpu=1), job="g") for name in ("w10", "w9", "w100")]

    assert list(run(nodes(n=2), tasks, min_available=1)[1]) == ["w9", "w10"]


@attrs.frozen
class Alone(Filter):
    """It tells the search nothing, so only trials find it out."""

    reads = Reads.NODE_LOAD

    def passes(self, nodes):
        return nodes.used("cpu") == 0


@attrs.frozen
class OneTaskEach(Plugin):
    def filters(self, task):
        yield Alone()


def test_a_search_that_gives_up_says_so():
    tasks = [task for i in range(12) for task in members(f"r{i}", 1, 1 + i)]
    room = nodes(**{f"n{i}": 100 for i in range(11)})

    scheduler, placed = run(room, tasks, Config().with_plugin(OneTaskEach()))

    assert not placed
    assert "gave up" in scheduler.explain("g").reason


def test_hopeless_gangs_are_turned_away_without_a_trial():
    tried = set()

    @attrs.frozen
    class Watcher(Plugin):
        def rules(self, session, task):
            tried.add(task.job.name)
            return ()

    objects = nodes(a=7, b=7)
    for job in "ghi":
        tasks = members("launcher", 1, 1) + members("w", 3, 4)
        objects += [JobInfo(job, min_available=4)]
        objects += [attrs.evolve(task, name=job + task.name, job=job) for task in tasks]
    config = Config(actions="allocate", tiers=[["gang"]]).with_plugin(Watcher())

    with Scheduler(Cluster(objects), config).session(now=0) as session:
        for job in session.waiting_jobs():
            with session.statement(job) as statement:
                assert not statement.place()

    assert tried == {"g"}
