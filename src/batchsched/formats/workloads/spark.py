"""The Spark operator's applications. Spark makes their pods from settings, not from templates."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import attrs

from batchsched.errors import InputError
from batchsched.formats.amounts import Units, read_units, total, written
from batchsched.formats.fields import Fields, Raw
from batchsched.formats.pods import GROUP_KEY, ROLE_KEY
from batchsched.formats.workloads.description import Gang, Replicas, Workload, sum_of
from batchsched.model.resource import CPU, MEMORY

NAME_KEY = "sparkoperator.k8s.io/app-name"

_SIZE = re.compile(r"([0-9]{1,18})(b|[kmgtp]i?b?)?")
_MEBIBYTE = 2**20
_LEAST_OVERHEAD = 384
_PORTS = {
    "driver": {"driver-rpc-port": 7078, "blockmanager": 7079, "spark-ui": 4040},
    "executor": {"blockmanager": 7079},
}
_OUTSIDE = re.compile(r"spark\.kubernetes\.\w+\.(podTemplateFile|volumes\.persistentVolumeClaim)")


def application(workload: Workload) -> Iterator[Gang]:
    """The gang's minimum is 1. That one must be the driver, since it makes the executors."""
    spec, settings = workload.spec, workload.spec.child("sparkConf")
    if not workload.unless_suspended():
        return
    for key in settings.raw:
        if outside := _OUTSIDE.match(str(key)):
            workload.context.warn(f"The Spark setting {outside[0]} is ignored")
    driver, executor = _Role("driver", workload), _Role("executor", workload)
    counts = [(driver, 1), (executor, _executors(spec, settings))]
    minimums = {"driver": 1}
    if spec.text("mode") in ("client", "in-cluster-client"):  # the operator itself is the driver
        counts, minimums = counts[1:], {}
    replicas = [role.pods(number) for role, number in counts]
    if GROUP_KEY in counts[0][0].own.table("annotations", free=True):
        yield Gang(workload.name, replicas)
        return
    options = spec.child("batchSchedulerOptions")
    group = {
        "minMember": 1,
        "minTaskMember": minimums,
        "minResources": written(read_units(options, "resources"))
        or sum_of((role.admitted(), number) for role, number in counts),
        "queue": options.text("queue"),
        "priorityClassName": options.text("priorityClassName"),
    }
    yield Gang(f"spark-{workload.name}-pg", replicas, group=group)


def _executors(spec: Fields, settings: Fields) -> int:
    stated = spec.child("executor").integer("instances", -1)
    if stated < 0:
        stated = settings.integer("spark.executor.instances", -1)
    dynamic = spec.child("dynamicAllocation")
    if not (dynamic.flag("enabled") or settings.flag("spark.dynamicAllocation.enabled")):
        return 1 if stated < 0 else stated
    bounds = [
        dynamic.integer(key, settings.integer(f"spark.dynamicAllocation.{key}"))
        for key in ("initialExecutors", "minExecutors")
    ]
    return max(stated, *bounds)


@attrs.frozen
class _Role:
    """The driver or the executors. A field of the application overrides the setting for it."""

    name: str
    workload: Workload

    @property
    def own(self) -> Fields:
        return self.workload.spec.child(self.name)

    @property
    def settings(self) -> Fields:
        return self.workload.spec.child("sparkConf")

    def pods(self, number: int) -> Replicas:
        workload, own, template = self.workload, self.own, self.own.child("template")
        spec, shared = template.child("spec"), workload.spec
        main, *others = [container.raw for container in spec.children("containers")] or [{}]
        image = own.text("image") or shared.text("image")
        main = {"name": "spark", **main, "image": image, "resources": self._resources(Fields(main))}
        mounted = {mount.text("name") for mount in own.children("volumeMounts")}
        overrides = {
            "affinity": own.raw.get("affinity"),
            "hostNetwork": own.flag("hostNetwork"),
            "priorityClassName": own.text("priorityClassName"),
            "schedulerName": shared.text("batchScheduler") or own.text("schedulerName"),
            "nodeSelector": {
                **spec.table("nodeSelector"),
                **self._prefixed("spark.kubernetes.node.selector."),
                **shared.table("nodeSelector"),
                **self._prefixed(f"spark.kubernetes.{self.name}.node.selector."),
                **own.table("nodeSelector"),
            },
        }
        return Replicas(
            f"{workload.name}-{'driver' if self.name == 'driver' else 'exec'}",
            number,
            Fields({**template.raw, "spec": {**spec.raw, "containers": [main, *others]}}, own.path),
            first=1,
            numbered=self.name != "driver",
            labels={
                **workload.labels,
                **self._prefixed(f"spark.kubernetes.{self.name}.label."),
                **own.table("labels"),
                NAME_KEY: workload.name,
                "spark-app-selector": f"spark-{workload.name}",
                "spark-role": self.name,
            },
            annotations={**own.table("annotations", free=True), ROLE_KEY: self.name},
            defaults={"schedulerName": workload.context.scheduler_name},
            overrides={key: value for key, value in overrides.items() if value},
            additions={
                "containers": own.sequence("sidecars"),
                "initContainers": own.sequence("initContainers"),
                "tolerations": own.sequence("tolerations"),
                "volumes": [
                    volume.raw
                    for volume in shared.children("volumes")
                    if volume.text("name") in mounted
                ],
            },
            ports=_PORTS[self.name],
        )

    def admitted(self) -> Units:
        """What the operator counts for a pod in `minResources`.

        It reads sizes as Kubernetes quantities, and leaves out those that are none, such as `8g`.
        """
        own = self.own
        requested = own.raw.get("coreRequest") if self.name == "executor" else None
        usual = own.raw.get("coreLimit") if self.settings.has(f"spark.{self.name}.cores") else 1
        parts = [_quantity(CPU, requested or own.raw.get("cores") or usual)]
        if memory := _quantity(MEMORY, own.raw.get("memory")):
            parts += [memory, _quantity(MEMORY, own.raw.get("memoryOverhead"))]
        return total(parts)

    def _resources(self, main: Fields) -> Raw:
        name, stated = self.name, main.child("resources")
        cores = (
            self._cores("coreRequest", f"spark.kubernetes.{name}.request.cores")
            or self._cores("cores", f"spark.{name}.cores")
            or {CPU: 1000}
        )
        memory = {MEMORY: self._mebibytes() * _MEBIBYTE}
        limits = self._cores("coreLimit", f"spark.kubernetes.{name}.limit.cores") | memory
        if most := _size(self.own, "memoryLimit"):
            limits[MEMORY] = most * _MEBIBYTE
        gpu, setting = self.own.child("gpu"), f"spark.{name}.resource.gpu."
        if vendor := self.settings.text(f"{setting}vendor"):
            limits[f"{vendor}/gpu"] = self.settings.integer(f"{setting}amount")
        if gpu.text("name"):
            limits[gpu.text("name")] = gpu.integer("quantity")
        return {
            "requests": written(read_units(stated, "requests") | cores | memory),
            "limits": written(read_units(stated, "limits") | limits),
        }

    def _cores(self, key: str, setting: str) -> Units:
        holder, key = (self.own, key) if self.own.text(key) else (self.settings, setting)
        try:
            return read_units(Fields({"amounts": {CPU: holder.text(key) or None}}), "amounts")
        except InputError as error:
            raise holder.error(key, error.problem) from None

    def _mebibytes(self) -> int:
        """The heap, the overhead beside it, and for executors the memory outside the JVM."""
        name, own, settings = self.name, self.own, self.settings
        language = self.workload.spec.text("type", "Scala")
        heap = _size(own, "memory") or _size(settings, f"spark.{name}.memory") or 1024
        overhead = _size(own, "memoryOverhead")
        if overhead is None:
            overhead = _size(settings, f"spark.{name}.memoryOverhead")
        if overhead is None:
            factor = self._overhead_factor(0.1 if language in ("Java", "Scala") else 0.4)
            overhead = max(int(heap * factor), _LEAST_OVERHEAD)
        if name == "executor" and language == "Python":
            overhead += _size(settings, "spark.executor.pyspark.memory") or 0
        if name == "executor" and settings.flag("spark.memory.offHeap.enabled"):
            overhead += _size(settings, "spark.memory.offHeap.size", bare="b") or 0
        return heap + overhead

    def _overhead_factor(self, default: float) -> float:
        for holder, key in (
            (self.settings, f"spark.{self.name}.memoryOverheadFactor"),
            (self.workload.spec, "memoryOverheadFactor"),
            (self.settings, "spark.kubernetes.memoryOverheadFactor"),
        ):
            if text := holder.text(key):
                if not re.fullmatch(r"[0-9]{1,6}\.?[0-9]*|\.[0-9]+", text):
                    raise holder.error(key, f"expected a number such as 0.1, got {text!r:.60}")
                return float(text)
        return default

    def _prefixed(self, prefix: str) -> dict[str, str]:
        keys = [key for key in map(str, self.settings.raw) if key.startswith(prefix)]
        return {key.removeprefix(prefix): self.settings.text(key) for key in keys}


def _size(holder: Fields, key: str, bare: str = "m") -> int | None:
    """A size as the JVM writes it, in mebibytes. A number without a unit has the unit `bare`."""
    if not (text := holder.text(key)):
        return None
    if not (match := _SIZE.fullmatch(text.strip().lower())):
        raise holder.error(key, f"{text!r:.60} is not a size for Spark, such as '512m' or '4g'")
    return (int(match[1]) << 10 * "bkmgtp".index((match[2] or bare)[0])) // _MEBIBYTE


def _quantity(resource: str, value: Any) -> Units:
    with contextlib.suppress(InputError):
        return read_units(Fields({"amounts": {resource: value}}), "amounts")
    return {}
