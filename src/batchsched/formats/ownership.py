"""Which workloads of a dump have their pods in it, directly or through what they own.

A dump seldom holds every link between a workload and its pods. Where one is missing, the labels
and the names that controllers give stand in for it.
"""

import re
from collections.abc import Iterator

from batchsched.formats.context import ReadContext
from batchsched.formats.fields import Fields
from batchsched.formats.inventory import Inventory
from batchsched.formats.kinds import ONLY_OWNERS, VOLCANO_CRON_JOB, VOLCANO_JOB, owner_kind
from batchsched.formats.pods import controller
from batchsched.formats.workloads import NAME_LABELS, WORKLOADS
from batchsched.model import TaskInfo

Key = tuple[str, str]
"""A kind, and namespace/name."""

_NAMED_AFTER = {
    "ReplicaSet": (re.compile(r"(.+)-[^-]+"), ("Deployment",)),
    "RayCluster": (re.compile(r"(.+?)(?:-raycluster)?-[a-z0-9]{5}"), ("RayJob", "RayService")),
    "Job": (re.compile(r"(.+)-[0-9]{8,}"), ("CronJob",)),
    VOLCANO_JOB: (re.compile(r"(.+)-[0-9]{8,}"), (VOLCANO_CRON_JOB,)),
}


class Ownership:
    def __init__(self, inventory: Inventory):
        self._inventory = inventory
        self._owners: dict[Key, list[Key]] = {
            (kind, manifest.name): keys
            for kind in (*WORKLOADS, *ONLY_OWNERS, *inventory.unread_workloads)
            for manifest, keys in inventory.each(kind, _controllers)
        }
        self.with_children = {key for keys in self._owners.values() for key in keys}
        self.with_pods = self._above({key for keys in self._of("Pod").values() for key in keys})
        self.groups = {
            key: group for group, keys in self._of("PodGroup").items() for key in self._above(keys)
        }

    def parents(self, kind: str, name: str) -> list[Key]:
        """The workload that controls this one, if that is in the input."""
        return [key for key in self._owners[kind, name] if key in self._owners]

    def is_owned(self, kind: str, name: str) -> bool:
        return bool(self._owners[kind, name])

    def _of(self, kind: str) -> dict[str, set[Key]]:
        found = self._inventory.each(kind, _sources)
        return {manifest.name: keys for manifest, keys in found}

    def _above(self, keys: set[Key]) -> set[Key]:
        """The `keys`, their owners, those owners' owners, and so on."""
        found, pending = set(), list(keys)
        while pending:
            if (key := pending.pop()) not in found:
                found.add(key)
                pending += self._owners[key] if key in self._owners else _guess_owners(*key)
        return found


def _controllers(item: Fields, name: str, context: ReadContext) -> list[Key]:
    owner = controller(item.child("metadata"))
    return [(owner_kind(owner), f"{name.partition('/')[0]}/{owner.text('name')}")] if owner else []


def _sources(item: Fields, name: str, context: ReadContext) -> set[Key]:
    """The workloads that a pod or a PodGroup may have come from."""
    keys, labels = _controllers(item, name, context), item.child("metadata").child("labels")
    direct = keys[0][0] if keys else ""
    for label, kinds in NAME_LABELS.items():
        if label in labels.raw and direct not in kinds:
            keys += [(kind, f"{name.partition('/')[0]}/{labels.text(label)}") for kind in kinds]
    return set(keys)


def workloads_of(task: TaskInfo) -> set[str]:
    """The workloads that a task may have come from, each as `Kind/name`."""
    kind, _, name = (task.owner or "").partition("/")
    keys = [(kind, name), *_guess_owners(kind, name)]
    for label, kinds in NAME_LABELS.items():
        if label in task.labels and kind not in kinds:
            keys += [(one, task.labels[label]) for one in kinds]
    return {f"{kind}/{name}" for kind, name in keys if kind}


def _guess_owners(kind: str, name: str) -> Iterator[Key]:
    if kind in _NAMED_AFTER:
        pattern, kinds = _NAMED_AFTER[kind]
        if match := pattern.fullmatch(name):
            yield from ((owner, match[1]) for owner in kinds)
