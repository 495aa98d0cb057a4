"""What is public stays public, is documented, and needs only the core's dependencies."""

import inspect
import subprocess
import sys
from pathlib import Path

from tests import surface

RECORDED = set(Path(__file__).with_name("surface.txt").read_text().splitlines())


def test_no_public_name_or_parameter_has_gone():
    assert sorted(RECORDED - set(surface.facts())) == []


def test_nothing_is_published_by_accident():
    assert sorted(set(surface.facts()) - RECORDED) == []


def test_every_public_class_function_and_property_has_a_docstring():
    def is_bare(value):
        value = getattr(value, "__func__", value)
        documentable = inspect.isfunction(value) or isinstance(value, type | property)
        return documentable and not value.__doc__

    bare = []
    for name, value in surface.exported():
        bare += [name] * is_bare(value)
        for member, found in surface.members(value).items() if inspect.isclass(value) else ():
            bare += [f"{name}.{member}"] * is_bare(found)
    assert bare == []


def test_the_core_imports_only_its_three_dependencies():
    script = """
import sys
before = set(sys.modules)
import batchsched, batchsched.formats, batchsched.inspect, batchsched.sim
loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
print(*sorted(it for it in loaded - sys.stdlib_module_names if not it.startswith(("_", "cython"))))
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.split() == ["attr", "attrs", "batchsched", "numpy", "sortedcontainers"]
