"""Run gangs of subprocesses on pretend GPUs, with queues and preemption. No Kubernetes.

python local_runner.py [FOLDER]

The runner saves its state in the folder before it acts on any decision. If it is killed, its
workers go on, and the next runner with that folder takes them over.
"""

import fcntl
import json
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import attrs

from batchsched import (
    Bind,
    Cluster,
    Config,
    Eviction,
    JobInfo,
    NodeInfo,
    QueueInfo,
    Resource,
    Scheduler,
    TaskInfo,
    TaskPhase,
)

GPU = "nvidia.com/gpu"
# Only a parent learns how a process ended, so this one notes it for whichever runner is there.
SUPERVISOR = 'trap : TERM; echo $$ >>"$0"; "$@"; echo $? >>"$0"'
KILLED = 128 + signal.SIGKILL


@attrs.define
class Worker:
    """One member of a gang. Each attempt is a new task under the old name."""

    name: str
    job: str
    rank: int
    gpus: int
    command: Sequence[str]
    id: str = attrs.Factory(lambda: uuid.uuid4().hex)
    attempt: int = 0
    machine: str | None = None
    devices: Sequence[int] = ()
    stopping: bool = False

    @property
    def uid(self) -> str:
        """Tells this attempt from all others."""
        return f"{self.id}.{self.attempt}"

    @property
    def task(self) -> TaskInfo:
        """What the scheduler needs to know of this attempt."""
        phase = TaskPhase.TERMINATING if self.stopping else TaskPhase.ACTIVE
        requests = Resource({GPU: self.gpus})
        return TaskInfo(
            self.name, requests, job=self.job, uid=self.uid, node=self.machine, phase=phase
        )


class Runner:
    """Runs jobs on `machines` (name: GPUs), which `queues` (name: weight) share."""

    def __init__(
        self,
        machines: Mapping[str, int],
        queues: Mapping[str, int],
        grace: float = 10,
        folder: Path | None = None,
    ):
        self._cleanup = ExitStack()
        self._folder = folder or Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
        self._folder.mkdir(exist_ok=True)
        self._machines, self._grace = machines, grace
        self._workers: dict[str, Worker] = {}
        self._running: dict[str, int] = {}  # uid: process group
        self._exits: queue.SimpleQueue[tuple[Worker, int]] = queue.SimpleQueue()
        self.outcomes: dict[str, str] = {}
        self.scheduler = Scheduler(Cluster(), Config.preset("preemptive"))
        self.resumed = (self._folder / "state.json").exists()
        if self.resumed:
            self._resume()
        for name, gpus in machines.items():
            self.cluster.apply(NodeInfo(name, Resource({GPU: gpus})))
        for name, weight in queues.items():
            self.cluster.apply(QueueInfo(name, weight=weight))

    @property
    def cluster(self) -> Cluster:
        """The scheduler's books."""
        return self.scheduler.cluster

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for uid in self._running:
            self._signal(uid, signal.SIGKILL)
        for _ in self._running:
            self._exits.get()
        self._cleanup.close()

    def submit(self, job: JobInfo, command: Sequence[str], gpus: int) -> None:
        """Queue `job.min_available` copies of a command, each with so many GPUs."""
        if job.name in self.cluster.jobs:
            raise ValueError(f"job {job.name!r} has not ended yet")
        self.outcomes.pop(job.name, None)
        self.cluster.apply(job)
        for rank in range(job.min_available):
            worker = Worker(f"{job.name}-{rank}", job.name, rank, gpus, [*map(str, command)])
            self._workers[worker.name] = worker
            self.cluster.apply(worker.task)
        self._save()

    def schedule(self) -> None:
        """Run one cycle and carry out its decisions."""
        result = self.scheduler.run_cycle()
        for bind in result.binds:
            self._assign(self._workers[bind.task], bind.node)
        self._save()  # first, so that no process ever runs that a successor would not know of
        for decision in (*result.evictions, *result.binds):
            self._carry_out(decision)

    def run(self) -> None:
        """Go on until nothing runs any more, and say why any job that is left cannot start."""
        self.schedule()
        while self._running:
            self._reap(*self._exits.get())
            self.schedule()
        for name in self.cluster.jobs:
            print(self.scheduler.explain(name))

    def _save(self) -> None:
        workers = [attrs.asdict(worker) for worker in self._workers.values()]
        state = {"scheduler": self.scheduler.snapshot(), "workers": workers, "ended": self.outcomes}
        draft = self._folder / "state.new"
        draft.write_text(json.dumps(state))
        draft.replace(self._folder / "state.json")  # whole or not at all

    def _resume(self) -> None:
        """Restore, report what happened meanwhile, and settle the decisions that are still open."""
        state = json.loads((self._folder / "state.json").read_text())
        self.scheduler, self.outcomes = Scheduler.restore(state["scheduler"]), state["ended"]
        self._workers = {fields["name"]: Worker(**fields) for fields in state["workers"]}
        for worker in self._workers.values():
            if worker.machine and (noted := self._notes(worker)):
                print(f"take over {worker.name} on {worker.machine}")
                self._follow(worker, noted[0])
                if worker.stopping:
                    self._stop(worker)
        for decision in self.cluster.unanswered():
            self._carry_out(decision)

    def _assign(self, worker: Worker, machine: str) -> None:
        here = [other for other in self._workers.values() if other.machine == machine]
        taken = {device for other in here for device in other.devices}
        free = [device for device in range(self._machines[machine]) if device not in taken]
        worker.machine, worker.devices = machine, free[: worker.gpus]

    def _carry_out(self, decision: Bind | Eviction) -> None:
        worker = self._workers[decision.task]
        if isinstance(decision, Eviction):
            print(f"evict {decision.task} for {decision.for_job or decision.cause}")
            self._stop(worker)
            return
        told = {
            "MACHINE": decision.node,
            "CUDA_VISIBLE_DEVICES": ",".join(map(str, worker.devices)),
            "RANK": str(worker.rank),
            "WORLD_SIZE": str(self.cluster.jobs[worker.job].info.min_available),
            "ATTEMPT": str(worker.attempt),
        }
        print(f"start {worker.name} on {decision.node}, GPUs {worker.devices}")
        with (self._folder / worker.uid).open("w") as notes:
            fcntl.flock(notes, fcntl.LOCK_EX)  # the worker inherits it, and holds it until it ends
            process = subprocess.Popen(
                ["sh", "-c", SUPERVISOR, notes.name, *worker.command],
                env=os.environ | told,
                pass_fds=[notes.fileno()],
                start_new_session=True,
            )
        threading.Thread(target=process.wait).start()  # or it would linger as a zombie
        self._follow(worker, process.pid)

    def _notes(self, worker: Worker) -> list[int]:
        """The attempt's process id once it has started, and its exit code once it has ended."""
        path = self._folder / worker.uid
        return [int(line) for line in path.read_text().split()] if path.exists() else []

    def _follow(self, worker: Worker, pid: int) -> None:
        def wait() -> None:
            with (self._folder / worker.uid).open() as notes:
                fcntl.flock(notes, fcntl.LOCK_SH)
            noted = self._notes(worker)
            self._exits.put((worker, noted[1] if len(noted) > 1 else KILLED))

        self._running[worker.uid] = pid
        self.cluster.apply(worker.task)  # with its node, which answers the bind
        threading.Thread(target=wait).start()

    def _stop(self, worker: Worker) -> None:
        worker.stopping = True
        self.cluster.apply(worker.task)
        self._signal(worker.uid, signal.SIGTERM)
        deadline = threading.Timer(self._grace, self._signal, (worker.uid, signal.SIGKILL))
        deadline.daemon = True
        deadline.start()

    def _signal(self, uid: str, number: int) -> None:
        """Only while the lock is held: after that, the id may be another process's."""
        with suppress(FileNotFoundError, ProcessLookupError), (self._folder / uid).open() as notes:
            try:
                fcntl.flock(notes, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                os.killpg(self._running[uid], number)

    def _reap(self, worker: Worker, code: int) -> None:
        """Only now are the worker's GPUs free, however long ago it was told to stop."""
        del self._running[worker.uid]
        evicted = worker.stopping and worker.job not in self.outcomes
        worker.machine, worker.devices, worker.stopping = None, (), False
        job = self.cluster.jobs[worker.job]
        if evicted:
            worker.attempt += 1
            self.cluster.apply(worker.task)  # the new uid replaces the old task
            return
        if code and job.name not in self.outcomes:
            self.outcomes[job.name] = f"failed: {worker.name} exited with {code}"
            for name, task in list(job.tasks.items()):  # a gang fails as one
                if self._workers[name].uid in self._running:
                    self._stop(self._workers[name])
                else:
                    self.cluster.apply(attrs.evolve(task.info, phase=TaskPhase.FAILED))
        phase = TaskPhase.FAILED if code else TaskPhase.SUCCEEDED
        self.cluster.apply(attrs.evolve(worker.task, phase=phase))
        if job.counts.finished == len(job.tasks):
            print(job.name, self.outcomes.setdefault(job.name, "succeeded"))
            for name in list(job.tasks):
                self.cluster.remove(TaskInfo, name)
                del self._workers[name]
            self.cluster.remove(JobInfo, job.name)


def submit_demonstration(runner: Runner) -> None:
    """Research fills both machines. Then production wants its share, and a deadline the rest."""
    work = [sys.executable, "-c", "import time; time.sleep(0.5)"]
    for name in ("sweep-a", "sweep-b"):
        runner.submit(JobInfo(name, queue="research", min_available=2), work, gpus=2)
    runner.schedule()
    runner.submit(JobInfo("serve", queue="production", min_available=2), work, gpus=2)
    runner.schedule()
    runner.submit(JobInfo("deadline", queue="research", priority=100), work, gpus=4)


def main() -> None:
    """Run the demonstration, or finish the one that was killed."""
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else None
    machines, queues = {"left": 4, "right": 4}, {"research": 1, "production": 1}
    with Runner(machines, queues, folder=folder) as runner:
        if not runner.resumed:
            submit_demonstration(runner)
        runner.run()


if __name__ == "__main__":
    main()
