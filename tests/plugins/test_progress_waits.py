"""Guarantee 14: reservations and short gangs under the plugin progress."""

import attrs
import pytest

from batchsched import (
    Cluster,
    Config,
    NodeAffinity,
    NodeInfo,
    QueueInfo,
    Resource,
    Scheduler,
    TaskInfo,
    TaskPhase,
)
from batchsched.sim import Submission, Workload, simulate
from tests.plugins.tenants import apply, job, node, per_job, production, queue

either_config = pytest.mark.parametrize(
    "config",
    [Config().with_plugin("progress"), Config.preset("production")],
    ids=["plugin", "preset"],
)


def stream(until, **fields):
    """Small jobs that overlap, so that no node ever comes free by itself."""
    return [
        Submission(f"small-{at}", {"cpu": 1}, at=at, duration=150, **fields)
        for at in range(0, until, 50)
    ]


def wait_of(name, config, objects, jobs):
    outcome = simulate(Workload(objects, jobs), config)
    return next(record.wait for record in outcome.jobs if record.name == name)


@either_config
@pytest.mark.parametrize("estimate", [None, 150])
@pytest.mark.parametrize("theirs", ["default", "other"])
def test_a_wide_job_starts_soon_after_its_longest_wait(config, estimate, theirs):
    """volcano#1901, #3095"""
    objects = [NodeInfo("m", {"cpu": 2}), NodeInfo("n", {"cpu": 2}), QueueInfo("other")]
    wide = Submission("wide", {"cpu": 2}, tasks=2, at=110, duration=100)
    jobs = [*stream(3000, estimate=estimate, queue=theirs), wide]

    assert 1800 <= wait_of("wide", config, objects, jobs) <= 1800 + 150


def reserving(**of_running):
    """`wide` is overdue at 60, and half of its node is idle."""
    old = job("old", size=4, on="n", task={"started": 0}, **of_running)
    scheduler = production(node("n", 8), old, job("wide", size=8, max_wait=60, created=0))
    assert scheduler.run_cycle(now=0).wake_at == 60
    return scheduler


def test_only_a_higher_priority_passes_a_reservation():
    scheduler = reserving()
    apply(scheduler, job("equal"), job("higher", priority=1))

    assert per_job(scheduler.run_cycle(now=60).binds) == {"higher": 1}
    assert "kept for wide" in scheduler.reasons()["equal-0"]


def test_a_job_that_ends_in_time_uses_reserved_room():
    scheduler = reserving(estimate=500)
    apply(scheduler, job("quick", estimate=440), job("slow", estimate=441), job("unknown"))

    assert per_job(scheduler.run_cycle(now=60).binds) == {"quick": 1}


@pytest.mark.parametrize(
    "never",
    [
        job("wide", size=9, created=0),
        queue("capped", capability=6) + job("wide", "capped", size=7, created=0),
        queue("closed", open=False) + job("wide", "closed", size=7, created=0),
        job("wide", size=8, created=0),
    ],
    ids=["node", "capability", "closed", "daemon"],
)
def test_a_job_that_would_never_fit_reserves_nothing(never):
    daemon = [TaskInfo("agent", Resource(cpu=1), node="n", managed=False)]
    scheduler = production(node("n", 8), daemon, job("old", size=2, on="n"), never, job("small"))

    assert per_job(scheduler.run_cycle(now=5000).binds) == {"small": 1}


def test_a_reservation_keeps_its_queues_capability():
    work = job("old", "a", size=2, on="n"), job("wide", "a", size=4, created=0), job("small", "a")
    scheduler = production(
        node("m", 8), node("n", 8), queue("a", capability=4), *work, job("other")
    )

    assert per_job(scheduler.run_cycle(now=5000).binds) == {"other": 1}


def test_each_pool_of_nodes_has_a_reservation():
    def pool(name):
        inside = {"constraints": [NodeAffinity({"pool": name})]}
        return [
            *node(name, 8, labels={"pool": name}),
            *job(f"old-{name}", size=4, on=name),
            *job(f"wide-{name}", size=8, task=inside, created=0),
            *job(f"small-{name}", task=inside),
        ]

    assert not production(pool("a"), pool("b")).run_cycle(now=5000).binds


@either_config
@pytest.mark.parametrize("loss", ["removed", TaskPhase.FAILED, TaskPhase.TERMINATING])
def test_a_lost_members_room_is_kept_for_the_grace(config, loss):
    """volcano#5805"""
    ring = job("ring", count=2, size=4, on="n", min_available=2)
    scheduler = Scheduler(Cluster([*node("n", 8), *ring, *job("filler", size=4)]), config)
    scheduler.run_cycle(now=0)
    if loss == "removed":
        scheduler.cluster.remove(TaskInfo, "ring-1")
    else:
        scheduler.cluster.apply(attrs.evolve(ring[-1], phase=loss))
    result = scheduler.run_cycle(now=10)
    assert (result.binds, result.pipelined, result.wake_at) == ((), (), 130)

    abandoned = scheduler.fork().run_cycle(now=130)
    assert [eviction.task for eviction in abandoned.evictions] == ["ring-0"]
    scheduler.cluster.apply(attrs.evolve(ring[-1], node=None, uid="new"))
    assert per_job(scheduler.run_cycle(now=129).binds) == {"ring": 1}


def short(name, held, missing, created, **fields):
    gang = job(name, size=held, on="n", min_available=2, created=created, **fields)
    return [*gang, TaskInfo(f"{name}-1", Resource(cpu=missing), job=name)]


def released(size, *gangs):
    scheduler = production(node("n", size), *gangs)
    assert not scheduler.run_cycle(now=10).evictions
    result = scheduler.run_cycle(now=130)
    return set(per_job(result.evictions)), set(per_job(result.pipelined))


def test_of_two_gangs_that_block_each_other_the_later_goes():
    """volcano#3373"""
    assert released(4, short("p", 2, 2, 1), short("q", 2, 2, 0)) == ({"p"}, {"q"})


def test_no_gang_goes_whose_room_the_others_can_do_without():
    gangs = short("first", 3, 3, 0), short("second", 6, 6, 1), short("third", 1, 2, 2)

    assert released(10, *gangs) == ({"second"}, {"first", "third"})


def test_a_gang_that_nothing_could_complete_goes_first():
    assert released(4, short("p", 2, 9, 0), short("q", 2, 2, 1)) == ({"p"}, {"q"})


def test_a_protected_gang_is_not_released():
    gangs = short("p", 2, 2, 0), short("q", 2, 2, 1, preemptable=False)

    assert released(4, *gangs) == ({"p"}, {"q"})


def test_a_reservation_ends_when_another_scheduler_settles_in_its_room():
    scheduler = reserving()
    apply(scheduler, job("small"))
    assert not scheduler.run_cycle(now=60).binds

    scheduler.cluster.apply(TaskInfo("agent", Resource(cpu=1), node="n", managed=False))
    assert per_job(scheduler.run_cycle(now=61).binds) == {"small": 1}


def reserved(scheduler):
    return {
        place.job: list(place.reserved_nodes) for place in scheduler.line() if place.reserved_nodes
    }


def test_a_reservation_moves_to_room_that_comes_free_sooner():
    def running(name, on, estimate):
        return job(name, size=4, on=on, task={"started": 0}, estimate=estimate, preemptable=False)

    work = running("a", "m", 5000), running("b", "n", 3000), running("c", "n", 9000)
    scheduler = production(node("m", 8), node("n", 8), *work, job("wide", size=8, created=0))
    scheduler.run_cycle(now=2000)
    assert reserved(scheduler) == {"wide": ["m"]}

    scheduler.cluster.remove(TaskInfo, "c-0")
    assert scheduler.run_cycle(now=2001).wake_at == 3000
    assert reserved(scheduler) == {"wide": ["n"]}


@pytest.mark.parametrize(
    ("estimates", "now", "first"),
    [((None, None), 3000, "older"), ((900, 100), 2000, "older"), ((900, 100), 3000, "younger")],
)
def test_the_job_that_is_latest_for_its_size_reserves_and_keeps_its_turn(estimates, now, first):
    older = job("older", size=8, created=0, estimate=estimates[0])
    younger = job("younger", size=6, created=190, estimate=estimates[1])
    scheduler = production(node("n", 8), job("busy", size=4, on="n"), older, younger)

    for time in (now, 50_000):
        scheduler.run_cycle(now=time)
        assert list(reserved(scheduler)) == [first]
