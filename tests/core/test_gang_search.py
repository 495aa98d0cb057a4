"""Guarantee 11 against brute force. `python -m tests.core.test_gang_search 5000` runs more."""

import sys

import attrs
import pytest

from batchsched import Cluster, Config, Scheduler, TaskInfo, TaskPhase, check_invariants
from tests.core.puzzles import LEVELS, Puzzle, planted

NETWORK = {
    "name": "network-topology-aware",
    "arguments": {"hypernode.labels": LEVELS, "hypernode.start-with-minimum": True},
}
TIERS = [["priority", "gang"], ["predicates", "capacity", "nodeorder", NETWORK]]
PLACING = Config(actions="allocate", tiers=TIERS)


def check_placing(seed):
    """Returns whether the gang fits."""
    puzzle = Puzzle(seed, topology=seed % 4 == 0)
    scheduler = Scheduler(Cluster(puzzle.objects), PLACING)

    nodes = {bind.task: bind.node for bind in scheduler.run_cycle(now=0).binds}

    check_invariants(scheduler.cluster)
    assert puzzle.fits(only=nodes) if nodes else not puzzle.fits(), seed
    assert "gave up" not in scheduler.explain("gang").reason, seed
    return bool(nodes)


def check_nominations(seed):
    """A gang that waits for terminating tasks keeps its nodes, and is then bound to them."""
    puzzle = Puzzle(seed, topology=seed % 4 == 0)
    puzzle.job = attrs.evolve(puzzle.job, min_available=len(puzzle.members))
    cluster = Cluster(puzzle.objects)
    for name, node in cluster.nodes.items():
        leaving = {"node": name, "phase": TaskPhase.TERMINATING, "namespace": "other"}
        cluster.apply(TaskInfo(f"leaving-{name}", node.idle, **leaving))
    scheduler = Scheduler(cluster, PLACING)

    nodes = {nominee.task: nominee.node for nominee in scheduler.run_cycle(now=0).pipelined}
    cluster.apply(puzzle.nodes[0])
    kept = {nominee.task: nominee.node for nominee in scheduler.run_cycle(now=1).pipelined}
    for name in cluster.nodes:
        cluster.remove(TaskInfo, f"leaving-{name}")
    bound = {bind.task: bind.node for bind in scheduler.run_cycle(now=2).binds}

    assert nodes == kept == bound, seed
    return bool(nodes)


@pytest.mark.parametrize("check", [check_placing, check_nominations])
def test_a_gang_starts_if_and_only_if_brute_force_finds_it_a_place(check):
    assert 15 < sum(map(check, range(80))) < 65


@pytest.mark.parametrize("seed", [*range(12), 137, 150, 167, 223, 246, 304])
def test_many_workers_and_a_few_others_find_a_placement_with_no_room_to_spare(seed):
    scheduler = Scheduler(Cluster(planted(seed)), PLACING)

    assert len(scheduler.run_cycle(now=0).binds) == len(scheduler.cluster.tasks)


if __name__ == "__main__":
    for check in (check_placing, check_nominations):
        started, wrong = 0, []
        for seed in range(int(sys.argv[1])):
            try:
                started += check(seed)
            except AssertionError:
                wrong.append(seed)
        print(f"{check.__name__}: {started} gangs started; wrong on the seeds {wrong}")
