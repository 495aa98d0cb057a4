"""Which nodes reach a device or a volume, and how to find those of one node quickly."""

from collections.abc import Hashable, Iterable

from batchsched.formats.placement import NO_MATCH
from batchsched.model import NodeAffinity, NodeInfo, Operator, Requirement, Selector
from batchsched.model.selector import NODE_NAME

HOSTNAME = "kubernetes.io/hostname"
_ANYWHERE = "anywhere"


def any_of(selectors: Iterable[Selector]) -> NodeAffinity:
    """Those that test one label each become one test, as there may be one for every node."""
    by_key: dict[str, set[str]] = {}
    others = []
    for selector in selectors:
        if len(selector.labels) == 1 and not selector.requirements:
            ((key, value),) = selector.labels.items()
            by_key.setdefault(key, set()).add(value)
        else:
            others.append(selector)
    merged = [one_of(key, sorted(values)) for key, values in sorted(by_key.items())]
    first, *rest = dict.fromkeys(merged + others) or [NO_MATCH]
    return NodeAffinity(first, alternatives=rest)


def one_of(key: str, values: Iterable[str]) -> Selector:
    return Selector(requirements=[Requirement(key, Operator.IN, tuple(values))])


def reaches(node: NodeInfo, affinity: NodeAffinity | None) -> bool:
    if affinity is None:
        return True
    labels = {**node.labels, NODE_NAME: node.name}
    return any(term.matches(labels) for term in (affinity.selector, *affinity.alternatives))


def tags_of_affinity(affinity: NodeAffinity | None) -> list[Hashable]:
    """Each node that meets the affinity has one of these among its `tags_of_node`."""
    tags: list[Hashable] = []
    for term in (affinity.selector, *affinity.alternatives) if affinity else [Selector()]:
        naming = [
            test
            for test in term.requirements
            if test.key in (HOSTNAME, NODE_NAME) and test.operator is Operator.IN
        ]
        tags += [(naming[0].key, value) for value in naming[0].values] if naming else [_ANYWHERE]
    return tags


def tags_of_node(node: NodeInfo) -> list[Hashable]:
    return [(NODE_NAME, node.name), (HOSTNAME, node.labels.get(HOSTNAME)), _ANYWHERE]
