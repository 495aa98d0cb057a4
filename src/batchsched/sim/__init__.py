"""Replay a workload under the scheduler that would run in production, and measure the result."""

from typing import TYPE_CHECKING

from batchsched.formats.traces import Submission, Workload, read_workload
from batchsched.sim.comparison import write_comparison
from batchsched.sim.conditions import Conditions
from batchsched.sim.filling import fill
from batchsched.sim.history import JobRecord
from batchsched.sim.metrics import Metrics
from batchsched.sim.outcome import Outcome
from batchsched.sim.simulation import Simulation, simulate
from batchsched.sim.speeds import Placement, Speeds
from batchsched.sim.sweeps import Trial, sweep
from batchsched.sim.teams import synthetic

__all__ = [
    "Conditions",
    "JobRecord",
    "Metrics",
    "Outcome",
    "Placement",
    "Simulation",
    "Speeds",
    "Submission",
    "Trial",
    "Workload",
    "fill",
    "read_workload",
    "simulate",
    "sweep",
    "synthetic",
    "write_comparison",
]

# SchedulingEnv needs an extra. It is loaded on first use, and left out of `import *`.
if TYPE_CHECKING:
    from batchsched.sim.environment import SchedulingEnv as SchedulingEnv
else:

    def __getattr__(name: str) -> object:
        if name != "SchedulingEnv":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from batchsched.sim.environment import SchedulingEnv

        return SchedulingEnv
