"""A Kubernetes scheduler with gangs, queues and preemption. See README.md beside this file.

python kubernetes_scheduler.py --kubeconfig FILE
"""

# mypy: allow-untyped-calls

import argparse
import json
import logging
import threading
import time
from pathlib import Path
from typing import Any

from kubernetes.config import new_client_from_config
from kubernetes.dynamic import DynamicClient
from kubernetes.dynamic.exceptions import DynamicApiError
from kubernetes.watch import Watch
from urllib3.exceptions import HTTPError

from batchsched import Bind, Cluster, Config, CycleResult, Eviction, InputError, Scheduler
from batchsched.formats import Translator, read_config

VOLCANO = "/apis/scheduling.volcano.sh/v1beta1"
WATCHED = {
    "Node": "/api/v1/nodes",
    "Namespace": "/api/v1/namespaces",
    "Pod": "/api/v1/pods",
    "PodDisruptionBudget": "/apis/policy/v1/poddisruptionbudgets",
    "PriorityClass": "/apis/scheduling.k8s.io/v1/priorityclasses",
    "PodGroup": f"{VOLCANO}/podgroups",
    "Queue": f"{VOLCANO}/queues",
}
WATCH_SECONDS, REQUEST_SECONDS, RETRY_SECONDS = 600, 30, 1

Manifest = dict[str, Any]
log = logging.getLogger("scheduler")


class Mirror:
    """Lists and watches each kind of object from a thread of its own."""

    def __init__(self, api: DynamicClient, translator: Translator):
        self.stale = set(WATCHED)
        self.stopped = threading.Event()
        self._api, self._translator = api, translator
        for kind in WATCHED:
            threading.Thread(target=self._follow, args=(kind,), daemon=True).start()

    def _follow(self, kind: str) -> None:
        while not self.stopped.is_set():
            try:
                listing = json.loads(self._get(kind, _request_timeout=REQUEST_SECONDS).data)
                self._translator.replace(kind, listing["items"])
                self.stale.discard(kind)
                self._watch(kind, since=listing["metadata"]["resourceVersion"])
            except Exception as error:  # whatever broke, a new list repairs it
                self.stale.add(kind)
                if not self.stopped.wait(RETRY_SECONDS):
                    log.warning("lost track of %s: %s", kind, describe(error))

    def _watch(self, kind: str, since: str) -> None:
        patience = (REQUEST_SECONDS, WATCH_SECONDS + REQUEST_SECONDS)
        limits = {"timeout_seconds": WATCH_SECONDS, "_request_timeout": patience}
        for event in Watch().stream(self._get, kind, resource_version=since, **limits):
            if self.stopped.is_set():
                return
            try:
                if event["type"] == "DELETED":
                    self._translator.remove(event["raw_object"])
                else:
                    self._translator.apply(event["raw_object"])
            except InputError as error:  # one bad object must not stop the rest
                log.warning("ignored %s", error)

    def _get(self, kind: str, **options: Any) -> Any:
        return self._api.request("get", WATCHED[kind], serialize=False, **options)


class Host:
    """Runs cycles and carries out their decisions. All it knows comes from the API server."""

    def __init__(self, api: DynamicClient, config: Config, scheduler_name: str):
        self.cluster = Cluster()
        self.scheduler = Scheduler(self.cluster, config)
        self._api = api
        self._translator = Translator(self.cluster.inbox, scheduler_name=scheduler_name)
        self._unwritten_phases: set[str] = set()
        self.mirror = Mirror(api, self._translator)

    def run(self) -> None:
        """Run a cycle after each event, and whenever the last one asked for it."""
        while not self.mirror.stopped.is_set():
            if self.mirror.stale:  # with pods missing, nodes would look empty
                time.sleep(0.1)
                continue
            for warning in self._translator.take_warnings():
                log.warning("%s", warning)
            result = self.scheduler.run_cycle()
            wake_at = result.wake_at if self.carry_out(result) else time.time() + RETRY_SECONDS
            self.cluster.inbox.wait(None if wake_at is None else wake_at - time.time())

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

    def _bind(self, bind: Bind) -> bool:
        log.info("bind %s to %s", bind.task, bind.node)
        body = {"apiVersion": "v1", "kind": "Binding", "target": {"name": bind.node}}
        if problem := self._send("pods", bind.task, bind.uid, "binding", body):
            self.cluster.refuse(bind, problem)
        return not problem

    def _evict(self, eviction: Eviction) -> bool:
        log.info("evict %s for %s", eviction.task, eviction.for_job or eviction.cause)
        options = {"preconditions": {"uid": eviction.uid}}
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "deleteOptions": options}
        problem = self._send("pods", eviction.task, eviction.uid, "eviction", body)
        return not problem or problem.startswith("404")  # already gone

    def _write_nominations(self, result: CycleResult) -> list[bool]:
        """Write the new ones, and clear those that have ended."""
        nominated = {it.task: it.node for it in result.pipelined}
        done = []
        for name, task in self.cluster.tasks.items():
            node = nominated.get(name)
            if task.info.managed and task.info.node is None and task.info.nominated_node != node:
                body = {"status": {"nominatedNodeName": node}}
                done.append(not self._send("pods", name, task.info.uid, "status", body))
        return done

    def _write_phase(self, name: str) -> bool:
        """Volcano's controllers make a group's pods only once it is Inqueue."""
        job = self.cluster.jobs.get(name)
        if job is None or job.info.uid is None:  # it has gone, or it never had a PodGroup
            return True
        body = {"status": {"phase": job.phase.value}}
        return not self._send("podgroups", name, job.info.uid, "status", body)

    def _send(self, plural: str, key: str, uid: str | None, part: str, body: Manifest) -> str:
        """Write to a subresource, and return what went wrong. The uid spares a namesake."""
        namespace, name = key.split("/")
        root = "/api/v1" if plural == "pods" else VOLCANO
        try:
            self._api.request(
                "patch" if part == "status" else "post",
                f"{root}/namespaces/{namespace}/{plural}/{name}/{part}",
                body={**body, "metadata": {"name": name, "uid": uid}},
                content_type="application/merge-patch+json" if part == "status" else None,
                _request_timeout=REQUEST_SECONDS,
            )
        except (DynamicApiError, HTTPError) as error:
            log.warning("%s of %s failed: %s", part, key, describe(error))
            return describe(error)
        return ""


def describe(error: Exception) -> str:
    """An error in one line, which starts with its HTTP status if it has one."""
    if isinstance(error, DynamicApiError):
        return f"{error.status} {error.summary()}"
    return repr(error)


def main() -> None:
    """Schedule until interrupted."""
    parser = argparse.ArgumentParser(description="Schedule a Kubernetes cluster's batch pods.")
    parser.add_argument("--kubeconfig", type=Path, required=True, help="the cluster to act on")
    parser.add_argument("--name", default="batchsched", help="the schedulerName of its pods")
    parser.add_argument("--config", type=Path, help="a volcano-scheduler.conf")
    options = parser.parse_args()
    if not options.kubeconfig.is_file():
        parser.error(f"--kubeconfig: {options.kubeconfig} is not a file")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    config = Config.preset("preemptive")
    if options.config:
        config = Config.from_dict(read_config(options.config))
    client = new_client_from_config(str(options.kubeconfig), persist_config=False)
    Host(DynamicClient(client), config, options.name).run()


if __name__ == "__main__":
    main()
