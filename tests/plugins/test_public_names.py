"""Built-in plugins and actions use only what a user's own may."""

import ast
from pathlib import Path

import pytest

import batchsched
import batchsched.framework

ROOT = Path(batchsched.__file__).parent
PUBLIC = {*batchsched.__all__, *batchsched.framework.__all__}
EXPORTERS = {f"batchsched.{name}" for name in ("cluster", "errors", "framework", "model")}
"""Layers forbid importing `batchsched` itself, so its names come from where it takes them."""
OWN = ("batchsched.plugins", "batchsched.actions")
NAMED_TUPLES = {"_replace", "_asdict", "_fields", "_make"}


def private_uses(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name.startswith("batchsched"))
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            if module.startswith(("batchsched", ".")) and not module.startswith(OWN):
                for alias in node.names:
                    if module not in EXPORTERS or alias.name not in PUBLIC:
                        yield f"{module}.{alias.name}"
        elif isinstance(node, ast.Attribute) and node.attr.startswith("_"):
            own = ast.unparse(node.value) in ("self", "cls", "super()")
            if not (own or node.attr.endswith("__") or node.attr in NAMED_TUPLES):
                yield ast.unparse(node)


@pytest.mark.parametrize("package", ["plugins", "actions"])
def test_built_ins_use_only_public_names(package):
    found = {
        str(path.relative_to(ROOT)): list(private_uses(path.read_text(encoding="utf-8")))
        for path in (ROOT / package).rglob("*.py")
    }
    assert len(found) > 5
    assert {path: uses for path, uses in found.items() if uses} == {}


@pytest.mark.parametrize(
    "source",
    [
        "from batchsched.model.resource import SLOTS",
        "from batchsched.model import Constraint",
        "import batchsched.cluster.books",
        "job._tasks",
    ],
)
def test_a_private_name_is_noticed(source):
    assert list(private_uses(source))
