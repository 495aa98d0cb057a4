"""A fork starts from the same state, and shares none of it."""

from batchsched import BudgetInfo, Config, HostPort, TaskInfo, check_invariants
from tests.core.scenes import PREEMPTIVE, books, gang, node, scene, task, where


def test_a_fork_and_its_origin_do_not_affect_each_other():
    ports = [HostPort(80)]
    cluster, scheduler = scene(node("n1", 4), [task(name, constraints=ports) for name in "ab"])
    scheduler.run_cycle(now=0)
    before = books(cluster)
    fork = scheduler.fork()

    fork.cluster.remove(TaskInfo, "a")
    assert where(fork.run_cycle(now=1).binds) == {"b": "n1"}
    assert books(cluster) == before
    assert not scheduler.run_cycle(now=1).binds

    cluster.apply(node("n2", 4))
    assert list(fork.cluster.nodes) == ["n1"]
    check_invariants(cluster)
    check_invariants(fork.cluster)


def test_a_fork_may_have_another_config():
    _, scheduler = scene(node("n1", 1), task("low", node="n1"), task("high", priority=9))
    assert not scheduler.run_cycle(now=0).evictions

    assert where(scheduler.fork(PREEMPTIVE).run_cycle(now=1).evictions) == {"low": "n1"}
    assert scheduler.config == Config()


def test_a_fork_keeps_assumed_binds_and_back_offs():
    cluster, scheduler = scene(node("n1", 2), task("a"), task("b"))
    first, second = scheduler.run_cycle(now=0).binds
    cluster.refuse(first)
    scheduler.run_cycle(now=0)
    fork = scheduler.fork()

    fork.cluster.refuse(second)
    waiting = fork.run_cycle(now=0.5)

    assert (waiting.binds, waiting.wake_at) == ((), 1)
    assert len(fork.run_cycle(now=1).binds) == 2
    assert cluster.tasks["b"].node == "n1"


def test_a_fork_keeps_nominations_and_spent_budgets():
    victims = [task(name, node="n1", labels={"app": "db"}) for name in "ab"]
    budget = BudgetInfo("db", selector={"app": "db"}, allowed=1)
    _, scheduler = scene(
        node("n1", 2), victims, budget, gang("g", 1, priority=9), config=PREEMPTIVE
    )
    first = scheduler.run_cycle(now=0)
    fork = scheduler.fork()

    fork.cluster.apply(task("second", priority=9))
    result = fork.run_cycle(now=50)

    assert (result.evictions, result.pipelined, result.wake_at) == ((), first.pipelined, 600)


def test_a_fork_spends_its_own_budgets():
    budget = BudgetInfo("db", selector={"app": "db"}, allowed=1)
    low = task("low", node="n1", labels={"app": "db"})
    _, scheduler = scene(node("n1", 1), low, budget, task("high", priority=9), config=PREEMPTIVE)

    assert scheduler.fork().run_cycle(now=0).evictions
    assert scheduler.run_cycle(now=0).evictions


def test_a_fork_has_its_own_copy_of_the_store():
    _, scheduler = scene()
    with scheduler.session(now=0) as session:
        session.store["count"] = 1

    with scheduler.fork().session(now=1) as session:
        session.store["count"] += 1
        assert session.store["count"] == 2

    with scheduler.session(now=2) as session:
        assert session.store["count"] == 1


def test_a_fork_gets_the_events_that_wait_in_the_inbox():
    cluster, scheduler = scene(task("t"))
    cluster.inbox.apply(node("n1", 1))

    assert scheduler.fork().run_cycle(now=0).binds
    assert scheduler.run_cycle(now=0).binds


def test_a_fork_before_the_first_cycle_has_its_own_clock():
    cluster, scheduler = scene(task("t"))
    fork = scheduler.fork()

    fork.run_cycle(now=100)
    scheduler.run_cycle(now=5)

    assert (fork.cluster.jobs["t"].created, cluster.jobs["t"].created) == (100, 5)
