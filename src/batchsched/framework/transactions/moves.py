"""The statements of one consolidation."""

from collections.abc import Callable, Hashable, MutableMapping
from typing import Any

from batchsched.cluster import Job
from batchsched.cluster.placeholders import Placeholder
from batchsched.framework.core.context import Context
from batchsched.framework.eviction.consolidation import Consolidation, moves_so_far, worth_trying
from batchsched.framework.transactions.statement import Statement


def consolidate(
    context: Context,
    begin: Callable[[Job], Statement],
    store: MutableMapping[Hashable, Any],
    job: Job,
    max_moves: int,
) -> bool:
    most = max(max_moves - moves_so_far(context), 0)
    if (need := worth_trying(context, job)) is None:
        return False
    with begin(job) as statement:
        consolidation = Consolidation(context, statement._victims, job, store, most)
        if not consolidation.run(need):
            return False
        statement._keep(consolidation.plan)
        if not statement.commit():
            return False
    # The host has not seen where these were, so they go straight to their new places.
    for mover, places in consolidation.places.items():
        with begin(mover) as statement:
            for task, (_, node, _, _) in places.items():
                if node is not None and not isinstance(task, Placeholder):
                    statement.pipeline(task, node)
            if any([not isinstance(task, Placeholder) for task in places]):
                statement.bind_nominees()
                statement.commit()
    return True
