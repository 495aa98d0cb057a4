"""Dumps from a real API server, where the folder of shared samples is at hand."""

from pathlib import Path

import pytest

from batchsched import Cluster, Scheduler, formats, inspect

SAMPLES = Path(__file__).parents[3] / "shared" / "samples"

pytestmark = pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs ../shared/samples")


@pytest.mark.parametrize("name", ["cluster.json", "cluster-managed-fields.yaml"])
def test_one_gang_starts_and_one_waits(run, name):
    answer = run("schedule --settle -o json", SAMPLES / name).json

    assert sorted(it["node"] for it in answer["binds"]) == ["cpu-1", "gpu-2", "gpu-3"]
    assert all("segmenter" in it["task"] for it in answer["binds"])
    assert answer["pipelined"] == answer["evictions"] == []
    assert ["nvidia.com/gpu" in it["reason"] for it in answer["pending"]] == [True] * 3


def test_pods_without_their_groups_wait(run):
    answer = run("schedule -o json", SAMPLES / "api-nodes.json", SAMPLES / "api-pods.json").json

    assert answer["binds"] == []
    assert ["does not exist" in it["reason"] for it in answer["pending"]] == [True] * 6


def test_the_waiting_gang_is_told_its_story_and_each_fix_works():
    scheduler = Scheduler(Cluster(formats.read(SAMPLES / "cluster.yaml").objects))

    finding = inspect.explain(scheduler, "asr-train")

    assert "needs 3 tasks, and finds room for 2" in finding.explanation.reason
    assert "gpu-4: cordoned" in str(finding)
    assert str(finding.fixes[0].change) == "uncordon gpu-4"
    for fix in finding.fixes:
        binds = inspect.settle(fix.change.fork(scheduler)).binds
        assert sum("asr-train" in bind.task for bind in binds) >= 2, fix
