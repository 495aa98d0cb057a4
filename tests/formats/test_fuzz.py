"""Damaged input is read or refused with one of our own errors, whose text is safe to print."""

import copy
import gzip
import io
import json
import random
from datetime import date
from pathlib import Path

import pytest
import yaml

from batchsched import Cluster
from batchsched.errors import InputError
from batchsched.formats import Translator, from_objects, read, read_config

TEXT = Path(__file__).with_name("cluster.yaml").read_text(encoding="utf-8")
OBJECTS = list(yaml.safe_load_all(TEXT))
JUNK = [
    *(None, True, 0, -1, 1.5, 2**70, float("nan"), float("inf"), date(2026, 1, 1), b"\xff"),
    *("", " ", "x", "/", "-5", "1e99", "16GB", "(", "\x1b[31m", "\ud800", "0001-01-01T00:00+23:00"),
    *([], [None], [[]], ["x"], [{}], {}, {"": ""}, {1: 2}, {None: []}, {"\n": {"name": 1}}),
]
ROUNDS = 1500


def places(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


def survives(action, *arguments):
    try:
        result = action(*arguments)
        shown = [
            *getattr(result, "warnings", ()),
            *(it.name for it in getattr(result, "objects", ())),
        ]
        getattr(result, "config", None)
    except InputError as error:
        result, shown = None, [str(error)]
    assert all(text.isprintable() for text in shown)
    return result is not None


def test_damaged_objects():
    rng = random.Random(0)
    translator = Translator(Cluster())
    outcomes = []
    for _ in range(ROUNDS * 2):
        item = copy.deepcopy(rng.choice(OBJECTS))
        for _ in range(rng.randint(1, 2)):
            holder, key = rng.choice(list(places(item)))
            holder[key] = copy.deepcopy(rng.choice(JUNK))
        outcomes.append(survives(from_objects, [item]))
        survives(rng.choice([translator.apply, translator.remove]), item)
    assert 0.1 < sum(outcomes) / len(outcomes) < 0.9


@pytest.mark.parametrize("reader", [read, read_config])
def test_damaged_files(reader):
    rng = random.Random(0)
    texts = [*TEXT.split("---\n"), *map(json.dumps, OBJECTS)]
    forms = [str.encode] * 6 + [
        lambda it: it.encode("utf-16"),
        lambda it: gzip.compress(it.encode(), mtime=0),
    ]
    outcomes = []
    for _ in range(ROUNDS):
        data = bytearray(rng.choice(forms)(rng.choice(texts)))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data) + 1)
            piece = rng.choice(
                [rng.randbytes(1), b"", b"<<: ", b"&a ", b"*a", b"!!x ", b"? ", b"\n", b"["]
            )
            data[at : at + rng.choice([0, 1, 9])] = piece
        outcomes.append(survives(reader, io.BytesIO(data)))
    assert 0 < sum(outcomes) < len(outcomes)
