"""The arguments that commands on a cluster dump share, and loading what they name."""

import argparse
import gc
import os
import time

import attrs

from batchsched import Cluster, Config, Scheduler, formats
from batchsched.cli.output import progress, warn
from batchsched.errors import ConfigError, InputError, suggestion
from batchsched.framework.extension.presets import PRESETS


@attrs.frozen
class Loaded:
    """A dump in a scheduler, the time to decide at, and how many `seconds` reading took."""

    dump: formats.Dump
    scheduler: Scheduler
    now: float
    seconds: float

    @property
    def remarks(self) -> dict[str, object]:
        return remarks(self.dump)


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
        nargs="+",
        metavar="FILE",
        help="Kubernetes objects in JSON or YAML: a file, a folder, or - for standard input",
    )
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


def load(options: argparse.Namespace) -> Loaded:
    now = _time(options.now)
    config = None if options.config is None else named_config(options.config)
    start = time.perf_counter()
    dump, cluster = read_cluster(options)
    seconds = time.perf_counter() - start
    config = config or _config_in(dump)
    if unfed := [name for name in ("usage", "rescheduling") if name in config.plugins]:
        doubt = f"a dump holds no measurements of usage, so none reach {' and '.join(unfed)}"
        dump = attrs.evolve(dump, warnings=(*dump.warnings, doubt))
        warn(f"warning: {doubt}")
    return Loaded(dump, Scheduler(cluster, config), now, seconds)


def read_cluster(options: argparse.Namespace) -> tuple[formats.Dump, Cluster]:
    """Read the files, and report what in them is passed over."""
    # Millions of long-lived objects are made here; searching them for cycles would dominate.
    gc.disable()
    try:
        with progress("Reading"):
            dump = formats.read(*options.files, scheduler_name=options.scheduler_name)
            cluster = Cluster(dump.objects)
        gc.freeze()
    finally:
        gc.enable()
    report_remarks(dump)
    _doubt_input(cluster, options.scheduler_name)
    return dump, cluster


def remarks(dump: formats.Dump) -> dict[str, object]:
    """What the input held that was not taken into account, for an answer in JSON."""
    return {"warnings": dump.warnings, "skipped": dump.skipped}


def report_remarks(dump: formats.Dump) -> None:
    for warning in dump.warnings:
        warn(f"warning: {warning}")
    if dump.skipped:
        warn(f"note: skipped {', '.join(f'{n} {kind}' for kind, n in dump.skipped.items())}")


def named_config(name: str) -> Config:
    """The configuration in the file of this name, or else the preset."""
    if name in PRESETS and not os.path.isfile(name):
        return Config.preset(name)
    if name != "-" and not os.path.exists(name):
        raise ConfigError(f"no such file or preset{suggestion(name, PRESETS)}", source=name)
    content = formats.read_config(name)
    try:
        return Config.from_dict(content)
    except InputError as error:
        error.source = name
        raise


def _config_in(dump: formats.Dump) -> Config:
    content = dump.config
    try:
        return Config.from_dict(content or {})
    except InputError as error:
        origin = dump._configs[0]
        error.source = f"{origin.source}: ConfigMap {origin.name}"
        raise


def _doubt_input(cluster: Cluster, scheduler_name: str) -> None:
    if not cluster.nodes:
        warn("warning: the input has no nodes; add them with 'kubectl get nodes -o json'")
    tasks = cluster.tasks.values()
    if any(task.node is None for task in tasks) and not any(task.job for task in tasks):
        warn(f"warning: no pod has the schedulerName {scheduler_name!r}; see --scheduler-name")


def _time(text: str | None) -> float:
    try:
        return time.time() if text is None else formats.parse_time(text)
    except InputError as error:
        raise InputError(error.problem, field="--now") from None
