"""A Kubernetes scheduler with gangs, queues and preemption. See README.md beside this file.

It is an example to read and to try, and not fit for production.

python kubernetes_scheduler.py --kubeconfig FILE [--dry-run]
"""

# mypy: allow-untyped-calls

import argparse
import itertools
import json
import logging
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

import attrs
import urllib3
from kubernetes.config import new_client_from_config

from batchsched import (
    Bind,
    Cluster,
    Config,
    CycleResult,
    Eviction,
    InputError,
    Scheduler,
    TaskInfo,
    TaskStatus,
)
from batchsched.formats import Translator, read_config
from batchsched.framework import Filter, Plugin, Reads

VOLCANO = "/apis/scheduling.volcano.sh/v1beta1"
WATCHED = {
    "Node": "/api/v1/nodes",
    "Namespace": "/api/v1/namespaces",
    "Pod": "/api/v1/pods",
    "PodDisruptionBudget": "/apis/policy/v1/poddisruptionbudgets",
    "PriorityClass": "/apis/scheduling.k8s.io/v1/priorityclasses",
    "PersistentVolume": "/api/v1/persistentvolumes",
    "PersistentVolumeClaim": "/api/v1/persistentvolumeclaims",
    "StorageClass": "/apis/storage.k8s.io/v1/storageclasses",
    "CSINode": "/apis/storage.k8s.io/v1/csinodes",
    "PodGroup": f"{VOLCANO}/podgroups",
    "Queue": f"{VOLCANO}/queues",
}
WATCH_SECONDS, REQUEST_SECONDS, RETRY_SECONDS = 600, 30, 1
GATHER_SECONDS, CREDENTIALS_SECONDS = 0.1, 5
REPORT_SECONDS, REPORTS_AT_ONCE = 2, 100
HAS_DEVICE_CLAIMS = "batchsched.example/has-device-claims"

Manifest = dict[str, Any]
log = logging.getLogger("scheduler")


class ApiError(Exception):
    """The text starts with the HTTP status, if there was an answer."""


class Api:
    """Plain JSON over the client's connections. Its typed calls cost more CPU than scheduling."""

    def __init__(self, kubeconfig: Path):
        client = new_client_from_config(str(kubeconfig), persist_config=False)
        self._settings = client.configuration
        self._pool = client.rest_client.pool_manager.connection_from_url(self._settings.host)
        self._prefix = urlsplit(self._settings.host).path.rstrip("/")
        self._credentials: dict[str, str] = {}
        self._renew_at = 0.0

    def call(
        self, method: str, path: str, body: Manifest | None = None, *, watching: bool = False
    ) -> urllib3.BaseHTTPResponse:
        """A patch of a pod merges its conditions by type; custom objects know no such patch."""
        if self._renew_at <= time.monotonic():  # the client goes through the kubeconfig each time
            found = self._settings.auth_settings().values()
            self._credentials = {setting["key"]: setting["value"] for setting in found}
            self._renew_at = time.monotonic() + CREDENTIALS_SECONDS
        headers = dict(self._credentials)
        patch = "merge-patch+json" if path.startswith(VOLCANO) else "strategic-merge-patch+json"
        headers["Content-Type"] = f"application/{patch if method == 'PATCH' else 'json'}"
        try:
            response: urllib3.BaseHTTPResponse = self._pool.urlopen(
                method,
                self._prefix + path,
                body=body and json.dumps(body).encode(),
                headers=headers,
                timeout=REQUEST_SECONDS + WATCH_SECONDS * watching,
                preload_content=not watching,
                redirect=False,
                retries=False,
            )
            if response.status >= 300:
                raise ApiError(f"{response.status} {response.data.decode(errors='replace'):.300}")
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(repr(error)) from None
        return response


class Mirror:
    """Lists and watches each kind of object from a thread of its own."""

    def __init__(self, api: Api, translator: Translator):
        self.stale = set(WATCHED)
        self.stopped = threading.Event()
        self.pause = threading.Lock()
        """Hold it to keep watch events back. A cycle that gets any must check its plans again."""
        self._api, self._translator = api, translator
        for kind in WATCHED:
            threading.Thread(target=self._follow, args=(kind,), daemon=True).start()

    def _follow(self, kind: str) -> None:
        while not self.stopped.is_set():
            try:
                listing = json.loads(self._api.call("GET", WATCHED[kind]).data)
                self._translator.replace(kind, map(note_device_claims, listing["items"]))
                self.stale.discard(kind)
                self._watch(kind, since=listing["metadata"]["resourceVersion"])
            except Exception as error:  # whatever broke, a new list repairs it
                self.stale.add(kind)
                if not self.stopped.wait(RETRY_SECONDS):
                    log.warning("lost track of %s: %s", kind, error)

    def _watch(self, kind: str, since: str) -> None:
        query = urlencode({"watch": 1, "resourceVersion": since, "timeoutSeconds": WATCH_SECONDS})
        with self._api.call("GET", f"{WATCHED[kind]}?{query}", watching=True) as lines:
            for event in map(json.loads, lines):
                if self.stopped.is_set():
                    return
                if event["type"] == "ERROR":
                    raise ApiError(f"{event['object']['code']} {event['object']['message']}")
                try:
                    with self.pause:
                        if event["type"] == "DELETED":
                            self._translator.remove(event["object"])
                        else:
                            self._translator.apply(note_device_claims(event["object"]))
                except InputError as error:  # one bad object must not stop the rest
                    log.warning("ignored %s", error)


def note_device_claims(manifest: Manifest) -> Manifest:
    """Devices are not watched, so a pod's claims to them would not show in its task."""
    if manifest.get("spec", {}).get("resourceClaims"):
        manifest["metadata"].setdefault("annotations", {})[HAS_DEVICE_CLAIMS] = "true"
    return manifest


class HoldBack(Plugin):
    """Keeps pods waiting that would never start on their node: we bind no claims."""

    def filters(self, task: TaskInfo) -> Iterator[Filter]:
        if HAS_DEVICE_CLAIMS in task.annotations:
            yield Nowhere("unusable, as this scheduler cannot allocate resource claims")
        if any(claim.request for claim in task.volume_claims):
            yield Nowhere("unusable, as this scheduler cannot bind volume claims")


@attrs.frozen
class Nowhere(Filter):
    """Passes no node."""

    reason: str

    reads = Reads.NODE_DESCRIPTION

    def passes(self, nodes: Any) -> Any:
        return False


class Host:
    """Runs cycles and carries out their decisions. All it knows comes from the API server."""

    def __init__(self, api: Api, config: Config, scheduler_name: str):
        self.cluster = Cluster()
        self.scheduler = Scheduler(self.cluster, config.with_plugin(HoldBack()))
        self._api, self._name = api, scheduler_name
        self._translator = Translator(self.cluster.inbox, scheduler_name=scheduler_name)
        self._unwritten_phases: set[str] = set()
        self._nominated: set[str] | None = None
        self._reported: set[tuple[str, str | None, str]] = set()
        self._report_at: float | None = None
        self.mirror = Mirror(api, self._translator)

    def run(self) -> None:
        """Run a cycle after each event, and whenever the last one asked for it."""
        for _ in self._while_current():
            with self.mirror.pause:
                result = self.scheduler.run_cycle()
            wake_at = result.wake_at if self.carry_out(result) else time.time() + RETRY_SECONDS
            # Reasons cost more than a cycle, so they are worked out only now and then.
            self._report_at = self._report_at or time.time() + REPORT_SECONDS
            if self._report_at <= time.time():
                self._report_at = None if self.report_reasons() else time.time()
            self._sleep(wake_at, self._report_at)

    def dry_run(self) -> None:
        """Log what a cycle would decide now, whenever that changes. Nothing is written."""
        logged: set[str] = set()
        for _ in self._while_current():
            with self.scheduler.session():
                pass  # takes in the events
            # On a copy, or the books would assume decisions that nobody carries out.
            result = self.scheduler.fork().run_cycle()
            lines = [f"would bind {it.task} to {it.node}" for it in result.binds]
            lines += [f"would evict {it.task}: {it.cause}" for it in result.evictions]
            for line in lines:
                if line not in logged:
                    log.info("%s", line)
            logged = set(lines)
            self._sleep()

    def _while_current(self) -> Iterator[None]:
        while not self.mirror.stopped.is_set():
            if self.mirror.stale:  # with pods missing, nodes would look empty
                time.sleep(0.1)
                continue
            for warning in self._translator.take_warnings():
                log.warning("%s", warning)
            yield

    def _sleep(self, *until: float | None) -> None:
        first = min(filter(None, until), default=None)
        self.cluster.inbox.wait(None if first is None else first - time.time())
        time.sleep(GATHER_SECONDS)  # events come in bursts, and one cycle can serve them all

    def carry_out(self, result: CycleResult) -> bool:
        """Tell the API server, refuse what it rejects, and return whether it took everything."""
        done = [self._bind(bind) for bind in result.binds]
        # Before any eviction, so that a successor knows whose room the victims are freeing.
        done += self._write_nominations(result)
        failed: set[str] = set()
        for eviction in result.evictions:
            purpose = eviction.for_job or eviction.job
            if purpose in failed or not self._evict(eviction):  # the rest would go in vain
                self.cluster.refuse(eviction, "the API server rejected an eviction")
                failed.add(purpose)
        self._unwritten_phases.update(result.phases)
        self._unwritten_phases = {it for it in self._unwritten_phases if not self._write_phase(it)}
        return all(done) and not failed and not self._unwritten_phases

    def report_reasons(self) -> bool:
        """Say on each waiting pod why it waits, where that is news. False if more are to come."""
        tasks = self.cluster.tasks
        reasons = {
            (name, tasks[name].info.uid, reason)
            for name, reason in self.scheduler.reasons().items()
            if tasks[name].status is not TaskStatus.GATED  # the API server speaks for those
        }
        self._reported &= reasons
        for name, uid, reason in itertools.islice(reasons - self._reported, REPORTS_AT_ONCE):
            condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
            status = {"conditions": [{**condition, "message": reason}]}
            self._write("PATCH", "pods/status", name, uid, {"status": status})
            self._announce(name, uid, "Warning", "FailedScheduling", reason)
            self._reported.add((name, uid, reason))
        return self._reported == reasons

    def _bind(self, bind: Bind) -> bool:
        log.info("bind %s to %s", bind.task, bind.node)
        body = {"apiVersion": "v1", "kind": "Binding", "target": {"name": bind.node}}
        if problem := self._write("POST", "pods/binding", bind.task, bind.uid, body):
            self.cluster.refuse(bind, problem)
        return not problem

    def _evict(self, eviction: Eviction) -> bool:
        log.info("evict %s for %s", eviction.task, eviction.for_job or eviction.cause)
        options = {"preconditions": {"uid": eviction.uid}}
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "deleteOptions": options}
        problem = self._write("POST", "pods/eviction", eviction.task, eviction.uid, body)
        if not problem:
            self._announce(eviction.task, eviction.uid, "Normal", "Preempted", eviction.cause)
        return not problem or problem.startswith("404")  # already gone

    def _write_nominations(self, result: CycleResult) -> list[bool]:
        """Write the new ones, and clear those that have ended, a predecessor's included."""
        nominated, tasks = {it.task: it.node for it in result.pipelined}, self.cluster.tasks
        earlier = tasks if self._nominated is None else self._nominated
        done, self._nominated = [], set(nominated)
        for name in sorted({*earlier, *nominated}):
            info, node = tasks[name].info if name in tasks else None, nominated.get(name)
            if info and info.managed and info.node is None and info.nominated_node != node:
                body = {"status": {"nominatedNodeName": node}}
                done.append(not self._write("PATCH", "pods/status", name, info.uid, body))
                self._nominated.add(name)  # until the watch shows it
        return done

    def _write_phase(self, name: str) -> bool:
        """Volcano's controllers make a group's pods only once it is Inqueue."""
        job = self.cluster.jobs.get(name)
        if job is None or job.info.uid is None:  # it has gone, or it never had a PodGroup
            return True
        # A PodGroup has no status subresource: its status is written with the object.
        body = {"status": {"phase": job.phase.value}}
        return not self._write("PATCH", "podgroups", name, job.info.uid, body)

    def _write(self, method: str, resource: str, key: str, uid: str | None, body: Manifest) -> str:
        """Returns what went wrong. The uid spares a namesake."""
        (namespace, name), (plural, *part) = key.split("/"), resource.split("/")
        root = "/api/v1" if plural == "pods" else VOLCANO
        path = "/".join([root, "namespaces", namespace, plural, name, *part])
        return self._send(method, path, {**body, "metadata": {"name": name, "uid": uid}})

    def _announce(self, key: str, uid: str | None, kind: str, reason: str, message: str) -> None:
        namespace, name = key.split("/")
        pod = {"apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": name, "uid": uid}
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        event = {"type": kind, "reason": reason, "message": message, "involvedObject": pod}
        event |= {"metadata": {"generateName": f"{name}-"}, "source": {"component": self._name}}
        event |= {"firstTimestamp": now, "lastTimestamp": now}
        self._send("POST", f"/api/v1/namespaces/{namespace}/events", event)

    def _send(self, method: str, path: str, body: Manifest) -> str:
        try:
            self._api.call(method, path, body)
        except ApiError as error:
            log.warning("%s %s failed: %s", method, path, error)
            return str(error)
        return ""


def main() -> None:
    """Schedule until interrupted."""
    parser = argparse.ArgumentParser(description="An example scheduler for batch pods.")
    parser.add_argument("--kubeconfig", type=Path, required=True, help="the cluster to act on")
    parser.add_argument("--name", default="batchsched", help="the schedulerName of its pods")
    parser.add_argument("--config", type=Path, help="a volcano-scheduler.conf")
    parser.add_argument("--dry-run", action="store_true", help="log decisions, and write nothing")
    options = parser.parse_args()
    if not options.kubeconfig.is_file():
        parser.error(f"--kubeconfig: {options.kubeconfig} is not a file")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    logging.captureWarnings(True)
    config = Config.preset("preemptive")
    if options.config:
        config = Config.from_dict(read_config(options.config))
    host = Host(Api(options.kubeconfig), config, options.name)
    if options.dry_run:
        host.dry_run()
    else:
        host.run()


if __name__ == "__main__":
    main()
