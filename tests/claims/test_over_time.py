"""Random gangs with claims come and go, and the host carries out what is decided."""

import random
from collections import Counter

import pytest

import batchsched as bs
from tests.claims.scenes import carry_out, claim, gpus, node, task

LARGE = bs.DeviceRequest("gpu", selectors=[{"size": "large"}])
CLAIMS = [
    [claim(1)],
    [claim(2)],
    [claim(LARGE)],
    [claim(2, matches=[bs.DeviceMatch("size")])],
    [claim(bs.DeviceRequest("link"))],
    [claim(1, name="common", shared=True)],
    [bs.VolumeClaim("only", exclusive=True)],
    [claim(1), bs.VolumeClaim("own", driver="disk", shared=False)],
    [],
]


def check_holdings(cluster):
    placed = [each for each in cluster.tasks.values() if each.status == "bound"]
    holders = {
        (
            taken.device if taken.device == "link" else (each.node, taken.device),
            taken.claim if taken.claim == "common" else each.name,
        )
        for each in placed
        for taken in each.devices
    }
    assert len(holders) == len({device for device, _ in holders})
    assert sum(holder == "common" for _, holder in holders) <= 1
    for each in placed:
        wanted = [request for one in each.info.device_claims for request in one.requests]
        assert len(each.devices) == sum(request.count for request in wanted)
    mounts = [(one.name, each.node) for each in placed for one in each.info.volume_claims]
    assert sum(name == "only" for name, _ in mounts) <= 1
    assert max(Counter(mounts).values(), default=0) <= 1


@pytest.mark.parametrize("seed", range(6))
def test_nothing_is_held_twice_and_no_job_is_left_waiting_that_a_new_scheduler_would_serve(seed):
    rng, config, now, decided = random.Random(seed), bs.Config.preset("preemptive"), 0, Counter()
    link = bs.Device("link", ["link"], network=True)
    cluster = bs.Cluster(
        node(
            f"n{i}",
            [*gpus(3, size=rng.choices(["small", "large"], k=3)), *[link] * (seed % 2)],
            volume_limits={"disk": 1},
        )
        for i in range(3)
    )
    scheduler = bs.Scheduler(cluster, config)
    for step in range(25):
        size, claims = rng.choice([1, 1, 2, 3]), rng.choice(CLAIMS)
        cluster.apply(bs.JobInfo(f"j{step}", min_available=size, priority=rng.randrange(4)))
        for index in range(size):
            cluster.apply(task(f"j{step}-{index}", *claims, job=f"j{step}"))
        for name in [
            name for name, each in cluster.tasks.items() if each.job.name == f"j{step - 8}"
        ]:
            cluster.remove(bs.TaskInfo, name)
        for _ in range(12):
            result = scheduler.run_cycle(now=(now := now + 1))
            decided.update(binds=len(result.binds), evictions=len(result.evictions))
            check_holdings(cluster)
            carry_out(scheduler, result)
            if not (result.binds or result.evictions):
                break
        else:
            pytest.fail("the cycles do not settle")
        bs.check_invariants(cluster)
        fresh = bs.Scheduler(bs.Cluster(cluster.objects()), config).run_cycle(now=now)
        assert (fresh.binds, fresh.evictions) == ((), ())
    assert decided["binds"] > 10
