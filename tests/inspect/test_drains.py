"""A drain does what Kubernetes would, and so does applying a file."""

import pytest

from batchsched import (
    BudgetInfo,
    JobInfo,
    NotFoundError,
    QueueInfo,
    QuotaInfo,
    Resource,
    Selector,
    TaskInfo,
    inspect,
)
from batchsched.inspect import Change
from batchsched.inspect.applying import applied
from tests.inspect.scenes import gang, gpus, node, scheduler_of

WEB = {"owner": "Deployment/web", "labels": {"app": "web"}}


def replicas(count, size=2, on="n1", job="web", **fields):
    return gang(job, count, size, on=on, minimum=1, tasks=WEB | fields)


def budget(allowed, name="keep", selector=Selector({"app": "web"})):  # noqa: B008
    return BudgetInfo(name, selector=selector, allowed=allowed)


def drained(*objects, what="n1"):
    scheduler = scheduler_of(*objects)
    return inspect.diff(scheduler, Change.drain(scheduler.cluster, what), now=0)


@pytest.mark.parametrize(
    ("budgets", "spare", "blocked", "moved"),
    [
        ([budget(0)], 8, "allows no disruption", 0),
        ([budget(0, selector=Selector())], 8, "allows no disruption", 0),
        ([budget(5), budget(5, "too")], 8, "several budgets", 0),
        ([budget(1)], 8, None, 3),
        ([budget(1)], 4, "may stall", 2),
        ([budget(1)], 2, "the drain stalls", 1),
        ([budget(3)], 0, None, 0),
    ],
)
def test_a_budget_blocks_unless_replacements_keep_it_alive(budgets, spare, blocked, moved):
    diff = drained(node("n1"), node("n2", spare), replicas(3), budgets)

    assert blocked in diff.blocked[0] if blocked else not diff.blocked
    assert len(diff.moved) == moved


def test_daemons_stay_bare_pods_are_lost_and_others_replicas_look_for_room():
    def other(name, size, owner):
        return TaskInfo(name, gpus(size), node="n1", managed=False, owner=owner)

    pods = [other("agent", 1, "DaemonSet/a"), other("static", 0, "Node/n1"), other("bare", 1, "")]
    pods += [other("small", 2, "ReplicaSet/s"), other("wide", 4, "ReplicaSet/w")]

    diff = drained(node("n1"), node("n2", 3), QueueInfo("default", open=False), pods)

    assert [(effect.task, effect.node) for effect in diff.moved] == [("small", "n2")]
    assert [effect.task for effect in diff.evicted] == ["bare", "wide"]
    assert "lost for good" in diff.evicted[0].why
    assert diff.displaced == ("wide",)


def test_a_broken_gang_is_named():
    members = [TaskInfo(f"g-{n}", gpus(8), job="g", node=n) for n in ("n1", "n2")]

    diff = drained(node("n1"), node("n2"), JobInfo("g", min_available=2), members)

    assert diff.broken == (inspect.BrokenGang("g", running=1, minimum=2),)


@pytest.mark.parametrize(
    ("selector", "names"),
    [
        ("pool=a", "n1"),
        ("pool == a", "n1"),
        ("pool!=a", "n2 n3"),
        ("pool in (a, b)", "n1 n2"),
        ("pool notin (a),pool", "n2"),
        ("!pool", "n3"),
        ("pool", "n1 n2"),
    ],
)
def test_nodes_are_drained_by_label(selector, names):
    nodes = node("n1", labels={"pool": "a"}), node("n2", labels={"pool": "b"}), node("n3")
    cluster = scheduler_of(*nodes).cluster

    assert Change.drain(cluster, selector).drained == tuple(names.split())
    with pytest.raises(NotFoundError, match="did you mean 'pool=a'"):
        Change.drain(cluster, "pool=aa")


def test_a_victim_with_a_controller_comes_back():
    urgent = Change("add", apply=gang("urgent", 1, 8, priority=9))
    scheduler = scheduler_of(node("n1"), node("n2", 2), replicas(2), config="preemptive")

    diff = inspect.diff(scheduler, urgent, now=0)

    assert [effect.why.split("; ")[1][:16] for effect in diff.evicted] == [
        "then it restarts",
        "then it waits: 0",
    ]
    assert diff.displaced == ("web-1",)


@pytest.mark.parametrize(
    ("count", "size", "created", "deleted"),
    [(3, 2, 1, 0), (2, 2, 0, 0), (0, 2, 0, 2), (2, 3, 2, 2)],
)
def test_a_workload_keeps_the_pods_that_its_template_describes(count, size, created, deleted):
    cluster = scheduler_of(node("n1"), replicas(2)).cluster
    wanted = replicas(count, size, on=None, job="new") if count else []

    change = applied(cluster, wanted, [("default", "Deployment/web")], "add")

    assert [info.job for info in change.apply if isinstance(info, TaskInfo)] == ["web"] * created
    assert len(change.remove) == deleted


def test_applying_a_budget_again_keeps_what_it_allows():
    stored, stated = (BudgetInfo("b", selector={"app": "web"}, allowed=n) for n in (2, 0))

    assert applied(scheduler_of(stored).cluster, [stated], [], "add").apply == (stored,)


def test_a_quota_refuses_the_pods_beyond_it():
    hard, used = (Resource({"requests.gpu": count}) for count in (6, 2))
    scheduler = scheduler_of(node("n1"), QuotaInfo("cap", hard=hard, used=used))

    diff = inspect.diff(scheduler, Change("add", apply=replicas(3, on=None)), now=0)

    assert len(diff.starts) == 2
    assert diff.blocked == ("web-2: the quota cap refuses the pod: requests.gpu 6 used + 2 > 6",)


def test_a_full_quota_does_not_refuse_a_drained_pods_replacement():
    full = Resource({"requests.gpu": 2})

    diff = drained(node("n1"), node("n2"), QuotaInfo("cap", hard=full, used=full), replicas(1))

    assert (len(diff.moved), diff.blocked) == (1, ())


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("queue/team.capability.gpu=9", "exceeds the capability of org (8)"),
        ("queue/org.capability.gpu=5", "the capability of team (6)"),
        ("queue/team.deserved.gpu=5", "exceeds the deserved of org (4)"),
        ("queue/team.guarantee.gpu=3", "exceeds what it deserves (2)"),
        ("queue/team.parent=gone", "gone"),
        ("queue/team.capability.gpu=8", None),
        ("queue/team.weight=8", None),
    ],
)
def test_volcanos_webhook_refuses_a_queue(setting, words):
    org = QueueInfo("org", capability=gpus(8), deserved=gpus(4))
    scheduler = scheduler_of(
        org, QueueInfo("team", parent="org", capability=gpus(6), deserved=gpus(2))
    )

    blocked = inspect.diff(scheduler, Change.set(scheduler.cluster, setting), now=0).blocked

    assert words in blocked[0] if words else not blocked


def test_the_admission_of_a_group_without_pods_is_noted():
    queue, group = QueueInfo("default", capability=gpus(2)), JobInfo("j", min_resources=gpus(4))
    scheduler = scheduler_of(node("n1"), queue, group)

    diff = inspect.diff(scheduler, Change.set(scheduler.cluster, "queue/default.capability.gpu=4"))

    assert [note.split(";")[0] for note in diff.notes] == ["j is then admitted"]


def test_a_node_that_shrinks_below_what_runs_on_it_is_noted():
    scheduler = scheduler_of(node("n"), gang("j", 1, 8, on="n"))

    (note,) = inspect.diff(scheduler, Change("shrink", apply=[node("n", 6)])).notes

    assert note.startswith("the tasks on n then hold 2 gpu more than it has")
