"""Restore costs, rounds, speeds, dependencies, and deciding by hand."""

import pytest

from batchsched import Card, CardRequest, HyperNodeInfo, InputError, NodeInfo, NotFoundError
from batchsched.sim import Conditions, Simulation, Speeds, Submission, Workload, simulate

GPU = "nvidia.com/gpu"
NODE = [NodeInfo("n", {GPU: 4})]


def job(name, gpus, at, runs, **more):
    return Submission(name, {GPU: gpus}, at=at, duration=runs, estimate=runs, **more)


def times(objects, jobs, policy="default", **conditions):
    outcome = simulate(Workload(objects, jobs), policy, conditions=Conditions(**conditions))
    return {record.name: (record.started, record.finished) for record in outcome.jobs}


def test_a_preempted_job_queues_again_and_pays_to_restore():
    workload = Workload(NODE, [job("long", 4, 10, 1000), job("short", 4, 110, 50)])
    conditions = Conditions(grace=0, checkpoint=0, restore=30)

    metrics = simulate(workload, "srtf", conditions=conditions).metrics

    assert (metrics.mean_wait, metrics.mean_queued, metrics.makespan) == (0, 25, 1080)


def test_a_job_that_is_stopped_while_it_restores_keeps_what_it_had_saved():
    jobs = [job("long", 4, 0, 1000), job("a", 4, 100, 50), job("b", 4, 160, 50)]

    assert times(NODE, jobs, "srtf", grace=0, checkpoint=0, restore=30)["long"] == (0, 1140)


def test_jobs_start_only_in_rounds():
    jobs = [job("a", 4, 5, 70), job("b", 4, 6, 60), job("c", 4, 7, 1)]

    assert times(NODE, jobs, round=60) == {"a": (5, 75), "b": (125, 185), "c": (185, 186)}


def test_a_round_that_evicts_lasts_until_its_choice_has_started():
    jobs = [job("long", 4, 0, 5000), job("short", 4, 10, 50)]

    started = times(NODE, jobs, "srtf", round=900, grace=30, checkpoint=0)

    assert started == {"long": (0, 1800 + 4100), "short": (930, 980)}


def test_speed_follows_the_slowest_gpu_and_the_distance():
    models = {"a": "V100", "b": "T4", "c": "V100"}
    objects = [
        NodeInfo(name, {GPU: 1}, labels={"nvidia.com/gpu.product": model})
        for name, model in models.items()
    ]
    objects.append(HyperNodeInfo("rack", tier=1, nodes=["a", "b"]))
    speed = Speeds(gpu_models={"T4": 0.5}, distance=0.5)

    ends = [times(objects, [job("j", 1, 0, 100, tasks=n)], speed=speed)["j"][1] for n in (1, 2, 3)]

    assert ends == [100, 400, 800]


def test_a_job_slows_down_only_while_it_shares_its_card():
    half = {"requests": {"cpu": 1}, "card_requests": [CardRequest(fraction=0.5)]}
    jobs = [Submission("a", duration=100, **half), Submission("b", at=20, duration=10, **half)]
    node = NodeInfo("n", {"cpu": 2}, cards=[Card("0")])

    assert times([node], jobs, speed=Speeds(sharing=0.5)) == {"a": (0, 110), "b": (20, 40)}


@pytest.mark.parametrize("policy", ["default", "easy", "srtf"])
@pytest.mark.parametrize(("speed", "end"), [(None, 130), (Speeds(scaling=0.5), 120)])
def test_an_elastic_job_speeds_up_as_it_grows(policy, speed, end):
    jobs = [job("first", 3, 0, 40), job("elastic", 1, 0, 100, tasks=4, min_tasks=1)]

    assert times(NODE, jobs, policy, speed=speed)["elastic"] == (0, end)


def test_a_speed_that_is_no_speed_names_its_job():
    with pytest.raises(InputError, match="job 'a': speed: expected a number above 0"):
        times(NODE, [job("a", 1, 0, 1)], speed=lambda placement: 0)


def test_a_job_arrives_after_the_last_that_it_follows():
    jobs = [job("c", 1, 0, 5, after=["a", "b"], think_time=7), job("a", 1, 0, 10)]
    jobs += [job("b", 1, 0, 20), job("late", 1, 99, 1, after=["a"])]

    outcome = simulate(Workload(NODE, jobs))

    assert [(r.name, r.started, r.wait) for r in outcome.jobs[2:]] == [
        ("c", 27, 0),
        ("late", 99, 0),
    ]


def test_a_job_that_never_arrives_says_why():
    outcome = simulate(Workload(NODE, [job("huge", 9, 0, 1), job("next", 1, 0, 1, after=["huge"])]))

    assert outcome.reasons["next"] == "it arrives only after huge has ended"


@pytest.mark.parametrize(("after", "message"), [("b", "wait for each other"), ("x", "after 'x'")])
def test_impossible_dependencies_are_refused(after, message):
    with pytest.raises(InputError, match=message):
        Workload(NODE, [job("a", 1, 0, 1, after=[after]), job("b", 1, 0, 1, after=["a"])])


def test_a_user_decides_between_the_events_and_the_cycle():
    simulation = Simulation(Workload(NODE, [job("a", 4, 0, 10), job("b", 4, 0, 10)]), "fcfs")

    assert simulation.advance()
    with simulation.session() as session, session.statement("b") as statement:
        assert statement.place()
        statement.commit()

    assert [record.started for record in simulation.run().jobs] == [10, 0]


def test_a_held_job_waits_for_its_release():
    simulation = Simulation(Workload(NODE, [job("a", 1, 0, 10), job("b", 1, 5, 10)]), hold=True)
    assert simulation.run().reasons == {"a": "it is held", "b": "it is held"}

    simulation.release("b")

    assert [record.started for record in simulation.run().jobs] == [None, 5]
    with pytest.raises(NotFoundError, match="no held job is named 'b'"):
        simulation.release("b")
