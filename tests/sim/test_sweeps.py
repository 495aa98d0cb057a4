import functools
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from batchsched import Config
from batchsched.sim import Conditions, simulate, sweep, synthetic

WORKLOAD = functools.partial(synthetic, 40, 2, load=1.5)
CONDITIONS = Conditions(node_mtbf=50_000, refusal_rate=0.05)
POLICIES, SEEDS = ["preemptive", "easy"], [1, 2]


@pytest.fixture(scope="module")
def serial():
    return [
        (policy, seed, simulate(WORKLOAD(seed=seed), policy, seed=seed, conditions=CONDITIONS))
        for policy in POLICIES
        for seed in SEEDS
    ]


def swept(executor=None):
    trials = sweep(WORKLOAD, POLICIES, SEEDS, conditions=CONDITIONS, executor=executor)
    return [(trial.policy, trial.seed, trial.outcome or trial.error) for trial in trials]


def test_processes_give_the_serial_results(serial):
    assert swept() == serial
    assert len({outcome.metrics for _, _, outcome in serial}) == 4


def test_a_dask_cluster_gives_the_serial_results(serial):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None}
    web = {"scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False}}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local, **web) as cluster,
        distributed.Client(cluster) as client,
    ):
        assert swept(client.get_executor()) == serial


def test_a_failed_run_loses_no_other():
    seen = []
    with ThreadPoolExecutor(1) as executor:
        bad, good = sweep(WORKLOAD(), ["esay", "easy"], executor=executor, on_trial=seen.append)

    assert bad.outcome is None
    assert "did you mean 'easy'" in bad.error
    assert (good.error, good.outcome.metrics.finished) == (None, 40)
    assert len(seen) == 2


def dying_on_seed_one(seed):
    if seed == 1:
        os._exit(1)
    return WORKLOAD(seed=seed)


def test_a_process_that_dies_loses_no_other_run():
    trials = sweep(dying_on_seed_one, seeds=range(4))

    assert [trial.outcome is not None for trial in trials] == [True, False, True, True]
    assert "BrokenProcessPool" in trials[1].error


def test_a_list_of_configs_writes_each_runs_jobs(tmp_path):
    policies = [Config(), "sjf+easy", Config.preset("fcfs")]

    with ThreadPoolExecutor(1) as pool:
        trials = sweep(synthetic(5, 1), policies, [3], executor=pool, csv=tmp_path / "jobs.csv")

    assert [trial.policy for trial in trials] == ["config-0", "sjf+easy", "config-2"]
    rows = {path.name: len(path.read_text().splitlines()) for path in tmp_path.iterdir()}
    assert rows == {f"jobs-{trial.policy}-3.csv": 6 for trial in trials}
