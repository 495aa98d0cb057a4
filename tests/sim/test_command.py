import json
import sys

import pytest

from batchsched.cli import main

SMALL = ["--synthetic", "30", "2"]


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [(1, 0, 100, 3), (2, 10, 50, 2), (3, 10, 0, 1)]
    lines = [f"{n} {at} 0 {run} {cpu} -1 -1 {cpu} 200{' -1' * 9}\n" for n, at, run, cpu in rows]
    (tmp_path / "log.swf").write_text("; MaxProcs: 4\n" + "".join(lines))

    def command(*arguments):
        status = main(["simulate", *arguments])
        return status, *capsys.readouterr()

    return command


def test_one_run_as_json(command, tmp_path):
    status, out, err = command("log.swf", "--policy", "fcfs", "-o", "json", "--csv", "jobs.csv")

    answer = json.loads(out)
    assert (status, answer["jobs"], answer["mean_wait"], answer["gpu_allocation"]) == (0, 2, 45, 0)
    assert answer["mean_bounded_slowdown"] == pytest.approx((1 + 140 / 50) / 2)
    assert answer["utilisation"] == pytest.approx(400 / 600)
    assert answer["queues"]["default"]["jobs"] == 2
    assert answer["dropped"] == {"run time is not positive": 1}
    assert "run time is not positive: 1" in err
    assert len((tmp_path / "jobs.csv").read_text().splitlines()) == 3


def test_with_no_file_it_runs_the_synthetic_cluster(command):
    status, out, _ = command(*SMALL)

    assert status == 0
    assert all(word in out for word in ("synthetic", "research", "Utilisation of GPUs"))


def test_several_policies_and_seeds_are_compared(command, tmp_path):
    pytest.importorskip("matplotlib")

    status, out, _ = command(*SMALL, "--policy", "default,fcfs", "--seed", "1-2", "--report", "r")

    assert status == 0
    assert out.splitlines()[2].split() == ["default", "fcfs"]
    assert "over 2 seeds" in out
    assert (tmp_path / "r").read_text(encoding="utf-8").count("<svg") == 2 + 2


def test_a_configuration_file_is_a_policy(command, tmp_path):
    (tmp_path / "idle.json").write_text('{"actions": "enqueue"}')

    _, out, _ = command("log.swf", "--config", "idle.json", "--policy", "default", "-o", "json")

    runs = json.loads(out)["runs"]
    assert [(run["policy"], run["started"]) for run in runs] == [("default", 2), ("idle.json", 0)]


def test_a_terminal_gets_a_progress_bar(command, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")

    assert "%" in command(*SMALL)[2]


def test_names_cannot_steer_the_terminal(command, tmp_path):
    (tmp_path / "jobs").write_text("job,submit,duration,cpu,queue\n\x1b[2J,0,1,9,\x1b[31m\n")
    (tmp_path / "nodes").write_text("node,cpu\nn,1\n")

    _, out, _ = command("jobs", "--nodes", "nodes")

    assert "\\x1b[2J still waits" in out
    assert "\x1b" not in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.swf"], "absent.swf: No such file"),
        (["log.swf", "--policy", "fdg"], "did you mean 'fgd'"),
        (["log.swf", "--seed", "5-1"], "--seed: expected a number or a range"),
        (["log.swf", "--fill", "1.3"], "needs nodes with GPUs"),
        (["log.swf", "--refusal-rate", "1"], "must be below 1"),
        (["log.swf", "--csv", "log.swf"], "would be overwritten"),
        (["log.swf", "--csv", "no/such/folder.csv"], "cannot be written"),
        (["log.swf", "--policy", "sjf+eazy"], "+ joins one of sjf"),
        (["log.swf", "--speed-on", "T4"], "such as T4=0.4"),
        (["log.swf", "--first", "99"], "from position 99"),
        (["log.swf", "--round", "0"], "round: must be above 0"),
        (["--nodes", "log.swf"], "needs a TRACE"),
        (["--synthetic", "0", "1"], "jobs: must be above 0"),
    ],
)
def test_bad_input_exits_with_its_cause(command, arguments, message):
    status, out, err = command(*arguments)

    assert (status, out) == (2, "")
    assert message in err
