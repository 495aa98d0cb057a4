import json

import pytest

from batchsched.errors import InputError
from batchsched.formats import from_objects
from batchsched.model import (
    CardRequest,
    CardShare,
    HostPort,
    JobInfo,
    JobPhase,
    Resource,
    Selector,
    Spread,
    TaintEffect,
    TaskAffinity,
    TaskAntiAffinity,
    TaskInfo,
    TaskPhase,
    Toleration,
    Topology,
)
from tests.formats.manifests import (
    GPU,
    PREFERRED,
    REQUIRED,
    by_name,
    container,
    manifest,
    node,
    only,
    owned_by,
    pod,
    priority_class,
    task,
)


def cpu(amount, **rest):
    return container({"cpu": amount}, **rest)


@pytest.mark.parametrize(
    ("spec", "wanted"),
    [
        ({"containers": [cpu("1"), cpu("500m")]}, {"cpu": 1.5}),
        ({"containers": [container({"cpu": 1}, {"cpu": 4, GPU: 2})]}, {"cpu": 1, GPU: 2}),
        ({"initContainers": [cpu(3), cpu(2)]}, {"cpu": 3}),
        ({"initContainers": [cpu(2, restartPolicy="Always"), cpu(4)]}, {"cpu": 6}),
        ({"initContainers": [cpu(4), cpu(2, restartPolicy="Always")]}, {"cpu": 4}),
        ({"overhead": {"cpu": "250m"}, "initContainers": [cpu(2)]}, {"cpu": 2.25}),
        ({"resources": {"requests": {"cpu": 5, GPU: 1}}}, {"cpu": 5}),
        ({"resources": {"limits": {"cpu": 5, "memory": "1Gi"}}}, {"cpu": 1, "memory": "1Gi"}),
        ({"containers": [container({"memory": "1181116006400m"})]}, {"memory": 1181116007}),
        ({"containers": [container({"pods": 1, "count/x": 1, GPU: 0, "cpu": None})]}, {}),
    ],
)
def test_requests(spec, wanted):
    assert task(**spec).requests.units == Resource(wanted).units


@pytest.mark.parametrize(("reason", "wanted"), [("Deferred", 4), ("Infeasible", 3)])
def test_a_resize_holds_the_larger_size_unless_it_cannot_happen(reason, wanted):
    report = {
        "name": "main",
        "resources": {"requests": {"cpu": 2}},
        "allocatedResources": {"cpu": 3},
    }
    conditions = [{"type": "PodResizePending", "reason": reason}]
    status = {"containerStatuses": [report], "conditions": conditions}
    assert task(containers=[cpu(4)], status=status).requests["cpu"] == wanted


def test_nominal_is_set_only_where_containers_change_it():
    assert task(containers=[cpu(1)]).nominal is None
    assert task(containers=[cpu(0)]).nominal is None
    assert task(containers=[cpu(1), container()]).nominal == Resource(cpu=1.1, memory="400Mi")


@pytest.mark.parametrize(
    ("phase", "deleted", "wanted"),
    [
        (None, None, TaskPhase.ACTIVE),
        ("Running", "2026-01-01T00:00:00Z", TaskPhase.TERMINATING),
        ("Succeeded", "2026-01-01T00:00:00Z", TaskPhase.SUCCEEDED),
        ("Failed", None, TaskPhase.FAILED),
        ("Lost", None, TaskPhase.UNKNOWN),
    ],
)
def test_phases(phase, deleted, wanted):
    assert task(metadata={"deletionTimestamp": deleted}, status={"phase": phase}).phase is wanted


def test_priority_comes_from_the_annotation_then_the_spec_then_the_class():
    def annotated(value):
        return {"annotations": {"volcano.sh/task-priority": value}}

    dump = from_objects(
        [
            pod("marked", annotated("7"), priority=5),
            pod("too-large", annotated("9999999999"), priority=5),
            pod("classed", priorityClassName="calm"),
            pod("bare"),
            pod("system", priorityClassName="system-node-critical"),
            priority_class("calm", 30, preemptionPolicy="Never"),
            priority_class("usual", 10, globalDefault=True),
        ]
    )
    tasks = by_name(TaskInfo, dump)
    assert [it.priority for it in tasks.values()] == [7, 5, 30, 10, 2_000_001_000]
    assert [name for name, it in tasks.items() if not it.may_preempt] == ["classed"]
    assert [name for name, it in tasks.items() if it.critical] == ["system"]


def test_annotations_win_over_labels_but_for_the_cooldown():
    keys = ("volcano.sh/task-spec", "volcano.sh/preemptable", "volcano.sh/cooldown-time")
    labels = dict(zip(keys, ("ps", "true", "1m30s"), strict=True))
    annotations = dict(zip(keys, ("worker", "maybe", "1h"), strict=True))
    read = task(metadata={"labels": labels, "annotations": annotations})
    assert (read.role, read.preemptable, read.cooldown) == ("worker", False, 90)


def test_a_cooldown_runs_from_the_scheduled_condition():
    metadata = {"labels": {"volcano.sh/cooldown-time": "10m"}}
    scheduled = {
        "type": "PodScheduled",
        "status": "True",
        "lastTransitionTime": "1970-01-01T00:01:00Z",
    }
    read = task(
        metadata=metadata, nodeName="n", status={"phase": "Running", "conditions": [scheduled]}
    )
    assert (read.started, read.cooldown) == (60, 600)
    assert task(metadata=metadata, nodeName="n", status={"phase": "Running"}).cooldown == 0


def test_gates_nomination_images_and_limits():
    read = task(
        schedulingGates=[{"name": "quota"}],
        containers=[container(None, {"cpu": 2}, image="host:5000/app"), container(image="b:1")],
        volumes=[{"image": {"reference": "weights"}}],
        status={"nominatedNodeName": "n"},
    )
    assert (read.gates, read.nominated_node, read.limits) == (("quota",), "n", Resource(cpu=2))
    assert read.images == ("host:5000/app:latest", "b:1", "weights:latest")


def test_another_schedulers_pod_has_no_job():
    objects = [pod("theirs", schedulerName=None, nodeName="n")]
    (theirs,) = from_objects(objects).objects
    assert (theirs.managed, theirs.job, theirs.node) == (False, None, "n")
    assert by_name(TaskInfo, from_objects(objects, "default-scheduler"))["theirs"].managed


def test_node_affinity():
    def term(key, operator, *values):
        return {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}

    def accepted(rule):
        nodes = {"a": {"zone": "east"}, "b": {"cores": "64"}, "c": {"metadata.name": "c"}}
        options = [rule.selector, *rule.alternatives]
        return [name for name, labels in nodes.items() if any(it.matches(labels) for it in options)]

    named = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["c"]}]}
    affinity = {
        REQUIRED: {"nodeSelectorTerms": [{}, term("cores", "Gt", 32), named]},
        PREFERRED: [
            {"weight": 5, "preference": term("zone", "NotIn", "east")},
            {"weight": 6, "preference": {}},
            {"weight": 7, "preference": term("cores", "Gt", "many")},
        ],
    }
    rules = task(nodeSelector={"zone": "east"}, affinity={"nodeAffinity": affinity}).constraints
    assert [(accepted(rule), rule.weight) for rule in rules] == [
        (["a"], None),
        (["b", "c"], None),
        (["b", "c"], 5),
        ([], 6),
        ([], 7),
    ]


def test_tolerations_and_ports():
    read = task(
        hostNetwork=True,
        tolerations=[{"operator": "Exists"}, {"key": "a", "effect": "NoExecute"}],
        initContainers=[
            container(ports=[{"hostPort": 1}]),
            container(ports=[{"hostPort": 2, "hostIP": "0.0.0.0"}], restartPolicy="Always"),
        ],
        containers=[container(ports=[{"containerPort": 3, "protocol": "UDP", "hostIP": "::1"}])],
    )
    assert read.constraints == (
        Toleration(),
        Toleration("a", "", effect=TaintEffect.NO_EXECUTE),
        HostPort(2),
        HostPort(3, protocol="UDP", address="::1"),
    )


def test_pod_terms_and_spread():
    term = {"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": "zone"}
    everywhere = {"weight": 9, "podAffinityTerm": term | {"namespaceSelector": {}}}
    affinity = {"podAffinity": {REQUIRED: [term]}, "podAntiAffinity": {PREFERRED: [everywhere]}}
    spread = term | {
        "maxSkew": 2,
        "whenUnsatisfiable": "ScheduleAnyway",
        "nodeTaintsPolicy": "Honor",
    }
    db = Selector({"app": "db"})
    assert task(affinity=affinity, topologySpreadConstraints=[spread]).constraints == (
        TaskAffinity(db, topology_key="zone"),
        TaskAntiAffinity(db, topology_key="zone", weight=9, namespace_selector=Selector()),
        Spread(db, topology_key="zone", max_skew=2, required=False, honor_taints=True),
    )


def test_match_label_keys_take_each_pods_own_value():
    rule = {"topologyKey": "zone", "labelSelector": {}, "matchLabelKeys": ["rev", "absent"]}
    pods = [pod(rev, {"labels": {"rev": rev}}, topologySpreadConstraints=[rule]) for rev in "ab"]
    tasks = by_name(TaskInfo, from_objects(pods))
    assert [it.constraints[0].selector.matches({"rev": "a"}) for it in tasks.values()] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("limits", "wanted"),
    [
        ({"gpu-memory": 1024}, CardRequest(memory=1024)),
        ({"gpu-number": 2}, CardRequest(count=2)),
        ({"vgpu-memory": 3000, "vgpu-cores": 30}, CardRequest(memory=3000, cores=30)),
        ({"vgpu-number": 2, "vgpu-memory-percentage": 50}, CardRequest(count=2, fraction=0.5)),
    ],
)
def test_card_requests(limits, wanted):
    limits = {f"volcano.sh/{name}": amount for name, amount in limits.items()}
    read = task(containers=[container(None, limits)])
    limits.pop("volcano.sh/vgpu-memory-percentage", None)  # it is no resource of a node
    assert (read.card_requests, read.requests) == ((wanted,), Resource(limits))


def test_vgpu_memory_and_cores_are_charged_for_each_card():
    """volcano#4168"""

    def vgpus(number, memory, cores):
        amounts = {"number": number, "memory": memory, "cores": cores}
        return {f"volcano.sh/vgpu-{name}": amount for name, amount in amounts.items()}

    containers = [container(None, vgpus(4, 6000, 10)), container(None, vgpus(1, 500, 150))]
    assert task(containers=containers).requests == Resource(vgpus(5, 24500, 140))


def test_held_cards():
    def held(limit, key, value):
        annotated = {"annotations": {f"volcano.sh/{key}": value}}
        placed = pod("p", annotated, nodeName="n", containers=[container(None, limit)])
        host = node(capacity={"volcano.sh/gpu-number": 2, "volcano.sh/gpu-memory": 32000})
        return only(TaskInfo, placed, host).cards

    assert held({"volcano.sh/gpu-memory": 500}, "gpu-index", "1") == (CardShare("1", memory=500),)
    assert held({"volcano.sh/gpu-number": 1}, "gpu-index", "0") == (CardShare("0", memory=16000),)
    assert held({"volcano.sh/vgpu-number": 1}, "vgpu-ids-new", "a,NVIDIA,9,5:;b,NVIDIA,8,0:;") == (
        CardShare("a", memory=9, cores=5),
        CardShare("b", memory=8),
    )
    mig_slice = held({"volcano.sh/vgpu-number": 1}, "vgpu-ids-new", "a[group3-0],NVIDIA,9,0:")
    assert mig_slice == (CardShare("a", memory=9),)


def test_replicas_without_a_group_share_their_owners():
    annotations = {
        "scheduling.volcano.sh/queue-name": "web",
        "volcano.sh/network-topology-mode": "soft",
    }
    metadata = owned_by("ReplicaSet", "rs") | {"annotations": annotations}
    marks = {"scheduling.volcano.sh/group-min-member": "2", "volcano.sh/preemptable": "false"}
    job = only(
        JobInfo,
        pod("a", metadata, priorityClassName="high"),
        pod("b", metadata, priorityClassName="high", nodeName="n"),
        manifest("ReplicaSet", "rs", {"annotations": marks}),
        priority_class("high", 9),
    )
    assert (job.name, job.queue, job.priority) == ("default/podgroup-u1", "web", 9)
    assert (job.min_available, job.min_resources) == (2, Resource(cpu=2))
    assert (job.phase, job.preemptable) == (JobPhase.RUNNING, False)
    assert job.topology == Topology(required=False)


def test_a_group_that_the_controller_has_made_is_used():
    group = manifest("PodGroup", "podgroup-u1", spec={"minMember": 5})
    assert only(JobInfo, pod("a", {"uid": "u1"}), group).min_available == 5


def test_equal_parts_of_different_pods_are_one_object():
    def member(name, amount):
        metadata = {"labels": {"app": "x"}, "annotations": {"scheduling.k8s.io/group-name": name}}
        return pod(name, metadata, containers=[cpu(amount, image="i")], nodeSelector={"a": "b"})

    first, second = from_objects(
        json.loads(json.dumps([member("a", 1), member("b", "1000m")]))
    ).objects
    for field in ("requests", "constraints", "labels", "annotations", "images", "namespace"):
        assert getattr(first, field) is getattr(second, field), field


@pytest.mark.parametrize(
    ("parts", "word"),
    [
        ({"volumes": [{"awsElasticBlockStore": {"volumeID": "v"}}]}, "without a CSI driver"),
        ({"metadata": {"annotations": {"volcano.sh/numa-topology-policy": "restricted"}}}, "NUMA"),
        ({"metadata": owned_by("StatefulSet", "db")}, "spreading"),
        ({"containers": [container({"huawei.com/Ascend910": 1})]}, "Ascend"),
        ({"containers": [container({"gpu": 1})]}, "'gpu' has no domain"),
        ({"containers": [{"resources": {"request": {"cpu": 1}}}]}, "did you mean 'requests'"),
        ({"containers": [{"resource": {"limits": {"cpu": 1}}}]}, "did you mean 'resources'"),
        ({"nodeselector": {"a": "b"}}, "did you mean 'nodeSelector'"),
        ({"schedulingGates": [{"name": "scheduling.volcano.sh/queue-allocation-gate"}]}, "gate"),
    ],
)
def test_what_cannot_be_judged_is_a_warning_about_each_waiting_pod(parts, word):
    pods = [pod("a", **parts), pod("b", **parts), pod("placed", nodeName="n", **parts)]
    (warning,) = from_objects(pods).warnings
    assert word in warning
    assert warning.endswith(": Pod default/a, Pod default/b")


@pytest.mark.parametrize(
    ("parts", "field", "words"),
    [
        ({"containers": [cpu("-1")]}, "spec.containers[0].resources.requests.cpu", "negative"),
        ({"overhead": {"memory": "16GB"}}, "spec.overhead.memory", "write '16Gi'"),
        ({"overhead": {GPU: 0.5}}, f"spec.overhead.{GPU}", "not a whole number"),
        ({"containers": {"name": "main"}}, "spec.containers", "expected a list"),
        ({"tolerations": [{"effect": "NoSchedul"}]}, "spec.tolerations[0].effect", "'NoSchedule'"),
        ({"priority": 1.5}, "spec.priority", "whole number"),
        ({"nodeName": "n\x1b[2J"}, "spec.nodeName", "control character"),
        ({"metadata": {"creationTimestamp": "01/02/2026"}}, "metadata.creationTimestamp", "time"),
    ],
)
def test_errors_name_the_object_and_the_field(parts, field, words):
    with pytest.raises(InputError) as caught:
        task(**parts)
    assert (caught.value.subject, caught.value.field) == ("Pod default/p", field)
    assert words in caught.value.problem
    assert str(caught.value).isprintable()
