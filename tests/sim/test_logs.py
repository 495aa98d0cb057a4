"""Slurm's, Batsim's and deep-learning logs, and what all traces have in common."""

import json

import pytest

from batchsched import InputError, Resource
from batchsched.sim import fill, read_workload, simulate

GPU = "nvidia.com/gpu"
NODES = "node,cpu,memory,gpus,count\nn,64,512Gi,8,4\n"
SACCT = """\
JobID|User|Account|Submit|Start|Elapsed|Timelimit|NNodes|NCPUS|ReqMem|AllocTRES|State
7|ann|ml|2026-03-02T09:00:00|2026-03-02T09:00:05|1-02:00:00|2-00:00:00|2|32|64G|\
billing=32,cpu=32,gres/gpu:a100=16,gres/gpu=16,mem=62.50G,node=2|COMPLETED
7.0||ml|2026-03-02T09:00:05|2026-03-02T09:00:05|02:00:00||1|16||cpu=16,node=1|COMPLETED
8_1|bo|bio|2026-03-02T09:10:00|2026-03-02T11:00:06|05:30|UNLIMITED|1|4|500Mc|\
cpu=4,gres/gpumem=40G,gres/gpu:t4=1,node=1|FAILED
8_[2-9]|bo|bio|2026-03-02T09:10:00|Unknown|00:00:00|30:00|1|4|500Mc||PENDING
"""
BATSIM = {
    "nb_res": 4,
    "jobs": [
        {"id": "a", "subtime": 1.5, "walltime": 25, "res": 4, "profile": "thrice"},
        {"id": 2, "subtime": 3, "walltime": -1, "res": 1, "profile": "ten"},
    ],
    "profiles": {
        "ten": {"type": "DelayProfile", "delay": 10},
        "thrice": {"type": "composed", "repeat": 3, "seq": ["ten"]},
    },
}


@pytest.fixture
def load(tmp_path):
    def load(trace, nodes=NODES, **options):
        (tmp_path / "trace").write_text(trace, encoding="utf-8")
        (tmp_path / "nodes").write_text(nodes or "", encoding="utf-8")
        return read_workload(tmp_path / "trace", nodes and tmp_path / "nodes", **options)

    return load


def swf(*rows):
    template = "{} 0 -1 100 {} -1 -1 -1 {} -1 1 7 1 -1 0 -1 {} 30\n"
    return "".join(template.format(*row) for row in rows)


def padded(text, width):
    rows = [line.split("|") for line in text.splitlines()]
    rows.insert(1, ["-" * width] * len(rows[0]))
    cut = [[c if len(c) <= width else c[: width - 1] + "+" for c in row] for row in rows]
    return "\n".join("".join(f"{cell:>{width}} " for cell in row) for row in cut)


@pytest.mark.parametrize("saved", [SACCT, SACCT.replace("\n", "|\n"), padded(SACCT, 80)])
def test_sacct(load, saved):
    workload = load(saved)

    wide, small = workload.jobs
    assert (wide.tasks, wide.requests) == (2, Resource({"cpu": 16, "memory": "32000Mi", GPU: 8}))
    assert (wide.duration, wide.estimate, wide.queue, wide.user) == (93600, 172800, "ml", "ann")
    assert (small.name, small.at, small.duration, small.estimate) == ("8_1", 600, 330, None)
    assert small.requests == Resource({"cpu": 4, "memory": "2000Mi", GPU: 1})
    assert workload.dropped == {"a step of a job": 1, "a job that never started": 1}


def test_a_value_that_sacct_cut_short_is_refused(load):
    with pytest.raises(InputError, match=r"line 3: AllocTRES: .*--parsable2"):
        load(padded(SACCT, 20))


@pytest.mark.parametrize(
    ("row", "message"),
    [("7.0|0|00:10|1", "JobID: is a step of the job 7"), ("7|46083.375|00:10|1", "submit: .*day")],
)
def test_sacct_output_that_a_spreadsheet_spoilt_is_refused(load, row, message):
    with pytest.raises(InputError, match=f"line 2: {message}"):
        load(f"JobID|Submit|Elapsed|NCPUS\n{row}\n")


def test_batsim(load):
    workload = load(json.dumps(BATSIM), None)

    assert [(j.name, j.at, j.duration, j.estimate, j.requests["cpu"]) for j in workload.jobs] == [
        ("a", 1.5, 25, 25, 4),
        ("2", 3, 10, None, 1),
    ]
    assert workload.objects[0].allocatable["cpu"] == 4


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("DelayProfile", "parallel", "profile 'ten': type: .*use delay profiles"),
        ('["ten"]', '["thrice"]', "profile 'thrice': contains itself"),
        ('"res": 1', '"res": 0', "job '2': res: must be at least 1"),
        ('"subtime": 3', '"subtime": "x"', "job '2': subtime: expected"),
        ('"id": 2', '"id": "a"', ".*2 jobs are named 'a'"),
    ],
)
def test_a_bad_batsim_workload_names_the_place(load, old, new, message):
    with pytest.raises(InputError, match=f"trace: {message}"):
        load(json.dumps(BATSIM).replace(old, new), None)


@pytest.mark.parametrize(("gpus", "tasks"), [(1, 1), (8, 1), (12, 2), (32, 4), (9, 3)])
def test_num_gpu_is_split_into_tasks_that_fit_the_nodes(load, gpus, tasks):
    [job] = load(f"job_id,submit_time,duration,num_gpu,cpu\na,0,1,{gpus},12\n").jobs

    assert (job.tasks, job.requests) == (tasks, Resource({"cpu": 12 // tasks, GPU: gpus // tasks}))


@pytest.mark.parametrize(("column", "queue"), [("vc", "team"), ("type", "default")])
def test_a_logs_time_in_the_queue_is_not_taken_for_its_queue(load, column, queue):
    header = f"job_id,user,{column},gpu_num,cpu_num,node_num,submit_time,start_time,end_time,queue"
    row = "1,u,team,4,16,2,2020-06-09 18:41:00,2020-06-09 18:42:00,2020-06-09 18:45:00,60"

    [job] = load(f"{header}\n{row}\n").jobs

    assert (job.queue, job.user, job.duration, job.tasks) == (queue, "u", 180, 2)
    assert job.requests == Resource({"cpu": 8, GPU: 2})


def test_swf_keeps_users_and_preceding_jobs(load):
    workload = load(swf((1, 1, 200, -1), (2, 1, 200, 1), (4, 1, 200, 3)), None)

    assert [job.after for job in workload.jobs] == [(), ("1",), ()]
    assert [(job.user, job.submitted) for job in simulate(workload).jobs][-1] == ("7", 130)
    assert any("follow one that is not replayed" in note for note in workload.notes)


@pytest.mark.parametrize(
    ("first", "choice", "estimates"),
    [
        (-1, None, [100, 100]),
        (-1, "keep", [None, None]),
        (200, None, [200]),
        (200, "drop", [200]),
        (200, "runtime", [200, 100]),
        (200, "keep", [200, None]),
    ],
)
def test_missing_estimates(load, first, choice, estimates):
    workload = load(swf((1, 1, first, -1), (2, 1, -1, -1)), missing_estimates=choice)

    assert [job.estimate for job in workload.jobs] == estimates
    assert any("given their run time" in note for note in workload.notes) == (100 in estimates)


def test_a_very_wide_job_has_a_task_for_each_node(load):
    [job] = load(swf((1, 76_999, 200, -1)), "node,cpu,count\nn,16,5000\n").jobs

    assert (job.tasks, job.requests) == (4813, Resource(cpu=16))


@pytest.mark.parametrize(
    "table", ["job,gpus\na,4\n", "name,cpu_milli,memory_mib,num_gpu\na,1000,1,4\n"]
)
def test_a_fill_needs_no_times(load, table):
    workload = load(table)

    assert simulate(fill(workload, 1.3)).metrics.gpu_allocation == 1
    assert "suits only a fill" in workload.notes[0]


@pytest.mark.parametrize(
    "dates",
    [
        ("12/03/2026 23:50", "13/03/2026 00:10"),
        ("3/12/26 11:50 PM", "3/13/26 12:10 AM"),
        ("12.03.2026 23:50:00", "13.03.26 0:10"),
        ('"Mar 12, 2026 23:50"', "13-Mar-26 00:10"),
        ("12 March 2026 23:50", "2026/3/13 0:10"),
    ],
)
def test_dates_as_spreadsheets_save_them(load, dates):
    workload = load("job,submit,duration,cpu\na,{},1,1\nb,{},1,1\n".format(*dates))

    assert [job.at for job in workload.jobs] == [0, 1200]


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        (("11/03/2026", "12/03/2026"), "line 2: submit: .*which part is the day"),
        (("13/03/2026", "03/14/2026"), "line 3: submit: .*another order"),
        (("13/03/2026", "31/02/2026"), "line 3: submit: write '31/02/2026' as"),
        (("13/03/2026", "14/03/2026 25:00"), "line 3: submit: write"),
    ],
)
def test_dates_are_not_guessed(load, dates, message):
    with pytest.raises(InputError, match=message):
        load("job,submit,duration,cpu\na,{},1,1\nb,{},1,1\n".format(*dates))
