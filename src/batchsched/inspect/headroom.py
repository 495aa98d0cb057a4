"""How many more copies of a workload would start now.

The jobs that already wait have their turn on a fork. Copies are then submitted behind them in ever
larger batches, with eviction off, until one does not start whole. So the count is of copies that
the real scheduler placed, and the limit is that scheduler's reason for the next one.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from batchsched.cluster import Cluster, TaskStatus
from batchsched.errors import InputError
from batchsched.framework.explanation import Gate
from batchsched.inspect.admission import PodAdmission
from batchsched.inspect.pods import create_missing_pods, replacement
from batchsched.inspect.validation import check_scheduler, listed_objects
from batchsched.inspect.variants import reconfigured, without_eviction
from batchsched.model import Info, JobInfo, JobPhase, Selector, Spread, TaskInfo
from batchsched.model.constraints import Constraint, TaskTerm
from batchsched.model.growing import Growing
from batchsched.scheduler import Scheduler, _time

_MOST_TASKS = 20_000
_MOST_CYCLES = 5
_GROWTH = 4
_COPY = re.compile(r"\.copy-\d+")


@attrs.frozen(kw_only=True)
class Capacity(Growing):
    """The number of copies that `fits`, and why the next one is `limited_by` something.

    Attributes:
        gate: What holds that next copy back. None if a namespace's quota or a webhook refuses it.
        exact: False if the count stopped, at 20,000 tasks, before anything limited it.
        nodes: How many of the copies' tasks each node takes.
    """

    fits: int
    limited_by: str
    gate: Gate | None
    exact: bool
    nodes: Mapping[str, int]


def capacity(scheduler: Scheduler, like: Iterable[Info], now: float | None = None) -> Capacity:
    """Count the copies of a workload that would start now, whole and evicting nobody.

    `like` holds the workload's tasks and jobs. Nothing is changed.
    """
    check_scheduler(scheduler)
    now, objects = _time(now), listed_objects("like", like)
    template = _Template(objects, scheduler.cluster, now)
    fork = scheduler.fork()
    cluster = fork.cluster
    # Queues and the like that come with the workload are there once, for all its copies.
    for info in objects:
        if not isinstance(info, TaskInfo | JobInfo):
            cluster.apply(info)
    create_missing_pods(cluster)
    fork.run_cycle(now)
    fork = reconfigured(fork, without_eviction(fork.config))
    _run_until_quiet(fork, now)
    admission, most = PodAdmission(cluster), max(_MOST_TASKS // len(template.tasks), 1)
    copies: list[list[str]] = []
    refusal: str | None = None
    while refusal is None and len(copies) < most:
        earlier = len(copies)
        while refusal is None and len(copies) < min(_GROWTH * (earlier + 1), most):
            jobs, tasks = template.copy(len(copies))
            for job in jobs:
                cluster.apply(job)
            if (refusal := next(filter(None, map(admission.admit, tasks)), None)) is None:
                copies.append([task.name for task in tasks if not task.gates])
                for task in tasks:
                    cluster.apply(task)
        _run_until_quiet(fork, now)
        if waiting := [
            name for names in copies[earlier:] for name in names if not _runs(cluster, name)
        ]:
            reason, gate = _limit(fork, waiting[0], alone=len(template.tasks) == 1)
            return _answer(cluster, copies, reason, gate, exact=True)
    unlimited = f"nothing within the first {most:,} copies, where the count stops"
    return _answer(cluster, copies, refusal or unlimited, None, exact=refusal is not None)


def _run_until_quiet(fork: Scheduler, now: float) -> None:
    """What one cycle binds may let the next admit more."""
    for _ in range(_MOST_CYCLES):
        result = fork.run_cycle(now)
        if not result.binds and JobPhase.INQUEUE not in result.phases.values():
            return


def _runs(cluster: Cluster, task: str) -> bool:
    return cluster.tasks[task].status is TaskStatus.BOUND


def _limit(fork: Scheduler, name: str, *, alone: bool) -> tuple[str, Gate | None]:
    explanation = fork.explain(name)
    if explanation.gate is None:
        return "the nodes: the next copy fits only once terminating tasks have left", Gate.NODES
    reason, member = explanation.reason, explanation.task
    if member and not alone and member not in reason:
        reason = f"for {member}, {reason}"
    return _COPY.sub("", reason), explanation.gate


def _answer(
    cluster: Cluster, copies: list[list[str]], limit: str, gate: Gate | None, *, exact: bool
) -> Capacity:
    started = [names for names in copies if all(_runs(cluster, name) for name in names)]
    nodes: dict[str, int] = {}
    for node in sorted(cluster.tasks[name].node or "" for names in started for name in names):
        nodes[node] = nodes.get(node, 0) + 1
    return Capacity(fits=len(started), limited_by=limit, gate=gate, exact=exact, nodes=nodes)


class _Template:
    """A workload to copy. Each copy's jobs need all their tasks, so that none starts in part."""

    def __init__(self, objects: Iterable[Info], cluster: Cluster, now: float):
        self.tasks = [replacement(info) for info in objects if isinstance(info, TaskInfo)]
        if foreign := [task.name for task in self.tasks if not task.managed]:
            raise InputError(f"is another scheduler's to place: {', '.join(foreign)}", field="like")
        if all(task.gates for task in self.tasks):
            raise InputError("has no task that could start", field="like")
        stated = {info.name: info for info in objects if isinstance(info, JobInfo)}
        self._jobs = []
        for name in sorted({task.job for task in self.tasks if task.job}):
            if name not in stated and name not in cluster.jobs:
                raise InputError(f"lacks the job {name!r} that its tasks name", field="like")
            size = sum(task.job == name and not task.gates for task in self.tasks)
            job = stated.get(name) or cluster.jobs[name].info
            size = max(size, job.min_available)
            self._jobs.append(
                attrs.evolve(job, min_available=size, uid=None, phase=JobPhase.PENDING)
            )
        self._after = max([now, *(job.created for job in cluster.jobs.values())]) + 1
        # A rule that selects the workload's own name means this copy, and not all of them.
        own = {
            name.rpartition("/")[2]
            for task in self.tasks
            for name in (task.owner, task.job)
            if name
        }
        self._own_labels = {
            label
            for task in self.tasks
            for rule in task.constraints
            if isinstance(rule, TaskTerm | Spread)
            for label in _labels_required(rule.selector)
            if label[1] in own
        }

    def copy(self, number: int) -> tuple[list[JobInfo], list[TaskInfo]]:
        suffix, created = f".copy-{number + 1}", self._after + number / 1000
        jobs = [attrs.evolve(job, name=job.name + suffix, created=created) for job in self._jobs]
        tasks = [
            attrs.evolve(
                task,
                name=task.name + suffix,
                job=task.job and task.job + suffix,
                created=created,
                uid=None,
                **self._own(task, suffix),
            )
            for task in self.tasks
        ]
        return jobs, tasks

    def _own(self, task: TaskInfo, suffix: str) -> dict[str, Any]:
        def value(key: str, text: str) -> str:
            return text + suffix * ((key, text) in self._own_labels)

        def retargeted(rule: Constraint) -> Constraint:
            if not isinstance(rule, TaskTerm | Spread):
                return rule
            tests = [
                attrs.evolve(test, values=[value(test.key, text) for text in test.values])
                for test in rule.selector.requirements
            ]
            labels = {key: value(key, text) for key, text in rule.selector.labels.items()}
            return attrs.evolve(rule, selector=Selector(labels, requirements=tests))

        if not self._own_labels:
            return {}
        labels = {key: value(key, text) for key, text in task.labels.items()}
        return {"labels": labels, "constraints": list(map(retargeted, task.constraints))}


def _labels_required(selector: Selector) -> list[tuple[str, str]]:
    tested = [(test.key, value) for test in selector.requirements for value in test.values]
    return [*selector.labels.items(), *tested]
