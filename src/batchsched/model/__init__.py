"""Frozen values: what a host says about its cluster."""

from batchsched.model.cards import Card, CardRequest, CardShare
from batchsched.model.constraints import (
    Constraint,
    HostPort,
    NodeAffinity,
    Spread,
    Taint,
    TaintEffect,
    TaskAffinity,
    TaskAntiAffinity,
    Toleration,
)
from batchsched.model.devices import AssignedDevice, Device, DeviceClaim, DeviceMatch, DeviceRequest
from batchsched.model.info import (
    ClusterResourceInfo,
    JobInfo,
    JobPhase,
    NodeGroups,
    NodeInfo,
    QueueInfo,
    TaskInfo,
    TaskPhase,
    Usage,
)
from batchsched.model.namespace import BudgetInfo, NamespaceInfo, QuotaInfo
from batchsched.model.network import HyperNodeInfo, SubgroupPolicy, Topology
from batchsched.model.resource_list import Resource
from batchsched.model.selector import Operator, Requirement, Selector
from batchsched.model.volumes import AssignedVolume, Volume, VolumeClaim, VolumeRequest

Info = (
    NodeInfo
    | TaskInfo
    | JobInfo
    | QueueInfo
    | NamespaceInfo
    | BudgetInfo
    | QuotaInfo
    | HyperNodeInfo
    | ClusterResourceInfo
)
"""Anything that `Cluster.apply` takes."""

__all__ = [
    "AssignedDevice",
    "AssignedVolume",
    "BudgetInfo",
    "Card",
    "CardRequest",
    "CardShare",
    "ClusterResourceInfo",
    "Constraint",
    "Device",
    "DeviceClaim",
    "DeviceMatch",
    "DeviceRequest",
    "HostPort",
    "HyperNodeInfo",
    "Info",
    "JobInfo",
    "JobPhase",
    "NamespaceInfo",
    "NodeAffinity",
    "NodeGroups",
    "NodeInfo",
    "Operator",
    "QueueInfo",
    "QuotaInfo",
    "Requirement",
    "Resource",
    "Selector",
    "Spread",
    "SubgroupPolicy",
    "Taint",
    "TaintEffect",
    "TaskAffinity",
    "TaskAntiAffinity",
    "TaskInfo",
    "TaskPhase",
    "Toleration",
    "Topology",
    "Usage",
    "Volume",
    "VolumeClaim",
    "VolumeRequest",
]
