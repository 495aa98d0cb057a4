"""Advice that an operator can follow, and the traps of Volcano's rules."""

import pytest

from batchsched import Config, JobInfo, NodeAffinity, QueueInfo, Taint, TaskInfo, inspect
from batchsched.framework.explanation.abridging import abridged
from batchsched.inspect.taints import is_fault
from tests.inspect.scenes import gang, gpus, node, scheduler_of

NOWHERE = {"constraints": [NodeAffinity({"zone": "nowhere"})]}


def explained(*objects, config="default", now=0, **options):
    return inspect.explain(scheduler_of(*objects, config=config), "a", now, **options)


def fixes(*objects, **options):
    return list(map(str, explained(*objects, **options).fixes))


def test_a_daemon_is_on_every_node_for_good():
    daemon = TaskInfo("d", gpus(1), node="n1", managed=False, owner="DaemonSet/d")

    assert fixes(node("n1"), daemon, gang("a", 1, 8)) == ["request 7 gpu in place of 8 for a-0"]


def test_a_move_is_offered_before_a_stop():
    found = fixes(node("n1"), node("n2", 4), gang("b", 1, 2, on="n1"), gang("a", 1, 8))

    assert (found[0], found[-1]) == ("move b-0 to n2", "stop or wait for job b")


def test_only_the_needed_tasks_of_other_schedulers_are_to_stop():
    others = [TaskInfo(f"o{size}", gpus(size), node="n1", managed=False) for size in (1, 6)]

    assert "stop or wait for o6 on n1" in fixes(node("n1"), others, gang("a", 1, 6))


@pytest.mark.parametrize(
    ("classes", "ending"),
    [
        ({"mid": 2, "high": 50, "top": 99}, "50 with the PriorityClass high"),
        ({}, "4 with a new Prio"),
    ],
)
def test_the_priority_class_is_named(classes, ending):
    found = fixes(
        node("n1"), gang("b", 1, 8, priority=3), gang("a", 1, 8), priority_classes=classes
    )

    assert ending in found[0]


@pytest.mark.parametrize(
    ("key", "fault"),
    [
        *((key, True) for key in ("gpu-health/xid79", "ToBeDeletedByClusterAutoscaler")),
        *((key, True) for key in ("maintenance", "node.kubernetes.io/disk-pressure")),
        *((key, False) for key in ("nvidia.com/gpu", "pool-default", "maintainers", "spot")),
    ],
)
def test_a_faults_taint_is_named_and_never_to_be_tolerated(key, fault):
    finding = explained(node("n1", taints=[Taint(key)]), gang("a", 1, 1))

    assert is_fault(Taint(key)) is fault
    assert f"the taint {key}:NoSchedule is on n1" in finding.hints[0]
    assert ("tolerate" in str(finding.fixes)) is not fault


def test_the_values_that_a_label_has_are_named():
    nodes = [node(f"n{i}", labels={"zone": zone}) for i, zone in enumerate("ab")]

    assert explained(nodes, gang("a", 1, 1, tasks=NOWHERE)).hints == (
        "the label zone has the values a, b",
    )


def test_admission_alone_is_no_fix_for_a_group_without_pods():
    running = [gang(name, 1, 4, on=name, min_resources=gpus(4)) for name in ("n1", "n2")]
    objects = node("n1"), node("n2"), QueueInfo("default", capability=gpus(12)), *running

    found = fixes(*objects, JobInfo("a", min_resources=gpus(8)))

    assert found
    assert "raise the capability of queue default to gpu 16" not in found


def test_only_text_is_abridged():
    finding = explained(*(node(f"n{i}", 1, unschedulable=True) for i in range(9)), gang("a", 9, 1))

    assert finding.fixes[0].change.description.count(",") == 8
    assert str(finding.fixes[0]) == "uncordon n0, n1, n2, n3 and 5 more"
    assert abridged(text := ", ".join(f"{n} insufficient r{n}" for n in range(9))) == text


STUCK = gang("stuck", 1, 8, tasks=NOWHERE, min_resources=gpus(8), phase="Inqueue")
SHORT = [JobInfo("short", min_available=2), TaskInfo("short-1", gpus(8), job="short")]
TRAPS = {
    "admitted jobs that cannot run": [STUCK, gang("a", 1, 4, min_resources=gpus(4))],
    "demand that cannot run": [gang("b", 1, 8, queue="q", tasks=NOWHERE), gang("a", 1, 8)],
    "no queue's share holds": [gang("b", 1, 8, queue="q"), gang("a", 1, 8)],
    "room that nobody can use": [
        node("off", unschedulable=True),
        gang("b", 2, 4, on="n1", queue="q", minimum=1),
        gang("a", 2, 4, minimum=1),
    ],
    "gangs that are short": [
        SHORT,
        TaskInfo("short-0", gpus(8), job="short", node="n1"),
        gang("a", 1, 8),
    ],
    "smaller jobs take the room": [
        gang("b", 1, 1, on="n1", created=50),
        gang("a", 1, 8, created=0),
    ],
    None: [gang("b", 1, 8, on="n1", created=0), gang("a", 1, 8, created=50)],
}


@pytest.mark.parametrize("name", TRAPS)
def test_the_trap_is_named(name):
    config = Config().with_actions("enqueue, allocate, reclaim")

    found = explained(node("n1"), QueueInfo("q"), *TRAPS[name], config=config, now=2000).traps

    assert [trap.name.startswith(name) for trap in found] == [True] * bool(name)


def test_abridging_keeps_the_words_after_a_list():
    change = inspect.Change(f"stop {', '.join('abcdefgh')}, and add a node")

    assert str(change) == "stop a, b, c, d and 4 more, and add a node"


def test_a_job_that_fits_only_after_its_turn_is_told_what_it_lacked_then():
    """The victim frees more than the preemptor needs, and `preempt` serves only the starving."""
    victim, elastic = gang("old", 1, 8, on="n"), gang("elastic", 1, 2, minimum=0)
    scheduler = scheduler_of(node("n"), victim, gang("top", 1, 4, priority=9), elastic)
    scheduler.reconfigure(Config(actions="allocate, preempt", tiers=[["priority", "gang"]]))

    finding = inspect.explain(scheduler, "elastic", now=0)

    assert finding.explanation.gate == "nodes"
    assert "after its turn" in finding.notes[0]
