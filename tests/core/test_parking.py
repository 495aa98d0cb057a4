"""A parked job costs nothing, and wakes on every event that could help it."""

import attrs
import pytest

from batchsched import (
    BudgetInfo,
    Cluster,
    Config,
    HostPort,
    JobInfo,
    NamespaceInfo,
    NodeAffinity,
    NodeInfo,
    QueueInfo,
    Resource,
    Scheduler,
    Spread,
    Taint,
    TaskAffinity,
    TaskAntiAffinity,
    TaskInfo,
    Toleration,
)
from batchsched.framework import Plugin
from tests.core.scenes import GPU, OUT_OF_REACH, PREEMPTIVE, apply, gang, node, scene, task, where

N1 = node("n1", 2)
T = task("t", labels={"app": "t"})
OLD = task("old", 2, node="n1", priority=5)
DB = task("db", 0, node="n1", priority=5, labels={"app": "db"})
PORT = [HostPort(80)]
CAPPED = QueueInfo("default", capability=Resource({GPU: 2}))
ZONES = [node("n1", 2, labels={"zone": "a"}), node("n2", 0, labels={"zone": "b"})]
PEER = attrs.evolve(DB, labels=T.labels)
LEVEL = Spread(T.labels, topology_key="zone")
IN_TEAM = TaskAffinity(DB.labels, namespace_selector={"team": "ml"})
SLOT = NodeInfo("n1", Resource({GPU: 2, "pods": 1}))


def but(info, **changes):
    return attrs.evolve(info, **changes)


def needing(*constraints):
    return but(T, constraints=constraints)


# What keeps `t` waiting, and the one event that lets it start: an object, or one to remove.
WAKINGS = {
    "node added": ([T], N1),
    "node grown": ([node("n1", 0), T], N1),
    "node uncordoned": ([but(N1, unschedulable=True), T], N1),
    "taint lifted": ([but(N1, taints=[Taint("x")]), T], N1),
    "taint tolerated": ([but(N1, taints=[Taint("x")]), T], needing(Toleration("x"))),
    "node labelled": ([N1, needing(NodeAffinity({"zone": "a"}))], ZONES[0]),
    "resident removed": ([N1, OLD, T], (TaskInfo, "old")),
    "resident succeeded": ([N1, OLD, T], but(OLD, phase="succeeded")),
    "resident failed": ([N1, OLD, T], but(OLD, phase="failed")),
    "resident shrunk": ([N1, OLD, T], but(OLD, requests=T.requests)),
    "resident moved": ([N1, but(OLD, managed=False), T], but(OLD, managed=False, node="gone")),
    "resident replaced": ([N1, but(OLD, uid="1"), T], task("old", 9, uid="2")),
    "foreigner removed": ([N1, but(OLD, managed=False), T], (TaskInfo, "old")),
    "lost resident removed": ([N1, but(OLD, phase="unknown"), T], (TaskInfo, "old")),
    "slot freed": ([SLOT, DB, T], (TaskInfo, "db")),
    "port freed": ([N1, but(DB, constraints=PORT), needing(*PORT)], (TaskInfo, "db")),
    "port given up": ([N1, but(DB, constraints=PORT), needing(*PORT)], DB),
    "task shrunk": ([N1, task("t", 3)], T),
    "gate lifted": ([N1, but(T, gates=["x"])], T),
    "partner arrived": ([N1, needing(TaskAffinity(DB.labels))], DB),
    "partner relabelled": ([N1, but(DB, labels={}), needing(TaskAffinity(DB.labels))], DB),
    "namespace labelled": (
        [N1, DB, needing(IN_TEAM)],
        NamespaceInfo("default", labels={"team": "ml"}),
    ),
    "rival removed": ([N1, DB, needing(TaskAntiAffinity(DB.labels))], (TaskInfo, "db")),
    "rival relabelled": ([N1, DB, needing(TaskAntiAffinity(DB.labels))], but(DB, labels={})),
    "rival relented": ([N1, but(DB, constraints=[TaskAntiAffinity(T.labels)]), T], DB),
    "skew levelled": ([*ZONES, PEER, needing(LEVEL)], but(PEER, name="other", node="n2")),
    "empty zone removed": ([*ZONES, PEER, needing(LEVEL)], (NodeInfo, "n2")),
    "job described": ([N1, but(T, job="g")], JobInfo("g")),
    "gang completed": ([N1, JobInfo("g", min_available=2), but(T, job="g")], task("u", job="g")),
    "minimum lowered": ([node("n1", 1), *gang("z", 2)[:2], but(T, job="z")], JobInfo("z")),
    "queue created": ([N1, but(T, queue="q")], QueueInfo("q")),
    "queue opened": ([N1, QueueInfo("default", open=False), T], QueueInfo("default")),
    "capability raised": ([node("n1", 4), CAPPED, OLD, T], QueueInfo("default")),
    "quota freed": ([N1, CAPPED, but(OLD, node="gone"), T], (TaskInfo, "old")),
    "quota holder moved out": ([node("n1", 4), CAPPED, OLD, T], but(OLD, queue="q")),
    "guarantee dropped": ([N1, QueueInfo("q", guarantee=OLD.requests), T], (QueueInfo, "q")),
    "other queue's demand gone": (
        [N1, QueueInfo("q", weight=9), task("giant", 9, queue="q"), T],
        (TaskInfo, "giant"),
    ),
    "admission freed": (
        [
            N1,
            JobInfo("first", min_resources=OLD.requests),
            JobInfo("g", min_resources=T.requests),
            but(T, job="g"),
        ],
        (JobInfo, "first"),
    ),
}


def happen(cluster, event):
    cluster.remove(*event) if isinstance(event, tuple) else cluster.apply(event)


def come_to_rest(scheduler):
    for now in range(3):
        result = scheduler.run_cycle(now=now)
        assert (result.binds, result.evictions, result.wake_at) == ((), (), None)


@pytest.mark.parametrize("config", [Config(), PREEMPTIVE], ids=["default", "preemptive"])
@pytest.mark.parametrize("case", WAKINGS)
def test_a_parked_job_wakes_on(case, config):
    objects, event = WAKINGS[case]
    cluster, scheduler = scene(objects, config=config)
    come_to_rest(scheduler)

    happen(cluster, event)

    assert where(scheduler.run_cycle(now=3).binds)["t"] == "n1"


HIGH = but(T, priority=9)
BUDGET = BudgetInfo("b", selector=DB.labels, allowed=0)
PERMISSIONS = {
    "victim demoted": ([OLD, T], but(OLD, priority=-1)),
    "task promoted": ([OLD, T], HIGH),
    "victim unprotected": ([but(OLD, preemptable=False), HIGH], OLD),
    "victim's job unprotected": (
        [JobInfo("g", preemptable=False), but(OLD, job="g"), HIGH],
        JobInfo("g"),
    ),
    "victim's job demoted": ([JobInfo("g", priority=9), but(OLD, job="g"), HIGH], JobInfo("g")),
    "victim's job described": ([but(OLD, job="g"), HIGH], JobInfo("g")),
    "victim moved in": ([QueueInfo("q", reclaimable=False), but(OLD, queue="q"), HIGH], OLD),
    "victim adopted": ([but(OLD, managed=False), HIGH], OLD),
    "victim heard of again": ([but(OLD, phase="unknown"), HIGH], OLD),
    "task may preempt": ([OLD, but(HIGH, may_preempt=False)], HIGH),
    "protected partner gone": (
        [JobInfo("g", min_available=2), but(OLD, job="g"), but(DB, job="g", critical=True), HIGH],
        (TaskInfo, "db"),
    ),
    "victim's guarantee dropped": (
        [QueueInfo("q", guarantee=OLD.requests), but(OLD, queue="q"), T],
        QueueInfo("q"),
    ),
    "third queue's demand gone": (
        [QueueInfo("q"), QueueInfo("r"), but(OLD, queue="q"), task("giant", 9, queue="r"), T],
        (TaskInfo, "giant"),
    ),
    "budget raised": ([but(OLD, labels=DB.labels), BUDGET, HIGH], but(BUDGET, allowed=1)),
    "budget removed": ([but(OLD, labels=DB.labels), BUDGET, HIGH], (BudgetInfo, "b")),
    "queue reclaimable": (
        [QueueInfo("q", reclaimable=False), but(OLD, queue="q"), T],
        QueueInfo("q"),
    ),
}


@pytest.mark.parametrize("case", PERMISSIONS)
def test_a_parked_job_evicts_on(case):
    objects, event = PERMISSIONS[case]
    cluster, scheduler = scene(N1, objects, config=PREEMPTIVE)
    come_to_rest(scheduler)

    happen(cluster, event)

    assert where(scheduler.run_cycle(now=3).evictions) == {"old": "n1"}


def test_a_parked_job_is_nominated_when_a_resident_starts_to_terminate():
    cluster, scheduler = scene(N1, OLD, T)
    come_to_rest(scheduler)

    cluster.apply(but(OLD, phase="terminating"))

    assert where(scheduler.run_cycle(now=3).pipelined) == {"t": "n1"}


def test_a_parked_job_takes_the_room_of_a_refused_bind():
    cluster, scheduler = scene(N1, task("first", 2), T)
    [bind] = scheduler.run_cycle(now=0).binds
    assert not scheduler.run_cycle(now=0).binds

    cluster.refuse(bind)

    assert where(scheduler.run_cycle(now=0).binds) == {"t": "n1"}


def test_a_parked_gang_wakes_when_its_room_comes_free_bit_by_bit():
    cluster, scheduler = scene(
        [node(f"n{i}", 1) for i in range(3)], gang("old", 3, on=["n0", "n1", "n2"]), gang("g", 3)
    )
    bound = []
    for now in range(3):
        bound.append(len(scheduler.run_cycle(now=now).binds))
        cluster.remove(TaskInfo, f"old-{now}")

    assert [*bound, len(scheduler.run_cycle(now=3).binds)] == [0, 0, 0, 3]


def test_a_parked_job_wakes_on_a_bind_that_it_needed():
    follower = task("a", constraints=[TaskAffinity(DB.labels)])
    _, scheduler = scene(N1, follower, task("db", labels=DB.labels))

    assert [where(scheduler.run_cycle(now=it).binds) for it in (0, 1)] == [
        {"db": "n1"},
        {"a": "n1"},
    ]


def test_the_end_of_a_cooldown_is_a_time_to_wake_at():
    _, scheduler = scene(N1, but(OLD, started=0, cooldown=90), HIGH, config=PREEMPTIVE)

    for now in (10, 11, 89):
        result = scheduler.run_cycle(now=now)
        assert (result.evictions, result.wake_at) == ((), 90)

    assert where(scheduler.run_cycle(now=90).evictions) == {"old": "n1"}


@attrs.frozen
class Witness(Plugin):
    tried: list = attrs.field(factory=list, eq=False)

    def rules(self, session, task):
        self.tried.append(task.name)
        return ()


def test_a_parked_job_is_not_tried_until_something_could_help_it():
    witness = Witness()
    cluster, scheduler = scene(
        [N1, node("n2", 1), node("n3", 1), OLD, task("t", 2)],
        config=Config().with_plugin(witness),
    )
    come_to_rest(scheduler)
    assert "t" in witness.tried
    witness.tried.clear()

    apply(cluster, TaskInfo("web", Resource(cpu=1)))
    scheduler.run_cycle(now=3)
    cluster.remove(TaskInfo, "web")
    scheduler.run_cycle(now=4)

    assert set(witness.tried) == {"web"}


@pytest.mark.parametrize("freed", ["a", "b"])
def test_a_parked_job_of_two_shapes_wakes_on_room_for_either(freed):
    tasks = [task(f"to-{it}", job="g", constraints=[NodeAffinity({"at": it})]) for it in "ab"]
    cluster, scheduler = scene(
        [node(it, 1, labels={"at": it}) for it in "ab"],
        [task(f"on-{it}", node=it) for it in "ab"],
        [JobInfo("g"), *tasks],
    )
    come_to_rest(scheduler)

    cluster.remove(TaskInfo, f"on-{freed}")

    assert where(scheduler.run_cycle(now=3).binds) == {f"to-{freed}": freed}


def test_a_parked_job_takes_the_room_of_a_nomination_that_ends():
    leaving = but(OLD, phase="terminating")
    cluster, scheduler = scene(N1, OUT_OF_REACH, leaving, task("first", 2), T)
    for now in range(3):
        assert where(scheduler.run_cycle(now=now).pipelined) == {"first": "n1"}

    cluster.remove(TaskInfo, "first")

    assert where(scheduler.run_cycle(now=3).pipelined) == {"t": "n1"}


@attrs.frozen
class Counting(Plugin):
    """Notes whose tasks are about to be placed, and blocks one job."""

    tried: list = attrs.field(eq=False)
    blocked: list = attrs.field(eq=False)

    def blocks(self, session, job):
        return "held back" if job.name in self.blocked else None

    def rules(self, session, task):
        self.tried.append(task.name)
        return ()


@pytest.mark.parametrize(("blocked", "starts"), [([], "w00"), (["w00", "w01"], "w02")])
def test_one_freed_slot_wakes_only_the_first_of_equal_jobs_that_can_use_it(blocked, starts):
    one, plugin = Resource({"nvidia.com/gpu": 1}), Counting([], [])
    waiting = [TaskInfo(f"w{i:02}", one) for i in range(20)]
    cluster = Cluster([NodeInfo("n", one), TaskInfo("runs", one, node="n"), *waiting])
    scheduler = Scheduler(cluster, Config().with_plugin(plugin))
    scheduler.run_cycle(now=0)
    plugin.tried.clear()
    plugin.blocked.extend(blocked)

    cluster.remove(TaskInfo, "runs")

    assert [bind.task for bind in scheduler.run_cycle(now=1).binds] == [starts]
    assert set(plugin.tried) == {*blocked, starts}
    cluster.remove(TaskInfo, starts)
    assert len(scheduler.run_cycle(now=2).binds) == 1
