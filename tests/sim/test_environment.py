import functools
import runpy
from pathlib import Path

import pytest

from batchsched import InputError, NodeInfo, UsageError, sim

checker = pytest.importorskip("gymnasium.utils.env_checker")


def play(env, choose=lambda observation: 0):
    (observation, info), total, ended = env.reset(seed=0), 0, False
    while not ended:
        observation, reward, ended, _, info = env.step(choose(observation))
        total += reward
    return total, info["outcome"]


def line(*sizes):
    jobs = [
        sim.Submission(f"j{i}", {"cpu": n}, duration=100, estimate=100) for i, n in enumerate(sizes)
    ]
    return sim.Workload([NodeInfo("n", {"cpu": 4})], jobs)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "workload", [sim.synthetic(60, 2), functools.partial(sim.synthetic, 60, 2)]
)
def test_it_passes_gymnasiums_checks(workload):
    checker.check_env(sim.SchedulingEnv(workload, jobs=20), skip_render_check=True)


def test_action_0_is_first_come_first_served():
    workload = sim.synthetic(80, 2, load=2)
    jobs = [sim.Submission(j.name, j.requests, at=j.at, duration=j.duration) for j in workload.jobs]
    workload = sim.Workload(workload.objects, jobs)

    total, outcome = play(sim.SchedulingEnv(workload))

    assert outcome.jobs == sim.simulate(workload, "fcfs").jobs
    assert -total == pytest.approx(outcome.metrics.mean_bounded_slowdown)


def test_the_agent_sees_the_line_and_picks_from_it():
    env = sim.SchedulingEnv(line(4, 3, 1), window=4)
    env.reset()

    observation, _, _, _, info = env.step(1)

    assert info["action_mask"].tolist() == [True, True, False, False]
    assert observation["jobs"][:, [0, 3, 4]].tolist() == [[1, 1, 0], [1, 0.25, 1], [0] * 3, [0] * 3]
    assert observation["cluster"][0] == 0.25


def test_a_job_that_can_never_start_does_not_end_the_episode():
    _, outcome = play(sim.SchedulingEnv(line(9, 4, 4)), lambda observation: 31)

    assert [job.started for job in outcome.jobs] == [None, 0, 100]


def test_misuse_is_named():
    env = sim.SchedulingEnv(line(1))
    with pytest.raises(UsageError, match="reset"):
        env.step(0)
    env.reset()
    with pytest.raises(InputError, match="action: expected a whole number from 0 to 31"):
        env.step(32)


def test_the_example_learns_to_beat_fcfs_on_another_workload():
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "learn_an_order.py")

    weights = example["train"](generations=2, population=8, jobs=48)
    learnt, fcfs = example["compare"](weights, sim.synthetic(200, 3, load=1.3, seed=99))

    assert learnt < 0.8 * fcfs
