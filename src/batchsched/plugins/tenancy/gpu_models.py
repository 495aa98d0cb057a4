"""Caps and shares for each model of GPU.

Which model a task uses is known only once it has a node. So these are no resources of their own:
a cap is a filter on the model's nodes, and a share is an entitlement to them.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from batchsched.framework import (
    BoundedFilter,
    Claim,
    Column,
    Domain,
    Entitlement,
    Filter,
    Job,
    Mask,
    Nodes,
    Plugin,
    Queue,
    Reads,
    Session,
    Tally,
    Task,
    argument,
    hook,
    register_plugin,
)
from batchsched.model import TaskInfo
from batchsched.plugins.rules.peers import Fellows

_OTHERS = "*"

Caps = tuple[tuple[str, int], ...]


@register_plugin("gpumodels")
@attrs.frozen(kw_only=True)
class GpuModels(Plugin):
    """Apply `model_capability` and `model_deserved` to the `resource`, by the nodes' `label`."""

    label: str = argument("gpumodels.label", "nvidia.com/gpu.product")
    resource: str = argument("gpumodels.resource", "nvidia.com/gpu")

    @hook
    def enforces(self) -> tuple[str, ...]:
        return ("model_capability", "model_deserved")

    def rules(self, session: Session, task: Task) -> Iterable[Filter]:
        caps = self._models(session).caps
        if not caps or task.job is None or not (amount := task.demand.get(self.resource)):
            return ()
        own = caps.get(task.job.queue, ())
        return [_WithinCap(_Held(self.resource), self.label, *cap, amount) for cap in own]

    @hook
    def entitlements(self, session: Session, queue: Queue) -> Iterator[Entitlement]:
        models = self._models(session)
        for model, owner in models.owners.get(queue, {}).items():
            held = models.held(session)
            if (owed := owner.info.model_deserved[model] - held[owner, model]) <= 0:
                continue
            loans = {}
            for other in session.queues.values():
                theirs = models.owners.get(other, {}).get(model)
                kept = theirs.info.model_deserved[model] if theirs else 0
                loan = min(held[other, model], held[theirs or other, model] - kept)
                if loan > 0 and theirs is not owner:
                    loans[other] = loan
            rows = np.flatnonzero(session.columns.labelled(self.label, [model]))
            yield Entitlement(Domain(model, rows), self.resource, owed, loans)

    def forbids(self, session: Session, claim: Claim, victims: Sequence[Task]) -> str | None:
        models, job = self._models(session), victims[0].job
        if claim.kind != "reclaim" or job is None or not (owners := models.owners.get(job.queue)):
            return None
        reason = None
        for model in sorted(models.used_by(session, victims)):
            owner = owners.get(model)
            if owner is None or owner in (claim.job.queue, *claim.job.queue.ancestors):
                return None
            if models.held(session)[owner, model] > (share := owner.info.model_deserved[model]):
                return None
            reason = f"queue {owner.name!r} is within its share of {share} {model}"
        return reason

    def claim_key(self, session: Session, claim: Claim) -> None:
        return None

    def _models(self, session: Session) -> "_Models":
        return session.derived(self, lambda: _Models(session, self))


class _Models:
    """What the queues state, and what they hold.

    Attributes:
        caps: For each queue, the caps on it and above it: whose each is, and whom it covers.
        owners: For each queue and model, the nearest at or above it that states a share.
    """

    def __init__(self, session: Session, plugin: GpuModels):
        self._plugin = plugin
        self.caps: dict[Queue, list[tuple[str, tuple[str, ...], Caps]]] = {}
        self.owners: dict[Queue, dict[str, Queue]] = {}
        self._held = Counter[tuple[Queue, str]]()
        self._by_job: dict[Job, dict[tuple[Queue, str], int]] | None = None
        for _, queue in sorted(session.queues.items()):
            for level in reversed((queue, *queue.ancestors)):
                if caps := _caps(level):
                    self.caps.setdefault(queue, []).append((level.name, _subtree(level), caps))
                for model in sorted(level.info.model_deserved):
                    self.owners.setdefault(queue, {})[model] = level

    def used_by(self, session: Session, tasks: Iterable[Task]) -> Counter[str]:
        gpus, label, used = self._plugin.resource, self._plugin.label, Counter[str]()
        for task in tasks:
            holds = gpus in task.demand and task.status in ("bound", "pipelined")
            if holds and (node := session.nodes.get(task.node or "")):
                used[node.info.labels.get(label, "")] += task.demand[gpus]
        return used

    def held(self, session: Session) -> Counter[tuple[Queue, str]]:
        """By model, for each queue with those below it."""
        changed: Iterable[Job] | None = session.changed_jobs(self._plugin)
        by_job, self._by_job = self._by_job, None  # an exception must leave nothing half counted
        if changed is None or by_job is None:
            changed = [job for queue in session.queues.values() for job in queue.jobs]
            by_job, self._held = {}, Counter()
        for job in changed:
            self._held.subtract(by_job.pop(job, {}))
            if used := self.used_by(session, job.tasks.values()):
                line = (job.queue, *job.queue.ancestors)
                by_job[job] = {(queue, model): n for queue in line for model, n in used.items()}
                self._held.update(by_job[job])
        self._by_job = by_job
        return self._held


def _subtree(queue: Queue) -> tuple[str, ...]:
    return queue.name, *(name for child in queue.children for name in _subtree(child))


def _caps(queue: Queue) -> Caps:
    """What cannot be reclaimed is not lent."""
    info = queue.info
    caps = dict(info.model_capability)
    for model, share in () if info.reclaimable else info.model_deserved.items():
        caps[model] = min(share, caps.get(model, caps.get(_OTHERS, share)))
    return tuple(sorted(caps.items()))


@attrs.frozen
class _Held(Tally):
    """The GPUs of each queue's own jobs."""

    resource: str

    def amounts(self, task: Task) -> Iterable[tuple[Hashable, int]]:
        amount = task.demand.get(self.resource)
        return [(task.job.info.queue, amount)] if task.job and amount else ()


@attrs.frozen(cache_hash=True)
class _WithinCap(BoundedFilter):
    tally: _Held
    label: str
    queue: str
    subtree: tuple[str, ...]
    caps: Caps
    amount: int

    reads = Reads.ALL_NODES
    order_matters = False

    @property
    def reason(self) -> str:
        caps = ", ".join(f"{n} {'of others' if it == _OTHERS else it}" for it, n in self.caps)
        return f"of a GPU model that would take queue {self.queue!r} past its cap ({caps})"

    def _left(self, nodes: Nodes, *, evicting: bool = False) -> NDArray[np.float64]:
        """Of each node's model."""
        caps = dict(self.caps)
        others = caps.get(_OTHERS, np.inf)

        def cap(model: str | None) -> float:
            return np.inf if model is None else float(min(caps.get(model, others), 2**62))

        left: NDArray[np.float64] = nodes.by_label(self.label, cap).astype(float)
        if not evicting:
            held = [nodes.tally(self.tally, name, terminating=False) for name in self.subtree]
            left -= nodes.domain_sum(np.sum(held, axis=0), self.label)
        return left

    def passes(self, nodes: Nodes) -> Mask:
        return self._left(nodes) >= self.amount

    def traits(self, nodes: Nodes) -> Sequence[NDArray[Any]]:
        return [nodes.domains(self.label)]

    def most_in_all(
        self, nodes: Nodes, task: TaskInfo, fellows: Fellows, slots: Column, evicting: bool
    ) -> int:
        models = nodes.domains(self.label)
        room = np.bincount(models, slots)
        room[models] = np.minimum(room[models], self._left(nodes, evicting=evicting) / self.amount)
        return int(np.floor(np.maximum(room, 0)).sum())
