"""Admit no more than a namespace's quotas allow."""

from typing import Literal

import attrs

from batchsched.framework import Job, Plugin, Refusal, Session, hook, register_plugin
from batchsched.model import JobPhase, QuotaInfo
from batchsched.plugins.shares import Units, combined, overrun


@register_plugin("resourcequota")
@attrs.frozen(kw_only=True)
class NamespaceQuota(Plugin):
    """Admit a job if each `QuotaInfo` of its namespace has room, with this cycle's admissions."""

    @hook
    def enforces(self) -> tuple[str, ...]:
        return ("quotas",)

    def admits(self, session: Session, job: Job) -> Literal[True] | Refusal:
        namespace = job.info.namespace
        quotas = session.derived(_by_namespace, lambda: _by_namespace(session)).get(namespace)
        if not quotas:
            return True
        admitted = session.once((_Admissions, namespace), _Admissions).before(job)
        wanted = _demand(job)
        for quota in quotas:
            hard, taken = quota.hard.units, combined(quota.used.units, [admitted])
            over = [
                name
                for name, amount in wanted.items()
                if amount and name in hard and taken.get(name, 0) + amount > hard[name]
            ]
            if over:
                figures = overrun(over, wanted, taken, hard)
                return Refusal(f"its minimum resources exceed the quota {quota.name!r}: {figures}")
        return True


class _Admissions:
    """The jobs of a namespace that were admitted after a vote in this session.

    A quota's `used` cannot show them yet.
    """

    def __init__(self) -> None:
        self._running_sums: list[tuple[Job, Units]] = []

    def before(self, job: Job) -> Units:
        """What the others demand. This job counts from the next vote on, if it is admitted."""
        sums = self._running_sums
        # Admissions are undone last first, so those that did not stand are at the end.
        while sums and (sums[-1][0] is job or sums[-1][0].phase is JobPhase.PENDING):
            sums.pop()
        admitted = sums[-1][1] if sums else {}
        if job.phase is JobPhase.PENDING:
            sums.append((job, combined(admitted, [_demand(job)])))
        return admitted


def _demand(job: Job) -> Units:
    demand = job.info.min_resources if job.info.quota_demand is None else job.info.quota_demand
    return {} if demand is None else demand.units


def _by_namespace(session: Session) -> dict[str, list[QuotaInfo]]:
    quotas: dict[str, list[QuotaInfo]] = {}
    for _, quota in sorted(session.quotas.items()):
        quotas.setdefault(quota.namespace, []).append(quota)
    return quotas
