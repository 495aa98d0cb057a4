"""The tasks that a filter holds against a node, told from the tallies that it read."""

from collections.abc import Hashable, Iterator

from batchsched.cluster import Node, Tally, Task
from batchsched.framework.api.node_columns import Nodes
from batchsched.framework.core.context import Context
from batchsched.framework.eviction.scope import Scope
from batchsched.model.selector import NODE_NAME


class Culprits:
    """Serves one plan, whose own members are never among them."""

    def __init__(self, context: Context, scope: Scope):
        self._context = context
        self._scope = scope
        self._counted: dict[tuple[Tally, Hashable], list[Task]] = {}

    def anywhere(self, view: Nodes) -> list[Task]:
        """The candidates that count in what a filter read through `view`."""
        reads = [(tally, key) for tally, key in view._read if isinstance(tally, Tally)]
        return [task for read in dict.fromkeys(reads) for task in self._counting(*read)]

    def may_change(self, view: Nodes) -> bool:
        """Whether any victim could change what the filter read."""
        if any(isinstance(what, Tally) for what, _ in view._read):
            return bool(self.anywhere(view))
        return True

    def against(self, node: Node, view: Nodes) -> Iterator[Task]:
        """Those in the node's domains; all of them, if the filter summed over no domain."""
        labels = [what for what, _ in view._read if isinstance(what, str)]
        nodes = self._context.books.nodes
        for task in self.anywhere(view):
            other = nodes.get(task.node or "")
            if (
                other is node
                or (len(view) > 1 and not labels)
                or "" in labels  # it summed over all nodes, also lost ones
                or (other is not None and any(_beside(node, other, label) for label in labels))
            ):
                yield task

    def _counting(self, tally: Tally, key: Hashable) -> list[Task]:
        if (tally, key) not in self._counted:
            context = self._context
            nodes = sorted(context.books.tally(tally).sums.get(key, ()), key=lambda node: node.name)
            tasks = [task for node in nodes for task in node._tasks.values()]
            # The plan's victims so far may yet be restored.
            covered = [*self._scope.covered(context, tasks), *context.open_victims()]
            self._counted[tally, key] = [t for t in covered if key in dict(tally.amounts(t))]
        return self._counted[tally, key]


def _beside(node: Node, other: Node, label: str) -> bool:
    return label != NODE_NAME and node.info.labels.get(label) == other.info.labels.get(label)
