"""The simulated host under `consolidate`, and with licences."""

import pytest

from batchsched import ClusterResourceInfo, NodeInfo, Resource
from batchsched.sim import Conditions, Submission, Workload, simulate

GPU = "nvidia.com/gpu"


def job(name, gpus, **fields):
    return Submission(name, Resource({GPU: gpus}), **fields)


@pytest.mark.parametrize("grace", [0, 30])
def test_a_moved_job_restarts_in_the_room_that_was_held_for_it(grace):
    nodes = [NodeInfo(name, Resource({GPU: 8})) for name in "ab"]
    jobs = [job("five", 5, duration=900), job("brief", 3, at=1, duration=10)]
    jobs += [job("two", 2, at=2, duration=500), job("wide", 8, at=20, duration=900)]
    jobs += [job("late", 3, at=21, duration=10)]
    outcome = simulate(Workload(nodes, jobs), "production", conditions=Conditions(grace=grace))
    records = {record.name: record for record in outcome.jobs}
    assert records["wide"].started == 20 + grace
    assert (records["two"].evictions, records["two"].finished) == (1, 520 + grace)
    assert records["late"].started == 520 + grace


def test_jobs_wait_for_a_licence():
    objects = [NodeInfo("n", Resource(cpu=8)), ClusterResourceInfo("example.com/seat", 1)]
    wanted = Resource({"cpu": 1, "example.com/seat": 1})
    jobs = [Submission(name, wanted, duration=100) for name in "xy"]
    outcome = simulate(Workload(objects, jobs), "production")
    assert [record.started for record in outcome.jobs] == [0, 100]
