"""A job starts whole, and ends whole."""

import attrs

from batchsched.framework import (
    Job,
    Plugin,
    Session,
    Subgroup,
    VictimUnit,
    argument,
    register_plugin,
)


@register_plugin("gang")
@attrs.frozen(kw_only=True)
class Gang(Plugin):
    """Hold jobs to their minimums. Without `evict_whole`, eviction takes only their surplus."""

    evict_whole: bool = argument("gang.evictWhole", True)

    stable_job_key = True

    def job_key(self, session: Session, job: Job) -> bool:
        return job.reaches_minimum()

    def subgroup_key(self, session: Session, subgroup: Subgroup) -> bool:
        return subgroup.counts.ready >= subgroup.policy.size

    def blocks(self, session: Session, job: Job) -> str | None:
        if job.reaches_minimum("valid"):
            return None
        if job.counts.valid < job.info.min_available:
            return f"its gang needs {job.info.min_available} tasks, and has {job.counts.valid}"
        short = [f"{n} of role {role}" for role, n in job.short_roles("valid").items()]
        short += [f"{n} subgroups of {name}" for name, n in job.short_subgroups("valid").items()]
        return f"its gang has too few tasks: it lacks {', '.join(short)}"

    def starts_whole(self, job: Job) -> bool:
        return True

    def starving(self, session: Session, job: Job) -> bool:
        return not job.reaches_minimum("placed")

    def victim_unit(self, job: Job) -> VictimUnit:
        return VictimUnit.GANG if self.evict_whole else VictimUnit.SURPLUS
