"""Disruption budgets."""

from collections import Counter
from collections.abc import Sequence

import attrs

from batchsched.cluster import TaskStatus
from batchsched.framework import Plugin, Session, Task, hook, register_plugin


@register_plugin("pdb")
@attrs.frozen(kw_only=True)
class DisruptionBudgets(Plugin):
    """Protect the tasks whose eviction would overspend a `BudgetInfo`."""

    stable_protection = True

    @hook
    def enforces(self) -> tuple[str, ...]:
        return ("budgets",)

    def protects(self, session: Session, victims: Sequence[Task]) -> str | None:
        running = (task for task in victims if task.status is TaskStatus.BOUND)
        spending = [budget for task in running for budget in session.budgets(task)]
        for budget, count in Counter(spending).items() if spending else ():
            if count > budget.remaining:
                return f"disruption budget {budget.name} allows {max(budget.remaining, 0)} more"
        return None
