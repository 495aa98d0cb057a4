"""`inspect.explain`: the next cycle, the fixes, and where Volcano would differ."""

import pytest

from batchsched import (
    BudgetInfo,
    Config,
    HostPort,
    HyperNodeInfo,
    JobInfo,
    NodeAffinity,
    NotFoundError,
    QueueInfo,
    QuotaInfo,
    Selector,
    Taint,
    TaskInfo,
    Topology,
    inspect,
)
from tests.inspect.scenes import gang, gpus, node, scheduler_of

FULL = [node("n1"), *gang("b", 1, 8, on="n1", min_resources=gpus(8))]
RACKS = [
    *(HyperNodeInfo(f"rack-{i}", tier=1, nodes=[f"n{i}"]) for i in (1, 2)),
    HyperNodeInfo("spine", tier=2, children=["rack-1", "rack-2"]),
]
IN_ZONE = {"constraints": [NodeAffinity(Selector({"zone": "a"}))]}
ON_PORT = {"constraints": [HostPort(80)]}
QUOTAS = Config(tiers=[["gang", "resourcequota", "predicates"]])
OVERCOMMIT = Config(tiers=[["gang", "overcommit", "predicates"]])
NETWORK = Config().with_plugin("network-topology-aware")

FIXES = {
    "uncordon n2": ([node("n1"), node("n2", unschedulable=True), gang("a", 2, 8)], "default"),
    "let it tolerate spot:NoSchedule": (
        [node("n1", taints=[Taint("spot")]), gang("a", 1, 8)],
        "default",
    ),
    "drop its node selector or affinity (zone=a)": (
        [node("n1"), gang("a", 1, 1, tasks=IN_ZONE)],
        "default",
    ),
    "drop its host port 80": ([node("n1"), gang("a", 2, 1, tasks=ON_PORT)], "default"),
    "lower its minimum from 3 to 2 tasks": ([node("n1"), gang("a", 3, 4)], "default"),
    "request 8 gpu in place of 11 for a-0": ([node("n1"), gang("a", 1, 11)], "default"),
    "add 2 nodes like n1": ([node("n1"), gang("a", 5, 4)], "default"),
    "stop or wait for job b": ([FULL, gang("a", 1, 8)], "default"),
    "add preempt to the configuration's actions (evicts b-0)": (
        [FULL, gang("a", 1, 8, priority=1)],
        "default",
    ),
    "raise its priority from 0 to 4 (delays b)": (
        [node("n1"), gang("b", 1, 8, priority=3), gang("a", 1, 8)],
        "default",
    ),
    "raise its priority from 0 to 1 (evicts b-0; under Volcano, also use gangpreempt in place of "
    "preempt)": ([FULL, gang("a", 1, 8)], "preemptive"),
    "create the queue q": ([node("n1"), gang("a", 1, 1, queue="q")], "default"),
    "open queue default": (
        [node("n1"), QueueInfo("default", open=False), gang("a", 1, 1)],
        "default",
    ),
    "raise the capability of queue default to gpu 6": (
        [node("n1"), QueueInfo("default", capability=gpus(2)), gang("a", 2, 3)],
        "default",
    ),
    "raise the weight of queue default from 1 to 3": (
        [node("n1"), QueueInfo("q"), gang("b", 1, 8, queue="q"), gang("a", 1, 6)],
        "default",
    ),
    "raise quota team to gpu 4": (
        [node("n1"), QuotaInfo("team", hard=gpus(2)), gang("a", 1, 4, min_resources=gpus(4))],
        QUOTAS,
    ),
    "raise overcommit-factor from 1.2 to 1.5": (
        [
            node("n1"),
            JobInfo("idle", min_resources=gpus(8), phase="Inqueue"),
            gang("a", 1, 4, min_resources=gpus(4)),
        ],
        OVERCOMMIT,
    ),
    "remove its scheduling gates (hold)": (
        [node("n1"), gang("a", 1, 1, tasks={"gates": ["hold"]})],
        "default",
    ),
    "allow it topology tier 2 in place of 1": (
        [node("n1"), node("n2"), RACKS, gang("a", 2, 8, topology=Topology(1))],
        NETWORK,
    ),
    "drop its node selector or affinity (zone=a), and drop its host port 80": (
        [
            node("n1"),
            gang("a", 2, 1, tasks={"constraints": [*IN_ZONE["constraints"], HostPort(80)]}),
        ],
        "default",
    ),
    "let it tolerate spot:NoSchedule, and stop or wait for job b": (
        [node("n1", taints=[Taint("spot")]), gang("b", 1, 8, on="n1"), gang("a", 1, 8)],
        "default",
    ),
    "open queue default, and uncordon n1": (
        [node("n1", unschedulable=True), QueueInfo("default", open=False), gang("a", 1, 8)],
        "default",
    ),
}


@pytest.mark.parametrize("expected", FIXES)
def test_the_obvious_fix_is_found_and_all_fixes_work(expected):
    objects, config = FIXES[expected]
    scheduler = scheduler_of(*objects, config=config)

    fixes = inspect.explain(scheduler, "a", now=0).fixes

    assert expected in map(str, fixes)
    for fix in fixes:
        binds = inspect.settle(fix.change.fork(scheduler), now=0).binds
        assert "a" in {bind.job for bind in binds}, fix


def test_a_job_is_explained_as_in_its_turn_before_later_jobs_take_the_room():
    scheduler = scheduler_of(node("n1"), gang("a", 3, 4, priority=1), gang("later", 1, 8))

    assert "finds room for 2" in inspect.explain(scheduler, "a", now=0).explanation.reason
    assert inspect.explain(scheduler, "later", now=0).decisions == ("bind later-0 to n1",)


def test_a_job_far_back_in_line_needs_room_and_precedence():
    line = [gang(f"ahead{i}", 1, 8, created=i) for i in range(3)]
    scheduler = scheduler_of(FULL, *line, gang("a", 1, 8, created=9))

    fixes = inspect.explain(scheduler, "a", now=10).fixes

    assert "add 1 node like n1, and raise its priority from 0 to 1" in map(str, fixes)


def differences(*objects, config="preemptive"):
    return inspect.volcano_differences(scheduler_of(*objects, config=config), now=0)


def test_admission_for_preemption_is_a_difference():
    """volcano#2337."""
    surplus = gang("b", 4, 2, on="n1", minimum=1, min_resources=gpus(8))

    (found,) = differences(node("n1"), surplus, gang("a", 1, 4, priority=1, min_resources=gpus(4)))

    assert (found.job, found.closest) == ("a", "take enqueue out of the actions")


def test_a_whole_gang_is_a_difference_but_not_its_surplus_nor_under_gangpreempt():
    claimant = gang("a", 1, 4, priority=1)
    by_gang = Config.preset("preemptive").with_actions("enqueue, allocate, gangpreempt")

    (found,) = differences(FULL, claimant)

    assert (found.job, found.others) == ("a", ("b",))
    assert differences(FULL, claimant, config=by_gang) == []
    assert differences(node("n1"), gang("b", 2, 4, on="n1", minimum=1), claimant) == []


@pytest.mark.parametrize("later", [True, False])
def test_a_protection_is_a_difference_only_from_a_later_tier(later):
    tiers = [["priority", "gang"], ["pdb"]] if later else [["priority", "gang", "pdb"]]
    holder = gang("b", 2, 4, on="n1", minimum=1, tasks={"labels": {"app": "b"}})
    budget = BudgetInfo("none", selector=Selector({"app": "b"}), allowed=0)
    config = Config(actions="allocate, preempt", tiers=tiers)

    found = differences(node("n1"), holder, budget, gang("a", 1, 4, priority=1), config=config)

    assert [(it.job, "pdb" in it.closest) for it in found] == [("a", True)] * later


def test_room_held_for_a_nominee_is_a_difference():
    """kubernetes#93505."""
    leaving = TaskInfo("leaving", gpus(4), node="n1", phase="terminating")
    nominee = gang("nominee", 1, 8, created=1, tasks={"nominated_node": "n1"})
    scheduler = scheduler_of(node("n1"), leaving, nominee, gang("a", 1, 4, created=0))

    finding = inspect.explain(scheduler, "a", now=2)

    assert "held for nominated tasks" in finding.explanation.reason
    assert ["nominee-0" in it.instead for it in finding.differences] == [True]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("lab/train", "lab/train"),
        ("train", "lab/train"),
        ("train-1", "lab/train-1"),
        ("lab/ev", "lab/eval"),
        ("ev", "lab/eval"),
        ("solo", "solo"),
    ],
)
def test_names_as_people_type_them(typed, meant):
    jobs = gang("lab/train", 2, 1), gang("lab/trainer", 1, 1), gang("lab/eval", 2, 1)

    assert inspect.find(scheduler_of(*jobs, TaskInfo("solo")).cluster, typed) == meant


@pytest.mark.parametrize(("typed", "words"), [("train", "a/train, b/train"), ("", "no job or")])
def test_a_name_that_fits_several_or_none_is_refused(typed, words):
    cluster = scheduler_of(gang("a/train", 1, 1), gang("b/train", 1, 1)).cluster

    with pytest.raises(NotFoundError, match=words):
        inspect.find(cluster, typed)
