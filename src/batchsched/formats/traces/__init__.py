"""Job traces and node lists, as workloads for the simulator."""

from batchsched.formats.traces.reading import read_workload
from batchsched.formats.traces.workload import Submission, Workload

__all__ = ["Submission", "Workload", "read_workload"]
