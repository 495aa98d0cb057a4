"""The kinds of workload, each as a description of what its controller makes.

To add a kind, describe it in the terms of `description`, list it here, and give its API group in
`kinds.API_GROUPS`. Operators are taken to run with their Volcano integration on.
"""

from batchsched.formats.kinds import VOLCANO_CRON_JOB, VOLCANO_JOB
from batchsched.formats.workloads import (
    builtin,
    jobset,
    kubeflow,
    leader_worker_set,
    ray,
    spark,
    trainer,
    volcano,
)
from batchsched.formats.workloads.description import Description
from batchsched.formats.workloads.kubeflow import TrainingJob

_TRAINING_JOBS = (
    TrainingJob("PyTorchJob", "pytorchReplicaSpecs", {"pytorchjob-port": 23456}, worker_leads=True),
    TrainingJob(
        "TFJob", "tfReplicaSpecs", {"tfjob-port": 2222}, ("chief", "master"), worker_leads=True
    ),
    TrainingJob("XGBoostJob", "xgbReplicaSpecs", {"xgboostjob-port": 9999}),
    TrainingJob("JAXJob", "jaxReplicaSpecs", {"jaxjob-port": 6666}, worker_leads=True),
    TrainingJob("PaddleJob", "paddleReplicaSpecs", {"master": 36543}),
)

SCHEDULED: dict[str, Description] = {
    "CronJob": builtin.one_run(builtin.job, "jobTemplate"),
    VOLCANO_CRON_JOB: builtin.one_run(volcano.job, "jobTemplate"),
    "RayCronJob": builtin.one_run(ray.job, "jobTemplate", bare=True),
    "ScheduledSparkApplication": builtin.one_run(spark.application, "template", bare=True),
}
"""The kinds that make another workload from time to time."""

WORKLOADS: dict[str, Description] = {
    VOLCANO_JOB: volcano.job,
    "MPIJob": kubeflow.mpi_job,
    **{description.kind: description for description in _TRAINING_JOBS},
    "TrainJob": trainer.train_job,
    "RayCluster": ray.cluster,
    "RayJob": ray.job,
    "RayService": ray.service,
    "JobSet": jobset.job_set,
    "LeaderWorkerSet": leader_worker_set.leader_worker_set,
    "SparkApplication": spark.application,
    "StatefulSet": builtin.stateful_set,
    "Deployment": builtin.deployment,
    "Job": builtin.job,
    **SCHEDULED,
}

NAME_LABELS = {
    volcano.NAME_KEY: (VOLCANO_JOB,),
    kubeflow.NAME_KEY: ("MPIJob", *(description.kind for description in _TRAINING_JOBS)),
    ray.CLUSTER_KEY: ("RayCluster",),
    jobset.NAME_KEY: ("JobSet", "TrainJob"),
    leader_worker_set.NAME_KEY: ("LeaderWorkerSet",),
    spark.NAME_KEY: ("SparkApplication",),
}
"""The labels in which controllers give a pod the name of its workload, with that one's kinds."""
