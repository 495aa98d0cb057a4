"""Namespaces, and the limits that apply within one."""

from collections.abc import Mapping, Sequence

import attrs

from batchsched.model.frozen import EMPTY
from batchsched.model.info import DEFAULT_NAMESPACE, Named, TaskInfo, as_listed
from batchsched.model.resource import NOTHING
from batchsched.model.resource_list import Resource
from batchsched.model.selector import Selector


@attrs.frozen(repr=False)
class NamespaceInfo(Named):
    """Gives a namespace the labels that a `namespace_selector` looks at."""

    name: str
    labels: Mapping[str, str] = attrs.field(default=EMPTY, kw_only=True)


@attrs.frozen(repr=False, kw_only=True)
class BudgetInfo(Named):
    """A disruption budget: only `allowed` more of the selected tasks may be evicted.

    Evictions spend it until the host applies it again. Tasks in `disrupted` are already paid for.
    """

    name: str = attrs.field(kw_only=False)
    selector: Selector
    allowed: int
    namespace: str = DEFAULT_NAMESPACE
    disrupted: Sequence[str] = ()

    def covers(self, task: TaskInfo) -> bool:
        """Whether evicting `task` spends this budget. An empty selector covers nothing."""
        return (
            task.namespace == self.namespace
            and bool(self.selector.labels or self.selector.requirements)
            and self.selector.matches(task.labels)
            and task.name not in self.disrupted
        )


@attrs.frozen(repr=False, kw_only=True)
class QuotaInfo(Named):
    """A namespace's quota: jobs are admitted while `used` and their demand stay within `hard`."""

    name: str = attrs.field(kw_only=False)
    hard: Resource = attrs.field(eq=as_listed)
    used: Resource = NOTHING
    namespace: str = DEFAULT_NAMESPACE

    def _validate(self) -> None:
        Named._validate(self)
        self._not_negative("hard", self.hard)
