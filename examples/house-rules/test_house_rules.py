"""Nothing here imports house_rules: a configuration finds it by name."""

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
)
from batchsched.testing import check_guarantees


def configure(most=1, seconds=60):
    per_node = {"name": "per-node", "arguments": {"most": most}}
    return Config.from_dict(
        {
            "actions": "enqueue, allocate, preempt, backfill, time-limit",
            "configurations": [{"name": "time-limit", "arguments": {"seconds": seconds}}],
            "tiers": [["priority", "gang", "conformance"], ["predicates", "binpack", per_node]],
        }
    )


def gang_on_two_nodes(size, config, **fields):
    nodes = [NodeInfo(name, Resource({"cpu": 8})) for name in ("n1", "n2")]
    tasks = [TaskInfo(f"t{i}", Resource({"cpu": 1}), job="j", **fields) for i in range(size)]
    return Scheduler(Cluster([*nodes, JobInfo("j", min_available=size), *tasks]), config)


def test_no_node_gets_more_than_its_part_of_a_job():
    result = gang_on_two_nodes(4, configure(most=2)).run_cycle(now=0)

    assert sorted(bind.node for bind in result.binds) == ["n1", "n1", "n2", "n2"]


def test_a_gang_with_too_few_nodes_waits_and_says_why():
    scheduler = gang_on_two_nodes(3, configure(most=1))

    assert not scheduler.run_cycle(now=0).binds
    assert "with 1 of the job's tasks already" in str(scheduler.explain("j"))


@pytest.mark.parametrize("preemptable", [True, False])
def test_a_gang_goes_whole_when_its_time_is_up(preemptable):
    scheduler = gang_on_two_nodes(2, configure(seconds=60), preemptable=preemptable)

    assert scheduler.run_cycle(now=100).wake_at == 160
    assert not scheduler.run_cycle(now=159).evictions
    evictions = scheduler.run_cycle(now=160).evictions
    assert [it.task for it in evictions] == ["t0", "t1"]
    assert {it.cause for it in evictions} == {"t0 ran for 60 s"}


def test_critical_tasks_outlast_the_limit():
    scheduler = gang_on_two_nodes(2, configure(seconds=60), critical=True)

    assert len(scheduler.run_cycle(now=0).binds) == 2
    assert not scheduler.run_cycle(now=1000).evictions


def test_a_bad_argument_is_refused_on_loading():
    with pytest.raises(ConfigError, match=r"per-node.*most"):
        configure(most=0)


def test_the_guarantees_hold():
    # Victims come back, so under a limit of a few cycles the cluster would never come to rest.
    seen = check_guarantees(configure(most=2, seconds=900), steps=500)

    assert seen["binds"] > 0
    assert seen["evictions with a cause"] > 0
