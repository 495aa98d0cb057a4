"""volcano#2337: an urgent MPIJob never preempted a routine one, however the tiers were set."""

from pathlib import Path

import attrs
import pytest

from batchsched import Cluster, Config, Scheduler, TaskInfo, check_invariants
from batchsched.formats import parse_time, read

NOW = parse_time("2026-01-01T10:00:00Z")
ROUTINE = {"default/routine-launcher", "default/routine-worker-0", "default/routine-worker-1"}
URGENT = {"default/urgent-launcher": "accelerated", "default/urgent-worker-0": "accelerated"}
TIERS = [
    ["priority", "gang", "conformance"],
    ["overcommit", "drf", "predicates", "proportion", "nodeorder", "binpack"],
]


def configuration(flags):
    tiers = [
        {"plugins": [{"name": name, **flags.get(name, {})} for name in tier]} for tier in TIERS
    ]
    return Config.from_dict({"actions": "enqueue, allocate, backfill, preempt", "tiers": tiers})


@pytest.mark.parametrize(
    ("flags", "victim_count"),
    [
        ({}, 3),
        ({name: {"enablePreemptable": False} for name in ("gang", "drf")}, 1),
        ({name: {"enableJobEnqueued": False} for name in ("overcommit", "proportion")}, 3),
    ],
    ids=["every-flag-on", "shipped-tiers", "admission-checks-off"],
)
def test_the_urgent_job_displaces_the_routine_one(flags, victim_count):
    dump = read(Path(__file__).with_name("mpi_jobs.yaml"))
    late = [info for info in dump.objects if info.name.startswith("default/urgent")]
    cluster = Cluster([info for info in dump.objects if info not in late])
    scheduler = Scheduler(cluster, config=configuration(flags))
    started = scheduler.run_cycle(now=NOW).binds
    assert {bind.task for bind in started} == ROUTINE
    for bind in started:
        cluster.apply(attrs.evolve(cluster.tasks[bind.task].info, node=bind.node))

    for info in late:
        cluster.apply(info)
    result = scheduler.run_cycle(now=NOW + 1)

    victims = {eviction.task for eviction in result.evictions}
    assert len(victims) == victim_count
    assert victims <= ROUTINE
    assert {eviction.for_job for eviction in result.evictions} == {"default/urgent"}
    assert {nominee.task: nominee.node for nominee in result.pipelined} == URGENT
    assert not result.binds

    for name in victims:
        cluster.remove(TaskInfo, name)
    result = scheduler.run_cycle(now=NOW + 2)

    assert {bind.task: bind.node for bind in result.binds} == URGENT
    assert not result.evictions
    check_invariants(cluster)
