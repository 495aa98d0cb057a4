"""Guarantees 4 and 11 against brute force.

`python -m tests.core.test_gang_search 5000` runs each check on so many clusters.
"""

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
SLACK = 1.02
"""Victims of one priority are a greedy choice, which may take so many times the fewest."""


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


def check_evicting(seed):
    """Returns how many victims were taken, and the fewest that would have done."""
    puzzle = Puzzle(seed, crowded=True)
    puzzle.job = attrs.evolve(puzzle.job, min_available=len(puzzle.members))
    scheduler = Scheduler(Cluster(puzzle.objects), PLACING.with_actions("allocate, preempt"))

    result = scheduler.run_cycle(now=0)

    victims = [eviction.task for eviction in result.evictions]
    nodes = {decision.task: decision.node for decision in (*result.binds, *result.pipelined)}
    if not nodes:
        assert not victims, seed
        assert not puzzle.eviction_helps(), seed
        return 0, 0
    assert puzzle.fits(without=victims, only=nodes), seed
    fewest = puzzle.fewest_victims(len(victims))
    assert fewest or not victims, seed
    return len(victims), fewest


@pytest.mark.parametrize("check", [check_placing, check_nominations])
def test_a_gang_starts_if_and_only_if_brute_force_finds_it_a_place(check):
    assert 15 < sum(map(check, range(80))) < 65


def test_a_spread_that_is_stated_twice_counts_its_tasks_once():
    assert check_placing(2929)


def test_a_gang_evicts_only_if_it_must_and_hardly_more_than_the_fewest():
    taken, fewest = map(sum, zip(*map(check_evicting, range(80)), strict=True))

    assert 15 < taken <= SLACK * fewest


@pytest.mark.parametrize("seed", [*range(12), 137, 150, 167, 223, 246, 304])
def test_many_workers_and_a_few_others_find_a_placement_with_no_room_to_spare(seed):
    scheduler = Scheduler(Cluster(planted(seed)), PLACING)

    assert len(scheduler.run_cycle(now=0).binds) == len(scheduler.cluster.tasks)


def main(count, *names):
    """Returns whether every check held."""
    holds = True
    for name in names or ("placing", "nominations", "evicting"):
        answers, wrong = [], []
        for seed in range(int(count)):
            try:
                answers.append(globals()[f"check_{name}"](seed))
            except AssertionError:
                wrong.append(seed)
        if name == "evicting":
            taken, fewest = map(sum, zip(*answers, strict=True))
            outcome = f"{taken} victims where {fewest} would do"
            holds &= taken <= SLACK * fewest
        else:
            outcome = f"{sum(answers)} gangs started"
        print(f"{name}, {count} clusters: {outcome}; wrong on the seeds {wrong}", flush=True)
        holds &= not wrong
    return holds


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
