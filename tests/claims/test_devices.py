"""Claims on devices, from Python."""

import itertools
import random

import attrs
import pytest

import batchsched as bs
from tests.claims.scenes import carry_out, claim, devices_of, gpus, node, places, run, task


def test_a_bind_names_its_devices_and_none_is_given_twice():
    tasks = [task(f"t{i}", claim(bs.DeviceRequest("gpu", 2, name="pair"))) for i in range(3)]

    scheduler, result = run(node("a"), node("b", gpus(5)), *tasks)

    assert devices_of(result) == {"t0": ["gpu-0", "gpu-1"], "t1": ["gpu-2", "gpu-3"]}
    assert result.binds[0].devices[0] == bs.AssignedDevice("gpu-0", claim="c", request="pair")
    assert scheduler.explain("t2").turned_away == {
        "without the devices claimed (2 of gpu)": 1,
        "with too few free devices for 2 of gpu": 1,
    }


def test_an_earlier_request_leaves_the_only_suitable_device_to_a_later_one():
    large = bs.DeviceRequest("gpu", selectors=[{"memory": "80"}])

    _, result = run(node("n", gpus(2, memory=[80, 24])), task("t", claim(1, large)))

    assert devices_of(result) == {"t": ["gpu-1", "gpu-0"]}


def test_a_node_may_have_more_devices_than_a_number_has_bits():
    tasks = [task(f"t{i}", claim(30), job="j") for i in range(5)]

    _, result = run(node("n", gpus(130)), bs.JobInfo("j"), *tasks)

    assert len({name for names in devices_of(result).values() for name in names}) == 120


def test_a_gang_fills_nodes_to_their_last_device_and_starts_whole_or_not_at_all():
    nodes = [node(f"n{i}", gpus(2 + i)) for i in range(3)]
    members = [task(f"{job}-{i}", claim(1), job=job) for job in "ab" for i in range(10)]
    jobs = [bs.JobInfo("a", min_available=10), bs.JobInfo("b", min_available=9)]

    _, result = run(*nodes, *jobs, *members)

    assert {bind.job for bind in result.binds} == {"b"}
    assert len({(bind.node, *bind.devices) for bind in result.binds}) == 9


def test_devices_stay_held_through_a_report_that_omits_them_and_come_free_with_a_refusal():
    scheduler, result = run(node("n", gpus(2)), *[task(name, claim(1)) for name in "abc"])
    cluster = scheduler.cluster

    cluster.apply(attrs.evolve(cluster.tasks["a"].info, node="n"))
    assert scheduler.fork().run_cycle(now=1).binds == ()
    cluster.refuse(result.binds[1])
    cluster.remove(bs.TaskInfo, "b")

    assert devices_of(scheduler.run_cycle(now=1)) == {"c": ["gpu-1"]}


def test_eviction_takes_only_the_holder_of_the_device_that_is_wanted():
    large = bs.DeviceRequest("gpu", selectors=[{"memory": "80"}])
    scheduler, result = run(
        node("n", gpus(2, memory=[24, 80])),
        task("bystander", node="n"),
        task("on-small", claim(1), holds=["gpu-0"], node="n"),
        task("on-large", claim(1), holds=["gpu-1"], node="n", priority=1),
        task("urgent", claim(large), priority=9),
    )
    assert [eviction.task for eviction in result.evictions] == ["on-large"]
    assert scheduler.run_cycle(now=1).binds == ()

    carry_out(scheduler, result)

    assert devices_of(scheduler.run_cycle(now=2)) == {"urgent": ["gpu-1"]}


def test_a_shared_claim_frees_its_device_only_with_its_last_task():
    shared = claim(1, name="common", shared=True)
    users = [task(f"user-{i}", shared, holds=["gpu-0"], node="n") for i in range(2)]

    _, result = run(node("n", gpus(1)), *users, task("urgent", claim(1), priority=9))

    assert sorted(eviction.task for eviction in result.evictions) == ["user-0", "user-1"]


def test_tasks_of_a_shared_claim_follow_its_device():
    shared = claim(1, name="common", shared=True)
    first = task("first", shared, holds=["gpu-1"], node="b")

    _, result = run(node("a", gpus(2)), node("b", gpus(2)), first, task("second", shared))

    assert (places(result), devices_of(result)) == ({"second": "b"}, {"second": ["gpu-1"]})


def test_a_reserved_device_is_for_its_claim_alone():
    reserved = [bs.Device("gpu-0", ["gpu"], reserved_for="mine")]
    owner = task("z-owner", claim(1, name="mine", shared=True))

    _, result = run(node("a"), node("b", reserved), task("other", claim(1)), owner)

    assert places(result) == {"z-owner": "b"}


def test_a_network_device_is_taken_on_every_node_and_freed_from_any():
    fabric = [bs.Device("link", ["gpu"], network=True)]
    nodes = [node(name, fabric, labels={"name": name}) for name in "ab"]
    on_b = [bs.NodeAffinity({"name": "b"})]
    holder = task("holder", claim(1), holds=["link"], node="a")

    assert len(run(*nodes, task("one", claim(1)), task("two", claim(1)))[1].binds) == 1
    _, result = run(*nodes, holder, task("urgent", claim(1), priority=9, constraints=on_b))

    assert [eviction.task for eviction in result.evictions] == ["holder"]
    assert [(each.task, each.node) for each in result.pipelined] == [("urgent", "b")]


def test_a_reservation_keeps_devices_for_the_job_first_in_line():
    jobs = [bs.JobInfo(name, estimate=estimate, created=at) for name, estimate, at in
            [("running", 100, 0), ("big", 100, 1), ("long", 1000, 2)]]  # fmt: skip
    tasks = [
        task("running-0", claim(1), holds=["gpu-0"], node="n", job="running", started=0),
        task("big-0", claim(2), job="big"),
        task("long-0", claim(1), job="long"),
    ]

    _, result = run(node("n", gpus(2)), *jobs, *tasks, config=bs.Config.preset("easy"))

    assert result.binds == ()


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        (lambda: node("n", gpus(1) * 2), "NodeInfo 'n': devices: two"),
        (lambda: task("t", claim(1), claim(2)), "TaskInfo 't': device_claims: two"),
        (lambda: bs.DeviceRequest("gpu", 0), "count: must be at least 1"),
        (lambda: claim(1, matches=[bs.DeviceMatch("numa", ["x"])]), "no request is named 'x'"),
    ],
)
def test_bad_values_name_their_field(build, complaint):
    with pytest.raises(bs.InputError, match=complaint):
        build()


def servings(devices, wanted):
    """Every way to serve a claim, by brute force."""
    for ways in itertools.product(*[(first, *first.fallbacks) for first in wanted.requests]):
        sets = []
        for way in ways:
            suits = [d for d in devices if all(s.matches(d.attributes) for s in way.selectors)]
            sets.append(itertools.combinations(suits, way.count or len(suits) or 1))
        for chosen in itertools.product(*sets):
            pairs = [(way.name, d) for way, some in zip(ways, chosen, strict=True) for d in some]
            agree = all(
                len({d.attributes["numa"] for name, d in pairs if name in match.requests}) < 2
                for match in wanted.matches
            )
            if agree and len({d.name for _, d in pairs}) == len(pairs):
                yield {(name, d.name) for name, d in pairs}


def test_a_claim_is_served_exactly_when_brute_force_finds_a_way():
    rng, served = random.Random(0), 0

    def request(name, **fields):
        selectors = [{"kind": rng.choice("xy")}] * rng.randrange(2)
        count = rng.choice([1, 1, 2, 2, None])
        return bs.DeviceRequest("gpu", count, name=name, selectors=selectors, **fields)

    for _ in range(300):
        devices = gpus(6, kind=rng.choices("xy", k=6), numa=rng.choices("01", k=6))
        names = "abc"[: rng.randint(1, 3)]
        requests = [request(n, fallbacks=[request(n * 2)] * rng.randrange(2)) for n in names]
        matches = [bs.DeviceMatch("numa", rng.choices(names, k=2)) for _ in range(rng.randrange(3))]
        wanted, held = claim(*requests, matches=matches), [f"gpu-{rng.randrange(9)}"]
        ways = [way for way in servings(devices, wanted) if held[0] not in {d for _, d in way}]

        old = task("old", claim(1), holds=held, node="n")
        _, result = run(node("n", devices), old, task("t", wanted), config=bs.Config())

        assert bool(result.binds) == bool(ways)
        for bind in result.binds:
            served += 1
            assert {(taken.request, taken.device) for taken in bind.devices} in ways
    assert 50 < served < 250


def test_a_launcher_leaves_the_only_large_device_to_the_worker_that_needs_it():
    large = bs.DeviceRequest("gpu", selectors=[{"memory": "80"}])
    members = [task("a-launcher", claim(1), job="j"), task("b-worker", claim(large), job="j")]

    _, result = run(node("n", gpus(2, memory=[80, 24])), bs.JobInfo("j", min_available=2), *members)

    assert devices_of(result) == {"a-launcher": ["gpu-1"], "b-worker": ["gpu-0"]}


def test_a_gang_with_a_shared_claim_finds_the_one_node_that_holds_it_all():
    shared = claim(1, name="common", shared=True)
    nodes = [node(f"n{i:02}", gpus(5 if i == 30 else 4)) for i in range(40)]

    def gang(size):
        members = [task(f"t{i}", shared, claim(1), job="j") for i in range(size)]
        return run(*nodes, bs.JobInfo("j", min_available=size), *members)

    assert set(places(gang(4)[1]).values()) == {"n30"}
    assert "gave up" not in gang(5)[0].explain("j").reason


def test_a_task_is_nominated_behind_the_terminating_holder_of_its_device():
    leaving = task("old", claim(1), holds=["gpu-0"], node="n", phase="terminating")

    _, result = run(node("n", gpus(1)), leaving, task("new", claim(1)), config=bs.Config())

    assert (result.binds, [each.task for each in result.pipelined]) == ((), ["new"])


def test_a_claim_for_admin_access_may_repeat_the_devices_of_the_tasks_other_claim():
    watch = claim(bs.DeviceRequest("gpu", None, admin=True), name="watch")

    _, result = run(node("n", gpus(2)), task("t", claim(1), watch), task("u", claim(1)))

    assert devices_of(result) == {"t": ["gpu-0", "gpu-0", "gpu-1"], "u": ["gpu-1"]}
