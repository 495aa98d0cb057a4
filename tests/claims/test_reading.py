"""Devices and volumes from Kubernetes objects, in a dump and from a watch."""

import copy
import json
import random
import subprocess
import sys

import pytest

import batchsched as bs
from batchsched.formats import Translator, from_objects, read
from tests.claims.random_clusters import DRA, STORAGE, RandomCluster
from tests.claims.scenes import devices_of, places, run


def made(version, kind, name, **body):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **body}


def node(name):
    return made("v1", "Node", name, status={"allocatable": {"cpu": "8"}})


def pod(name, **spec):
    containers = [{"name": "main", "resources": {"requests": {"cpu": "1"}}}]
    return made(
        "v1", "Pod", name, spec={"schedulerName": "volcano", "containers": containers, **spec}
    )


def claiming(name, claim=None, **spec):
    source = {"resourceClaimName": claim} if claim else {"resourceClaimTemplateName": "want"}
    return pod(name, resourceClaims=[{"name": "gpu", **source}], **spec)


def mounting(name, claim="data", **spec):
    return pod(name, volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": claim}}], **spec)


def published(node, *models, **fields):
    devices = [
        {"name": f"d{i}", "attributes": {"model": {"string": model}} if model else {}, **fields}
        for i, model in enumerate(models)
    ]
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": "gpu.io", "nodeName": node, "pool": pool, "devices": devices}
    return made(DRA, "ResourceSlice", node, spec=spec)


def asking(*expressions, **fields):
    selectors = [{"cel": {"expression": text}} for text in expressions]
    request = {"deviceClassName": "gpu", "selectors": selectors, **fields}
    return {"devices": {"requests": [{"name": "r", "exactly": request}]}}


def template(*expressions, **fields):
    return made(DRA, "ResourceClaimTemplate", "want", spec={"spec": asking(*expressions, **fields)})


def allocated(name, node, device):
    result = {"request": "r", "driver": "gpu.io", "pool": node, "device": device}
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    allocation = {"devices": {"results": [result]}, "nodeSelector": {"nodeSelectorTerms": [term]}}
    return made(DRA, "ResourceClaim", name, spec=asking(), status={"allocation": allocation})


GPU = made(DRA, "DeviceClass", "gpu")
MODEL = "device.attributes['gpu.io'].model"
BASE = [node("n"), GPU, published("n", "l4", "a100", "h100")]


def schedule(*objects, config=None):
    dump = from_objects(objects)
    return dump, *run(*dump.objects, config=config)


@pytest.mark.parametrize(
    ("expression", "device"),
    [
        (f"{MODEL} == 'a100'", "d1"),
        (f"device.driver == 'gpu.io' &&\n  {MODEL}.startsWith('h')\n", "d2"),
        ("device.attributes['gpu.io']['mod' + 'el'] == 'h100'", "d2"),
        ("cel.bind(a, device.attributes['gpu.io'], a.model == 'a100')", "d1"),
        ("device.attributes.exists(d, device.attributes[d].model == 'h100')", "d2"),
        (
            f"'other' in device.attributes && device.attributes['other'].x || {MODEL} == 'h100'",
            "d2",
        ),
        (f"quantity('1Ki').sub(24).asInteger() == 1000 && {MODEL} != 'l4'", "d1"),
    ],
)
def test_a_selector_picks_its_device(expression, device):
    dump, _, result = schedule(*BASE, template(expression), claiming("p"))

    assert devices_of(result) == {"default/p": [f"gpu.io/n/{device}"]}
    assert dump.warnings == ()


@pytest.mark.parametrize(
    ("objects", "warning", "is_placed"),
    [
        ([claiming("p")], "no ResourceSlice or DeviceClass", True),
        ([*BASE[1:], claiming("p")], "ResourceClaimTemplate default/want is not in", False),
        ([*BASE[1:], claiming("p", "c")], "ResourceClaim default/c is not in", False),
        ([BASE[2], template(), claiming("p")], "DeviceClass gpu is not in", False),
        ([GPU, template(), claiming("p")], "No ResourceSlice", False),
        ([*BASE[1:], template("frobnicate(device)"), claiming("p")], "frobnicate", True),
        ([GPU, published("n", ""), template(f"{MODEL} != ''"), claiming("p")], "fails on", False),
        (
            [GPU, published("n", "", taints=[{"key": "k"}]), template(), claiming("p")],
            "Taints",
            True,
        ),
        ([mounting("p")], "no PersistentVolumeClaim", True),
        ([mounting("p", nodeName="n")], "no PersistentVolumeClaim", False),
        (
            [made(STORAGE, "StorageClass", "s", provisioner="x"), mounting("p")],
            "data is not",
            False,
        ),
        (
            [made("v1", "PersistentVolumeClaim", "data", spec={"volumeName": "v"}), mounting("p")],
            "no PersistentVolume:",
            True,
        ),
    ],
)
def test_what_is_missing_or_not_modelled_is_a_warning(objects, warning, is_placed):
    dump, _, result = schedule(node("n"), *objects)

    assert [line for line in dump.warnings if warning in line]
    assert bool(result.binds) == is_placed


def test_without_the_extra_a_selector_is_a_warning(tmp_path):
    path = tmp_path / "dump.json"
    path.write_text(json.dumps([*BASE, template(f"{MODEL} == 'none'"), claiming("p")]))
    script = f"""
import sys
sys.modules["cel_expr_python"] = None
from batchsched import Cluster, Scheduler, formats
dump = formats.read({str(path)!r})
print(len(Scheduler(Cluster(dump.objects)).run_cycle().binds), *dump.warnings)
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout

    assert output.startswith("1 CEL selectors need the extra 'dra'")
    assert "Pod default/p" in output


@pytest.mark.parametrize(
    ("manifest", "complaint"),
    [
        (template(allocationMode="all"), "exactly.allocationMode: unknown value 'all'"),
        (template(deviceClassName=None), "exactly.deviceClassName: is missing"),
        (published("n", "", capacity={"memory": {"value": "8GB"}}), "memory.value: '8GB' has"),
        (pod("p", resourceClaims=[{"name": "gpu"}]), r"resourceClaims\[0\].resourceClaimName"),
        (made("v1", "PersistentVolumeClaim", "c", spec={"accessModes": ["RWO"]}), "accessModes"),
    ],
)
def test_a_malformed_object_names_its_field(manifest, complaint):
    with pytest.raises(bs.InputError, match=f"{manifest['kind']} .*{complaint}"):
        from_objects([manifest])


def test_an_allocation_holds_even_if_its_device_is_no_longer_published():
    objects = [node("a"), *BASE, allocated("mine", "n", "gone"), claiming("p", "mine")]

    assert devices_of(schedule(*objects)[2]) == {"default/p": ["gpu.io/n/gone"]}


def test_a_quota_counts_a_shared_claim_once_and_can_be_switched_off():
    queue = made("scheduling.volcano.sh/v1beta1", "Queue", "default")
    queue["spec"] = {"capability": {"deviceclass/gpu": 2}}
    common = made(DRA, "ResourceClaim", "common", spec=asking())
    pods = [claiming("a", "common"), claiming("b", "common"), claiming("c"), claiming("d")]

    def placed(enabled):
        arguments = {"capacity.DynamicResourceAllocationEnable": enabled}
        tier = ["predicates", {"name": "capacity", "arguments": arguments}]
        config = bs.Config(tiers=[tier])
        return len(schedule(*BASE, queue, common, template(), *pods, config=config)[2].binds)

    assert (placed(True), placed(False)) == (3, 4)


def test_objects_beside_a_dump_use_its_devices_and_can_add_to_them(tmp_path):
    base = from_objects([node("m"), *BASE])
    path = tmp_path / "more.json"
    path.write_text(
        json.dumps([published("m", "b200"), template(f"{MODEL} == 'b200'"), claiming("p")])
    )

    more = read(path, beside=base)

    assert [info.name for info in more.objects if isinstance(info, bs.NodeInfo)] == ["m"]
    assert places(run(*base.objects, *more.objects)[1]) == {"default/p": "m"}


def test_a_watch_frees_a_device_only_when_its_claim_lets_go():
    cluster = bs.Cluster()
    scheduler, translator = bs.Scheduler(cluster), Translator(cluster)
    holder, claim = claiming("holder", "c", nodeName="n"), allocated("c", "n", "d0")
    for manifest in (claiming("p"), holder, template(), claim, published("n", ""), GPU, node("n")):
        translator.apply(manifest)
    assert scheduler.run_cycle(now=0).binds == ()

    translator.remove(holder)
    assert scheduler.run_cycle(now=1).binds == ()
    translator.apply(claim | {"status": {}})

    assert devices_of(scheduler.run_cycle(now=2)) == {"default/p": ["gpu.io/n/d0"]}


@pytest.mark.parametrize("seed", range(12))
def test_a_watch_ends_as_a_dump_does_whatever_the_order_of_events(seed):
    rng = random.Random(seed)
    earlier, final = (RandomCluster("c", rng).objects for _ in range(2))
    queue = made("scheduling.volcano.sh/v1beta1", "Queue", "q")
    final.append(queue | {"spec": {"capability": {"deviceclass/c-any": 3}}})
    cluster = bs.Cluster()
    translator = Translator(cluster, scheduler_name="default-scheduler")

    def key(manifest):
        return manifest["kind"], manifest["metadata"]["name"]

    events = [(translator.apply, manifest) for manifest in final]
    events += [(translator.remove, old) for old in earlier if key(old) not in map(key, final)]
    for manifest in rng.sample(earlier, len(earlier)):
        translator.apply(copy.deepcopy(manifest))
    for call, manifest in rng.sample(events, len(events)):
        call(copy.deepcopy(manifest))

    def described(objects):
        return {info.name: info for info in objects if isinstance(info, bs.NodeInfo | bs.TaskInfo)}

    assert described(cluster.objects()) == described(
        from_objects(final, "default-scheduler").objects
    )
