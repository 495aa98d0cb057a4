"""The system's own tasks are never evicted."""

from collections.abc import Sequence

import attrs

from batchsched.framework import Plugin, Session, Task, register_plugin


@register_plugin("conformance")
@attrs.frozen(kw_only=True)
class Conformance(Plugin):
    """Protect critical tasks, and those of the namespace kube-system."""

    stable_protection = True

    def protects(self, session: Session, victims: Sequence[Task]) -> str | None:
        for task in victims:
            if task.info.critical or task.info.namespace == "kube-system":
                return f"{task.name} is a critical system task"
        return None
