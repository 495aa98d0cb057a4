"""Every benchmark runs once on a small cluster, so that none can rot."""

import importlib
import inspect
import itertools
import math
import pkgutil

import attrs
import pytest

import benchmarks
from batchsched.model import TaskInfo
from benchmarks.__main__ import main
from benchmarks.settings import SMALLEST_SIZE, MissingTraceError
from benchmarks.workloads import WORKLOADS, Outcome, WrongOutcomeError, build

KINDS = ("time_", "peakmem_", "track_")


def discover():
    """Each benchmark with each choice of its parameters, found as asv finds them."""
    for found in pkgutil.iter_modules(benchmarks.__path__, "benchmarks."):
        for name, suite in inspect.getmembers(importlib.import_module(found.name), inspect.isclass):
            params = getattr(suite, "params", ())
            if params and not isinstance(params[0], list | tuple):
                params = [params]
            methods = [method for method in dir(suite) if method.startswith(KINDS)]
            for method, *arguments in itertools.product(methods, *params):
                label = "-".join(map(str, [name, method, *arguments]))
                yield pytest.param(suite, method, arguments, id=label)


@pytest.fixture(autouse=True)
def small_inputs(monkeypatch, tmp_path):
    """The smallest size, and a made-up trace in openb's columns with more tasks than fit."""
    folder = tmp_path / "openb"
    folder.mkdir()
    (folder / "openb_node_list_all_node.csv").write_text(
        "sn,cpu_milli,memory_mib,gpu\nplain,32000,65536,0\nfast,64000,65536,4\n"
    )
    tasks = "".join(f"pod-{index},2500,1024,{index % 2}\n" for index in range(12))
    (folder / "openb_pod_list_default.csv").write_text(
        f"name,cpu_milli,memory_mib,num_gpu\n{tasks}"
    )
    monkeypatch.setenv("BATCHSCHED_TRACES", str(tmp_path))
    monkeypatch.setenv("BATCHSCHED_NODES", str(SMALLEST_SIZE))


@pytest.mark.parametrize(("suite", "method", "arguments"), list(discover()))
def test_a_benchmark_runs_and_has_the_right_outcome(suite, method, arguments):
    benchmark = suite()
    try:
        if hasattr(benchmark, "setup"):
            benchmark.setup(*arguments)
    except MissingTraceError as error:
        pytest.skip(str(error))
    value = getattr(benchmark, method)(*arguments)
    if hasattr(benchmark, "teardown"):
        benchmark.teardown(*arguments)
    if method.startswith("track_"):
        assert 0 < value < math.inf


@pytest.mark.parametrize("name", ["spread", "zone_affinity", "topology", "shared_cards", "openb"])
def test_an_audit_rejects_all_tasks_on_a_node_or_two(name):
    workload = build(name, SMALLEST_SIZE)
    nodes = itertools.cycle(["node-00000", "node-00039"])
    objects = [
        attrs.evolve(info, node=next(nodes)) if isinstance(info, TaskInfo) else info
        for info in workload.objects
    ]
    if name == "openb":
        objects = workload.objects  # nothing is placed, though there is room
    cluster = attrs.evolve(workload, objects=objects, more_plugins=()).scheduler().cluster

    with pytest.raises(WrongOutcomeError):
        workload.audit(cluster)


def test_the_table_shows_each_outcome(capsys):
    assert main(["gangs", "openb", "idle", "one_change"]) == 0

    rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:]]
    assert [(row[0], row[2], row[-1]) for row in rows] == [
        ("gangs", "80", "right"),
        ("openb", "10", "right"),
        ("idle", "0", "right"),
        ("one_change", "1", "right"),
    ]


def test_the_table_has_the_busy_cluster(capsys):
    assert main(["busy_placing"]) == 0
    assert capsys.readouterr().out.split()[-1] == "right"


def test_a_wrong_outcome_fails_the_table(monkeypatch, capsys):
    def miscounted(draft):
        return attrs.evolve(build("gangs", draft.size), expected=Outcome(binds=79))

    monkeypatch.setitem(WORKLOADS, "mixed", miscounted)

    assert main(["mixed"]) == 1
    assert "FAILED: expected Outcome(binds=79" in capsys.readouterr().out


def test_a_missing_trace_is_skipped(monkeypatch, capsys):
    monkeypatch.delenv("BATCHSCHED_TRACES")

    assert main(["openb"]) == 0
    assert "skipped: set BATCHSCHED_TRACES" in capsys.readouterr().out


def test_a_profile_lists_functions(capsys):
    assert main(["gangs", "--nodes", "48", "--profile"]) == 0
    assert "function calls" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [(["gang"], "no workload is named 'gang'"), (["--nodes", "3"], "40 or more nodes")],
)
def test_bad_arguments_are_explained(arguments, complaint, capsys):
    with pytest.raises(SystemExit):
        main(arguments)
    assert complaint in capsys.readouterr().err
