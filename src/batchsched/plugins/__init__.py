"""The built-in plugins. Configurations name them; importing this package registers them."""

from batchsched.plugins import (  # noqa: F401
    binpack,
    capacity,
    cdp,
    conformance,
    drf,
    gang,
    nodegroup,
    nodeorder,
    overcommit,
    pdb,
    predicates,
    priority,
    proportion,
    resourcequota,
    sla,
)

__all__: list[str] = []
