"""When each waiting job will start, if nothing else arrives.

A fork runs forward: tasks end when their time is up, victims come back as new tasks, and the real
scheduler runs a cycle after each such event. A large cluster has too many events for that, so there
one cycle serves several in a row, at the time of the last. Each start then has a margin.
"""

import bisect
import heapq
import math
from collections.abc import Callable, Iterable, Sequence

import attrs

from batchsched.cluster import Job, Task, TaskStatus
from batchsched.errors import InputError
from batchsched.inspect.pods import as_placed, awaits_pods, create_missing_pods, replacement
from batchsched.inspect.settling import terminating
from batchsched.inspect.validation import check_scheduler
from batchsched.model import JobInfo, JobPhase, TaskInfo, TaskPhase
from batchsched.model.growing import Growing
from batchsched.scheduler import Scheduler, _time

_WORK = 3_600_000
"""Steps times objects."""
_COST_OF_EVICTING = 3
_FEWEST_STEPS = 40
_MOST_STEPS = 20_000
_TAIL = 6
_WIDEST_IN_TAIL = 0.1
"""In so many last steps, a margin is at most this part of the wait, for a few more steps."""
_CYCLES_AT_ONE_TIME = 10


@attrs.frozen
class Start(Growing):
    """In how many seconds a `job` starts, or None with the reason `why` that cannot be known.

    Where one cycle served several events, it may start up to about `margin` seconds sooner.
    """

    job: str
    starts_in: int | None
    margin: int = 0
    why: str = ""


@attrs.frozen(kw_only=True)
class Forecast(Growing):
    """The start of each of the waiting `jobs`, the soonest first.

    Attributes:
        endless: The jobs that hold room with no known run time. They are taken to keep it.
        overdue: The jobs that have already run for longer. They are taken to end now.
    """

    jobs: Sequence[Start]
    endless: Sequence[str]
    overdue: Sequence[str]


def forecast(
    scheduler: Scheduler,
    now: float | None = None,
    *,
    duration: float | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Forecast:
    """Run the scheduler forward on a fork, until every waiting job has started or none can.

    A task runs for its job's `estimate`, else for its `deadline`, else for `duration` seconds.
    `progress` is told how many of how many jobs have started. Nothing is changed.
    """
    check_scheduler(scheduler)
    if duration is not None and not (isinstance(duration, int | float) and 0 < duration < math.inf):
        raise InputError(f"expected seconds above 0, got {duration!r:.60}", field="duration")
    future = _Future(scheduler.fork(), _time(now), duration)
    total = len(future.waiting)
    while future.step():
        if progress is not None:
            progress(len(future.starts), total)
    return future.result()


class _Future:
    def __init__(self, fork: Scheduler, now: float, duration: float | None):
        self._fork, self._cluster = fork, fork.cluster
        self._origin = self._now = self._since = now
        self._duration = duration
        create_missing_pods(self._cluster)
        self.waiting = {
            job.name: job.counts.ready
            for job in self._cluster.jobs.values()
            if job.counts.valid > job.counts.ready or awaits_pods(job)
        }
        """The jobs that have yet to start, and how many of their tasks were ready to begin with."""
        self.starts: list[Start] = []
        self._ends: list[tuple[float, str, int]] = []
        self._runs: dict[str, int] = {}
        self._evicted: set[str] = set()
        self._endless: dict[str, float] = {}
        self._overdue: set[str] = set()
        self._wake_at: float | None = None
        size = len(self._cluster.tasks) + len(self._cluster.nodes) + 1
        size *= _COST_OF_EVICTING if fork._state.hooks.evicts else 1
        self._steps = min(max(_WORK // size, _FEWEST_STEPS), _MOST_STEPS)
        self._hurried = self._cycles_run = False
        self._note_running(t for t in self._cluster.tasks.values() if t.status is TaskStatus.BOUND)
        self._finish_until(now)

    def _run_time(self, task: Task) -> float | None:
        estimate = task.job.info.estimate if task.job else None
        known = task.info.deadline if estimate is None else estimate
        return self._duration if known is None and task.job else known

    def _note_running(self, tasks: Iterable[Task]) -> None:
        for task in tasks:
            whose = task.job.name if task.job else task.name
            if (seconds := self._run_time(task)) is not None:
                known = task.info.started is not None or task._since.time is not None
                end = (task.started if known else self._now) + seconds
                run = self._runs[task.name] = self._runs.get(task.name, 0) + 1
                heapq.heappush(self._ends, (max(end, self._now), task.name, run))
                if end < self._now:
                    self._overdue.add(whose)
            elif task.job:
                self._endless.setdefault(whose, self._now if self._cycles_run else -math.inf)

    def step(self) -> bool:
        """Decide at the present time, and go on to the next. False once there is no more to see."""
        for _ in range(_CYCLES_AT_ONE_TIME):
            if not self._cycle() or self._hurried:
                break
        self._steps -= 1
        times = sorted({end for end, name, run in self._ends if self._runs[name] == run})
        alarm = self._wake_at if self._wake_at is not None and self._wake_at > self._now else None
        if not self.waiting or self._steps < -_FEWEST_STEPS:
            return False
        # Each job that waits will end too, and the steps that are left must serve them all.
        per_step = math.ceil((len(times) + len(self.waiting)) / max(self._steps, 1))
        hurried, self._hurried = self._hurried, per_step > 1 and bool(times)
        if not times:  # a timer alone may let a job start, but may also tick for ever
            self._steps = min(self._steps, 0)
            self._now = self._since = self._now if hurried or alarm is None else alarm
            return hurried or alarm is not None
        self._since, self._now = times[0], self._last_served(times[:per_step])
        if alarm is not None and alarm < self._now and not self._hurried:
            self._now = self._since = alarm
        self._finish_until(self._now)
        return True

    def _last_served(self, times: Sequence[float]) -> float:
        """The last ends lie far apart, and the cycles of a cluster that is emptying are cheap."""
        if -_FEWEST_STEPS // 2 < self._steps < _TAIL:
            latest = times[0] + (times[0] - self._origin) * _WIDEST_IN_TAIL
            return times[bisect.bisect_right(times, latest) - 1]
        return times[-1]

    def _cycle(self) -> bool:
        cluster, result = self._cluster, self._fork.run_cycle(self._now)
        self._wake_at, self._cycles_run = result.wake_at, True
        bound = [cluster.tasks[bind.task] for bind in result.binds]
        for task in bound:
            cluster.apply(attrs.evolve(as_placed(task.info, task), started=self._now))
        self._note_running(bound)
        # In a hurry a nominee counts too: its victims leave at once, but no second cycle follows.
        nominees = [cluster.tasks[n.task] for n in result.pipelined] if self._hurried else []
        for job in {task.job for task in (*bound, *nominees) if task.job}:
            self._note_start(job)
        victims, leaving = {eviction.task for eviction in result.evictions}, terminating(cluster)
        for name in leaving:
            info = cluster.tasks[name].info
            cluster.remove(TaskInfo, name)
            self._runs[name] = self._runs.get(name, 0) + 1
            if name in victims and info.owner != "":
                cluster.apply(replacement(info))
        return bool(bound or leaving or JobPhase.INQUEUE in result.phases.values())

    def _note_start(self, job: Job) -> None:
        if job.reaches_minimum("placed") and job.counts.placed > self.waiting.get(
            job.name, math.inf
        ):
            del self.waiting[job.name]
            seconds, margin = round(self._now - self._origin), round(self._now - self._since)
            self.starts.append(Start(job.name, seconds, margin))

    def _finish_until(self, time: float) -> None:
        cluster = self._cluster
        jobs: dict[Job | None, None] = {}
        while self._ends and self._ends[0][0] <= time:
            _, name, run = heapq.heappop(self._ends)
            if self._runs[name] == run:
                task = cluster.tasks[name]
                jobs[task.job] = None
                cluster.apply(attrs.evolve(task.info, node=task.node, phase=TaskPhase.SUCCEEDED))
        for job in filter(None, jobs):
            if job.counts.finished == len(job.tasks):
                for name in list(job.tasks):
                    cluster.remove(TaskInfo, name)
                cluster.remove(JobInfo, job.name)

    def result(self) -> Forecast:
        reasons = self._fork.reasons() if self.waiting else {}
        unknown = []
        for name in sorted(self.waiting):
            job = self._cluster.jobs.get(name)
            why = next((reasons[task] for task in job.tasks if task in reasons), "") if job else ""
            unknown.append(
                Start(
                    name,
                    None,
                    why=f"it still waits once all known run times are over: {why}"
                    if why
                    else "its pods do not exist yet",
                )
            )
        known = sorted(self.starts, key=lambda start: (start.starts_in, start.job))
        # A job that starts last keeps nobody waiting.
        endless = {name for name, since in self._endless.items() if unknown or since < self._now}
        return Forecast(
            jobs=(*known, *unknown),
            endless=tuple(sorted(endless & self._cluster.jobs.keys())),
            overdue=tuple(sorted(self._overdue)),
        )
