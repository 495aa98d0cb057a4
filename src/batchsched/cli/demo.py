"""`batchsched demo`: gangs, preemption and reasons on a small cluster, in one screen."""

import argparse
from collections.abc import Sequence

from batchsched import Cluster, Config, JobInfo, NodeInfo, Resource, Scheduler, TaskInfo
from batchsched.cli.output import Cell, Styled, heading, say
from batchsched.cluster import Node
from batchsched.cluster.decisions import Decision
from batchsched.inspect import settle

_GPU = "gpu"
_COLOURS = {"train": "green", "sweep": "cyan", "urgent": "magenta"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(options: argparse.Namespace) -> int:
    cluster = Cluster(NodeInfo(f"node-{i}", Resource({_GPU: 8})) for i in (1, 2, 3))
    scheduler = Scheduler(cluster, Config.preset("preemptive"))

    say(Styled("1. Two gangs arrive on 3 nodes of 8 GPUs. Each starts whole.", "bold"))
    _submit(cluster, "train", tasks=3, gpus=4, priority=50)
    _submit(cluster, "sweep", tasks=4, gpus=2, priority=10)
    settle(scheduler, now=0)
    _draw(cluster)

    heading("2. An urgent gang needs 3 x 4 GPUs. The cheapest gang makes way, whole.")
    _submit(cluster, "urgent", tasks=3, gpus=4, priority=100)
    result = settle(scheduler, now=60)
    say(Styled("evicted ", "red"), _names(result.evictions), indent=3)
    _draw(cluster)

    heading("3. The evicted gang is submitted again. It waits, and is told why.")
    _submit(cluster, "sweep", tasks=4, gpus=2, priority=10)
    settle(scheduler, now=120)
    say(scheduler.explain("sweep").reason, indent=3)

    heading("4. What if there were one more node? A fork answers, and changes nothing.")
    fork = scheduler.fork()
    fork.cluster.apply(NodeInfo("node-4", Resource({_GPU: 8})))
    say(Styled("would start ", "green"), _names(settle(fork, now=120).binds), indent=3)

    heading("Now try your own cluster:")
    say('# take dump.json as docs/input.md shows under "Taking a dump"', indent=3)
    say("batchsched explain dump.json NAME-OF-A-STUCK-JOB", indent=3)
    return 0


def _submit(cluster: Cluster, name: str, *, tasks: int, gpus: int, priority: int) -> None:
    cluster.apply(JobInfo(name, min_available=tasks, priority=priority))
    for i in range(tasks):
        cluster.apply(TaskInfo(f"{name}-{i}", Resource({_GPU: gpus}), job=name))


def _names(decisions: Sequence[Decision]) -> str:
    return ", ".join(sorted(decision.task for decision in decisions))


def _draw(cluster: Cluster) -> None:
    for name, node in cluster.nodes.items():
        say(f"{name}  ", *_slots(node), indent=3)


def _slots(node: Node) -> list[Cell]:
    """Each task as a box that is five characters wide for each of its GPUs."""
    boxes: list[Cell] = []
    for name, task in sorted(node.tasks.items()):
        width = 5 * task.demand[_GPU]
        boxes.append(Styled(f"[{name:^{width - 2}}]", _COLOURS[task.info.job or ""]))
    return [*boxes, Styled("  .  " * int(node.idle[_GPU]), "dim")]
