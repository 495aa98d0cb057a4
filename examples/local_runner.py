"""Run gangs of subprocesses on pretend GPUs, with queues and preemption. No Kubernetes.

python local_runner.py
"""

import os
import queue
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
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


@attrs.define
class Worker:
    """One member of a gang. Each attempt is a new task under the old name."""

    name: str
    job: str
    rank: int
    gpus: int
    command: Sequence[str]
    attempt: int = 0
    evicted: bool = False

    @property
    def task(self) -> TaskInfo:
        """What the scheduler needs to know of this attempt."""
        return TaskInfo(self.name, Resource({GPU: self.gpus}), job=self.job, uid=str(self.attempt))


class Runner:
    """Runs jobs on `machines` (name: GPUs), which `queues` (name: weight) share."""

    def __init__(self, machines: Mapping[str, int], queues: Mapping[str, int], grace: float = 10):
        self.cluster = Cluster(NodeInfo(name, Resource({GPU: n})) for name, n in machines.items())
        for name, weight in queues.items():
            self.cluster.apply(QueueInfo(name, weight=weight))
        self.scheduler = Scheduler(self.cluster, Config.preset("preemptive"))
        self.outcomes: dict[str, str] = {}
        self._grace = grace
        self._holders = {name: [""] * gpus for name, gpus in machines.items()}
        self._workers: dict[str, Worker] = {}
        self._running: dict[str, subprocess.Popen[bytes] | None] = {}
        self._exits: queue.SimpleQueue[tuple[Worker, int]] = queue.SimpleQueue()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for process in filter(None, self._running.values()):
            process.kill()
            process.wait()

    def submit(self, job: JobInfo, command: Sequence[str], gpus: int) -> None:
        """Queue `job.min_available` copies of a command, each with so many GPUs."""
        if job.name in self.cluster.jobs:
            raise ValueError(f"job {job.name!r} has not ended yet")
        self.outcomes.pop(job.name, None)
        self.cluster.apply(job)
        for rank in range(job.min_available):
            worker = Worker(f"{job.name}-{rank}", job.name, rank, gpus, command)
            self._workers[worker.name] = worker
            self.cluster.apply(worker.task)

    def schedule(self) -> None:
        """Run one cycle and carry out its decisions."""
        result = self.scheduler.run_cycle()
        for eviction in result.evictions:
            self._evict(eviction)
        for bind in result.binds:
            self._launch(bind)

    def run(self) -> None:
        """Go on until nothing runs any more, and say why any job that is left cannot start."""
        self.schedule()
        while self._running:
            self._reap(*self._exits.get())
            self.schedule()
        for name in self.cluster.jobs:
            print(self.scheduler.explain(name))

    def _launch(self, bind: Bind) -> None:
        worker, holders = self._workers[bind.task], self._holders[bind.node]
        devices = [index for index, holder in enumerate(holders) if not holder][: worker.gpus]
        for index in devices:
            holders[index] = worker.name
        told = {
            "MACHINE": bind.node,
            "CUDA_VISIBLE_DEVICES": ",".join(map(str, devices)),
            "RANK": str(worker.rank),
            "WORLD_SIZE": str(self.cluster.jobs[bind.job].info.min_available),
            "ATTEMPT": str(worker.attempt),
        }
        print(f"start {worker.name} on {bind.node}, GPUs {devices}")
        try:
            process = subprocess.Popen(worker.command, env=os.environ | told)
        except OSError as error:  # no other machine would do better, so this is not a refusal
            print(f"cannot start {worker.name}: {error}")
            self._running[worker.name] = None
            self._exits.put((worker, 127))
        else:
            self._running[worker.name] = process
            threading.Thread(target=lambda: self._exits.put((worker, process.wait()))).start()

    def _evict(self, eviction: Eviction) -> None:
        print(f"evict {eviction.task} for {eviction.for_job or eviction.cause}")
        self._workers[eviction.task].evicted = True
        self._stop(eviction.task)

    def _stop(self, name: str) -> None:
        if process := self._running[name]:
            process.terminate()
            deadline = threading.Timer(self._grace, process.kill)
            deadline.daemon = True
            deadline.start()

    def _reap(self, worker: Worker, code: int) -> None:
        """Only now are the worker's GPUs free, however long ago it was told to stop."""
        del self._running[worker.name]
        for holders in self._holders.values():
            holders[:] = ["" if holder == worker.name else holder for holder in holders]
        job = self.cluster.jobs[worker.job]
        if worker.evicted and job.name not in self.outcomes:
            worker.attempt, worker.evicted = worker.attempt + 1, False
            self.cluster.apply(worker.task)  # the new uid replaces the old task
            return
        if code and job.name not in self.outcomes:
            self.outcomes[job.name] = f"failed: {worker.name} exited with {code}"
            for name, task in list(job.tasks.items()):  # a gang fails as one
                if name in self._running:
                    self._stop(name)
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


def main() -> None:
    """Research fills both machines. Then production wants its share, and a deadline the rest."""
    work = [sys.executable, "-c", "import time; time.sleep(0.5)"]
    with Runner({"left": 4, "right": 4}, {"research": 1, "production": 1}) as runner:
        for name in ("sweep-a", "sweep-b"):
            runner.submit(JobInfo(name, queue="research", min_available=2), work, gpus=2)
        runner.schedule()
        runner.submit(JobInfo("serve", queue="production", min_available=2), work, gpus=2)
        runner.schedule()
        runner.submit(JobInfo("deadline", queue="research", priority=100), work, gpus=4)
        runner.run()


if __name__ == "__main__":
    main()
