"""The calls that are fixed for ever, and the model plugin and action, run as they were written."""

from collections.abc import Iterator

import attrs
import numpy as np

from batchsched import (
    Cluster,
    Config,
    JobInfo,
    NodeInfo,
    QueueInfo,
    Resource,
    Scheduler,
    TaskInfo,
    check_invariants,
)
from batchsched.framework import (
    Action,
    Nodes,
    Plugin,
    Reads,
    Scorer,
    Scores,
    Session,
    register_action,
    register_plugin,
)
from tests.core.scenes import gang, node, scene, task, where


def test_the_public_surface():
    cluster = Cluster()
    cluster.apply(NodeInfo("n1", Resource({"cpu": 8, "memory": "32Gi", "nvidia.com/gpu": 4})))
    cluster.apply(QueueInfo("research", weight=2))
    cluster.apply(JobInfo("train", queue="research", min_available=2, priority=10))
    for i in range(2):
        cluster.apply(TaskInfo(f"train-{i}", Resource({"nvidia.com/gpu": 2}), job="train"))

    scheduler = Scheduler(cluster)
    result = scheduler.run_cycle(now=0.0)

    assert [(bind.task, bind.node) for bind in result.binds] == [
        ("train-0", "n1"),
        ("train-1", "n1"),
    ]
    assert (result.pipelined, result.evictions, result.refused) == ((), (), ())
    assert result.wake_at is None
    assert cluster.nodes["n1"].idle["nvidia.com/gpu"] == 0
    assert "n1" in str(scheduler.explain("train-1"))
    cluster.remove(TaskInfo, "train-0")
    check_invariants(cluster)

    cluster.apply(JobInfo("urgent", queue="research", min_available=1, priority=100))
    cluster.apply(TaskInfo("urgent-0", Resource({"nvidia.com/gpu": 4}), job="urgent"))
    with scheduler.session(now=1.0) as session:  # noqa: SIM117
        with session.statement(session.jobs["urgent"]) as statement:
            statement.evict("train-1")
            statement.pipeline("urgent-0", "n1")
            statement.commit()

    assert [(it.task, it.for_job) for it in session.result.evictions] == [("train-1", "urgent")]
    assert where(session.result.pipelined) == {"urgent-0": "n1"}
    cluster.remove(TaskInfo, "train-1")
    assert where(scheduler.run_cycle(now=2.0).binds) == {"urgent-0": "n1"}


def test_the_time_may_be_left_to_the_wall_clock():
    cluster, scheduler = scene(node("n1", 1), task("t"))

    assert scheduler.run_cycle().binds
    assert cluster.tasks["t"].started > 1.7e9


@attrs.frozen
class AvoidIdle(Scorer):
    """Prefer nodes that have none of a resource left."""

    resource: str
    points: int

    reads = Reads.NODE_LOAD

    def score(self, nodes: Nodes) -> Scores:
        return np.where(nodes.idle(self.resource) > 0, 0, self.points)


@register_plugin("test-spare")
@attrs.frozen(kw_only=True)
class Spare(Plugin):
    """Keep tasks that need no accelerator off nodes that can still offer one."""

    resource: str = "nvidia.com/gpu"
    weight: int = attrs.field(default=1, validator=attrs.validators.ge(0))

    def scorers(self, task: TaskInfo) -> Iterator[Scorer]:
        if self.resource not in task.requests:
            yield AvoidIdle(self.resource, points=100 * self.weight)


def test_the_model_plugin():
    web = TaskInfo("web", Resource(cpu=1))
    objects = [node("n1", 1), node("n2", 1), task("trainer", node="n2"), web]

    for weight, expected in ((0, "n1"), (2, "n2")):
        config = Config().with_plugin({"name": "test-spare", "arguments": {"weight": weight}})
        assert where(scene(objects, config=config)[1].run_cycle(now=0).binds) == {"web": expected}


@register_action("test-place-whole")
@attrs.frozen(kw_only=True)
class PlaceWhole(Action):
    """Start each gang in the tightest domain that holds it."""

    def run(self, session: Session) -> None:
        for job in session.waiting_jobs():
            for domain in session.domains(job):
                with session.statement(job) as statement:
                    if statement.place(job.missing_tasks, within=domain):
                        statement.commit()
                        break


def test_the_model_action():
    config = Config.from_dict({"actions": "enqueue, test-place-whole"})
    cluster, scheduler = scene(node("n1", 3), gang("big", 4), gang("fits", 2), config=config)

    assert where(scheduler.run_cycle(now=0).binds) == {"fits-0": "n1", "fits-1": "n1"}

    cluster.apply(node("n2", 3))
    assert {it.job for it in scheduler.run_cycle(now=1).binds} == {"big"}
