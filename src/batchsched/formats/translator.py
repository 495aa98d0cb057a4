"""Objects one at a time, as a watch on a live cluster delivers them."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from batchsched.cluster import Cluster, Inbox
from batchsched.errors import InputError, UsageError, suggestion
from batchsched.formats.claims import quotas
from batchsched.formats.claims.folding import read_references
from batchsched.formats.claims.following import Follower
from batchsched.formats.claims.kinds import CLAIM_KINDS, keep
from batchsched.formats.context import ReadContext
from batchsched.formats.fields import Fields
from batchsched.formats.groups import PodGroup, implied_pod_group, read_group
from batchsched.formats.kinds import READERS, Origin, kind_of, name_of, update_context
from batchsched.formats.pods import read_pod
from batchsched.model import (
    BudgetInfo,
    HyperNodeInfo,
    Info,
    JobInfo,
    NamespaceInfo,
    NodeInfo,
    QueueInfo,
    QuotaInfo,
    TaskInfo,
)

_TYPES: dict[str, type[Info]] = {
    "Namespace": NamespaceInfo,
    "Node": NodeInfo,
    "HyperNode": HyperNodeInfo,
    "Queue": QueueInfo,
    "ResourceQuota": QuotaInfo,
    "PodDisruptionBudget": BudgetInfo,
}
_WATCHED = frozenset({*_TYPES, *CLAIM_KINDS, "Pod", "PodGroup", "PriorityClass"})


class Translator:
    """Passes the events of a watch on to `target`: a `Cluster`, or from any thread its `inbox`.

    Events may come in any order across objects: when a PriorityClass or Namespace changes, the
    jobs that depend on it are applied again, and so are the nodes and pods that depend on a
    claim, a volume or a slice of devices.
    """

    def __init__(self, target: Cluster | Inbox, *, scheduler_name: str = "volcano"):
        if not isinstance(target, Cluster | Inbox):
            raise InputError(f"expected a Cluster or its inbox, got {target!r:.60}", field="target")
        self._target = target
        self._lock = threading.Lock()
        self._context = ReadContext(scheduler_name)
        self._follower = Follower(self._context, target.apply)
        self._uids: defaultdict[str, dict[str, str | None]] = defaultdict(dict)  # by kind and name
        self._groups: dict[str, PodGroup] = {}
        self._implied: dict[str, PodGroup] = {}
        self._members: dict[str, set[str]] = {}
        self._implied_job_of: dict[str, str] = {}  # pod -> its implied job
        self._skipped: dict[str, None] = {}

    def __repr__(self) -> str:
        return f"<Translator for {self._target!r}>"

    def apply(self, manifest: Mapping[str, Any], kind: str = "") -> None:
        """Report an object that was added or changed. Kinds that are not read are ignored.

        `kind` is for an object that does not carry its own, as in an API list.
        """
        with self._locked(), self._reading(manifest, kind) as (item, kind, name):
            if kind in _WATCHED:
                self._add(item, kind, name)

    def remove(self, manifest: Mapping[str, Any], kind: str = "") -> None:
        """Report a deleted object. Nothing happens if another uid has taken its name."""
        with self._locked(), self._reading(manifest, kind) as (item, kind, name):
            if kind in _WATCHED:
                uid = _uid(item)
                if uid is None or self._uids[kind].get(name) in (None, uid):
                    self._drop(kind, name, uid)

    def replace(self, kind: str, manifests: Iterable[Mapping[str, Any]]) -> None:
        """Report a full list of one kind: any earlier object that it lacks was deleted.

        A malformed item becomes a warning and keeps its earlier state, so that it stops no other.
        """
        if not isinstance(kind, str) or kind not in _WATCHED:
            problem = f"{kind!r:.60} is not a kind that is watched{suggestion(kind, _WATCHED)}"
            raise InputError(problem, field="kind")
        if isinstance(manifests, str | bytes | Mapping) or not isinstance(manifests, Iterable):
            problem = f"expected the items of a list, got {manifests!r:.60}"
            raise InputError(problem, field="manifests")
        items = list(manifests)  # a source that fails halfway must change nothing
        with self._locked():
            absent = dict(self._uids[kind])
            self._context.store.note_listed(kind)
            for manifest in items:
                try:
                    with self._reading(manifest, kind) as (item, found, name):
                        if found != kind:
                            raise item.error("kind", f"is not {kind}, which the list is of")
                        absent.pop(name, None)
                        self._add(item, kind, name)
                except InputError as error:
                    self._skipped[f"ignored {error}"] = None
            # Last, so that a cycle that starts meanwhile never sees more room than there is.
            for name, uid in absent.items():
                self._drop(kind, name, uid)

    def take_warnings(self) -> tuple[str, ...]:
        """What could not be taken into account since the last call. See `Dump.warnings`."""
        with self._lock:
            skipped, self._skipped = self._skipped, {}
            return (*skipped, *self._context.take_warnings())

    @contextmanager
    def _locked(self) -> Iterator[None]:
        if isinstance(self._target, Cluster) and self._target._books.in_session:
            raise UsageError("a session is open; give the Translator cluster.inbox instead")
        with self._lock:
            yield
            self._follower.catch_up()

    @contextmanager
    def _reading(self, manifest: object, implied: str) -> Iterator[tuple[Fields, str, str]]:
        self._context.subject = ""
        try:
            item = Fields(manifest)
            kind, is_read = kind_of(item, implied, for_volcano=self._context.is_volcano)
            name = name_of(kind, item) if is_read else ""
            self._context.subject = f"{kind} {name}"
            yield item, kind, name
        except InputError as error:
            raise Origin().locate(error, self._context.subject) from None
        except RecursionError:
            raise InputError("is nested too deeply", subject=self._context.subject) from None

    def _add(self, item: Fields, kind: str, name: str) -> None:
        context, uid = self._context, _uid(item)
        if kind == "Pod":
            self._add_pod(item, name)
        elif kind == "PodGroup":
            self._groups[name] = read_group(item, name, context)
            self._target.apply(self._groups[name].job)
        elif kind in CLAIM_KINDS:
            keep(kind, name, CLAIM_KINDS[kind].read(item, name, context), context.store)
        else:
            info = READERS[kind](item, name, context) if kind in READERS else None
            if kind in ("PriorityClass", "Namespace"):
                update_context(kind, name, item, context)
                self._refresh()
            if isinstance(info, QueueInfo):
                quotas.note_queue(name, info, context.store)
            if isinstance(info, NodeInfo):
                self._follower.add_node(info)
            elif info is not None:
                self._target.apply(info)
        self._uids[kind][name] = uid

    def _drop(self, kind: str, name: str, uid: str | None) -> None:
        self._uids[kind].pop(name, None)
        self._follower.drop(kind, name)
        if kind == "Pod":
            self._target.remove(TaskInfo, name, uid=uid)
            self._leave_implied_job(name)
        elif kind == "PodGroup":
            was_real = self._groups.pop(name, None) is not None
            if was_real or name not in self._implied:
                self._target.remove(JobInfo, name, uid=uid)
            if was_real and name in self._implied:
                self._target.apply(self._implied[name].job)
        elif kind in _TYPES:
            self._target.remove(_TYPES[kind], name)
        if kind in CLAIM_KINDS:
            keep(kind, name, None, self._context.store)
        elif kind == "Queue":
            quotas.note_queue(name, None, self._context.store)
        elif kind == "Node":
            self._context.card_memory.pop(name, None)
        elif kind in ("PriorityClass", "Namespace"):
            update_context(kind, name, None, self._context)
            self._refresh()

    def _add_pod(self, pod: Fields, name: str) -> None:
        task, is_implied = read_pod(pod, name, self._context)
        references = read_references(pod, name, self._context)
        job = task.job if is_implied else None
        if job is not None and job not in self._implied:
            self._implied[job] = implied_pod_group(task, pod, {}, bool(task.node), self._context)
            if job not in self._groups:
                self._target.apply(self._implied[job].job)
        self._follower.add_pod(task, references)
        if self._implied_job_of.get(name) != job:
            self._leave_implied_job(name)
        if job is not None:
            self._implied_job_of[name] = job
            self._members.setdefault(job, set()).add(name)

    def _leave_implied_job(self, pod: str) -> None:
        """An implied job goes with its last pod."""
        job = self._implied_job_of.pop(pod, None)
        if job is None:
            return
        self._members[job].remove(pod)
        if not self._members[job]:
            del self._members[job], self._implied[job]
            if job not in self._groups:
                self._target.remove(JobInfo, job)

    def _refresh(self) -> None:
        for groups in (self._groups, self._implied):
            for name, group in groups.items():
                groups[name] = fresh = group.refreshed(self._context)
                if fresh is not group and (groups is self._groups or name not in self._groups):
                    self._target.apply(fresh.job)


def _uid(item: Fields) -> str | None:
    return item.child("metadata").text("uid") or None
