"""The built-in plugins. Configurations name them; importing this package registers them."""

from batchsched.plugins import (  # noqa: F401
    binpack,
    capacity,
    cdp,
    conformance,
    drf,
    fairshare,
    gang,
    nodegroup,
    nodeorder,
    overcommit,
    pdb,
    predicates,
    priority,
    proportion,
    rescheduling,
    resourcequota,
    sla,
    tdm,
)
from batchsched.plugins.topology import aware, roles  # noqa: F401

__all__: list[str] = []
