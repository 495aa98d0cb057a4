"""The event loop: move the clock to the next event, then run one scheduling cycle."""

import contextlib
import copy
import itertools
import math
import random
from collections.abc import Collection, Iterator

from batchsched import Cluster, Config, CycleResult, Scheduler
from batchsched.errors import InputError, NotFoundError, UsageError, suggestion
from batchsched.formats.traces import Workload
from batchsched.framework import Session
from batchsched.model import JobInfo, QueueInfo, TaskInfo
from batchsched.model.resource import CPU
from batchsched.sim.arguments import checked
from batchsched.sim.arrivals import Arrivals
from batchsched.sim.conditions import Conditions
from batchsched.sim.faults import Faults
from batchsched.sim.gpus import gpus_asked, gpus_of, nodes_among
from batchsched.sim.history import History
from batchsched.sim.host import Host
from batchsched.sim.outcome import Outcome
from batchsched.sim.pace import Pace
from batchsched.sim.policies import config_for
from batchsched.sim.residents import rebased, resident_runs
from batchsched.sim.run import Run

_RETRY_AFTER_REFUSAL = 1
_STALLED_AFTER = 24 * 3600
_MAX_CYCLES_IN_AN_INSTANT = 10_000
_EXPLAINED_JOBS = 5


class Simulation:
    """A workload on its way through a `Scheduler`.

    `policy` is a `Config` or a name, such as "easy", "srtf" or "sjf+easy". If left out, it is the
    configuration in the workload's dump, else the default. The same arguments give the same run.
    With `hold`, the scheduler learns of a job only when you `release` it.
    """

    def __init__(
        self,
        workload: Workload,
        policy: str | Config | None = None,
        *,
        seed: int = 0,
        conditions: Conditions | None = None,
        hold: bool = False,
    ):
        _check_names(checked("workload", workload, Workload))
        seed = checked("seed", seed, int)
        self._workload = workload
        conditions = checked("conditions", conditions, Conditions | None) or Conditions()
        self._conditions: Conditions = conditions
        self._hold: bool = checked("hold", hold, bool)
        self._arrivals = Arrivals(workload.jobs)
        start = self._arrivals.next_at if workload.jobs else 0
        objects = rebased(workload.objects, start)
        cluster = Cluster(objects)
        for queue in sorted({job.queue for job in workload.jobs} - set(cluster.queues)):
            cluster.apply(QueueInfo(queue))
        self._scheduler = Scheduler(cluster, config=config_for(policy, workload))
        nodes = nodes_among(objects)
        pace = Pace(conditions.speed, objects) if conditions.speed else None
        self._host = Host(cluster, conditions, nodes, _blank_history(workload, start), pace)
        for run in resident_runs(objects, start, workload.resident_duration):
            self._host.adopt(run)
        self._faults = Faults(nodes, conditions, seed, start)
        self._refusals = random.Random(f"refusals {seed}")
        self._wake_at: float = start
        self._last_created: float = start
        self._last_progress: float = start
        self._idle_cycles = 0
        self._cycle_is_due = self._has_nominees = False

    @property
    def now(self) -> float:
        """The simulated time, in seconds."""
        return self._host.now

    @property
    def scheduler(self) -> Scheduler:
        """The scheduler, to read its cluster or ask it why. Change neither."""
        return self._scheduler

    @property
    def progress(self) -> float:
        """From 0 to 1: the share of arrivals and job endings that have happened."""
        arrived, total = self._arrivals.arrived, self._arrivals.total
        return (arrived + min(self._host.ended, arrived)) / (2 * total) if total else 0

    @property
    def held(self) -> Collection[str]:
        """Under `hold`, the names of the jobs that await `release`, in order of arrival."""
        return self._host.held.keys()

    def release(self, job: str) -> None:
        """Tell the scheduler of a held job. The next `step` runs a cycle at the present time."""
        if job not in self._host.held:
            raise NotFoundError(f"no held job is named {job!r:.60}{suggestion(job, self.held)}")
        self._host.release(job)
        self._cycle_is_due = True

    def advance(self, until: float | None = None) -> bool:
        """Play all events of the next instant, and stop before its cycle, which `step` runs.

        Returns False if nothing more can happen, or nothing by the time `until`.
        """
        now = self._next_instant()
        if until is not None and checked("until", until, float) < now < math.inf:
            host = self._host
            host.now = host.history.end = max(host.now, until)
            return False
        if now == math.inf:
            return False
        self._play_events(now)
        if self._wake_at <= now:
            self._wake_at = math.inf
        self._cycle_is_due = True
        return True

    @contextlib.contextmanager
    def session(self) -> Iterator[Session]:
        """Decide by hand at the present time. The decisions are carried out when the block ends."""
        with self._scheduler.session(self.now) as session:
            yield session
        self._carry_out(session.result)
        self._cycle_is_due = True

    def step(self, until: float | None = None) -> CycleResult | None:
        """Play the events up to the next cycle, run it, and carry out its decisions.

        Returns None if nothing more can happen, or nothing by the time `until`.
        """
        while self._cycle_is_due or self.advance(until):
            self._cycle_is_due = False
            now = self._host.now
            # A round that evicts goes on until the jobs that it chose have started.
            if self._conditions.round and not self._has_nominees:
                self._wake_at = _next_multiple(
                    self._conditions.round, self._host.history.start, now
                )
                if self._wake_at > now:
                    continue
            result = self._scheduler.run_cycle(now)
            self._carry_out(result)
            return result
        return None

    def run(self, until: float | None = None) -> Outcome:
        """Step to the end, or to the time `until`, and return the outcome so far."""
        while self.step(until) is not None:
            pass
        return self.outcome()

    def outcome(self) -> Outcome:
        """What has happened so far. The simulation can go on afterwards."""
        waiting = self._host.waiting_jobs()[:_EXPLAINED_JOBS]
        reasons = {
            run.name: "it is held"
            if run.name in self.held
            else self._scheduler.explain(task).reason
            for run in waiting
            for task in [name for name in run.tasks if name not in run.placed][:1]
        }
        for name, earlier in itertools.islice(self._arrivals.overdue(self.now), _EXPLAINED_JOBS):
            reasons[name] = f"it arrives only after {earlier} has ended"
        return Outcome(self._workload.name, self._host.snapshot(), reasons)

    def fork(self, policy: str | Config | None = None) -> "Simulation":
        """An independent copy that meets the same future, under another `policy` if given."""
        twin = copy.copy(self)
        if policy is None:
            twin._scheduler = self._scheduler.fork()
        else:
            twin._scheduler = self._scheduler.fork(config_for(policy, self._workload))
            twin._wake_at = self.now
        twin._host = self._host.fork(twin._scheduler.cluster)
        twin._arrivals = self._arrivals.fork()
        twin._faults = self._faults.fork()
        twin._refusals = copy.copy(self._refusals)
        return twin

    def __repr__(self) -> str:
        return f"<Simulation of {self._workload.name!r} at {self.now:g} s>"

    def _carry_out(self, result: CycleResult) -> None:
        host, now = self._host, self._host.now
        self._wake_at = math.inf if result.wake_at is None else max(now, result.wake_at)
        self._has_nominees = bool(result.pipelined)
        if result.evictions:
            host.evict(eviction.task for eviction in result.evictions)
        refusal_rate = self._conditions.refusal_rate
        for bind in result.binds:
            if refusal_rate and self._refusals.random() < refusal_rate:
                host.cluster.refuse(bind, "a simulated refusal")
                self._wake_at = min(self._wake_at, now + _RETRY_AFTER_REFUSAL)
            else:
                host.bind(bind.task, bind.node, bind.cards)

    def _next_instant(self) -> float:
        faults = self._faults
        work = min(self._host.next_event(), self._arrivals.next_at)
        if work < math.inf:
            return min(work, self._wake_at, faults.next_failure, faults.next_repair)
        if not self._host.waiting:
            return math.inf
        # Jobs wait, but none is due to end. A scheduler may ask to be woken for ever.
        patience = _STALLED_AFTER + (self._conditions.round or 0)
        stalled = self._wake_at > self._last_progress + patience
        return min(math.inf if stalled else self._wake_at, faults.next_repair)

    def _play_events(self, now: float) -> None:
        host, arrivals, faults = self._host, self._arrivals, self._faults
        earlier, count = host.now, arrivals.arrived + host.ended
        repaired = faults.next_repair <= now
        host.advance(now)
        if repaired or faults.next_failure <= now:
            faults.advance(host)
        while host.just_ended:
            arrivals.note_end(host.just_ended.pop(), now)
        while arrivals.next_at <= now:
            at, job = arrivals.pop()
            # Jobs that arrive together keep the workload's order, not that of their names.
            self._last_created = max(at, math.nextafter(self._last_created, math.inf))
            run = Run.of(job, at, self._last_created, self._conditions.checkpoint)
            host.submit(run, job.patience, hold=self._hold)
        if repaired or arrivals.arrived + host.ended > count:
            self._last_progress, self._idle_cycles = now, 0
        else:
            self._idle_cycles = self._idle_cycles + 1 if now == earlier else 0
        if self._idle_cycles > _MAX_CYCLES_IN_AN_INSTANT:
            raise UsageError(
                f"the policy does not settle: {_MAX_CYCLES_IN_AN_INSTANT:,} cycles ran at "
                f"{now:g} s without time passing"
            )


def simulate(
    workload: Workload,
    policy: str | Config | None = None,
    *,
    seed: int = 0,
    conditions: Conditions | None = None,
    until: float | None = None,
) -> Outcome:
    """Replay `workload` under `policy` to its end, or to the time `until`. See `Simulation`."""
    return Simulation(workload, policy, seed=seed, conditions=conditions).run(until)


def _next_multiple(step: float, start: float, now: float) -> float:
    """The first of the times `start + n * step` that is not before `now`, despite rounding."""
    count = round((now - start) / step)
    return start + (count + (start + count * step < now)) * step


def _blank_history(workload: Workload, start: float) -> History:
    nodes = nodes_among(workload.objects)
    cores = {name: node.allocatable.units.get(CPU, 0) / 1000 for name, node in nodes.items()}
    gpus: dict[str, float] = {name: gpus_of(node) for name, node in nodes.items()}
    tasks = (info for info in workload.objects if isinstance(info, TaskInfo))
    if any(gpus.values()) and (any(map(gpus_asked, workload.jobs)) or any(map(gpus_asked, tasks))):
        return History("GPU", gpus, sum(cores.values()), start, start)
    return History("core", cores, sum(cores.values()), start, start)


def _check_names(workload: Workload) -> None:
    taken = {info.name for info in workload.objects if isinstance(info, JobInfo)}
    for info in workload.objects:
        if isinstance(info, TaskInfo):
            stem, _, index = info.name.rpartition("-")
            taken |= {info.job or info.name, stem if index.isdecimal() else ""}
    for job in workload.jobs:
        if job.name in taken:
            problem = "a job or task that the cluster starts with has its name"
            raise InputError(problem, source=workload.name, subject=f"job {job.name!r}")
