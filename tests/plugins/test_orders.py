"""The orders of the literature, under `easy`, `fcfs` and `rank`."""

import random

import attrs
import pytest

from batchsched import (
    Cluster,
    Config,
    ConfigError,
    JobInfo,
    NodeInfo,
    Resource,
    Scheduler,
    TaskInfo,
    check_invariants,
)
from batchsched.framework import Plugin
from batchsched.sim import Conditions, Simulation, Submission, Workload, simulate, synthetic

GPU = "nvidia.com/gpu"
FREE = Conditions(grace=0, checkpoint=0)


def job(name, gpus, at, runs, **more):
    return Submission(name, {GPU: gpus}, at=at, duration=runs, estimate=runs, **more)


def run(jobs, policy, sizes=(4,), conditions=FREE):
    nodes = [NodeInfo(f"n{i}", {GPU: size}) for i, size in enumerate(sizes)]
    outcome = simulate(Workload(nodes, jobs), policy, conditions=conditions)
    return {record.name: record for record in outcome.jobs}


def order_of_starts(jobs, policy):
    records = run(jobs, policy)
    return sorted(records, key=lambda name: records[name].started)


@pytest.mark.parametrize(
    ("policy", "order"),
    [
        ("fcfs", ["old", "middle", "short"]),
        ("sjf", ["short", "middle", "old"]),
        ("easy+sjf", ["short", "middle", "old"]),
        ("wfp3", ["middle", "old", "short"]),
        ("f1", ["old", "short", "middle"]),
    ],
)
def test_each_order_has_its_own_idea_of_who_is_next(policy, order):
    jobs = [job("blocker", 4, 0, 10_000), job("head", 4, 1, 1), job("old", 4, 2, 5000)]
    jobs += [job("middle", 4, 9000, 100), job("short", 3, 9001 + 20, 20)]
    if policy == "wfp3":
        jobs[-1] = job("short", 3, 9999, 90)

    assert order_of_starts(jobs, policy)[2:] == order


@pytest.mark.parametrize("action", ["easy", "fcfs"])
@pytest.mark.parametrize(("keep", "second"), [(True, "long"), (False, "short")])
def test_whether_a_blocked_head_keeps_its_turn_is_an_argument(action, keep, second):
    config = Config.from_dict(
        {
            "actions": action,
            "configurations": [{"name": action, "arguments": {"keepTurn": keep}}],
            "tiers": [{"plugins": ["gang", "sjf"]}],
        }
    )
    jobs = [job("running", 4, 0, 100), job("long", 4, 1, 500), job("short", 4, 2, 5)]

    assert order_of_starts(jobs, config)[1] == second


@pytest.mark.parametrize("preset", ["easy", "fcfs"])
def test_a_users_key_that_drifts_is_followed(preset):
    @attrs.frozen
    class Stretch(Plugin):
        def job_key(self, session, job):
            return (job.created - session.clock) / job.info.estimate

    jobs = [
        job("a", 4, 0, 1000),
        job("b", 4, 1, 10),
        job("long", 4, 9, 999),
        job("short", 4, 20, 9),
    ]
    config = Config.preset(preset).with_plugin(Stretch(), tier=0)

    assert order_of_starts(jobs, config) == ["a", "b", "short", "long"]


def finishes_on_a_pool(size, jobs, policy):
    """Rank all jobs at each event, with Tiresias's levels as plain lists."""
    arriving, levels, done, now, finishes = list(jobs), [[], [], []], {}, 0, {}
    limits = (3250, 7200, float("inf"))

    def gpus(job):
        return job.requests[GPU]

    while arriving or any(levels):
        while arriving and arriving[0].at <= now:
            done[arriving[0].name] = 0
            levels[0].append(arriving.pop(0))
        ranked = [job for level in levels for job in level]
        if policy != "tiresias":
            weight = gpus if policy == "srsf" else lambda job: 1
            ranked.sort(key=lambda job: ((job.duration - done[job.name]) * weight(job), job.at))
        free, running = size, []
        for job in ranked:
            if gpus(job) <= free:
                free -= gpus(job)
                running.append(job)
        gaps = [job.at - now for job in arriving[:1]]
        for level, limit in zip(levels, limits, strict=True):
            level.sort(key=lambda job: job not in running)
            gaps += [min(j.duration, limit / gpus(j)) - done[j.name] for j in level if j in running]
        now += min(gaps)
        for job in running:
            done[job.name] += min(gaps)
            index = next(i for i, level in enumerate(levels) if job in level)
            if done[job.name] >= job.duration:
                levels[index].remove(job)
                finishes[job.name] = now
            elif done[job.name] * gpus(job) >= limits[index]:
                levels[index].remove(job)
                levels[index + 1].append(job)
    return finishes


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("policy", ["srtf", "srsf", "tiresias"])
def test_a_pool_is_scheduled_as_by_ranking_all_jobs_at_each_event(policy, seed):
    rng = random.Random(seed)
    jobs = [
        job(f"j{i}", rng.choice([1, 2, 4, 8]), 301 * i, rng.randint(50, 9000)) for i in range(40)
    ]

    records = run(jobs, policy, sizes=[16])

    finishes = {name: record.finished for name, record in records.items()}
    assert finishes == pytest.approx(finishes_on_a_pool(16, jobs, policy))
    assert sum(record.evictions for record in records.values()) > 10


def test_rank_spares_the_jobs_on_nodes_that_the_newcomer_does_not_use():
    jobs = [job("a", 3, 0, 900), job("b", 3, 1, 500), job("c", 1, 2, 999), job("d", 1, 3, 950)]

    records = run([*jobs, job("urgent", 4, 10, 20)], "srtf", sizes=[4, 4])

    assert records["urgent"].started == 10
    assert records["b"].evictions == 0
    assert sum(record.evictions for record in records.values()) == 2


def test_rank_evicts_nobody_for_a_job_that_fits_no_node():
    jobs = [job("a", 4, 0, 900), job("b", 2, 0, 900), job("huge", 6, 5, 1), job("next", 2, 6, 50)]

    records = run(jobs, "srtf", sizes=[4, 4])

    assert [record.evictions for record in records.values()] == [0, 0, 0, 0]
    assert (records["huge"].started, records["next"].started) == (None, 6)


def test_rank_leaves_a_protected_job_running():
    jobs = [job("safe", 2, 0, 900, preemptable=False), job("other", 2, 0, 500), job("new", 2, 5, 9)]

    assert [record.evictions for record in run(jobs, "srtf").values()] == [1, 0, 0]


@pytest.mark.parametrize("policy", ["srsf", "tiresias"])
def test_rank_finishes_gangs_on_real_nodes_under_every_mishap(policy):
    rough = Conditions(node_mtbf=40_000, repair=900, refusal_rate=0.1, checkpoint=600, restore=20)
    simulation = Simulation(synthetic(40, 8, load=6), policy, conditions=rough)
    simulation.run(until=1500)
    twin = simulation.fork()

    outcome = simulation.run()

    check_invariants(simulation.scheduler.cluster)
    assert outcome.metrics.finished == 40
    assert outcome.metrics.evictions > 0
    assert twin.run() == outcome
    assert len(simulation.scheduler.store) <= 2


def test_attained_service_adds_this_run_to_what_the_host_reports():
    cluster = Cluster([NodeInfo("n", Resource(cpu=1)), JobInfo("j", attained=70)])
    cluster.apply(TaskInfo("j-0", Resource(cpu=1), job="j"))
    assert cluster.jobs["j"].attained(now=5) == 70

    Scheduler(cluster).run_cycle(now=10)

    assert cluster.jobs["j"].attained(now=40) == 100


def test_thresholds_must_rise():
    with pytest.raises(ConfigError, match="thresholds"):
        Config().with_plugin({"name": "tiresias", "arguments": {"thresholds": [5, 5]}})
