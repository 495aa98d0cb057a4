import random
import re

import pytest

from batchsched import (
    Card,
    CardRequest,
    Cluster,
    Config,
    JobInfo,
    NodeInfo,
    QueueInfo,
    Resource,
    Scheduler,
    TaskInfo,
    check_invariants,
)
from batchsched.errors import ConfigError
from batchsched.framework import Supposition
from batchsched.framework.placement.search import Steps
from batchsched.model import HostPort, NodeAffinity, Selector, TaskAntiAffinity
from batchsched.sim import Simulation, Submission, Workload, simulate

GPU = "nvidia.com/gpu"


def nodes(count, gpus=4):
    return [NodeInfo(f"n{i}", Resource({GPU: gpus})) for i in range(count)]


def job(name, gpus, *, at=0, runs=100, **more):
    more.setdefault("estimate", runs)
    return Submission(name, Resource({GPU: gpus}), at=at, duration=runs, **more)


def starts(objects, jobs, policy="easy", until=None):
    outcome = simulate(Workload(objects, jobs), policy, until=until)
    return {record.name: record.started for record in outcome.jobs}


def easy(*plugins, actions="easy", **arguments):
    return Config.from_dict(
        {
            "actions": actions,
            "configurations": [{"name": "easy", "arguments": arguments}],
            "tiers": [{"plugins": ["priority", "gang", "predicates", *plugins]}],
        }
    )


def promise(scheduler, name):
    found = re.search(r"it has reserved .* to start at ([\d.]+)", scheduler.explain(name).reason)
    return found and float(found[1])


def stream(**more):
    """Enough one-GPU jobs to keep 16 GPUs busy, whose ends never coincide."""
    return [job(f"small{i}", 1, at=5 * i, runs=97, **more) for i in range(300)]


def test_a_large_gang_starts_by_its_promised_time_under_a_stream_of_small_jobs():
    """volcano#3095, #1901."""
    jobs = [*stream(), job("gang", 4, at=101, tasks=4)]
    simulation = Simulation(Workload(nodes(4), jobs), "easy")
    simulation.run(until=300 // 2)
    promised = promise(simulation.scheduler, "gang")

    started = {record.name: record.started for record in simulation.run().jobs}

    assert started["gang"] == promised < 300
    assert starts(nodes(4), jobs, "default", until=1500)["gang"] is None


def test_without_estimates_the_reserved_nodes_drain_and_the_others_work_on():
    jobs = [*stream(estimate=None), job("gang", 4, at=101, tasks=2, estimate=None)]
    simulation = Simulation(Workload(nodes(4), jobs), "easy")
    simulation.run(until=110)
    assert "to be drained" in simulation.scheduler.explain("gang").reason

    started = {record.name: record.started for record in simulation.run().jobs}

    assert started["gang"] <= 101 + 2 * 97
    assert any(
        101 < at < started["gang"] for name, at in started.items() if int(name[5:] or 0) > 20
    )


def test_a_drain_does_not_wait_for_a_service_if_it_can_help_it():
    def run(service_age):
        jobs = [
            job("service", 3, runs=None),
            job("batch", 3, at=900, runs=200, estimate=None),
            job("wide", 4, at=1000, estimate=None),
            job("filler", 1, at=1001, runs=None),
        ]
        return starts(nodes(2), jobs, easy(serviceAge=service_age))["wide"]

    assert run(500) == 1100
    assert run(5000) is None


def classic_starts(size, jobs, *, backfill):
    """EASY on a flat pool, from Mu'alem and Feitelson's description."""
    arriving, waiting, running, started = sorted(jobs, key=lambda it: it.at), [], [], {}

    def width(it):
        return it.requests[GPU] * it.tasks

    while arriving or running:
        now = min([it.at for it in arriving[:1]] + [started[r.name] + r.duration for r in running])
        running = [it for it in running if started[it.name] + it.duration > now]
        while arriving and arriving[0].at == now:
            waiting.append(arriving.pop(0))
        shadow = extra = None
        for it in list(waiting):
            free = size - sum(map(width, running))
            long = shadow is not None and now + it.estimate > shadow
            if width(it) <= free and not (long and width(it) > extra):
                started[it.name] = now
                running.append(it)
                waiting.remove(it)
                extra = extra - width(it) if long else extra
            elif not backfill:
                break
            elif shadow is None:
                ends = {started[r.name] + r.estimate for r in running}
                later = {
                    end: sum(width(r) for r in running if started[r.name] + r.estimate > end)
                    for end in ends
                }
                shadow = min(end for end in ends if size - later[end] >= width(it))
                extra = size - later[shadow] - width(it)
    return started


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("policy", ["easy", "fcfs"])
@pytest.mark.parametrize("pooled", [True, False])
def test_a_flat_machine_is_scheduled_as_by_the_classic_algorithm(pooled, policy, seed):
    rng, jobs = random.Random(seed), []
    for i in range(80):
        width, runs = rng.choice([1, 1, 2, 3, 5, 8, 12]), rng.randint(1, 60)
        more = {"at": 9 * i // 2 * 2, "runs": runs, "estimate": runs * rng.choice([1, 1, 3])}
        more["queue"] = rng.choice("ab")
        jobs.append(job(f"j{i}", width, **more) if pooled else job(f"j{i}", 1, tasks=width, **more))

    started = starts(nodes(1, 12) if pooled else nodes(12, 1), jobs, policy)

    assert started == classic_starts(12, jobs, backfill=policy == "easy")


def awkward_workload(seed):
    rng = random.Random(seed)
    objects = [QueueInfo("capped", capability=Resource(cpu=10))] + [
        NodeInfo(
            f"n{i}",
            Resource({"cpu": rng.choice([4, 8]), GPU: 2}),
            labels={"zone": f"z{i % 2}"},
            cards=[Card("a"), Card("b")],
        )
        for i in range(4)
    ]
    kinds = [
        {},
        {},
        {"constraints": [HostPort(80)]},
        {"constraints": [NodeAffinity(Selector({"zone": "z0"}))]},
        {"constraints": [TaskAntiAffinity(Selector({"app": "db"}), topology_key="zone")]},
        {"labels": {"app": "db"}},
        {"card_requests": [CardRequest(fraction=0.4)]},
        {"card_requests": [CardRequest(count=2)]},
    ]
    jobs = []
    for i in range(50):
        runs = rng.randint(5, 80)
        jobs.append(
            Submission(
                f"j{i}",
                Resource({"cpu": rng.choice([1, 1, 2, 3]), GPU: int(rng.random() < 0.2)}),
                at=4 * i,
                duration=runs,
                estimate=runs * rng.choice([1, 2]),
                tasks=rng.choice([1, 1, 2, 4]),
                queue=rng.choice(["default", "capped"]),
                **rng.choice(kinds),
            )
        )
    return Workload(objects, jobs)


@pytest.mark.parametrize(("reservations", "seed"), [(1, 0), (1, 1), (3, 2)])
def test_the_first_promise_holds_under_filters_cards_and_queue_limits(reservations, seed):
    config = easy("capacity", "deviceshare", reservations=reservations)
    simulation = Simulation(awkward_workload(seed), config)
    promised = {}
    while simulation.step() is not None:
        for name, _ in simulation.scheduler.store.get("reservations", ())[:1]:
            at = promise(simulation.scheduler, name)
            assert at <= promised.get(name, at), f"the promise to {name} slipped"
            promised[name] = at

    started = {record.name: record.started for record in simulation.outcome().jobs}
    assert len(promised) > 3
    assert {name: at for name, at in promised.items() if started[name] > at} == {}
    check_invariants(simulation.scheduler.cluster)


def test_a_second_reservation_is_protected_too():
    jobs = [
        job("running", 3, runs=100),
        job("first", 2, at=1, runs=50),
        job("second", 4, at=2, runs=50),
        job("long", 1, at=3, runs=500),
    ]

    assert starts(nodes(1), jobs, easy(reservations=1))["second"] == 503
    assert starts(nodes(1), jobs, easy(reservations=2))["second"] == 150


def test_backfill_goes_to_a_node_that_the_reservation_can_spare():
    machines = [NodeInfo("big", Resource({GPU: 4})), NodeInfo("small", Resource({GPU: 3}))]
    on_big = [NodeAffinity(Selector({"metadata.name": "big"}))]
    jobs = [
        job("running", 3, constraints=on_big),
        job("wide", 4, at=1),
        job("long", 1, at=2, runs=900),
    ]

    outcome = simulate(Workload(machines, jobs), "easy")

    assert {it.name: (it.started, *it.nodes) for it in outcome.jobs} == {
        "running": (0, "big"),
        "wide": (100, "big"),
        "long": (2, "small"),
    }


def test_backfill_leaves_the_reserved_job_its_quota():
    objects = [*nodes(3), QueueInfo("q", capability=Resource({GPU: 4}))]
    jobs = [
        job("running", 2, queue="q"),
        job("wide", 4, at=1, queue="q"),
        job("long", 1, at=2, runs=900, queue="q"),
        job("short", 1, at=3, runs=50, queue="q"),
        job("stranger", 1, at=4, runs=900),
    ]

    assert starts(objects, jobs) == {
        "running": 0,
        "wide": 100,
        "long": 200,
        "short": 3,
        "stranger": 4,
    }


def test_a_reservation_keeps_its_turn_when_the_order_of_queues_changes():
    jobs = [*stream(queue="a"), job("gang", 4, at=101, tasks=3, queue="b")]
    jobs.append(job("resident", 4, runs=5000, queue="b"))
    objects = [*nodes(4), *(QueueInfo(name, deserved=Resource({GPU: 8})) for name in "ab")]

    assert starts(objects, jobs, easy("capacity"), until=1500)["gang"] < 400


def test_a_higher_priority_takes_the_reservation_over():
    jobs = [job("running", 3), job("wide", 4, at=1), job("urgent", 4, at=2, priority=1)]

    assert starts(nodes(1), jobs) == {"running": 0, "urgent": 100, "wide": 200}


@pytest.mark.parametrize("policy", ["easy", "fcfs"])
def test_a_job_that_could_never_start_holds_nobody_up(policy):
    objects = [*nodes(1), TaskInfo("daemon", Resource({GPU: 1}), node="n0", managed=False)]
    objects += [QueueInfo("tiny", capability=Resource({GPU: 1})), QueueInfo("shut", open=False)]
    objects += [
        TaskInfo("huge", Resource({GPU: 5}), created=1),
        TaskInfo("beside-the-daemon", Resource({GPU: 4}), created=2),
        TaskInfo("over-quota", Resource({GPU: 2}), queue="tiny", created=3),
        TaskInfo("closed", Resource({GPU: 1}), queue="shut", created=4),
        TaskInfo("last", Resource({GPU: 1}), created=5),
    ]

    result = Scheduler(Cluster(objects), Config.preset(policy)).run_cycle(now=10)

    assert [bind.task for bind in result.binds] == ["last"]


def test_under_fcfs_a_full_queue_holds_up_only_its_own_jobs():
    objects = [*nodes(2), QueueInfo("q", capability=Resource({GPU: 3}))]
    jobs = [
        job("running", 2, queue="q"),
        job("second", 2, at=1, queue="q"),
        job("third", 1, at=2, queue="q"),
        job("stranger", 1, at=3),
    ]

    assert starts(objects, jobs, "fcfs") == {
        "running": 0,
        "second": 100,
        "third": 100,
        "stranger": 3,
    }


@pytest.mark.parametrize(
    ("policy", "reason"),
    [
        ("fcfs", "first come, first served: it waits behind wide"),
        ("easy", "it must not delay wide, which has reserved room on n0"),
    ],
)
def test_a_job_that_fits_is_told_whom_it_waits_for(policy, reason):
    jobs = [job("running", 3), job("wide", 4, at=1), job("long", 1, at=2, runs=900)]
    simulation = Simulation(Workload(nodes(1), jobs), policy)
    simulation.run(until=50)

    explanation = simulation.scheduler.explain("long")

    assert explanation.gate == "policy"
    assert reason in explanation.reason


def test_an_overdue_task_keeps_backfill_out_of_the_reserved_room():
    jobs = [
        job("late", 3, runs=300, estimate=100),
        job("wide", 4, at=1),
        job("tiny", 1, at=150, runs=5),
    ]

    assert starts(nodes(1), jobs) == {"late": 0, "wide": 300, "tiny": 400}


@pytest.mark.parametrize("action", ["easy", "fcfs"])
def test_a_nominee_gets_the_room_that_was_freed_for_it(action):
    cluster = Cluster(
        [
            *nodes(1),
            TaskInfo("victim", Resource({GPU: 3}), node="n0"),
            JobInfo("urgent", priority=9),
            TaskInfo("urgent-0", Resource({GPU: 4}), job="urgent"),
            TaskInfo("small", Resource({GPU: 1})),
        ]
    )
    scheduler = Scheduler(cluster, easy(actions=f"{action}, preempt"))

    first = scheduler.run_cycle(now=0)
    meanwhile = scheduler.run_cycle(now=1)
    cluster.remove(TaskInfo, "victim")
    last = scheduler.run_cycle(now=2)

    assert [it.task for it in first.evictions] == ["victim"]
    assert not first.binds + meanwhile.binds
    assert [bind.task for bind in last.binds] == ["urgent-0"]


@pytest.mark.parametrize("action", ["easy", "fcfs"])
def test_a_parked_job_that_loses_its_admission_leaves_the_line(action):
    cluster = Cluster([*nodes(1), TaskInfo("running", Resource({GPU: 4}), node="n0")])
    cluster.apply(JobInfo("j", uid="1"))
    cluster.apply(TaskInfo("j-0", Resource({GPU: 1}), job="j"))
    scheduler = Scheduler(cluster, easy("capacity", actions=f"enqueue, {action}"))
    for now in range(2):
        scheduler.run_cycle(now=now)

    cluster.apply(JobInfo("j", uid="2", min_resources=Resource({GPU: 99})))
    cluster.remove(TaskInfo, "running")

    assert not scheduler.run_cycle(now=2).binds


@pytest.mark.parametrize("policy", ["easy", "fcfs"])
def test_a_job_whose_bind_was_refused_late_stays_in_line(policy):
    cluster = Cluster([*nodes(1), TaskInfo("first", Resource({GPU: 4}))])
    scheduler = Scheduler(cluster, Config.preset(policy))
    [bind] = scheduler.run_cycle(now=0).binds
    scheduler.run_cycle(now=0)
    cluster.refuse(bind)
    cluster.apply(TaskInfo("intruder", Resource({GPU: 4}), node="n0"))
    scheduler.run_cycle(now=10)

    cluster.remove(TaskInfo, "intruder")

    assert [bind.task for bind in scheduler.run_cycle(now=11).binds] == ["first"]


def test_there_must_be_at_least_one_reservation():
    with pytest.raises(ConfigError, match="reservations"):
        easy(reservations=0)


@pytest.mark.parametrize("action", ["easy", "fcfs"])
@pytest.mark.parametrize("tasks_after_admission", [False, True])
def test_admission_does_not_keep_a_wide_job_from_its_reservation(action, tasks_after_admission):
    """volcano#2052. Volcano's controller makes a job's pods only once it is admitted."""
    cluster = Cluster(nodes(1))
    scheduler = Scheduler(cluster, Config().with_actions(f"enqueue, {action}"))
    ends, started = {}, {}
    for now in range(0, 300, 10):
        for name in [name for name, end in ends.items() if end == now]:
            cluster.remove(TaskInfo, f"{name}-0")
            cluster.remove(JobInfo, name)
        cluster.apply(JobInfo(f"small{now}", min_resources=Resource({GPU: 1}), estimate=30))
        cluster.apply(TaskInfo(f"small{now}-0", Resource({GPU: 1}), job=f"small{now}"))
        if now == 50:
            cluster.apply(JobInfo("wide", min_resources=Resource({GPU: 4}), estimate=30))
        wide = cluster.jobs.get("wide")
        if wide and not wide.tasks and (wide.phase == "Inqueue" or not tasks_after_admission):
            cluster.apply(TaskInfo("wide-0", Resource({GPU: 4}), job="wide"))
        for bind in scheduler.run_cycle(now=now).binds:
            started[bind.job], ends[bind.job] = now, now + 30

    assert started["wide"] <= 90
    assert "small200" in started


def test_a_job_that_fits_does_not_take_the_room_of_one_that_was_admitted_before():
    cluster = Cluster([*nodes(1), JobInfo("first", min_resources=Resource({GPU: 4}), created=0)])
    cluster.apply(JobInfo("second", min_resources=Resource({GPU: 4}), created=1))
    cluster.apply(TaskInfo("second-0", Resource({GPU: 4}), job="second"))
    scheduler = Scheduler(cluster, Config().with_actions("enqueue, easy"))

    assert [scheduler.run_cycle(now=now).binds for now in (2, 3)] == [(), ()]
    assert cluster.jobs["second"].phase == "Pending"


def test_a_gang_that_would_delay_a_reservation_is_turned_down_by_counting(monkeypatch):
    steps = []
    monkeypatch.setattr(Steps, "take", lambda self, count=1: steps.append(count))
    one, launcher = Resource({GPU: 1, "cpu": 1}), Resource(cpu=1)
    cluster = Cluster([NodeInfo(f"n{i}", Resource({GPU: 4, "cpu": 8})) for i in range(6)])
    cluster.apply(JobInfo("running", estimate=100))
    cluster.apply(JobInfo("wide", min_available=5, priority=1, estimate=100))
    cluster.apply(JobInfo("long", min_available=5, estimate=1000))
    for i in range(6):
        cluster.apply(TaskInfo(f"running-{i}", one, job="running", node=f"n{i}"))
    for i in range(5):
        cluster.apply(TaskInfo(f"wide-{i}", Resource({GPU: 4}), job="wide"))
        cluster.apply(TaskInfo(f"long-{i}", one if i else launcher, job="long"))

    assert not Scheduler(cluster, easy()).run_cycle(now=0).binds
    assert not steps


def test_no_future_is_supposed_for_a_gang_that_fits_no_empty_cluster(monkeypatch):
    ended = []
    monkeypatch.setattr(Supposition, "end", lambda self, task: ended.append(task))
    running = TaskInfo("running", Resource({GPU: 1}), node="n0")
    lost = TaskInfo("worker", job="lost", constraints=[NodeAffinity({"pool": "gone"})])
    gang = JobInfo("lost", min_available=2), lost, TaskInfo("launcher", job="lost")
    cluster = Cluster([*nodes(1), running, *gang, TaskInfo("next", Resource({GPU: 1}))])

    assert [it.task for it in Scheduler(cluster, easy()).run_cycle(now=0).binds] == ["next"]
    assert not ended
