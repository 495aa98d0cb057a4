import pytest

from batchsched import Config, ConfigError, JobPhase, QueueInfo, TaskInfo
from tests.plugins.tenants import (
    GPU,
    RECLAIMING,
    apply,
    job,
    node,
    per_job,
    queue,
    scheduler_for,
    settle,
)

FLAT = ["capacity"]


def tree(levels=0):
    arguments = {"ancestorReclaimLevel": levels}
    return [{"name": "capacity", "enableHierarchy": True, "arguments": arguments}]


def test_contended_room_follows_the_deserved_amounts():
    queues = queue("small", deserved=2) + queue("large", deserved=6) + queue("guest")
    jobs = job("g", "guest", 8) + job("s", "small", 8) + job("l", "large", 8)
    result = scheduler_for(FLAT, node("n", 8), queues, jobs).run_cycle(now=0)
    assert per_job(result.binds) == {"s": 2, "l": 6}


def test_a_queue_borrows_all_but_the_guarantees_of_others():
    queues = queue("busy", deserved=2) + queue("idle", guarantee=3)
    scheduler = scheduler_for(FLAT, node("n", 10), queues, job("j", "busy", 10))
    assert per_job(scheduler.run_cycle(now=0).binds) == {"j": 7}
    assert "other queues' guarantees: cpu 7 allocated + 1 > 7" in scheduler.reasons()["j-9"]


def test_deserved_is_clipped_by_the_limit_and_lifted_by_the_guarantee():
    queues = queue("a", deserved=9, capability=4) + queue("b", deserved=1, guarantee=2)
    scheduler = scheduler_for(FLAT, node("n", 10), queues)
    with scheduler.session(now=0) as session:
        assert [session.deserved(session.queues[it])["cpu"] for it in "ab"] == [4000, 2000]


def test_reclaim_stops_at_the_lenders_share():
    queues = queue("a", deserved=6) + queue("b", deserved=4, guarantee=2)
    jobs = job("a", "a", 2, on="n") + job("b", "b", 8, on="n")
    jobs += [info for i in range(6) for info in job(f"more-{i}", "a")]
    scheduler = scheduler_for(FLAT, node("n", 10), queues, jobs, actions=RECLAIMING)
    assert settle(scheduler) == {"b": 4}
    assert scheduler.cluster.queues["a"].allocated["cpu"] == 6


def test_the_last_victim_may_cross_a_share_but_not_a_guarantee():
    def evicted(guarantee):
        queues = queue("owner", deserved=2) + queue("lender", deserved=2, guarantee=guarantee)
        jobs = job("big", "lender", size=4, on="n") + job("claim", "owner")
        return settle(scheduler_for(FLAT, node("n", 4), queues, jobs, actions=RECLAIMING))

    assert (evicted(0), evicted(1)) == ({"big": 1}, {})


def test_queues_above_their_shares_in_different_resources_do_not_take_turns():
    """Guarantee 8: in Volcano, one deserved resource is enough to reclaim."""
    size = {"cpu": 4, GPU: 4}
    queues = queue("a", deserved={"cpu": 4, GPU: 1}) + queue("b", deserved={"cpu": 1, GPU: 4})
    jobs = job("a", "a", size=size, on="n") + job("b", "b", size=size)
    assert settle(scheduler_for(FLAT, node("n", size), queues, jobs, actions=RECLAIMING)) == {}


@pytest.mark.parametrize(
    ("asks", "evicted"),
    [({"cpu": 2, GPU: 1}, {"hog": 1}), ({"cpu": 2}, {}), ({"cpu": 2, GPU: 2}, {})],
)
def test_unlisted_resources_go_along_with_the_deserved_ones(asks, evicted):
    queues = queue("owner", deserved={GPU: 1}) + queue("guest")
    jobs = job("hog", "guest", size=4, on="n") + job("claim", "owner", size=asks)
    nodes = node("n", {"cpu": 4, GPU: 2})
    assert settle(scheduler_for(FLAT, nodes, queues, jobs, actions=RECLAIMING)) == evicted


def test_a_share_protects_from_a_later_tier():
    """Guarantee 6: hierarchical drf in the first tier would even the two out."""
    queues = queue("owner", deserved={GPU: 4}) + queue("other", deserved=4)
    jobs = job("held", "owner", 4, size={"cpu": 1, GPU: 1}, on="n") + job("claim", "other")
    first = ["gang", {"name": "drf", "enableHierarchy": True}]
    objects = node("n", {"cpu": 4, GPU: 4}), queues, jobs
    assert settle(scheduler_for([], *objects, actions=RECLAIMING, first=first)) == {"held": 1}
    assert settle(scheduler_for(FLAT, *objects, actions=RECLAIMING, first=first)) == {}


def test_a_parents_capability_binds_its_leaves_together_and_is_named():
    queues = queue("dept", capability=3) + queue("a", parent="dept") + queue("b", parent="dept")
    jobs = job("a", "a", 2, on="n") + job("b", "b", 2)
    scheduler = scheduler_for(tree(), node("n", 8), queues, jobs)
    assert per_job(scheduler.run_cycle(now=0).binds) == {"b": 1}
    assert "queue 'dept' would exceed its capability" in scheduler.reasons()["b-1"]

    scheduler.cluster.remove(TaskInfo, "a-0")
    assert per_job(scheduler.run_cycle(now=1).binds) == {"b": 1}


def test_new_terms_and_new_parents_take_effect():
    queues = queue("tight", capability=1) + queue("roomy", capability=3)
    queues += queue("team", parent="tight")
    scheduler = scheduler_for(tree(), node("n", 8), queues, job("j", "team", 8))
    assert len(scheduler.run_cycle(now=0).binds) == 1
    apply(scheduler, queue("tight", capability=2))
    assert len(scheduler.run_cycle(now=1).binds) == 1
    apply(scheduler, queue("team", parent="roomy"))
    assert len(scheduler.run_cycle(now=2).binds) == 1


def test_a_siblings_guarantee_is_set_aside_within_the_parent():
    queues = queue("dept", capability=6) + queue("idle", parent="dept", guarantee=2)
    queues += queue("busy", parent="dept")
    result = scheduler_for(tree(), node("n", 8), queues, job("j", "busy", 8)).run_cycle(now=0)
    assert len(result.binds) == 4


def test_branches_are_compared_before_their_leaves():
    queues = queue("full", deserved=2) + queue("empty", deserved=8)
    queues += queue("fresh", parent="full", deserved=1) + queue("hog", parent="full", deserved=1)
    queues += queue("used", parent="empty", deserved=1)
    jobs = job("h", "hog", 2, on="n") + job("u", "used", 1, on="n")
    jobs += job("first", "fresh") + job("second", "used")
    result = scheduler_for(tree(), node("n", 4), queues, jobs).run_cycle(now=0)
    assert per_job(result.binds) == {"second": 1}


@pytest.mark.parametrize(
    ("broken", "reason"),
    [
        (queue("bad", parent="gone"), "has the parent 'gone', which does not exist"),
        (queue("bad", parent="loop") + queue("loop", parent="bad"), "form a cycle"),
        (queue("bad", parent="bad"), "form a cycle"),
        (queue("bad") + queue("leaf", parent="bad"), "only leaf queues run jobs"),
        (queue("bad", open=False), "is closed"),
    ],
)
@pytest.mark.parametrize("minimum", [{}, {"min_resources": 1}])
def test_a_broken_branch_stops_only_its_own_jobs(broken, reason, minimum):
    jobs = job("stuck", "bad", **minimum) + job("fine", **minimum)
    scheduler = scheduler_for(tree(), node("n", 8), broken, jobs)
    assert per_job(scheduler.run_cycle(now=0).binds) == {"fine": 1}
    assert reason in scheduler.reasons()["stuck-0"]

    scheduler.cluster.remove(QueueInfo, "leaf")
    scheduler.cluster.remove(QueueInfo, "loop")
    apply(scheduler, queue("bad"))
    assert per_job(scheduler.run_cycle(now=1).binds) == {"stuck": 1}


def test_a_chain_of_many_queues_is_no_trouble():
    chain = [QueueInfo(f"q{i}", parent=f"q{i - 1}") for i in range(1, 1100)]
    jobs = job("deep", "q1099", 3) + job("shallow")
    scheduler = scheduler_for(tree(), node("n", 8), queue("q0", capability=2), chain, jobs)
    assert per_job(scheduler.run_cycle(now=0).binds) == {"deep": 2, "shallow": 1}


def test_admission_is_charged_to_ancestors_and_does_not_hide_a_job_from_reclaim():
    """Guarantee 7, volcano#4679."""
    queues = queue("root", capability=4) + queue("guest", deserved=2) + queue("owner", deserved=2)
    jobs = job("a", "guest", size=2, on="n", min_resources=2)
    jobs += job("b", "guest", size=2, on="n", min_resources=2)
    jobs += job("claim", "owner", size=2, min_resources=2)
    placing = scheduler_for(tree(), node("n", 8), queues, jobs)
    placing.run_cycle(now=0)
    assert placing.cluster.jobs["claim"].phase is JobPhase.PENDING
    assert "queue 'root' (capability): cpu 2 + 4 taken > 4" in placing.reasons()["claim-0"]

    result = scheduler_for(tree(), node("n", 8), queues, jobs, actions=RECLAIMING).run_cycle(now=0)
    assert (len(result.evictions), per_job(result.pipelined)) == (1, {"claim": 1})


def test_a_minimum_in_a_resource_that_no_node_has_is_not_admitted():
    scheduler = scheduler_for(FLAT, node("n", 8), job("j", min_resources={GPU: 1}))
    assert not scheduler.run_cycle(now=0).binds
    assert f"{GPU} 1 + 0 taken > 0" in scheduler.reasons()["j-0"]


def test_the_nearest_relative_pays_first():
    queues = queue("dept", deserved=4) + queue("distant", deserved=1)
    queues += queue("owner", parent="dept", deserved=2) + queue("near", parent="dept", deserved=2)
    jobs = job("far", "distant", 5, on="n") + job("near", "near", 3, on="n") + job("j", "owner")
    scheduler = scheduler_for(tree(), node("n", 8), queues, jobs, actions=RECLAIMING)
    assert per_job(scheduler.run_cycle(now=0).evictions) == {"near": 1}


@pytest.mark.parametrize(
    ("levels", "evicted"), [(0, {}), (1, {}), (2, {"hog": 1}), (9, {"hog": 1})]
)
def test_a_leaf_reclaims_on_the_share_of_an_ancestor_within_reach(levels, evicted):
    queues = queue("org", deserved=1) + queue("dept", parent="org") + queue("team", parent="dept")
    jobs = job("hog", count=2, on="n") + job("claim", "team")
    scheduler = scheduler_for(tree(levels), node("n", 2), queues, jobs, actions=RECLAIMING)
    assert settle(scheduler) == evicted


@pytest.mark.parametrize(("levels", "evicted"), [(0, {"hog": 1}), (1, {})])
def test_a_parent_within_its_share_shields_its_leaves(levels, evicted):
    queues = queue("dept", deserved=2) + queue("team", parent="dept", deserved=1)
    queues += queue("owner", deserved=1)
    jobs = job("hog", "team", 2, on="n") + job("claim", "owner")
    scheduler = scheduler_for(tree(levels), node("n", 2), queues, jobs, actions=RECLAIMING)
    assert settle(scheduler) == evicted


def test_siblings_do_not_take_turns_on_their_parents_share():
    """Guarantee 8: each is above its own share, and within the one that they have in common."""
    queues = queue("dept", deserved=10)
    queues += queue("a", parent="dept", deserved=1) + queue("b", parent="dept", deserved=1)
    jobs = job("a", "a", size=2, on="n") + job("b", "b", size=2)
    assert settle(scheduler_for(tree(1), node("n", 2), queues, jobs, actions=RECLAIMING)) == {}


@pytest.mark.parametrize(("parent", "evicted"), [(None, {}), ("dept", {"held": 1})])
def test_a_parents_guarantee_holds_against_outsiders_only(parent, evicted):
    queues = queue("dept", guarantee=2) + queue("team", parent="dept")
    queues += queue("owner", parent=parent, deserved=1)
    jobs = job("held", "team", 2, on="n") + job("claim", "owner")
    assert settle(scheduler_for(tree(), node("n", 2), queues, jobs, actions=RECLAIMING)) == evicted


def test_a_negative_level_is_refused():
    with pytest.raises(ConfigError, match="'capacity': ancestorReclaimLevel: must be at least 0"):
        Config(tiers=[tree(-1)])
