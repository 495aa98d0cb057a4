"""What keeps eviction calm and cheap on a busy cluster must change no promised outcome."""

import attrs
import pytest

from batchsched import (
    BudgetInfo,
    Card,
    CardRequest,
    CardShare,
    Config,
    JobInfo,
    JobPhase,
    NodeAffinity,
    NodeInfo,
    QueueInfo,
    Resource,
    TaskInfo,
)
from batchsched.framework import Plugin
from batchsched.framework.eviction.attempt import Attempt
from batchsched.framework.eviction.victims import Victims
from tests.core.scenes import GPU, OUT_OF_REACH, gang, node, scene, task, where
from tests.core.test_waste import cycle, deserving

ON_A = {"constraints": [NodeAffinity({"type": "a"})]}


def two_models(own_share, lender_share):
    """`high` can only use the lender's node. Its own queue holds a node of another type."""
    return [
        [node("a", 4, labels={"type": "a"}), node("b", 4)],
        [deserving("default", own_share), deserving("lender", lender_share)],
        [task("own", 4, node="b"), task("loan", 4, node="a", queue="lender")],
        task("high", 4, priority=9, **ON_A),
    ]


@pytest.mark.parametrize(
    ("own_share", "lender_share", "victims"),
    [(4, 0, set()), (6, 0, {"own", "loan"}), (6, 2, set()), (8, 2, {"loan"})],
)
def test_a_queue_at_its_share_does_not_trade_its_job_for_anothers_room(
    own_share, lender_share, victims
):
    assert set(where(cycle(*two_models(own_share, lender_share)).evictions)) == victims


def test_a_mix_for_room_may_take_the_lender_below_its_share():
    result = cycle(
        [node("n", 8), deserving("default", 8), deserving("lender", 2)],
        [task("own", 4, node="n"), task("loan", 4, node="n", queue="lender")],
        task("high", 8, priority=9),
    )

    assert set(where(result.evictions)) == {"own", "loan"}


def test_a_job_that_its_budget_locked_is_evicted_once_the_budget_allows_it():
    own = {"app": "held"}
    cluster, scheduler = scene(
        [node("n", 2), BudgetInfo("held", selector=own, allowed=1)],
        gang("held", 2, on=["n", "n"]),
        task("high", 2, priority=9),
        config=Config.preset("preemptive"),
    )
    for name in ("held-0", "held-1"):
        cluster.apply(attrs.evolve(cluster.tasks[name].info, labels=own))
    assert not scheduler.run_cycle(now=0).evictions

    cluster.apply(BudgetInfo("held", selector=own, allowed=2))

    assert set(where(scheduler.run_cycle(now=1).evictions)) == {"held-0", "held-1"}


def test_a_task_that_leaves_its_budget_is_no_longer_locked():
    cluster, scheduler = scene(
        [node("n", 1), BudgetInfo("held", selector={"app": "held"}, allowed=0)],
        [task("low", node="n", labels={"app": "held"}), task("high", priority=9)],
        config=Config.preset("preemptive"),
    )
    assert not scheduler.run_cycle(now=0).evictions

    cluster.apply(attrs.evolve(cluster.tasks["low"].info, labels={}))

    assert set(where(scheduler.run_cycle(now=1).evictions)) == {"low"}


@pytest.mark.parametrize(("allowed", "admitted"), [(1, False), (2, True)])
def test_admission_counts_only_the_victims_that_a_budget_would_let_go(allowed, admitted):
    """It fits the idle node, but admitted jobs hold two GPUs more than overcommit allows."""
    own, gpus = {"app": "low"}, Resource({GPU: 2})
    cluster, scheduler = scene(
        [node("full", 3), node("idle", 2), BudgetInfo("low", selector=own, allowed=allowed)],
        [task(f"low-{i}", node="full", labels=own) for i in range(3)],
        JobInfo("ghost", min_resources=Resource({GPU: 3}), phase=JobPhase.INQUEUE),
        [JobInfo("high", priority=9, min_resources=gpus), task("high-0", 2, job="high")],
        config=Config(
            actions="enqueue, allocate, preempt",
            tiers=[["priority", "gang", "pdb"], ["overcommit", "predicates"]],
        ),
    )

    result = scheduler.run_cycle(now=0)

    assert (cluster.jobs["high"].phase is not JobPhase.PENDING) is admitted
    assert not result.evictions


def test_a_users_justification_is_asked_little_more_than_once_for_each_job():
    asked = []

    @attrs.frozen
    class Spot(Plugin):
        def justifies_preempt(self, session, claim, victims):
            asked.append(victims[0].name)
            return victims[0].name == "r7"

    residents = [task(f"r{i}", node=f"n{i}") for i in range(300)]
    result = cycle(
        [*(node(f"n{i}", 1) for i in range(300)), *residents, task("gold")],
        config=Config(actions="allocate, preempt", tiers=[[Spot(), "gang"], ["predicates"]]),
    )

    assert set(where(result.evictions)) == {"r7"}
    assert len(asked) < 400


def test_a_launcher_is_no_victim_if_its_workers_hold_what_was_not_borrowed():
    """The lender is above its share only in cpu, for which no job with GPUs may go."""
    cores = {"requests": Resource(cpu=8), "job": "lent"}
    launcher = attrs.evolve(task("lent-launcher", node="n"), **cores)
    result = cycle(
        [attrs.evolve(node("n", 1), allocatable=Resource({"cpu": 8, GPU: 1})), node("m", 1)],
        [deserving("default", 1), QueueInfo("lender", deserved=Resource({GPU: 1}))],
        [JobInfo("lent", queue="lender", min_available=2), launcher],
        task("lent-worker", node="m", job="lent"),
        attrs.evolve(task("high"), requests=Resource({"cpu": 1, GPU: 1})),
    )

    assert not result.evictions


@pytest.mark.parametrize("others", [0, 3, 40])
def test_a_veto_takes_back_one_eviction_and_leaves_the_others(others):
    """`small` could reclaim the loan, but `large`, which could not, would then take its room."""
    elsewhere = {"constraints": [NodeAffinity({"type": "b"})], "queue": "third"}
    result = cycle(
        [node("a", 4, labels={"type": "a"}), task("loan", 4, node="a", queue="lender")],
        [deserving("default", 2), deserving("third", others), QueueInfo("lender")],
        [task("small", 2, **ON_A), task("large", 4, priority=9, **ON_A)],
        [node(f"b{i}", 1, labels={"type": "b"}) for i in range(others)],
        [task(f"lent{i}", node=f"b{i}", queue="lender") for i in range(others)],
        [task(f"claim{i}", **elsewhere) for i in range(others)],
    )

    assert set(where(result.evictions)) == {f"lent{i}" for i in range(others)}
    assert set(where(result.pipelined)) == {f"claim{i}" for i in range(others)}
    assert sum(action.evictions for action in result.actions) == others


@pytest.fixture
def plans(monkeypatch):
    """The jobs that got as far as a plan, once for each."""
    jobs, run = [], Attempt.run
    monkeypatch.setattr(Attempt, "run", lambda self: jobs.append(self._plan.job.name) or run(self))
    return jobs


@pytest.mark.parametrize(("fraction", "victims"), [(0.5, {"low"}), (0.75, set())])
def test_a_task_that_no_victims_card_would_fit_fails_before_any_plan(plans, fraction, victims):
    def holder(name, memory, **fields):
        share = CardShare("c", memory=memory)
        asked = [CardRequest(memory=memory)]
        return TaskInfo(name, node="n", card_requests=asked, cards=[share], **fields)

    result = cycle(
        NodeInfo("n", Resource(cpu=8), cards=[Card("c", memory=100)]),
        [holder("low", 25), holder("peer", 50, priority=9)],
        TaskInfo("high", priority=9, card_requests=[CardRequest(fraction=fraction)]),
        config=Config.preset("preemptive").with_plugin("deviceshare"),
    )

    assert set(where(result.evictions)) == victims
    assert bool(plans) == bool(victims)


def test_among_many_candidates_a_mix_stops_at_the_first_victim_that_shows_it_would_trade(
    monkeypatch,
):
    taken, evict = [], Victims.evict
    monkeypatch.setattr(
        Victims, "evict", lambda self, *it, **more: taken.append(it[1]) or evict(self, *it, **more)
    )
    lenders = [f"lender{i}" for i in range(50)]
    result = cycle(
        [node("b", 40), deserving("default", 41), task("own", 40, node="b")],
        [node(name, 4, labels={"type": "a"}) for name in lenders],
        [deserving(name, 2) for name in lenders],
        [task(name, 4, node=name, queue=name) for name in lenders],
        JobInfo("high", min_available=10, priority=9),
        [task(f"high-{i}", 4, job="high", **ON_A) for i in range(10)],
    )

    assert not result.evictions
    assert len(taken) == 1


def test_a_job_that_selects_no_node_stays_parked_while_nominees_may_move():
    cluster, scheduler = scene(
        [node("n", 2), OUT_OF_REACH, task("low", 2, node="n"), task("high", 2, priority=9)],
        task("lost", **ON_A),
        config=Config.preset("preemptive"),
    )
    scheduler.run_cycle(now=0)
    scheduler.run_cycle(now=1)
    cluster.remove(TaskInfo, "low")
    assert max(it.jobs for it in scheduler.run_cycle(now=2).actions) == 1

    cluster.apply(node("a", 1, labels={"type": "a"}))

    assert where(scheduler.run_cycle(now=3).binds) == {"lost": "a"}
