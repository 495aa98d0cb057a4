"""A pod's selectors, affinities, tolerations and ports, as constraints."""

from collections.abc import Iterator, Mapping

import attrs

from batchsched.errors import InputError
from batchsched.formats.context import misspellings
from batchsched.formats.fields import Fields
from batchsched.model import (
    Constraint,
    HostPort,
    NodeAffinity,
    Operator,
    Requirement,
    Selector,
    Spread,
    TaintEffect,
    TaskAffinity,
    TaskAntiAffinity,
    Toleration,
)
from batchsched.model.selector import NODE_NAME

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
NO_MATCH = Selector(requirements=[Requirement(NODE_NAME, Operator.IN, ())])

_TERMS: dict[str, type[TaskAffinity | TaskAntiAffinity]] = {
    "podAffinity": TaskAffinity,
    "podAntiAffinity": TaskAntiAffinity,
}
_AFFINITIES = frozenset({"nodeAffinity", *_TERMS})
_POLICIES = ("Honor", "Ignore")


def read_selector(parent: Fields, key: str) -> Selector | None:
    """A label selector, or None if there is none."""
    if not parent.has(key):
        return None
    selector = parent.child(key)
    if unknown := selector.raw.keys() - {"matchLabels", "matchExpressions"}:
        problem = "is not part of a selector, which has matchLabels and matchExpressions"
        raise selector.error(min(map(str, unknown)), problem)
    requirements = [_requirement(test) for test in selector.children("matchExpressions")]
    return Selector(selector.table("matchLabels"), requirements=requirements)


def _requirement(test: Fields) -> Requirement:
    operator = test.member("operator", Operator)
    if operator is None:
        raise test.error("operator", "is missing")
    key, values = test.required("key"), test.texts("values")
    try:
        return Requirement(key, operator, values)
    except InputError:  # the API server lets `Gt: [many]` in, and it matches nothing
        return Requirement(key, Operator.IN, ())


def read_constraints(
    spec: Fields, labels: Mapping[str, str], notes: list[str]
) -> tuple[Constraint, ...]:
    """All that a pod with these `labels` demands of its node. Adds any warnings to `notes`."""
    affinity = spec.child("affinity")
    notes += misspellings(affinity, _AFFINITIES)
    for key in sorted(_AFFINITIES):
        notes += misspellings(affinity.child(key), frozenset({REQUIRED, PREFERRED}))
    return (
        *_node_affinities(spec, affinity.child("nodeAffinity")),
        *_tolerations(spec, notes),
        *dict.fromkeys(_ports(spec)),
        *_task_terms(affinity, labels),
        *(_spread(rule, labels) for rule in spec.children("topologySpreadConstraints")),
    )


def _node_affinities(spec: Fields, affinity: Fields) -> Iterator[NodeAffinity]:
    if labels := spec.table("nodeSelector"):
        yield NodeAffinity(Selector(labels))
    if affinity.has(REQUIRED):
        yield read_node_selector(affinity.child(REQUIRED))
    for preference in affinity.children(PREFERRED):
        yield NodeAffinity(
            _node_term(preference.child("preference")), weight=preference.integer("weight")
        )


def read_node_selector(selector: Fields) -> NodeAffinity:
    terms = [_node_term(term) for term in selector.children("nodeSelectorTerms")]
    first, *others = [term for term in terms if term is not NO_MATCH] or [NO_MATCH]
    return NodeAffinity(first, alternatives=others)


def _node_term(term: Fields) -> Selector:
    for field in term.children("matchFields"):
        field.choice("key", (NODE_NAME,))
    tests = term.children("matchExpressions") + term.children("matchFields")
    return Selector(requirements=[_requirement(test) for test in tests]) if tests else NO_MATCH


def _tolerations(spec: Fields, notes: list[str]) -> Iterator[Toleration]:
    for toleration in spec.children("tolerations"):
        operator = toleration.choice("operator", ("Equal", "Exists", "Gt", "Lt"), "Equal")
        if operator in ("Gt", "Lt"):
            notes.append("Tolerations that compare numbers are ignored")
            continue
        yield Toleration(
            toleration.text("key") or None,
            None if operator == "Exists" else toleration.text("value"),
            effect=toleration.member("effect", TaintEffect),
        )


def _ports(spec: Fields) -> Iterator[HostPort]:
    sidecars = [c for c in spec.children("initContainers") if c.text("restartPolicy") == "Always"]
    on_host = spec.flag("hostNetwork")
    for container in sidecars + spec.children("containers"):
        for port in container.children("ports"):
            number = port.integer("hostPort", high=65535)
            if on_host and not number:
                number = port.integer("containerPort", high=65535)
            if number:
                address = port.text("hostIP")
                protocol = port.choice("protocol", ("TCP", "UDP", "SCTP"), "TCP")
                yield HostPort(number, protocol=protocol, address=address * (address != "0.0.0.0"))


def _task_terms(affinity: Fields, labels: Mapping[str, str]) -> Iterator[Constraint]:
    for key, kind in _TERMS.items():
        rules = affinity.child(key)
        terms: list[tuple[Fields, int | None]] = [(term, None) for term in rules.children(REQUIRED)]
        for preference in rules.children(PREFERRED):
            terms.append((preference.child("podAffinityTerm"), preference.integer("weight")))
        for term, weight in terms:
            yield kind(
                _pod_selector(term, labels),
                topology_key=term.required("topologyKey"),
                weight=weight,
                namespaces=term.texts("namespaces"),
                namespace_selector=read_selector(term, "namespaceSelector"),
            )


def _spread(rule: Fields, labels: Mapping[str, str]) -> Spread:
    otherwise = rule.choice("whenUnsatisfiable", ("DoNotSchedule", "ScheduleAnyway"))
    return Spread(
        _pod_selector(rule, labels),
        topology_key=rule.required("topologyKey"),
        max_skew=rule.integer("maxSkew", 1, low=1),
        required=otherwise != "ScheduleAnyway",
        min_domains=rule.integer("minDomains", 1, low=1),
        honor_affinity=rule.choice("nodeAffinityPolicy", _POLICIES, "Honor") == "Honor",
        honor_taints=rule.choice("nodeTaintsPolicy", _POLICIES, "Ignore") == "Honor",
    )


def _pod_selector(term: Fields, labels: Mapping[str, str]) -> Selector:
    """The pods that a term is about, narrowed by the pod's own values of the keys that it names."""
    selector = read_selector(term, "labelSelector")
    if selector is None:
        return NO_MATCH
    own = [
        Requirement(key, operator, [labels[key]])
        for field, operator in (
            ("matchLabelKeys", Operator.IN),
            ("mismatchLabelKeys", Operator.NOT_IN),
        )
        for key in term.texts(field)
        if key in labels
    ]
    return attrs.evolve(selector, requirements=tuple(dict.fromkeys([*selector.requirements, *own])))
