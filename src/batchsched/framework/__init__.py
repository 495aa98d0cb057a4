"""What plugins and actions are written with."""

from batchsched.cluster import Account, Budget, Counts, Job, Node, Queue, Subgroup, Tally, Task
from batchsched.cluster.table import Column, Mask
from batchsched.framework.arguments import argument
from batchsched.framework.nodes import Nodes, Scores
from batchsched.framework.order import Line
from batchsched.framework.plugin import Action, Plugin
from batchsched.framework.registry import register_action, register_plugin
from batchsched.framework.rules import Filter, Reads, Scorer
from batchsched.framework.session import Session
from batchsched.framework.statement import Savepoint, Statement
from batchsched.framework.supposition import Supposition
from batchsched.framework.terms import Claim, Domain, Limit, Refusal, VictimUnit

__all__ = [
    "Account",
    "Action",
    "Budget",
    "Claim",
    "Column",
    "Counts",
    "Domain",
    "Filter",
    "Job",
    "Limit",
    "Line",
    "Mask",
    "Node",
    "Nodes",
    "Plugin",
    "Queue",
    "Reads",
    "Refusal",
    "Savepoint",
    "Scorer",
    "Scores",
    "Session",
    "Statement",
    "Subgroup",
    "Supposition",
    "Tally",
    "Task",
    "VictimUnit",
    "argument",
    "register_action",
    "register_plugin",
]
