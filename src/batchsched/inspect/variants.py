"""A fork's cluster under another configuration than its own."""

import warnings
from collections.abc import Sequence

import attrs

from batchsched.errors import ConfigWarning
from batchsched.framework.explanation.building import cause_of
from batchsched.framework.extension.config import Config
from batchsched.framework.runtime import cycle
from batchsched.inspect.pods import as_placed
from batchsched.model import TaskInfo
from batchsched.scheduler import Scheduler


def rebuilt(config: Config, **changes: object) -> Config:
    """The configuration with other `actions` or `tiers`, and without repeating its warnings."""
    parts = {"actions": [action for _, action in config._actions], "tiers": config._tiers}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConfigWarning)
        return Config(**(parts | changes), nomination_timeout=config.nomination_timeout)  # type: ignore[arg-type]


def reconfigured(fork: Scheduler, config: Config) -> Scheduler:
    """A scheduler of the fork's own cluster, which spares a second copy."""
    variant = Scheduler(fork.cluster, config)
    variant._state.store.update(fork.store)
    return variant


def without_eviction(config: Config) -> Config:
    actions = [
        action
        for name, action in config._actions
        if not action.evicts and name not in ("shuffle", "consolidate")
    ]
    return rebuilt(config, actions=actions)


def place_foreign(fork: Scheduler, tasks: Sequence[TaskInfo], now: float) -> dict[str, str]:
    """Place other schedulers' tasks as kube-scheduler would, with no queue and no victims.

    Returns why each of those that find no node waits.
    """
    if not tasks:
        return {}
    cluster, reports, reasons = fork.cluster, [], {}
    plugins = ["predicates", "nodeorder", *filter(None, [fork.config.plugins.get("deviceshare")])]
    default_scheduler = Scheduler(cluster, Config(actions="allocate", tiers=[plugins]))
    for info in tasks:
        cluster.apply(attrs.evolve(info, managed=True))
    with cycle.dry_session(default_scheduler._state, now) as session:
        for info in sorted(tasks, key=lambda info: (-info.priority, info.name)):
            task = cluster.tasks[info.name]
            with session.statement(task.job or info.name) as statement:
                placed = statement.place() and statement.commit()
            if not placed and (cause := cause_of(session, task)):
                reasons[info.name] = cause.reason
            reports.append(as_placed(info, task))
    for report in reports:
        cluster.remove(TaskInfo, report.name)
        cluster.apply(report)
    return reasons
