"""What the API server does to a new pod: the defaults of LimitRanges, and its RuntimeClass.

A pod that the server would refuse is gated, with the refusal as the gate's name, so that the
reason why it waits is the true one.
"""

from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

from batchsched.formats.amounts import Units, peak, read_containers, read_units, written
from batchsched.formats.context import ReadContext
from batchsched.formats.fields import Fields, Raw
from batchsched.formats.inventory import Inventory
from batchsched.model.quantity import format_units
from batchsched.model.resource import CPU


class _Limit(NamedTuple):
    """One item of a LimitRange. The `ratios` of limit to request are in thousandths."""

    name: str
    scope: str
    least: Units
    most: Units
    ratios: Units
    requests: Units
    limits: Units


class _RuntimeClass(NamedTuple):
    overhead: Units
    node_selector: Raw
    tolerations: list[Raw]


class Admission:
    """The LimitRanges and RuntimeClasses of an input."""

    def __init__(self, inventory: Inventory):
        self._context = inventory.context
        self._classes = {
            manifest.name: runtime
            for manifest, runtime in inventory.each("RuntimeClass", _read_runtime_class)
        }
        self._limits: defaultdict[str, list[_Limit]] = defaultdict(list)
        ranges = {
            manifest.name: items for manifest, items in inventory.each("LimitRange", _read_range)
        }
        for name in sorted(ranges):
            self._limits[name.partition("/")[0]] += ranges[name]

    def admit(self, spec: Fields, namespace: str) -> Fields:
        """The pod's `spec` as the API server would store it."""
        admitted = dict(spec.raw)
        result = Fields(admitted, spec.path)
        refusals: list[str] = []
        if limits := self._limits.get(namespace):
            for key in ("initContainers", "containers"):
                admitted[key] = [_with_defaults(one, limits) for one in spec.children(key)]
            refusals += _violations(result, limits)
        if name := spec.text("runtimeClassName"):
            refusals += self._apply_class(name, spec, admitted)
        if refusals:
            self._context.warn(f"The API server would refuse these pods, as {refusals[0]}")
            gate = {"name": f"refused, as {refusals[0]}"}
            admitted["schedulingGates"] = [*spec.sequence("schedulingGates"), gate]
        return result

    def _apply_class(self, name: str, spec: Fields, admitted: dict[str, Any]) -> list[str]:
        runtime = self._classes.get(name)
        if runtime is None:
            self._context.warn(f"RuntimeClass {name!r} is not in the input, so it adds nothing")
            return []
        selector = spec.table("nodeSelector")
        admitted["nodeSelector"] = {**selector, **runtime.node_selector}
        admitted["tolerations"] = [*spec.sequence("tolerations"), *runtime.tolerations]
        admitted["overhead"] = written(runtime.overhead)
        refusals = [
            f"the nodeSelector {key} conflicts with RuntimeClass {name}"
            for key, value in runtime.node_selector.items()
            if selector.get(key, value) != value
        ]
        if spec.has("overhead") and read_units(spec, "overhead") != runtime.overhead:
            refusals.append(f"the overhead differs from that of RuntimeClass {name}")
        return refusals


def _read_runtime_class(item: Fields, name: str, context: ReadContext) -> _RuntimeClass:
    scheduling = item.child("scheduling")
    return _RuntimeClass(
        read_units(item.child("overhead"), "podFixed"),
        scheduling.table("nodeSelector"),
        [toleration.raw for toleration in scheduling.children("tolerations")],
    )


def _read_range(item: Fields, name: str, context: ReadContext) -> list[_Limit]:
    found = []
    for limit in item.child("spec").children("limits"):
        scope, least, most = limit.text("type"), read_units(limit, "min"), read_units(limit, "max")
        stated = limit.child("maxLimitRequestRatio")
        ratios = {
            resource: read_units(Fields({resource: {CPU: ratio}}, stated.path), resource).get(
                CPU, 0
            )
            for resource, ratio in stated.raw.items()
        }
        limits = most | read_units(limit, "default")
        requests = least | limits | read_units(limit, "defaultRequest")
        if scope == "Container":
            found.append(_Limit(name, scope, least, most, ratios, requests, limits))
        elif scope == "Pod":
            found.append(_Limit(name, scope, least, most, ratios, {}, {}))
    return found


def _with_defaults(container: Fields, ranges: list[_Limit]) -> Raw:
    resources = container.child("resources")
    limits = read_units(resources, "limits")
    requests = limits | read_units(resources, "requests")  # this happens before admission
    for limit in ranges:
        requests, limits = limit.requests | requests, limit.limits | limits
    amounts = {"requests": written(requests), "limits": written(limits)}
    return {**container.raw, "resources": {**resources.raw, **amounts}}


def _violations(spec: Fields, ranges: list[_Limit]) -> Iterator[str]:
    containers = read_containers(spec)
    own = spec.child("resources")
    whole_pod = (
        peak(containers, lambda container: container.requests) | read_units(own, "requests"),
        peak(containers, lambda container: container.limits) | read_units(own, "limits"),
    )
    each = [(container.requests, container.limits) for container in containers]
    for limit in ranges:
        for requests, limits in [whole_pod] if limit.scope == "Pod" else each:
            for problem in _out_of_range(limit, requests, limits):
                yield f"LimitRange {limit.name} {problem} for a {limit.scope.lower()}"
            for name, most in limit.limits.items():
                if limits[name] == most < requests[name]:
                    amount = f"{format_units(name, most)} {name}"
                    yield f"a request exceeds the limit of {amount} from LimitRange {limit.name}"


def _out_of_range(limit: _Limit, requests: Units, limits: Units) -> Iterator[str]:
    for name, least in limit.least.items():
        if name not in requests or min(requests[name], limits.get(name, least)) < least:
            yield f"needs a request of at least {format_units(name, least)} {name}"
    for name, most in limit.most.items():
        if name not in limits or max(limits[name], requests.get(name, 0)) > most:
            yield f"allows a limit of at most {format_units(name, most)} {name}"
    for name, ratio in limit.ratios.items():
        if not (requests.get(name) and limits.get(name)) or (
            Fraction(limits[name], requests[name]) > Fraction(ratio, 1000)
        ):
            yield f"allows a {name} limit of at most {format_units(CPU, ratio)} times the request"
