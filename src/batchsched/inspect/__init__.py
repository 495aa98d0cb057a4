"""An operator's questions: why and until when does a job wait, and what if something changed?

Only `settle` changes the scheduler that it is given.
"""

from batchsched.inspect.changes import Change
from batchsched.inspect.comparison import BrokenGang, Diff, Effect, diff
from batchsched.inspect.configuration import ConfigCheck, check_config
from batchsched.inspect.finding import Finding, explain
from batchsched.inspect.fixing import Fix
from batchsched.inspect.forecasting import Forecast, Start, forecast
from batchsched.inspect.headroom import Capacity, capacity
from batchsched.inspect.names import find
from batchsched.inspect.scaling import Purchase, Scaling, scale
from batchsched.inspect.settling import Settlement, settle
from batchsched.inspect.traps import Trap
from batchsched.inspect.usage import NodeUsage, QueueUsage, nodes, queues
from batchsched.inspect.volcano import Difference, volcano_differences

__all__ = [
    "BrokenGang",
    "Capacity",
    "Change",
    "ConfigCheck",
    "Diff",
    "Difference",
    "Effect",
    "Finding",
    "Fix",
    "Forecast",
    "NodeUsage",
    "Purchase",
    "QueueUsage",
    "Scaling",
    "Settlement",
    "Start",
    "Trap",
    "capacity",
    "check_config",
    "diff",
    "explain",
    "find",
    "forecast",
    "nodes",
    "queues",
    "scale",
    "settle",
    "volcano_differences",
]
