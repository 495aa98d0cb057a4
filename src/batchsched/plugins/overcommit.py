"""Admit no more than the cluster could soon run."""

from collections.abc import Collection
from typing import Literal

import attrs

from batchsched.framework import (
    Job,
    Plugin,
    Queue,
    Refusal,
    Session,
    argument,
    hook,
    register_plugin,
)
from batchsched.plugins.progress.switches import switches
from batchsched.plugins.shares import Units, headroom, refusal


@register_plugin("overcommit")
@attrs.frozen(kw_only=True)
class Overcommit(Plugin):
    """Admit jobs while their minimums and the nodes' use stay within `factor` times the total."""

    factor: float = argument("overcommit-factor", 1.2, converter=lambda it: it if it >= 1 else 1.2)

    def admits(self, session: Session, job: Job) -> Literal[True] | Refusal | None:
        if switches(session).admit_by_placement:
            return None
        wanted = job.info.min_resources.units if job.info.min_resources else {}
        what = f"the cluster's capacity with an overcommit factor of {self.factor:g}"
        return refusal(what, wanted, *self._taken_and_limit(session, wanted)) or True

    @hook
    def admits_up_to(self, session: Session, queue: Queue | None) -> Units:
        if queue is not None or switches(session).admit_by_placement:
            return {}
        return headroom(*self._taken_and_limit(session, session.total))

    def _taken_and_limit(self, session: Session, names: Collection[str]) -> tuple[Units, Units]:
        nodes, reserved, total = session.columns, session.reserved, session.total
        taken = {it: int(nodes.used(it).sum(dtype=float)) + reserved.get(it, 0) for it in names}
        millionths = round(self.factor * 10**6)
        return taken, {name: total.get(name, 0) * millionths // 10**6 for name in names}
