"""Room that is held for tasks that do not exist yet: the replacements of evicted ones.

A placeholder is a nominee like any other, so every sum, filter and quota counts it, and a job that
could evict the replacement can take its room. But it is in no job that the host knows, and never
binds.
"""

from batchsched.cluster.job import Job
from batchsched.cluster.task import Moment, Task
from batchsched.model import JobInfo, TaskInfo


class Placeholder(Task):
    """Stands in for the replacement of the task named `origin`."""

    __slots__ = ("origin",)

    def __init__(self, info: TaskInfo, seen: Moment, origin: str):
        super().__init__(info, seen)
        self.origin = origin


class PlaceholderJob(Job):
    """Some placeholders of one job, with that job's queue and priority.

    Attributes:
        consolidated: Whether their tasks were evicted only because they had these places.
    """

    __slots__ = ("consolidated",)

    def __init__(self, info: JobInfo, seen: Moment, *, consolidated: bool = False):
        super().__init__(info, seen, known=True)
        self.consolidated = consolidated

    @property
    def placeholders(self) -> list[Placeholder]:
        return [task for task in self._tasks.values() if isinstance(task, Placeholder)]

    @property
    def _waits(self) -> bool:
        return False
