"""The search for the smallest changes that start a job.

Remedies are guesses, and only a dry run of the whole cycle proves one. That is dear, so cheaper
runs weed out most of them first: one of the job alone, and on a large cluster one that ends before
the first eviction. A remedy that only uncovers another cause is built upon. The work allowed is
that of about one more cycle, which on a small cluster buys many. Where it buys only one proof, that
goes to a remedy that needs no victims if there is any, since other jobs compete for those.
"""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import attrs

from batchsched.cluster import Cluster, Job, Task
from batchsched.cluster.status import ALLOCATED, BOUND, OCCUPYING, TERMINATING
from batchsched.framework.explanation.abridging import abridged
from batchsched.framework.explanation.building import cause_of, job_of
from batchsched.framework.explanation.causes import Cause
from batchsched.framework.explanation.diagnosis import action_notes
from batchsched.framework.explanation.values import Gate
from batchsched.inspect.changes import Change
from batchsched.inspect.differences import Difference
from batchsched.inspect.dry_run import DryRun, dry_run
from batchsched.inspect.pods import as_placed, stand_ins
from batchsched.inspect.remedies import PRECEDENCE, Remedy, remedies
from batchsched.inspect.signs import in_decisions
from batchsched.inspect.variants import reconfigured
from batchsched.model import Info, JobPhase, TaskPhase
from batchsched.scheduler import Scheduler

_MOST_FIXES = 5
_MOST_STEPS = 4
# Work is counted in jobs' turns, not in seconds, so that the answer does not depend on the machine.
_BASE_WORK = 2000
_WORK_OF_A_TRIAL = 12
_NODES_PER_TURN = 25


@attrs.frozen
class Fix:
    """A `change` with which the next cycle gives a job its place.

    Attributes:
        evicts: The tasks that are then evicted for it.
        delays: The jobs that would start in that cycle without the change, and then do not.
        differences: Why the change would not start it under Volcano, if it rests on a guarantee.
    """

    change: Change
    evicts: Sequence[str] = ()
    delays: Sequence[str] = ()
    differences: Sequence[Difference] = ()

    def __str__(self) -> str:
        return abridged(self._in_full())

    def _in_full(self) -> str:
        effects = [f"evicts {', '.join(self.evicts)}"] * bool(self.evicts)
        effects += [f"delays {', '.join(self.delays)}"] * bool(self.delays)
        effects += [f"under Volcano, also {difference.closest}" for difference in self.differences]
        return self.change.description + f" ({'; '.join(effects)})" * bool(effects)


def cause_in_turn(ours: DryRun, subject: Task | Job, at_end: Cause) -> Cause:
    """The cause before later jobs took what it could not use. This rewinds the dry run."""
    job = job_of(subject)
    only_too_late = at_end.gate is Gate.TURN and ours.had_turn(job)
    if job is None or not (at_end.task or only_too_late) or action_notes(ours.session, job):
        return at_end
    ours.rewind_to_turn(job)
    cause = cause_of(ours.session, subject)
    return at_end if cause is None or cause.gate is Gate.TURN else cause


@attrs.frozen
class _Step:
    """Remedies that are tried together, and why the job waited before the last was added."""

    remedies: tuple[Remedy, ...]
    reason: str

    @property
    def kinds(self) -> frozenset[str]:
        return frozenset(remedy.kind for remedy in self.remedies)

    @property
    def change(self) -> Change:
        return sum((remedy.change for remedy in self.remedies), Change(""))


class FixSearch:
    def __init__(
        self, fork: Scheduler, ours: DryRun, subject: Task | Job, classes: Mapping[str, int] | None
    ):
        self._fork = fork
        self._classes = classes
        self._now = ours.session.clock
        self._name = subject.name
        self._is_task = isinstance(subject, Task)
        self._placed = 0 if isinstance(subject, Task) else subject.counts.placed
        self._starters = _starters(ours) - {job.name for job in [job_of(subject)] if job}
        self._one_proof_only = ours.work > _BASE_WORK and bool(fork._state.hooks.evicts)
        self._last_resort: _Step | None = None
        self._work = _BASE_WORK + ours.work * (not self._one_proof_only)
        self._is_large = ours.is_large
        self._steps = deque[_Step]()
        self._found: dict[frozenset[str], Fix] = {}

    def begin(self, ours: DryRun, cause: Cause) -> None:
        self._steps += self._next_steps(ours, _Step((), ""), cause)

    def run(self) -> list[Fix]:
        # Admission alone starts nothing: the pods that would then be made must fit too.
        if isinstance(subject := self._subject(self._fork.cluster), Job):
            for pod in stand_ins(self._fork.cluster, subject):
                self._fork.cluster.apply(pod)
        while self._steps and self._work > 0 and len(self._found) < _MOST_FIXES:
            step = self._steps.popleft()
            if not any(kinds <= step.kinds for kinds in self._found):
                self._try(step)
        if self._last_resort is not None:
            with self._changed(self._last_resort.change) as fork:
                self._prove(self._last_resort, fork)
        minimal = [
            kinds for kinds in self._found if not any(other < kinds for other in self._found)
        ]
        return [self._found[kinds] for kinds in sorted(minimal, key=len)]

    def _try(self, step: _Step) -> None:
        with self._changed(step.change) as fork:
            if (job := job_of(self._subject(fork.cluster))) is None:
                return
            with dry_run(fork, self._now, only=[job]) as alone:
                if not self._starts(step, alone, overtaken=False):
                    return
                screens = self._is_large and fork._state.hooks.evicts and not alone.victims
            if screens:
                with dry_run(fork, self._now, until=lambda run: run.evicting) as placing:
                    if not self._starts(step, placing, overtaken=True):
                        return
            elif self._one_proof_only:
                self._last_resort = self._last_resort or step
                return
            self._prove(step, fork)

    def _prove(self, step: _Step, fork: Scheduler) -> None:
        job = job_of(self._subject(fork.cluster))
        with dry_run(fork, self._now, until=self._is_certain) as whole:
            if job and self._starts(step, whole, overtaken=True):
                self._found[step.kinds] = self._fix(step.change, whole, job)
        if self._one_proof_only:
            self._work, self._last_resort = 0, None

    def _starts(self, step: _Step, trial: DryRun, *, overtaken: bool) -> bool:
        subject = self._subject(trial.session._state.cluster)
        self._work -= _WORK_OF_A_TRIAL + trial.work
        if not (started := self._has_started(subject)):
            self._build_on(step, trial, subject, overtaken=overtaken)
        return started

    def _fix(self, change: Change, trial: DryRun, job: Job) -> Fix:
        gone = {name for _, name in change.remove}
        return Fix(
            change,
            evicts=tuple(trial.evicted_for(job)),
            delays=tuple(sorted(self._starters - _starters(trial) - gone)),
            differences=tuple(
                difference for difference in in_decisions(trial) if difference.job == job.name
            ),
        )

    def _is_certain(self, trial: DryRun) -> bool:
        """Whether the rest of the cycle can neither undo the start nor show a job delayed."""
        subject = self._subject(trial.session._state.cluster)
        may_be_taken_back = trial.session._context.hooks.evicts
        if self._starters or may_be_taken_back or not self._has_started(subject):
            return False
        return (
            subject.status is BOUND if isinstance(subject, Task) else not subject.counts.pipelined
        )

    def _build_on(
        self, step: _Step, trial: DryRun, subject: Task | Job, *, overtaken: bool
    ) -> None:
        cause = cause_of(trial.session, subject) if len(step.remedies) < _MOST_STEPS else None
        if cause is None:
            return
        cause = cause_in_turn(trial, subject, cause)
        if not overtaken and cause.reason == step.reason:
            return
        for later in self._next_steps(trial, step, cause):
            if overtaken and later.remedies[-1].kind in PRECEDENCE:
                self._steps.appendleft(later)
            else:
                self._steps.append(later)

    def _next_steps(self, trial: DryRun, step: _Step, cause: Cause) -> list[_Step]:
        job = job_of(self._subject(trial.session._state.cluster))
        fresh = (
            [
                remedy
                for remedy in remedies(trial, job, cause, self._classes)
                if remedy.kind not in step.kinds
            ]
            if job
            else []
        )
        return [_Step((*step.remedies, remedy), cause.reason) for remedy in fresh]

    def _subject(self, cluster: Cluster) -> Task | Job:
        return cluster.tasks[self._name] if self._is_task else cluster.jobs[self._name]

    def _has_started(self, subject: Task | Job) -> bool:
        if isinstance(subject, Task):
            return subject.status in ALLOCATED
        if not subject.tasks:
            return subject.phase is not JobPhase.PENDING
        return subject.counts.placed > self._placed

    @contextmanager
    def _changed(self, change: Change) -> Iterator[Scheduler]:
        """A fork costs as much as loading, so one serves all trials, and each is taken back."""
        cluster = self._fork.cluster
        touched = [*change.remove, *((type(info), info.name) for info in change.apply)]
        earlier = {
            (kind, name): _report(cluster._records(kind).get(name)) for kind, name in touched
        }
        change._make(cluster)
        self._work -= len(cluster.nodes) // _NODES_PER_TURN
        yield self._fork if change.config is None else reconfigured(self._fork, change.config)
        for (kind, name), info in earlier.items():
            cluster.remove(kind, name) if info is None else cluster.apply(info)


def _report(record: Any) -> Info | None:
    """What the host would say to put an object back as the books show it."""
    if isinstance(record, Task) and record.status in OCCUPYING:
        leaving = TaskPhase.TERMINATING if record.status is TERMINATING else record.info.phase
        started = record.started if record._since.time is not None else record.info.started
        return attrs.evolve(as_placed(record.info, record), phase=leaving, started=started)
    info: Info | None = getattr(record, "info", record)
    return info


def _starters(run: DryRun) -> set[str]:
    return {task.job.name for task in run.placed if task.job}
