import pytest

from batchsched import Cluster, InputError, NodeInfo, Scheduler, TaskInfo, inspect
from batchsched.inspect import Change

NODE = NodeInfo("n1", {"cpu": 1})
CLUSTER = Cluster([NODE, TaskInfo("a", {"cpu": 1})])
SCHEDULER = Scheduler(CLUSTER)


@pytest.mark.parametrize(
    ("call", "arguments", "field"),
    [
        (inspect.explain, (CLUSTER, "a"), "scheduler"),
        (inspect.queues, (CLUSTER,), "scheduler"),
        (inspect.settle, (CLUSTER,), "scheduler"),
        (inspect.volcano_differences, (CLUSTER,), "scheduler"),
        (inspect.diff, (CLUSTER, Change("nothing")), "scheduler"),
        (Change("nothing").fork, (CLUSTER,), "scheduler"),
        (inspect.nodes, (SCHEDULER,), "cluster"),
        (inspect.find, (SCHEDULER, "a"), "cluster"),
        (Change.drain, (SCHEDULER, "n1"), "cluster"),
        (Change.set, (SCHEDULER, "node/n1.unschedulable=true"), "cluster"),
        (Change.drain, (CLUSTER, NODE), "node"),
        (Change.set, (CLUSTER, {"weight": 2}), "setting"),
        (inspect.diff, (SCHEDULER, NODE), "change"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_named(call, arguments, field):
    with pytest.raises(InputError, match=f"^{field}: expected"):
        call(*arguments)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("apply", NODE),
        ("apply", [{"kind": "Node"}]),
        ("remove", "n1"),
        ("remove", ["n1"]),
        ("remove", (NodeInfo, "n1")),
        ("remove", [("NodeInfo", "n1")]),
        ("remove", [(dict, "n1")]),
    ],
)
def test_a_malformed_change_is_refused_when_it_is_made(field, value):
    with pytest.raises(InputError, match=f"^Change: {field}: expected"):
        Change("bad", **{field: value})


def test_removals_written_as_lists_can_be_joined():
    joined = Change("add", apply=[NODE]) + Change("drop", remove=[[NodeInfo, "n1"]])
    assert not joined.fork(SCHEDULER).cluster.nodes
