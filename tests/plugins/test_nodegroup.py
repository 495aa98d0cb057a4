import pytest

from batchsched import NodeGroups, TaskInfo
from tests.plugins.tenants import apply, job, node, per_job, queue, scheduler_for

LIMITS = "volcano.sh/nodegroup-resource-limits"
BOTH = NodeGroups(required=["gold", "iron"], preferred=["gold"])


def grouped(name, size=1, group=None):
    return node(name, size, labels={"volcano.sh/nodegroup-name": group or name})


NODES = grouped("gold") + grouped("iron") + node("loose", 1) + grouped("tin")


def plugin(hierarchy=False, **arguments):
    return [{"name": "nodegroup", "enableHierarchy": hierarchy, "arguments": arguments}]


def order_of_nodes(plugins, queues):
    result = scheduler_for(plugins, NODES, queues, job("a-job", "team", 4)).run_cycle(now=0)
    return [bind.node for bind in sorted(result.binds, key=lambda bind: bind.task)]


@pytest.mark.parametrize(
    ("groups", "arguments", "order"),
    [
        (NodeGroups(required=["gold", "tin"], preferred=["tin"]), {}, ["tin", "gold"]),
        (NodeGroups(required=["tin"], preferred=["gold"]), {}, ["tin", "gold"]),
        (NodeGroups(required=["gold", "tin"], forbidden=["gold"]), {}, ["tin"]),
        (NodeGroups(required=["gold", "tin"], avoided=["gold"]), {}, ["tin", "gold"]),
        (NodeGroups(preferred=["tin", "iron"]), {}, ["iron", "tin"]),
        (NodeGroups(preferred=["tin", "iron"]), {"enablePreferredOrder": True}, ["tin", "iron"]),
        (NodeGroups(required=["tin"]), {"strict": False}, ["tin"]),
        (None, {"strict": False}, ["loose"]),
        (None, {}, []),
    ],
)
def test_a_queue_fills_its_groups_in_order(groups, arguments, order):
    assert order_of_nodes(plugin(**arguments), queue("team", node_groups=groups)) == order


def test_with_a_hierarchy_the_nearest_ancestors_groups_apply():
    queues = queue("org", node_groups=NodeGroups(required=["gold"])) + queue("team", parent="dept")
    queues += queue("dept", parent="org", node_groups=NodeGroups(required=["tin"]))
    assert order_of_nodes(plugin(hierarchy=True), queues) == ["tin"]
    assert order_of_nodes(plugin(), queues) == []


def test_a_waiting_task_follows_a_change_of_groups():
    queues = queue("team", node_groups=NodeGroups(required=["zinc"]))
    scheduler = scheduler_for(plugin(), NODES, queues, job("j", "team"))
    assert not scheduler.run_cycle(now=0).binds
    assert "4 outside its queue's node groups (zinc)" in scheduler.reasons()["j-0"]
    apply(scheduler, queue("team", node_groups=NodeGroups(required=["tin"])))
    assert [bind.node for bind in scheduler.run_cycle(now=1).binds] == ["tin"]


def limited(text, *jobs, actions="allocate"):
    nodes = grouped("gold-a", 2, "gold") + grouped("gold-b", 4, "gold") + grouped("iron")
    queues = queue("team", node_groups=BOTH, annotations={LIMITS: text})
    return scheduler_for(plugin(), nodes, queues, *jobs, actions=actions)


def test_a_limit_covers_all_of_a_groups_nodes_and_only_the_queues_tasks():
    running = job("own", "team", on="gold-a") + job("foreign", on="gold-b")
    scheduler = limited('{"gold": {"cpu": "3"}}', running, job("j", "team", 4))
    nodes = sorted(bind.node[:4] for bind in scheduler.run_cycle(now=0).binds)
    assert nodes == ["gold", "gold", "iron"]
    assert "where queue 'team' is limited to cpu 3" in scheduler.reasons()["j-3"]
    scheduler.cluster.remove(TaskInfo, "own-0")
    assert per_job(scheduler.run_cycle(now=1).binds) == {"j": 1}


def test_preemption_frees_a_limit_from_another_node():
    """Guarantee 4: the victim holds only the queue's quota in the group."""
    jobs = job("low", "team", size=2, on="gold-a") + job("high", "team", size=3, priority=9)
    result = limited('{"gold": {"cpu": 3}}', jobs, actions="allocate, preempt").run_cycle(now=0)
    assert per_job(result.evictions) == {"low": 1}
    assert [it.node for it in result.pipelined] == ["gold-b"]


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"gold": 3}', '{"gold": {"cpu": "lots"}}', '{"gold": {"cpu": -1}}']
)
def test_malformed_limits_close_every_node_and_say_so(text):
    scheduler = limited(text, job("j", "team"))
    assert not scheduler.run_cycle(now=0).binds
    assert f"queue 'team' has a malformed {LIMITS}" in scheduler.reasons()["j-0"]
