"""A user's filters and scorers get right answers, whatever is cached for shapes and nodes."""

from collections.abc import Callable

import attrs
import numpy as np
import pytest

from batchsched import Config, JobInfo, NodeInfo, Resource, TaskInfo
from batchsched.framework import Filter, Plugin, Reads, Scorer, Tally
from tests.core.scenes import GPU, gang, node, report, scene, task, where

NODES = [node(name, 8) for name in ("a", "b", "c")]


@attrs.frozen
class Filters(Plugin):
    make: Callable

    def filters(self, task):
        yield self.make(task)


@attrs.frozen
class Scorers(Plugin):
    make: Callable

    def scorers(self, task):
        yield self.make(task)


def with_plugin(plugin, *objects, actions=None):
    return scene(*objects, config=Config(actions=actions).with_plugin(plugin))


def test_a_filter_of_a_plain_function_decides_and_explains():
    only_b = Filter.of(lambda node: node.name == "b", "not blessed")
    _, scheduler = with_plugin(Filters(lambda _: only_b), NODES, task("t", 8), task("u", 8))

    assert where(scheduler.run_cycle(now=0).binds) == {"t": "b"}
    assert scheduler.explain("u").turned_away["not blessed"] == 2


@pytest.mark.parametrize("reads", [Reads.NODE_LOAD, Reads.ALL_NODES, Reads.ANYTHING])
def test_functions_of_a_nodes_tasks_see_each_member_of_a_gang(reads):
    two_at_most = Filter.of(lambda node: len(node.tasks) < 2, reads=reads)
    crowded = Scorer.of(lambda node: 1000 * len(node.tasks) + (node.name == "c"), reads=reads)
    config = Config().with_plugin(Filters(lambda _: two_at_most))
    _, scheduler = scene(NODES, gang("g", 5), config=config.with_plugin(Scorers(lambda _: crowded)))

    assert [it.node for it in scheduler.run_cycle(now=0).binds] == list("ccaab")


def test_a_filter_that_reads_anything_is_asked_again_with_no_event():
    blessed = set()
    rule = Filter.of(lambda node: node.name in blessed)
    _, scheduler = with_plugin(Filters(lambda _: rule), NODES, task("t"))
    for now in range(3):
        assert not scheduler.run_cycle(now=now).binds

    blessed.add("c")

    assert where(scheduler.run_cycle(now=3).binds) == {"t": "c"}


def test_a_filter_on_descriptions_runs_once_for_each_node_until_one_changes():
    asked = []

    def is_ready(node):
        asked.append(node.name)
        return "ready" in node.info.labels

    rule = Filter.of(is_ready, reads=Reads.NODE_DESCRIPTION)
    cluster, scheduler = with_plugin(Filters(lambda _: rule), NODES, task("t"), task("u", 2))
    assert not scheduler.run_cycle(now=0).binds
    assert asked == ["a", "b", "c"]

    cluster.apply(node("b", 8, labels={"ready": "yes"}))

    assert where(scheduler.run_cycle(now=1).binds) == {"t": "b", "u": "b"}


@attrs.frozen
class Named(Filter):
    name: str

    reads = Reads.NODE_DESCRIPTION

    def passes(self, nodes):
        return nodes.labelled("metadata.name", [self.name])


@attrs.frozen
class NamedLike(Filter):
    task: TaskInfo

    reads = Reads.NODE_DESCRIPTION

    def passes(self, nodes):
        return nodes.labelled("metadata.name", [self.task.name[-1]])


def named_later(task, **options):
    return Filter.of(lambda node: node.name == task.name[-1], **options)


READERS = {
    "name": lambda task: Named(task.name[-1]),
    "job": lambda task: Named(task.job[-1]),
    "annotation": lambda task: Named(task.annotations["node"]),
    "all fields": lambda task: Named(attrs.asdict(task)["name"][-1]),
    "a copy": lambda task: Named(attrs.evolve(task, role="x").name[-1]),
    "kept in the rule": NamedLike,
    "in a closure": named_later,
    "in a closure on load": lambda task: named_later(task, reads=Reads.NODE_LOAD),
    "in a closure on descriptions": lambda task: named_later(task, reads=Reads.NODE_DESCRIPTION),
}


@pytest.mark.parametrize("reads", READERS)
def test_tasks_of_one_size_each_get_their_own_answer(reads):
    tasks = [task(f"to-{it}", job=f"for-{it}", annotations={"node": it}) for it in "cab"]
    jobs = [JobInfo(it.job) for it in tasks]
    _, scheduler = with_plugin(Filters(READERS[reads]), NODES, jobs, tasks)

    assert where(scheduler.run_cycle(now=0).binds) == {"to-a": "a", "to-b": "b", "to-c": "c"}


def test_a_field_that_is_read_only_for_some_tasks_still_counts():
    def make(task):
        return Named(task.name[-1] if task.role == "pinned" else "a")

    tasks = [task("1"), task("2-c", role="pinned"), task("3"), task("4-b", role="pinned")]
    _, scheduler = with_plugin(Filters(make), NODES, tasks)

    assert [it.node for it in scheduler.run_cycle(now=0).binds] == list("acab")


def test_members_of_one_gang_each_get_their_own_answer():
    def make(task):
        return Named("cab"[int(task.name[-1]) % 3])

    _, scheduler = with_plugin(Filters(make), NODES, gang("g", 7))

    assert [it.node for it in scheduler.run_cycle(now=0).binds] == list("cabcabc")


def test_an_edited_task_is_asked_about_again():
    plugin = Filters(READERS["annotation"])
    cluster, scheduler = with_plugin(plugin, NODES, task("t", annotations={"node": "none"}))
    assert not scheduler.run_cycle(now=0).binds

    report(cluster, "t", annotations={"node": "c"})

    assert where(scheduler.run_cycle(now=1).binds) == {"t": "c"}


@attrs.frozen
class ByRole(Tally):
    def amounts(self, task):
        return [(task.info.role, 1)]


@attrs.frozen
class OnePerNode(Filter):
    role: str

    reads = Reads.NODE_LOAD

    def passes(self, nodes):
        return nodes.tally(ByRole(), self.role) == 0


def test_a_tally_follows_events_decisions_and_undo():
    resident = task("r", node="b", priority=1)
    cluster, scheduler = with_plugin(
        Filters(lambda task: OnePerNode(task.role)), NODES, resident, gang("g", 3)
    )
    assert not scheduler.run_cycle(now=0).binds

    report(cluster, "r", role="other")

    assert sorted(it.node for it in scheduler.run_cycle(now=1).binds) == ["a", "b", "c"]


@pytest.mark.parametrize(
    "rule",
    [OnePerNode(""), Filter.of(lambda node: all(t.status != "bound" for t in node.tasks.values()))],
    ids=["tally", "function"],
)
def test_eviction_clears_the_way_for_a_users_filter(rule):
    _, scheduler = with_plugin(
        Filters(lambda _: rule),
        [node("a", 8), task("low", node="a"), task("high", priority=9)],
        actions="allocate, preempt",
    )

    result = scheduler.run_cycle(now=0)

    assert (where(result.evictions), where(result.pipelined)) == ({"low": "a"}, {"high": "a"})


@attrs.frozen
class Zigzag(Scorer):
    """Neither rises nor falls with load, which a lookahead might be tempted to assume."""

    reads: Reads

    def score(self, nodes):
        return 500.0 * ((nodes.used(GPU) * 7 + nodes.allocatable(GPU)) % 11)


@pytest.mark.parametrize(("count", "size"), [(3, 90), (50, 70)])
def test_a_gang_lands_as_if_placed_one_by_one(count, size):
    nodes = [NodeInfo(f"n{i}", Resource({GPU: 30 + i % 13})) for i in range(count)]

    def binds(reads):
        return with_plugin(Scorers(lambda _: Zigzag(reads)), nodes, gang("g", size))[1].run_cycle(0)

    assert binds(Reads.NODE_LOAD) == binds(Reads.ANYTHING)
    assert len(binds(Reads.NODE_LOAD).binds) == size


@pytest.mark.parametrize("reads", [Reads.NODE_LOAD, Reads.ANYTHING])
@pytest.mark.parametrize("points", [np.inf, np.nan])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_no_score_puts_a_task_on_a_full_node(points, reads):
    rule = Scorer.of(lambda node: points if node.name == "a" else 0, reads=reads)
    _, scheduler = with_plugin(Scorers(lambda _: rule), NODES, task("r", 8, node="a"), task("t"))

    assert where(scheduler.run_cycle(now=0).binds) == {"t": "b"}
