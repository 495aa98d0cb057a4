import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from batchsched import Cluster, InputError, Scheduler, UsageError, check_invariants
from batchsched.formats import Translator, from_objects
from tests.formats.manifests import manifest, node, owned_by, pod, priority_class

HIGH = priority_class("high", 9)
GROUP = manifest("PodGroup", "g", {"uid": "g1"}, spec={"priorityClassName": "high"})
QUEUED = {"annotations": {"scheduling.volcano.sh/queue-name": "q"}}
STRAY = pod("stray", priority=9, priorityClassName="high")
OBJECTS = [HIGH, GROUP, STRAY, manifest("Namespace", "default", QUEUED), node()]


@pytest.fixture
def cluster():
    return Cluster()


@pytest.fixture
def translator(cluster):
    return Translator(cluster)


def contents(cluster):
    return set(cluster.objects())


def dumped(objects):
    return contents(Cluster(from_objects(objects).objects))


def member(name, owner="u1"):
    metadata = owned_by("Job", "j") | {"uid": name}
    metadata["ownerReferences"][0]["uid"] = owner
    return pod(name, metadata)


def test_any_order_of_events_ends_as_the_dump_does():
    for order in itertools.permutations(OBJECTS):
        translator = Translator(cluster := Cluster())
        for event in order:
            translator.apply(event)
        assert contents(cluster) == dumped(OBJECTS)


@pytest.mark.parametrize("gone", OBJECTS, ids=lambda it: it["kind"])
@pytest.mark.parametrize("by_list", [False, True])
def test_a_deletion_ends_as_a_dump_without_the_object(cluster, translator, gone, by_list):
    for event in OBJECTS:
        translator.apply(event)
    if by_list:
        translator.replace(gone["kind"], [])
    else:
        translator.remove(gone)
    assert contents(cluster) == dumped([it for it in OBJECTS if it is not gone])


def test_an_implied_job_comes_with_the_first_pod_and_goes_with_the_last(cluster, translator):
    translator.apply(member("a"))
    translator.apply(member("b"))
    translator.remove(member("a"))
    translator.remove(pod("b", {"uid": "earlier"}))
    assert list(cluster.jobs["default/podgroup-u1"].tasks) == ["default/b"]
    translator.remove(member("b"))
    assert not cluster.jobs


@pytest.mark.parametrize(
    "successor",
    [member("a", "u2"), pod("a", {"annotations": {"scheduling.k8s.io/group-name": "g"}})],
)
def test_a_pod_that_changes_its_group_leaves_no_job_behind(cluster, translator, successor):
    translator.apply(member("a"))
    translator.apply(successor)
    assert contents(cluster) == dumped([successor])


def test_a_real_group_replaces_the_implied_one_while_it_exists(cluster, translator):
    real = manifest("PodGroup", "podgroup-u1", {"uid": "r"}, spec={"minMember": 4})
    translator.apply(real)
    translator.apply(member("a"))
    assert cluster.jobs["default/podgroup-u1"].info.min_available == 4
    for _ in range(2):
        translator.remove(real)
        assert cluster.jobs["default/podgroup-u1"].info.min_available == 1


def test_a_list_adds_replaces_and_removes_only_its_kind(cluster, translator):
    translator.apply(node())
    translator.replace("Pod", map(member, "abc"))
    listed = [member("a"), pod("b", {"uid": "new"}), member("d")]
    translator.replace("Pod", [{k: v for k, v in it.items() if k != "kind"} for it in listed])
    assert contents(cluster) == dumped([node(), *listed])


def test_a_malformed_item_of_a_list_is_a_warning_and_keeps_its_state(cluster, translator):
    translator.apply(node())
    other = node() | {"metadata": {"name": "other"}}
    translator.replace("Node", [node(allocatable={"cpu": "lots"}), None, HIGH, other])
    assert contents(cluster) == dumped([node(), other])
    malformed, _, stranger = translator.take_warnings()
    assert malformed.startswith("ignored Node n: status.allocatable.cpu: ")
    assert stranger.startswith("ignored PriorityClass high: kind: is not Node")
    assert translator.take_warnings() == ()


def test_list_items_other_kinds_warnings_and_errors(cluster, translator):
    item = {"metadata": {"name": "n"}}
    translator.apply(item, "Node")
    assert list(cluster.nodes) == ["n"]
    assert translator.take_warnings()[0].endswith("Node n")
    translator.remove(item, "Node")
    translator.apply(manifest("Service", "s"))
    with pytest.raises(InputError, match=r"^Node n: status\.allocatable\.cpu: "):
        translator.apply(node(allocatable={"cpu": "lots"}))
    assert contents(cluster) == contents(Cluster())


def test_misuse_changes_nothing(cluster, translator):
    translator.apply(node())
    with pytest.raises(InputError, match="expected a Cluster"):
        Translator("volcano")
    with pytest.raises(InputError, match="did you mean 'Node'"):
        translator.replace("Nodes", [])
    with pytest.raises(InputError, match="the items of a list"):
        translator.replace("Node", {"kind": "NodeList", "items": [node()]})
    with Scheduler(cluster).session(now=0), pytest.raises(UsageError, match="inbox"):
        translator.apply(member("a"))
    translator.apply(member("a"))
    assert contents(cluster) == dumped([node(), member("a")])


def test_threads_share_a_translator_through_the_inbox(cluster):
    translator = Translator(cluster.inbox)

    def come_and_go(name):
        translator.apply(member(name))
        translator.remove(member(name))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(come_and_go, map(str, range(200))))
    translator.apply(member("last"))
    assert not cluster.tasks
    Scheduler(cluster).run_cycle(now=0)
    assert contents(cluster) == dumped([member("last")])
    check_invariants(cluster)
