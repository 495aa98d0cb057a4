"""Admit no more than the cluster could soon run."""

from typing import Literal

import attrs

from batchsched.framework import Job, Plugin, Refusal, Session, argument, register_plugin
from batchsched.plugins.progress.switches import switches
from batchsched.plugins.shares import refusal


@register_plugin("overcommit")
@attrs.frozen(kw_only=True)
class Overcommit(Plugin):
    """Admit jobs while their minimums and the nodes' use stay within `factor` times the total."""

    factor: float = argument("overcommit-factor", 1.2, converter=lambda it: it if it >= 1 else 1.2)

    def admits(self, session: Session, job: Job) -> Literal[True] | Refusal | None:
        if switches(session).admit_by_placement:
            return None
        wanted = job.info.min_resources.units if job.info.min_resources else {}
        nodes, reserved = session.columns, session.reserved
        taken = {it: int(nodes.used(it).sum(dtype=float)) + reserved.get(it, 0) for it in wanted}
        millionths = round(self.factor * 10**6)
        limit = {name: session.total.get(name, 0) * millionths // 10**6 for name in wanted}
        what = f"the cluster's capacity with an overcommit factor of {self.factor:g}"
        return refusal(what, wanted, taken, limit) or True
