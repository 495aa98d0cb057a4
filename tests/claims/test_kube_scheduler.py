"""A real kube-scheduler and batchsched agree on which pods fit which nodes.

The scheduler passes the nodes that its filters accept to an extender. Ours notes them and turns
them all away, so nothing is bound and every pod is judged on the same cluster.
`BATCHSCHED_CLUSTERS` sets how many clusters there are, and `BATCHSCHED_SEED` which.
"""

import json
import os
import random
import shutil
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import batchsched as bs
from batchsched.formats import from_objects
from tests.claims.random_clusters import RandomCluster
from tests.examples.control_plane import LOOPBACK, ControlPlane, eventually, running

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ["etcd", "kube-apiserver", "kube-scheduler"])),
    reason="needs etcd, kube-apiserver and kube-scheduler",
)


def collection(manifest, namespace=None):
    version, kind = manifest["apiVersion"], manifest["kind"].lower()
    plural = kind[:-1] + "ies" if kind[-1] == "y" else kind + "e" * (kind[-1] == "s") + "s"
    within = f"/namespaces/{namespace}" * bool(namespace)
    return f"/{'api' if version == 'v1' else 'apis'}/{version}{within}/{plural}"


def submit(plane, objects):
    uids = {}
    for manifest in objects:
        metadata = manifest["metadata"]
        for owner in metadata.get("ownerReferences", ()):
            owner["uid"] = uids["Pod", owner["name"]]
        path = collection(manifest, metadata.get("namespace"))
        uids[manifest["kind"], metadata["name"]] = plane.call("post", path, manifest)["metadata"][
            "uid"
        ]
        if "status" in manifest and manifest["kind"] != "Node":
            plane.call("patch", f"{path}/{metadata['name']}/status", {"status": manifest["status"]})


def start_extender(stack, fits):
    class Extender(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            pod = asked["Pod"]["metadata"]
            fits.setdefault(f"{pod['namespace']}/{pod['name']}", set(asked["NodeNames"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"NodeNames": []}')

        def log_message(self, *arguments):
            pass

    server = stack.enter_context(HTTPServer((LOOPBACK, 0), Extender))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    stack.callback(server.shutdown)
    return f"http://{LOOPBACK}:{server.server_port}"


def their_verdicts(plane, stack):
    fits = {}
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(plane.kubeconfig(plane.port)), "qps": 1000},
        "leaderElection": {"leaderElect": False},
        "percentageOfNodesToScore": 100,
        # After a failure, these would evict pods and free claims.
        "profiles": [{"plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}],
        "extenders": [
            {"urlPrefix": start_extender(stack, fits), "filterVerb": "f", "nodeCacheCapable": True}
        ],
    }
    (plane.folder / "scheduler.json").write_text(json.dumps(config))
    command = ["kube-scheduler", "--config=scheduler.json", "--secure-port=0"]
    process = stack.enter_context(running(command, plane.folder / "sched.log", cwd=plane.folder))

    def judged():
        pods = plane.call("get", "/api/v1/pods?fieldSelector=spec.nodeName=")["items"]
        # A pod whose ResourceClaim is missing never enters the scheduler's queue.
        pods = [pod for pod in pods if "absent" not in str(pod["spec"].get("resourceClaims"))]
        return all(pod["status"].get("conditions") for pod in pods)

    eventually(judged, [process, *plane.processes])
    return fits


def our_verdicts(dump):
    objects = from_objects(dump, scheduler_name="default-scheduler").objects
    cluster, fits = bs.Cluster(objects), {}
    scheduler = bs.Scheduler(cluster, bs.Config(actions="allocate", tiers=[["predicates"]]))
    with scheduler.session(now=0) as session:
        for task in [task for task in cluster.tasks.values() if task.node is None]:
            fits[task.name] = set()
            for index in range(4):
                with session.statement(task.job) as statement:
                    if statement.allocate(task, node := f"{task.info.namespace}-n{index}"):
                        fits[task.name].add(node)
    return fits


def test_the_same_pods_fit_the_same_nodes(tmp_path):
    count = int(os.environ.get("BATCHSCHED_CLUSTERS", 8))
    first = int(os.environ.get("BATCHSCHED_SEED", 0))
    clusters = [RandomCluster(f"c{n}", random.Random(n)) for n in range(first, first + count)]
    with ExitStack() as stack:
        plane = ControlPlane(tmp_path, stack)
        for cluster in clusters:
            submit(plane, cluster.objects)
        paths = {collection(manifest) for cluster in clusters for manifest in cluster.objects}
        dump = [plane.call("get", path) for path in sorted(paths)]
        (tmp_path / "dump.json").write_text(json.dumps(dump))
        theirs = their_verdicts(plane, stack)

    ours = our_verdicts(dump)

    fitting = sum(map(len, theirs.values()))
    print(f"{count} clusters, {len(ours)} pods: {fitting} of {4 * len(ours)} pairs fit")
    assert len(ours) == 6 * count
    assert 0.15 < fitting / (4 * len(ours)) < 0.85
    pairs = {pod: (nodes, theirs.get(pod, set())) for pod, nodes in ours.items()}
    assert {pod: pair for pod, pair in pairs.items() if pair[0] != pair[1]} == {}
