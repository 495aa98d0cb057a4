"""The result of a simulation."""

import os
from collections.abc import Mapping, Sequence

from batchsched.model.frozen import FrozenMap
from batchsched.sim.batsim import write_jobs
from batchsched.sim.history import History, JobRecord
from batchsched.sim.metrics import Metrics, measure


class Outcome:
    """What happened in one run. Two outcomes are equal if all of it is.

    Attributes:
        workload: The workload's name.
        metrics: The figures of the whole run.
        queues: The figures of each queue.
        jobs: A record of each job, by submission time; `pandas.DataFrame` takes it as it is.
            Jobs that were running at the start count only for use, evictions and failures.
        unit: "GPU" or "core": what sizes, capacity and lost work are measured in.
        reasons: Why the first few of the jobs that are still waiting do so, by job name.
    """

    def __init__(self, workload: str, history: History, reasons: Mapping[str, str]):
        history.jobs.sort(key=lambda job: (job.submitted, job.name))
        overall, queues = measure(history)
        self.workload = workload
        self.metrics: Metrics = overall
        self.queues: Mapping[str, Metrics] = FrozenMap(queues)
        self.jobs: Sequence[JobRecord] = list(history.jobs)
        self.unit = history.unit
        self.reasons: Mapping[str, str] = FrozenMap(reasons)
        self._history = history

    def write_csv(self, path: str | os.PathLike[str]) -> None:
        """Write a row for each job, in the columns of Batsim's `out_jobs.csv`."""
        with open(path, "w", encoding="utf-8", errors="replace", newline="") as file:
            write_jobs(file, self.workload, self._history)

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page of tables and charts. Needs the extra `report`."""
        from batchsched.sim.report import run_section, write_page

        section = run_section(self._history, self.metrics, self.queues, self.reasons)
        write_page(path, self.workload, section)

    def __eq__(self, other: object) -> bool:
        return vars(self) == vars(other) if isinstance(other, Outcome) else NotImplemented

    def __repr__(self) -> str:
        metrics = self.metrics
        return (
            f"<Outcome of {self.workload!r}: {metrics.finished} of {metrics.jobs} jobs finished, "
            f"utilisation {metrics.utilisation:.1%}>"
        )
