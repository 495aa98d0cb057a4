import attrs
import pytest

from batchsched import (
    Card,
    CardRequest,
    JobInfo,
    NodeInfo,
    Resource,
    TaskInfo,
    TaskPhase,
    check_invariants,
)
from batchsched.errors import InputError
from batchsched.sim import (
    Conditions,
    Simulation,
    Submission,
    Workload,
    fill,
    simulate,
    sweep,
    synthetic,
)

GPU = "nvidia.com/gpu"
ROUGH = Conditions(node_mtbf=40_000, gpu_mtbf=200_000, repair=900, refusal_rate=0.1, checkpoint=600)


def gpu_nodes(count=1, gpus=4):
    return [NodeInfo(f"n{i}", Resource({GPU: gpus})) for i in range(count)]


def job(name, gpus, at, duration, **more):
    return Submission(name, Resource({GPU: gpus}), at=at, duration=duration, **more)


def times(outcome):
    return {record.name: (record.started, record.finished) for record in outcome.jobs}


def test_a_job_waits_for_room_and_runs_for_its_duration():
    outcome = simulate(Workload(gpu_nodes(), [job("a", 3, 10, 100), job("b", 2, 20, 50)]))

    assert times(outcome) == {"a": (10, 110), "b": (110, 160)}


def test_jobs_that_arrive_together_keep_their_order():
    outcome = simulate(Workload(gpu_nodes(), [job("9", 4, 0, 5), job("10", 4, 0, 5)]))

    assert times(outcome) == {"9": (0, 5), "10": (5, 10)}


def test_easy_backfills_only_what_cannot_delay_the_first_in_line():
    jobs = [
        job("running", 2, 0, 100, estimate=100),
        job("wide", 4, 1, 10, estimate=10),
        job("long", 2, 2, 20, estimate=200),
        job("short", 2, 3, 20, estimate=50),
    ]

    def starts(policy):
        return [record.started for record in simulate(Workload(gpu_nodes(), jobs), policy).jobs]

    assert starts("easy") == [0, 100, 110, 3]
    assert starts("fcfs") == [0, 100, 110, 110]


@pytest.mark.parametrize(("checkpoint", "lost"), [(None, 250), (100, 50), (0, 0)])
def test_a_victim_holds_its_room_through_the_grace_and_returns(checkpoint, lost):
    jobs = [job("low", 4, 0, 1000, tasks=2), job("high", 4, 250, 100, priority=9)]
    conditions = Conditions(grace=20, checkpoint=checkpoint)

    outcome = simulate(Workload(gpu_nodes(2), jobs), "preemptive", conditions=conditions)

    assert times(outcome) == {"low": (0, 370 + 750 + lost), "high": (270, 370)}
    assert outcome.metrics.lost_to_evictions == 8 * lost
    assert outcome.jobs[0].evictions == 2


def test_a_job_that_can_never_start_ends_the_run_with_its_reason():
    workload = Workload(gpu_nodes(), [job("huge", 5, 0, 10), job("small", 1, 0, 10)])

    outcome = simulate(workload, conditions=Conditions(node_mtbf=1000, repair=5000))

    assert [record.state for record in outcome.jobs] == ["waiting", "finished"]
    assert GPU in outcome.reasons["huge"]


def test_a_job_gives_up_only_if_it_has_not_started():
    jobs = [job("a", 4, 0, 100, patience=0), job("b", 4, 1, 10, patience=30)]

    outcome = simulate(Workload(gpu_nodes(), jobs))

    assert [record.state for record in outcome.jobs] == ["finished", "gave up"]


@pytest.mark.parametrize("failing", ["node_mtbf", "gpu_mtbf"])
@pytest.mark.parametrize("cards", [False, True])
def test_each_failure_stops_the_job_until_the_repair(failing, cards):
    workload = Workload(gpu_nodes(gpus=1), [job("a", 1, 0, 10_000)])
    if cards:
        whole = Submission("a", {"cpu": 1}, duration=10_000, card_requests=[CardRequest()])
        workload = Workload([NodeInfo("n", {"cpu": 1}, cards=[Card("0")])], [whole])
    conditions = Conditions(**{failing: 1000}, repair=50, checkpoint=0)

    [record] = simulate(workload, conditions=conditions).jobs

    assert record.failures > 3
    assert record.finished == pytest.approx(10_000 + 50 * record.failures)


def test_a_refused_bind_is_tried_again():
    jobs = [job(f"j{i}", 1, 1000 * i, 10) for i in range(20)]

    outcome = simulate(Workload(gpu_nodes(), jobs), conditions=Conditions(refusal_rate=0.5))

    assert outcome.metrics.finished == 20
    assert 3 < sum(record.wait > 0 for record in outcome.jobs) < 17


@pytest.mark.parametrize("policy", ["default", "preemptive", "easy"])
def test_the_books_stay_right_under_every_mishap(policy):
    simulation = Simulation(synthetic(50, 2, load=1.5), policy, conditions=ROUGH)
    cluster = simulation.scheduler.cluster

    while simulation.step() is not None:
        check_invariants(cluster)
        assert all(node.idle[GPU] >= 0 for node in cluster.nodes.values() if node.info)

    metrics = simulation.outcome().metrics
    assert (metrics.finished, len(cluster.tasks), len(cluster.jobs)) == (50, 0, 0)
    assert metrics.failures > 0
    assert (metrics.evictions > 0) or policy != "preemptive"
    assert simulation.progress == 1


def test_the_seed_decides_everything():
    def run(seed):
        return simulate(synthetic(30, 2), "preemptive", seed=seed, conditions=ROUGH)

    assert run(1) == run(1) != run(2)


def test_a_fork_meets_the_same_future_and_leaves_the_original_alone():
    workload = synthetic(50, 2, load=1.5)
    whole = simulate(workload, "preemptive", conditions=ROUGH)
    simulation = Simulation(workload, "preemptive", conditions=ROUGH)

    halfway = simulation.run(until=workload.jobs[30].at + 0.5)

    assert (halfway.metrics.jobs, simulation.now) == (31, workload.jobs[30].at + 0.5)
    other = simulation.fork("fcfs").run()
    assert other.metrics.finished == 50
    assert other != whole
    assert simulation.fork().run() == whole
    assert simulation.run() == whole


def test_a_dump_starts_the_run_with_its_clock_moved_back():
    today = 1.7e9
    one = Resource({GPU: 1})
    objects = [
        *gpu_nodes(),
        JobInfo("old", created=today - 500, estimate=300),
        TaskInfo("old-0", one, job="old", node="n0", started=today - 100),
        TaskInfo("leaving", one, node="n0", phase=TaskPhase.TERMINATING),
        TaskInfo("foreign", one * 2, node="n0", managed=False),
        TaskInfo("queued", one, created=today),
    ]
    workload = Workload(objects, [job("new", 1, 0, 10)])

    assert times(simulate(workload)) == {"queued": (30, None), "new": (200, 210)}
    assert times(simulate(attrs.evolve(workload, resident_duration=50))) == {
        "queued": (30, 80),
        "new": (50, 60),
    }


def test_a_job_may_not_take_a_residents_name():
    workload = Workload([*gpu_nodes(), TaskInfo("a-0", node="n0")], [job("a", 1, 0, 1)])

    with pytest.raises(InputError, match="job 'a'"):
        Simulation(workload)


@pytest.mark.parametrize("bad", [{"refusal_rate": 1}, {"grace": -1}, {"node_mtbf": 0}])
def test_impossible_conditions_are_refused(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        Conditions(**bad)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda w: simulate("trace.swf"), "workload: .*read_workload"),
        (lambda w: simulate([job("a", 1, 0, 1)]), "workload: expected Workload"),
        (lambda w: simulate(w, conditions={"grace": 1}), "conditions: expected Conditions"),
        (lambda w: simulate(w, {"actions": "allocate"}), "policy: expected text or Config"),
        (lambda w: Simulation(w).run(until="1h"), "until: expected a finite number"),
        (lambda w: synthetic("10", 2), "jobs: expected a whole number"),
        (lambda w: fill(w, "130%"), "ratio: expected a finite number"),
        (lambda w: sweep(w, ["easy"], seeds=2), "seeds: expected a list"),
        (lambda w: sweep("trace.swf"), "workload: .*read_workload"),
    ],
)
def test_a_wrong_kind_of_argument_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call(Workload(gpu_nodes()))


def test_the_synthetic_workload_asks_for_its_load():
    jobs = synthetic(4000, 16, load=0.7, seed=3).jobs

    work = sum(job.tasks * job.requests[GPU] * job.duration for job in jobs)

    assert work / jobs[-1].at / (16 * 8) == pytest.approx(0.7, rel=0.15)
