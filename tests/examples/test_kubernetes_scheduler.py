"""The Kubernetes example against a real API server. The tests play kubelet and controllers."""

import itertools
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from batchsched import Config, TaskInfo, TaskStatus, check_invariants
from examples import kubernetes_scheduler
from tests.examples.control_plane import VOLCANO, Cable, ControlPlane, eventually, running

GPU = "nvidia.com/gpu"
PODS = "/api/v1/namespaces/default/pods"
GROUPS = f"{VOLCANO}/namespaces/default/podgroups"
BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
EVENTS = "/api/v1/namespaces/default/events"
COMMAND = [sys.executable, kubernetes_scheduler.__file__]


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    if missing := [name for name in ("kube-apiserver", "etcd") if not shutil.which(name)]:
        pytest.skip(f"{' and '.join(missing)} not on PATH; see examples/README.md")
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            patch.delenv(name)
        plane = ControlPlane(tmp_path_factory.mktemp("control-plane"), stack)
        urgent = {"metadata": {"name": "urgent"}, "value": 100}
        plane.call("post", "/apis/scheduling.k8s.io/v1/priorityclasses", urgent)
        plane.call("post", f"{VOLCANO}/queues", custom("Queue", "research", weight=1))
        for name in ("n1", "n2"):
            metadata = {"name": name, "labels": {"name": name}}
            status = {"allocatable": {"cpu": "8", "memory": "32Gi", "pods": "110", GPU: "4"}}
            plane.call("post", "/api/v1/nodes", {"metadata": metadata, "status": status})
        yield plane


@pytest.fixture
def world(plane, tmp_path):
    with ExitStack() as stack:
        yield World(plane, stack, tmp_path)
    for path in (PODS, GROUPS, BUDGETS, EVENTS):
        plane.call("delete", path, {"gracePeriodSeconds": 0})


def custom(kind, name, **spec):
    version = VOLCANO.removeprefix("/apis/")
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}


class World:
    """Two nodes of four GPUs each."""

    def __init__(self, plane, stack, folder):
        self.plane, self.call, self.stack = plane, plane.call, stack
        self.log = folder / "scheduler.log"
        self.scheduler = None
        self._markers = itertools.count()
        self._earlier_evictions = self._all_evictions()

    def start(self, port=None, *options):
        kubeconfig = self.plane.kubeconfig(port or self.plane.port)
        environment = {**os.environ, "TMPDIR": str(self.log.parent)}
        process = running(
            [*COMMAND, f"--kubeconfig={kubeconfig}", *options], self.log, env=environment
        )
        self.scheduler = self.stack.enter_context(process)

    def host(self):
        """The scheduler in this process, for a test that must come between its steps."""
        api = kubernetes_scheduler.Api(self.plane.kubeconfig(self.plane.port))
        host = kubernetes_scheduler.Host(api, Config.preset("preemptive"), "batchsched")
        self.stack.callback(host.mirror.stopped.set)
        self.wait(lambda: not host.mirror.stale)
        return host

    def start_here(self):
        """As `start`, from a thread, which saves the seconds that importing the client takes."""
        host = self.host()
        loop = self.stack.enter_context(ThreadPoolExecutor(1)).submit(host.run)

        @self.stack.callback
        def stop():
            host.mirror.stopped.set()
            host.cluster.inbox.remove(TaskInfo, "any event wakes it")
            loop.result()

    def wait(self, condition):
        return eventually(condition, [it for it in (*self.plane.processes, self.scheduler) if it])

    def pod(self, name, gpus, group=None, **spec):
        limits = {"cpu": "100m", GPU: str(gpus)}
        container = {"name": "main", "image": "none", "resources": {"limits": limits}}
        annotations = {"scheduling.k8s.io/group-name": group} if group else {}
        metadata = {"name": name, "annotations": annotations, "labels": {"group": group or name}}
        spec = {"schedulerName": "batchsched", "containers": [container], **spec}
        self.call("post", PODS, {"metadata": metadata, "spec": spec})

    def group(self, name, size, **spec):
        self.call(
            "post", GROUPS, custom("PodGroup", name, minMember=size, queue="research", **spec)
        )

    def gang(self, name, **spec):
        """Two pods that each need a whole node."""
        self.group(name, 2, **spec)
        for index in range(2):
            self.pod(f"{name}-{index}", 4, name, **spec)

    def running_gang(self, name):
        self.group(name, 2)
        for index, node in enumerate(("n1", "n2")):
            self.running_pod(f"{name}-{index}", name, node)

    def running_pod(self, name, group, node):
        self.pod(name, 4, group, nodeName=node)
        self.call("patch", f"{PODS}/{name}/status", {"status": {"phase": "Running"}})

    def bind(self, name, node):
        binding = {"metadata": {"name": name}, "target": {"name": node}}
        self.call("post", f"{PODS}/{name}/binding", binding)

    def finish(self, name):
        """What a kubelet does once a pod's containers have stopped."""
        self.call("delete", f"{PODS}/{name}", {"gracePeriodSeconds": 0})

    def _values(self, group, section, field):
        pods = self.call("get", PODS, label_selector=f"group={group}")["items"]
        return sorted(pod[section][field] for pod in pods if pod[section].get(field))

    def nodes(self, group):
        return self._values(group, "spec", "nodeName")

    def nominated(self, group):
        return self._values(group, "status", "nominatedNodeName")

    def terminating(self, group):
        return len(self._values(group, "metadata", "deletionTimestamp"))

    def phase(self, group):
        return self.call("get", f"{GROUPS}/{group}").get("status", {}).get("phase")

    def why(self, pod):
        conditions = self.call("get", f"{PODS}/{pod}")["status"].get("conditions", [])
        scheduled = [it for it in conditions if it["type"] == "PodScheduled"]
        return "".join(it["message"] for it in scheduled if it["status"] == "False")

    def events(self, pod):
        events = self.call("get", EVENTS, field_selector=f"involvedObject.name={pod}")["items"]
        return sorted((it["reason"], it["message"]) for it in events)

    def evictions(self):
        """How many the API server was asked for, by its own count. Repeats count too."""
        return self._all_evictions() - self._earlier_evictions

    def _all_evictions(self):
        pattern = r'^apiserver_request_total\{.*subresource="eviction".*\} (\d+)$'
        metrics = self.plane.text("/metrics")
        return sum(map(int, re.findall(pattern, metrics, re.M)))

    def catch_up(self):
        """Return once the scheduler has seen all pods so far, and has acted on them.

        The first marker's bind shows that a cycle saw them; the second's, that it is over.
        """
        for _ in range(2):
            name = f"marker-{next(self._markers)}"
            self.pod(name, 0)
            self.wait(lambda name=name: self.nodes(name))


def test_a_gang_binds_whole_or_not_at_all(world):
    world.start()
    world.pod("foreign", 1, schedulerName="another", nodeName="n2")
    world.gang("train")
    world.wait(lambda: world.phase("train") == "Inqueue")
    world.catch_up()
    assert world.nodes("train") == []

    world.finish("foreign")

    world.wait(lambda: world.nodes("train") == ["n1", "n2"])
    world.wait(lambda: world.phase("train") == "Running")
    assert world.evictions() == 0


def preempt(world):
    world.running_gang("low")
    world.start_here()
    world.gang("urgent", priorityClassName="urgent")
    world.wait(lambda: world.terminating("low") == 2)
    assert world.nominated("urgent") == ["n1", "n2"]


def test_an_urgent_gang_preempts_and_keeps_its_room_against_a_newcomer(world):
    preempt(world)

    world.finish("low-0")
    world.group("newcomer", 1, priorityClassName="urgent")
    world.pod("newcomer", 4, "newcomer")
    world.wait(lambda: world.phase("newcomer") == "Inqueue")
    world.catch_up()
    assert (world.nodes("newcomer"), world.nodes("urgent")) == ([], [])

    world.finish("low-1")
    world.wait(lambda: world.nodes("urgent") == ["n1", "n2"])
    assert world.nodes("newcomer") == []
    assert world.evictions() == 2


def test_a_restart_in_mid_preemption_evicts_nobody_again(world):
    """Without the written nomination, `older` would take the room and `urgent` evict again."""
    world.group("older", 1, priorityClassName="urgent")
    world.group("urgent", 1, priorityClassName="urgent")
    for name, node in (("on-n1", "n1"), ("on-n2", "n2")):
        world.group(name, 1)
        world.running_pod(name, name, node)
    world.pod("urgent", 4, "urgent")
    world.start()
    world.wait(lambda: world.terminating("on-n1") or world.terminating("on-n2"))
    (node,) = world.nominated("urgent")

    world.scheduler.kill()
    world.scheduler.wait()
    world.pod("older", 4, "older", nodeSelector={"name": node})
    world.start()
    world.catch_up()
    assert (world.nominated("urgent"), world.nominated("older")) == ([node], [])
    assert world.evictions() == 1

    world.finish(f"on-{node}")
    world.wait(lambda: world.nodes("urgent") == [node])
    assert world.evictions() == 1


def test_a_nomination_that_ends_is_cleared(world):
    preempt(world)

    world.finish("urgent-1")

    world.wait(lambda: world.nominated("urgent") == [])


def test_a_pod_bound_behind_our_back_counts_where_it_really_is(world):
    world.pod("contested", 4)
    host = world.host()
    result = host.scheduler.run_cycle()
    (bind,) = result.binds
    (other,) = {"n1", "n2"} - {bind.node}
    world.bind("contested", other)

    assert not host.carry_out(result)
    assert host.cluster.tasks["default/contested"].status is TaskStatus.PENDING

    world.pod("next", 4)
    world.wait(lambda: host.carry_out(host.scheduler.run_cycle()) and world.nodes("next"))
    assert (world.nodes("contested"), world.nodes("next")) == ([other], [bind.node])
    assert host.cluster.tasks["default/contested"].node == other
    check_invariants(host.cluster)


def test_decisions_do_not_reach_a_new_pod_of_the_same_name(world):
    world.running_gang("low")
    world.gang("urgent", priorityClassName="urgent")
    world.pod("small", 0)
    host = world.host()
    result = host.scheduler.run_cycle()
    assert (len(result.binds), len(result.pipelined), len(result.evictions)) == (1, 2, 2)
    for name in ("small", "low-0", "urgent-0"):
        world.finish(name)
    world.pod("small", 0)
    world.running_pod("low-0", "low", "n1")
    world.pod("urgent-0", 4, "urgent")

    assert not host.carry_out(result)

    assert world.nodes("small") == []
    assert len(world.nominated("urgent")) == 1
    assert world.terminating("low") == 0


def test_a_rejected_eviction_spares_the_other_victims(world):
    world.running_gang("low")
    world.gang("urgent", priorityClassName="urgent")
    host = world.host()
    result = host.scheduler.run_cycle()
    spec = {"minAvailable": 2, "selector": {"matchLabels": {"group": "low"}}}
    world.call("post", BUDGETS, {"metadata": {"name": "low"}, "spec": spec})
    world.call("patch", f"{BUDGETS}/low/status", {"status": {"observedGeneration": 1}})

    assert not host.carry_out(result)

    assert (world.evictions(), world.terminating("low")) == (1, 0)
    assert host.cluster.jobs["default/low"].counts.bound == 2
    world.wait(lambda: host.carry_out(host.scheduler.run_cycle()) and not world.nominated("urgent"))
    check_invariants(host.cluster)


def test_what_changed_during_a_broken_watch_is_found(world):
    cable = world.stack.enter_context(closing(Cable(world.plane.port)))
    world.running_gang("done")
    world.start(cable.port)
    world.catch_up()

    cable.unplug()
    world.finish("done-0")
    world.finish("done-1")
    world.gang("train")
    world.wait(lambda: "lost track of Pod:" in world.log.read_text())
    assert world.nodes("train") == []
    cable.plug_in()

    world.wait(lambda: world.nodes("train") == ["n1", "n2"])


def test_a_malformed_object_stops_nothing_else(world, caplog):
    world.group("listed", 1, minTaskMember={"worker": -1})
    world.gang("train")
    world.start_here()

    world.wait(lambda: world.nodes("train") == ["n1", "n2"])
    assert "ignored PodGroup default/listed: spec.minTaskMember" in caplog.text

    world.group("watched", 1, minTaskMember={"worker": -1})
    world.group("sound", 1)
    world.pod("sound", 0, "sound")
    world.wait(lambda: world.nodes("sound"))
    assert "ignored PodGroup default/watched: spec.minTaskMember" in caplog.text


def test_a_phase_does_not_reach_a_new_group_of_the_same_name(world):
    world.group("train", 1)
    host = world.host()
    result = host.scheduler.run_cycle()
    assert result.phases == {"default/train": "Inqueue"}
    world.call("delete", f"{GROUPS}/train")
    world.group("train", 1)

    assert not host.carry_out(result)
    assert world.phase("train") is None


def test_a_waiting_pod_says_why_once_and_a_victim_for_whom_it_went(world):
    preempt(world)
    world.pod("huge", 0, nodeSelector={"name": "none"})

    reason = world.wait(lambda: world.why("huge"))
    assert reason.startswith("0/2 nodes fit")
    assert world.wait(lambda: world.events("huge"))[0][0] == "FailedScheduling"
    assert world.events("low-0") == [
        ("Preempted", "preempted for default/urgent, with its whole gang")
    ]
    world.catch_up()
    assert len(set(world.events("huge"))) == len(world.events("huge"))


def test_pods_whose_claims_it_cannot_bind_are_held_back(world):
    waits = {"provisioner": "example.com/disk", "volumeBindingMode": "WaitForFirstConsumer"}
    classes = "/apis/storage.k8s.io/v1/storageclasses"
    world.call("post", classes, {"metadata": {"name": "late"}, **waits})
    size, modes = {"storage": "1Gi"}, {"accessModes": ["ReadWriteOnce"], "storageClassName": "late"}
    on_n2 = {"matchExpressions": [{"key": "name", "operator": "In", "values": ["n2"]}]}
    disk = {"capacity": size, "local": {"path": "/disk"}, **modes}
    disk |= {"nodeAffinity": {"required": {"nodeSelectorTerms": [on_n2]}}}
    disk |= {"claimRef": {"namespace": "default", "name": "bound"}}
    world.call("post", "/api/v1/persistentvolumes", {"metadata": {"name": "disk"}, "spec": disk})
    for name, volume in (("bound", "disk"), ("unbound", "")):
        spec = {"resources": {"requests": size}, "volumeName": volume, **modes}
        done = {"pv.kubernetes.io/bind-completed": "yes"} if volume else {}
        claim = {"metadata": {"name": name, "annotations": done}, "spec": spec}
        world.call("post", "/api/v1/namespaces/default/persistentvolumeclaims", claim)
        world.pod(name, 0, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": name}}])
    world.pod("device", 0, resourceClaims=[{"name": "gpu", "resourceClaimName": "mine"}])
    host = world.host()

    assert host.carry_out(host.scheduler.run_cycle())
    assert host.report_reasons()

    assert [world.nodes(name) for name in ("bound", "unbound", "device")] == [["n2"], [], []]
    assert "cannot bind volume claims" in world.why("unbound")
    assert "cannot allocate resource claims" in world.why("device")


def test_a_dry_run_logs_its_decisions_and_writes_nothing(world):
    world.running_gang("low")
    world.gang("urgent", priorityClassName="urgent")

    def versions():
        items = [it for path in (PODS, GROUPS, EVENTS) for it in world.call("get", path)["items"]]
        return [it["metadata"]["resourceVersion"] for it in items]

    world.start(None, "--dry-run")
    world.pod("small", 0)
    before = versions()
    world.wait(lambda: "would bind default/small" in world.log.read_text())

    assert world.log.read_text().count("would evict default/low-0: preempted for") == 1
    assert (versions(), world.nodes("small"), world.terminating("low")) == (before, [], 0)


@pytest.mark.parametrize("arguments", [[], ["--kubeconfig="]])
def test_it_does_not_start_without_a_kubeconfig(arguments, tmp_path):
    # An empty home and environment: were the check to go, there would be no cluster to find.
    environment = {"HOME": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    run = subprocess.run([*COMMAND, *arguments], env=environment, capture_output=True, text=True)

    assert run.returncode == 2
    assert "--kubeconfig" in run.stderr.splitlines()[-1]
