"""The built-in plugins. Configurations name them; importing this package registers them."""

from batchsched.plugins import (  # noqa: F401
    binpack,
    cdp,
    conformance,
    drf,
    gang,
    nodeorder,
    overcommit,
    pdb,
    predicates,
    priority,
    proportion,
)

__all__: list[str] = []
