"""The built-in plugins. Configurations name them; importing this package registers them."""

from batchsched.plugins import (  # noqa: F401
    binpack,
    capacity,
    cdp,
    conformance,
    deviceshare,
    drf,
    fairshare,
    fgd,
    gang,
    leftovers,
    live,
    nodegroup,
    nodeorder,
    orders,
    overcommit,
    pdb,
    predicates,
    priority,
    proportion,
    rescheduling,
    resourcequota,
    sla,
    strategy_fit,
    tdm,
    tiresias,
    usage,
)
from batchsched.plugins.progress import plugin  # noqa: F401
from batchsched.plugins.tenancy import fifo, gpu_models, minruntime, users  # noqa: F401
from batchsched.plugins.topology import aware, roles  # noqa: F401

__all__: list[str] = []
