"""Warnings that only the cluster and the configuration together give cause for. Each comes once."""

import warnings
from collections.abc import Iterator

from batchsched.cluster.books import Books
from batchsched.errors import ConfigWarning
from batchsched.framework.core.hooks import HookTable
from batchsched.framework.extension.session import Session
from batchsched.framework.extension.state import SchedulerState
from batchsched.framework.placement import nominations

_NAMED = 5
_AMOUNTS = ("capability", "deserved", "guarantee")
_OPTIONS = ("strict_order", "user_turns", "model_capability", "model_deserved")
_WORDS = {
    "capability": "the capability of queue",
    "deserved": "the deserved share of queue",
    "guarantee": "the guarantee of queue",
    "parent": "the limits of the parent queue",
    "open": "the closing of queue",
    "node_groups": "the node groups of queue",
    "min_runtime": "the minimum run time of queue",
    "strict_order": "the strict order (dequeueStrategy) of queue",
    "user_capability": "the cap for each user of queue",
    "user_turns": "the users' turns in queue",
    "model_capability": "the caps by GPU model of queue",
    "model_deserved": "the shares by GPU model of queue",
    "quotas": "the quota",
    "budgets": "the disruption budget",
}
_SWITCHED_OFF_BY = {
    "capability": {"enabledAllocatable"},
    "parent": {"enabledAllocatable"},
    "node_groups": {"enablePredicate"},
    "min_runtime": {"enablePreemptable", "enableReclaimable"},
    "user_capability": {"enablePredicate"},
    "user_turns": {"enableJobOrder"},
    "model_capability": {"enablePredicate"},
    "model_deserved": {"enableReclaimable"},
    "quotas": {"enableJobEnqueued"},
    "budgets": {"enablePreemptable", "enableReclaimable"},
}


def warn_of_unenforced_limits(state: SchedulerState) -> None:
    books, doubts = state.cluster._books, state.doubts
    layout = books.layout_version, bool(books.budgets.by_name)
    if layout == doubts.layout:
        return
    enforced = _enforced(state.hooks)
    if any(limit == "budgets" for limit, _ in doubts.raised):
        enforced.add("budgets")  # they come and go with jobs, so one warning must do
    ignored: dict[str, list[str]] = {}
    for limit, name in _stated(books):
        if limit not in enforced and (limit, name) not in doubts.raised:
            ignored.setdefault(limit, []).append(name)
    for limit, names in ignored.items():
        doubts.raised.update((limit, name) for name in names)
        listed = ", ".join(map(repr, sorted(names)[:_NAMED]))
        more = f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)
        _warn(f"no configured plugin enforces {_WORDS[limit]} {listed}{more}")
    doubts.layout = layout


def _enforced(hooks: HookTable) -> set[str]:
    enforced = {
        limit
        for entry, hook in hooks.enforces
        for limit in hook()
        if limit not in _SWITCHED_OFF_BY or not _SWITCHED_OFF_BY[limit] <= entry.off
    }
    if hooks.admits_all:
        enforced.discard("quotas")
    if not (hooks.evicts or hooks.shuffle_victims):
        enforced.add("budgets")
    if not hooks.evicts:
        enforced.add("min_runtime")
    return enforced


def _stated(books: Books) -> Iterator[tuple[str, str]]:
    """Each limit that the host has reported, with the name of its object."""
    for name, queue in books.queues.known.items():
        info = queue.info
        amounts = [field for field in _AMOUNTS if getattr(info, field).units]
        yield from ((field, name) for field in amounts)
        if amounts and queue.children:
            yield "parent", name
        if not info.open:
            yield "open", name
        if info.node_groups is not None:
            yield "node_groups", name
        if info.preempt_min_runtime or info.reclaim_min_runtime:
            yield "min_runtime", name
        if info.user_capability.units:
            yield "user_capability", name
        yield from ((field, name) for field in _OPTIONS if getattr(info, field))
    yield from (("quotas", name) for name in books.quotas)
    yield from (("budgets", name) for name in books.budgets.by_name)


def warn_of_idle_nominees(session: Session) -> None:
    """For a cycle in which no action tried to bind a nominee."""
    context, raised = session._context, session._state.doubts.raised
    mark, doubt = context.journal.mark(), ("nominees", "")
    for job in nominations.nominees_by_job(context) if doubt not in raised else ():
        if any(task._since is context.journal.moment for task in job._tasks.values()):
            continue  # its turn may come in the next cycle
        if job in session._worklist.jobs and nominations.bind_nominees(
            context, job, anywhere=False
        ):
            context.journal.unwind(mark)
            raised.add(doubt)
            _warn(
                f"the room held for {job.name} is free, but no action binds nominated tasks; "
                "call Statement.bind_nominees in yours, or add allocate"
            )
            return


def _warn(message: str) -> None:
    warnings.warn(message, ConfigWarning, stacklevel=2)
