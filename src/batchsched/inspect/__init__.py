"""An operator's questions: why does a job wait, who holds what, and what if something changed?

Only `settle` changes the scheduler that it is given.
"""

from batchsched.inspect.changes import Change
from batchsched.inspect.comparison import Diff, Effect, diff
from batchsched.inspect.configuration import ConfigCheck, check_config
from batchsched.inspect.finding import Finding, explain
from batchsched.inspect.fixing import Fix
from batchsched.inspect.names import find
from batchsched.inspect.settling import Settlement, settle
from batchsched.inspect.usage import NodeUsage, QueueUsage, nodes, queues
from batchsched.inspect.volcano import Difference, volcano_differences

__all__ = [
    "Change",
    "ConfigCheck",
    "Diff",
    "Difference",
    "Effect",
    "Finding",
    "Fix",
    "NodeUsage",
    "QueueUsage",
    "Settlement",
    "check_config",
    "diff",
    "explain",
    "find",
    "nodes",
    "queues",
    "settle",
    "volcano_differences",
]
