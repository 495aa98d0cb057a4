"""Reasons are true and fixes work, on random clusters under many configurations."""

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batchsched import (
    Cluster,
    QueueInfo,
    Resource,
    Scheduler,
    TaskStatus,
    check_invariants,
    inspect,
)
from batchsched.testing import clusters
from tests.machine.configs import config

NOW = 1000
PLACED = (TaskStatus.BOUND, TaskStatus.PIPELINED)
CONFIGS = ["default", "preemptive", "easy", "fcfs", "capacity-tree", "tenants", "everything"]
EXAMPLES = settings().max_examples


def draw_scheduler(data, name):
    return Scheduler(Cluster(data.draw(clusters(config(name)))), config(name))


def states(scheduler):
    tasks = {name: (task.status, task.node) for name, task in scheduler.cluster.tasks.items()}
    return tasks, {name: job.phase for name, job in scheduler.cluster.jobs.items()}


def without_cause(cluster, task, explanation):
    """Objects that take away what the explanation names, or None for a cause of another kind."""
    job, gate = task.job, explanation.gate
    if gate == "gates":
        return [attrs.evolve(task.info, gates=())]
    if gate == "admission":
        return [attrs.evolve(job.info, min_resources=None)]
    if gate == "job" and ("is closed" in explanation.reason or "its queue" in explanation.reason):
        return [QueueInfo(queue.name) for queue in (job.queue, *job.queue.ancestors)]
    if gate == "job" and explanation.reason.startswith("its gang"):
        return [attrs.evolve(job.info, min_available=1, role_minimums={}, subgroups=())]
    if gate == "queue" and "capability" in explanation.reason:
        queues = (job.queue, *job.queue.ancestors)
        return [attrs.evolve(queue.info, capability=Resource()) for queue in queues]
    if gate in ("nodes", "gang", "topology") and explanation.resources:
        if any(max(member.demand.values()) > 2**50 for member in job.tasks.values()):
            return None  # no node can be made to hold that
        plenty = Resource.from_units(dict.fromkeys(explanation.resources, 2**50))
        nodes = cluster.nodes.values()
        return [attrs.evolve(node.info, allocatable=node.allocatable + plenty) for node in nodes]
    if any(reason.startswith("cordoned") for reason in explanation.turned_away):
        return [attrs.evolve(node.info, unschedulable=False) for node in cluster.nodes.values()]
    return None


@pytest.mark.parametrize("name", CONFIGS)
@settings(max_examples=EXAMPLES // 10)
@given(data=st.data())
def test_removing_the_named_cause_changes_the_reason_or_starts_the_task(name, data):
    """Guarantee 10."""
    scheduler = draw_scheduler(data, name)
    inspect.settle(scheduler, NOW)
    reasons = scheduler.reasons()

    for task in {scheduler.cluster.tasks[it].job: it for it in reasons}.values():
        explanation = scheduler.explain(task)
        assert explanation.reason == reasons[task]
        assert explanation.gate not in (None, "turn"), "a settled cluster leaves nothing that fits"
        objects = without_cause(scheduler.cluster, scheduler.cluster.tasks[task], explanation)
        if objects is not None:
            fork = inspect.Change("remove the cause", apply=objects).fork(scheduler)
            assert fork.explain(task).reason != explanation.reason


@pytest.mark.parametrize("name", CONFIGS)
@settings(max_examples=EXAMPLES // 25)
@given(data=st.data())
def test_a_finding_foretells_the_cycle_and_each_of_its_fixes_works(name, data):
    scheduler = draw_scheduler(data, name)
    if data.draw(st.booleans()):
        scheduler.run_cycle(NOW)
    before, plain = states(scheduler), scheduler.fork()
    plain.run_cycle(NOW)
    waiting = [it for it, task in scheduler.cluster.tasks.items() if task.status == "pending"]

    for task in sorted(waiting)[:: max(len(waiting) // 2, 1)]:
        finding = inspect.explain(scheduler, task, NOW)
        assert (finding.explanation.gate is None) == (plain.cluster.tasks[task].status in PLACED)
        for fix in finding.fixes:
            fork = fix.change.fork(scheduler)
            result = fork.run_cycle(NOW)
            member = fork.cluster.tasks[task]
            assert member.status in PLACED, fix
            victims = [it.task for it in result.evictions if it.for_job == member.job.name]
            assert sorted(victims) == list(fix.evicts)

    assert states(scheduler) == before
    check_invariants(scheduler.cluster)
