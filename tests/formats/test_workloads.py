import pytest

from batchsched.errors import InputError
from batchsched.formats import from_objects
from batchsched.model import JobInfo, Resource, TaskInfo, Topology
from tests.formats.manifests import (
    GPU,
    by_name,
    container,
    manifest,
    only,
    owned_by,
    pod,
    priority_class,
    template,
)

VOLCANO = "batch.volcano.sh/v1alpha1"
HIGH = priority_class("high", 100)


def expand(*objects):
    dump = from_objects(objects)
    (job,) = by_name(JobInfo, dump).values()
    return job, by_name(TaskInfo, dump)


def role(name, replicas, cpu=1, spec=None, **rest):
    return {
        "name": name,
        "replicas": replicas,
        "template": template({"cpu": cpu}, **spec or {}),
        **rest,
    }


def volcano_job(*tasks, metadata=None, status=None, **spec):
    spec = {"tasks": tasks or [role("w", 2)], **spec}
    return manifest("Job", "j", metadata, apiVersion=VOLCANO, spec=spec, status=status)


def mpi_job(version="v2beta1", metadata=None, **spec):
    worker = template(
        None, {GPU: 4}, priorityClassName="high", initContainers=[container({"cpu": 9})]
    )
    roles = {
        "Worker": {"replicas": 2, "template": worker},
        "Launcher": {"template": template({"cpu": 1})},
    }
    spec = {"mpiReplicaSpecs": roles, **spec}
    return manifest("MPIJob", "j", metadata, apiVersion=f"kubeflow.org/{version}", spec=spec)


def plain(kind, metadata=None, status=None, **spec):
    spec = {"template": template({"cpu": 1}, schedulerName="volcano"), **spec}
    return manifest(kind, "j", metadata, spec=spec, status=status)


def test_volcano_job():
    metadata = {"uid": "u", "annotations": {"volcano.sh/preemptable": "false"}}
    roles = role("ps", 1, 2), role(None, 3, minAvailable=2)
    job, tasks = expand(
        volcano_job(*roles, metadata=metadata, queue="q", priorityClassName="high"), HIGH
    )
    assert (job.name, job.queue, job.priority, job.min_available) == ("default/j-u", "q", 100, 3)
    assert (job.role_minimums, job.min_resources) == ({"ps": 1, "default1": 2}, Resource(cpu=4))
    assert (job.quota_demand["requests.cpu"], job.quota_demand["pods"]) == (4, 3)
    assert list(tasks) == ["j-ps-0", "j-default1-0", "j-default1-1", "j-default1-2"]
    assert {(it.job, it.priority, it.preemptable) for it in tasks.values()} == {
        (job.name, 100, False)
    }
    assert tasks["j-ps-0"].role == "ps"


@pytest.mark.parametrize(("size", "cpus"), [(1, 10), (2, 11), (3, 21), (5, 32)])
def test_a_volcano_jobs_minimum_takes_the_highest_priority_first(size, cpus):
    urgent = role("big", 3, 10, {"priorityClassName": "high"}, minAvailable=1)
    job, _ = expand(volcano_job(role("small", 3, minAvailable=1), urgent, minAvailable=size), HIGH)
    assert job.min_resources == Resource(cpu=cpus)


def test_limits_fill_a_volcano_jobs_pods_but_not_its_minimum():
    job, tasks = expand(
        volcano_job({"name": "w", "replicas": 1, "template": template(None, {GPU: 1})})
    )
    assert (job.min_resources[GPU], tasks["j-w-0"].requests[GPU]) == (0, 1)


def test_partitions_become_subgroups():
    policy = {"partitionSize": 2, "minPartitions": 1, "networkTopology": {"highestTierAllowed": 1}}
    job, tasks = expand(volcano_job(role("w", 4, partitionPolicy=policy)))
    (subgroups,) = job.subgroups
    assert (job.min_available, subgroups.size, subgroups.topology) == (2, 2, Topology(1))
    assert [it.labels[subgroups.keys[0]] for it in tasks.values()] == ["0", "0", "1", "1"]
    assert all(subgroups.selector.matches(it.labels) for it in tasks.values())


@pytest.mark.parametrize(
    ("workload", "gated"),
    [
        (volcano_job(role("a", 1), role("b", 1, dependsOn={"name": ["a"]})), "j-b-0"),
        (mpi_job(launcherCreationPolicy="WaitForWorkersReady"), "j-launcher"),
    ],
)
def test_pods_that_wait_for_others_are_gated(workload, gated):
    dump = from_objects([workload, HIGH])
    assert [name for name, it in by_name(TaskInfo, dump).items() if it.gates] == [gated]
    assert "live cluster" in dump.warnings[0]


@pytest.mark.parametrize(
    ("version", "queue", "priority"), [("v1", "default", 0), ("v2beta1", "q", 100)]
)
def test_mpi_job(version, queue, priority):
    metadata = {"annotations": {"scheduling.volcano.sh/queue-name": "q"}}
    job, tasks = expand(mpi_job(version, metadata), HIGH)
    assert (job.name, job.queue, job.priority, job.min_available) == (
        "default/j",
        queue,
        priority,
        3,
    )
    assert (job.min_resources, job.role_minimums) == (Resource({"cpu": 1, GPU: 8}), {})
    assert {name: it.priority for name, it in tasks.items()} == {
        "j-launcher": 0,
        "j-worker-0": 100,
        "j-worker-1": 100,
    }
    assert tasks["j-worker-1"].requests == Resource({"cpu": 9, GPU: 4})


def test_a_scheduling_policy_overrides_the_defaults():
    policy = {"minAvailable": 2, "queue": "q", "priorityClass": "low"}
    job, _ = expand(mpi_job(runPolicy={"schedulingPolicy": policy}), HIGH, priority_class("low", 1))
    assert (job.min_available, job.queue, job.priority, job.min_resources[GPU]) == (2, "q", 1, 4)
    stated = mpi_job(runPolicy={"schedulingPolicy": {"minResources": {"cpu": "1500m"}}})
    assert only(JobInfo, stated).min_resources == Resource(cpu=1.5)


@pytest.mark.parametrize(
    ("kind", "key"), [("PyTorchJob", "pytorchReplicaSpecs"), ("TFJob", "tfReplicaSpecs")]
)
def test_training_jobs(kind, key):
    roles = {
        "Master": {"template": template({"cpu": 1}, {GPU: 1}, priorityClassName="high")},
        "Worker": {"replicas": 2, "template": template(None, {GPU: 2})},
    }
    job, tasks = expand(manifest(kind, "j", spec={key: roles}), HIGH)
    assert (job.priority, job.min_available, job.min_resources) == (
        0,
        3,
        Resource({"cpu": 1, GPU: 4}),
    )
    assert [(name, it.role) for name, it in tasks.items()] == [
        ("j-master-0", "master"),
        ("j-worker-0", "worker"),
        ("j-worker-1", "worker"),
    ]


@pytest.mark.parametrize(
    ("workload", "pods"),
    [
        (plain("Deployment"), 1),
        (plain("Deployment", replicas=0), 0),
        (plain("Job", parallelism=4), 4),
        (plain("Job", parallelism=4, completions=5, status={"succeeded": 3}), 2),
        (plain("Job", suspend=True), 0),
        (plain("Job", status={"conditions": [{"type": "Complete", "status": "True"}]}), 0),
        (mpi_job(runPolicy={"suspend": True}), 0),
        (volcano_job(status={"state": {"phase": "Completed"}}), 0),
    ],
)
def test_how_many_pods(workload, pods):
    assert len(by_name(TaskInfo, from_objects([workload]))) == pods


def test_a_deployment_can_be_a_gang():
    metadata = {"annotations": {"scheduling.volcano.sh/group-min-member": "3"}}
    job, tasks = expand(plain("Deployment", metadata, replicas=3))
    assert (job.min_available, job.min_resources) == (3, Resource(cpu=3))
    assert [it.job for it in tasks.values()] == [job.name] * 3


def test_workloads_of_one_name_stay_apart():
    tasks = by_name(TaskInfo, from_objects([plain("Deployment"), plain("Job")]))
    assert len({it.job for it in tasks.values()}) == len(tasks) == 2


@pytest.mark.parametrize(
    "objects",
    [
        [volcano_job(), pod("x", owned_by("Job", "j", apiVersion=VOLCANO))],
        [volcano_job(), pod("j-w-0")],
        [mpi_job(), plain("Job", owned_by("MPIJob", "j")), pod("x", owned_by("MPIJob", "j"))],
        [mpi_job(), pod("x", {"labels": {"training.kubeflow.org/job-name": "j"}})],
        [plain("Job"), pod("x", owned_by("Job", "j"))],
        [plain("Deployment"), pod("x", owned_by("ReplicaSet", "j-5d4f8"))],
        [
            plain("Deployment"),
            manifest("ReplicaSet", "adopted", owned_by("Deployment", "j")),
            pod("x", owned_by("ReplicaSet", "adopted")),
        ],
    ],
)
def test_a_workload_whose_pods_are_there_is_not_expanded(objects):
    assert list(by_name(TaskInfo, from_objects(objects))) == [objects[-1]["metadata"]["name"]]


def test_pods_join_the_group_that_their_workload_has_already_made():
    group = manifest(
        "PodGroup", "j-abc", owned_by("Job", "j", apiVersion=VOLCANO), spec={"minMember": 1}
    )
    job, tasks = expand(volcano_job(), group)
    assert job.min_available == 1
    assert [it.job for it in tasks.values()] == ["default/j-abc"] * 2


def test_a_workload_for_another_scheduler_says_so():
    dump = from_objects([plain("Deployment", template=template({"cpu": 1}))])
    assert [it.managed for it in dump.objects] == [False]
    assert dump.warnings == (
        "Pods whose schedulerName is not 'volcano' are not placed: Deployment default/j",
    )


@pytest.mark.parametrize(
    ("workload", "message"),
    [
        (volcano_job(minAvailable=3), "Volcano Job default/j: spec.minAvailable: is 3, but"),
        (volcano_job(role("w", 1, minAvailable=2)), "spec.tasks[0].minAvailable: is 2, but"),
        (volcano_job(role("w", 1), role("w", 1)), "spec.tasks[1].name: two tasks"),
        (
            plain("Job", template=template({"memory": "1GB"})),
            "Job default/j: spec.template.spec.containers[0].resources.requests.memory: '1GB'",
        ),
        (plain("Deployment", template=None), "spec.template.spec.containers: is missing"),
        (plain("Deployment", replicas=2_000_000_000), "more than the limit of 300,000 pods"),
    ],
)
def test_errors_point_into_the_workload(workload, message):
    with pytest.raises(InputError) as caught:
        from_objects([workload])
    assert message in str(caught.value)
