"""What a dump says beyond the model, and how the commands pass it on."""

import io
import json
import threading
from pathlib import Path

import pytest

from batchsched.cli import output


def write(path, *objects):
    path.write_text(json.dumps({"kind": "List", "items": objects}))
    return path


def pod(name, metadata=(), status=(), **spec):
    containers = [{"name": "main", "resources": {"limits": {"cpu": 1}}}]
    return {
        "kind": "Pod",
        "metadata": {"name": name, **dict(metadata)},
        "spec": {"schedulerName": "volcano", "containers": containers, **spec},
        "status": dict(status),
    }


def config_map(text):
    return {
        "kind": "ConfigMap",
        "metadata": {"name": "c"},
        "data": {"volcano-scheduler.conf": text},
    }


@pytest.mark.parametrize(
    ("change", "words", "failed"),
    [
        ("--drain gpu-c", "evicted,waiting,blocked", ["blocked"]),
        ("--drain gpu-a", "evicted,waiting,blocked", []),
        ("--config preemptive", "evicted,waiting", ["evicted", "waiting"]),
        ("--config preemptive", "blocked", []),
    ],
)
def test_diff_is_a_gate(run, change, words, failed):
    answer = run(f"diff cluster.yaml {change} --fail-on {words} -o json")

    assert (answer.status, answer.json["failed_on"]) == (bool(failed), failed)


def test_an_added_config_map_counts_and_a_charts_service_is_no_error(run, tmp_path):
    service = {"kind": "Service", "metadata": {"name": "s"}}
    chart = write(tmp_path / "c.json", service, config_map("actions: enqueue, allocate, preempt"))

    assert len(run("diff cluster.yaml -o json --add", chart).json["starts"]) == 3


@pytest.mark.parametrize(
    "added",
    [
        pod("x", schedulerName="other"),
        {"kind": "Workflow", "metadata": {"name": "x"}, "spec": {"container": {}}},
        {"kind": "DaemonSet", "metadata": {"name": "x"}, "spec": {"template": pod("x")}},
        {"kind": "Job", "metadata": {"name": "x"}, "spec": {"suspend": True, "template": pod("x")}},
    ],
)
def test_what_would_not_be_considered_is_an_error(run, tmp_path, added):
    status, out, err = run("diff cluster.yaml --add", write(tmp_path / "x.json", added))

    assert (status, out) == (2, "")
    assert "would not be considered" in err


def test_applying_a_workload_again_changes_nothing(run):
    assert (
        "no task fares differently" in run("diff cluster.yaml retrain.yaml --add retrain.yaml").out
    )


@pytest.mark.parametrize("kind", ["Pod", "Job", "Deployment"])
def test_only_a_workload_that_replaces_its_pods_may_ask_for_more(run, tmp_path, kind):
    def manifest(cpu):
        spec = pod("x", containers=[{"name": "main", "resources": {"limits": {"cpu": cpu}}}])
        workload = {"kind": kind, "metadata": {"name": "x"}, "spec": {"template": spec}}
        return write(tmp_path / f"{cpu}.json", spec if kind == "Pod" else workload)

    answer = run("diff -o json cluster.yaml", manifest(1), "--add", manifest(2)).json

    assert ["delete it first" in line for line in answer["blocked"]] == [True] * (
        kind != "Deployment"
    )


def test_the_clusters_own_verdict_stands_beside_ours(run, tmp_path):
    condition = {"type": "PodScheduled", "status": "False", "message": "volume zone\nconflict"}
    more = write(tmp_path / "p.json", pod("db", status={"conditions": [condition]}))

    answer = run("explain -o json cluster.yaml", more, "db").json

    assert answer["cluster_says"] == [
        {"objects": ["Pod default/db"], "message": "volume zone conflict"}
    ]
    assert "because of a volume" in answer["disagreement"]
    assert "default configuration" in answer["assumptions"][0]


def test_json_names_every_object_that_another_system_manages(run, tmp_path):
    pods = [pod(f"p{i}", {"annotations": {"gpu-fraction": "0.5"}}) for i in range(12)]

    answer = run("schedule cluster.yaml -o json", write(tmp_path / "p.json", *pods))

    (warning,) = answer.json["warnings"]
    assert (warning[:3], warning.count("Pod default/")) == ("KAI", 12)
    assert "and 2 more" in answer.err


def test_kueue_holds_a_suspended_job(run, tmp_path):
    metadata = {"name": "held", "labels": {"kueue.x-k8s.io/queue-name": "lq"}}
    job = {"kind": "Job", "metadata": metadata, "spec": {"suspend": True, "template": pod("x")}}

    assert (
        "Kueue holds it" in run("explain cluster.yaml", write(tmp_path / "j.json", job), "he").out
    )


def test_a_vendors_names_are_left_out_unless_decisions_are_asked_for(run, tmp_path):
    plugins = "[{name: gang, enableX: true}, {name: vendor}, {name: binpack, arguments: {x: 1}}]"
    text = f"actions: allocate, own\ntiers: [{{plugins: {plugins}}}]"
    config = write(tmp_path / "c.json", config_map(text))

    warnings = run("queues cluster.yaml -o json", config).json["warnings"]

    assert sum("left out of the answer" in warning for warning in warnings) == 4
    assert run("schedule cluster.yaml", config).status == 2


def test_names_that_volcano_lacks(run):
    warnings = run("check-config easy --for volcano -o json").json["warnings"]

    assert warnings == ["Volcano has no action 'easy'"]
    assert run("check-config preemptive --for volcano --strict").status == 0


def test_a_support_bundle_is_read_with_a_note(run, tmp_path):
    (tmp_path / "cluster.yaml").write_text(Path("cluster.yaml").read_text())
    (tmp_path / "version.json").write_text('{"major": "1"}')
    (tmp_path / "analysis.json").write_text('[{"name": "disk", "severity": "warn"}]')

    answer = run("nodes -o json", tmp_path).json

    assert answer["nodes"] == run("nodes -o json cluster.yaml").json["nodes"]
    assert "analysis.json, " in answer["warnings"][0]
    assert run("nodes", tmp_path / "version.json").status == 2


def test_a_dead_node_offers_no_gpus(run, tmp_path):
    status = {
        "allocatable": {"nvidia.com/gpu": 8},
        "conditions": [{"type": "Ready", "status": "Unknown"}],
    }
    metadata = {"name": "dead", "labels": {"nvidia.com/gpu.product": "H100"}}
    more = write(tmp_path / "n.json", {"kind": "Node", "metadata": metadata, "status": status})

    answer = run("nodes cluster.yaml -o json", more).json

    assert [(pool["model"], pool["free"], pool["usable"]) for pool in answer["gpus"]] == [
        ("H100", 8, 0),
        ("nvidia.com/gpu", 22, 10),
    ]


def test_a_run_time_counts_from_the_pods_start(run, tmp_path):
    scheduled = {
        "type": "PodScheduled",
        "status": "True",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }
    status = {"phase": "Running", "startTime": "2026-01-01T00:01:00Z", "conditions": [scheduled]}
    small = {"kind": "Node", "metadata": {"name": "n"}, "status": {"allocatable": {"cpu": 1}}}
    running = pod("old", status=status, nodeName="n", activeDeadlineSeconds=600)
    dump = write(tmp_path / "d.json", small, running, pod("new"))

    (start,) = run("forecast --now 2026-01-01T00:02:00Z -o json", dump).json["jobs"]

    assert start["starts_in"] == 540


def test_progress_becomes_a_bar(monkeypatch):
    drawn, terminal = threading.Event(), io.StringIO()
    terminal.flush = lambda: "1/4" in terminal.getvalue() and drawn.set()
    monkeypatch.setattr(output, "_shows_progress", lambda: True)
    monkeypatch.setattr(output, "_PATIENCE", 0)
    monkeypatch.setattr("sys.stderr", terminal)

    with output.progress("Running") as advance:
        advance(1, 4)
        assert drawn.wait(30)

    assert "Running... [####            ] 1/4" in terminal.getvalue()
