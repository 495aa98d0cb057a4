"""`Scheduler.explain`: the gate, its numbers, and why eviction does not help."""

import pytest

from batchsched import (
    Config,
    HyperNodeInfo,
    NodeInfo,
    NotFoundError,
    QueueInfo,
    Resource,
    SubgroupPolicy,
    Taint,
    TaskInfo,
    Topology,
)
from batchsched.framework.explanation import diagnosis
from tests.inspect.scenes import GPU, gang, gpus, node, scheduler_of


def explained(name, *objects, config="default"):
    scheduler = scheduler_of(*objects, config=config)
    scheduler.run_cycle(0)
    return scheduler.explain(name)


@pytest.mark.parametrize(
    ("objects", "gate", "words"),
    [
        ([gang("a", 1, 9)], "nodes", "0/1 nodes fit: 1 insufficient gpu"),
        ([gang("a", 3, 4)], "gang", "needs 3 tasks, and finds room for 2"),
        ([gang("a", 1, 1, minimum=2)], "job", "needs 2 tasks, and has 1"),
        ([gang("a", 1, 1, queue="q")], "job", "queue 'q' does not exist"),
        ([gang("a", 1, 1, tasks={"gates": ["hold"]})], "gates", "hold"),
        ([gang("a", 1, 1, min_resources=gpus(10))], "admission", "gpu 10 + 0 taken"),
        (
            [QueueInfo("q", capability=gpus(3)), gang("a", 2, 2, queue="q")],
            "queue",
            "capability: gpu 2 allocated + 2 > 3",
        ),
    ],
)
def test_the_gate_and_its_numbers(objects, gate, words):
    explanation = explained("a-0", node("n1"), *objects)

    assert explanation.gate == gate
    assert words in explanation.reason
    assert explanation.reason in str(explanation)


def test_a_full_cluster_is_not_blamed_on_the_queue():
    explanation = explained("a", node("n1"), gang("b", 1, 8, on="n1"), gang("a", 1, 1))

    assert "queue" not in explanation.reason
    assert explanation.resources == {GPU}


def test_a_member_that_fits_is_told_which_one_does_not():
    big = TaskInfo("a-big", gpus(9), job="a", priority=1)

    assert "a-big" in explained("a-0", node("n1"), gang("a", 1, 1, minimum=2), big).reason


def test_a_subgroup_with_too_few_tasks_is_named():
    pairs = SubgroupPolicy("pair", keys=["part"], size=2)
    tasks = [TaskInfo(f"a-{i}", gpus(1), job="a", labels={"part": str(i // 2)}) for i in range(3)]

    explanation = explained("a", node("n1"), gang("a", 0, 0, minimum=3, subgroups=[pairs]), tasks)

    assert "subgroup pair/1 has only 1 of 2" in explanation.reason


def test_a_topology_reason_names_the_roomiest_domain():
    racks = [HyperNodeInfo(f"rack-{i}", tier=1, nodes=[f"n{i}"]) for i in (1, 2)]
    config = Config().with_plugin("network-topology-aware")
    job = gang("a", 3, 4, topology=Topology(1))

    explanation = explained("a", node("n1"), node("n2", 4), racks, job, config=config)

    assert explanation.gate == "topology"
    assert "rack-1" in explanation.reason


def test_reservations_give_the_expected_start_and_whom_a_job_waits_behind():
    running = gang("old", 1, 6, on="n1", estimate=500, tasks={"started": 0})
    jobs = gang("head", 1, 8, created=0), gang("small", 1, 1, created=1, estimate=900)

    head = explained("head", node("n1"), running, *jobs, config="easy")
    small = explained("small", node("n1"), running, *jobs, config="easy")

    assert (head.gate, small.gate) == ("nodes", "policy")
    assert "500" in head.reason
    assert "head" in small.reason
    assert (small.place.position, small.place.length, small.place.ahead) == (2, 2, ("head",))


def test_a_node_that_only_a_filter_turns_away_is_named_among_many_nearer_ones():
    small = [node(f"n{i}") for i in range(9)]
    holders = [TaskInfo(f"t{i}", gpus(1), node=f"n{i}") for i in range(9)]
    tainted = node("x", taints=[Taint("spot")])

    explanation = explained("a", small, holders, tainted, gang("a", 1, 8))

    assert explanation.turned_away == {"insufficient gpu": 9, "with an untolerated taint": 1}
    assert (explanation.misses[0].node, explanation.misses[0].lacks) == ("n0", gpus(1))
    assert (explanation.misses[-1].node, explanation.misses[-1].lacks) == ("x", Resource())


@pytest.mark.parametrize(
    ("holder", "claimant", "words"),
    [
        ({"priority": 5}, {}, "1: priority 5 is not lower than 5"),
        ({"priority": 6}, {}, "1: priority 6 is higher than 5"),
        ({"preemptable": False}, {}, "1: not preemptable"),
        ({"tasks": {"critical": True}}, {}, "1: it is a critical system task"),
        ({"tasks": {"managed": False}}, {}, "1: placed by another scheduler"),
        ({"queue": "fixed"}, {}, "1: queue 'fixed' is not reclaimable"),
        ({}, {"tasks": {"may_preempt": False}}, "may not preempt"),
    ],
)
def test_why_eviction_cannot_help(holder, claimant, words):
    objects = node("n1"), QueueInfo("fixed", reclaimable=False), gang("b", 1, 8, on="n1", **holder)
    claim = gang("a", 1, 4, priority=5, **claimant)

    assert words in " ".join(explained("a", *objects, claim, config="preemptive").eviction)


def test_eviction_that_would_help_is_named_and_not_carried_out():
    objects = node("n1"), gang("b", 1, 8, on="n1"), gang("a", 1, 4, priority=5)
    scheduler = scheduler_of(*objects, config="preemptive")

    assert scheduler.explain("a").eviction == ("preempt can make room for it, by evicting b-0",)
    assert scheduler.cluster.tasks["b-0"].status == "bound"
    assert [it.task for it in scheduler.run_cycle(0).evictions] == ["b-0"]
    assert "waits for b-0 to leave" in scheduler.explain("a-0").reason


def test_a_placed_task_has_scores_by_plugin():
    nodes = [NodeInfo(name, Resource(cpu=cpu)) for name, cpu in (("small", 4), ("large", 16))]
    config = Config(tiers=[["predicates", "binpack"]])

    scores = explained("t", nodes, TaskInfo("t", Resource(cpu=2)), config=config).scores

    assert [(it.node, it.points) for it in scores] == [
        ("small", {"binpack": 50}),
        ("large", {"binpack": 12.5}),
    ]


def test_a_wrong_name_gets_the_nearest_among_many():
    scheduler = scheduler_of([TaskInfo(f"task-{i}") for i in range(500)], TaskInfo("trainer"))

    with pytest.raises(NotFoundError, match="did you mean 'trainer'"):
        scheduler.explain("traner")


def test_the_store_is_current_and_read_only():
    scheduler = scheduler_of()
    store = scheduler.store
    with scheduler.session(0) as session:
        session.store["key"] = 1

    assert store == {"key": 1}
    with pytest.raises(TypeError):
        store["key"] = 2


def test_equal_jobs_share_one_trial_and_each_names_its_own_member(monkeypatch):
    trials = []
    real = diagnosis._trial
    monkeypatch.setattr(diagnosis, "_trial", lambda *given: trials.append(given) or real(*given))
    scheduler = scheduler_of(node("n1"), *(gang(name, 3, 4) for name in "abc"), gang("d", 3, 5))

    reasons = scheduler.reasons()

    assert len(trials) == 2
    assert reasons == {task: scheduler.explain(task).reason for task in scheduler.cluster.tasks}
    assert "for c-2, " in reasons["c-0"]
