"""The local runner, with real processes. A worker that must not end by itself waits for good."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from batchsched import JobInfo, check_invariants
from examples import local_runner
from examples.local_runner import Runner

FOREVER = "import threading; threading.Event().wait()"
UNTIL_EVICTED = f"import os\nif os.environ['ATTEMPT'] == '0':\n    {FOREVER}"


def python(code="", *arguments):
    return [sys.executable, "-S", "-c", code, *map(str, arguments)]


@pytest.fixture
def runner():
    with Runner({"left": 4, "right": 4}, {"research": 1, "production": 1}, grace=0.1) as runner:
        yield runner
        check_invariants(runner.cluster)


def story(capsys):
    """What the runner printed, without the machines."""
    return [line.split(" on ")[0] for line in capsys.readouterr().out.splitlines()]


def test_each_worker_of_a_gang_gets_gpus_of_its_own(runner, tmp_path):
    code = (
        "import os, sys; told = os.environ; os.chdir(sys.argv[1])\n"
        "for gpu in told['CUDA_VISIBLE_DEVICES'].split(','):\n"
        "    os.mkdir(told['MACHINE'] + gpu)\n"
        "os.mkdir(told['RANK'] + ' of ' + told['WORLD_SIZE'])"
    )
    runner.submit(JobInfo("train", queue="research", min_available=4), python(code, tmp_path), 2)

    runner.run()

    assert runner.outcomes == {"train": "succeeded"}
    kinds = ("left{}", "right{}", "{} of 4")
    assert set(os.listdir(tmp_path)) == {kind.format(i) for kind in kinds for i in range(4)}
    assert not runner.cluster.tasks


def test_an_urgent_job_evicts_a_whole_gang_which_then_runs_again(runner, capsys):
    runner.submit(JobInfo("low", queue="research", min_available=2), python(UNTIL_EVICTED), 4)
    runner.schedule()
    runner.submit(JobInfo("urgent", queue="research", priority=9), python(), 1)

    runner.run()

    # The victims come back in the order in which they happened to exit.
    assert [re.sub(r"-\d", "", line) for line in story(capsys)] == [
        *("start low", "start low", "evict low for urgent", "evict low for urgent"),
        *("start urgent", "urgent succeeded", "start low", "start low", "low succeeded"),
    ]


def test_a_queue_takes_back_its_share_and_no_more(runner, capsys):
    for name in ("a", "b"):
        runner.submit(JobInfo(name, queue="research"), python(FOREVER), 4)
    runner.schedule()
    for name in ("c", "d"):
        runner.submit(JobInfo(name, queue="production"), python(FOREVER), 4)

    runner.schedule()
    runner.schedule()

    assert [line.split()[-1] for line in story(capsys) if line.startswith("evict")] == ["c"]


def test_a_victim_that_ignores_the_request_is_killed(runner, tmp_path):
    os.mkfifo(ready := tmp_path / "ready")
    deaf = "import signal, sys; signal.signal(signal.SIGTERM, signal.SIG_IGN)"
    code = UNTIL_EVICTED.replace(FOREVER, f"{deaf}; open(sys.argv[1], 'w').close(); {FOREVER}")
    runner.submit(JobInfo("deaf", queue="research"), python(code, ready), 4)
    runner.schedule()
    ready.read_text()
    runner.submit(JobInfo("urgent", queue="research", min_available=2, priority=9), python(), 4)

    runner.run()

    assert runner.outcomes == {"urgent": "succeeded", "deaf": "succeeded"}


def test_one_failed_worker_ends_its_gang(runner):
    code = f"import os, sys\nif os.environ['RANK'] == '1':\n    sys.exit(3)\n{FOREVER}"
    runner.submit(JobInfo("train", queue="research", min_available=2), python(code), 4)
    runner.submit(JobInfo("waiting", queue="research"), python(), 4)

    runner.run()

    assert runner.outcomes == {"train": "failed: train-1 exited with 3", "waiting": "succeeded"}


def test_a_missing_program_fails_its_job(runner, tmp_path):
    runner.submit(JobInfo("typo", queue="research", min_available=2), [tmp_path / "absent"], 1)

    runner.run()

    assert re.fullmatch("failed: typo-[01] exited with 127", runner.outcomes["typo"])
    assert not runner.cluster.jobs


def test_a_job_that_can_never_start_is_explained(runner, capsys):
    runner.submit(JobInfo("lost", queue="nowhere"), python(), 1)

    runner.run()

    assert runner.outcomes == {}
    assert "'nowhere' does not exist" in capsys.readouterr().out
    with pytest.raises(ValueError, match="has not ended"):
        runner.submit(JobInfo("lost"), python(), 1)


DOOMED = """
import os, pathlib, signal, sys
from batchsched import JobInfo
from examples.local_runner import Runner

folder, survives, *work = sys.argv[1:]

class Doomed(Runner):
    left = int(survives)

    def _carry_out(self, decision):
        self.left -= 1
        if self.left < 0:
            os.kill(os.getpid(), signal.SIGKILL)
        super()._carry_out(decision)

runner = Doomed({"left": 4, "right": 4}, {"default": 1}, 1, pathlib.Path(folder))
runner.submit(JobInfo("low", min_available=2), [*work, "low"], 4)
runner.schedule()
while len(list(pathlib.Path(folder).glob("low*"))) < 2:
    os.sched_yield()
runner.submit(JobInfo("urgent", min_available=2, priority=9), [*work, "urgent"], 4)
runner.run()
"""
SIGNS_IN = f"""
import os, sys
os.chdir(sys.argv[1])
os.mkdir('-'.join([sys.argv[2], os.environ['RANK'], os.environ['ATTEMPT']]))  # fails if run twice
if (sys.argv[2], os.environ['ATTEMPT']) == ('low', '0'):
    {FOREVER}
"""


@pytest.mark.parametrize("survives", [1, 3, 5, 6])
def test_after_kill_9_each_attempt_still_runs_once(tmp_path, survives):
    """It dies amid the first gang's binds, amid its evictions, and amid the binds that follow."""
    doomed = [sys.executable, "-c", DOOMED, tmp_path, str(survives), *python(SIGNS_IN, tmp_path)]
    root = Path(local_runner.__file__).parents[1]
    assert subprocess.run(doomed, cwd=root, timeout=120).returncode == -signal.SIGKILL

    with Runner({"left": 4, "right": 4}, {"default": 1}, 1, tmp_path) as runner:
        assert not runner.cluster.unanswered()
        if "urgent" not in {*runner.cluster.jobs, *runner.outcomes}:
            while len(list(tmp_path.glob("low*"))) < 2:
                os.sched_yield()
            urgent = JobInfo("urgent", min_available=2, priority=9)
            runner.submit(urgent, python(SIGNS_IN, tmp_path, "urgent"), 4)
        runner.run()

    assert runner.outcomes == {"urgent": "succeeded", "low": "succeeded"}
    attempts = {"low-0-0", "low-1-0", "urgent-0-0", "urgent-1-0", "low-0-1", "low-1-1"}
    assert {path.name for path in tmp_path.iterdir() if path.is_dir()} == attempts


def test_the_demonstration_reclaims_preempts_and_finishes_everything():
    command = [sys.executable, local_runner.__file__]
    lines = subprocess.check_output(command, text=True, timeout=120).splitlines()

    assert {it.split()[-1] for it in lines if it.startswith("evict")} == {"serve", "deadline"}
    succeeded = {it.split()[0] for it in lines if it.endswith("succeeded")}
    assert succeeded == {"sweep-a", "sweep-b", "serve", "deadline"}
