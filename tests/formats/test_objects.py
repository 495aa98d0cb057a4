import gc
import pickle
from datetime import UTC, datetime

import pytest

from batchsched.errors import InputError
from batchsched.formats import from_objects, parse_time
from batchsched.model import (
    BudgetInfo,
    Card,
    HyperNodeInfo,
    JobInfo,
    JobPhase,
    NamespaceInfo,
    NodeGroups,
    NodeInfo,
    QueueInfo,
    QuotaInfo,
    Resource,
    Selector,
    SubgroupPolicy,
    Taint,
    TaskInfo,
    Topology,
)
from tests.formats.manifests import (
    GPU,
    PREFERRED,
    REQUIRED,
    by_name,
    manifest,
    node,
    only,
    pod,
    priority_class,
)


def test_node():
    metadata = {"labels": {"a": "b"}, "annotations": {"volcano.sh/oversubscription-cpu": "1500"}}
    spec = {"unschedulable": True, "taints": [{"key": "gpu", "effect": "NoSchedule"}]}
    allocatable = {"cpu": "7850m", "pods": "110", "hugepages-2Mi": "1Gi", "storage": "1"}
    images = [{"names": ["a:1", "a@sha256:0"], "sizeBytes": 5}]
    assert only(
        NodeInfo, node("n", metadata, spec, allocatable=allocatable, images=images)
    ) == NodeInfo(
        "n",
        Resource({"cpu": 9.35, "pods": 110, "hugepages-2Mi": "1Gi"}),
        **metadata,
        taints=[Taint("gpu")],
        unschedulable=True,
        images={"a:1": 5, "a@sha256:0": 5},
    )


def test_capacity_stands_in_for_a_missing_allocatable():
    assert only(NodeInfo, node(allocatable=None, capacity={"cpu": 3})).allocatable == Resource(
        cpu=3
    )


def test_cards_of_a_node():
    capacity = {"volcano.sh/gpu-number": 2, "volcano.sh/gpu-memory": 32000}
    broken = {"annotations": {"volcano.sh/gpu-unhealthy-ids": "1"}}
    assert only(NodeInfo, node("n", broken, capacity=capacity)).cards == (
        Card("0", memory=16000),
        Card("1", memory=16000, healthy=False),
    )
    register = "GPU-a,10,16000,NVIDIA-T4,false,hami-core:garbage:"
    dump = from_objects([node("n", {"annotations": {"volcano.sh/node-vgpu-register": register}})])
    card = Card("GPU-a", model="NVIDIA-T4", memory=16000, slots=10, healthy=False)
    assert dump.objects[0].cards == (card,)
    assert "unreadable" in dump.warnings[0]


def test_pod_group():
    annotations = {"volcano.sh/sla-waiting-time": "1h30m", "volcano.sh/preemptable": "false"}
    metadata = {"namespace": "lab", "uid": "u", "creationTimestamp": "1970-01-01T00:00:09Z"}
    hard = {"highestTierName": "rack"}
    spec = {
        "minMember": 4,
        "minTaskMember": {"ps": 1},
        "minResources": {"cpu": 2, "pods": 4, "requests.cpu": 2, f"requests.{GPU}": 1},
        "priorityClassName": "high",
        "networkTopology": {"mode": "soft"},
        "subGroupPolicy": [{"name": "s", "matchLabelKeys": ["k"], "networkTopology": hard}],
    }
    metadata["annotations"] = annotations
    group = manifest("PodGroup", "g", metadata, spec=spec, status={"phase": "Inqueue"})
    lab = manifest("Namespace", "lab", {"annotations": {"scheduling.volcano.sh/queue-name": "q"}})
    assert only(JobInfo, group, priority_class("high", 7), lab) == JobInfo(
        "lab/g",
        queue="default",  # the Namespace has no say over a stored group
        min_available=4,
        role_minimums={"ps": 1},
        min_resources=Resource(cpu=2),
        quota_demand=Resource(spec["minResources"]),
        priority=7,
        uid="u",
        created=9,
        phase=JobPhase.INQUEUE,
        namespace="lab",
        annotations=annotations,
        preemptable=False,
        topology=Topology(required=False),
        subgroups=[SubgroupPolicy("s", keys=["k"], topology=Topology("rack"))],
        max_wait=5400,
    )


def test_an_unknown_priority_class_falls_back_with_a_warning():
    group = manifest("PodGroup", "g", spec={"priorityClassName": "gone"})
    dump = from_objects([group, priority_class("usual", 3, globalDefault=True)])
    assert dump.objects == (JobInfo("default/g", min_available=0, priority=3),)
    assert "'gone'" in dump.warnings[0]


@pytest.mark.parametrize(
    ("version", "joining"),
    [
        ("scheduling.x-k8s.io/v1alpha1", {"labels": {"scheduling.x-k8s.io/pod-group": "g"}}),
        ("scheduling.sigs.dev/v1alpha2", {"annotations": {"scheduling.k8s.io/group-name": "g"}}),
        (
            "scheduling.incubator.k8s.io/v1alpha1",
            {"annotations": {"scheduling.k8s.io/group-name": "g"}},
        ),
    ],
)
def test_other_pod_group_kinds(version, joining):
    group = manifest("PodGroup", "g", spec={"minMember": 3}, apiVersion=version)
    job, member = from_objects([group, pod("p", joining, schedulerName="s")], "s").objects
    assert (job.min_available, member.job) == (3, job.name)


def test_queue():
    spec = {
        "weight": 0,
        "priority": 4,
        "parent": "team",
        "reclaimable": False,
        "capability": {"cpu": 0, GPU: 0, "memory": "1Gi"},
        "deserved": {"cpu": 0},
        "guarantee": {"resource": {"cpu": 1}},
        "affinity": {
            "nodeGroupAffinity": {REQUIRED: ["a"]},
            "nodeGroupAntiAffinity": {PREFERRED: ["b"]},
        },
    }
    assert only(
        QueueInfo, manifest("Queue", "q", spec=spec, status={"state": "Closing"})
    ) == QueueInfo(
        "q",
        priority=4,
        parent="team",
        reclaimable=False,
        open=False,
        capability={GPU: 0, "memory": "1Gi"},
        deserved={"cpu": 0},
        guarantee={"cpu": 1},
        node_groups=NodeGroups(required=["a"], avoided=["b"]),
    )
    assert only(QueueInfo, manifest("Queue", "q", spec={"parent": "root"})) == QueueInfo("q")


def test_namespace_budget_and_quota():
    labels = only(NamespaceInfo, manifest("Namespace", "lab")).labels
    assert labels == {"kubernetes.io/metadata.name": "lab"}
    status = {"disruptionsAllowed": 2, "disruptedPods": {"web-0": "2026-01-01T00:00:00Z"}}
    spec = {"selector": {"matchLabels": {"app": "web"}}}
    assert only(BudgetInfo, manifest("PodDisruptionBudget", "b", spec=spec, status=status)) == (
        BudgetInfo("default/b", selector={"app": "web"}, allowed=2, disrupted=["default/web-0"])
    )
    status = {"hard": {"limits.cpu": "1.5", "count/pods": "9"}, "used": {"limits.cpu": "1"}}
    assert only(QuotaInfo, manifest("ResourceQuota", "r", status=status)) == QuotaInfo(
        "default/r", **status
    )


def hypernode(*members):
    return manifest("HyperNode", "h", spec={"tier": 2, "tierName": "row", "members": members})


def test_hypernode():
    read = only(
        HyperNodeInfo,
        hypernode(
            {"type": "Node", "selector": {"exactMatch": {"name": "n"}}},
            {"type": "HyperNode", "selector": {"exactMatch": {"name": "rack"}}},
            {"type": "Node", "selector": {"regexMatch": {"pattern": r"^n[[:digit:]]+\z"}}},
            {"type": "Node", "selector": {"labelMatch": {"matchLabels": {"a": "b"}}}},
            {"type": "Node", "selector": {"labelMatch": {}}},
        ),
    )
    assert read == HyperNodeInfo(
        "h",
        tier=2,
        tier_name="row",
        nodes=["n"],
        children=["rack"],
        patterns=[r"^n[0-9]+\Z"],
        selectors=[Selector({"a": "b"})],
    )


@pytest.mark.parametrize(
    ("item", "word"),
    [
        (manifest("PodDisruptionBudget", "x"), "status needs a live cluster"),
        (manifest("ResourceQuota", "x", spec={"hard": {"cpu": 1}}), "status needs a live cluster"),
        (manifest("Queue", "x", spec={"capability": {"cores.deviceclass/gpu": 1}}), "DRA"),
        (manifest("Queue", "x", spec={"guarantee": {"cpu": 1}}), "guarantee.resource"),
        (manifest("PodGroup", "x", spec={"minMembers": 2}), "did you mean 'minMember'"),
        (manifest("Node", "x"), "room for nothing"),
    ],
)
def test_warnings(item, word):
    (warning,) = from_objects([item]).warnings
    assert word in warning
    assert warning.endswith("x")


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ({"metadata": {"name": "x"}}, "kind: is missing"),
        ({"kind": "Node"}, "metadata.name: is missing"),
        (manifest("podgroup", "x"), "did you mean 'PodGroup'"),
        ({"actions": "allocate", "tiers": []}, "a scheduler configuration"),
        (manifest("Node.", "x"), "not a word"),
        (manifest("Pod", "x", {"namespace": "lab "}), "metadata.namespace: 'lab ' may hold only"),
        ("text", "expected a Kubernetes object"),
        (manifest("PodGroup", "x", spec={"minMember": -1}), "spec.minMember: must be from 0"),
        (node(capacity={"volcano.sh/gpu-number": "1G"}), "more than the limit"),
        (hypernode({"selector": {"regexMatch": {"pattern": "(a+)+$"}}}), "pattern: .* too long"),
    ],
)
def test_errors(item, message):
    with pytest.raises(InputError, match=message):
        from_objects([item])
    assert gc.isenabled()


def test_other_kinds_are_counted_even_where_they_share_a_word():
    others = [manifest("Service", "a"), manifest("Service", "b"), manifest("ConfigMap", "c")]
    dump = from_objects([*others, manifest("Node", "n", apiVersion="longhorn.io/v1")])
    assert dump.skipped == {"ConfigMap": 1, "Node.longhorn.io": 1, "Service": 2}
    assert (dump.objects, dump.config) == ((), None)


def test_the_items_of_an_api_list_take_its_kind():
    item = {key: value for key, value in pod().items() if key not in ("kind", "apiVersion")}
    dump = from_objects({"kind": "List", "items": [{"kind": "PodList", "items": [item]}]})
    assert list(by_name(TaskInfo, dump)) == ["p"]
    assert pickle.loads(pickle.dumps(dump)) == dump


@pytest.mark.parametrize(
    "moment",
    [
        "1970-01-02T00:00:00Z",
        "1970-01-02t00:00:00.000000000z",
        "1970-01-02T02:00:00+02:00",
        "1970-01-02 00:00:00",
        "1970-01-02",
        datetime(1970, 1, 2, tzinfo=UTC),
    ],
)
def test_times(moment):
    assert parse_time(moment) == 86400
