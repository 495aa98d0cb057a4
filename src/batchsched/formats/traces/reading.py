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
from batchsched.formats.traces.jobs import read_jobs
from batchsched.formats.traces.nodes import read_nodes
from batchsched.formats.traces.swf import is_swf, read_swf
from batchsched.formats.traces.workload import GPU, Workload
from batchsched.model import NodeInfo

_MANIFEST = re.compile(r"""\A[\s\[]*\{|^[ -]*["']?(apiVersion|kind)["']?\s*:\s""", re.MULTILINE)


def read_workload(trace: Source, nodes: Source | None = None) -> Workload:
    """Read a trace, and the cluster to replay it on. Each kind of file is known by its content.

    Args:
        trace: An SWF log, a table of jobs (openb's or our own), or a Kubernetes dump.
        nodes: A table of nodes, or a dump as the starting state. A table of jobs needs it. Without
            it, an SWF log runs on one pool of processors.
    """
    jobs_file = _File.load(trace)
    nodes_file = None if nodes is None else _File.load(nodes)
    cluster = nodes_file.dump() if nodes_file else None
    workload = jobs_file.dump() or _read_trace(jobs_file, cluster, pooled=nodes is None)
    if nodes_file:
        cards = any(job.card_requests for job in workload.jobs)
        cluster = cluster or read_nodes(nodes_file.text, nodes_file.name, cards=cards)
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
        elif _MANIFEST.search(self.text[: 2**16]):
            file = io.BytesIO(self.text.encode())  # standard input can be read only once
            file.name = self.name
            dump = read(file)
        else:
            return None
        try:
            return Workload(dump.objects, notes=dump.warnings, config=dump.config)
        except ConfigError as error:
            return Workload(dump.objects, notes=[*dump.warnings, f"ignored {error}"])


def _read_trace(file: _File, cluster: Workload | None, *, pooled: bool) -> Workload:
    if is_swf(file.text, file.name):
        workload = read_swf(file.text, file.name, pooled=pooled)
    else:
        only_cards = cluster is not None and not _any_node(cluster, lambda n: GPU in n.allocatable)
        workload = read_jobs(file.text, file.name, cards=only_cards)
    if not workload.jobs:
        causes = ", ".join(f"{cause} ({count:,})" for cause, count in workload.dropped.items())
        raise InputError(f"holds no jobs{'; dropped: ' * bool(causes)}{causes}", source=file.name)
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
