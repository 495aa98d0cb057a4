"""Reading from a real API server on loopback."""

import json
import os
import shutil
from contextlib import ExitStack

import pytest

from batchsched.formats import live
from tests.examples.control_plane import VOLCANO, ControlPlane, eventually, free_ports

LISTS = ("/api/v1/nodes", "/api/v1/pods", "/api/v1/namespaces", "/api/v1/configmaps")
LISTS += ("/apis/scheduling.k8s.io/v1/priorityclasses", f"{VOLCANO}/queues", f"{VOLCANO}/podgroups")


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    if missing := [name for name in ("kube-apiserver", "etcd") if not shutil.which(name)]:
        pytest.skip(f"{' and '.join(missing)} not on PATH; see examples/README.md")
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            patch.delenv(name)
        plane = ControlPlane(
            tmp_path_factory.mktemp("control-plane"), stack, "--authorization-mode=RBAC"
        )
        for name in ("n1", "n2", "n3"):
            status = {"allocatable": {"cpu": "8", "pods": "110"}}
            plane.call("post", "/api/v1/nodes", {"metadata": {"name": name}, "status": status})
        group = {"apiVersion": VOLCANO.removeprefix("/apis/"), "kind": "PodGroup"}
        group |= {"metadata": {"name": "train"}, "spec": {"minMember": 5}}
        plane.call("post", f"{VOLCANO}/namespaces/default/podgroups", group)
        for i in range(5):
            metadata = {
                "name": f"train-{i}",
                "annotations": {"scheduling.k8s.io/group-name": "train"},
            }
            container = {"name": "main", "image": "app", "resources": {"limits": {"cpu": "5"}}}
            spec = {"schedulerName": "volcano", "containers": [container]}
            plane.call(
                "post", "/api/v1/namespaces/default/pods", {"metadata": metadata, "spec": spec}
            )
        yield plane


def edited_kubeconfig(plane, name, **user):
    content = json.loads(plane.kubeconfig(plane.port).read_text())
    content["users"][0]["user"] |= user
    (plane.folder / name).write_text(json.dumps(content))
    return plane.folder / name


@pytest.mark.parametrize("command", ["schedule", "explain train", "queues", "nodes", "scale"])
def test_a_live_read_gives_the_answers_of_its_dump(plane, run, tmp_path, monkeypatch, command):
    monkeypatch.setattr(live, "PAGE", 2)
    dump = tmp_path / "dump.json"
    dump.write_text("\n".join(map(plane.text, LISTS)))
    verb, *name = command.split()

    from_file = run(f"{verb} -o json", dump, *name).json
    from_server = run(f"{verb} -o json --kubeconfig", plane.kubeconfig(plane.port), *name).json

    assert "default/train" in json.dumps(from_server) or verb in ("queues", "nodes")
    assert from_server | {"skipped": {}} == from_file | {"skipped": {}}


def test_a_missing_permission_is_named(plane, run):
    rbac, config = (
        "/apis/rbac.authorization.k8s.io/v1",
        edited_kubeconfig(plane, "guest", token=plane.guest),
    )
    refused = run("nodes --kubeconfig", config)
    assert (refused.status, "no permission to list nodes" in refused.err) == (2, True), refused.err

    rules = [{"apiGroups": [""], "resources": ["pods", "nodes"], "verbs": ["list"]}]
    plane.call("post", f"{rbac}/clusterroles", {"metadata": {"name": "few"}, "rules": rules})
    binding = {"metadata": {"name": "few"}, "roleRef": {"kind": "ClusterRole", "name": "few"}}
    binding["subjects"] = [{"kind": "User", "name": "guest"}]
    plane.call("post", f"{rbac}/clusterrolebindings", binding)

    answer = eventually(lambda: (ran := run("nodes -o json --kubeconfig", config)).out and ran.json)
    assert len(answer["nodes"]) == 3
    assert any("list queues.scheduling.volcano.sh" in warning for warning in answer["warnings"])


def test_a_cluster_that_cannot_be_read_says_why(plane, run):
    good, closed = plane.kubeconfig(plane.port), plane.kubeconfig(*free_ports(1))
    failures = {
        "does not accept": [edited_kubeconfig(plane, "wrong", token="wrong")],
        "cannot be reached": [closed],
        "no such kubeconfig": [plane.folder / "absent"],
        "elsewhere": [good, "--context", "elsewhere"],
    }
    for words, arguments in failures.items():
        status, _, err = run("nodes --kubeconfig", *arguments)
        assert (status, words in err) == (2, True), err


def test_missing_crds_are_named(plane, run):
    """Last, since it takes them from the server."""
    for plural in ("queues", "podgroups"):
        crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        plane.call("delete", f"{crds}/{plural}.scheduling.volcano.sh")
    eventually(lambda: "volcano" not in plane.text("/apis"))

    assert "Is Volcano installed?" in run("nodes --kubeconfig", plane.kubeconfig(plane.port)).err
