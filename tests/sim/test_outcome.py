import csv
import html.parser

import pytest

from batchsched import NodeInfo, Resource
from batchsched.sim import Submission, Workload, simulate

GPU = "nvidia.com/gpu"


@pytest.fixture(scope="module")
def outcome():
    """Two nodes of 4 GPUs. `a` and `b` leave one idle on each, so `c` waits until 100 s."""
    nodes = [NodeInfo(name, Resource({GPU: 4, "cpu": 10})) for name in ("n0", "n1")]
    jobs = [
        Submission("a", {GPU: 3, "cpu": 2}, duration=100, queue="x"),
        Submission("b", {GPU: 3}, at=0, duration=200, queue="x", estimate=300),
        Submission("c", {GPU: 2}, at=50, duration=5, queue="y"),
    ]
    return simulate(Workload(nodes, jobs, name="tiny"))


def rows(outcome, folder):
    outcome.write_csv(folder / "jobs.csv")
    with open(folder / "jobs.csv", newline="") as file:
        return list(csv.DictReader(file))


def test_the_metrics_are_those_worked_out_on_paper(outcome):
    metrics, room = outcome.metrics, 8 * 200

    assert (metrics.jobs, metrics.p50_wait, metrics.p95_wait) == (3, 0, pytest.approx(45))
    assert metrics.mean_wait == pytest.approx(50 / 3)
    assert metrics.mean_completion_time == pytest.approx(355 / 3)
    assert metrics.mean_bounded_slowdown == pytest.approx((1 + 1 + 5.5) / 3)
    assert metrics.utilisation == pytest.approx((300 + 600 + 10) / room)
    assert metrics.cpu_utilisation == pytest.approx(200 / (20 * 200))
    assert metrics.gpu_allocation == 6 / 8
    assert metrics.fragmentation == pytest.approx((100 + 200 + 2 * 5) / room)
    assert metrics.lost_capacity == pytest.approx(2 * 50 / room)
    assert metrics.fairness == pytest.approx(7.5**2 / (3 * (2 + 5.5**2)))
    assert metrics.queue_fairness == pytest.approx(6.5**2 / (2 * (1 + 5.5**2)))


def test_metrics_by_queue(outcome):
    x, y = outcome.queues["x"], outcome.queues["y"]

    assert (x.jobs, x.mean_wait, x.lost_capacity, y.jobs, y.mean_wait) == (2, 0, 0, 1, 50)
    assert y.utilisation == pytest.approx(10 / 1600)


def test_records_go_into_pandas_in_one_line(outcome):
    pandas = pytest.importorskip("pandas")

    frame = pandas.DataFrame(outcome.jobs)

    assert frame.groupby("queue")["wait"].max().to_dict() == {"x": 0, "y": 50}


def test_the_csv_has_batsims_columns(outcome, tmp_path):
    assert rows(outcome, tmp_path)[2] == {
        "job_id": "c",
        "workload_name": "tiny",
        "profile": "y",
        "submission_time": "50",
        "requested_number_of_resources": "1",
        "requested_time": "-1",
        "success": "1",
        "final_state": "COMPLETED_SUCCESSFULLY",
        "starting_time": "100",
        "execution_time": "5",
        "finish_time": "105",
        "waiting_time": "50",
        "turnaround_time": "55",
        "stretch": "11.0",
        "allocated_resources": "0",
        "consumed_energy": "-1",
        "metadata": "evictions=0 failures=0",
    }


def test_the_processors_of_a_pool_are_numbered(tmp_path):
    shapes = {"a": (2, 0, 10), "b": (1, 0, 99), "c": (3, 20, 5)}
    jobs = [Submission(n, {"cpu": c}, at=at, duration=d) for n, (c, at, d) in shapes.items()]

    outcome = simulate(Workload([NodeInfo("pool", {"cpu": 4})], jobs))

    assert [row["allocated_resources"] for row in rows(outcome, tmp_path)] == ["0-1", "2", "0-1 3"]


def test_a_name_in_the_csv_is_never_a_formula(tmp_path):
    job = Submission("=1+1", {"cpu": 1}, duration=1, queue='@x,"y"')

    [row] = rows(simulate(Workload([NodeInfo("n", {"cpu": 1})], [job], name="-w")), tmp_path)

    assert (row["job_id"], row["workload_name"], row["profile"]) == ("'=1+1", "'-w", '\'@x,"y"')


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data)


def test_the_report_is_self_contained_and_names_stay_text(tmp_path):
    pytest.importorskip("matplotlib")
    names = ["<script>x</script>", r"$\nope$", "_hidden"]
    jobs = [Submission(name, {"cpu": 1}, duration=60, queue=name) for name in names]
    jobs.append(Submission("<b>", {"cpu": 9}))
    workload = Workload([NodeInfo("<i>", {"cpu": 1})], jobs, name="<u>")

    simulate(workload).write_report(tmp_path / "report.html")

    page = Page(tmp_path / "report.html")
    assert "svg" in page.tags
    assert not page.tags & {"script", "b", "i", "u"}
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert [page.texts.count(name) for name in names] == [2, 2, 2]  # the legend and the table
    assert "Backlog" in page.texts


def test_a_run_in_which_nothing_happens_has_a_report(tmp_path):
    pytest.importorskip("matplotlib")
    outcome = simulate(Workload([]))

    outcome.write_report(tmp_path / "report.html")

    assert (outcome.metrics.mean_wait, outcome.metrics.utilisation) == (None, 0)
    assert "svg" in Page(tmp_path / "report.html").tags
