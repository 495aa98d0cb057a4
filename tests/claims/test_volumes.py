"""Claims on volumes, from Python."""

import batchsched as bs
from tests.claims.scenes import carry_out, node, places, run, task

EAST = bs.NodeAffinity({"zone": "east"})
ZONES = [node("a", labels={"zone": "west"}), node("b", labels={"zone": "east"})]


def needs(name, size=1, reach=(), shared=True, **fields):
    request = bs.VolumeRequest("local", size=size, **fields)
    return bs.VolumeClaim(name, request=request, reach=reach, shared=shared)


def apart(claim):
    """Two tasks that cannot share a node."""
    return [task(name, claim, constraints=[bs.HostPort(80)]) for name in ("t1", "t2")]


def disks(**sizes):
    return [bs.Volume(name, "local", size=size) for name, size in sizes.items()]


def test_a_task_goes_where_its_volume_is_and_is_told_why_not_elsewhere():
    north = bs.VolumeClaim("logs", reach=[bs.NodeAffinity({"zone": "north"})])

    scheduler, result = run(
        *ZONES, task("t", bs.VolumeClaim("data", reach=[EAST])), task("u", north)
    )

    assert places(result) == {"t": "b"}
    assert "2 outside the reach of its volume (zone=north)" in scheduler.explain("u").reason


def test_each_switch_turns_off_its_own_check():
    zoned = task("t", bs.VolumeClaim("data", zone=EAST, driver="disk"))
    nodes = [ZONES[0], node("b", labels={"zone": "east"}, volume_limits={"disk": 0})]

    def without(switch):
        plugin = {"name": "predicates", "arguments": {f"predicate.{switch}Enable": False}}
        return places(run(*nodes, zoned, config=bs.Config().with_plugin(plugin))[1])

    assert without("VolumeBinding") == {}
    assert without("VolumeZone") == {"t": "a"}
    assert without("NodeVolumeLimits") == {"t": "b"}


def test_claims_take_the_smallest_volumes_that_suit_and_then_have_new_ones_made():
    claims = [needs("large", 50), needs("small", 5), needs("extra", 60, provision=True)]

    _, result = run(node("n", volumes=disks(x=100, y=10, z=1)), task("t", *claims))

    found = {taken.claim: taken.volume for taken in result.binds[0].volumes}
    assert found == {"small": "y", "large": "x", "extra": None}


def test_a_volume_that_two_nodes_reach_serves_one_claim_and_all_of_its_tasks():
    nodes = [node("a"), *[node(name, volumes=disks(x=1)) for name in "bc"]]
    tasks = [*apart(needs("one")), task("t3", needs("other"))]

    _, result = run(*nodes, *tasks)

    assert places(result) == {"t1": "b", "t2": "c"}
    assert {bind.volumes[0].volume for bind in result.binds} == {"x"}


def test_a_new_volume_for_one_node_keeps_its_tasks_together():
    for one_node, placed in ((True, 1), (False, 2)):
        claim = needs("data", provision=True, one_node=one_node)

        _, result = run(*ZONES, *apart(claim))

        assert len(result.binds) == placed


def test_eviction_does_not_free_a_volume():
    own = needs("scratch", shared=False)
    scheduler, result = run(node("n", volumes=disks(x=1)), task("first", own))
    carry_out(scheduler, result)

    scheduler.cluster.apply(task("urgent", own, priority=9))

    assert scheduler.run_cycle(now=1).evictions == ()
    assert "no volume free" in scheduler.explain("urgent").reason


def test_the_user_of_an_exclusive_claim_is_evicted_from_any_node():
    only = bs.VolumeClaim("data", exclusive=True)
    urgent = task("urgent", only, priority=9, constraints=[EAST])

    scheduler, result = run(*ZONES, task("user", only, node="a"), task("idle", node="b"), urgent)
    assert [eviction.task for eviction in result.evictions] == ["user"]
    assert scheduler.run_cycle(now=1).binds == ()
    carry_out(scheduler, result)

    assert places(scheduler.run_cycle(now=2)) == {"urgent": "b"}


def test_eviction_frees_an_attachment():
    def disk(name):
        return bs.VolumeClaim(name, driver="disk")

    _, result = run(
        node("n", volume_limits={"disk": 1}),
        task("bystander", node="n"),
        task("holder", disk("old"), node="n", priority=1),
        task("urgent", disk("new"), priority=9),
    )

    assert [eviction.task for eviction in result.evictions] == ["holder"]


def test_a_gang_needs_a_volume_for_each_member_and_says_so():
    nodes = [node(f"n{i}", volumes=disks(**{f"d{i}": 1})) for i in range(12)]

    def gang(size):
        members = [task(f"t{i}", needs("scratch", shared=False), job="j") for i in range(size)]
        return run(*nodes, bs.JobInfo("j", min_available=size), *members)

    assert len(set(places(gang(12)[1]).values())) == 12
    scheduler, result = gang(13)
    assert result.binds == ()
    assert "no volume free" in scheduler.explain("j").reason
    assert "gave up" not in scheduler.explain("j").reason
