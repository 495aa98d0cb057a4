"""Short seeded runs of the hostile host. `long_run.py` plays it for much longer."""

import pytest
from hypothesis import given, settings
from hypothesis.stateful import run_state_machine_as_test

from batchsched import Cluster, Config, InputError, JobInfo, NodeInfo, Scheduler, check_invariants
from batchsched.framework.extension.registry import ACTIONS, PLUGINS
from batchsched.testing import check_guarantees, clusters, events, machine_for
from tests.machine.configs import CONFIGS, config


@pytest.mark.parametrize("name", CONFIGS)
def test_every_configuration_keeps_the_guarantees(name):
    seed = list(CONFIGS).index(name)
    assert check_guarantees(config(name), steps=100, seed=seed)["cycles"] > 20


def test_the_configurations_use_every_plugin_and_action():
    used = {it for name in CONFIGS for it in (*config(name).plugins, *config(name).actions)}
    built_in = {
        name
        for registry in (PLUGINS, ACTIONS)
        for name, cls in registry._classes.items()
        if cls.__module__.startswith(("batchsched.plugins.", "batchsched.actions."))
    }
    need_a_live_cluster = {"extender", "numa-aware"}
    assert built_in - used - need_a_live_cluster == set()


def test_clusters_are_tight_enough_for_everything_to_happen():
    seen = check_guarantees(config("cards"), steps=2000)
    expected = {
        *("preempt", "reclaim", "nominations", "binds of nominees", "binds of cards"),
        *(
            "refused binds",
            "refused evictions",
            "overtaken statements",
            "crashes",
            "settlings",
            "restarts",
        ),
    }
    assert {what for what in expected if not seen[what]} == set()


def test_a_seed_repeats_its_run():
    first, again, other = (check_guarantees(Config(), steps=30, seed=seed) for seed in (1, 1, 2))
    assert first == again != other
    assert first["steps"] == 30


def test_the_state_machine_runs_under_hypothesis():
    machine = machine_for(config("preemptive"))
    quick = settings(machine.TestCase.settings, max_examples=5, stateful_step_count=30)
    run_state_machine_as_test(machine, settings=quick)


@settings(max_examples=20)
@given(objects=clusters(Config()))
def test_clusters_use_only_what_the_plugins_act_on(objects):
    assert not any(info.cards for info in objects if isinstance(info, NodeInfo))
    assert not any(info.topology for info in objects if isinstance(info, JobInfo))
    assert Cluster(objects).tasks


@settings(max_examples=20)
@given(stream=events())
def test_a_stream_of_events_leaves_the_books_exact(stream):
    scheduler = Scheduler(Cluster(), config("everything"))
    for position, event in enumerate(stream):
        event(scheduler.cluster)
        if position % 20 == 19:
            scheduler.run_cycle(now=position)
    check_invariants(scheduler.cluster)


@pytest.mark.parametrize(
    ("call", "field"),
    [
        (lambda: check_guarantees("default"), "config"),
        (lambda: machine_for({"actions": "allocate"}), "config"),
        (lambda: clusters("default"), "config"),
        (lambda: check_guarantees(Config(), steps=0), "steps"),
        (lambda: check_guarantees(Config(), steps=1e4), "steps"),
        (lambda: check_guarantees(Config(), seed="x"), "seed"),
    ],
)
def test_bad_arguments_are_named(call, field):
    with pytest.raises(InputError, match=f"^{field}: expected"):
        call()
