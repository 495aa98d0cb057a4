"""A change to the inventory wakes only the jobs that it can help. An unread one costs nothing."""

import copy
import pickle

import attrs
import pytest
from attrs import evolve

from batchsched import (
    Cluster,
    Config,
    NamespaceInfo,
    NodeAffinity,
    NodeInfo,
    QueueInfo,
    QuotaInfo,
    Taint,
    TaskAntiAffinity,
    TaskInfo,
    Usage,
)
from batchsched.framework import Filter, Plugin, Reads
from tests.core.scenes import GPU, OUT_OF_REACH, PREEMPTIVE, gang, node, scene, task, where
from tests.core.test_parking import come_to_rest, happen

pytestmark = pytest.mark.filterwarnings("ignore::batchsched.errors.ConfigWarning")

FULL = node("full", 2, labels={"model": "a"})
SPARE = node("spare", 2, labels={"model": "c"})
CAPPED = QueueInfo("capped", capability={GPU: 1})
QUOTA = QuotaInfo("quota", hard={"cpu": 9})


def on(model, name, gpus=2, **fields):
    return task(name, gpus, constraints=[NodeAffinity({"model": model})], **fields)


WAITING = [
    *(FULL, SPARE, OUT_OF_REACH, CAPPED, QUOTA, task("old", 2, node="full", preemptable=False)),
    *(on("a", "wants-a"), on("b", "wants-b"), on("c", "over-its-cap", queue="capped")),
]
WOKEN = {
    "node added": (evolve(FULL, name="new"), ["wants-a"]),
    "small node added": (node("new", 1, labels=FULL.labels), []),
    "cordoned node added": (evolve(FULL, name="new", unschedulable=True), []),
    "node grown": (node("full", 4, labels=FULL.labels), ["wants-a"]),
    "node relabelled": (evolve(SPARE, labels={"model": "b"}), ["wants-b"]),
    "node cordoned": (evolve(SPARE, unschedulable=True), []),
    "node tainted": (evolve(SPARE, taints=[Taint("x")]), []),
    "node removed": ((NodeInfo, "spare"), []),
    "capability raised": (QueueInfo("capped"), ["over-its-cap"]),
    "queue weighted": (evolve(CAPPED, weight=3), []),
    "queue added": (QueueInfo("other"), []),
}


@pytest.mark.parametrize("config", [Config(), PREEMPTIVE], ids=["default", "preemptive"])
@pytest.mark.parametrize("case", WOKEN)
def test_only_those_are_tried_that_can_start_after(case, config):
    cluster, scheduler = scene(WAITING, config=config)
    come_to_rest(scheduler)
    event, woken = WOKEN[case]

    happen(cluster, event)
    result = scheduler.run_cycle(now=3)

    assert list(where(result.binds)) == woken
    assert result.actions[1].jobs == len(woken)


@attrs.frozen
class Watchful(Plugin):
    """Blocks `probe`, which therefore is tried after every change, until `read` finds something."""

    read: object = lambda _: None
    tried: list = attrs.field(factory=list, eq=False)

    def blocks(self, session, job):
        self.tried.append(job.name)
        return None if session.derived(Watchful, lambda: self.read(session)) else "not yet"


NOTE = {"go": "yes"}
METADATA = {
    "node annotation": (
        evolve(SPARE, annotations=NOTE),
        lambda s: s.nodes["spare"].info.annotations,
    ),
    "node label": (
        evolve(SPARE, labels=SPARE.labels | NOTE),
        lambda s: s.columns.has_label("go").any(),
    ),
    "node usage": (
        evolve(SPARE, usage=Usage(cpu=0, memory=0, at=0)),
        lambda s: s.columns.by_field("usage", bool).any(),
    ),
    "queue annotation": (
        evolve(CAPPED, annotations=NOTE),
        lambda s: s.queues["capped"].info.annotations,
    ),
    "queue label": (evolve(CAPPED, labels=NOTE), lambda s: s.queues["capped"].info != CAPPED),
    "namespace": (NamespaceInfo("web", labels=NOTE), lambda s: len(s.namespaces)),
    "quota": (evolve(QUOTA, used={"cpu": 1}), lambda s: s.quotas["quota"].used.units),
}


@pytest.mark.parametrize("case", METADATA)
def test_nothing_is_tried_after_a_change_that_no_plugin_reads(case):
    plugin = Watchful()
    cluster, scheduler = scene(WAITING, task("probe"), config=PREEMPTIVE.with_plugin(plugin))
    come_to_rest(scheduler)
    plugin.tried.clear()
    info, _ = METADATA[case]

    cluster.apply(info)
    scheduler.run_cycle(now=3)

    assert plugin.tried == []
    assert info in cluster.objects()


@pytest.mark.parametrize("case", METADATA)
def test_the_same_change_counts_for_a_plugin_that_reads_it(case):
    info, read = METADATA[case]
    cluster, scheduler = scene(WAITING, task("probe"), config=Config().with_plugin(Watchful(read)))
    come_to_rest(scheduler)

    cluster.apply(info)

    assert "probe" in where(scheduler.run_cycle(now=3).binds)


@attrs.frozen
class Largest(Filter):
    reads = Reads.NODE_DESCRIPTION

    def passes(self, nodes):
        return nodes.allocatable(GPU) == nodes.allocatable(GPU).max()


@attrs.frozen
class OnTheLargest(Plugin):
    def filters(self, task):
        return [Largest()]


def test_a_change_to_one_node_can_open_another():
    cluster, scheduler = scene(
        [node("a", 4), node("b", 2), node("c", 1), task("old", 4, node="a")],
        gang("g", 2),
        config=Config().with_plugin(OnTheLargest()),
    )
    come_to_rest(scheduler)

    cluster.remove(NodeInfo, "a")
    cluster.remove(TaskInfo, "old")

    assert where(scheduler.run_cycle(now=3).binds) == {"g-0": "b", "g-1": "b"}


def test_a_queues_description_from_a_session_is_as_good_as_the_hosts():
    told = evolve(CAPPED, labels=NOTE)
    _, scheduler = scene(told)

    with scheduler.session(now=0) as session:
        seen = session.queues["capped"].info

    assert (seen, told, hash(seen), repr(seen)) == (told, seen, hash(told), repr(told))
    assert pickle.loads(pickle.dumps(seen)) == copy.deepcopy(seen) == evolve(seen) == told
    assert Cluster([seen]).queues["capped"].info is told


def test_selectors_on_ever_new_labels_leave_no_growing_tallies():
    def apart(name, label):
        return task(name, labels={label: "x"}, constraints=[TaskAntiAffinity({label: "x"})])

    cluster, scheduler = scene(node("n1", 4), apart("first", "lasting"))
    for now in range(100):
        cluster.apply(apart("brief", f"key-{now}"))
        assert "brief" in where(scheduler.run_cycle(now=now).binds)
        cluster.remove(TaskInfo, "brief")
    cluster.apply(apart("second", "lasting"))

    assert not scheduler.run_cycle(now=100).binds
    assert len(cluster._books.tallies) < 70
