"""Nodes, queues and the smaller kinds of object."""

import re
from collections.abc import Mapping

from batchsched.formats.amounts import Units, counted, read_units
from batchsched.formats.context import PriorityClass, ReadContext, misspellings
from batchsched.formats.devices import node_cards
from batchsched.formats.fields import INT32, Fields, as_integer
from batchsched.formats.placement import NO_MATCH, PREFERRED, REQUIRED, read_selector
from batchsched.formats.tenancy import SPEC_KEYS, read_tenancy
from batchsched.model import (
    BudgetInfo,
    HyperNodeInfo,
    NamespaceInfo,
    NodeGroups,
    NodeInfo,
    QueueInfo,
    QuotaInfo,
    Resource,
    Taint,
    TaintEffect,
)
from batchsched.model.frozen import EMPTY, FrozenMap
from batchsched.model.info import DEFAULT_NAMESPACE, ROOT_QUEUE
from batchsched.model.pattern import pattern_problem
from batchsched.model.resource import CPU, MEMORY

_NODE_KEYS = frozenset({"taints", "unschedulable", "podCIDR", "podCIDRs", "providerID"})
_QUEUE_KEYS = frozenset(
    {"weight", "priority", "reclaimable", "capability", "deserved", "guarantee", "affinity"}
    | {"parent", *SPEC_KEYS}
)
_GO_SPELLINGS = {
    "[:alnum:]": "0-9A-Za-z",
    "[:alpha:]": "A-Za-z",
    "[:digit:]": "0-9",
    "[:lower:]": "a-z",
    "[:upper:]": "A-Z",
    "[:word:]": "0-9A-Za-z_",
    "[:xdigit:]": "0-9A-Fa-f",
    "(?<": "(?P<",
    r"\z": r"\Z",
}


def read_node(node: Fields, name: str, context: ReadContext) -> NodeInfo:
    metadata, spec, status = node.child("metadata"), node.child("spec"), node.child("status")
    annotations = context.annotations(metadata)
    content = (status.raw.get("allocatable"), status.raw.get("capacity"))
    allocatable, capacity = context.cached(content, _node_amounts, status, context)
    if not allocatable.units:
        context.warn("A node without status.allocatable has room for nothing")
    context.warn(*misspellings(spec, _NODE_KEYS))
    if extra := _oversubscription(annotations, context):
        allocatable = context.share(allocatable + Resource.from_units(extra))
    cards = context.share(tuple(node_cards(capacity, annotations, context)))
    if cards:
        context.card_memory[name] = cards[0].memory
    return NodeInfo(
        context.share(name),
        allocatable,
        labels=context.labels(metadata),
        annotations=annotations,
        taints=context.share(tuple(map(_taint, spec.children("taints")))),
        unschedulable=spec.flag("unschedulable"),
        images=_images(status, context),
        cards=cards,
    )


def _node_amounts(status: Fields, context: ReadContext) -> tuple[Resource, Units]:
    capacity = read_units(status, "capacity")
    allocatable = read_units(status, "allocatable") or capacity
    return context.share(Resource.from_units(counted(allocatable))), allocatable | capacity


def _oversubscription(annotations: Mapping[str, str], context: ReadContext) -> Units:
    extra = {}
    for name in (CPU, MEMORY):
        if (key := f"volcano.sh/oversubscription-{name}") in annotations:
            amount = as_integer(annotations[key].partition(".")[0])
            if amount is None or amount < 0:
                context.warn(f"{key} is not a plain number, and is ignored")
            else:
                extra[name] = amount
    return extra


def _taint(taint: Fields) -> Taint:
    effect = taint.member("effect", TaintEffect)
    if effect is None:
        raise taint.error("effect", "is missing")
    return Taint(taint.required("key"), taint.text("value"), effect=effect)


def _images(status: Fields, context: ReadContext) -> Mapping[str, int]:
    sizes = FrozenMap(
        (context.share(name), image.integer("sizeBytes", high=2**63))
        for image in status.children("images")
        for name in image.texts("names")
    )
    return context.share(sizes) if sizes else EMPTY


def read_queue(queue: Fields, name: str, context: ReadContext) -> QueueInfo:
    metadata, spec = queue.child("metadata"), queue.child("spec")
    context.warn(*misspellings(spec, _QUEUE_KEYS))
    guarantee = spec.child("guarantee")
    if guarantee.raw and "resource" not in guarantee.raw:
        context.warn("spec.guarantee is ignored: its amounts belong under spec.guarantee.resource")
    capability = _queue_amounts(spec, "capability", context)
    parent = spec.text("parent", ROOT_QUEUE)
    return QueueInfo(
        name,
        weight=spec.integer("weight", high=65535) or 1,
        priority=spec.integer("priority", low=-INT32 - 1),
        # Volcano cannot tell a cap of no cpu or memory from no cap.
        capability=Resource.from_units(
            {key: units for key, units in capability.items() if units or key not in (CPU, MEMORY)}
        ),
        deserved=Resource.from_units(_queue_amounts(spec, "deserved", context)),
        guarantee=Resource.from_units(_queue_amounts(guarantee, "resource", context)),
        parent=None if parent == ROOT_QUEUE else parent,
        open=queue.child("status").text("state", "Open") == "Open",
        reclaimable=spec.flag("reclaimable", True),
        created=metadata.time("creationTimestamp"),
        node_groups=_node_groups(spec.child("affinity")) if spec.has("affinity") else None,
        labels=context.labels(metadata),
        annotations=context.annotations(metadata),
        **read_tenancy(queue, context),
    )


def _queue_amounts(parent: Fields, key: str, context: ReadContext) -> Units:
    listed = read_units(parent, key, fractions=True)
    kept = {name: units for name, units in counted(listed).items() if ".deviceclass/" not in name}
    for name in listed.keys() - kept.keys():
        why = "is a DRA quota on parts of devices," * (".deviceclass/" in name)
        context.warn(f"{name!r} {why or 'is not a resource that queues count,'} and is ignored")
    return kept


def _node_groups(affinity: Fields) -> NodeGroups:
    near, far = affinity.child("nodeGroupAffinity"), affinity.child("nodeGroupAntiAffinity")
    return NodeGroups(
        required=near.texts(REQUIRED),
        preferred=near.texts(PREFERRED),
        forbidden=far.texts(REQUIRED),
        avoided=far.texts(PREFERRED),
    )


def read_priority_class(priority: Fields) -> PriorityClass:
    if not priority.has("value"):
        raise priority.error("value", "is missing")
    return PriorityClass(
        priority.integer("value", low=-INT32 - 1),
        priority.choice("preemptionPolicy", ("Never", "PreemptLowerPriority")) != "Never",
        priority.flag("globalDefault"),
    )


def read_namespace(namespace: Fields, name: str, context: ReadContext) -> NamespaceInfo:
    labels = {**context.labels(namespace.child("metadata")), "kubernetes.io/metadata.name": name}
    return NamespaceInfo(name, labels=labels)


def read_budget(budget: Fields, name: str, context: ReadContext) -> BudgetInfo:
    namespace = budget.child("metadata").text("namespace", DEFAULT_NAMESPACE)
    status = budget.child("status")
    if not status.raw:
        context.warn("A disruption budget's status needs a live cluster; without it, none may go")
    return BudgetInfo(
        name,
        selector=read_selector(budget.child("spec"), "selector") or NO_MATCH,
        allowed=status.integer("disruptionsAllowed", low=-INT32),
        namespace=namespace,
        disrupted=[f"{namespace}/{pod}" for pod in sorted(status.table("disruptedPods"))],
    )


def read_quota(quota: Fields, name: str, context: ReadContext) -> QuotaInfo:
    status = quota.child("status")
    if not status.has("hard"):
        context.warn("A quota's status needs a live cluster; without it, nothing counts as used")
    hard = read_units(status if status.has("hard") else quota.child("spec"), "hard", fractions=True)
    return QuotaInfo(
        name,
        hard=Resource.from_units(hard),
        used=Resource.from_units(read_units(status, "used", fractions=True)),
        namespace=quota.child("metadata").text("namespace", DEFAULT_NAMESPACE),
    )


def read_hypernode(hypernode: Fields, name: str, context: ReadContext) -> HyperNodeInfo:
    spec = hypernode.child("spec")
    if not spec.has("tier"):
        raise spec.error("tier", "is missing")
    nodes: list[str] = []
    children: list[str] = []
    patterns, selectors = [], []
    for member in spec.children("members"):
        is_node = member.choice("type", ("Node", "HyperNode"), "Node") == "Node"
        chosen = member.child("selector")
        if chosen.has("exactMatch"):
            (nodes if is_node else children).append(chosen.child("exactMatch").required("name"))
        elif not is_node:
            context.warn("A member that is a HyperNode needs an exactMatch; others are ignored")
        elif chosen.has("regexMatch"):
            patterns.append(_pattern(chosen.child("regexMatch")))
        elif (selector := read_selector(chosen, "labelMatch")) is None:
            raise member.error("selector", "needs an exactMatch, a regexMatch or a labelMatch")
        elif selector.labels or selector.requirements:
            selectors.append(selector)
    return HyperNodeInfo(
        name,
        tier=spec.integer("tier"),
        tier_name=spec.text("tierName"),
        nodes=nodes,
        patterns=patterns,
        selectors=selectors,
        children=children,
    )


def _pattern(match: Fields) -> str:
    """Go's regular expression, as Python spells it."""
    written = match.required("pattern")
    spellings = r"\\.|\[:[a-z]{1,6}:\]|\(\?<(?=\w)"
    pattern = re.sub(spellings, lambda found: _GO_SPELLINGS.get(found[0], found[0]), written)
    if problem := pattern_problem(pattern):
        raise match.error("pattern", f"{written!r:.60} {problem}")
    return pattern
