"""How the free GPUs are spread: by model, and by the size of task that they could still take."""

from collections.abc import Iterable, Mapping

import attrs

from batchsched.inspect.new_nodes import INSTANCE_TYPE
from batchsched.model import NodeInfo

SIZES = (1, 2, 4, 8)

_MODEL_LABELS = (
    *("nvidia.com/gpu.product", "amd.com/gpu.product-name", "cloud.google.com/gke-accelerator"),
    *("k8s.amazonaws.com/accelerator", "karpenter.k8s.aws/instance-gpu-name", "accelerator"),
)


@attrs.frozen(kw_only=True)
class GpuPool:
    """The nodes with one model of GPU. `usable` and `fits` count only nodes that are in service."""

    model: str
    nodes: int
    gpus: int
    free: int
    usable: int
    fits: Mapping[int, int]


def gpu_resource(names: Iterable[str]) -> str | None:
    return min((name for name in names if name.rpartition("/")[2] == "gpu"), default=None)


def gpu_model(node: NodeInfo) -> str:
    """By the labels of vendors and clouds, or one whose name says so. Empty if it has no GPU."""
    resource = gpu_resource(node.allocatable.positive())
    if resource is None:
        return ""
    endings = ("gpu", "gpu-type", "gpu-model", "gpu_type", "gputype", "gpu-product")
    own = [key for key in sorted(node.labels) if key.lower().endswith(endings)]
    values = (node.labels.get(key) for key in (*_MODEL_LABELS, *own, INSTANCE_TYPE))
    return next((value for value in values if value and value not in ("true", "on")), resource)
