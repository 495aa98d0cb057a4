"""The simulated host: it carries out decisions, and reports what becomes of tasks."""

import copy
import enum
import heapq
import math
from collections.abc import Iterable, Mapping, Sequence

import attrs

from batchsched.cluster import Cluster
from batchsched.model import CardShare, JobInfo, NodeInfo, TaskInfo, TaskPhase
from batchsched.model.resource import CPU
from batchsched.sim.conditions import Conditions
from batchsched.sim.gpus import gpus_asked, gpus_held
from batchsched.sim.history import History, Span
from batchsched.sim.pace import Pace
from batchsched.sim.run import Hold, Run


class _Event(enum.IntEnum):
    FINISH = enum.auto()
    LEAVE = enum.auto()
    GIVE_UP = enum.auto()


class Host:
    """A job that falls below its minimum is stopped whole, and its tasks come back as new ones."""

    def __init__(
        self,
        cluster: Cluster,
        conditions: Conditions,
        nodes: Mapping[str, NodeInfo],
        history: History,
        pace: Pace | None,
    ):
        self.cluster = cluster
        self.history = history
        self.now = history.start
        self.waiting = 0
        self.ended = 0
        self.just_ended: list[str] = []
        self.in_use: float = 0
        self.held: dict[str, int] = {}
        """The jobs that have arrived, but that the scheduler has not been told of."""
        self._pace = pace
        self._to_pace: dict[int, None] = {}
        self._conditions = conditions
        self._nodes = nodes
        self._by_gpu = history.unit == "GPU"
        self._runs: dict[int, Run] = {}
        self._owners: dict[str, int] = {}
        self._serial = 0
        # (time, kind, run, task, attempt): one for an attempt that is over is void.
        self._events: list[tuple[float, _Event, int, str, int]] = []

    def fork(self, cluster: Cluster) -> "Host":
        twin = copy.copy(self)
        twin.cluster = cluster
        twin.history = self.history.copy()
        twin._runs = {key: run.copy() for key, run in self._runs.items()}
        twin._owners = dict(self._owners)
        twin._events = list(self._events)
        twin.just_ended, twin.held = list(self.just_ended), dict(self.held)
        twin._to_pace = dict(self._to_pace)
        return twin

    def submit(self, run: Run, patience: float | None, *, hold: bool) -> None:
        key = self._track(run)
        if hold:
            self.held[run.name] = key
        else:
            self._announce(run)
        if patience is not None:
            self._plan(patience, _Event.GIVE_UP, key)

    def held_run(self, name: str) -> Run:
        return self._runs[self.held[name]]

    def release(self, name: str) -> None:
        self._announce(self._runs[self.held.pop(name)])

    def adopt(self, run: Run) -> None:
        """Take charge of a job that the cluster already holds."""
        key = self._track(run)
        for task in run.tasks.values():
            if task.node and task.phase is TaskPhase.TERMINATING:
                self._let_go(key, task.name, self._hold(task, task.node, task.cards))
            elif task.node:
                self.bind(task.name, task.node, task.cards)

    def bind(self, task: str, node: str, cards: Sequence[CardShare]) -> None:
        key = self._owners[task]
        run = self._runs[key]
        run.placed[task] = self._hold(run.tasks[task], node, cards)
        if self._pace or run.minimum < len(run.tasks):
            self._repace_around(key, run.placed[task])
        if run.running or len(run.placed) < run.minimum:
            return
        self._stop_waiting(run)
        run.running = True
        run.nodes = tuple(sorted({hold.node for hold in run.placed.values()}))
        restore = 0 if run.started is None else self._conditions.restore
        run.speed, run.done, run.paced_at = 1, 0, self.now + restore
        if run.started is None:
            run.started = self.now
        if run.duration is not None:
            self._plan(restore + max(0, run.duration - run.saved), _Event.FINISH, key)

    def evict(self, tasks: Iterable[str]) -> None:
        for key, victims in self._by_run(tasks).items():
            run = self._runs[key]
            run.evictions += len(victims)
            for task in victims:
                self._terminate(key, task)
            run.lost_to_evictions += self._interrupt_if_short(key)

    def kill(self, tasks: Iterable[str]) -> None:
        """These tasks die at once, with their hardware."""
        for key, victims in self._by_run(tasks).items():
            run = self._runs[key]
            run.failures += sum(task in run.placed for task in victims)
            for task in victims:
                self._replace(key, task)
            if key in self._runs:
                run.lost_to_failures += self._interrupt_if_short(key)

    def holds_on(self, node: str) -> list[tuple[TaskInfo, Hold]]:
        found = []
        for task in sorted(self.cluster.nodes[node].tasks) if node in self.cluster.nodes else ():
            run = self._runs.get(self._owners.get(task, 0))
            if run and (hold := run.placed.get(task) or run.leaving.get(task)):
                found.append((run.tasks[task], hold))
        return found

    def next_event(self) -> float:
        if self._to_pace:
            self._repace()
        events = self._events
        while events:
            time, kind, key, task, attempt = events[0]
            if (run := self._runs.get(key)) and self._stands(run, kind, task, time, attempt):
                return time
            heapq.heappop(events)
        return math.inf

    def advance(self, now: float) -> None:
        self.now = now
        while self.next_event() <= now:
            _, kind, key, task, _ = heapq.heappop(self._events)
            if kind is _Event.LEAVE:
                self._replace(key, task)
            else:
                self._close(key, "finished" if kind is _Event.FINISH else "gave up")

    def waiting_jobs(self) -> list[Run]:
        return [run for run in self._runs.values() if not run.running]

    def snapshot(self) -> History:
        """The history so far, with what is still going on written as never ending."""
        history = self.history.copy()
        for run in self._runs.values():
            for task, hold in (run.placed | run.leaving).items():
                history.held.append(_span(run, task, hold, math.inf))
            if not run.running:
                history.waited.append(Span(run.queue, "", run.since, math.inf, run.size))
            record = run.record("running" if run.running else "waiting", self.now)
            (history.residents if run.resident else history.jobs).append(record)
        return history

    def _announce(self, run: Run) -> None:
        if run.job:
            self.cluster.apply(run.job)
        for task in run.tasks.values():
            self.cluster.apply(task)

    def _repace_around(self, key: int, hold: Hold) -> None:
        """A task came or went, which may change the speed of its job and of its cards' others."""
        self._to_pace[key] = None
        for task, other in self.holds_on(hold.node) if self._pace and hold.cards else ():
            if other.cards:
                self._to_pace[self._owners[task.name]] = None

    def _repace(self) -> None:
        keys, self._to_pace = self._to_pace, {}
        for key in keys:
            run = self._runs.get(key)
            if run is None or not run.running or run.submission is None:
                continue
            run.nodes = tuple(sorted({hold.node for hold in run.placed.values()}))
            speed = len(run.placed) / len(run.tasks)
            if self._pace:
                nodes = {hold.node for hold in run.placed.values() if hold.cards}
                around = [pair for node in nodes for pair in self.holds_on(node)]
                strangers = [hold for task, hold in around if task.name not in run.tasks]
                speed = self._pace.of(run, run.submission, strangers)
            if speed != run.speed:
                run.done, run.paced_at = run.progress(self.now), max(self.now, run.paced_at)
                run.speed = speed
                run.attempt += 1
                if run.duration is not None:
                    left = max(0, run.duration - run.saved - run.done)
                    self._plan(run.paced_at - self.now + left / speed, _Event.FINISH, key)

    def _track(self, run: Run) -> int:
        key = self._serial = self._serial + 1
        self._runs[key] = run
        for task in run.tasks.values():
            self._owners[task.name] = key
            run.size += self._size(task)
        run.since = self.now
        self.waiting += 1
        self.history.end = self.now
        return key

    def _size(self, task: TaskInfo) -> float:
        return gpus_asked(task) if self._by_gpu else task.requests.units.get(CPU, 0) / 1000

    def _hold(self, task: TaskInfo, node: str, cards: Sequence[CardShare]) -> Hold:
        self.history.end = self.now
        on_cards = cards and self._by_gpu and node in self._nodes
        size = gpus_held(cards, self._nodes[node]) if on_cards else self._size(task)
        self.in_use += size
        return Hold(node, cards, self.now, size)

    def _plan(self, delay: float, kind: _Event, key: int, task: str = "") -> None:
        heapq.heappush(self._events, (self.now + delay, kind, key, task, self._runs[key].attempt))

    def _stands(self, run: Run, kind: _Event, task: str, time: float, attempt: int) -> bool:
        if kind is _Event.FINISH:
            return run.attempt == attempt
        if kind is _Event.GIVE_UP:
            return run.started is None
        return task in run.leaving and run.leaving[task].until == time

    def _by_run(self, tasks: Iterable[str]) -> dict[int, list[str]]:
        grouped: dict[int, list[str]] = {}
        for task in tasks:
            grouped.setdefault(self._owners[task], []).append(task)
        return grouped

    def _stop_waiting(self, run: Run) -> None:
        if self.now > run.since:
            self.history.waited.append(Span(run.queue, "", run.since, self.now, run.size))
        run.queued += self.now - run.since
        run.since = self.now
        self.waiting -= 1

    def _terminate(self, key: int, task: str) -> None:
        run = self._runs[key]
        hold = run.placed.pop(task)
        stopping = attrs.evolve(
            run.tasks[task], node=hold.node, cards=hold.cards, phase=TaskPhase.TERMINATING
        )
        self.cluster.apply(stopping)
        self._let_go(key, task, hold)

    def _let_go(self, key: int, task: str, hold: Hold) -> None:
        grace = self._conditions.grace
        self._runs[key].leaving[task] = hold._replace(until=self.now + grace)
        self._plan(grace, _Event.LEAVE, key, task)

    def _interrupt_if_short(self, key: int) -> float:
        """Returns the work that the job loses."""
        run = self._runs[key]
        if not run.running or len(run.placed) >= run.minimum:
            self._to_pace[key] = None
            return 0
        for task in list(run.placed):
            self._terminate(key, task)
        progress = run.progress(self.now)
        saved = self._conditions._saved(progress)
        run.saved += saved
        if saved and run.job:
            run.job = attrs.evolve(run.job, attained=run.job.attained + saved)
            self.cluster.apply(run.job)
        run.running, run.since = False, self.now
        run.attempt += 1
        self.waiting += 1
        return (progress - saved) * run.size

    def _release(self, run: Run, task: str) -> None:
        if hold := run.placed.pop(task, None) or run.leaving.pop(task, None):
            self.history.held.append(_span(run, task, hold, self.now))
            self.in_use -= hold.size
            if self._pace:
                self._repace_around(self._owners[task], hold)
        self.cluster.remove(TaskInfo, task)
        self.history.end = self.now

    def _replace(self, key: int, task: str) -> None:
        run = self._runs[key]
        self._release(run, task)
        old = run.tasks[task]
        # A task that was already leaving at the start has no successor that we know of.
        if old.phase is TaskPhase.TERMINATING or not old.managed:
            del run.tasks[task], self._owners[task]
            if not run.tasks:
                self._close(key, "gave up")
            return
        self._serial += 1
        run.tasks[task] = attrs.evolve(
            old,
            uid=str(self._serial),
            phase=TaskPhase.ACTIVE,
            node=None,
            cards=(),
            devices=(),
            volumes=(),
            started=None,
            nominated_node=None,
        )
        self.cluster.apply(run.tasks[task])

    def _close(self, key: int, state: str) -> None:
        run = self._runs.pop(key)
        if not run.running:
            self._stop_waiting(run)
        for task in run.tasks:
            self._release(run, task)
            del self._owners[task]
        if run.job:
            self.cluster.remove(JobInfo, run.name)
        records = self.history.residents if run.resident else self.history.jobs
        records.append(run.record(state, self.now))
        self.ended += 1
        self.just_ended.append(run.name)
        self.held.pop(run.name, None)


def _span(run: Run, task: str, hold: Hold, end: float) -> Span:
    cores = run.tasks[task].requests.units.get(CPU, 0) / 1000
    return Span(run.queue, hold.node, hold.since, end, hold.size, cores)
