"""What plugins and actions are written with."""

from batchsched.cluster import Account, Budget, Counts, Job, Node, Queue, Subgroup, Tally, Task
from batchsched.cluster.amounts import nominal_size
from batchsched.cluster.table import Column, Mask
from batchsched.errors import suggestion
from batchsched.framework.api.arguments import argument
from batchsched.framework.api.node_columns import Nodes, Scores
from batchsched.framework.api.rules import BoundedFilter, Filter, Reads, Scorer
from batchsched.framework.api.values import Claim, Domain, Entitlement, Limit, Refusal, VictimUnit
from batchsched.framework.core.order import Line
from batchsched.framework.extension.hook_names import hook
from batchsched.framework.extension.plugin import Action, Plugin
from batchsched.framework.extension.registry import register_action, register_plugin
from batchsched.framework.extension.session import Session
from batchsched.framework.transactions.statement import Savepoint, Statement
from batchsched.framework.transactions.supposition import Supposition
from batchsched.model.checked import conform
from batchsched.model.duration import parse_duration
from batchsched.model.frozen import FrozenMap
from batchsched.model.quantity import format_units

__all__ = [
    "Account",
    "Action",
    "BoundedFilter",
    "Budget",
    "Claim",
    "Column",
    "Counts",
    "Domain",
    "Entitlement",
    "Filter",
    "FrozenMap",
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
    "conform",
    "format_units",
    "hook",
    "nominal_size",
    "parse_duration",
    "register_action",
    "register_plugin",
    "suggestion",
]
