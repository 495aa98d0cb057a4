"""What each queue's preemptable tasks hold, by the priority of their jobs."""

from collections.abc import Iterable

from batchsched.cluster.amounts import Sums, add
from batchsched.cluster.job import Job
from batchsched.cluster.queue import Queue
from batchsched.cluster.status import ALLOCATED
from batchsched.cluster.task import Task
from batchsched.model.resource import SLOTS


class Standing:
    def __init__(self, tasks: Iterable[Task]):
        self.levels: dict[Queue, dict[int, Sums]] = {}
        for task in tasks:
            if task.job is not None and task.status in ALLOCATED:
                self.count(task, task.job, 1)

    def count(self, task: Task, job: Job, sign: int) -> None:
        if task.info.preemptable and job.info.preemptable:
            levels = self.levels.setdefault(job.queue, {})
            sums = levels.setdefault(job.info.priority, {})
            add(sums, task.demand, sign)
            if not sums[SLOTS]:
                del levels[job.info.priority]
                if not levels:
                    del self.levels[job.queue]

    def up_to(self, queue: Queue, ceiling: float) -> Sums:
        held: Sums = {}
        for priority, sums in self.levels.get(queue, {}).items():
            if priority <= ceiling:
                add(held, sums)
        return held
