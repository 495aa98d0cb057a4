import itertools

import pytest

from batchsched.errors import InputError
from batchsched.formats import Translator, from_objects
from batchsched.model import JobInfo, NodeInfo, TaskInfo
from tests.formats.manifests import manifest, node, owned_by, pod, priority_class

HIGH = priority_class("high", 9)
GROUP = manifest("PodGroup", "g", {"uid": "g1"}, spec={"priorityClassName": "high"})


def test_any_order_of_events_ends_as_the_dump_does():
    queued = {"annotations": {"scheduling.volcano.sh/queue-name": "q"}}
    stray = pod("stray", priority=9, priorityClassName="high")
    objects = [HIGH, GROUP, stray, manifest("Namespace", "default", queued), node()]
    for order in itertools.permutations(objects):
        translator = Translator()
        latest = {(type(it), it.name): it for event in order for it in translator.translate(event)}
        assert set(latest.values()) == set(from_objects(objects).objects)


def test_deleting_a_class_gives_its_jobs_again():
    translator = Translator()
    translator.translate(HIGH)
    assert translator.translate(GROUP)[0].priority == 9
    assert translator.translate(HIGH) == []
    removals, (job,) = translator.forget(HIGH)
    assert (removals, job.priority) == ([], 0)
    assert translator.forget(GROUP) == ([(JobInfo, "default/g", "g1")], [])
    assert translator.translate(HIGH) == []


def test_an_implied_job_comes_with_the_first_pod_and_goes_with_the_last():
    translator = Translator()
    a, b = (pod(name, owned_by("Job", "j") | {"uid": name}) for name in "ab")
    assert [type(it) for it in translator.translate(a)] == [JobInfo, TaskInfo]
    assert [type(it) for it in translator.translate(b)] == [TaskInfo]
    assert translator.forget(a) == ([(TaskInfo, "default/a", "a")], [])
    assert translator.forget(pod("b", {"uid": "earlier"}))[0] == [
        (TaskInfo, "default/b", "earlier")
    ]
    assert translator.forget(b)[0][1:] == [(JobInfo, "default/podgroup-u1", None)]


def test_a_real_group_replaces_the_implied_one_while_it_exists():
    translator = Translator()
    real = manifest("PodGroup", "podgroup-u1", {"uid": "r"}, spec={"minMember": 4})
    assert translator.translate(real)[0].min_available == 4
    assert [type(it) for it in translator.translate(pod("a", owned_by("Job", "j")))] == [TaskInfo]
    assert translator.forget(real)[1][0].min_available == 1


def test_list_items_other_kinds_warnings_and_errors():
    translator = Translator()
    item = {"metadata": {"name": "n"}}
    assert type(translator.translate(item, "Node")[0]) is NodeInfo
    assert translator.take_warnings()[0].endswith("Node n")
    assert translator.take_warnings() == ()
    assert translator.forget(item, "Node") == ([(NodeInfo, "n", None)], [])
    assert translator.translate(manifest("Service", "s")) == []
    with pytest.raises(InputError, match=r"^Node n: status\.allocatable\.cpu: "):
        translator.translate(node(allocatable={"cpu": "lots"}))
