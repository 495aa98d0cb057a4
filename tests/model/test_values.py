import contextlib
import pickle
import random

import attrs
import pytest

from batchsched.errors import InputError
from batchsched.model import (
    BudgetInfo,
    Card,
    CardRequest,
    HostPort,
    HyperNodeInfo,
    JobInfo,
    JobPhase,
    NamespaceInfo,
    NodeAffinity,
    NodeGroups,
    NodeInfo,
    QueueInfo,
    QuotaInfo,
    Requirement,
    Resource,
    Selector,
    Spread,
    SubgroupPolicy,
    Taint,
    TaskAntiAffinity,
    TaskInfo,
    Toleration,
    Topology,
    Usage,
)

RULES = [NodeAffinity({"zone": "a"}), TaskAntiAffinity({"app": "x"}), Spread({}), HostPort(80)]
VALUES = [
    NodeInfo(
        "n", {"cpu": 8}, taints=[Taint("t")], cards=[Card("0")], usage=Usage(cpu=1, memory=0, at=5)
    ),
    TaskInfo("t", {"cpu": 1}, job="j", labels={"a": "b"}, constraints=RULES, created=1.5),
    JobInfo("j", topology=Topology("rack"), subgroups=[SubgroupPolicy("s", keys=["k"])]),
    QueueInfo("q", capability={"cpu": 0}, node_groups=NodeGroups(required=["gold"])),
    NamespaceInfo("lab", labels={"a": "b"}),
    BudgetInfo("b", selector={"a": "b"}, allowed=1),
    QuotaInfo("r", hard={"cpu": 1}),
    HyperNodeInfo("h", tier=1, patterns=["^n"]),
]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_values_are_frozen_hashable_and_picklable(value):
    copy = pickle.loads(pickle.dumps(value))
    assert (copy, hash(copy)) == (value, hash(value))
    with pytest.raises(AttributeError):
        value.name = "other"


def test_plain_data_is_converted_and_copied():
    labels = {"a": "b"}
    task = TaskInfo("t", {"cpu": 1}, labels=labels, gates=["g"])
    labels["a"] = "changed"
    assert (type(task.requests), task.labels, task.gates) == (Resource, {"a": "b"}, ("g",))
    assert JobInfo("j", phase="Running").phase is JobPhase.RUNNING
    assert repr(task) == "TaskInfo('t', Resource({'cpu': 1}), labels={'a': 'b'}, gates=('g',))"
    with pytest.raises(TypeError, match="read-only"):
        task.labels["a"] = "c"


def test_what_is_already_frozen_is_shared():
    copy = attrs.evolve(VALUES[1], name="other", started=2)
    assert copy.constraints is VALUES[1].constraints
    assert copy.labels is VALUES[1].labels


def test_a_limit_of_zero_differs_from_no_limit():
    assert QueueInfo("q", capability={"cpu": 0}) != QueueInfo("q")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: NodeInfo("", {}), "NodeInfo '': name: must not be empty"),
        (lambda: NodeInfo("n", {}, cards=[Card("a"), Card("a")]), "cards: two cards"),
        (lambda: TaskInfo("t", {"cpu": -1}), "TaskInfo 't': requests[cpu]: must not be negative"),
        (lambda: TaskInfo("t", {"memory": "1GB"}), "requests[memory]: '1GB' has the unknown unit"),
        (lambda: TaskInfo("t", labels={"a": 1}), "labels[a]: expected text, got 1"),
        (lambda: TaskInfo("t", gates="gate"), "gates: expected a list"),
        (lambda: TaskInfo("t", priority=True), "priority: expected a whole number"),
        (lambda: TaskInfo("t", job="j", queue="q"), "queue: a task with a job"),
        (lambda: JobInfo("j", phase="Runing"), "did you mean 'Running'"),
        (lambda: JobInfo("j", role_minimums={"ps": -1}), "role_minimums[ps]: must be at least 0"),
        (lambda: QueueInfo("q", weight=0), "weight: must be at least 1"),
        (lambda: HostPort(70000), "port: must be from 1 to 65535"),
        (lambda: CardRequest(fraction=0.5, memory=1), "not both"),
        (lambda: Requirement("k", "Gt", ["many"]), "needs one integer"),
    ],
)
def test_errors_name_the_value_and_the_field(build, message):
    with pytest.raises(InputError) as caught:
        build()
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("field", "good", "bad"), [("gates", ("a",), (1,)), ("created", 1.5, float("nan"))]
)
def test_a_value_that_passed_does_not_vouch_for_others_of_its_type(field, good, bad):
    for _ in range(3):
        assert getattr(TaskInfo("t", **{field: good}), field) == good
        with pytest.raises(InputError, match=field):
            TaskInfo("t", **{field: bad})


def test_a_tuple_that_passed_in_one_field_is_checked_for_another():
    names = ("a",)
    for _ in range(2):
        TaskInfo("t", gates=names)
    with pytest.raises(InputError, match="constraints"):
        TaskInfo("t", constraints=names)


def test_fuzzed_fields_give_a_sound_value_or_our_error():
    rng = random.Random(0)
    junk = [
        None,
        True,
        -1,
        10**400,
        0.5,
        float("inf"),
        "",
        "x",
        b"x",
        (),
        (None,),
        [[]],
        {1},
        object(),
    ]
    junk += [{}, {"a": None}, {1: "a"}, {"cpu": "x"}, Resource(cpu=-1), Selector(), (Taint("t"),)]
    built = []
    for _ in range(4000):
        value = rng.choice([*VALUES, *RULES, CardRequest(), Requirement("k", "Gt", ["1"])])
        field = rng.choice(attrs.fields(type(value)))
        with contextlib.suppress(InputError):
            built.append(attrs.evolve(value, **{field.name: rng.choice(junk)}))
    assert len(built) > 200
    assert set(pickle.loads(pickle.dumps(built))) == set(built)


@pytest.mark.parametrize(
    ("operator", "values", "accepted"),
    [
        ("In", ["5", "x"], ["5", "x"]),
        ("NotIn", ["5"], [None, "10", "x"]),
        ("Exists", [], ["5", "10", "x"]),
        ("DoesNotExist", [], [None]),
        ("Gt", ["5"], ["10"]),
        ("Lt", ["10"], ["5"]),
    ],
)
def test_requirements(operator, values, accepted):
    requirement = Requirement("k", operator, values)
    assert [label for label in (None, "5", "10", "x") if requirement.accepts(label)] == accepted


def test_tolerations():
    taint = Taint("gpu", "yes")
    assert all(
        it.tolerates(taint) for it in (Toleration(), Toleration("gpu"), Toleration("gpu", "yes"))
    )
    others = Toleration("cpu"), Toleration("gpu", ""), Toleration(effect="NoExecute")
    assert not any(it.tolerates(taint) for it in others)


@pytest.mark.parametrize(
    "pattern",
    [
        "",
        "^gpu-[0-9]+$",
        r"^ip-\d+-\d+-\d+-\d+\.([a-z0-9]+\.)+internal$",
        ".*-rack1-.*-gpu.*",
        "^(east|west)-(a|b)[0-9]{1,3}(-spare)?$",
        r"(?i)^([^-]+-){3}x",
        "^(" + "|".join(f"host{i}" for i in range(300)) + ")$",
    ],
    ids=lambda pattern: pattern[:20],
)
def test_everyday_patterns_pass(pattern):
    assert HyperNodeInfo("h", tier=1, patterns=[pattern]).patterns == (pattern,)


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("(a+)+$", "too long"),
        ("^(a|aa)*$", "too long"),
        (r"^(\w+-?)*$", "too long"),
        ("^(.*a){20}", "too long"),
        ("^(?i:[a-z]+A)+$", "too long"),
        (".*.*.*.*x", "too long"),
        ("^" + "a?" * 30 + "a" * 30, "too long"),
        ("((){9999}){9999}", "too long"),
        (r"(a)\1", "back-reference"),
        ("[[:alpha:]]", "misread"),
        ("(", "not a regular expression"),
        ("a{99999999999999}", "not a regular expression"),
        ("(" * 1500 + ")" * 1500, "nested too deeply"),
        ("a" * 5000, "longer than the limit"),
    ],
    ids=lambda text: text[:20],
)
def test_costly_or_broken_patterns_are_refused(pattern, message):
    with pytest.raises(InputError, match=f"HyperNodeInfo 'h': patterns: .*{message}"):
        HyperNodeInfo("h", tier=1, patterns=[pattern])


def test_what_is_rejected_does_not_depend_on_what_passed_before():
    first = NodeInfo("first", {}, labels={"zone": "a"}, images={"app:1": 7})
    for _ in range(2):
        NodeInfo("like", {}, labels=first.labels, images=first.images)
        with pytest.raises(InputError, match=r"labels\[app:1\]: expected text"):
            NodeInfo("swapped", {}, labels=first.images, images=first.images)
        with pytest.raises(InputError, match=r"images\[zone\]: expected a whole number"):
            NodeInfo("swapped", {}, labels=first.labels, images=first.labels)
        TaskInfo("early", created=1)
        with pytest.raises(InputError, match="created: expected a finite number"):
            TaskInfo("late", created=10**400)
