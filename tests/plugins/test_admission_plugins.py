import pytest

from batchsched import Config, ConfigError, JobPhase, QuotaInfo, Resource
from tests.plugins.tenants import apply, job, node, per_job, scheduler_for


def sla(wait):
    return {"name": "sla", "arguments": {"sla-waiting-time": wait}}


def admitted(scheduler):
    return {name for name, it in scheduler.cluster.jobs.items() if it.phase is not JobPhase.PENDING}


@pytest.mark.parametrize(
    ("plugin", "first"), [("sla", "pressed"), (sla("1m"), "plain"), (sla(7200), "pressed")]
)
def test_the_nearest_deadline_goes_first(plugin, first):
    jobs = job("plain", created=0) + job("relaxed", created=1, max_wait=5000)
    jobs += job("pressed", created=2, max_wait=600)
    result = scheduler_for([plugin], node("n", 1), jobs).run_cycle(now=10)
    assert per_job(result.binds) == {first: 1}


def test_the_host_is_woken_to_admit_an_overdue_job():
    late = job("late", min_resources=8, created=100)
    scheduler = scheduler_for(["overcommit"], node("n", 4), late, first=[sla("1m30s")])
    assert scheduler.run_cycle(now=100).wake_at == 190
    assert not scheduler.run_cycle(now=189).binds
    result = scheduler.run_cycle(now=190)
    assert (per_job(result.binds), result.wake_at) == ({"late": 1}, None)


def test_an_overdue_gang_still_starts_whole():
    """Guarantee 3: in Volcano it holds room in part."""
    gang = job("late", count=3, min_available=3, created=0, max_wait=1)
    result = scheduler_for(["gang"], node("n", 2), gang, first=["sla"]).run_cycle(now=5)
    assert not result.binds
    assert not result.pipelined


@pytest.mark.parametrize("wait", ["soon", "-5m", "0", 0, -1, True, [1]])
def test_a_waiting_time_must_be_a_positive_duration(wait):
    with pytest.raises(ConfigError, match="plugin 'sla': sla-waiting-time"):
        Config(tiers=[[sla(wait)]])


def quota(hard, used=None, name="budget"):
    return [QuotaInfo(name, hard=Resource(hard), used=Resource(used), namespace="team")]


def asking(name, size, **fields):
    return job(name, min_resources=size, **{"namespace": "team", **fields})


def test_a_quota_counts_what_is_used_and_what_this_cycle_admitted():
    jobs = asking("a", 2) + asking("b", 2) + asking("c", 1) + asking("d", 1)
    jobs += asking("elsewhere", 9, namespace="other") + job("unstated", namespace="team")
    scheduler = scheduler_for(["resourcequota"], quota({"cpu": 4}, {"cpu": 1}), jobs)
    scheduler.run_cycle(now=0)
    assert admitted(scheduler) == {"a", "c", "elsewhere", "unstated"}

    apply(scheduler, quota({"cpu": 4}, {"cpu": 4}))
    scheduler.run_cycle(now=1)
    assert "the quota 'budget': cpu 2 + 4 taken > 4" in scheduler.reasons()["b-0"]
    apply(scheduler, quota({"cpu": 4}, {"cpu": 2}))
    scheduler.run_cycle(now=2)
    assert admitted(scheduler) >= {"a", "b", "c"}


def test_a_job_that_another_plugin_refuses_spends_no_quota():
    jobs = asking("a-huge", 8) + asking("b-small", 4)
    scheduler = scheduler_for(
        ["resourcequota", "overcommit"], node("n", 4), quota({"cpu": 8}), jobs
    )
    scheduler.run_cycle(now=0)
    assert admitted(scheduler) == {"b-small"}


def test_every_quota_applies_by_its_literal_names():
    quotas = quota({"requests.cpu": 1}) + quota({"pods": 0}, name="none")
    jobs = asking("plain", 2) + asking("requests", 2, quota_demand=Resource({"requests.cpu": 2}))
    jobs += asking("pods", 1, quota_demand=Resource(pods=1))
    scheduler = scheduler_for(["resourcequota"], quotas, jobs)
    scheduler.run_cycle(now=0)
    assert admitted(scheduler) == {"plain"}


def test_nobody_is_evicted_for_a_job_beyond_its_quota():
    """Guarantee 7: a quota is not room."""
    jobs = job("low", size=2, on="n") + job(
        "high", size=2, min_resources=2, priority=9, namespace="team"
    )
    actions = "enqueue, allocate, preempt"
    scheduler = scheduler_for(
        ["resourcequota"], node("n", 2), quota({"cpu": 1}), jobs, actions=actions
    )
    assert not scheduler.run_cycle(now=0).evictions
    apply(scheduler, quota({"cpu": 2}))
    assert per_job(scheduler.run_cycle(now=1).evictions) == {"low": 1}
