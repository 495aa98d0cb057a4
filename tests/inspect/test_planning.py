"""`capacity`, `scale` and `forecast`."""

import itertools
import random

import pytest

from batchsched import (
    InputError,
    JobInfo,
    NodeAffinity,
    NodeInfo,
    QueueInfo,
    QuotaInfo,
    Resource,
    TaskAntiAffinity,
    TaskInfo,
    inspect,
)
from batchsched.inspect import Change, forecasting, headroom
from tests.inspect.scenes import gang, gpus, node, scheduler_of


def priced(name, count, price, **fields):
    return node(name, count, annotations={"batchsched/price": str(price)}, **fields)


def bought(plan):
    return {purchase.type: purchase.count for purchase in plan.add}


def test_capacity_counts_whole_copies_behind_the_backlog_and_changes_nothing():
    scheduler = scheduler_of(*(node(f"n{i}") for i in range(4)), gang("first", 1, 8))

    answer = inspect.capacity(scheduler, gang("like", 5, 2, minimum=1), now=0)

    assert (answer.fits, answer.gate, sum(answer.nodes.values())) == (2, "gang", 10)
    assert list(scheduler.cluster.jobs) == ["first"]


def test_capacity_evicts_nobody():
    scheduler = scheduler_of(node("n1"), gang("low", 1, 6, on="n1"), config="preemptive")

    assert inspect.capacity(scheduler, gang("like", 1, 2, priority=9), now=0).fits == 1


def test_a_copy_keeps_away_only_from_its_own_members():
    own = {"labels": {"job": "like"}, "constraints": [TaskAntiAffinity({"job": "like"})]}

    answer = inspect.capacity(scheduler_of(node("n1"), node("n2")), gang("like", 2, 2, tasks=own))

    assert answer.fits == 4


def test_capacity_stops_at_a_quota_or_says_that_it_stopped_counting(monkeypatch):
    monkeypatch.setattr(headroom, "_MOST_TASKS", 6)
    quota = QuotaInfo("cap", hard=Resource({"requests.gpu": 3}))
    like = [TaskInfo("pod", gpus(1), owner="")]

    capped, free = (inspect.capacity(scheduler_of(node("n1"), more), like) for more in (quota, []))

    assert (capped.fits, capped.exact, "quota cap" in capped.limited_by) == (3, True, True)
    assert (free.fits, free.exact) == (6, False)


@pytest.mark.parametrize("seed", range(4))
def test_scale_starts_all_for_nearly_the_least_that_any_mix_costs(seed):
    pick = random.Random(seed)
    types = [priced(f"t{size}", size, size + pick.randint(-1, 2)) for size in (2, 4, 8)]
    jobs = [gang(f"j{i}", pick.randint(1, 2), pick.choice([1, 2, 3, 4, 6])) for i in range(3)]
    scheduler = scheduler_of(*jobs)

    plan = inspect.scale(scheduler, types, now=0)

    def starts_all(change):
        return len(inspect.settle(change.fork(scheduler), now=0).binds) == len(
            scheduler.cluster.tasks
        )

    assert starts_all(plan.change)
    prices = [float(info.annotations["batchsched/price"]) for info in types]
    for counts in itertools.product(range(5), repeat=3):
        if (
            sum(count * price for count, price in zip(counts, prices, strict=True))
            < plan.cost * 0.85
        ):
            sizes = [
                size for size, count in zip((2, 4, 8), counts, strict=True) for _ in range(count)
            ]
            assert not starts_all(Change("", apply=[node(f"n{i}", n) for i, n in enumerate(sizes)]))


def test_scale_learns_from_the_scheduler_what_amounts_do_not_say():
    apart = {"labels": {"a": "b"}, "constraints": [TaskAntiAffinity({"a": "b"})]}
    scheduler = scheduler_of(gang("apart", 3, 1, tasks=apart))

    assert bought(inspect.scale(scheduler, [priced("s", 1, 1), priced("l", 8, 2)])) == {"s": 3}


def test_scale_buys_only_what_a_capability_lets_start():
    queue = QueueInfo("default", capability=gpus(16))
    scheduler = scheduler_of(queue, *(gang(f"j{i}", 1, 8, created=i) for i in range(5)))

    plan = inspect.scale(scheduler, [node("t")], now=9)

    assert (bought(plan), plan.helped) == ({"t": 2}, ("j0", "j1"))
    assert ["capability" in reason for reason in plan.unhelped.values()] == [True] * 3


@pytest.mark.parametrize(("pool", "count"), [("a", 4), ("b", 2)])
def test_a_new_node_gets_the_daemons_that_would_run_on_it(pool, count):
    """Only the nodes of pool a have the daemon, so it must have an affinity to them."""
    nodes = [node(name, 1, labels={"pool": name}) for name in "ab"]
    pinned = [NodeAffinity({"metadata.name": "a"})]
    daemon = TaskInfo(
        "d", gpus(1), node="a", managed=False, owner="DaemonSet/d", constraints=pinned
    )
    scheduler = scheduler_of(nodes, daemon, gang("j", 4, 4))

    assert bought(inspect.scale(scheduler, [node("t", labels={"pool": pool})])) == {"t": count}


def test_a_reserved_or_nominated_node_cannot_go():
    daemon = TaskInfo("d", node="spare", managed=False, owner="DaemonSet/d")
    nodes = node("busy"), node("reserved"), node("nominated", 4), node("spare", 2)
    nominee = gang("nominee", 1, 4, tasks={"nominated_node": "nominated"})
    jobs = gang("old", 1, 8, on="busy", estimate=100), gang("wide", 2, 8, estimate=100), nominee

    plan = inspect.scale(scheduler_of(*nodes, daemon, *jobs, config="easy"), [], now=0)

    assert (plan.remove, list(plan.unhelped)) == (("spare",), ["wide"])


def test_an_idle_node_can_go_although_a_job_at_its_capability_would_fit_it():
    queue, jobs = QueueInfo("default", capability=gpus(8)), [gang("old", 1, 8, on="busy")]

    plan = inspect.scale(scheduler_of(node("busy"), node("idle"), queue, *jobs, gang("j", 1, 8)))

    assert (plan.remove, list(plan.unhelped)) == (("idle",), ["j"])


def test_a_node_that_is_kept_for_a_gangs_lost_member_cannot_go():
    members = [TaskInfo(name, gpus(8), job="g", node=name) for name in "ab"]
    job = JobInfo("g", min_available=2)
    scheduler = scheduler_of(*map(node, "abc"), job, members, config="production")
    scheduler.run_cycle(now=0)
    scheduler.cluster.remove(TaskInfo, "b")
    scheduler.run_cycle(now=1)

    assert inspect.scale(scheduler, now=2).remove == ("c",)


def test_the_control_plane_stays_and_a_job_that_is_leaving_wants_no_node():
    control = node("control", labels={"node-role.kubernetes.io/control-plane": ""})
    leaving = gang("old", 1, 8, on="n", tasks={"phase": "terminating"}, phase="Running")

    plan = inspect.scale(scheduler_of(control, node("n"), leaving))

    assert (plan.remove, plan.unhelped) == ((), {})


def test_a_task_that_no_type_takes_is_named_before_the_nodes_go():
    plan = inspect.scale(scheduler_of(node("n"), gang("j", 1, 16)))

    assert plan.remove == ("n",)
    assert plan.unhelped["j"].startswith("no type of node takes j-0; as it is, 0/1 nodes fit")


def test_capacity_names_the_member_that_finds_no_room():
    like = [JobInfo("j"), TaskInfo("chief", {"cpu": 1}, job="j"), TaskInfo("w", gpus(1), job="j")]

    assert "for chief, 0/1 nodes" in inspect.capacity(scheduler_of(node("n")), like).limited_by


def test_a_group_without_pods_counts_with_its_minimum():
    group = JobInfo("j", min_available=3, min_resources=gpus(24))

    assert bought(inspect.scale(scheduler_of(group), [node("t")])) == {"t": 3}


@pytest.mark.parametrize("price", ["cheap", "-1", "nan", "1,5", ""])
def test_a_price_must_be_a_number(price):
    with pytest.raises(InputError, match="node type t: batchsched/price"):
        inspect.scale(scheduler_of(), [priced("t", 8, price)])


def starts(scheduler, now=0, **options):
    return {
        start.job: start.starts_in for start in inspect.forecast(scheduler, now, **options).jobs
    }


def test_forecast_takes_an_estimate_then_a_deadline_then_the_duration():
    running = gang("r", 1, 8, on="n1", estimate=100, tasks={"started": -40, "deadline": 999})
    line = gang("a", 1, 8, created=1, tasks={"deadline": 7}), gang("b", 1, 8, created=2)
    scheduler = scheduler_of(node("n1"), running, *line, gang("c", 1, 8, created=3))

    assert starts(scheduler) == {"a": 60, "b": 67, "c": None}
    assert starts(scheduler, duration=10) == {"a": 60, "b": 67, "c": 77}
    assert inspect.forecast(scheduler, 500).overdue == ("r",)


def test_in_a_forecast_a_victim_comes_back_and_runs_from_the_beginning():
    low = gang("low", 1, 8, on="n1", estimate=100, created=0, tasks={"started": -90})
    jobs = gang("urgent", 1, 8, priority=9, estimate=10), gang("last", 1, 8, created=1)

    assert starts(scheduler_of(node("n1"), low, *jobs, config="preemptive")) == {
        "urgent": 0,
        "last": 110,
    }


def test_with_too_few_steps_a_start_is_late_and_says_by_how_much(monkeypatch):
    nodes = [NodeInfo(f"n{i}", gpus(1)) for i in range(60)]
    running = [gang(f"r{i}", 1, 1, on=f"n{i}", estimate=10 * (i + 1)) for i in range(60)]
    scheduler = scheduler_of(nodes, *running, *(gang(f"w{i}", 1, 1, created=i) for i in range(60)))
    exact, seen = starts(scheduler), []
    monkeypatch.setattr(forecasting, "_WORK", 0)

    rough = inspect.forecast(scheduler, 0, progress=lambda *counts: seen.append(counts)).jobs

    assert exact == {f"w{i}": 10 * (i + 1) for i in range(60)}
    assert all(one.starts_in - one.margin <= exact[one.job] <= one.starts_in for one in rough)
    assert any(one.margin for one in rough)
    assert len(seen) <= 40
