"""Objects one at a time, as a watch on a live cluster delivers them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from batchsched.errors import InputError
from batchsched.formats.context import Context
from batchsched.formats.fields import Fields
from batchsched.formats.groups import Group, implied_by, read_group
from batchsched.formats.kinds import READERS, Origin, kind_of, name_of, remember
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

Removal = tuple[type[Info], str, str | None]

_TYPES: dict[str, type[Info]] = {
    "Namespace": NamespaceInfo,
    "Node": NodeInfo,
    "HyperNode": HyperNodeInfo,
    "Queue": QueueInfo,
    "ResourceQuota": QuotaInfo,
    "PodDisruptionBudget": BudgetInfo,
}


class Translator:
    """Turns the events of a watch into values for `Cluster.apply` and `Cluster.remove`.

    Events may come in any order across objects: when a PriorityClass or Namespace changes, the
    jobs that depend on it are given again. Use it from one thread at a time.
    """

    def __init__(self, scheduler_name: str = "volcano"):
        self._context = Context(scheduler_name)
        self._groups: dict[str, Group] = {}
        self._implied: dict[str, Group] = {}
        self._members: dict[str, set[str]] = {}
        self._strays: dict[str, tuple[str, str | None]] = {}  # pod -> its implied job, its uid

    def translate(self, manifest: Mapping[str, Any], kind: str = "") -> list[Info]:
        """The values to apply for an object that was added or changed; none for other kinds.

        `kind` is for the items of an API list, which do not carry theirs.
        """
        context = self._context
        with self._reading(manifest, kind) as (item, kind, name):
            if kind == "Pod":
                return self._pod(item, name)
            if kind == "PodGroup":
                self._groups[name] = read_group(item, name, context)
                return [self._groups[name].job]
            values = [READERS[kind](item, name, context)] if kind in READERS else []
            if kind in ("PriorityClass", "Namespace"):
                remember(kind, name, item, context)
                values += self._refresh()
            return values

    def forget(
        self, manifest: Mapping[str, Any], kind: str = ""
    ) -> tuple[list[Removal], list[Info]]:
        """For a deleted object: each `(type, name, uid)` to remove, and values to apply."""
        with self._reading(manifest, kind) as (item, kind, name):
            uid = item.child("metadata").text("uid") or None
            if kind == "Pod":
                return [(TaskInfo, name, uid), *self._leave(name, uid)], []
            if kind == "PodGroup":
                return self._forget_group(name, uid)
            removals: list[Removal] = [(_TYPES[kind], name, None)] if kind in _TYPES else []
            if kind == "Node":
                self._context.card_memory.pop(name, None)
            if kind in ("PriorityClass", "Namespace"):
                remember(kind, name, None, self._context)
                return removals, self._refresh()
            return removals, []

    def take_warnings(self) -> tuple[str, ...]:
        """What could not be taken into account since the last call. See `Dump.warnings`."""
        return self._context.take_warnings()

    @contextmanager
    def _reading(self, manifest: object, implied: str) -> Iterator[tuple[Fields, str, str]]:
        self._context.subject = ""
        try:
            item = Fields(manifest)
            kind, is_read = kind_of(item, implied)
            name = name_of(kind, item) if is_read else ""
            self._context.subject = f"{kind} {name}"
            yield item, kind, name
        except InputError as error:
            raise Origin().blame(error, self._context.subject) from None
        except RecursionError:
            raise InputError("is nested too deeply", subject=self._context.subject) from None

    def _pod(self, pod: Fields, name: str) -> list[Info]:
        task, is_implied = read_pod(pod, name, self._context)
        if not is_implied or task.job is None:
            return [task]
        values: list[Info] = [task]
        if task.job not in self._implied:
            group = implied_by(task, pod, {}, bool(task.node), self._context)
            self._implied[task.job] = group
            if task.job not in self._groups:
                values.insert(0, group.job)
        if name in self._strays and self._strays[name][0] != task.job:
            self._leave(name, None)
        self._strays[name] = task.job, task.uid
        self._members.setdefault(task.job, set()).add(name)
        return values

    def _leave(self, pod: str, uid: str | None) -> list[Removal]:
        """An implied job goes with its last pod."""
        if pod not in self._strays or (uid and self._strays[pod][1] not in (None, uid)):
            return []
        job, _ = self._strays.pop(pod)
        self._members[job].remove(pod)
        if self._members[job]:
            return []
        del self._members[job], self._implied[job]
        return [] if job in self._groups else [(JobInfo, job, None)]

    def _forget_group(self, name: str, uid: str | None) -> tuple[list[Removal], list[Info]]:
        if name in self._groups and (uid is None or self._groups[name].job.uid in (None, uid)):
            del self._groups[name]
            if name in self._implied:
                return [(JobInfo, name, uid)], [self._implied[name].job]
        return [(JobInfo, name, uid)], []

    def _refresh(self) -> list[Info]:
        changed: list[Info] = []
        for groups in (self._groups, self._implied):
            for name, group in groups.items():
                groups[name] = fresh = group.refreshed(self._context)
                if fresh is not group and (groups is self._groups or name not in self._groups):
                    changed.append(fresh.job)
        return changed
