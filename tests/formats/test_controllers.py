"""What each kind's controller makes of it."""

import copy
import random

import pytest

from batchsched import Cluster, Scheduler
from batchsched.errors import InputError
from batchsched.formats import from_objects
from batchsched.model import HostPort, JobInfo, Resource, TaskInfo, Topology
from tests.formats.manifests import (
    GPU,
    by_name,
    container,
    manifest,
    node,
    owned_by,
    pod,
    priority_class,
    template,
)
from tests.formats.test_fuzz import JUNK, places, survives
from tests.formats.test_workloads import VOLCANO, expand, plain, role, volcano_job

OURS = template({"cpu": 1}, schedulerName="volcano")
STEP = "trainer.kubeflow.org/trainjob-ancestor-step"


def ray_spec(workers=None, **spec):
    group = {"groupName": "g", "replicas": 2, "template": template({"cpu": 2}), **(workers or {})}
    head = {"template": template({"cpu": 1})}
    return {"headGroupSpec": head, "workerGroupSpecs": [group], **spec}


def ray_job(**spec):
    return manifest("RayJob", "j", spec={"rayClusterSpec": ray_spec(), **spec})


def stage(name, parallelism=2, metadata=None, pods=OURS, **rest):
    job = {"metadata": metadata, "spec": {"parallelism": parallelism, "template": pods}}
    return {"name": name, "template": job, **rest}


def job_set(*stages, metadata=None, **spec):
    return manifest("JobSet", "j", metadata, spec={"replicatedJobs": list(stages), **spec})


def leader_workers(metadata=None, shape=None, **spec):
    shape = {"size": 3, "workerTemplate": OURS, **(shape or {})}
    return manifest("LeaderWorkerSet", "j", metadata, spec={"leaderWorkerTemplate": shape, **spec})


def spark(executor=None, **spec):
    executor = {"instances": 2, **(executor or {})}
    return manifest("SparkApplication", "j", spec={"executor": executor, **spec})


def runtime(*stages, **spec):
    spec = {"template": {"spec": {"replicatedJobs": list(stages)}}, **spec}
    return manifest("ClusterTrainingRuntime", "r", spec=spec)


def train_job(**spec):
    return manifest("TrainJob", "j", spec={"runtimeRef": {"name": "r"}, **spec})


def cron_job(metadata=None, **spec):
    job = {"spec": {"parallelism": 2, "template": OURS}}
    return manifest("CronJob", "j", metadata, spec={"jobTemplate": job, **spec})


NODE_POD = {
    "spec": {"schedulerName": "volcano", "containers": [container({"cpu": 1}, name="node")]}
}
TRAINER = {"labels": {STEP: "trainer"}}
TORCH = runtime(
    stage("node", 1, TRAINER, NODE_POD), mlPolicy={"numNodes": 2}, podGroupPolicy={"volcano": {}}
)


def tasks_of(*objects, scheduler="volcano"):
    return by_name(TaskInfo, from_objects(objects, scheduler))


def gated(*objects):
    return [name for name, task in tasks_of(*objects).items() if task.gates]


def placed(*objects):
    result = Scheduler(Cluster(from_objects(objects).objects)).run_cycle(now=0)
    return {bind.task.partition("/")[2]: bind.node for bind in result.binds}


@pytest.mark.parametrize(
    ("workers", "scales", "pods", "size", "cpus"),
    [
        ({}, False, 3, 3, 5),
        ({"numOfHosts": 2}, False, 5, 5, 9),
        ({"minReplicas": 3}, False, 4, 4, 5),
        ({"maxReplicas": 1}, False, 2, 2, 5),
        ({"suspend": True}, False, 1, 1, 1),
        ({"minReplicas": 1}, True, 3, 2, 3),
    ],
)
def test_a_ray_clusters_gang(workers, scales, pods, size, cpus):
    spec = ray_spec(workers, enableInTreeAutoscaling=scales)
    job, tasks = expand(manifest("RayCluster", "j", spec=spec))
    assert (len(tasks), job.min_available, job.min_resources["cpu"]) == (pods, size, cpus)
    assert tasks["j-head"].requests["cpu"] == 1 + 0.5 * scales


def test_a_ray_services_labels_choose_queue_class_and_topology():
    labels = {
        "volcano.sh/queue-name": "q",
        "ray.io/priority-class-name": "high",
        "volcano.sh/network-topology-mode": "hard",
        "volcano.sh/network-topology-highest-tier-allowed": "2",
    }
    service = manifest("RayService", "j", {"labels": labels}, spec={"rayClusterConfig": ray_spec()})
    job, tasks = expand(service, priority_class("high", 7))
    assert (job.name, job.queue, job.priority) == ("default/ray-j-pg", "q", 7)
    assert job.topology == Topology(2)
    assert tasks["j-g-worker-1"].labels["ray.io/node-type"] == "worker"
    assert {task.owner for task in tasks.values()} == {"RayService/j"}


@pytest.mark.parametrize(
    ("mode", "waiting", "head", "admitted"),
    [(None, ["j-submitter"], 1, 5.5), ("SidecarMode", [], 1.5, 5.5), ("HTTPMode", [], 1, 5)],
)
def test_a_ray_jobs_submitter(mode, waiting, head, admitted):
    job, tasks = expand(ray_job(submissionMode=mode))
    assert gated(ray_job(submissionMode=mode)) == waiting
    assert (job.min_available, job.min_resources["cpu"]) == (3, admitted)
    assert tasks["j-head"].requests["cpu"] == head


def test_each_job_of_a_job_set_is_a_job_of_its_own():
    gang = {"annotations": {"scheduling.volcano.sh/group-min-member": "2"}}
    dump = from_objects([job_set(stage("a", 2, gang, replicas=2), stage("b"))])
    assert [job.min_available for job in by_name(JobInfo, dump).values()] == [2, 2, 1]
    tasks = by_name(TaskInfo, dump)
    assert tasks["j-a-0-0"].job == tasks["j-a-0-1"].job != tasks["j-a-1-0"].job


@pytest.mark.parametrize(
    ("workload", "waiting"),
    [
        (job_set(stage("a", 1), stage("b", 1, dependsOn=[{"name": "a"}])), ["j-b-0-0"]),
        (
            job_set(
                stage("a", 1, replicas=2),
                stage("b", 1),
                startupPolicy={"startupPolicyOrder": "InOrder"},
            ),
            ["j-b-0-0"],
        ),
        (leader_workers(startupPolicy="LeaderReady"), ["j-0-1", "j-0-2"]),
        (plain("StatefulSet", replicas=3, ordinals={"start": 5}), ["j-6", "j-7"]),
        (plain("StatefulSet", replicas=3, podManagementPolicy="Parallel"), []),
    ],
)
def test_later_stages_are_gated(workload, waiting):
    assert gated(workload) == waiting


@pytest.mark.parametrize(
    "workload",
    [
        job_set(
            stage("a", 3, replicas=3),
            metadata={"annotations": {"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"}},
        ),
        leader_workers(
            {"annotations": {"leaderworkerset.sigs.k8s.io/exclusive-topology": "rack"}}, replicas=3
        ),
    ],
)
def test_exclusive_groups_take_a_domain_each(workload):
    nodes = [node(name, {"labels": {"rack": name[0]}}) for name in ("a1", "a2", "b1", "b2")]
    binds, tasks = placed(workload, *nodes), tasks_of(workload)
    assert len(binds) == 6
    assert len({(tasks[name].job, where[0]) for name, where in binds.items()}) == 2
    assert {where[0] for where in binds.values()} == {"a", "b"}


def test_a_leader_worker_sets_replicas_and_subgroups():
    shape = {
        "size": 5,
        "leaderTemplate": template({"cpu": 3}),
        "subGroupPolicy": {"subGroupSize": 2},
    }
    dump = from_objects([leader_workers(shape=shape, replicas=2)])
    jobs, tasks = by_name(JobInfo, dump), by_name(TaskInfo, dump)
    assert [(job.min_available, job.min_resources["cpu"]) for job in jobs.values()] == [(5, 7)] * 2
    key = "leaderworkerset.sigs.k8s.io/subgroup-index"
    assert "".join(task.labels[key] for task in tasks.values()) == "00011" * 2


POOL = {"nodeSelector": {"pool": "a"}}


@pytest.mark.parametrize(
    "changes",
    [
        {"podSpecOverrides": [{"targetJobs": [{"name": "node"}], **POOL}]},
        {"podTemplateOverrides": [{"targetJobs": [{"name": "node"}], "spec": POOL}]},
        {
            "runtimePatches": [
                {
                    "trainingRuntimeSpec": {
                        "template": {
                            "spec": {"replicatedJobs": [stage("node", pods={"spec": POOL})]}
                        }
                    }
                }
            ]
        },
    ],
)
def test_a_train_job_changes_its_runtime(changes):
    before = copy.deepcopy(TORCH)
    trainer = {"numNodes": 3, "resourcesPerNode": {"limits": {GPU: 8}}}
    job, tasks = expand(TORCH, train_job(trainer=trainer, **changes))
    assert (job.name, job.min_available, len(tasks)) == ("default/j", 3, 3)
    assert tasks["j-node-0-2"].requests == Resource({"cpu": 1, GPU: 8})
    assert tasks["j-node-0-2"].constraints[0].selector.labels == {"pool": "a"}
    assert before == TORCH


def test_an_mpi_launcher_may_be_one_of_the_nodes():
    stages = stage("node", 1, None, NODE_POD), stage("launcher", 1, TRAINER, NODE_POD)
    mpi = runtime(*stages, mlPolicy={"mpi": {"runLauncherAsNode": True}})
    tasks = tasks_of(mpi, train_job(trainer={"numNodes": 3}))
    assert list(tasks) == ["j-node-0-0", "j-node-0-1", "j-launcher-0-0"]


@pytest.mark.parametrize(
    ("executor", "spec", "mebibytes"),
    [
        ({}, {}, 1024 + 384),
        ({"memory": "8g"}, {}, 9011),
        ({"memory": "8192"}, {"type": "Python"}, 11468),
        ({"memory": "8G", "memoryOverhead": "1g"}, {}, 9216),
        ({"memory": "8g"}, {"memoryOverheadFactor": "0.5"}, 12288),
        ({}, {"sparkConf": {"spark.executor.memory": "2g"}}, 2432),
        (
            {},
            {
                "sparkConf": {
                    "spark.memory.offHeap.enabled": True,
                    "spark.memory.offHeap.size": "1g",
                }
            },
            2432,
        ),
    ],
)
def test_a_spark_executors_memory(executor, spec, mebibytes):
    tasks = tasks_of(spark(executor, **spec))
    assert list(tasks) == ["j-driver", "j-exec-1", "j-exec-2"]
    assert tasks["j-exec-1"].requests == Resource(cpu=1, memory=f"{mebibytes}Mi")


def test_spark_starts_with_its_driver_or_not_at_all():
    small = node(allocatable={"cpu": 3, "memory": "64Gi"}), node("m", allocatable={"cpu": 9})
    assert placed(spark(driver={"cores": 4}), *small) == {}
    assert placed(spark(driver={"cores": 2}), *small).keys() == {"j-driver", "j-exec-1"}


def test_sparks_dynamic_allocation_and_gpus():
    executor = {"coreRequest": "500m", "gpu": {"name": GPU, "quantity": 2}}
    job, tasks = expand(spark(executor, dynamicAllocation={"enabled": True, "minExecutors": 4}))
    assert (len(tasks), job.min_resources["cpu"], tasks["j-exec-4"].requests[GPU]) == (5, 3, 2)


@pytest.mark.parametrize(
    ("kind", "key", "port"),
    [
        ("PyTorchJob", "pytorch", 23456),
        ("TFJob", "tf", 2222),
        ("XGBoostJob", "xgb", 9999),
        ("JAXJob", "jax", 6666),
        ("PaddleJob", "paddle", 36543),
    ],
)
def test_a_training_jobs_port_counts_on_the_host_network(kind, key, port):
    roles = {"Worker": {"replicas": 2, "template": template({"cpu": 1}, hostNetwork=True)}}
    job, tasks = expand(manifest(kind, "j", spec={f"{key}ReplicaSpecs": roles}))
    assert (job.min_available, tasks["j-worker-1"].constraints) == (2, (HostPort(port),))


def test_a_volcano_jobs_plugins_indexes_and_policies():
    master = role("master", 2, spec={"hostNetwork": True}, topologyPolicy="restricted")
    dump = from_objects([volcano_job(master, plugins={"pytorch": ["--port=7"], "mpi": None})])
    task = by_name(TaskInfo, dump)["j-master-1"]
    assert set(task.constraints) == {HostPort(7), HostPort(22)}
    assert task.labels["volcano.sh/task-index"] == "1"
    assert "NUMA" in dump.warnings[0]


def test_a_schedule_is_one_run_unless_the_cluster_has_it():
    in_volcano = cron_job(jobTemplate={"spec": {"tasks": [role("w", 3)]}}) | {"apiVersion": VOLCANO}
    assert (len(tasks_of(cron_job())), expand(in_volcano)[0].min_available) == (2, 3)
    stored = cron_job({"resourceVersion": "7"})
    assert tasks_of(stored) == tasks_of(cron_job(suspend=True)) == {}
    run = plain("Job", owned_by("CronJob", "j"))
    assert len(tasks_of(stored, run)) == len(tasks_of(cron_job(), run)) == 1


@pytest.mark.parametrize(
    "objects",
    [
        [ray_job(), pod("x", owned_by("RayCluster", "j-raycluster-a1b2c"))],
        [
            ray_job(),
            manifest("RayCluster", "c", owned_by("RayJob", "j"), spec=ray_spec()),
            pod("x", owned_by("RayCluster", "c")),
        ],
        [TORCH, train_job(), pod("x", {"labels": {"jobset.sigs.k8s.io/jobset-name": "j"}})],
        [leader_workers(), pod("x", {"labels": {"leaderworkerset.sigs.k8s.io/name": "j"}})],
        [spark(), pod("x", {"labels": {"sparkoperator.k8s.io/app-name": "j"}})],
        [cron_job(), pod("x", owned_by("Job", "j-29000000"))],
        [ray_job() | {"status": {"jobDeploymentStatus": "Complete"}}, pod("x")],
        [spark() | {"status": {"applicationState": {"state": "COMPLETED"}}}, pod("x")],
    ],
)
def test_no_pods_are_made_twice_or_too_late(objects):
    assert list(tasks_of(*objects)) == ["x"]


def test_a_workload_and_its_child_make_one_set_of_pods():
    child = manifest("RayCluster", "c", owned_by("RayJob", "j"), spec=ray_spec())
    assert tasks_of(ray_job(), child) == tasks_of(ray_job())


def kubernetes_gangs(scheduler):
    version, gang = "scheduling.k8s.io/v1alpha2", {"gang": {"minCount": 2}}
    groups = {"podGroups": [{"name": "g", "policy": gang}]}
    pods = template({"cpu": 1}, schedulerName=scheduler)
    return [
        [
            manifest("PodGroup", "g", apiVersion=version, spec={"schedulingPolicy": gang}),
            pod(schedulerName=scheduler, schedulingGroup={"podGroupName": "g"}),
        ],
        [
            manifest("Workload", "w", apiVersion="scheduling.k8s.io/v1alpha1", spec=groups),
            pod(schedulerName=scheduler, workloadRef={"name": "w", "podGroup": "g"}),
        ],
        [plain("Job", parallelism=2, template=pods, scheduling={"schedulingPolicy": {"gang": {}}})],
        [
            manifest(
                "PodGroup", "g", apiVersion="scheduling.x-k8s.io/v1alpha1", spec={"minMember": 2}
            ),
            pod("p", {"labels": {"scheduling.x-k8s.io/pod-group": "g"}}, schedulerName=scheduler),
        ],
    ]


@pytest.mark.parametrize("form", range(4))
def test_gangs_that_volcano_does_not_read(form):
    job, *tasks = from_objects(kubernetes_gangs("other")[form], "other").objects
    assert (job.min_available, {task.job for task in tasks}) == (2, {job.name})
    dump = from_objects(kubernetes_gangs("volcano")[form])
    assert [job.min_available for job in by_name(JobInfo, dump).values()] == [1]
    assert "Volcano does not read" in dump.warnings[0]


@pytest.mark.parametrize(
    ("item", "words"),
    [
        (train_job(), "ClusterTrainingRuntime r is not in the input"),
        (ray_job(clusterSelector={"ray.io/cluster": "c"}), "clusterSelector"),
        (manifest("FlinkDeployment", "j", spec={}), "not understood"),
        (manifest("Notebook", "j", spec={"template": OURS}), "not understood"),
        (plain("DaemonSet"), "not understood"),
        (plain("Job") | {"apiVersion": "example.com/v1"}, "not understood"),
        (manifest("NodeShard", "j", apiVersion="shard.volcano.sh/v1alpha1"), "shards"),
        (
            manifest("PodGroup", "j", {"annotations": {"volcano.sh/jdb-min-available": "few"}}),
            "jdb",
        ),
        (volcano_job(volumes=[{"volumeClaim": {}}]), "volume"),
    ],
)
def test_what_is_left_out_is_named(item, words):
    (warning,) = from_objects([item]).warnings
    assert words in warning
    assert warning.endswith(("/j", " j"))


def test_an_unknown_workload_whose_pods_are_there_needs_no_warning():
    notebook = manifest("Notebook", "j", spec={"template": OURS})
    replicas = plain("StatefulSet", owned_by("Notebook", "j"))
    running = pod("x", owned_by("StatefulSet", "j"), nodeName="n")
    assert from_objects([notebook, replicas, running]).warnings == ()


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([spark({"memory": "1.5g"})], "spec.executor.memory: '1.5g' is not a size for Spark"),
        ([spark({"coreRequest": "lots"})], "spec.executor.coreRequest: 'lots'"),
        ([manifest("RayService", "j", spec={})], "spec.rayClusterConfig: is missing"),
        ([leader_workers(shape={"size": "$SIZE"})], "got '$SIZE'; if this is a template"),
        (
            [runtime(stage("node", pods=template({"cpu": "x"}))), train_job()],
            "TrainJob default/j: (ClusterTrainingRuntime r).spec.template.spec.replicatedJobs[0]",
        ),
    ],
)
def test_errors_point_into_the_workload(objects, message):
    with pytest.raises(InputError) as caught:
        from_objects(objects)
    assert message in str(caught.value)


def test_damaged_workloads_are_read_or_refused():
    limits = {
        "limits": [{"type": "Container", "max": {"cpu": 4}, "maxLimitRequestRatio": {"cpu": 9}}]
    }
    samples = [
        [ray_job(), manifest("LimitRange", "l", spec=limits)],
        [job_set(stage("a"), stage("b", dependsOn=[{"name": "a"}]))],
        [leader_workers(shape={"subGroupPolicy": {"subGroupSize": 2}})],
        [spark({"memory": "2g", "template": OURS}, sparkConf={"spark.driver.cores": "2"})],
        [TORCH, train_job(podSpecOverrides=[{"targetJobs": [{"name": "node"}], **POOL}])],
        [cron_job(), manifest("Notebook", "j", spec={"template": OURS})],
        [plain("StatefulSet", volumeClaimTemplates=[{"metadata": {"name": "v"}}])],
        *kubernetes_gangs("volcano"),
    ]
    rng, outcomes = random.Random(0), []
    for _ in range(1500):
        objects = copy.deepcopy(rng.choice(samples))
        holder, key = rng.choice(list(places(objects)))
        holder[key] = copy.deepcopy(rng.choice(JUNK))
        outcomes.append(survives(from_objects, objects, rng.choice(["volcano", "other"])))
    assert 0.1 < sum(outcomes) / len(outcomes) < 0.9
