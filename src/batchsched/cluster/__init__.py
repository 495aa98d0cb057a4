"""The books: what is where, kept exact through every event and decision."""

from batchsched.cluster.budget import Budget
from batchsched.cluster.cluster import Cluster
from batchsched.cluster.decisions import Bind, Decision, Eviction, Nomination
from batchsched.cluster.inbox import Inbox
from batchsched.cluster.invariants import check_invariants
from batchsched.cluster.job import Job, Subgroup
from batchsched.cluster.node import Node
from batchsched.cluster.queue import Account, Queue
from batchsched.cluster.status import Counts, TaskStatus
from batchsched.cluster.tally import Tally
from batchsched.cluster.task import Task

__all__ = [
    "Account",
    "Bind",
    "Budget",
    "Cluster",
    "Counts",
    "Decision",
    "Eviction",
    "Inbox",
    "Job",
    "Node",
    "Nomination",
    "Queue",
    "Subgroup",
    "Tally",
    "Task",
    "TaskStatus",
    "check_invariants",
]
