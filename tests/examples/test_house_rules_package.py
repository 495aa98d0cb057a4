"""The plugin package, built as a wheel and unpacked where only one subprocess looks."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from batchsched import Config, ConfigError

PACKAGE = Path(__file__).parents[2] / "examples" / "house-rules"


def test_its_own_tests_pass_once_its_wheel_is_installed(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=PACKAGE, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    path = filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")])
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(path)}

    tests = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", PACKAGE]
    run = subprocess.run(tests, cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert run.returncode == 0, run.stdout + run.stderr


@pytest.mark.parametrize("content", [{"tiers": [["per-node"]]}, {"actions": "time-limit"}])
def test_its_names_are_unknown_where_it_is_not_installed(content):
    with pytest.raises(ConfigError, match="unknown"):
        Config.from_dict(content)
