import pickle
import random
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from batchsched.errors import InputError
from batchsched.model import Resource

GPU = "nvidia.com/gpu"


@pytest.mark.parametrize(
    ("name", "written", "units"),
    [
        ("cpu", 2, 2000),
        ("cpu", 0.1, 100),
        ("cpu", 1.1, 1100),
        ("cpu", "250m", 250),
        ("cpu", "100500u", 101),
        ("cpu", "1n", 1),
        ("cpu", ".5", 500),
        ("cpu", Fraction(1, 3), 334),
        ("cpu", Decimal("0.25"), 250),
        ("cpu", np.float32(0.5), 500),
        ("memory", "1.1Gi", 1181116007),
        ("memory", "1181116006400m", 1181116007),
        ("memory", " 16 Gi ", 2**34),
        ("memory", "129e6", 129_000_000),
        ("memory", "1E", 10**18),
        ("memory", "1E3", 1000),
        ("memory", "100Ei", 100 * 2**60),
        ("hugepages-2Mi", "1500m", 2),
        (GPU, "1k", 1000),
        (GPU, 2.0, 2),
        (GPU, np.int64(3), 3),
    ],
)
def test_quantities_are_exact_and_round_up(name, written, units):
    read = Resource({name: written}).units[name]
    assert (read, type(read)) == (units, int)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("16GB", r"write '16Gi' \(powers of 1024\) or '16G'"),
        ("1K", "or '1k'"),
        ("1,5", "not a quantity"),
        ("1e999", "not a quantity"),
        ("", "not a quantity"),
        (0.5, "CardRequest"),
        (True, "expected a number"),
        (None, "expected a number"),
        (float("nan"), "not a finite"),
        (Decimal("sNaN"), "out of range"),
        (Decimal("1e-999999999"), "out of range"),
    ],
)
def test_bad_quantities_name_the_resource(written, message):
    with pytest.raises(InputError, match=f"^{GPU}: .*{message}"):
        Resource({GPU: written})


def test_arithmetic():
    a, b = Resource(cpu=0.1, memory="1Ki"), Resource({"cpu": 0.2, GPU: 1})
    assert a + b == sum([a, b]) == Resource({"cpu": 0.3, "memory": 1024, GPU: 1})
    assert a - b == Resource({"cpu": -0.1, "memory": 1024, GPU: -1})
    assert (a - b).positive() == Resource(memory=1024)
    assert a | b == Resource({"cpu": 0.2, "memory": 1024, GPU: 1})
    assert 3 * a == a + a + a


def test_order_is_partial():
    a, b = Resource(cpu=1), Resource(memory=1)
    assert (a <= b, b <= a, a <= a, a < a, a < a + b, a + b >= b) == (
        False,
        False,
        True,
        False,
        True,
        True,
    )


def test_a_zero_is_listed_but_equals_nothing():
    zero = Resource(cpu=0)
    assert (zero, hash(zero), bool(zero)) == (Resource(), hash(Resource()), False)
    assert ("cpu" in zero, GPU in zero, zero[GPU], zero.get(GPU)) == (True, False, 0, None)


def test_text():
    resource = Resource({"memory": "32Gi", "cpu": "1500m", GPU: 4})
    assert str(resource) == f"cpu 1.5, memory 32Gi, {GPU} 4"
    assert repr(resource) == f"Resource({{'memory': '32Gi', 'cpu': 1.5, '{GPU}': 4}})"


def test_any_amount_survives_dict_repr_and_pickle():
    rng = random.Random(0)
    for _ in range(300):
        units = {
            name: rng.randint(-9, 9) * 10 ** rng.randrange(25) + rng.randrange(2)
            for name in ("cpu", "memory", GPU)
        }
        resource = Resource.from_units(units)
        copies = (
            Resource(dict(resource)),
            eval(repr(resource)),
            pickle.loads(pickle.dumps(resource)),
        )
        assert [copy.units for copy in copies] == [units] * 3


def test_fuzzed_text_is_read_or_refused():
    rng = random.Random(0)
    pieces = [*"0123456789.+-eEmunkKMGTPi _,٣²\0\n", "Gi", "9" * 60, "inf"]
    accepted = 0
    for _ in range(10_000):
        text = "".join(rng.choices(pieces, k=rng.randint(0, 6)))
        try:
            resource = Resource({rng.choice(["cpu", "memory", GPU]): text})
        except InputError:
            continue
        accepted += 1
        assert Resource(dict(resource)) == resource
    assert accepted > 500


def test_kubernetes_own_resources_have_fractions():
    name = "kubernetes.io/batch-cpu"
    half = Resource({name: "500m"})
    assert (half[name], str(half), half + half) == (0.5, f"{name} 0.5", Resource({name: 1}))
    assert pickle.loads(pickle.dumps(half)) == half
    written_by_first_release = (
        b"c__builtin__\ngetattr\n(cbatchsched.model.resource\nResource\nVfrom_units\ntR"
        b"((dVkubernetes.io/batch-cpu\nI4\nsVcpu\nI500\nstR."
    )
    assert pickle.loads(written_by_first_release) == Resource({name: 4, "cpu": 0.5})
