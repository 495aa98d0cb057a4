"""What each queue's preemptable tasks hold, by the priority of their jobs."""

from collections.abc import Iterable

from batchsched.cluster.amounts import Sums, Units, add
from batchsched.cluster.job import Job
from batchsched.cluster.queue import Queue
from batchsched.cluster.status import ALLOCATED
from batchsched.cluster.task import Task
from batchsched.model.resource import SLOTS


class PreemptableSums:
    def __init__(self, jobs: Iterable[Job]):
        self.levels: dict[Queue, dict[int, Sums]] = {}
        for job in jobs:
            if job.counts.placed and job.info.preemptable:
                held = dict(job._allocated)
                for task in job._tasks.values():
                    if not task.info.preemptable and task.status in ALLOCATED:
                        add(held, task.demand, -1)
                self._add(job, held, 1)

    def count(self, task: Task, job: Job, sign: int) -> None:
        if task.info.preemptable and job.info.preemptable:
            self._add(job, task.demand, sign)

    def _add(self, job: Job, amounts: Units, sign: int) -> None:
        levels = self.levels.setdefault(job.queue, {})
        sums = levels.setdefault(job.info.priority, {})
        add(sums, amounts, sign)
        if not sums.get(SLOTS):
            del levels[job.info.priority]
            if not levels:
                del self.levels[job.queue]

    def up_to(self, queue: Queue, ceiling: float) -> Sums:
        held: Sums = {}
        for priority, sums in self.levels.get(queue, {}).items():
            if priority <= ceiling:
                add(held, sums)
        return held
