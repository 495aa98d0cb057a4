"""Guarantee 2: a plugin that raises is named, and the cycle leaves no trace."""

import attrs
import numpy as np
import pytest

from batchsched import (
    CardRequest,
    Config,
    JobInfo,
    NodeAffinity,
    PluginError,
    QueueInfo,
    Resource,
    SubgroupPolicy,
    TaskInfo,
    Topology,
    check_invariants,
)
from batchsched.framework import Filter, Plugin, Reads, Scorer, Tally
from tests.core.scenes import GPU, books, gang, node, scene, task

ACTIONS = "enqueue, allocate, preempt, reclaim, backfill, shuffle"
HOOKS = [
    *("begin", "end", "queue_key", "job_key", "subgroup_key", "task_key", "admits", "blocks"),
    *("limits", "overused", "starts_whole", "filters", "scorers", "rules", "domains"),
    *("assign_cards", "starving", "victim_unit", "victim_queue_key", "justifies_preempt"),
    *("justifies_reclaim", "protects", "forbids", "shields", "beyond_share", "shuffle_victims"),
]


class Fuse:
    """Raises on call number `blows_at`, and on all after it until `mend`."""

    def __init__(self, blows_at=None):
        self.calls, self.blows_at = 0, blows_at

    def __call__(self):
        self.calls += 1
        if self.blows_at is not None and self.calls >= self.blows_at:
            raise ZeroDivisionError("on purpose")

    def mend(self):
        self.blows_at = None


def busy_scene(plugin):
    """One cycle here binds, preempts and reclaims, and so asks every hook."""
    parts = [SubgroupPolicy("part", keys=["part"], size=1)]
    on_n1 = [NodeAffinity({"metadata.name": "n1"})]
    return scene(
        [QueueInfo("default", weight=20), QueueInfo("red"), QueueInfo("blue")],
        [node("n1", 2), node("n2", 2), node("n3", 2), node("n4", 2)],
        task("low", 2, node="n1"),
        [
            task(f"{queue}-task", 2, node=at, queue=queue)
            for queue, at in [("red", "n2"), ("blue", "n3")]
        ],
        gang("fits", 2, priority=9, min_resources=Resource({GPU: 2})),
        task("preemptor", 2, priority=5, constraints=on_n1),
        task("reclaimer", priority=-1),
        JobInfo("parted", min_available=2, subgroups=parts, topology=Topology(required=False)),
        [TaskInfo(f"p{i}", Resource(cpu=1), job="parted", labels={"part": str(i)}) for i in (0, 1)],
        TaskInfo("sharer", card_requests=[CardRequest(memory=1)]),
        config=Config(actions=ACTIONS).with_plugin(plugin, tier=0),
    )


def check_that_failure_leaves_no_trace(make_plugin):
    counter = Fuse()
    expected = busy_scene(make_plugin(counter))[1].run_cycle(now=0)
    assert counter.calls
    assert {it.for_job for it in expected.evictions} == {"preemptor", "reclaimer"}
    for blows_at in {1, (counter.calls + 1) // 2, counter.calls}:
        fuse = Fuse(blows_at)
        cluster, scheduler = busy_scene(make_plugin(fuse))
        before = books(cluster)

        with pytest.raises(PluginError, match=r"Faulty.*on purpose") as caught:
            scheduler.run_cycle(now=0)

        assert caught.value.plugin == "Faulty"
        assert isinstance(caught.value.__cause__, ZeroDivisionError)
        assert books(cluster) == before
        fuse.mend()
        check_invariants(cluster)
        assert scheduler.run_cycle(now=0) == expected


@pytest.mark.parametrize("hook", HOOKS)
def test_a_hook_that_raises(hook):
    def make_plugin(fuse):
        def method(self, *arguments):
            fuse()
            neutral = hook.endswith("_key") or hook.startswith("justifies")
            return neutral or getattr(Plugin, hook)(self, *arguments)

        return type("Faulty", (Plugin,), {hook: method})()

    check_that_failure_leaves_no_trace(make_plugin)


@attrs.frozen
class FusedFilter(Filter):
    fuse: Fuse
    reads: Reads

    def passes(self, nodes):
        self.fuse()
        return np.ones(len(nodes), dtype=bool)


@attrs.frozen
class FusedScorer(Scorer):
    fuse: Fuse
    reads: Reads

    def score(self, nodes):
        self.fuse()
        return np.zeros(len(nodes))


@attrs.frozen
class FusedNormalizer(Scorer):
    fuse: Fuse

    def score(self, nodes):
        return np.zeros(len(nodes))

    def normalize(self, scores):
        self.fuse()
        return scores


@attrs.frozen
class Faulty(Plugin):
    rule: object

    def rules(self, session, task):
        yield self.rule


@pytest.mark.parametrize("reads", Reads, ids=lambda it: it.name)
@pytest.mark.parametrize("rule", [FusedFilter, FusedScorer])
def test_a_rule_that_raises(rule, reads):
    check_that_failure_leaves_no_trace(lambda fuse: Faulty(rule(fuse, reads)))


def test_a_normalization_that_raises():
    check_that_failure_leaves_no_trace(lambda fuse: Faulty(FusedNormalizer(fuse)))


@attrs.frozen
class Allergic(Tally):
    name: str

    def amounts(self, task):
        yield "tasks", 1
        if task.name == self.name:
            raise ZeroDivisionError("on purpose")


@attrs.frozen
class Counted(Filter):
    tally: Tally

    reads = Reads.NODE_LOAD

    def passes(self, nodes):
        return nodes.tally(self.tally, "tasks") < 99


@pytest.mark.parametrize("name", ["low", "fits-0", "preemptor"])
def test_a_tally_that_raises(name):
    cluster, scheduler = busy_scene(Faulty(Counted(Allergic(name))))
    before = books(cluster)

    with pytest.raises(PluginError, match=r"Faulty.*on purpose"):
        scheduler.run_cycle(now=0)

    assert books(cluster) == before
    cluster.remove(TaskInfo, name)
    check_invariants(cluster)
    assert scheduler.run_cycle(now=0).binds


def test_a_tally_that_raises_does_not_fail_the_hosts_report():
    cluster, scheduler = busy_scene(Faulty(Counted(Allergic("late"))))
    scheduler.run_cycle(now=0)

    cluster.apply(TaskInfo("late", Resource(cpu=1), node="n1"))

    assert "late" in cluster.nodes["n1"].tasks
    check_invariants(cluster)


@attrs.define
class Unhashable(Filter):
    def passes(self, nodes):
        return np.ones(len(nodes), dtype=bool)


@attrs.frozen
class Gives(Scorer):
    value: object

    reads = Reads.NODE_LOAD

    def score(self, nodes):
        return self.value


@pytest.mark.parametrize(
    "rule",
    ["no rule", Unhashable(), Gives((1,) * 99), Gives(None), Gives("high")],
    ids=["no rule", "unhashable", "wrong length", "no scores", "words"],
)
def test_a_malformed_rule_names_its_plugin(rule):
    cluster, scheduler = busy_scene(Faulty(rule))
    before = books(cluster)

    with pytest.raises(PluginError, match="Faulty"):
        scheduler.run_cycle(now=0)

    assert books(cluster) == before


def test_a_rule_cannot_write_to_the_books():
    class Scribbler(Scorer):
        def score(self, nodes):
            nodes.used(GPU)[:] = 0

    cluster, scheduler = busy_scene(Faulty(Scribbler()))

    with pytest.raises(PluginError, match="read-only"):
        scheduler.run_cycle(now=0)

    check_invariants(cluster)


def test_a_failed_cycle_undoes_what_plugins_stored():
    class Forgetful(Plugin):
        def begin(self, session):
            session.store["begun"] = True

        def job_key(self, session, job):
            raise ZeroDivisionError

    _, scheduler = busy_scene(Forgetful())

    with pytest.raises(PluginError):
        scheduler.run_cycle(now=0)

    assert not scheduler.store
