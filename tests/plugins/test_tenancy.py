"""What a queue can ask for beyond its share, and resources that belong to no node."""

import json
import pickle

import attrs
import pytest

from batchsched import (
    ClusterResourceInfo,
    Config,
    ConfigWarning,
    InputError,
    JobInfo,
    NodeAffinity,
    NodeInfo,
    QueueInfo,
    Resource,
    Scheduler,
    TaskInfo,
    check_invariants,
)
from batchsched.formats import from_objects
from tests.core.scenes import GPU, apply, finish_evictions, gang, node, scene, task, where
from tests.formats.manifests import manifest

PRODUCTION = Config.preset("production")
MODEL = "nvidia.com/gpu.product"
LICENCE = "example.com/matlab"


def production(*objects):
    return scene(*objects, config=PRODUCTION)


def victims(result):
    return {eviction.task for eviction in result.evictions}


def by(user, name, gpus=1, **fields):
    return task(name, gpus, labels={"user": user}, **fields)


def test_a_task_runs_for_its_queues_minimum_before_it_is_preempted():
    queues = [QueueInfo("org", preempt_min_runtime=300), QueueInfo("q", parent="org")]
    work = [task("low", 8, node="n", started=0, queue="q"), task("high", 8, priority=9, queue="q")]
    _, scheduler = production(node("n", 8), queues, work)
    result = scheduler.run_cycle(now=100)
    assert (victims(result), result.wake_at) == (set(), 300)
    assert "minimum run time of queue 'q', 300 s" in str(scheduler.explain("high"))
    assert victims(scheduler.run_cycle(now=300)) == {"low"}


@pytest.mark.parametrize(("field", "evicted"), [("reclaim", set()), ("preempt", {"loan"})])
def test_reclaim_has_a_minimum_of_its_own(field, evicted):
    owner = QueueInfo("owner", deserved=Resource({GPU: 8}))
    guest = QueueInfo("guest", **{f"{field}_min_runtime": 300})
    work = [task("loan", 8, node="n", started=0, queue="guest"), task("back", 8, queue="owner")]
    _, scheduler = production(node("n", 8), owner, guest, work)
    assert victims(scheduler.run_cycle(now=100)) == evicted


def test_the_minimum_keeps_a_task_from_being_moved():
    running = [task(name, 2, node=name, started=0) for name in "ab"]
    queue = QueueInfo("default", preempt_min_runtime=60)
    _, scheduler = production(node("a", 8), node("b", 8), queue, running, task("wide", 8))
    assert [len(scheduler.run_cycle(now=now).evictions) for now in (59, 60)] == [0, 1]


def test_the_minimum_does_not_protect_a_task_that_has_not_started():
    queue = QueueInfo("default", preempt_min_runtime=60)
    work = [task("old", 4, node="n", started=0), task("small", 4), task("high", 8, priority=9)]
    _, scheduler = production(node("n", 8), queue, work)
    result = scheduler.run_cycle(now=100)
    assert (victims(result), result.binds) == ({"old"}, ())


def test_nobody_passes_the_head_of_a_strict_queue():
    queues = [QueueInfo("default", strict_order=True), QueueInfo("other")]
    line = [task("first", 6, created=0), task("head", 4, created=1), task("small", 1, created=2)]
    cluster, scheduler = production(node("n", 8), queues, line, task("free", 1, queue="other"))
    assert set(where(scheduler.run_cycle(now=3).binds)) == {"first", "free"}
    assert "strict order, and head waits ahead" in scheduler.reasons()["small"]
    cluster.remove(TaskInfo, "first")
    assert list(where(scheduler.run_cycle(now=4).binds)) == ["head", "small"]


def test_a_higher_priority_is_ahead_in_a_strict_queue():
    line = [task("head", 9, created=0), task("urgent", 1, created=1, priority=1)]
    _, scheduler = production(node("n", 8), QueueInfo("default", strict_order=True), line)
    assert where(scheduler.run_cycle(now=3).binds) == {"urgent": "n"}


def test_a_strict_queue_admits_in_order():
    jobs = [
        JobInfo(name, min_resources=Resource({GPU: gpus}), created=at)
        for at, (name, gpus) in enumerate([("head", 8), ("small", 1)])
    ]
    queue = QueueInfo("default", strict_order=True)
    cluster, scheduler = production(node("n", 8), queue, task("busy", 4, node="n"), jobs)
    scheduler.run_cycle(now=3)
    assert [cluster.jobs[name].phase for name in ("head", "small")] == ["Pending"] * 2


def test_a_strict_order_holds_for_a_statement_made_by_hand():
    line = [task("head", 9, created=0), task("small", 1, created=1)]
    _, scheduler = production(node("n", 8), QueueInfo("default", strict_order=True), line)
    with scheduler.session(now=2) as session, session.statement("small") as statement:
        assert not statement.allocate("small", "n")


CAPPED = QueueInfo("default", user_capability=Resource({GPU: 4}))


def test_each_user_stays_within_the_cap():
    work = [by(user, f"{user}{i}", 2) for user in ("ann", "bob") for i in range(3)]
    _, scheduler = production(node("n", 16), CAPPED, work)
    assert set(where(scheduler.run_cycle(now=0).binds)) == {"ann0", "ann1", "bob0", "bob1"}
    reason = f"user 'ann' may hold {GPU} 4 in queue 'default', and has 4 in other jobs"
    assert reason in scheduler.reasons()["ann2"]


def test_a_gang_beyond_the_cap_does_not_start_in_part():
    wide = gang("wide", 3, 2, labels={"user": "ann"})
    _, scheduler = production(node("n", 16), CAPPED, wide)
    assert not scheduler.run_cycle(now=0).binds


def test_jobs_without_a_user_share_one_cap():
    _, scheduler = production(node("n", 16), CAPPED, [task(f"t{i}", 2) for i in range(3)])
    assert len(scheduler.run_cycle(now=0).binds) == 2


@pytest.mark.parametrize("home", ["a", "b", "lost"])
def test_an_urgent_job_displaces_its_own_users_at_the_cap(home):
    running = [by("ann", "low", 4, node=home, priority=1), by("bob", "lower", 4, node="a")]
    urgent = by("ann", "urgent", 4, priority=9)
    cluster, scheduler = production(node("a", 12), node("b", 4), CAPPED, running, urgent)
    result = scheduler.run_cycle(now=0)
    assert victims(result) == {"low"}
    finish_evictions(cluster, result)
    assert set(where(scheduler.run_cycle(now=1).binds)) == {"urgent"}


def test_users_take_turns():
    flood = [by("ann", f"ann{i}", created=i) for i in range(8)]
    later = [by("bob", f"bob{i}", created=10 + i) for i in range(8)]
    running = by("bob", "running", 2, node="n")
    for turns, anns in ((True, 4), (False, 6)):
        queue = QueueInfo("default", user_turns=turns)
        _, scheduler = production(node("n", 8), queue, flood, later, running)
        started = where(scheduler.run_cycle(now=20).binds)
        assert (len(started), sum(name.startswith("ann") for name in started)) == (6, anns)


def two_models():
    return [node(model, 8, labels={MODEL: model}) for model in ("a100", "t4")]


def on(model):
    return [NodeAffinity({MODEL: model})]


def test_a_cap_on_a_model_sends_tasks_to_the_others():
    queues = [QueueInfo("org", model_capability={"a100": 2}), QueueInfo("q", parent="org")]
    work = [task(f"t{i}", 2, queue="q") for i in range(6)]
    _, scheduler = production(two_models(), queues, work)
    assert sorted(where(scheduler.run_cycle(now=0).binds).values()) == ["a100", *["t4"] * 4]
    assert "would take queue 'org' past its cap (2 a100)" in scheduler.reasons()["t5"]


def test_an_urgent_job_preempts_at_the_cap_on_a_model():
    nodes = [node(name, 8, labels={MODEL: "a100"}) for name in "ab"]
    queue = QueueInfo("default", model_capability={"*": 4})
    _, scheduler = production(nodes, queue, task("low", 4, node="b"), task("high", 4, priority=9))
    assert victims(scheduler.run_cycle(now=0)) == {"low"}


def test_a_queue_gets_its_share_of_a_model_back_and_keeps_it():
    """Each holds half of all GPUs, so the shares of the whole cluster give no cause."""
    queues = [QueueInfo(name, model_deserved={"a100": 4, "t4": 4}) for name in "xy"]
    running = [task(f"x{i}", 2, node="a100", queue="x", constraints=on("a100")) for i in range(4)]
    running += [task("y0", 8, node="t4", queue="y")]
    waiting = [gang("ring", 2, 2, queue="y"), task("too-many", 2, queue="y")]
    cluster, scheduler = production(two_models(), queues, running, *waiting)
    result = scheduler.run_cycle(now=0)
    assert len(victims(result)) == 2
    for now in range(1, 6):
        for eviction in result.evictions:
            info = cluster.tasks[eviction.task].info
            cluster.remove(TaskInfo, info.name)
            cluster.apply(attrs.evolve(info, node=None))
        result = scheduler.run_cycle(now=now)
    assert (result.binds, result.evictions) == ((), ())
    held = [t for t in cluster.nodes["a100"].tasks.values() if t.job.queue.name == "x"]
    assert len(held) == 2


def test_a_gang_reclaims_its_share_of_a_model_among_many_waiting_jobs():
    nodes = [node(f"a{i}", 2, labels={MODEL: "a100"}) for i in range(4)]
    queues = [QueueInfo("x", weight=9), QueueInfo("y", model_deserved={"a100": 6})]
    running = [task(f"x{i}", 2, node=f"a{i}", queue="x") for i in range(4)]
    others = [task(f"w{i}", 2, queue="x") for i in range(5)]
    _, scheduler = production(nodes, queues, running, others, gang("ring", 3, 2, queue="y"))
    result = scheduler.run_cycle(now=0)
    assert (len(victims(result)), len(result.pipelined)) == (3, 3)


def test_a_queue_within_its_share_of_a_model_is_not_reclaimed_from():
    queues = [QueueInfo("x", model_deserved={"a100": 8}), QueueInfo("y", weight=9)]
    work = [task("x0", 8, node="a100", queue="x"), task("y0", 4, queue="y")]
    _, scheduler = production(two_models()[:1], queues, work)
    assert not scheduler.run_cycle(now=0).evictions
    assert "queue 'x' is within its share of 8 a100" in str(scheduler.explain("y0"))


def test_a_queue_that_is_not_reclaimable_borrows_no_model():
    queue = QueueInfo("default", model_deserved={"a100": 2}, reclaimable=False)
    _, scheduler = production(two_models(), queue, task("t", 4, constraints=on("a100")))
    assert not scheduler.run_cycle(now=0).binds


def licensed(name, count=1, **fields):
    return TaskInfo(name, Resource({"cpu": 1, LICENCE: count}), **fields)


def with_licences(count, *objects, config=PRODUCTION):
    nodes = [NodeInfo(name, Resource(cpu=4)) for name in "ab"]
    return scene(nodes, ClusterResourceInfo(LICENCE, count), *objects, config=config)


@pytest.mark.parametrize("preset", ["production", "default", "easy", "fcfs"])
def test_licences_are_counted_over_all_nodes(preset):
    stranger = licensed("stranger", node="a", managed=False)
    work = [licensed(f"t{i}", created=i) for i in range(4)]
    cluster, scheduler = with_licences(3, stranger, work, config=Config.preset(preset))
    assert set(where(scheduler.run_cycle(now=5).binds)) == {"t0", "t1"}
    assert f"fewer than 1 of the cluster's 3 {LICENCE} are free" in scheduler.reasons()["t2"]
    assert all(LICENCE not in it.idle for it in cluster.nodes.values())
    cluster.remove(TaskInfo, "t0")
    assert set(where(scheduler.run_cycle(now=6).binds)) == {"t2"}
    cluster.apply(ClusterResourceInfo(LICENCE, 4))
    assert set(where(scheduler.run_cycle(now=7).binds)) == {"t3"}
    check_invariants(cluster)


def test_a_licence_is_preempted_and_not_used_twice_meanwhile():
    urgent = licensed("high", priority=9, constraints=[NodeAffinity({"metadata.name": "b"})])
    cluster, scheduler = with_licences(1, licensed("low", node="a"), urgent)
    result = scheduler.run_cycle(now=0)
    assert victims(result) == {"low"}
    assert not scheduler.run_cycle(now=1).binds
    finish_evictions(cluster, result)
    assert where(scheduler.run_cycle(now=2).binds) == {"high": "b"}


@pytest.mark.parametrize("share", [Resource({LICENCE: 1}), Resource()])
def test_licences_are_shared_between_queues_and_reclaimed(share):
    queues = [QueueInfo(name, deserved=share) for name in "xy"]
    running = [licensed(f"x{name}", node=name, queue="x") for name in "ab"]
    _, scheduler = with_licences(2, queues, running, licensed("y0", queue="y"))
    assert len(victims(scheduler.run_cycle(now=0))) == 1


def test_a_licence_that_is_removed_is_offered_nowhere():
    cluster, scheduler = with_licences(1)
    scheduler.run_cycle(now=0)
    cluster.remove(ClusterResourceInfo, LICENCE)
    apply(cluster, licensed("t"))
    assert not scheduler.run_cycle(now=1).binds


EVERYTHING = QueueInfo(
    "q",
    preempt_min_runtime=600,
    reclaim_min_runtime=90,
    strict_order=True,
    user_capability=Resource({"cpu": 1.5, GPU: 8}),
    user_turns=True,
    model_capability={"a100": 4, "*": 0},
    model_deserved={"a100": 2},
)


def test_snapshots_and_pickles_carry_it_all():
    cluster, scheduler = with_licences(1, EVERYTHING, licensed("t0", node="a"), licensed("t1"))
    restored = Scheduler.restore(json.loads(json.dumps(scheduler.snapshot())))
    for twin in (restored, pickle.loads(pickle.dumps(scheduler))):
        assert twin.cluster.objects() == cluster.objects()
        twin.cluster.remove(TaskInfo, "t0")
        assert set(where(twin.run_cycle(now=0).binds)) == {"t1"}


def test_what_no_plugin_enforces_warns():
    _, scheduler = scene(EVERYTHING, config=Config.preset("preemptive"))
    with pytest.warns(ConfigWarning) as caught:
        scheduler.run_cycle(now=0)
    said = " ".join(str(warning.message) for warning in caught)
    words = ("run time", "dequeueStrategy", "each user", "turns", "caps by GPU", "shares by GPU")
    assert [word for word in words if word not in said] == []


def test_a_manifest_states_it_all():
    annotations = {
        "batchsched/reclaim-min-runtime": "1m30s",
        "batchsched/user-capability": json.dumps({"cpu": "1500m", GPU: 8}),
        "batchsched/user-turns": "true",
        "volcano.sh/card.quota": '{"a100": 4}',
        "batchsched/model-deserved": '{"a100": 2}',
    }
    spec = {"dequeueStrategy": "fifo", "preemptMinRuntime": "10m"}
    dump = from_objects([manifest("Queue", "q", {"annotations": annotations}, spec=spec)])
    (queue,) = (it for it in dump.objects if it.name == "q")
    assert queue == attrs.evolve(EVERYTHING, annotations=annotations)
    assert not dump.warnings


@pytest.mark.parametrize(
    ("annotations", "spec", "named"),
    [
        ({}, {"dequeueStrategy": "FIFO"}, "spec.dequeueStrategy"),
        ({}, {"preemptMinRuntime": "soon"}, "spec.preemptMinRuntime"),
        ({"batchsched/user-capability": "{gpu: 8"}, {}, "user-capability"),
        ({"batchsched/user-capability": '{"cpu": "lots"}'}, {}, "cpu"),
        ({"batchsched/model-deserved": "[1]"}, {}, "model-deserved"),
        ({"volcano.sh/card.quota": '{"a100": -1}'}, {}, "a100"),
    ],
)
def test_a_bad_manifest_names_its_field(annotations, spec, named):
    with pytest.raises(InputError, match=named):
        from_objects([manifest("Queue", "q", {"annotations": annotations}, spec=spec)])


@pytest.mark.parametrize(
    ("build", "named"),
    [
        (lambda: QueueInfo("q", preempt_min_runtime=-1), "preempt_min_runtime"),
        (lambda: QueueInfo("q", model_capability={"a100": -1}), "a100"),
        (lambda: QueueInfo("q", model_deserved={"*": 1}), "model_deserved"),
        (lambda: ClusterResourceInfo("cpu", 1), "name"),
        (lambda: ClusterResourceInfo(LICENCE, -1), "amount"),
    ],
)
def test_bad_values_name_their_field(build, named):
    with pytest.raises(InputError, match=named):
        build()
