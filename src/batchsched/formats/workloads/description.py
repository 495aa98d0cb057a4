"""The terms in which a kind of workload is described.

A description is a function from a `Workload` to its `Gang`s. It says only what is particular to
its controller: how many pods come from which template, what is added to them, and which PodGroup
they join. `formats.expansion` does the rest for all kinds alike.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import attrs

from batchsched.formats.amounts import (
    Container,
    Units,
    peak,
    read_containers,
    read_units,
    total,
    written,
)
from batchsched.formats.context import ReadContext
from batchsched.formats.fields import Fields, Raw
from batchsched.model.frozen import EMPTY
from batchsched.model.info import DEFAULT_NAMESPACE

Labels = Mapping[str, str]


@attrs.frozen
class Workload:
    """An object to expand. `find` gives another object of the input by its kind and full name."""

    name: str
    namespace: str
    version: str
    metadata: Fields
    spec: Fields
    status: Fields
    context: ReadContext
    find: Callable[[str, str], Fields | None]

    @classmethod
    def of(
        cls,
        item: Fields,
        name: str,
        context: ReadContext,
        find: Callable[[str, str], Fields | None],
    ) -> "Workload":
        metadata, spec, status = item.child("metadata"), item.child("spec"), item.child("status")
        namespace = metadata.text("namespace", DEFAULT_NAMESPACE)
        version = item.text("apiVersion").rpartition("/")[2]
        return cls(name, namespace, version, metadata, spec, status, context, find)

    @property
    def labels(self) -> Labels:
        return self.metadata.table("labels")

    @property
    def annotations(self) -> Labels:
        return self.metadata.table("annotations", free=True)

    def child(self, spec: Fields, metadata: Fields | None = None, name: str = "") -> "Workload":
        """The workload that this one's controller makes in turn."""
        nothing = Fields(None)
        return attrs.evolve(
            self, name=name or self.name, metadata=metadata or nothing, spec=spec, status=nothing
        )

    def unless_suspended(self, *switches: Fields) -> bool:
        """False, with a warning, if the field `suspend` is on in the spec or in `switches`."""
        if any(fields.flag("suspend") for fields in (self.spec, *switches)):
            self.context.warn("A suspended workload has no pods")
            return False
        return True


class Exclusive(NamedTuple):
    """Pods with one value of `label` take a domain of `topology_key`, which no others share."""

    label: str
    topology_key: str
    across_namespaces: bool = False


@attrs.frozen(kw_only=True)
class Replicas:
    """`number` pods from `template`, named `prefix-<first>` and so on.

    Attributes:
        numbered: False for a single pod that is named `prefix`.
        labels: They override the template's, as do `annotations`.
        index_labels: Further labels for the pod of each index.
        defaults: Fields of the pod's spec, for a template that lacks them.
        overrides: Fields of the pod's spec, whatever the template says.
        additions: Items to append to lists in the pod's spec, such as `containers`.
        ports: Numbers of ports that its containers get, by the names of those ports.
        claims: Templates of volume claims, of which each pod gets its own.
        waits_for: What its controller awaits before it makes these pods. They stay gated.
    """

    prefix: str = attrs.field(kw_only=False)
    number: int = attrs.field(kw_only=False)
    template: Fields = attrs.field(kw_only=False)
    first: int = 0
    numbered: bool = True
    labels: Labels = EMPTY
    annotations: Labels = EMPTY
    index_labels: Callable[[int], Labels] | None = None
    defaults: Labels = EMPTY
    overrides: Raw = EMPTY
    additions: Mapping[str, Sequence[Raw]] = EMPTY
    ports: Mapping[str, int] = EMPTY
    claims: Sequence[Fields] = ()
    exclusive: Sequence[Exclusive] = ()
    waits_for: str = ""


@attrs.frozen(kw_only=True)
class Gang:
    """Pods that share a job.

    With a `group`, that is the spec of the PodGroup `name`, which has the `labels` and
    `annotations`. Without one, the pods get the group that Volcano gives to those that name none:
    `name` then tells apart their direct owner, and the `annotations` are that owner's.
    """

    name: str = attrs.field(kw_only=False)
    replicas: Sequence[Replicas] = attrs.field(kw_only=False)
    group: Raw | None = None
    labels: Labels = EMPTY
    annotations: Labels = EMPTY


Description = Callable[[Workload], Iterable[Gang]]


def numbered_as(*keys: str) -> Callable[[int], Labels]:
    """`Replicas.index_labels` that give the index under each of the `keys`."""
    return lambda index: dict.fromkeys(keys, str(index))


def sidecar(name: str, requests: Raw, limits: Raw | None = None) -> Raw:
    """A container that a controller adds."""
    return {"name": name, "resources": {"requests": requests, "limits": limits or requests}}


def stated_requests(template: Fields) -> Units:
    """What a template requests before the API server lets limits stand in for requests."""
    spec = template.child("spec")
    requests = peak(read_containers(spec), lambda container: container.requests)
    requests |= read_units(spec.child("resources"), "requests")
    return total((requests, read_units(spec, "overhead")))


def main_containers(template: Fields, amounts: Callable[[Container], Units]) -> Units:
    """The sum over a template's containers, without its init containers."""
    containers = read_containers(template.child("spec"))
    return total(amounts(container) for container in containers if not container.is_init)


def sum_of(offers: Iterable[tuple[Units, int]], most: int | None = None) -> dict[str, str]:
    """As `minResources`: what so many pods of each size ask for, or the first `most` of them."""
    parts = []
    for each, number in offers:
        if most is not None:
            number = min(most, number)
            most -= number
        if number > 0:
            parts.append({name: amount * number for name, amount in each.items()})
    return written(total(parts))


def by_priority(roles: Mapping[str, Fields], context: ReadContext) -> list[str]:
    """The names of `roles`, each of which has a template, from the highest priority down."""

    def rank(role: str) -> int:
        name = roles[role].child("template").child("spec").text("priorityClassName")
        return -context.classes[name].value if name in context.classes else 0

    return sorted(roles, key=rank)
