"""Placement within network domains. Unless a test says otherwise, a task fills a node."""

import attrs
import pytest

from batchsched import (
    ConfigError,
    HyperNodeInfo,
    NodeAffinity,
    NodeInfo,
    QueueInfo,
    Resource,
    Selector,
    SubgroupPolicy,
    TaskInfo,
    Topology,
)
from tests.plugins.racks import (
    NAME,
    WHOLE,
    busy,
    config,
    gang,
    hall,
    racks_of,
    reason,
    schedule,
)

RACK, ROW, SOFT = Topology("rack"), Topology("row"), Topology(required=False)
PAIRS = SubgroupPolicy("pair", keys=["pair"], size=2, topology=RACK)


def paired(count, **fields):
    job, *tasks = gang("w", count, **{"subgroups": [PAIRS], **fields})
    return [job, *(attrs.evolve(t, labels={"pair": str(i // 2)}) for i, t in enumerate(tasks))]


@pytest.mark.parametrize(
    ("topology", "size", "racks"),
    [
        (RACK, 2, "b"),
        (RACK, 3, ""),
        (ROW, 2, "b"),
        (ROW, 3, "ab"),
        (ROW, 4, "cd"),
        (ROW, 5, ""),
        (Topology(3), 7, "abcd"),
        (Topology(1, required=False), 4, "cd"),
        (Topology("no such tier", required=False), 7, "abcd"),
    ],
)
def test_a_gang_takes_the_lowest_domain_within_its_limit(topology, size, racks):
    _, result = schedule(hall(), busy("a-0"), gang("w", size, topology=topology))

    assert racks_of(result.binds) == racks
    assert len(result.binds) == (size if racks else 0)


def test_the_fullest_domain_that_fits_wins():
    _, result = schedule(hall(size=3), busy("b-0", "b-1", "c-0"), gang("w", 2, topology=RACK))

    assert racks_of(result.binds) == "c"


def test_a_listed_resource_counts_in_the_fill():
    gpu = Resource(gpu=1)
    objects = hall(allocatable=Resource(gpu=2)), [TaskInfo("x", gpu, node="c-0")]
    job = gang("w", 2, gpu, topology=RACK)

    assert racks_of(schedule(*objects, job)[1].binds) == "a"
    listed = config({"hypernode.binpack.resources": "gpu"})
    assert racks_of(schedule(*objects, job, config=listed)[1].binds) == "c"


@pytest.mark.parametrize(
    ("settings", "rack"),
    [
        (config({"weight": -1, "hypernode.binpack.cpu": -1}), "c"),
        (config({"weight": 0}), "a"),
        (config({"hypernode.binpack.cpu": 0}), "a"),
        (config(enabledHyperNodeOrder=False), "a"),
    ],
)
def test_without_scores_domains_go_by_name(settings, rack):
    _, result = schedule(hall(), busy("c-0"), gang("w", 1, topology=RACK), config=settings)

    assert racks_of(result.binds) == rack


@pytest.mark.parametrize(
    ("arguments", "rack"),
    [
        ({}, "a"),
        ({"hypernode.binpack.normal-pod.fading": 5}, "c"),
        ({"hypernode.binpack.normal-pod.fading": -1}, "a"),
        ({"hypernode.binpack.normal-pod.fading": 0}, "a"),
    ],
)
def test_other_tasks_weigh_the_fill_of_each_tier(arguments, rack):
    load = busy("a-0", "a-1", "a-2", "c-0", "c-1", "d-0", "d-1")

    _, result = schedule(hall(size=4), load, [TaskInfo("t", WHOLE)], config=config(arguments))

    assert racks_of(result.binds) == rack


def test_other_tasks_prefer_nodes_outside_all_domains_unless_switched_off():
    objects = hall(), [NodeInfo("z-0", WHOLE), TaskInfo("t", WHOLE)]
    off = config({"hypernode.binpack.normal-pod.enable": "false"})

    assert racks_of(schedule(*objects)[1].binds) == "z"
    assert racks_of(schedule(*objects, config=off)[1].binds) == "a"


def test_a_domain_whose_room_is_free_beats_one_that_must_be_waited_for():
    leaving = busy("a-0", "a-1", phase="terminating")

    _, result = schedule(hall(), leaving, gang("w", 2, topology=RACK), config=config({"weight": 0}))

    assert racks_of(result.binds) == "b"


def test_waiting_in_a_rack_beats_starting_in_a_row():
    load = busy("a-0", "b-0", "c-0") + busy("d-0", phase="terminating")

    _, result = schedule(hall(), load, gang("w", 2, topology=ROW))

    assert (racks_of(result.binds), racks_of(result.pipelined)) == ("", "d")


def test_room_in_scraps_or_on_filtered_nodes_is_passed_over():
    small, big = Resource(cpu=1), Resource(cpu=2)
    scraps = [TaskInfo(f"x-{i}", small, node=f"a-{i}") for i in range(4)]
    not_b = [NodeAffinity(Selector({"row": "cd"}))]
    job, *tasks = gang("w", 2, big, topology=RACK)
    tasks = [attrs.evolve(task, constraints=not_b) for task in tasks]

    assert racks_of(schedule(hall(size=4), scraps, gang("w", 2, topology=RACK))[1].binds) == "b"
    assert racks_of(schedule(hall(size=4), scraps, [job, *tasks])[1].binds) == "c"


@pytest.mark.parametrize(("topology", "racks"), [(RACK, ""), (ROW, "d"), (SOFT, "d")])
def test_a_replacement_stays_as_near_to_its_job_as_it_can(topology, racks):
    job = gang("w", 3, on=["c-0", "c-1"], topology=topology)

    assert racks_of(schedule(hall(), job)[1].binds) == racks


def test_a_nominee_anchors_its_job():
    job, first, second = gang("w", 2, topology=RACK)
    first = attrs.evolve(first, nominated_node="d-0")

    _, result = schedule(hall(), [job, first, second])

    assert sorted(it.node for it in (*result.binds, *result.pipelined)) == ["d-0", "d-1"]


@pytest.mark.parametrize("phase", ["succeeded", "failed", "terminating", "unknown"])
def test_a_task_that_holds_no_place_anchors_nothing(phase):
    job, old, new = gang("w", 2, on=["a-0"], topology=RACK, min_available=1)
    full = busy("a-0", "a-1")

    _, result = schedule(hall(), full, [job, attrs.evolve(old, phase=phase), new])

    assert racks_of(result.binds) == "b"


def test_a_task_that_is_out_of_contact_does_not_widen_the_anchor():
    job, lost, *others = gang("w", 3, on=["a-0", "c-0"], topology=RACK, min_available=1)

    _, result = schedule(hall(), [job, attrs.evolve(lost, phase="unknown"), *others])

    assert racks_of(result.binds) == "c"


def test_a_wide_gang_fills_the_racks_that_it_is_in():
    job = gang("w", 6, on=["b-0", "d-0"], topology=Topology(3))

    assert racks_of(schedule(hall(size=3), job)[1].binds) == "bd"


def test_an_elastic_job_waits_for_a_domain_that_holds_all_its_tasks():
    scheduler, result = schedule(hall(), gang("w", 3, min_available=1, topology=RACK))

    assert not result.binds
    assert "all 3 of its waiting tasks; the roomiest, a, has 4 of 6 cpu" in reason(scheduler, "w-0")


def test_an_elastic_job_may_start_with_its_minimum():
    eager = config({"hypernode.start-with-minimum": True})
    job = gang("w", 3, min_available=1, topology=RACK)

    _, result = schedule(hall(), job, config=eager)
    assert [bind.node for bind in result.binds] == ["a-0", "a-1"]
    _, result = schedule(hall(size=3), busy("a-0"), job, config=eager)
    assert racks_of(result.binds) == "b"


def test_a_soft_limit_never_keeps_an_elastic_job_waiting():
    _, result = schedule(hall(), gang("w", 9, min_available=1, topology=SOFT))

    assert len(result.binds) == 8


def test_each_subgroup_shares_a_rack_and_the_job_a_row():
    _, result = schedule(hall(), busy("a-0"), paired(4, topology=ROW))

    assert {bind.task: bind.node[0] for bind in result.binds} == {
        "w-0": "c",
        "w-1": "c",
        "w-2": "d",
        "w-3": "d",
    }


def test_the_row_whose_racks_suit_the_subgroups_best_wins():
    """Row ab is the fuller, but only rack c is one that the pair fills up."""
    load = busy("a-0", "a-1", "b-0", "b-1", "c-0", "c-1", "c-2")
    job, *tasks = paired(2, topology=ROW)
    away = TaskInfo("head", WHOLE * 2, job="w")
    large = [NodeInfo(f"{rack}-0", WHOLE * 2) for rack in "xy"]
    large += [HyperNodeInfo("ab", tier=2, tier_name="row", nodes=["x-0"], children=["a", "b"])]
    large += [HyperNodeInfo("cd", tier=2, tier_name="row", nodes=["y-0"], children=["c", "d"])]

    _, result = schedule(
        hall(size=5), large, load, [attrs.evolve(job, min_available=3), away], tasks
    )

    assert racks_of(result.binds) == "cy"


def test_further_subgroups_start_whole_while_there_are_racks():
    _, result = schedule(hall(), busy("b-0"), paired(10, min_available=2))

    assert (len(result.binds), racks_of(result.binds)) == (6, "acd")


def test_labels_declare_domains_and_name_their_tiers():
    nodes = [
        NodeInfo(f"{zone}-{i}", WHOLE, labels={"zone": zone, "shelf": f"s{i // 2}"})
        for zone in "ab"
        for i in range(3)
    ]
    settings = config({"hypernode.labels": "shelf, zone"})

    def racks(size, tier):
        return racks_of(
            schedule(nodes, gang("w", size, topology=Topology(tier)), config=settings)[1].binds
        )

    assert racks(2, "shelf") == "a"
    assert racks(3, "shelf") == "", "the shelves s0 of two zones are not one domain"
    assert (racks(3, "zone"), racks(4, 2), racks(4, 3)) == ("a", "", "ab")


def test_a_node_may_lie_in_two_domains_of_a_tier():
    bridge = HyperNodeInfo("bridge", tier=1, nodes=["b-1", "gone"], patterns=["^c-0"])
    job = gang("w", 2, on=["b-1"], topology=Topology(1))

    _, result = schedule(hall(), [bridge], busy("b-0"), job)

    assert [bind.node for bind in result.binds] == ["c-0"]


def test_a_change_of_the_network_reaches_a_waiting_job():
    scheduler, result = schedule(hall(), gang("w", 3, topology=RACK))
    assert not result.binds

    scheduler.cluster.apply(NodeInfo("d-2", WHOLE, labels={"rack": "d"}))

    assert racks_of(scheduler.run_cycle(now=1).binds) == "d"


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (gang("w", 1, topology=Topology("rak")), "no topology tier is named 'rak'; did you mean"),
        (gang("w", 1, topology=Topology()), "names no tier"),
        (gang("w", 1, topology=Topology(0)), "no domain up to that tier has a node"),
        (gang("w", 3, topology=RACK), "the roomiest, a, has 4 of 6 cpu"),
        (gang("w", 3, on=["a-0", "b-0"], topology=RACK), "share no domain below ab (tier 2)"),
        (gang("w", 3, on=["a-0", "a-1"], topology=RACK), "0/2 nodes in a fit"),
        (paired(4, on=["a-0", "b-0"]), "subgroup pair/0: its placed tasks share no domain"),
        ([QueueInfo("default", capability=WHOLE), *gang("w", 2, topology=RACK)], "would exceed"),
    ],
)
def test_a_waiting_job_is_told_why(job, words):
    scheduler, result = schedule(hall(), job)

    assert not result.binds
    assert words in reason(scheduler, job[-1].name)


@pytest.mark.parametrize(
    ("flaw", "words"),
    [
        (HyperNodeInfo("a", tier=1, patterns=["^a-"], children=["ab"]), "form a cycle: a, ab"),
        (HyperNodeInfo("x", tier=2, children=["a"]), "'a' has more than one parent: ab, x"),
    ],
)
def test_a_broken_tree_stops_only_the_jobs_that_it_touches(flaw, words):
    scheduler, result = schedule(
        [it for it in hall() if it.name != "hall"],
        [flaw, TaskInfo("plain", WHOLE)],
        gang("inside", 2, on=["a-0"], topology=Topology(1)),
        gang("large", 5, topology=SOFT),
        gang("other", 2, topology=Topology(1)),
    )

    assert {bind.job for bind in result.binds} == {"plain", "other"}
    assert racks_of(bind for bind in result.binds if bind.job == "other") in ("c", "d")
    assert words in reason(scheduler, "inside-1")
    assert words in reason(scheduler, "large-0")


@pytest.mark.parametrize(
    "network", [[], hall()[8:], [NodeInfo("n", WHOLE), HyperNodeInfo("h", tier=1, children=["h"])]]
)
def test_a_network_without_usable_nodes_is_no_error(network):
    scheduler, result = schedule(network, gang("w", 2, topology=Topology(1)))

    assert not result.binds
    assert reason(scheduler, "w-0")


def test_tiers_and_amounts_may_be_huge():
    vast = Resource(memory=2**70)
    nodes = [NodeInfo("a-0", vast * 2 + WHOLE), NodeInfo("b-0", WHOLE)]
    network = [HyperNodeInfo("a", tier=1, nodes=["a-0"]), HyperNodeInfo("far", tier=10**18)]

    _, result = schedule(nodes, network, gang("w", 2, vast, topology=SOFT), [TaskInfo("t", WHOLE)])

    assert len(result.binds) == 3


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("hypernode.labels", ["rack", "rack"]),
        ("hypernode.binpack.normal-pod.fading", 1e9),
        ("hypernode.binpack.cpus", 1),
    ],
)
def test_bad_arguments_are_named(key, value):
    with pytest.raises(ConfigError, match=f"{NAME}.*{key}"):
        config({key: value})
