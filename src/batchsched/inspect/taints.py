"""Which taints mark a node as sick or leaving, and which only set it aside for some tasks."""

import re

from batchsched.model import NodeInfo, Taint, TaintEffect

CORDON = Taint("node.kubernetes.io/unschedulable")
NOT_READY = Taint("node.kubernetes.io/not-ready")
DEAD = (NOT_READY.key, "node.kubernetes.io/unreachable")

# Beyond Kubernetes' own there is no standard, so this goes by the words that operators use.
_FAULT = re.compile(
    r"^node\.(cloudprovider\.)?kubernetes\.io/|health|xid|(?<!de)fault|fail|error|broken|degrad"
    r"|problem|repair|maint(?![a-df-z])|quarantin|drain|disrupt|terminat|shutdown|reboot"
    r"|tobedeleted|not-?ready|(?<![a-z])(bad|ecc)(?![a-z])",
    re.IGNORECASE,
)


def is_fault(taint: Taint) -> bool:
    return bool(_FAULT.search(f"{taint.key}={taint.value}"))


def hard_taints(node: NodeInfo) -> list[Taint]:
    return [taint for taint in node.taints if taint.effect is not TaintEffect.PREFER_NO_SCHEDULE]


def is_ready(node: NodeInfo) -> bool:
    return not any(taint.key in DEAD for taint in node.taints)


def is_in_service(node: NodeInfo) -> bool:
    return not node.unschedulable and not any(map(is_fault, hard_taints(node)))
