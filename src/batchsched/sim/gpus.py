"""Counting GPUs, whether they are a resource or cards."""

from collections.abc import Iterable, Sequence

from batchsched.formats.traces.workload import GPU, Submission
from batchsched.model import CardShare, Info, NodeInfo, TaskInfo


def nodes_among(objects: Iterable[Info]) -> dict[str, NodeInfo]:
    return {info.name: info for info in objects if isinstance(info, NodeInfo)}


def gpus_of(node: NodeInfo) -> int:
    return len(node.cards) or node.allocatable.units.get(GPU, 0)


def gpus_asked(task: TaskInfo | Submission) -> float:
    """A request by memory counts as a whole card: its share is unknown until it has one."""
    if task.card_requests:
        return sum(request.count * (request.fraction or 1) for request in task.card_requests)
    return task.requests.units.get(GPU, 0)


def gpus_held(shares: Sequence[CardShare], node: NodeInfo) -> float:
    sizes = {card.name: card.memory for card in node.cards}
    return sum(share.memory / size if (size := sizes.get(share.card)) else 1 for share in shares)
