"""New tasks whose partner was placed before them in this session, and has been taken back since."""

from collections.abc import Mapping, Sequence

from batchsched.cluster import Task
from batchsched.cluster.status import ALLOCATED
from batchsched.cluster.task import State
from batchsched.framework.api.node_columns import Nodes
from batchsched.framework.core.context import Context
from batchsched.framework.eviction.victims import Victim


def release_orphans(context: Context, victims: Sequence[Victim]) -> bool:
    """Take back all that their jobs were given, unless those evicted for it. True if any were."""
    journal = context.journal
    gone = {
        task: state
        for victim in victims
        for task, state in victim.before.items()
        if state[3] is journal.moment and task.node != state[1]
    }
    served = [job for jobs in context.served_queues.values() for job in jobs] if gone else []
    gangs = [
        [t for t in job._tasks.values() if t._since is journal.moment and t.status in ALLOCATED]
        for job in served
        if job not in context.evictors
    ]
    count = len(gangs)
    while orphans := next((it for it in gangs if _lost_a_partner(context, it, gone)), None):
        gangs.remove(orphans)
        for task in orphans:
            gone[task] = task._state
            journal.release(task)
    return len(gangs) < count


def _lost_a_partner(context: Context, tasks: Sequence[Task], gone: Mapping[Task, State]) -> bool:
    journal, mark = context.journal, context.journal.mark()
    for task in tasks:
        filters = context.shapes.of(task).cross_node_filters
        if checks := [check for check in filters if not check.rule.eviction_helps]:
            row = context.node(task.node or "")._row
            journal.release(task)
            failing = [check for check in checks if not check.run(Nodes(context.books))[row]]
            for other, state in gone.items() if failing else ():
                journal.move(other, state)
            lost = any([check.run(Nodes(context.books))[row] for check in failing])
            journal.unwind(mark)
            if lost:
                return True
    return False
