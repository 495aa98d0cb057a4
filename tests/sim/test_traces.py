import gzip
import json
import random

import pytest

from batchsched.errors import BatchschedError, InputError
from batchsched.formats.traces import read_workload
from batchsched.model import CardRequest, Resource

GPU = "nvidia.com/gpu"
JOBS = """\
job,submit,duration,tasks,cpu,memory,gpus,queue,priority,estimate
train,0,3600,2,4,16Gi,2,research,10,7200
web,12.5,60,,0.5,,,,,
"""
NODES = "node,cpu,memory,gpus,gpu_model,count\nbig,32,256Gi,4,A100,2\nsmall,8,32Gi,,,\n"
OPENB_HEADER = (
    "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time,"
    "scheduled_time\n"
)
OPENB_NODES = "sn,cpu_milli,memory_mib,gpu,model\nn0,64000,1024,2,T4\nn1,32000,1024,0,\n"


def swf_row(number, submit=0, run=100, allocated=4, requested=4, estimate=200, status=1):
    fields = [number, submit, 0, run, allocated, -1, -1, requested, estimate, -1, status]
    return " ".join(map(str, fields + [-1] * 7)) + "\n"


@pytest.fixture
def load(tmp_path):
    def load(trace, nodes=NODES):
        paths = []
        for name, content in (("trace", trace), ("nodes", nodes)):
            if content is not None:
                paths.append(tmp_path / name)
                paths[-1].write_bytes(content.encode() if isinstance(content, str) else content)
        return read_workload(*paths)

    return load


def test_our_own_table(load):
    workload = load(JOBS)

    train, web = workload.jobs
    assert train.requests == Resource({"cpu": 4, "memory": "16Gi", GPU: 2})
    assert (train.tasks, train.queue, train.priority, train.estimate) == (2, "research", 10, 7200)
    assert (web.at, web.duration, web.tasks, web.queue) == (12.5, 60, 1, "default")
    assert [(node.name, node.allocatable[GPU]) for node in workload.objects] == [
        ("big-0", 4),
        ("big-1", 4),
        ("small", 0),
    ]


@pytest.mark.parametrize(
    "saved",
    [
        JOBS.replace(",", ";").replace(".", ","),
        JOBS.replace(",", "\t"),
        JOBS.replace("\n", "\r\n").encode("utf-16"),
        JOBS.replace("\n", "\r"),
        JOBS.encode("utf-8-sig"),
        gzip.compress(JOBS.encode()),
        "sep=,\nJobs in March,,,\n\n" + JOBS.replace("\n", "\n,,,\n\n"),
        JOBS.replace("job,submit,duration", "Job ID, Submit Time ,DURATION"),
        "\n".join(",".join(reversed(line.split(","))) for line in JOBS.splitlines()),
        JOBS.replace("3600", "01:00:00").replace("7200", "0-02:00:00"),
        JOBS.replace("3600", '"3,600.00"').replace("7200", "7.2E+03").replace(",2,4", ",2.0,4"),
        JOBS.replace("3600", '"3,600"'),
        JOBS.replace("train,0", "train,2024-03-01 12:00").replace(
            "12.5", "2024-03-01T13:00:12.5+01"
        ),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(load, saved):
    assert load(saved).jobs == load(JOBS).jobs


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("3600", "soon", "line 2: duration: expected a number, got 'soon'"),
        ("3600", "nan", "line 2: duration: expected a number"),
        ("3600", "-1", "line 2: duration: must not be negative"),
        ("3600", "", "line 2: duration: is empty"),
        ("3600", "10:30", "line 2: duration: expected seconds or"),
        ("3600,2", "3600,0", "line 2: tasks: must be from 1"),
        ("3600,2", "3600,2.5", "line 2: tasks: expected a whole number"),
        ("16Gi", "16GB", "line 2: memory: .*'16Gi'"),
        ("Gi,2", "Gi,1.5", "line 2: gpus: must be whole or below 1"),
        ("web", "train", "line 3: the job 'train' is also on line 2"),
        ("0.5", "0", "line 3: the job needs no cpu"),
        ("7200", "7200,9", "line 2: 11 values for 10 columns"),
        ("research", '"research', "line 2: a quoted value runs over"),
        ("12.5", "2024-03-01", "line 3: submit: mixes dates with seconds"),
        ("12.5", "01/02/2024", "line 3: submit: write '01/02/2024' as YYYY-MM-DD"),
        ("duration", "length", "the header lacks duration"),
        ("estimate", "gpu", "line 1: 'gpus' and 'gpu' are one column"),
    ],
)
def test_a_bad_value_names_its_line(load, old, new, message):
    with pytest.raises(InputError, match=f"trace: {message}"):
        load(JOBS.replace(old, new))


@pytest.mark.parametrize("number", ["1.234", "1,234"])
def test_an_ambiguous_number_is_not_guessed(load, number):
    with pytest.raises(InputError, match=r"line 2: duration: .* write 1234 or 1\.2340"):
        load(f"job;submit;duration;cpu\na;0;{number};1\n")


def test_what_is_passed_over_is_reported(load):
    header, *rows = JOBS.replace("priority", "prio").splitlines()

    workload = load("\n".join([header, rows[0], header, rows[1], "Total,12.5,3660,3,4.5"]))

    assert workload.dropped == {"a repeated header": 1, "a row of totals": 1}
    assert workload.notes[0].endswith("ignored the columns 'prio'")


def test_dates_saved_as_day_numbers_are_pointed_out(load):
    assert "day numbers" in load("job,submit,duration,cpu\na,45352.5,60,1\n").notes[0]


def test_one_part_of_a_gpu_makes_all_gpus_cards(load):
    workload = load("job,submit,duration,gpus\na,0,1,0.25\nb,0,1,2\n")

    assert [job.card_requests for job in workload.jobs] == [
        (CardRequest(fraction=0.25),),
        (CardRequest(count=2),),
    ]
    assert [card.model for card in workload.objects[0].cards] == ["A100"] * 4


def test_openb(load):
    pods = "a,6000,512,1,460,T4|V100,10,100,40\nb,500,1,2,1000,,20,50,\nc,1000,1,0,0,,0,5,0\n"

    workload = load(OPENB_HEADER + pods, OPENB_NODES)

    a, b, c = workload.jobs
    assert (a.at, a.duration, a.requests) == (10, 60, Resource(cpu=6, memory="512Mi"))
    assert a.card_requests == (CardRequest(fraction=0.46, models=["T4", "V100"]),)
    assert (b.duration, b.card_requests, c.card_requests) == (30, (CardRequest(count=2),), ())
    assert [len(node.cards) for node in workload.objects] == [2, 0]
    assert "1 pods were never scheduled" in workload.notes[0]


def test_a_table_of_jobs_needs_nodes(load):
    with pytest.raises(InputError, match="--nodes"):
        load(JOBS, None)


def test_swf_is_cleaned_as_published_results_assume(load):
    rows = [
        swf_row(1, allocated=8, requested=6),
        swf_row(2, requested=-1, run=500),
        swf_row(3, run=0),
        swf_row(4, estimate=-1),
        swf_row(5, allocated=-1, requested=-1),
        swf_row(6, requested=17),
        swf_row(1, status=2),
    ]

    workload = load(gzip.compress(("; MaxProcs: 16\n\n" + "".join(rows)).encode()), None)

    assert [node.allocatable["cpu"] for node in workload.objects] == [16]
    assert [(job.requests["cpu"], job.duration) for job in workload.jobs] == [(6, 100), (4, 200)]
    assert workload.dropped == {
        "run time is not positive": 1,
        "requested time is not positive": 1,
        "no processor count": 1,
        "more than 16 processors": 1,
        "one part of a job that has its own summary row": 1,
    }


def test_swf_on_real_nodes_is_a_task_for_each_processor(load):
    [job] = load(swf_row(1, requested=40)).jobs

    assert (job.tasks, job.requests) == (40, Resource(cpu=1))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (swf_row(2, run="x"), "line 2: run time: expected a number"),
        ("2 0 0 100\n", "line 2: expected 18 fields, got 4"),
        (swf_row(1), "line 2: job 1 appears twice"),
    ],
)
def test_a_bad_swf_row_names_its_line(load, row, message):
    with pytest.raises(InputError, match=message):
        load(swf_row(1) + row, None)


def test_a_dump_is_a_starting_state(load):
    node = {"kind": "Node", "metadata": {"name": "n"}, "status": {"allocatable": {GPU: "4"}}}
    dump = json.dumps({"apiVersion": "v1"} | node)

    workload = load(JOBS, dump)

    assert ([info.name for info in workload.objects], len(workload.jobs)) == (["n"], 2)
    assert load(dump, None).objects == workload.objects
    with pytest.raises(InputError, match="no node has GPU cards"):
        load(JOBS.replace("Gi,2", "Gi,0.5"), dump)


def test_damaged_files_raise_only_our_errors(load):
    rng = random.Random(0)
    junk = ["", ",", ";", '"', "\n", "-", "1e99", ".", ":", " ", "\0", "٣", "²", "x"]
    pairs = [(JOBS, NODES), (swf_row(1), NODES), (OPENB_HEADER + "a,1,1,1,5,,0,9,1\n", OPENB_NODES)]
    refused = 0
    for _ in range(400):
        files = list(rng.choice(pairs))
        which = rng.randrange(2)
        at = rng.randrange(len(files[which]))
        files[which] = files[which][:at] + rng.choice(junk) + files[which][at + 1 :]
        try:
            load(*files)
        except BatchschedError:
            refused += 1
    assert 100 < refused < 400
