"""The arguments that commands on a cluster share, and loading what they name."""

import argparse
import gc
import os
import time
import warnings
from collections.abc import Iterator
from typing import Any

import attrs

from batchsched import Cluster, Config, Scheduler, TaskInfo, formats
from batchsched.cli.output import progress, warn
from batchsched.errors import ConfigError, InputError, suggestion
from batchsched.formats.live import LiveCluster
from batchsched.framework.explanation.abridging import abridged
from batchsched.framework.extension.presets import PRESETS
from batchsched.framework.runtime.doubts import warn_of_unenforced_limits
from batchsched.inspect.configuration import without_unknown
from batchsched.inspect.pods import awaits_pods
from batchsched.inspect.taints import is_ready


class Remarks:
    """What an answer leaves out or rests on. Each goes to standard error at once, and into JSON."""

    def __init__(self) -> None:
        self._warnings: list[str] = []
        self._assumptions: list[str] = []
        self._skipped: dict[str, int] = {}

    def warn(self, message: str) -> None:
        if message not in self._warnings:  # each fork raises its configuration's doubts anew
            self._warnings.append(message)
            warn(f"warning: {abridged(message)}")

    def assume(self, message: str) -> None:
        self._assumptions.append(message)
        warn(f"note: {abridged(message)}")

    def on_input(self, dump: formats.Dump) -> None:
        self._warnings += dump._facts.warnings
        for warning in dump.warnings:
            warn(f"warning: {warning}")
        # A DaemonSet makes no task of its own, but its template is read.
        if unread := [f"{n} {kind}" for kind, n in dump.skipped.items() if kind != "DaemonSet"]:
            warn(f"note: skipped {', '.join(unread)}")
        for kind, count in dump.skipped.items():
            self._skipped[kind] = self._skipped.get(kind, 0) + count

    def as_json(self) -> dict[str, object]:
        return {
            "warnings": self._warnings,
            "assumptions": self._assumptions,
            "skipped": self._skipped,
        }


@attrs.frozen
class Loaded:
    """A dump in a scheduler, the time to decide at, and how many `seconds` reading took."""

    dump: formats.Dump
    scheduler: Scheduler
    now: float
    seconds: float
    remarks: Remarks

    def read_beside(self, files: list[str], scheduler_name: str) -> formats.Dump:
        """Read workloads to submit. It is an error if any would not be considered."""
        added = formats.read(*files, scheduler_name=scheduler_name, beside=self.dump)
        self.remarks.on_input(added)
        for problem in _unconsidered(added, scheduler_name):
            raise InputError(abridged(problem), source=", ".join(files))
        return added

    def add_daemon_sets(self) -> None:
        """For commands that make nodes: each DaemonSet's template, as a task without a node."""
        for template in self.dump._facts.daemon_sets:
            self.scheduler.cluster.apply(template)

    def assume_future_pods(self) -> None:
        jobs = self.scheduler.cluster.jobs.values()
        if names := sorted(job.name for job in jobs if awaits_pods(job) and job.info.min_resources):
            self.remarks.assume(
                "groups whose pods do not exist yet are taken to need their minResources in equal "
                f"pods, on any node: {', '.join(names)}"
            )


def add_output_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", choices=["text", "json"], default="text", help="default: text"
    )


def add_dump_arguments(
    parser: argparse.ArgumentParser, config_flag: str | None = "--config"
) -> None:
    """Without a `config_flag`, the command takes neither a configuration nor a time."""
    add = parser.add_argument
    add(
        "files",
        nargs="*",
        metavar="FILE",
        help="Kubernetes objects in JSON or YAML: a file, a folder, or - for standard input",
    )
    add("--kubeconfig", metavar="FILE", help="read from that cluster, in place of files")
    add("--context", metavar="NAME", help="read from that context of the kubeconfig")
    if config_flag is not None:
        add(
            config_flag,
            dest="config",
            metavar="FILE|PRESET",
            help=f"a scheduler configuration, or one of {', '.join(PRESETS)} "
            "(default: the ConfigMap among the files, else Volcano's own)",
        )
        add("--now", metavar="TIME", help="the time to decide at, such as 2026-08-01T12:00:00Z")
    add(
        "--scheduler-name",
        default="volcano",
        metavar="NAME",
        help="the schedulerName of the pods to place (default: volcano)",
    )
    add_output_argument(parser)


def load(options: argparse.Namespace, *, strict: bool = False) -> Loaded:
    """Unless `strict`, a name in the configuration that we do not know is only a warning."""
    now, remarks = _time(options.now), Remarks()
    warnings.showwarning = lambda message, *_, **__: remarks.warn(str(message))
    lenient = None if strict else remarks
    config = None if options.config is None else named_config(options.config, lenient)
    start = time.perf_counter()
    dump, cluster = read_cluster(options, remarks)
    seconds = time.perf_counter() - start
    config = config or config_in(dump, lenient)
    if config is None:
        config = Config()
        remarks.assume(
            "the input has no scheduler ConfigMap, so Volcano's default configuration applies; "
            "the answer may be another under yours"
        )
    for doubt in _doubts(dump, cluster, config):
        remarks.warn(doubt)
    scheduler = Scheduler(cluster, config)
    warn_of_unenforced_limits(scheduler._state)
    return Loaded(dump, scheduler, now, seconds, remarks)


def read_cluster(options: argparse.Namespace, remarks: Remarks) -> tuple[formats.Dump, Cluster]:
    """Read the files or the live cluster, and report what in them is passed over."""
    is_live = options.kubeconfig is not None or options.context is not None
    if is_live == bool(options.files):
        both = ", not both" * is_live
        raise InputError(f"give a FILE to read, or a cluster with --kubeconfig or --context{both}")
    # Millions of long-lived objects are made here; searching them for cycles would dominate.
    gc.disable()
    try:
        with progress("Reading"):
            if is_live:
                dump = _read_live(options, remarks)
            else:
                dump = formats.read(*options.files, scheduler_name=options.scheduler_name)
            cluster = Cluster(dump.objects)
        gc.freeze()
    finally:
        gc.enable()
    remarks.on_input(dump)
    if not cluster.nodes:
        remarks.warn("the input has no nodes; add them with 'kubectl get nodes -o json'")
    tasks = cluster.tasks.values()
    if any(task.node is None for task in tasks) and not any(task.job for task in tasks):
        remarks.warn(
            f"no pod has the schedulerName {options.scheduler_name!r}; see --scheduler-name"
        )
    return dump, cluster


def _read_live(options: argparse.Namespace, remarks: Remarks) -> formats.Dump:
    with LiveCluster(options.kubeconfig, options.context) as live:
        dump = formats.from_objects(live.objects(), options.scheduler_name)
    for warning in live.warnings:
        remarks.warn(warning)
    return dump


def _doubts(dump: formats.Dump, cluster: Cluster, config: Config) -> Iterator[str]:
    if unfed := [name for name in ("usage", "rescheduling") if name in config.plugins]:
        yield f"a dump holds no measurements of load, so these plugins get none: {', '.join(unfed)}"
    network = config.plugins.get("network-topology-aware")
    if network and not cluster._books.hypernodes and not getattr(network, "labels", None):
        limited = [
            name
            for name, job in sorted(cluster.jobs.items())
            if job.info.topology or any(policy.topology for policy in job.info.subgroups)
        ]
        if limited:
            yield f"the input has no HyperNodes to judge a topology limit by: {', '.join(limited)}"
    if untainted := sorted(n for n in dump._facts.not_ready if is_ready(cluster.nodes[n].info)):
        yield (
            "nodes that are not ready, but lack the taint that says so, still take tasks, as in "
            f"Volcano: {', '.join(untainted)}"
        )


def _unconsidered(added: formats.Dump, scheduler_name: str) -> Iterator[str]:
    pods = [info for info in added.objects if isinstance(info, TaskInfo)]
    if foreign := [pod.name for pod in pods if not pod.managed and not pod.node]:
        yield (
            f"these pods would not be considered, as their schedulerName is not "
            f"{scheduler_name!r}: {', '.join(foreign)}; set it, or see --scheduler-name"
        )
    for workload in added._facts.unread_workloads:
        yield f"{workload} would not be considered: its pods are not worked out"
    for name, (kind, _) in added._facts.suspended.items():
        yield f"{kind} {name} would not be considered: it is suspended, so it has no pods"


def named_config(name: str, lenient: Remarks | None = None) -> Config:
    """The configuration in the file of this name, or else the preset."""
    if name in PRESETS and not os.path.isfile(name):
        return Config.preset(name)
    if name != "-" and not os.path.exists(name):
        raise ConfigError(f"no such file or preset{suggestion(name, PRESETS)}", source=name)
    return _built(formats.read_config(name), name, lenient)


def config_in(dump: formats.Dump, lenient: Remarks | None) -> Config | None:
    if (content := dump.config) is None:
        return None
    origin = dump._configs[0]
    return _built(content, f"{origin.source}: ConfigMap {origin.name}".lstrip(": "), lenient)


def _built(content: dict[str, Any], source: str, lenient: Remarks | None) -> Config:
    if lenient is not None:
        content, unknown = without_unknown(content)
        for problem in unknown:
            lenient.warn(f"{source}: left out of the answer: {problem.partition('; choose')[0]}")
    try:
        return Config.from_dict(content)
    except InputError as error:
        error.source = source
        raise


def _time(text: str | None) -> float:
    try:
        return time.time() if text is None else formats.parse_time(text)
    except InputError as error:
        raise InputError(error.problem, field="--now") from None
