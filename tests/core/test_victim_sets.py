"""Guarantees 4 and 6: victims that are easy to overlook, and what a queue's share is worth."""

import attrs
import pytest

from batchsched import JobInfo, QueueInfo, Resource, TaskAffinity
from batchsched.framework import Filter, Plugin, Reads, Tally
from tests.core.scenes import GPU, OUT_OF_REACH, PREEMPTIVE, gang, node, task
from tests.core.test_victims import evicted
from tests.core.test_waste import CAPACITY, MIXES, deserving


def test_a_task_on_a_node_that_is_gone_is_evicted_for_its_quota():
    queue, lost = QueueInfo("default", capability=Resource({GPU: 2})), task("lost", 2, node="gone")

    assert evicted(queue, node("n", 8), lost, task("high", 2, priority=9)) == {"lost"}


@attrs.frozen
class Tokens(Tally):
    def amounts(self, task):
        return [("token", 1)] * ("token" in task.info.labels)


@attrs.frozen
class TokenIsFree(Filter):
    reads = Reads.ALL_NODES

    def passes(self, nodes):
        held = nodes.tally(Tokens(), "token")
        return (held == 0) & (held.sum() == 0)


@attrs.frozen
class OneToken(Plugin):
    def filters(self, task):
        return [TokenIsFree()] * ("token" in task.labels)


def test_a_task_on_another_node_is_evicted_for_a_rule_that_reads_all_nodes():
    token = {"labels": {"token": ""}}
    victims = evicted(
        [node("small", 1), node("large", 8)],
        [task("holder", node="small", **token), task("bystander", node="large")],
        task("high", 4, priority=9, **token),
        config=PREEMPTIVE.with_plugin(OneToken()),
    )

    assert victims == {"holder"}


@pytest.mark.parametrize("actions", [*MIXES, "allocate, preempt", "allocate, reclaim"])
def test_own_and_borrowed_victims_mix_where_both_actions_are_configured(actions):
    victims = evicted(
        [node("n", 6), deserving("default", 6), QueueInfo("other")],
        [task("own", 2, node="n"), task("loan", 4, node="n", queue="other")],
        task("high", 6, priority=9),
        config=CAPACITY.with_actions(actions),
    )

    assert victims == ({"own", "loan"} if "preempt" in actions and "reclaim" in actions else set())


def test_the_one_gang_that_makes_room_is_found_among_a_lenders_many_tasks():
    """The lender is one victim above its share, and no single task frees enough."""
    singles = [task(f"single-{i}", node=f"n{i}", queue="lender") for i in range(2, 60)]
    victims = evicted(
        [*(node(f"n{i}", 1) for i in range(60)), deserving("lender", 59), deserving("default", 2)],
        [*singles, *gang("pair", 2, on=["n0", "n1"], queue="lender")],
        [node("spare", 1, unschedulable=True), *gang("claimant", 2)],
        config=CAPACITY,
    )

    assert victims == {"pair-0", "pair-1"}


def test_reclaim_takes_the_loan_before_a_single_task_that_leaves_the_queue_below_its_share():
    small = [task(f"small-{i}", node="n", queue="lender", started=0) for i in range(2)]
    victims = evicted(
        [node("n", 16), deserving("lender", 14), deserving("default", 2)],
        [*small, task("large", 14, node="n", queue="lender", started=5), task("guest", 2)],
        config=CAPACITY,
    )

    assert victims == {"small-0", "small-1"}


def test_of_otherwise_equal_victims_the_smaller_goes_before_the_younger():
    victims = evicted(
        [node("n1", 8), node("n2", 2), OUT_OF_REACH],
        [task("large", 8, node="n1", started=5), task("small", 2, node="n2", started=0)],
        task("high", 2, priority=9),
    )

    assert victims == {"small"}


def test_the_queue_that_is_furthest_above_its_share_pays_whatever_the_priorities():
    victims = evicted(
        [node("n", 8), deserving("default", 2), deserving("far", 1), deserving("near", 3)],
        [task(f"far-{i}", 2, node="n", queue="far", priority=5 + i) for i in range(2)],
        [*(task(f"near-{i}", 2, node="n", queue="near") for i in range(2)), task("guest", 2)],
        config=CAPACITY,
    )

    assert victims == {"far-0"}


def test_the_task_that_a_gang_must_be_near_stays_while_the_others_go():
    near = [TaskAffinity({"app": "cache"}, topology_key="zone")]
    victims = evicted(
        [node("n1", 4, labels={"zone": "a"}), node("n2", 2, labels={"zone": "a"}), OUT_OF_REACH],
        task("cache", 2, node="n2", labels={"app": "cache"}),
        [task(f"other-{i}", 2, node="n1", priority=1) for i in range(2)],
        JobInfo("g", min_available=2, priority=9),
        [task("g-0", 2, job="g"), task("g-1", job="g", constraints=near)],
    )

    assert victims == {"other-0", "other-1"}
