"""Guarantee 15, for each way of copying a scheduler."""

import copy
import json
import pickle
from collections import deque
from collections.abc import Mapping

import attrs
import pytest

from batchsched import Scheduler, UsageError, check_invariants
from batchsched.cluster import Job, Node, Queue, Task
from tests.restarts.scenes import caught_midway, future_of

WAYS = {
    "snapshot": lambda old: Scheduler.restore(json.loads(json.dumps(old.snapshot()))),
    "pickle": lambda old: pickle.loads(pickle.dumps(old)),
    "fork": Scheduler.fork,
    "deepcopy": copy.deepcopy,
}

# For each class: what a checkpoint carries, and what is counted or cached again without it.
MEMBERS = {
    "Scheduler": ("_state", "_requeuer"),
    "SchedulerState": ("cluster config store", "hooks caches doubts"),
    "Cluster": ("_books _inbox", "_nodes _tasks _jobs"),
    "Inbox": ("_events", "_handle _arrived _waiters"),
    "Books": (
        "nodes tasks jobs missing_jobs solo_jobs queues budgets namespaces quotas hypernodes "
        "backoffs changes moment last_cycle serial placeholder_jobs cluster_resources",
        "missing_nodes nominees terminating tallies watchers layout_version in_session "
        "cluster_wide readings times_forgotten _table _preemptable releasing sessions",
    ),
    "Task": (
        "name info status node assignment _seen _since _bind _eviction",
        "job subgroup demand nominal _counters",
    ),
    "Job": (
        "name info phase _known _seen _refusal",
        "queue counts role_minimums _tasks _roles _subgroups _allocated _charged",
    ),
    "Budget": ("name info _spent", ""),
    "Moment": ("time", ""),
}
ONLY_THESE = {
    "Changes": "refused released",
    "QueueTree": "known",
    "Budgets": "by_name",
    "Queue": "info",
    "Node": "info",
}


def state_of(value, *, whole=True):
    """All that is carried, as values that compare. Views that others point to go by name."""
    kind = type(value).__name__
    if isinstance(value, Task | Job | Node | Queue) and not whole:
        return kind, value.name
    if kind in MEMBERS:
        carried, rebuilt = (names.split() for names in MEMBERS[kind])
        members = {*getattr(value, "__slots__", ()), *getattr(value, "__dict__", ())}
        unknown = members - {*carried, *rebuilt}
        assert not unknown, (
            f"{kind} has new members {unknown}: carry each in cluster/checkpoint.py, or rebuild it "
            "in Books.recount, and list it in MEMBERS"
        )
        return {name: state_of(getattr(value, name), whole=kind != "Task") for name in carried}
    if kind in ONLY_THESE:
        return {name: state_of(getattr(value, name)) for name in ONLY_THESE[kind].split()}
    if attrs.has(type(value)):
        return kind, [state_of(getattr(value, field.name)) for field in attrs.fields(type(value))]
    if isinstance(value, Mapping):
        return kind, {state_of(key, whole=False): state_of(item) for key, item in value.items()}
    if isinstance(value, tuple | list | deque):
        return kind, [state_of(item, whole=False) for item in value]
    return kind, value


@pytest.mark.parametrize("way", WAYS)
def test_all_state_is_carried_over(way):
    original = caught_midway()
    books = original.cluster._books
    assert {type(it).__name__ for it in original.cluster.unanswered()} == {"Bind", "Eviction"}
    assert all([books.backoffs, books.nominees, books.missing_nodes, original.store])

    twin = WAYS[way](original)

    assert state_of(twin) == state_of(original)
    assert twin.snapshot() == original.snapshot()
    check_invariants(twin.cluster)
    assert future_of(twin) == future_of(original)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_host_that_holds_both_gets_one_cluster_back(duplicate):
    original = caught_midway()

    cluster, scheduler = duplicate((original.cluster, original))

    assert scheduler.cluster is cluster is not original.cluster


@pytest.mark.parametrize("way", WAYS)
def test_a_decision_from_before_can_be_refused_after(way):
    original = caught_midway()
    twin = WAYS[way](original)

    for decision in original.cluster.unanswered():
        twin.cluster.refuse(decision)

    assert not twin.cluster.unanswered()
    assert twin.cluster.tasks["victim"].status == "bound"


@pytest.mark.parametrize("way", WAYS)
def test_an_open_session_is_not_copied(way):
    scheduler = caught_midway()
    with scheduler.session(now=102), pytest.raises(UsageError, match="session is open"):
        WAYS[way](scheduler)
