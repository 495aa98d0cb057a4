"""Guarantees 3 and 5: a gang starts whole, and is never left half alive."""

import pytest

from batchsched import Config, JobInfo, QueueInfo, SubgroupPolicy, TaskInfo, Toleration
from batchsched.framework import Plugin
from tests.core.scenes import PREEMPTIVE, gang, node, scene, task, where


def bound(*objects, config=None):
    return set(where(scene(*objects, config=config)[1].run_cycle(now=0).binds))


def evicted(*objects, config=PREEMPTIVE):
    return set(where(scene(*objects, config=config)[1].run_cycle(now=0).evictions))


def test_a_gang_that_does_not_fit_takes_nothing_and_blocks_nobody():
    assert bound(node("n1", 3), gang("big", 4, priority=9), task("small")) == {"small"}


WORKERS = [task(f"a{i}", job="g", role="worker") for i in range(3)]
CHIEF = task("chief", job="g", role="chief")


@pytest.mark.parametrize(
    ("roles", "expected"),
    [({"chief": 1}, {"a0", "chief"}), ({"chief": 2}, set()), ({"chief": 3}, {"a0", "a1"})],
    ids=["met", "out of reach", "above min_available"],
)
def test_role_minimums_count_unless_they_exceed_the_gangs(roles, expected):
    job = JobInfo("g", min_available=2, role_minimums=roles)

    assert bound(node("n1", 2), job, WORKERS, CHIEF) == expected


@pytest.mark.parametrize(("gpus", "started"), [(3, 0), (5, 4), (6, 6)])
def test_subgroups_start_whole(gpus, started):
    pairs = SubgroupPolicy("pair", keys=["pair"], size=2, min_subgroups=2)
    tasks = [task(f"t{i}", job="g", labels={"pair": str(i % 3)}) for i in range(6)]

    assert len(bound(node("n1", gpus), JobInfo("g", subgroups=[pairs]), tasks)) == started


@pytest.mark.parametrize(("cordoned", "expected"), [(False, {"a0", "launcher"}), (True, set())])
def test_a_member_that_requests_nothing_starts_with_its_gang(cordoned, expected):
    worker = task("a0", job="g", constraints=[Toleration()])
    members = [JobInfo("g", min_available=2), worker, TaskInfo("launcher", job="g")]

    assert bound(node("n1", 1, unschedulable=cordoned), members) == expected


def test_no_other_plugin_overrides_the_gang():
    class Lenient(Plugin):
        def starts_whole(self, job):
            return False

    config = Config(tiers=[[Lenient()], ["gang"]])

    assert bound(node("n1", 1), gang("g", 2), config=config) == set()


def victim_job(minimum, **fields):
    return gang("low", 3, on=["n1", "n1", "n2"], min_available=minimum, **fields)


NODES = [node("n1", 2), node("n2", 1)]
WHOLE = {"low-0", "low-1", "low-2"}
HIGH = task("high", 2, priority=9)
SURPLUS_ONLY = PREEMPTIVE.with_plugin({"name": "gang", "arguments": {"gang.evictWhole": False}})


@pytest.mark.parametrize(("minimum", "expected"), [(1, {"low-0", "low-1"}), (2, WHOLE), (3, WHOLE)])
def test_a_victim_job_loses_its_surplus_or_goes_whole_from_every_node(minimum, expected):
    assert evicted(NODES, victim_job(minimum), HIGH) == expected


def test_surplus_keeps_role_minimums():
    job = JobInfo("g", min_available=2, role_minimums={"chief": 1})
    tasks = [task(f"a{i}", job="g", role="worker", node="n2") for i in range(2)]
    chief = task("chief", 3, job="g", role="chief", node="n1")

    victims = evicted(node("n1", 3), node("n2", 2), job, tasks, chief, task("high", 3, priority=9))

    assert victims == {"a0", "a1", "chief"}


@pytest.mark.parametrize(("minimum", "expected"), [(1, {"low-0", "low-1"}), (2, set())])
def test_a_protected_member_or_an_argument_limits_a_gang_to_its_surplus(minimum, expected):
    protected = task("low-2", job="low", node="n2", preemptable=False)
    bundles = {"name": "gangpreempt", "arguments": {"allowWholeBundle": False}}
    by_action = Config.from_dict({"actions": "gangpreempt", "configurations": [bundles]})

    assert evicted(NODES, victim_job(minimum), protected, HIGH) == expected
    assert evicted(NODES, victim_job(minimum), HIGH, config=SURPLUS_ONLY) == expected
    assert evicted(NODES, victim_job(minimum), HIGH, config=by_action) == expected


@pytest.mark.parametrize(
    ("action", "queue", "expected"),
    [
        ("preempt", "default", {"low-0", "low-1"}),
        ("gangpreempt", "default", WHOLE),
        ("reclaim", "other", WHOLE),
        ("gangreclaim", "other", WHOLE),
    ],
)
def test_under_the_default_tiers_only_preempt_breaks_gangs(action, queue, expected):
    objects = [QueueInfo("default", weight=9), QueueInfo("other"), victim_job(3, queue=queue), HIGH]

    assert evicted(NODES, *objects, config=Config(actions=action)) == expected
