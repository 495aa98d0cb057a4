"""After a refused bind, a job tries to do without that node first."""

from collections.abc import Sequence

import attrs

from batchsched.cluster import Job
from batchsched.cluster.table import Mask
from batchsched.framework.api.node_columns import Nodes
from batchsched.framework.api.rules import Filter, Reads
from batchsched.framework.core.context import Context


@attrs.frozen
class NotRefused(Filter):
    names: frozenset[str]

    reads = Reads.NODE_DESCRIPTION

    def passes(self, nodes: Nodes) -> Mask:
        return nodes.each(lambda node: node.name not in self.names).astype(bool)


def not_refused(context: Context, job: Job) -> NotRefused | None:
    backoff = context.books.backoffs.get(job)
    return NotRefused(frozenset(backoff.nodes)) if backoff and backoff.nodes else None


def attempts(context: Context, job: Job, filters: Sequence[Filter]) -> Sequence[Sequence[Filter]]:
    """The filters to place with, in turn. A score would not lead a gang out of its domain."""
    avoiding = not_refused(context, job) if context.books.backoffs else None
    return (filters,) if avoiding is None else ((*filters, avoiding), filters)
