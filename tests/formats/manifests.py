"""Small builders of Kubernetes objects."""

from batchsched.formats import from_objects
from batchsched.model import TaskInfo

GPU = "nvidia.com/gpu"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
VERSIONS = {
    "PodGroup": "scheduling.volcano.sh/v1beta1",
    "Queue": "scheduling.volcano.sh/v1beta1",
    "HyperNode": "topology.volcano.sh/v1alpha1",
    "PriorityClass": "scheduling.k8s.io/v1",
    "PodDisruptionBudget": "policy/v1",
    "Deployment": "apps/v1",
    "ReplicaSet": "apps/v1",
    "Job": "batch/v1",
    "MPIJob": "kubeflow.org/v2beta1",
    "PyTorchJob": "kubeflow.org/v1",
    **dict.fromkeys(("TFJob", "XGBoostJob", "JAXJob", "PaddleJob"), "kubeflow.org/v1"),
    **dict.fromkeys(("StatefulSet", "DaemonSet"), "apps/v1"),
    **dict.fromkeys(("RayCluster", "RayJob", "RayService"), "ray.io/v1"),
    **dict.fromkeys(("TrainJob", "ClusterTrainingRuntime"), "trainer.kubeflow.org/v1alpha1"),
    "CronJob": "batch/v1",
    "JobSet": "jobset.x-k8s.io/v1alpha2",
    "LeaderWorkerSet": "leaderworkerset.x-k8s.io/v1",
    "SparkApplication": "sparkoperator.k8s.io/v1beta2",
    "RuntimeClass": "node.k8s.io/v1",
}


def manifest(kind, name, metadata=None, **rest):
    metadata = {"name": name, **(metadata or {})}
    return {"apiVersion": VERSIONS.get(kind, "v1"), "kind": kind, "metadata": metadata, **rest}


def container(requests=None, limits=None, **rest):
    return {"name": "main", "resources": {"requests": requests, "limits": limits}, **rest}


def pod(name="p", metadata=None, status=None, **spec):
    spec = {"schedulerName": "volcano", "containers": [container({"cpu": "1"})], **spec}
    return manifest("Pod", name, metadata, spec=spec, status=status)


def template(requests=None, limits=None, **spec):
    return {"spec": {"containers": [container(requests, limits)], **spec}}


def node(name="n", metadata=None, spec=None, **status):
    status = {"allocatable": {"cpu": "8"}, **status}
    return manifest("Node", name, metadata, spec=spec, status=status)


def priority_class(name, value, **rest):
    return manifest("PriorityClass", name, value=value, **rest)


def config_map(text, name="scheduler"):
    return manifest("ConfigMap", name, data={"volcano-scheduler.conf": text})


def owned_by(kind, name, uid="u1", **rest):
    reference = {"kind": kind, "name": name, "uid": uid, "controller": True, **rest}
    return {"ownerReferences": [reference]}


def by_name(kind, dump):
    """The values of one type, by their names without the namespace."""
    return {info.name.rpartition("/")[2]: info for info in dump.objects if type(info) is kind}


def only(kind, *objects):
    (info,) = by_name(kind, from_objects(objects)).values()
    return info


def task(**parts):
    return only(TaskInfo, pod(**parts))
