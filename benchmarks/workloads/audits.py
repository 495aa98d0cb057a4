"""Checks of where tasks landed, made without the scheduler's own rules."""

from collections import Counter, defaultdict

from batchsched import Cluster

from .base import require
from .draft import HOSTNAME, ZONES


def tasks_per_domain(cluster: Cluster, label: str) -> dict[str, Counter[str]]:
    """For each job, how many of its tasks are on nodes with each value of `label`."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for task in cluster.tasks.values():
        if task.node is not None:
            counts[task.job.name][cluster.nodes[task.node].info.labels[label]] += 1
    return counts


def gangs_are_apart(cluster: Cluster) -> None:
    """No two tasks of a job share a node."""
    for job, counts in tasks_per_domain(cluster, HOSTNAME).items():
        require(max(counts.values()) == 1, f"two tasks of {job} share a node")


def zones_are_level(cluster: Cluster) -> None:
    """No job has two more tasks in one zone than in another."""
    for job, counts in tasks_per_domain(cluster, "zone").items():
        fewest = min(counts.values()) if len(counts) == ZONES else 0
        require(max(counts.values()) - fewest <= 1, f"{job} is skewed: {dict(counts)}")


def cards_are_held(cluster: Cluster) -> None:
    """Each task holds part of one card, and no card is promised twice over."""
    held: Counter[tuple[str | None, str]] = Counter()
    for task in cluster.tasks.values():
        require(len(task.cards) == 1, f"{task.name} holds {len(task.cards)} cards")
        held[task.node, task.cards[0].card] += task.cards[0].memory
    for node in cluster.nodes.values():
        for card in node.info.cards:
            require(held[node.name, card.name] <= card.memory, f"{node.name} overdraws {card.name}")


def nothing_more_fits(cluster: Cluster) -> None:
    """No task waits while a node has room for it."""
    waiting = {task.info.requests for task in cluster.tasks.values() if task.node is None}
    for node in cluster.nodes.values():
        idle = node.idle
        fits = idle["pods"] > 0 and any(requests <= idle for requests in waiting)
        require(not fits, f"{node.name} has room for a waiting task")


def devices_are_held_once(cluster: Cluster) -> None:
    """Each task holds one device of its node, and no other task holds that one."""
    for node in cluster.nodes.values():
        held = [taken.device for task in node.tasks.values() for taken in task.devices]
        own = {device.name for device in node.info.devices}
        require(len(own.intersection(held)) == len(held) == len(node.tasks), f"{node}: {held}")
