"""From a description of replicas to the specs of their pods."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from batchsched.formats.fields import Fields, Raw
from batchsched.formats.placement import REQUIRED
from batchsched.formats.workloads.description import Exclusive, Labels, Replicas


def shared_spec(pods: Replicas) -> Fields:
    """The spec that all the `pods` start from."""
    spec = pods.template.child("spec")
    if not spec.children("containers"):
        raise spec.error("containers", "is missing")
    defaults = {key: spec.text(key, value) for key, value in pods.defaults.items()}
    filled: dict[str, Any] = {**spec.raw, **defaults, **pods.overrides}
    additions = dict(pods.additions)
    if pods.waits_for:
        additions["schedulingGates"] = [{"name": pods.waits_for}]
    filled |= {key: [*spec.sequence(key), *items] for key, items in additions.items() if items}
    result = Fields(filled, spec.path)
    # Elsewhere a container's port takes nothing of the node.
    if pods.ports and result.flag("hostNetwork"):
        filled["containers"] = _with_ports(result.children("containers"), pods.ports)
    return result


def _with_ports(containers: list[Fields], ports: Mapping[str, int]) -> list[Raw]:
    """A port that the template already has under the same name keeps its number."""
    named = {port.text("name") for container in containers for port in container.children("ports")}
    added = [{"containerPort": number} for name, number in ports.items() if name not in named]
    first, *others = containers
    main = {**first.raw, "ports": [*first.sequence("ports"), *added]}
    return [main, *(container.raw for container in others)]


def own_parts(
    pods: Replicas,
    spec: Fields,
    name: str,
    labels: Labels,
    find: Callable[[str, str], Fields | None],
) -> dict[str, Any]:
    """The fields of `spec` that differ for the one pod of this `name` and these `labels`."""
    changes: dict[str, Any] = {}
    if pods.claims:
        claimed = {volume["name"]: volume for volume in _claimed_volumes(pods, name, find)}
        kept = [one.raw for one in spec.children("volumes") if one.text("name") not in claimed]
        changes["volumes"] = [*claimed.values(), *kept]
    for rule in pods.exclusive:
        if rule.label in labels:
            affinity = Fields(changes.get("affinity") or spec.child("affinity").raw)
            changes["affinity"] = _exclusive(affinity, rule, labels[rule.label])
    return changes


def _claimed_volumes(
    pods: Replicas, pod: str, find: Callable[[str, str], Fields | None]
) -> Iterator[Raw]:
    """A claim outlives its pod. One that is yet to be made is placed as an ephemeral one is."""
    namespace, _, short = pod.partition("/")
    for template in pods.claims:
        volume = template.child("metadata").required("name")
        if find("PersistentVolumeClaim", f"{namespace}/{volume}-{short}"):
            yield {"name": volume, "persistentVolumeClaim": {"claimName": f"{volume}-{short}"}}
        else:
            claim = {"spec": template.child("spec").raw}
            yield {"name": volume, "ephemeral": {"volumeClaimTemplate": claim}}


def _exclusive(affinity: Fields, rule: Exclusive, value: str) -> Raw:
    same = [{"key": rule.label, "operator": "In", "values": [value]}]
    others = [{"key": rule.label, "operator": "Exists"}, {**same[0], "operator": "NotIn"}]
    result = dict(affinity.raw)
    for key, tests in (("podAffinity", same), ("podAntiAffinity", others)):
        term = {
            "labelSelector": {"matchExpressions": tests},
            "topologyKey": rule.topology_key,
            "namespaceSelector": {} if rule.across_namespaces else None,
        }
        stated = affinity.child(key)
        result[key] = {**stated.raw, REQUIRED: [*stated.sequence(REQUIRED), term]}
    return result
