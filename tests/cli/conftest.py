import gc
import json
from pathlib import Path
from typing import NamedTuple

import pytest

from batchsched.cli import main

GUIDE = Path(__file__).parents[2] / "docs" / "operators"


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def run(capsys, monkeypatch):
    """Runs a command line in the folder of the operator's guide."""
    monkeypatch.chdir(GUIDE)

    def run(line, *more):
        status = main([*line.split(), *map(str, more)])
        return Run(status, *capsys.readouterr())

    yield run
    gc.unfreeze()
