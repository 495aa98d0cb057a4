"""The event loop: move the clock to the next event, then run one scheduling cycle."""

import copy
import math
import random

from batchsched import Cluster, Config, CycleResult, Scheduler
from batchsched.errors import InputError, UsageError
from batchsched.formats.traces import Workload
from batchsched.model import JobInfo, QueueInfo, TaskInfo
from batchsched.model.resource import CPU
from batchsched.sim.arguments import checked
from batchsched.sim.conditions import Conditions
from batchsched.sim.faults import Faults
from batchsched.sim.gpus import gpus_asked, gpus_of, nodes_among
from batchsched.sim.history import History
from batchsched.sim.host import Host
from batchsched.sim.outcome import Outcome
from batchsched.sim.policies import config_for
from batchsched.sim.residents import rebased, resident_runs
from batchsched.sim.run import Run

_RETRY_AFTER_REFUSAL = 1
_STALLED_AFTER = 24 * 3600
_MAX_CYCLES_IN_AN_INSTANT = 10_000
_EXPLAINED_JOBS = 5


class Simulation:
    """A workload on its way through a `Scheduler`.

    `policy` is a `Config`, the name of a preset, "fgd" or "leftovers". If left out, it is the
    configuration in the workload's dump, else the default. The same arguments give the same run.
    """

    def __init__(
        self,
        workload: Workload,
        policy: str | Config | None = None,
        *,
        seed: int = 0,
        conditions: Conditions | None = None,
    ):
        _check_names(checked("workload", workload, Workload))
        seed = checked("seed", seed, int)
        self._workload = workload
        conditions = checked("conditions", conditions, Conditions | None) or Conditions()
        self._conditions: Conditions = conditions
        self._arrivals = sorted(workload.jobs, key=lambda job: job.at)
        self._arrived = 0
        start = self._arrivals[0].at if self._arrivals else 0
        objects = rebased(workload.objects, start)
        cluster = Cluster(objects)
        for queue in sorted({job.queue for job in workload.jobs} - set(cluster.queues)):
            cluster.apply(QueueInfo(queue))
        self._scheduler = Scheduler(cluster, config=config_for(policy, workload))
        nodes = nodes_among(objects)
        self._host = Host(cluster, conditions, nodes, _blank_history(workload, start))
        for run in resident_runs(objects, start, workload.resident_duration):
            self._host.adopt(run)
        self._faults = Faults(nodes, conditions, seed, start)
        self._refusals = random.Random(f"refusals {seed}")
        self._wake_at: float = start
        self._last_created: float = start
        self._last_progress: float = start
        self._idle_cycles = 0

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
        happened = self._arrived + min(self._host.ended, self._arrived)
        return happened / (2 * len(self._arrivals)) if self._arrivals else 0

    def step(self, until: float | None = None) -> CycleResult | None:
        """Play all events of the next instant, run one cycle, and carry out its decisions.

        Returns None if nothing more can happen, or nothing by the time `until`.
        """
        if until is not None:
            until = checked("until", until, float)
        now = self._next_instant()
        if now == math.inf:
            return None
        host = self._host
        if until is not None and now > until:
            host.now = host.history.end = max(host.now, until)
            return None
        self._play_events(now)
        result = self._scheduler.run_cycle(now=now)
        self._wake_at = math.inf if result.wake_at is None else max(now, result.wake_at)
        if result.evictions:
            host.evict(eviction.task for eviction in result.evictions)
        refusal_rate = self._conditions.refusal_rate
        for bind in result.binds:
            if refusal_rate and self._refusals.random() < refusal_rate:
                host.cluster.refuse(bind, "a simulated refusal")
                self._wake_at = min(self._wake_at, now + _RETRY_AFTER_REFUSAL)
            else:
                host.bind(bind.task, bind.node, bind.cards)
        return result

    def run(self, until: float | None = None) -> Outcome:
        """Step to the end, or to the time `until`, and return the outcome so far."""
        while self.step(until) is not None:
            pass
        return self.outcome()

    def outcome(self) -> Outcome:
        """What has happened so far. The simulation can go on afterwards."""
        waiting = self._host.waiting_jobs()[:_EXPLAINED_JOBS]
        reasons = {
            run.name: self._scheduler.explain(task).reason
            for run in waiting
            for task in [name for name in run.tasks if name not in run.placed][:1]
        }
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
        twin._faults = self._faults.fork()
        twin._refusals = copy.copy(self._refusals)
        return twin

    def __repr__(self) -> str:
        return f"<Simulation of {self._workload.name!r} at {self.now:g} s>"

    def _next_instant(self) -> float:
        work = self._host.next_event()
        if self._arrived < len(self._arrivals):
            work = min(work, self._arrivals[self._arrived].at)
        if work < math.inf:
            return min(work, self._wake_at, self._faults.next_failure, self._faults.next_repair)
        if not self._host.waiting:
            return math.inf
        # Jobs wait, but none is due to end. A scheduler may ask to be woken for ever.
        stalled = self._wake_at > self._last_progress + _STALLED_AFTER
        return min(math.inf if stalled else self._wake_at, self._faults.next_repair)

    def _play_events(self, now: float) -> None:
        host, arrivals = self._host, self._arrivals
        earlier, count = host.now, self._arrived + host.ended
        repaired = self._faults.next_repair <= now
        host.advance(now)
        self._faults.advance(host)
        while self._arrived < len(arrivals) and (job := arrivals[self._arrived]).at <= now:
            # Jobs that arrive together keep the workload's order, not that of their names.
            self._last_created = max(job.at, math.nextafter(self._last_created, math.inf))
            host.submit(Run.of(job, self._last_created), job.patience)
            self._arrived += 1
        if repaired or self._arrived + host.ended > count:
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
