"""The commands, on the cluster of the operator's guide."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
PAGE = "".join((DOCS / name).read_text("utf-8") for name in ("operators.md", "planning.md"))
EXAMPLES = dict(re.findall(r"```console\n\$ batchsched ([^\n]*)\n(.*?)```", PAGE, re.DOTALL))
GPU = "nvidia.com/gpu"


@pytest.mark.parametrize("line", EXAMPLES)
def test_the_guide_shows_real_output(run, line):
    assert run(line).out == EXAMPLES[line]


def test_the_demo_fits_one_screen(run):
    status, out, _ = run("demo")

    assert status == 0
    assert "evicted sweep-0, sweep-1, sweep-2, sweep-3" in out
    assert "would start sweep-0" in out
    assert len(out.splitlines()) <= 24
    assert max(map(len, out.splitlines())) <= 80


def test_schedule_keeps_its_contract(run):
    answer = run("schedule cluster.yaml --config preemptive --timings -o json").json

    assert [it["task"] for it in answer["binds"]] == ["lab/probe-worker-0"]
    assert len(answer["pipelined"]) == 3
    assert {(it["task"], it["node"], it["for"]) for it in answer["evictions"]} == {
        ("lab/sweep-0", "gpu-a", "lab/pretrain"),
        ("lab/sweep-1", "gpu-b", "lab/pretrain"),
    }
    assert answer["pending"] == []
    assert {"job": "lab/pretrain", "phase": "Inqueue"} in answer["jobs"]
    assert [it["job"] for it in answer["differences"]] == ["lab/pretrain"]
    assert answer["seconds"].keys() == {"load", "cycle", "reasons"}


def test_settling_covers_all_cycles(run):
    answer = run("schedule cluster.yaml --config preemptive --settle -o json").json

    assert (len(answer["binds"]), len(answer["evictions"]), answer["pipelined"]) == (4, 2, [])
    assert (answer["cycles"], answer["settled"]) == (3, True)


def test_a_cluster_that_does_not_settle_says_so(run):
    status, out, err = run("schedule cluster.yaml --config preemptive --settle --max-cycles 1")

    assert status == 1
    assert "2 evicted" in out
    assert "not settled" in err


def test_explain_in_json(run):
    answer = run("explain cluster.yaml -o json pretr").json

    assert (answer["name"], answer["gate"]) == ("lab/pretrain", "gang")
    assert {"node": "gpu-b", "lacks": {GPU: 2}, "filters": []} in answer["misses"]
    assert answer["fixes"][0]["change"] == "uncordon gpu-d"


def test_queues_and_nodes_in_json(run):
    queues = {it["name"]: it for it in run("queues cluster.yaml -o json").json["queues"]}
    nodes = {it["name"]: it for it in run("nodes cluster.yaml -o json").json["nodes"]}

    assert (queues["research"]["waiting"][GPU], queues["research"]["limit"]) == (13, {GPU: 28})
    assert nodes["gpu-c"]["stranded"] == {"cpu": 2, GPU: 4}


def test_an_added_job_gets_the_priority_of_a_class_in_the_dump(run, tmp_path):
    text = Path("retrain.yaml").read_text().replace("product", "research")
    (tmp_path / "big.yaml").write_text(text.replace(f"{GPU}: 4", f"{GPU}: 8"))
    line = "diff cluster.yaml --base-config preemptive --set job/pretrain.queue=none -o json --add"

    status, _, err = answer = run(line, tmp_path / "big.yaml")

    assert status == 0
    assert err.splitlines() == [
        "warning: job/pretrain.queue=none: no queue is named 'none'; "
        "choose from default, product, research"
    ]
    assert [it["task"] for it in answer.json["starts"]] == ["shop/retrain-worker-0"]


def test_two_settings_of_one_object_both_hold(run):
    settings = "--set node/gpu-d.unschedulable=false --set node/gpu-d.labels.zone=a"

    assert len(run(f"diff cluster.yaml {settings} -o json").json["starts"]) == 3


def test_check_config_exits_by_what_it_finds(run, tmp_path):
    (tmp_path / "conf").write_text('{"actions": "allocate"}')

    assert run("check-config default").status == 0
    assert run("check-config", tmp_path / "conf").status == 0
    assert run("check-config --strict", tmp_path / "conf").status == 1
    assert (answer := run("check-config typos.conf -o json")).status == 2
    assert len(answer.json["errors"]) == 3


def test_what_is_passed_over_is_reported(run, tmp_path):
    """Guarantee 10."""
    (tmp_path / "more.yaml").write_text(
        Path("retrain.yaml").read_text().replace("high", "unheard-of")
        + "---\n{apiVersion: v1, kind: Service, metadata: {name: web}}\n"
    )

    answer = run("schedule -o json cluster.yaml", tmp_path / "more.yaml")

    assert "unheard-of" in answer.err
    assert "skipped 1 Service" in answer.err
    assert (answer.json["skipped"], len(answer.json["warnings"])) == ({"Service": 1}, 1)


def test_another_schedulers_pods_are_left_alone(run):
    answer = run("schedule cluster.yaml --scheduler-name other -o json")

    assert answer.json["binds"] == answer.json["pending"] == []
    assert "--scheduler-name" in answer.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "usage: batchsched"),
        ("shedule", "did you mean 'schedule'"),
        ("schedule", "give a FILE"),
        ("schedule absent.json", "absent.json"),
        ("schedule typos.conf", "typos.conf"),
        ("schedule cluster.yaml --now yesterday", "--now: 'yesterday' is not a time"),
        ("schedule cluster.yaml --config preemtive", "did you mean 'preemptive'"),
        ("schedule cluster.yaml --config typos.conf", "typos.conf: unknown action 'preemt'"),
        ("schedule cluster.yaml --settle --max-cycles 0", "must be at least 1"),
        ("explain cluster.yaml pr", "could be lab/pretrain, lab/probe"),
        ("explain cluster.yaml pertrain", "did you mean 'pretrain'"),
        ("explain pretrain cluster.yaml", "the name comes last"),
        ("diff cluster.yaml", "say what to change"),
        ("diff cluster.yaml --drain gpu-x", "no node is named 'gpu-x'"),
        ("diff cluster.yaml --set weight=4", "expected KIND/NAME.FIELD=VALUE"),
        ("diff cluster.yaml --drain pool=x", "no node matches the selector 'pool=x'"),
        ("diff cluster.yaml --drain a=(", "expected a label selector"),
        ("diff cluster.yaml --drain gpu-a --fail-on wating", "did you mean 'waiting'"),
        ("capacity cluster.yaml --like node-types.yaml", "node-types.yaml: holds no pod"),
        ("scale cluster.yaml --node-types retrain.yaml", "retrain.yaml: holds no Node"),
        ("forecast cluster.yaml --duration -1", "seconds above 0"),
        ("nodes cluster.yaml --context x", "not both"),
        ("check-config cluster.yaml", "no ConfigMap"),
    ],
)
def test_bad_input_exits_with_2_and_its_cause(run, line, message):
    status, out, err = run(line)

    assert (status, out) == (2, "")
    assert message in err


def test_an_error_names_the_file_object_and_field(run, tmp_path):
    (tmp_path / "bad.yaml").write_text(Path("retrain.yaml").read_text().replace("16", "16GB"))

    status, _, err = run("nodes", tmp_path / "bad.yaml")

    assert status == 2
    assert re.search(r"bad.yaml: .*shop/retrain: .*limits.cpu: '16GB'", err)


def test_a_bad_config_map_is_named_and_can_be_overridden(run, tmp_path):
    (tmp_path / "map.yaml").write_text(
        "{kind: ConfigMap, metadata: {name: conf}, data: {volcano-scheduler.conf: 'actions: x'}}"
    )

    assert "map.yaml: ConfigMap default/conf: unknown action" in run("queues", tmp_path).err
    assert run("queues cluster.yaml --config default", tmp_path).status == 0


@pytest.mark.parametrize(
    ("setting", "warning"),
    [
        ("queue/research.capability.gpu=1", "no node has 'gpu', and no task asks for it"),
        ("node/gpu-a.allocatable.nvidia.com/gpus=16", f"did you mean '{GPU}'?"),
        ("job/pretrain.queue=prodcut", "no queue is named 'prodcut'; did you mean 'product'?"),
        ("queue/research.parent=prodcut", "no queue is named 'prodcut'"),
        (f"queue/research.capability.{GPU}=1", None),
        ("queue/research.capability.pods=1", None),
        ("job/pretrain.queue=product", None),
        ("queue/research.parent=", None),
        ("node/gpu-a.labels.queue=new", None),
    ],
)
def test_a_setting_warns_of_a_name_that_the_cluster_does_not_know(run, setting, warning):
    status, _, err = run("diff cluster.yaml --set", setting)

    assert status == 0
    assert warning in err if warning else "warning" not in err
