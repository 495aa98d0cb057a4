import json
import math
import pickle

import pytest

from batchsched import Config, ConfigError, JobInfo, TaskInfo
from tests.plugins.tenants import GPU, apply, job, node, queue, scheduler_for

LIFETIME = 100 / math.log(2)
QUEUES = queue("a") + queue("b")


def fair(hierarchy=False, **arguments):
    arguments = {"halfLife": 100, **arguments}
    return [{"name": "fairshare", "enableHierarchy": hierarchy, "arguments": arguments}, "capacity"]


def finish(scheduler, name):
    scheduler.cluster.remove(TaskInfo, f"{name}-0")
    scheduler.cluster.remove(JobInfo, name)


def winner(plugins, queues=QUEUES):
    scheduler = scheduler_for(plugins, node("n", 1), queues, job("a", "a"), job("b", "b"))
    return scheduler.run_cycle(now=0).binds[0].job


@pytest.mark.parametrize("cycles", [[], [1, 2, 50.5, 99], [60, 20]])
def test_use_accrues_and_decays_however_the_cycles_fall(cycles):
    scheduler = scheduler_for(fair(), node("n", 4), QUEUES, job("j", "a"))
    for now in [0, *cycles]:
        assert scheduler.run_cycle(now=now).wake_at is None
    finish(scheduler, "j")
    scheduler.run_cycle(now=100)
    assert scheduler.store["fairshare"] == pytest.approx({"a": 0.25 * LIFETIME / 2})
    scheduler.run_cycle(now=300)
    assert scheduler.store["fairshare"] == pytest.approx({"a": 0.25 * LIFETIME / 8})


def test_prices_replace_the_dominant_share():
    size = {"cpu": 2, "memory": "1Gi", GPU: 1}
    plugins = fair(prices={"cpu": 0.5, GPU: 10})
    scheduler = scheduler_for(plugins, node("n", size), QUEUES, job("j", "a", size=size))
    scheduler.run_cycle(now=0)
    scheduler.run_cycle(now=100)
    assert scheduler.store["fairshare"]["a"] == pytest.approx(11 * LIFETIME / 2)


@pytest.mark.parametrize(
    ("plugins", "turns"), [(fair(halfLife="24h"), {"a": 10, "b": 30}), (["capacity"], {"a": 40})]
)
def test_queues_that_each_need_the_whole_cluster_take_turns_by_weight(plugins, turns):
    """volcano#688: when the cluster is empty, a share of the moment cannot tell them apart."""
    scheduler = scheduler_for(plugins, node("n", 1), queue("a") + queue("b", weight=3))
    binds = []
    for turn in range(40):
        apply(scheduler, job(f"a{turn}", "a"), job(f"b{turn}", "b"))
        [bind] = scheduler.run_cycle(now=10 * turn).binds
        binds.append(bind.job[0])
        finish(scheduler, bind.job)
    assert {name: binds.count(name) for name in binds} == turns


def test_use_survives_a_restart_as_json():
    scheduler = scheduler_for(fair(), node("n", 1), QUEUES, job("j", "a"))
    scheduler.run_cycle(now=0)
    scheduler.run_cycle(now=50)
    saved = json.loads(json.dumps(scheduler.store["fairshare"]))
    assert (winner(fair()), winner(fair(usage=saved))) == ("a", "b")


def test_a_queues_priority_comes_before_its_use():
    assert winner(fair(usage={"a": 9}), queue("a", priority=1) + queue("b")) == "a"


def test_in_a_tree_a_queue_answers_for_its_siblings():
    queues = queue("dept") + queue("a", parent="dept") + queue("hog", parent="dept") + queue("b")
    usage = {"hog": 10, "b": 5, "gone": 1}
    assert winner(fair(usage=usage), queues) == "a"
    assert winner(fair(hierarchy=True, usage=usage), queues) == "b"


def test_forks_and_explanations_leave_the_use_alone():
    scheduler = scheduler_for(fair(), node("n", 1), QUEUES, job("j", "a", 2))
    scheduler.run_cycle(now=0)
    scheduler.run_cycle(now=100)
    before = dict(scheduler.store["fairshare"])
    fork = scheduler.fork()
    fork.run_cycle(now=200)
    scheduler.explain("j-1")
    assert scheduler.store["fairshare"] == before
    assert fork.store["fairshare"]["a"] == pytest.approx(0.75 * LIFETIME)
    assert pickle.loads(pickle.dumps(scheduler.config)) == scheduler.config


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"halfLife": "7d"}, "halfLife: expected a positive duration"),
        ({"usage": {"a": -1}}, "usage.a: must not be negative"),
        ({"usage": {"a": math.nan}}, "usage.a: expected a finite number"),
        ({"prices": [1]}, "prices: expected a mapping"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ConfigError, match=message):
        Config(tiers=[fair(**arguments)])
