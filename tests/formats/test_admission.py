"""LimitRanges and RuntimeClasses, and other things that happen when an object is created."""

import io
import json
import re
from pathlib import Path

import pytest

from batchsched import Cluster, Config, Scheduler
from batchsched.formats import from_objects, read
from batchsched.formats.kinds import API_GROUPS
from batchsched.model import JobInfo, NodeAffinity, Resource, Selector, TaskInfo, Toleration
from tests.formats.manifests import container, manifest, node, only, pod, task, template
from tests.formats.test_workloads import plain

SANDBOX = manifest(
    "RuntimeClass",
    "sandbox",
    overhead={"podFixed": {"cpu": "250m"}},
    scheduling={"nodeSelector": {"pool": "a"}, "tolerations": [{"operator": "Exists"}]},
)


def limit_range(scope="Container", namespace="default", **limit):
    spec = {"limits": [{"type": scope, **limit}]}
    return manifest("LimitRange", "l", {"namespace": namespace}, spec=spec)


def workload(requests=None, limits=None, **spec):
    return plain("Job", template=template(requests, limits, schedulerName="volcano", **spec))


@pytest.mark.parametrize(
    ("limit", "stated", "cpus"),
    [
        ({"defaultRequest": {"cpu": 2}, "default": {"cpu": 3}}, {}, 2),
        ({"default": {"cpu": 3}, "min": {"cpu": 1}}, {}, 3),
        ({"max": {"cpu": 4}}, {}, 4),
        ({"min": {"cpu": 1}}, {}, 1),
        ({"defaultRequest": {"cpu": 2}}, {"limits": {"cpu": 5}}, 5),
        ({"defaultRequest": {"cpu": 2}, "namespace": "other"}, {}, 0),
    ],
)
def test_a_limit_range_fills_in_requests(limit, stated, cpus):
    made = only(TaskInfo, limit_range(**limit), workload(**stated))
    assert (made.requests["cpu"], made.gates) == (cpus, ())


def test_a_runtime_class_adds_overhead_selector_and_tolerations():
    made = only(TaskInfo, SANDBOX, workload({"cpu": 1}, runtimeClassName="sandbox"))
    assert made.requests == Resource(cpu=1.25)
    assert made.constraints == (NodeAffinity(Selector({"pool": "a"})), Toleration(None, None))


@pytest.mark.parametrize(
    ("rule", "pods", "words"),
    [
        (limit_range(max={"cpu": 2}), workload(None, {"cpu": 3}), "at most 2 cpu"),
        (limit_range(min={"cpu": 2}), workload({"cpu": 1}), "at least 2 cpu"),
        (limit_range(default={"cpu": 2}), workload({"cpu": 3}), "exceeds the limit of 2 cpu"),
        (limit_range("Pod", max={"cpu": 2}), workload({"cpu": 1}), "for a pod"),
        (limit_range(maxLimitRequestRatio={"cpu": 1.5}), workload({"cpu": 1}, {"cpu": 2}), "1.5"),
        (SANDBOX, workload(runtimeClassName="sandbox", nodeSelector={"pool": "b"}), "conflicts"),
    ],
)
def test_a_pod_that_would_be_refused_waits_with_that_reason(rule, pods, words):
    dump = from_objects([rule, pods])
    assert words in dump.warnings[0]
    assert words in dump.objects[-1].gates[0]


def test_pods_in_the_input_have_been_admitted_already():
    assert only(TaskInfo, limit_range(min={"cpu": 2}), pod()).requests == Resource(cpu=1)


def test_they_apply_to_what_is_read_beside_a_dump():
    cluster = from_objects([limit_range(default={"cpu": 2}), SANDBOX])
    addition = io.StringIO(json.dumps(workload(runtimeClassName="sandbox")))
    assert read(addition, beside=cluster).objects[-1].requests == Resource(cpu=2.25)


def test_only_a_new_group_takes_its_namespaces_queue_and_none_its_owners():
    queued = {"annotations": {"scheduling.volcano.sh/queue-name": "q"}}
    namespace = manifest("Namespace", "default", queued)
    assert only(JobInfo, namespace, manifest("PodGroup", "g")).queue == "q"
    assert only(JobInfo, namespace, manifest("PodGroup", "g", {"uid": "u"})).queue == "default"
    assert only(JobInfo, plain("Deployment", queued)).queue == "default"


def test_a_pods_own_limit_of_huge_pages_is_its_request():
    inside = container(None, {"cpu": 1, "hugepages-2Mi": "2Mi"})
    made = task(resources={"limits": {"cpu": 4, "hugepages-2Mi": "8Mi"}}, containers=[inside])
    assert made.requests == Resource({"cpu": 1, "hugepages-2Mi": "8Mi"})


@pytest.mark.parametrize(("cores", "binds"), [(100, 1), (101, 0)])
def test_more_than_a_whole_card_fits_none(cores, binds):
    register = {"annotations": {"volcano.sh/node-vgpu-register": "a,9,900,NVIDIA,true,:"}}
    amounts = {"volcano.sh/vgpu-number": 1, "volcano.sh/vgpu-cores": cores}
    objects = [node("n", register, allocatable=amounts), pod(containers=[container(None, amounts)])]
    scheduler = Scheduler(Cluster(from_objects(objects).objects), Config.preset("gpu-packing"))
    assert len(scheduler.run_cycle(now=0).binds) == binds


def test_the_manuals_command_fetches_every_kind_that_is_read():
    page = (Path(__file__).parents[2] / "docs" / "input.md").read_text("utf-8")
    listed = re.search(r'wanted="(.*?)"', page, re.DOTALL)[1].split()
    for kind, groups in API_GROUPS.items():
        plural = re.sub("ys$", "ies", re.sub("sss$", "sses", f"{kind.lower()}s"))
        for group in set(groups) - {"extensions"}:  # no server has had that since 1.16
            assert f"{plural}.{group}".rstrip(".") in listed
