"""Telling the kinds of file apart, and joining a trace with its cluster."""

import io
import os
import re
from collections import Counter
from collections.abc import Callable

import attrs

from batchsched.errors import ConfigError, InputError
from batchsched.formats.dump import read
from batchsched.formats.files import Source, open_sources
from batchsched.formats.traces.batsim import is_batsim, read_batsim
from batchsched.formats.traces.jobs import read_jobs
from batchsched.formats.traces.nodes import read_nodes
from batchsched.formats.traces.splitting import Splitter
from batchsched.formats.traces.swf import is_swf, read_swf
from batchsched.formats.traces.workload import GPU, Workload, without_lost_dependencies
from batchsched.model import NodeInfo

MISSING_ESTIMATES = ("runtime", "drop", "keep")

_MANIFEST = re.compile(r"""\A[\s\[]*\{|^[ -]*["']?(apiVersion|kind)["']?\s*:\s""", re.MULTILINE)


def read_workload(
    trace: Source, nodes: Source | None = None, *, missing_estimates: str | None = None
) -> Workload:
    """Read a trace, and the cluster to replay it on. Each kind of file is known by its content.

    Args:
        trace: An SWF log, the output of `sacct`, a Batsim workload, a table of jobs, or a
            Kubernetes dump.
        nodes: A table of nodes, or a dump as the starting state. Without it, an SWF log or a Batsim
            workload runs on one pool of processors.
        missing_estimates: For a job with no estimate: "runtime" gives it its run time, "drop"
            leaves it out, and "keep" leaves it with none. By default, a trace with no estimates at
            all takes its run times; otherwise an SWF log drops such jobs, and others keep them.
    """
    if missing_estimates not in (None, *MISSING_ESTIMATES):
        problem = f"expected one of {', '.join(MISSING_ESTIMATES)}, got {missing_estimates!r:.60}"
        raise InputError(problem, field="missing_estimates")
    jobs_file = _File.load(trace)
    nodes_file = None if nodes is None else _File.load(nodes)
    dump = nodes_file.dump() if nodes_file else None
    cluster = dump
    if nodes_file and dump is None:
        cluster = read_nodes(nodes_file.text, nodes_file.name, cards=False)
    only_cards = dump is not None and not _any_node(dump, lambda node: GPU in node.allocatable)
    workload = jobs_file.dump() or _read_trace(jobs_file, cluster, missing_estimates, only_cards)
    if nodes_file and cluster:
        if dump is None and any(job.card_requests for job in workload.jobs):
            cluster = read_nodes(nodes_file.text, nodes_file.name, cards=True)
        workload = attrs.evolve(
            workload,
            objects=[*cluster.objects, *workload.objects],
            dropped=Counter(workload.dropped) + Counter(cluster.dropped),
            notes=[*workload.notes, *cluster.notes],
            config=workload.config or cluster.config,
        )
    _check_nodes(workload, (nodes_file or jobs_file).name)
    return attrs.evolve(workload, name=os.path.basename(jobs_file.name.rstrip("/")))


@attrs.frozen
class _File:
    name: str
    text: str
    is_folder: bool = False

    @classmethod
    def load(cls, source: Source) -> "_File":
        if isinstance(source, str | os.PathLike) and os.path.isdir(source):
            return cls(os.fspath(source), "", is_folder=True)
        [(name, text)] = open_sources([source])
        return cls(name, text.rstrip("\x1a"))

    def dump(self) -> Workload | None:
        if self.is_folder:
            dump = read(self.name)
        elif _MANIFEST.search(self.text[: 2**16]) and not is_batsim(self.text):
            file = io.BytesIO(self.text.encode())  # standard input can be read only once
            file.name = self.name
            dump = read(file)
        else:
            return None
        try:
            return Workload(dump.objects, notes=dump.warnings, config=dump.config)
        except ConfigError as error:
            return Workload(dump.objects, notes=[*dump.warnings, f"ignored {error}"])


def _read_trace(
    file: _File, cluster: Workload | None, missing_estimates: str | None, only_cards: bool
) -> Workload:
    objects = cluster.objects if cluster else ()
    splitter = Splitter(info for info in objects if isinstance(info, NodeInfo))
    on_nodes = splitter if cluster else None
    try:
        if is_batsim(file.text):
            workload = read_batsim(file.text, file.name, on_nodes)
        elif is_swf(file.text, file.name):
            workload = read_swf(file.text, file.name, on_nodes, drop=missing_estimates is None)
        else:
            workload = read_jobs(file.text, file.name, splitter, cards=only_cards)
    except InputError as error:
        where = {
            "source": error.source or file.name,
            "subject": error.subject,
            "field": error.field,
        }
        raise InputError(error.problem, **where) from None
    workload = attrs.evolve(workload, notes=[*workload.notes, *splitter.notes])
    workload = _with_estimates(workload, missing_estimates)
    if not workload.jobs:
        causes = ", ".join(f"{cause} ({count:,})" for cause, count in workload.dropped.items())
        raise InputError(f"holds no jobs{'; dropped: ' * bool(causes)}{causes}", source=file.name)
    return workload


def _with_estimates(workload: Workload, choice: str | None) -> Workload:
    lacking = {
        job.name for job in workload.jobs if job.estimate is None and job.duration is not None
    }
    if lacking and choice == "drop":
        jobs = without_lost_dependencies([job for job in workload.jobs if job.name not in lacking])
        dropped = {**workload.dropped, "no estimate": len(lacking)}
        return attrs.evolve(workload, jobs=jobs, dropped=dropped)
    if lacking and (choice == "runtime" or (choice is None and len(lacking) == len(workload.jobs))):
        jobs = [
            attrs.evolve(job, estimate=job.duration) if job.name in lacking else job
            for job in workload.jobs
        ]
        note = f"{len(lacking):,} jobs have no estimate, and were given their run time"
        return attrs.evolve(workload, jobs=jobs, notes=[*workload.notes, note])
    return workload


def _check_nodes(workload: Workload, source: str) -> None:
    if not _any_node(workload, lambda node: True):
        raise InputError("describes no nodes; name a file of them with --nodes", source=source)
    sharing = next((job for job in workload.jobs if job.card_requests), None)
    if sharing and not _any_node(workload, lambda node: bool(node.cards)):
        problem = f"no node has GPU cards that can be shared, which job {sharing.name!r} needs"
        raise InputError(problem, source=source)


def _any_node(workload: Workload, test: Callable[[NodeInfo], bool]) -> bool:
    return any(isinstance(info, NodeInfo) and test(info) for info in workload.objects)
