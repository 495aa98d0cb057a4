"""Changes, diffs, usage and the check of a configuration."""

import pytest

from batchsched import (
    Config,
    InputError,
    NodeInfo,
    QueueInfo,
    Resource,
    Taint,
    TaskInfo,
    Toleration,
    inspect,
)
from batchsched.inspect import Change
from tests.inspect.scenes import GPU, gang, gpus, node, scheduler_of


def tasks(effects):
    return [effect.task for effect in effects]


def test_a_weight_moves_room_from_one_queue_to_another():
    jobs = gang("a", 4, 2, minimum=1), gang("b", 4, 2, minimum=1, queue="q")
    scheduler = scheduler_of(node("n1"), QueueInfo("q"), *jobs)

    diff = inspect.diff(scheduler, Change.set(scheduler.cluster, "queue/q.weight=3"), now=0)

    assert (len(diff.starts), len(diff.stops), diff.evicted) == (1, 1, ())
    assert (diff.starts[0].task[0], diff.stops[0].task[0]) == ("b", "a")
    assert not scheduler.cluster.nodes["n1"].tasks


def test_another_configuration_evicts_or_spares():
    objects = node("n1"), gang("b", 1, 8, on="n1"), gang("a", 1, 8, priority=1)
    on, off = (Change(name, config=Config.preset(name)) for name in ("preemptive", "default"))

    there = inspect.diff(scheduler_of(*objects), on, now=0)
    back = inspect.diff(scheduler_of(*objects, config="preemptive"), off, now=0)

    assert (tasks(there.starts), tasks(there.evicted)) == (["a-0"], ["b-0"])
    assert (tasks(back.stops), tasks(back.spared)) == (["a-0"], ["b-0"])


def test_draining_moves_our_tasks_removes_others_and_leaves_daemons():
    foreign = TaskInfo("web", node="n1", managed=False)
    daemon = TaskInfo("daemon", node="n1", managed=False, constraints=[Toleration()])
    jobs = gang("small", 1, 2, on="n1"), gang("large", 1, 6, on="n1")
    scheduler = scheduler_of(node("n1"), node("n2", 4), foreign, daemon, *jobs)

    diff = inspect.diff(scheduler, Change.drain(scheduler.cluster, "n1"), now=0)

    assert [(it.task, it.node) for it in diff.moved] == [("small-0", "n2")]
    assert tasks(diff.evicted) == ["large-0", "web"]
    assert "cordoned" in diff.evicted[0].why


def test_an_added_task_that_does_not_start_has_its_reason():
    diff = inspect.diff(scheduler_of(node("n1")), Change("add", apply=gang("a", 1, 9)), now=0)

    assert tasks(diff.waiting) == ["a-0"]
    assert "insufficient gpu" in diff.waiting[0].why


@pytest.mark.parametrize(
    ("setting", "field", "value"),
    [
        ("queue/q.spec.weight=4", "weight", 4),
        ("queue/q.capability.nvidia.com/gpu=2", "capability", {GPU: 1, "nvidia.com/gpu": 2}),
        ("queue/q.capability.gpu=", "capability", {}),
        ("podgroup/train.minMember=1", "min_available", 1),
        ("job/solo.priority=-3", "priority", -3),
        ("node/n1.labels.example.labels.topology.io/zone=a", "labels", {"topology.io/zone": "a"}),
        ("node/n1.labels.example.unschedulable=False", "taints", ()),
    ],
)
def test_settings(setting, field, value):
    cordon = {"unschedulable": True, "taints": [Taint("node.kubernetes.io/unschedulable")]}
    objects = node("n1.labels.example", **cordon), QueueInfo("q", capability=gpus(1))
    cluster = scheduler_of(*objects, gang("lab/train", 2, 1), TaskInfo("solo")).cluster

    (info,) = Change.set(cluster, setting).apply

    assert getattr(info, field) == value


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("queu/default.weight=1", "did you mean 'queue'"),
        ("queue/default.wieght=1", "did you mean 'weight'"),
        ("queue/default.weight=heavy", "whole number"),
        ("queue/default.weight=0", "at least 1"),
        ("queue/default.open=maybe", "true or false"),
        ("queue/default.capability=4", "name an entry"),
        ("queue/default.weight.cpu=4", "no part"),
    ],
)
def test_a_bad_setting_is_named_with_its_fault(setting, words):
    with pytest.raises(InputError, match=f"^{setting}: .*{words}"):
        Change.set(scheduler_of().cluster, setting)


def test_queues_come_as_a_tree_with_sums_shares_and_limits():
    org = QueueInfo("org", deserved=gpus(6), capability=gpus(7))
    teams = QueueInfo("b", parent="org", deserved=gpus(4)), QueueInfo("a", parent="org")
    jobs = gang("x", 1, 5, on="n1", queue="b"), gang("y", 1, 2, queue="a")
    config = Config(tiers=[["gang", {"name": "capacity", "enableHierarchy": True}]])
    lost = gang("z", 1, 1, queue="lost")

    queues = inspect.queues(scheduler_of(node("n1"), org, *teams, *jobs, lost, config=config))

    order = [("default", 0), ("org", 0), ("a", 1), ("b", 1), ("lost", 0)]
    assert [(it.name, it.depth) for it in queues] == order
    top = queues[1]
    assert [it[GPU] for it in (top.deserved, top.allocated, top.waiting, top.limit)] == [6, 5, 2, 7]
    assert (top.jobs, top.waiting_jobs, queues[-1].fault) == (2, 1, "it does not exist")


def test_nodes_show_what_is_overdrawn_and_stranded():
    size = Resource({"cpu": 8, GPU: 4})
    objects = [
        *(NodeInfo(name, size) for name in ("idle", "lost", "starved")),
        TaskInfo("many", Resource({"cpu": 1, GPU: 5}), node="lost"),
        TaskInfo("hog", Resource({"cpu": 8, GPU: 1}), node="starved"),
    ]

    idle, lost, starved = inspect.nodes(scheduler_of(objects).cluster)

    assert (idle.free, idle.stranded, idle.overdrawn) == (size, {}, {})
    assert (lost.free, lost.overdrawn) == ({"cpu": 7}, {GPU: 1})
    assert (starved.stranded, starved.stranded_by) == ({GPU: 3}, {GPU: "too little cpu"})


def test_every_error_of_a_configuration_is_found_once():
    binpack = {"name": "binpack", "arguments": {"binpack.wieght": 1, "binpack.cpu": "many"}}
    content = {
        "actions": "alocate, backfil",
        "tiers": [{"plugins": [{"name": "gnag", "enableJobOrder": True}, binpack]}],
        "configurations": [{"name": "preempt", "arguments": {"workers": 1, "nodes": 2}}],
    }

    errors = inspect.check_config(content).errors

    wrong = ["alocate", "backfil", "gnag", "wieght", "many", "workers:", "nodes:"]
    assert [sum(word in error for error in errors) for word in wrong] == [1] * len(errors)


@pytest.mark.parametrize("content", [None, [], {"tiers": 3}, {"tiers": [3]}, {"actions": 3}])
def test_a_configuration_of_the_wrong_shape_is_an_error(content):
    assert inspect.check_config(content).errors


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({"actions": "enqueue, backfill"}, "add allocate"),
        ({"actions": "allocate, enqueue, backfill"}, "enqueue comes after allocate"),
        ({"actions": "allocate, backfill"}, "overcommit has no effect"),
        ({"actions": "enqueue, allocate, easy"}, "keep one"),
        ({"actions": "enqueue, allocate"}, "without backfill"),
        ({"actions": "enqueue, allocate, preempt"}, "half alive"),
        ({"actions": "enqueue, allocate, shuffle"}, "shuffle will evict nobody"),
        ({"actions": "allocate, preempt", "tiers": [["gang"]]}, "preempt will evict nobody"),
        ({"tiers": [["gang", "gang"]]}, "listed 2 times"),
        ({"tiers": [["gang"]]}, "without predicates"),
        ({"tiers": [["proportion", "capacity"]]}, "both limit queues"),
        ({"tiers": [["overcommit"], ["capacity"]]}, "capacity will never be asked"),
    ],
)
def test_settings_that_cannot_work_together(content, words):
    assert any(words in warning for warning in inspect.check_config(content).warnings)
