import pytest

from batchsched import Cluster, Config, NodeInfo, Resource, Scheduler, TaskInfo
from batchsched.errors import ConfigError
from batchsched.model import Usage


def node(name, cpu=None, memory=0, at=1000):
    usage = None if cpu is None else Usage(cpu=cpu, memory=memory, at=at)
    return NodeInfo(name, Resource(cpu=10, memory="10Gi"), usage=usage)


def task(name="new", cpu=1, **more):
    return TaskInfo(name, Resource(cpu=cpu), **more)


def scheduler(*objects, **arguments):
    plugin = {"name": "usage", "arguments": arguments}
    return Scheduler(Cluster(objects), Config(actions="allocate, backfill", tiers=[[plugin]]))


def placed(*objects, **arguments):
    return [bind.node for bind in scheduler(*objects, **arguments).run_cycle(now=1000).binds]


@pytest.mark.parametrize(
    ("cpu", "memory", "thresholds", "fits"),
    [
        (0.8, 0.8, {}, True),
        (0.81, 0, {}, False),
        (0, 0.81, {}, False),
        (0.85, 0, {"cpu": 90}, True),
        (0, 0.6, {"mem": 50}, False),
        (None, 0, {"cpu": 0}, True),
    ],
)
def test_a_node_above_a_threshold_takes_nothing(cpu, memory, thresholds, fits):
    assert bool(placed(node("n", cpu, memory), task(), thresholds=thresholds)) is fits


def test_a_busy_node_opens_when_its_measurement_goes_stale():
    waiting = scheduler(node("n", 0.9), task())

    result = waiting.run_cycle(now=1000)

    assert "1 using over 80% of cpu" in waiting.explain("new").reason
    assert result.wake_at == pytest.approx(1300)
    assert [bind.node for bind in waiting.run_cycle(now=result.wake_at).binds] == ["n"]


def test_the_least_busy_node_wins_and_an_unmeasured_one_scores_nothing():
    nodes = [node("a"), node("b", 0, at=0), node("c", 0.1, 0.7), node("d", 0.5, 0.1)]

    assert placed(*nodes, task()) == ["d"]
    assert placed(*nodes, task(), **{"cpu.weight": 5}) == ["c"]


def test_new_tasks_count_by_their_estimates_so_that_they_do_not_herd():
    tasks = [task(f"t{i}", cpu=2) for i in range(3)]

    assert placed(node("a", 0.1), node("b", 0.3), *tasks) == ["a", "a", "b"]
    assert (
        placed(node("a", 0.1), node("b", 0.3), *tasks, estimator={"request_ratio": 0}) == ["a"] * 3
    )


@pytest.mark.parametrize(("started", "chosen"), [(990, "b"), (900, "a")])
def test_a_task_counts_until_a_measurement_can_show_it(started, chosen):
    resident = task("old", cpu=5, node="a", started=started)

    assert placed(node("a", 0.1), node("b", 0.3), resident, task()) == [chosen]


def test_bursts_risk_and_tasks_without_requests_are_estimated_too():
    def beside(resident, **estimator):
        return placed(node("a", 0.1), node("b", 0.3), resident, task(), estimator=estimator)

    bursty = task("old", cpu=2, node="a", limits=Resource(cpu=8))
    assert beside(bursty) == ["a"]
    assert beside(bursty, burst_ratio=0.5) == ["b"]
    assert beside(bursty, risk_factor=2) == ["a"]
    assert beside(bursty, risk_factor=2, risk_threshold=0.1) == ["b"]
    assert beside(TaskInfo("old", node="a")) == ["a"]
    assert beside(TaskInfo("old", node="a"), be_cpu="3") == ["b"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"thresholds": {"memory": 70}}, "did you mean 'mem'"),
        ({"estimator": {"be_cpu": "lots"}}, "lots"),
        ({"estimator": {"risk_factor": -1}}, "risk_factor: must be at least 0"),
    ],
)
def test_a_mistake_in_the_arguments_is_named(arguments, message):
    with pytest.raises(ConfigError, match=message):
        scheduler(**arguments)
