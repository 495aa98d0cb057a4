"""A scheduler that has run for a while decides as a fresh one, with nothing cached or parked."""

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from batchsched import Config, Scheduler, check_invariants
from batchsched.framework import Filter, Limit, Plugin, Reads, Refusal
from tests.core.crowds import EDITS, Crowd
from tests.core.worlds import GPU, effort, seeds

CYCLES = 14
PLACING = "enqueue, allocate, backfill"
EVICTING = "enqueue, allocate, preempt, reclaim, backfill"

pytestmark = pytest.mark.filterwarnings("ignore::batchsched.errors.ConfigWarning")


def _is_not_held(node):
    return "y" not in (node.info.annotations.get("hold"), node.info.labels.get("hold"))


@attrs.frozen
class Holds(Plugin):
    """A user's plugin, which reads what no built-in one does and declares nothing of it."""

    def filters(self, task):
        if task.role == "w":
            yield Filter.of(_is_not_held, reads=Reads.NODE_DESCRIPTION)

    def admits(self, session, job):
        space = session.namespaces.get(job.info.namespace)
        return Refusal("it is tin") if space and space.labels["tier"] == "tin" else None

    def limits(self, session, queue):
        held = session.derived((self, queue), lambda: queue.info.annotations.get("hold") == "y")
        return [Limit(queue, {GPU: 1}, "hold")] if held else []


def tiers(*sharing):
    first = ["priority", "gang", "conformance", "pdb"]
    drf = {"name": "drf", "enablePreemptable": False}
    return [first, [drf, "predicates", *sharing, "nodeorder", "binpack"]]


TREE = {"name": "capacity", "enableHierarchy": True}
POLICIES = {
    "proportion": tiers("overcommit", "proportion"),
    "capacity": tiers("capacity", "usage"),
    "tree": tiers("overcommit", TREE),
    "quotas": tiers("resourcequota", "overcommit", TREE),
    "admission by tiers": [["sla", "gang", "capacity"], ["overcommit", "predicates", "priority"]],
}
CONFIGS = {
    f"{name}{', evicting' * (actions is EVICTING)}": Config(actions=actions, tiers=policy)
    for name, policy in POLICIES.items()
    for actions in (PLACING, EVICTING)
}
CONFIGS |= {
    f"own plugin{it}": CONFIGS[f"tree{it}"].with_plugin(Holds()) for it in ("", ", evicting")
}
CONFIGS |= {name: Config.preset(name) for name in ("production", "easy")}


def outcome(result):
    return {
        "binds": [(it.task, it.node) for it in result.binds],
        "pipelined": [(it.task, it.node) for it in result.pipelined],
        "evictions": [(it.task, it.for_job) for it in result.evictions],
        "phases": dict(result.phases),
    }


def columns(scheduler):
    with scheduler.session(now=0) as session:
        nodes = session.columns
        shown = [nodes.domains("zone"), nodes.by_field("taints", len), nodes.nominal("cpu")]
        shown += [nodes.allocatable(GPU), nodes.idle("cpu"), nodes.releasing(GPU)]
        return [column.tolist() for column in shown], list(session.total.items())


@effort(0.1)
@given(seed=seeds)
def test_columns_that_outlast_changes_of_nodes_are_those_of_a_fresh_cluster(seed):
    crowd = Crowd(seed, [edit for edit in EDITS if edit.startswith("node")], nodes=12)
    scheduler = Scheduler(crowd.cluster, CONFIGS["proportion, evicting"])
    for _ in range(CYCLES):
        assert columns(scheduler) == columns(scheduler.fork())
        check_invariants(crowd.cluster)
        crowd.carry_out(scheduler.run_cycle(now=0))
        crowd.stir()


def play(config, seed, edits):
    crowd = Crowd(seed, edits, tree=getattr(config.plugins.get("capacity"), "hierarchy", False))
    scheduler = Scheduler(crowd.cluster, config)
    for now in range(0, 10 * CYCLES, 10):
        fresh = scheduler.fork()
        result = scheduler.run_cycle(now=now)
        assert outcome(result) == outcome(fresh.run_cycle(now=now)), f"at {now}"
        crowd.carry_out(result)
        crowd.stir()
    check_invariants(crowd.cluster)


@pytest.mark.parametrize("config", CONFIGS)
@effort(0.08)
@given(seed=seeds, edits=st.sampled_from([(), tuple(EDITS), tuple(EDITS)]))
def test_on_a_busy_cluster(config, seed, edits):
    play(CONFIGS[config], seed, edits)


@pytest.mark.parametrize("edit", EDITS)
@effort(0.06)
@given(seed=seeds, config=st.sampled_from(list(CONFIGS)))
def test_after_each_kind_of_change(edit, seed, config):
    play(CONFIGS[config], seed, (edit,))
