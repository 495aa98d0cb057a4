"""Replay a workload under the scheduler that would run in production, and measure the result."""

from batchsched.formats.traces import Submission, Workload, read_workload
from batchsched.sim.conditions import Conditions
from batchsched.sim.filling import fill
from batchsched.sim.history import JobRecord
from batchsched.sim.metrics import Metrics
from batchsched.sim.outcome import Outcome
from batchsched.sim.simulation import Simulation, simulate
from batchsched.sim.sweeps import Trial, sweep
from batchsched.sim.teams import synthetic

__all__ = [
    "Conditions",
    "JobRecord",
    "Metrics",
    "Outcome",
    "Simulation",
    "Submission",
    "Trial",
    "Workload",
    "fill",
    "read_workload",
    "simulate",
    "sweep",
    "synthetic",
]
