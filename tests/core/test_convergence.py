"""Guarantee 8: evictions come to an end, although every victim comes back."""

import attrs
import pytest
from hypothesis import given

from batchsched import Cluster, Config, Scheduler, check_invariants
from tests.core.contests import Contest, twists
from tests.core.scenes import PREEMPTIVE
from tests.core.worlds import World, effort, features, seeds

MOST_CYCLES = 60
CONFIGS = {
    "preemptive": PREEMPTIVE,
    "default tiers": Config(actions="enqueue, allocate, preempt, reclaim, backfill"),
    "evicting first": Config(actions="enqueue, reclaim, preempt, allocate, backfill"),
}


def settle(scheduler, random):
    """Victims take up to three cycles to go, and return at once as new tasks."""
    cluster, leaving = scheduler.cluster, {}
    for now in range(MOST_CYCLES):
        result = scheduler.run_cycle(now=now)
        if not (result.binds or result.evictions or leaving):
            check_invariants(cluster)
            return result
        leaving |= {it.task: now + random.randrange(3) for it in result.evictions}
        for name in [name for name, due in leaving.items() if due <= now]:
            info = cluster.tasks[name].info
            cluster.remove(type(info), name)
            cluster.apply(attrs.evolve(info, node=None, started=None, uid=str(now)))
            del leaving[name]
    raise AssertionError(f"still at it after {MOST_CYCLES} cycles: {result}")


@pytest.mark.parametrize("config", CONFIGS)
@effort(0.3)
@given(seed=seeds, features=features)
def test_a_cluster_with_returning_victims_comes_to_rest(config, seed, features):
    world = World(seed, (*features, "priorities", "queues", "residents"), nodes=3, jobs=10)

    settle(Scheduler(Cluster(world.objects), CONFIGS[config]), world.random)


@pytest.mark.parametrize("kind", ["preempt", "reclaim"])
@effort(0.5)
@given(seed=seeds, twists=twists)
def test_a_job_that_evicts_ends_up_running(kind, seed, twists):
    contest = Contest(kind, seed, twists)
    scheduler = Scheduler(Cluster(contest.objects), contest.config)
    victims, _ = contest.decide()
    # With this priority no returning victim, and nobody else, may take the room back.
    outranked = any(job.priority > 5 for job in contest.jobs.values())

    last = settle(scheduler, contest.random)

    if victims and not outranked:
        assert scheduler.cluster.jobs["urgent"].reaches_minimum()
    assert not last.pipelined
