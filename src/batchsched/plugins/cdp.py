"""Cooldown protection: a task that has just started gets time to work."""

from collections.abc import Sequence

import attrs

from batchsched.cluster import TaskStatus
from batchsched.framework import Plugin, Session, Task, register_plugin


@register_plugin("cdp")
@attrs.frozen(kw_only=True)
class Cooldown(Plugin):
    """Protect a task for `TaskInfo.cooldown` seconds after its start."""

    def protects(self, session: Session, victims: Sequence[Task]) -> str | None:
        for task in victims:
            cooldown = task.info.cooldown
            cooling = cooldown > 0 and task.status is TaskStatus.BOUND
            if cooling and not session.has_passed(task.started + cooldown):
                return f"{task.name} is in its cooldown of {cooldown:g} s"
        return None
