"""Roles that attract or repel each other."""

from collections import defaultdict

import pytest

from batchsched import (
    Cluster,
    Config,
    ConfigWarning,
    JobInfo,
    NodeInfo,
    Resource,
    Scheduler,
    TaskInfo,
    check_invariants,
)

PREFIX = "volcano.sh/task-topology-"


def scheduler_for(cpus, roles, annotations, running=(), others=(), weight=1):
    """Each task needs one cpu, and is named after its role."""
    annotations = {PREFIX + key: value for key, value in annotations.items()}
    objects = [NodeInfo(f"n{i}", Resource(cpu=cpu)) for i, cpu in enumerate(cpus)]
    objects.append(JobInfo("job", annotations=annotations))
    for i, (role, node) in enumerate([*running, *((role, None) for role in roles.split())]):
        objects.append(TaskInfo(f"{role}{i}", Resource(cpu=1), job="job", role=role, node=node))
    plugin = {"name": "task-topology", "arguments": {"task-topology.weight": weight}}
    return Scheduler(Cluster(objects), Config(tiers=[["gang", plugin, *others]]))


def placed(*arguments, **options):
    scheduler = scheduler_for(*arguments, **options)
    roles = defaultdict(list)
    for bind in scheduler.run_cycle(now=0).binds:
        roles[bind.node].append(scheduler.cluster.tasks[bind.task].info.role)
    check_invariants(scheduler.cluster)
    return {node: " ".join(sorted(listed)) for node, listed in roles.items()}


def test_a_bucket_goes_to_the_node_that_holds_most_of_it():
    assert placed([1, 2, 3], "ps w w", {"affinity": "ps,w"}) == {"n2": "ps w w"}
    assert placed([1, 2, 3], "w w w w w", {"affinity": "w"}) == {"n2": "w w w", "n1": "w w"}


def test_a_weight_of_zero_leaves_nodes_unranked():
    assert placed([1, 2, 3], "ps w w", {"affinity": "ps,w"}, weight=0).keys() == {"n0", "n1"}


def test_each_server_gets_a_node_and_its_share_of_the_workers():
    annotations = {"affinity": "ps,w", "anti-affinity": "ps"}

    assert placed([8, 8], "ps ps w w w w", annotations) == {"n0": "ps w w", "n1": "ps w w"}


def test_roles_that_repel_each_other_part_if_they_can():
    assert placed([4, 4], "a b", {"anti-affinity": "a,b"}) == {"n0": "a", "n1": "b"}
    assert placed([4], "a b", {"anti-affinity": "a,b"}) == {"n0": "a b"}


def test_running_tasks_attract_and_repel():
    assert placed([4, 4], "w", {"affinity": "ps,w"}, running=[("ps", "n1")]) == {"n1": "w"}
    assert placed([4, 4], "ps", {"anti-affinity": "ps"}, running=[("ps", "n0")]) == {"n1": "ps"}


@pytest.mark.parametrize(
    ("roles", "annotations", "first"),
    [
        ("a b", {"affinity": "b"}, "b"),
        ("a b b", {"affinity": "a;b", "anti-affinity": "a,b"}, "b"),
        ("a b", {"affinity": "a,b", "anti-affinity": "b"}, "b"),
        ("a b c", {"affinity": "a;b,c"}, "b"),
        ("a b", {"affinity": "b", "anti-affinity": "a,b"}, "b"),
        ("a b", {"affinity": "a,b", "anti-affinity": "a", "task-order": "b, a"}, "b"),
        ("a b", {"task-order": "b"}, "b"),
        ("a b", {}, "a"),
    ],
)
def test_tasks_go_by_bucket_and_then_by_role(roles, annotations, first):
    assert placed([1], roles, annotations) == {"n0": first}


def test_a_discarded_placement_attracts_nobody():
    scheduler = scheduler_for([4, 4], "ps w", {"affinity": "ps,w"})

    with scheduler.session(now=0) as session:
        with session.statement("job") as statement:
            assert statement.allocate("ps0", "n1")
        with session.statement("job") as statement:
            assert statement.place()
            assert statement.commit()

    assert {bind.node for bind in session.result.binds} == {"n0"}


@pytest.mark.parametrize(
    ("flaw", "words"),
    [
        ({"task-order": "pss"}, "unknown role 'pss'; did you mean 'ps'"),
        ({"anti-affinity": "w,w"}, "repeats the role 'w'"),
    ],
)
def test_a_bad_annotation_voids_all_three_with_a_warning(flaw, words):
    with pytest.warns(ConfigWarning, match=f"job 'job'.*{words}"):
        assert placed([1, 3], "ps w w", {"affinity": "ps,w", **flaw}).keys() == {"n0", "n1"}
