"""A scheduler caught with every kind of state that a restart could lose."""

from batchsched import (
    BudgetInfo,
    Card,
    CardRequest,
    Cluster,
    Config,
    JobInfo,
    NamespaceInfo,
    NodeAffinity,
    NodeInfo,
    QueueInfo,
    Scheduler,
    Taint,
    TaskInfo,
    Toleration,
)

GPU = "nvidia.com/gpu"


def caught_midway():
    config = Config.preset("preemptive")
    for plugin in ("pdb", "deviceshare", {"name": "fairshare", "arguments": {"halfLife": "1h"}}):
        config = config.with_plugin(plugin)
    big = [Toleration("big"), NodeAffinity({"size": "big"})]
    cluster = Cluster(
        [
            NodeInfo("big", {"cpu": 4, GPU: 2}, labels={"size": "big"}, taints=[Taint("big")]),
            NodeInfo("a", {"cpu": 2}, cards=[Card("0", memory=16)]),
            NodeInfo("b", {"cpu": 2}),
            QueueInfo("team", capability={"cpu": 64, GPU: 0}),
            NamespaceInfo("default"),
            BudgetInfo("db", selector={"app": "db"}, allowed=1),
            TaskInfo("victim", {GPU: 1}, node="big", labels={"app": "db"}, uid="1"),
            TaskInfo("spared", {GPU: 1}, node="big", labels={"app": "db"}, priority=1),
            TaskInfo("lost", {"cpu": 1}, node="gone", job="undescribed"),
            JobInfo("urgent", priority=9),
            TaskInfo("urgent", {GPU: 1}, job="urgent", constraints=big),
            TaskInfo("shared", {"cpu": 0.5}, card_requests=[CardRequest(fraction=0.5)]),
            TaskInfo("refused", {"cpu": 1}, queue="team"),
            TaskInfo("late", {"cpu": 1}, queue="team"),
        ]
    )
    scheduler = Scheduler(cluster, config)
    binds = {bind.task: bind for bind in scheduler.run_cycle(now=100).binds}
    cluster.refuse(binds["refused"], "no disk")
    binds |= {bind.task: bind for bind in scheduler.run_cycle(now=101.5).binds}
    cluster.refuse(binds["refused"], "no disk")
    cluster.apply(TaskInfo("unseen", {"cpu": 1}))
    cluster.inbox.refuse(binds["late"], "timed out")
    cluster.inbox.apply(TaskInfo("queued", {"cpu": 0.5}))
    cluster.inbox.remove(TaskInfo, "lost")
    cluster.inbox.wake("urgent")
    return scheduler


def future_of(scheduler):
    results = [scheduler.run_cycle(now=now) for now in (102, 103, 104)]
    scheduler.cluster.remove(TaskInfo, "victim", uid="1")
    return [*results, scheduler.run_cycle(now=105)]
