import pickle

import pytest

from batchsched import BudgetInfo, Config, ConfigError, Resource, TaskInfo, Usage
from tests.plugins.tenants import apply, job, node, per_job, scheduler_for

HOUR, DAY = 3600, 24 * 3600
ZONE = "volcano.sh/revocable-zone"
REVOCABLE = {"annotations": {ZONE: "*"}}
LENT = node("lent", 8, labels={ZONE: "night"})
SHUFFLING = {"actions": "allocate, shuffle", "first": ["gang", "conformance", "pdb", "cdp"]}


def tdm(window="02:00-04:00", **more):
    return [{"name": "tdm", "arguments": {"tdm.revocable-zone.night": window, **more}}]


@pytest.mark.parametrize(
    ("plugins", "now", "is_open"),
    [
        (tdm(), 2 * HOUR - 1, False),
        (tdm(), 2 * HOUR, True),
        (tdm(), 9 * DAY + 4 * HOUR, True),
        (tdm(), 4 * HOUR + 1, False),
        (tdm("22:00-6:00"), 23 * HOUR, True),
        (tdm("22:00-6:00"), 1 * HOUR, False),
        (tdm("22:00-00:00, 00:00-06:00"), 1 * HOUR, True),
        (tdm(**{"tdm.utc-offset": "+08:00"}), 19 * HOUR, True),
        (tdm(**{"tdm.utc-offset": "-03:30"}), 5.5 * HOUR, True),
        (tdm(**{"tdm.utc-offset": "+08:00"}), 3 * HOUR, False),
        (["tdm"], 3 * HOUR, False),
    ],
)
def test_a_zone_takes_revocable_tasks_first_while_it_is_open(plugins, now, is_open):
    scheduler = scheduler_for(plugins, node("fixed", 8), LENT, job("j", task=REVOCABLE))
    assert scheduler.run_cycle(now=now).binds[0].node == ("lent" if is_open else "fixed")


@pytest.mark.parametrize(
    ("annotations", "binds"),
    [
        ({}, 0),
        ({"volcano.sh/preemptable": "true"}, 1),
        ({"volcano.sh/preemptable": "true", ZONE: "night"}, 0),
    ],
)
def test_only_revocable_tasks_enter_a_zone(annotations, binds):
    scheduler = scheduler_for(tdm(), LENT, job("j", task={"annotations": annotations}))
    assert len(scheduler.run_cycle(now=3 * HOUR).binds) == binds


def test_the_host_is_woken_for_each_step_of_a_day():
    scheduler = scheduler_for(tdm(), LENT, job("j", count=2, task=REVOCABLE), **SHUFFLING)
    steps, now = [], 0
    while now is not None:
        result = scheduler.run_cycle(now=now)
        if now == 0:
            assert "1 in a revocable zone that is closed" in scheduler.reasons()["j-0"]
        if result.binds or result.evictions:
            steps.append((now, len(result.binds), [it.cause for it in result.evictions]))
        for victim in result.evictions:
            scheduler.cluster.remove(TaskInfo, victim.task)
        now = result.wake_at
    closed = ["revocable zone night is closed"]
    assert steps == [(2 * HOUR, 2, []), (4 * HOUR + 1, 0, closed), (4 * HOUR + 61, 0, closed)]


def test_no_second_pass_comes_within_the_period():
    plugins = tdm(**{"tdm.evict.period": "10m"})
    scheduler = scheduler_for(plugins, LENT, job("j", count=4, on="lent"), **SHUFFLING)
    assert [len(scheduler.run_cycle(now=now).evictions) for now in (0, 599, 600)] == [1, 0, 1]


@pytest.mark.parametrize(
    ("budget", "minimum", "victims"),
    [
        ({}, 1, 1),
        ({}, 5, 5),
        ({"volcano.sh/jdb-min-available": "2"}, 1, 3),
        ({"volcano.sh/jdb-min-available": "2"}, 4, 1),
        ({"volcano.sh/jdb-min-available": "100%"}, 1, 0),
        ({"volcano.sh/jdb-max-unavailable": "30%"}, 1, 2),
        ({"volcano.sh/jdb-max-unavailable": "2"}, 5, 0),
        ({"volcano.sh/jdb-max-unavailable": "100%"}, 3, 5),
        ({"volcano.sh/jdb-max-unavailable": "some"}, 1, 0),
    ],
)
def test_a_pass_keeps_to_the_jobs_budget_and_leaves_no_gang_half_alive(budget, minimum, victims):
    gang = job("j", count=5, on="lent", min_available=minimum, annotations=budget)
    assert len(scheduler_for(tdm(), LENT, gang, **SHUFFLING).run_cycle(now=0).evictions) == victims


def test_a_gang_leaves_a_closed_zone_with_its_members_elsewhere():
    gang = [*job("j", on="lent", min_available=2), TaskInfo("j-far", job="j", node="fixed")]
    result = scheduler_for(tdm(), LENT, node("fixed", 1), gang, **SHUFFLING).run_cycle(now=0)
    assert {it.node for it in result.evictions} == {"lent", "fixed"}
    assert {it.for_job for it in result.evictions} == {None}


@pytest.mark.parametrize(
    "protection",
    [{"preemptable": False}, {"critical": True}, {"cooldown": 60}, {"labels": {"app": "db"}}],
)
def test_a_protected_task_stays_and_does_not_hide_the_next(protection):
    tasks = [*job("j", on="lent", task=protection), TaskInfo("j-1", job="j", node="lent")]
    budget = [BudgetInfo("db", selector={"app": "db"}, allowed=0)]
    result = scheduler_for(tdm(), LENT, tasks, budget, **SHUFFLING).run_cycle(now=0)
    assert [it.task for it in result.evictions] == ["j-1"]


@pytest.mark.parametrize(
    ("claimant", "labels", "evicted"),
    [
        ({"preemptable": False}, {}, {"batch": 1}),
        ({}, {}, {}),
        ({"preemptable": False, **REVOCABLE}, {}, {}),
        ({"preemptable": False}, {ZONE: "night"}, {}),
    ],
)
def test_only_a_task_that_cannot_be_evicted_preempts(claimant, labels, evicted):
    objects = node("n", 1, labels=labels), job("batch", on="n"), job("online", task=claimant)
    scheduler = scheduler_for(tdm(), *objects, actions="allocate, preempt", first=["gang"])
    assert per_job(scheduler.run_cycle(now=3 * HOUR).evictions) == evicted


def test_a_job_that_says_it_is_preemptable_goes_last():
    jobs = job("a", labels={"volcano.sh/preemptable": "true"}) + job("b")
    assert per_job(scheduler_for(tdm(), node("n", 1), jobs).run_cycle(now=0).binds) == {"b": 1}


def rescheduling(low=20, target=60, **more):
    params = {"thresholds": {"cpu": low, "pods": 5}, "targetThresholds": {"cpu": target}}
    strategies = [{"name": "lowNodeUtilization", "params": params}]
    return [{"name": "rescheduling", "arguments": {"strategies": strategies, **more}}]


def measured(name, cpu, size=10, at=0, **fields):
    size = {"cpu": size, "memory": "10Gi"}
    return node(name, size, usage=Usage(cpu=cpu, memory=0.1, at=at), **fields)


@pytest.mark.parametrize(
    ("hot", "other", "victims"),
    [
        (0.85, measured("cold", 0.1), 3),
        (0.8, measured("cold", 0.1), 3),
        (0.6, measured("cold", 0.1), 0),
        (0.95, measured("small", 0.1, size=3), 2),
        (0.95, measured("warm", 0.3), 0),
        (0.95, measured("cordoned", 0.1, unschedulable=True), 0),
        (0.95, node("unmeasured", 10), 0),
    ],
)
def test_a_hot_node_sheds_what_it_must_and_the_cold_ones_can_take(hot, other, victims):
    objects = measured("hot", hot), other, job("j", count=9, on="hot")
    result = scheduler_for(rescheduling(), *objects, **SHUFFLING).run_cycle(now=0)
    cause = f"node hot is overloaded: cpu {hot:.0%}, memory 10%"
    assert [it.cause for it in result.evictions] == [cause] * victims


def test_low_priority_and_burstable_tasks_go_first_and_protected_ones_relieve_nothing():
    size = {"cpu": 1, "memory": "1Gi"}
    jobs = job("a-high", on="hot", priority=5) + job("b-pinned", on="hot", preemptable=False)
    jobs += job("c-guaranteed", size=size, on="hot", task={"limits": Resource(size)})
    jobs += job("d-burstable", on="hot")
    nodes = measured("hot", 0.65) + measured("cold", 0)
    result = scheduler_for(rescheduling(), nodes, jobs, **SHUFFLING).run_cycle(now=0)
    assert per_job(result.evictions) == {"d-burstable": 1}


def test_one_measurement_evicts_once_and_the_next_waits_for_the_interval():
    nodes = measured("hot", 0.65) + measured("cold", 0)
    scheduler = scheduler_for(rescheduling(), nodes, job("j", count=9, on="hot"), **SHUFFLING)

    def cycle(now):
        result = scheduler.run_cycle(now=now)
        for victim in result.evictions:
            scheduler.cluster.remove(TaskInfo, victim.task)
        return len(result.evictions), result.wake_at

    assert [cycle(0), cycle(1000)] == [(1, None), (0, None)]
    apply(scheduler, measured("hot", 0.65, at=1000))
    assert cycle(1001) == (1, None)
    apply(scheduler, measured("hot", 0.65, at=1100))
    assert [cycle(1100), cycle(1301)] == [(0, 1301), (1, None)]


@pytest.mark.parametrize(
    ("plugins", "message"),
    [
        (tdm("2-4"), "tdm.revocable-zone.night: expected a window"),
        (tdm("02:00-24:00"), "expected a window"),
        (tdm(**{"tdm.utc-offset": "CET"}), "tdm.utc-offset: expected an offset"),
        (tdm(**{"tdm.evict.period": "often"}), "tdm.evict.period: expected a positive duration"),
        (rescheduling(low=120), r"strategies\[0\].params.thresholds.cpu: must be from 0 to 100"),
        (rescheduling(low="few"), "thresholds.cpu: expected a finite number"),
        (
            rescheduling(strategies=[{"name": "lowNodeUtilisation"}]),
            "did you mean 'lowNodeUtilization'",
        ),
        (rescheduling(strategies=[{"params": {"threshold": {}}}]), "did you mean 'thresholds'"),
        (rescheduling(strategies=[3]), "expected a mapping"),
    ],
)
def test_bad_arguments_are_named(plugins, message):
    with pytest.raises(ConfigError, match=message):
        Config(tiers=[plugins])


def test_the_configurations_can_be_sent_to_another_process():
    config = Config(tiers=[tdm() + rescheduling()])
    assert pickle.loads(pickle.dumps(config)) == config
