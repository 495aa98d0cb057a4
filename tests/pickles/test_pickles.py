"""Pickles that a release wrote open, whole, in every later one."""

import gzip
import pickle
from collections.abc import Mapping
from pathlib import Path

import attrs
import pytest

import batchsched as bs
from batchsched import sim
from batchsched.model.growing import Growing
from tests.pickles import samples

STORED = pickle.loads(gzip.decompress(Path(__file__).with_name("0.1.0.pickle.gz").read_bytes()))
WRITTEN = [name for name, (_, content) in STORED.items() if content is None]


def load(name):
    return pickle.loads(STORED[name][0])


def values_in(value):
    """Each of our own values, however deep. It fails for one that lacks a field."""
    if (fields := samples.parts(value)) is not None:
        yield value
        value = fields
    if isinstance(value, Mapping | list | tuple):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from values_in(part)


def holds(now, then):
    if isinstance(then, dict):
        return all(key in now and holds(now[key], part) for key, part in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.fixture(scope="module")
def today():
    return samples.written()


@pytest.mark.filterwarnings("ignore::batchsched.ConfigWarning")
@pytest.mark.parametrize("name", STORED)
def test_it_opens_with_every_field_and_can_be_shown_copied_and_pickled_again(name):
    loaded = load(name)

    for value in values_in(loaded):
        assert repr(value)
        assert str(value) is not None
        if attrs.has(type(value)):
            assert samples.plain(attrs.evolve(value)) == samples.plain(value)
    assert samples.plain(pickle.loads(pickle.dumps(loaded))) == samples.plain(loaded)


@pytest.mark.parametrize("name", WRITTEN)
def test_what_a_user_wrote_equals_the_same_lines_run_today(name, today):
    loaded = load(name)

    assert loaded == today[name]
    assert repr(loaded) == repr(today[name])
    pairs = zip(loaded, today[name], strict=True) if isinstance(loaded, list) else ()
    for old, new in pairs or [(loaded, today[name])]:
        assert hash(old) == hash(new)


@pytest.mark.parametrize("name", [name for name in STORED if name not in WRITTEN])
def test_what_the_library_computed_still_holds_all_that_it_did(name):
    assert holds(samples.plain(load(name)), STORED[name][1])


@pytest.mark.parametrize("name", [name for name in WRITTEN if name.startswith("config")])
def test_a_configuration_decides_as_one_built_today(name, today):
    results = [samples.contested(config).run_cycle(now=0) for config in (load(name), today[name])]

    assert results[0] == results[1]


def test_infos_make_a_cluster_that_runs_a_cycle():
    cluster = bs.Cluster(load("infos"))

    bs.Scheduler(cluster).run_cycle(now=0)

    bs.check_invariants(cluster)
    assert set(cluster.objects()) >= set(samples.infos())


def test_a_result_has_the_decisions_of_today():
    old, new = load("result"), samples.contested().run_cycle(now=0)

    assert [len(made) for made in (old.binds, old.pipelined, old.evictions)] == [1, 1, 1]
    assert (old.binds, old.pipelined) == (new.binds, new.pipelined)
    assert attrs.evolve(old.evictions[0], cause=new.evictions[0].cause) == new.evictions[0]


def test_a_workload_runs_and_an_outcome_is_written_out(tmp_path):
    old, new = load("outcome"), sim.simulate(load("workload"))
    old.write_csv(tmp_path / "old.csv")
    new.write_csv(tmp_path / "new.csv")

    assert [name for name in vars(new) if not hasattr(old, name)] == []
    assert (tmp_path / "old.csv").read_text() == (tmp_path / "new.csv").read_text()
    assert old.metrics.mean_wait == new.metrics.mean_wait


def test_fields_that_a_pickle_lacks_get_their_defaults():
    @attrs.frozen
    class Grown(Growing):
        old: int
        plain: int = 2
        made: list = attrs.Factory(list)
        derived: int = attrs.Factory(lambda self: self.old + 1, takes_self=True)
        converted: frozenset = attrs.field(default=(), converter=frozenset)

    value = Grown.__new__(Grown)
    value.__setstate__({"old": 7})

    assert value == Grown(7)
