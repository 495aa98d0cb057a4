"""Guarantees 2, 3 and 5 for a user's own statements."""

import pytest
from hypothesis import given

from batchsched import (
    BudgetInfo,
    Cluster,
    Config,
    HostPort,
    InputError,
    JobPhase,
    NotFoundError,
    QueueInfo,
    Resource,
    Scheduler,
    TaskStatus,
    UsageError,
    check_invariants,
)
from batchsched.framework import Action, Filter
from tests.core.scenes import GPU, PREEMPTIVE, books, gang, node, scene, task, where
from tests.core.worlds import World, effort, features, seeds


def take_random_steps(session, statement, random, depth=0):
    members, tasks = sorted(statement.job.tasks), sorted(session.tasks)
    pick, nodes = random.choice, sorted(session.nodes)
    steps = [
        lambda: statement.allocate(pick(members), pick(nodes)),
        lambda: statement.pipeline(pick(members), pick(nodes)),
        lambda: statement.evict(pick(tasks), cause=pick(["", "a whim"])),
        lambda: statement.make_room(pick(["preempt", "reclaim"])),
        lambda: session.store.update({pick("ab"): random.random()}),
        lambda: session.store.pop(pick("ab"), None),
        statement.admit,
        statement.bind_nominees,
        statement.place,
        statement.place_next,
    ]
    for _ in range(random.randrange(5)):
        if depth < 2 and random.random() < 0.3:
            with statement.savepoint() as savepoint:
                take_random_steps(session, statement, random, depth + 1)
                if random.random() < 0.5:
                    savepoint.keep()
        else:
            pick(steps)()


@effort(0.6)
@given(seed=seeds, features=features)
def test_discard_restores_everything(seed, features):
    """The next cycle shows up what the views cannot: caches, tallies and budgets."""
    world = World(seed, (*features, "priorities", "residents"), nodes=3, jobs=8)
    objects = [*world.objects, BudgetInfo("b", selector={"app": "x"}, allowed=2)]
    scheduler, untouched = (Scheduler(Cluster(objects), PREEMPTIVE) for _ in range(2))

    with scheduler.session(now=0) as session:
        session.store["a"] = "kept"
        before = books(scheduler.cluster)
        for job in [job for job in session.jobs.values() if job.tasks]:
            with session.statement(job) as statement:
                take_random_steps(session, statement, world.random)
            assert (books(scheduler.cluster), dict(session.store)) == (before, {"a": "kept"})
    with untouched.session(now=0):
        pass

    check_invariants(scheduler.cluster)
    assert scheduler.run_cycle(now=1) == untouched.run_cycle(now=1)


@effort(0.6)
@given(seed=seeds, features=features)
def test_whatever_is_committed_keeps_gangs_whole_and_nodes_within_their_size(seed, features):
    world = World(seed, (*features, "priorities", "residents"), nodes=3, jobs=8)
    cluster, scheduler = scene(world.objects, config=PREEMPTIVE)
    whole = {job.name for job in cluster.jobs.values() if job.reaches_minimum()}

    with scheduler.session(now=0) as session:
        for job in [job for job in session.jobs.values() if job.tasks]:
            with session.statement(job) as statement:
                take_random_steps(session, statement, world.random)
                statement.commit()

    check_invariants(cluster)
    for bind in session.result.binds:
        bound = cluster.tasks[bind.task]
        assert bound.job.reaches_minimum()
        assert all(cluster.nodes[bind.node].idle[name] >= 0 for name in bound.info.requests)
    for job in (cluster.jobs[name] for name in whole):
        assert job.reaches_minimum() or not job.counts.bound


def test_steps_show_at_once_and_leaving_without_a_commit_discards_them():
    cluster, scheduler = scene(node("n1", 4), task("t", 3))

    with scheduler.session(now=0) as session:
        with session.statement("t") as statement:
            assert statement.allocate("t", "n1")
            assert cluster.nodes["n1"].idle[GPU] == 1
        assert cluster.nodes["n1"].idle[GPU] == 4

    assert not session.result.binds


def test_savepoints_nest():
    cluster, scheduler = scene(node("n1", 9), gang("g", 5, min_available=1))

    with scheduler.session(now=0) as session, session.statement("g") as statement:
        with statement.savepoint() as outer:
            statement.allocate("g-0", "n1")
            with statement.savepoint():
                statement.allocate("g-1", "n1")
                with statement.savepoint() as kept_in_vain:
                    statement.allocate("g-2", "n1")
                    kept_in_vain.keep()
            statement.allocate("g-3", "n1")
            outer.keep()
        assert statement.commit()

    assert set(where(session.result.binds)) == {"g-0", "g-3"}
    assert cluster.nodes["n1"].idle[GPU] == 7


def test_an_exception_undoes_the_whole_session():
    cluster, scheduler = scene(node("n1", 4), task("t"))
    before = books(cluster)

    def commit_and_fail():
        with scheduler.session(now=0) as session:
            with session.statement("t") as statement:
                assert statement.place()
                assert statement.commit()
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        commit_and_fail()

    assert books(cluster) == before
    assert where(scheduler.run_cycle(now=1).binds) == {"t": "n1"}


PORT = [HostPort(80)]


@pytest.mark.parametrize("step", ["allocate", "pipeline"])
@pytest.mark.parametrize(
    "obstacle",
    [
        node("n1", 1),
        node("n1", 4, unschedulable=True),
        task("holder", 0, node="n1", constraints=PORT),
        QueueInfo("default", capability=Resource({GPU: 1})),
        QueueInfo("default", open=False),
        task("t", 2, gates=["x"]),
        task("t", 2, node="n2"),
    ],
    ids=["room", "cordon", "port", "quota", "closed", "gated", "placed"],
)
def test_an_impossible_step_returns_false_and_changes_nothing(step, obstacle):
    cluster, scheduler = scene(
        node("n1", 4), node("n2", 4), task("t", 2, constraints=PORT), obstacle
    )

    with scheduler.session(now=0) as session, session.statement("t") as statement:
        before = books(cluster)
        assert not getattr(statement, step)("t", "n1")
        assert books(cluster) == before


def test_commit_refuses_part_of_a_gang():
    cluster, scheduler = scene(node("n1", 4), gang("g", 2))

    with scheduler.session(now=0) as session, session.statement("g") as statement:
        assert statement.allocate("g-0", "n1")
        assert not statement.commit()

    assert not cluster.nodes["n1"].used


def test_commit_binds_no_member_while_another_is_only_nominated():
    _, scheduler = scene(node("n1", 4), gang("g", 2))

    with scheduler.session(now=0) as session, session.statement("g") as statement:
        assert statement.allocate("g-0", "n1")
        assert statement.pipeline("g-1", "n1")
        assert statement.commit()

    assert (session.result.binds, len(session.result.pipelined)) == ((), 2)


@pytest.mark.parametrize(
    ("victims", "nominates", "kept"),
    [
        (["low-0", "low-1"], True, True),
        (["low-0"], True, False),
        (["low-0", "low-1"], False, False),
    ],
    ids=["whole", "half a gang", "in vain"],
)
def test_commit_refuses_evictions_that_halve_a_gang_or_serve_nothing(victims, nominates, kept):
    _, scheduler = scene(
        node("n1", 2), gang("low", 2, on=["n1"] * 2), task("high", priority=9), config=PREEMPTIVE
    )

    with scheduler.session(now=0) as session, session.statement("high") as statement:
        assert statement.evict(*victims)
        assert not nominates or statement.pipeline("high", "n1")
        assert statement.commit() is kept

    assert [it.task for it in session.result.evictions] == victims * kept


@pytest.mark.parametrize(
    "fields",
    [{"preemptable": False}, {"critical": True}, {"priority": 99}, {"managed": False}],
    ids=lambda it: next(iter(it)),
)
def test_evict_refuses_a_protected_task(fields):
    cluster, scheduler = scene(
        node("n1", 1), task("low", node="n1", **fields), task("high", priority=9), config=PREEMPTIVE
    )

    with scheduler.session(now=0) as session, session.statement("high") as statement:
        assert not statement.evict("low")
        assert cluster.tasks["low"].status is TaskStatus.BOUND


def test_place_takes_the_minimum_and_then_all_that_fit_under_further_filters():
    cluster, scheduler = scene(node("n1", 9), node("n2", 3), gang("g", 5, min_available=2))
    small = Filter.of(lambda node: node.name == "n2")

    with scheduler.session(now=0) as session, session.statement("g") as statement:
        assert statement.place(filters=[small])
        assert statement.commit()

    assert where(session.result.binds) == {"g-0": "n2", "g-1": "n2", "g-2": "n2"}
    assert cluster.jobs["g"].phase is not JobPhase.PENDING
    assert where(scheduler.run_cycle(now=1).binds) == {"g-3": "n1", "g-4": "n1"}


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda _, it: it.allocate("g-O", "n1"), NotFoundError, "g-0"),
        (lambda _, it: it.allocate("g-0", "n11"), NotFoundError, "n1"),
        (lambda _, it: it.allocate("other", "n1"), UsageError, "not of the job"),
        (lambda _, it: it.evict(), UsageError, "one or more"),
        (lambda _, it: it.evict("g-0", "other"), UsageError, "one job"),
        (lambda _, it: it.make_room("evict"), InputError, "preempt"),
        (lambda _, it: (it.commit(), it.place()), UsageError, "ended"),
        (lambda _, it: (it.discard(), it.commit()), UsageError, "ended"),
        (lambda session, _: session.statement("other"), UsageError, "open"),
        (lambda session, _: session.result, UsageError, "closed"),
    ],
)
def test_misuse_raises(call, error, words):
    _, scheduler = scene(node("n1", 4), gang("g", 1), task("other"))

    with (
        scheduler.session(now=0) as session,
        session.statement("g") as statement,
        pytest.raises(error, match=words),
    ):
        call(session, statement)


def test_a_closed_session_starts_no_statement():
    _, scheduler = scene(task("t"))
    with scheduler.session(now=0) as session:
        pass

    with pytest.raises(UsageError, match="closed"):
        session.statement("t")


def test_an_action_that_leaves_a_statement_open_fails_the_cycle():
    class Careless(Action):
        def run(self, session):
            session.statement("t").place()

    cluster, scheduler = scene(node("n1", 1), task("t"), config=Config(actions=[Careless()]))

    with pytest.raises(UsageError, match="open"):
        scheduler.run_cycle(now=0)

    assert not cluster.nodes["n1"].used


@pytest.mark.parametrize("now", [float("nan"), float("inf"), "0", True])
def test_the_time_must_be_a_finite_number(now):
    with pytest.raises(InputError, match="now"):
        scene()[1].run_cycle(now=now)
