"""A hostile host: each move is a few events, chosen by what is on its ledger."""

import random
from collections.abc import Callable, Iterator
from typing import Any

import attrs

from batchsched import (
    Bind,
    BudgetInfo,
    CardShare,
    Eviction,
    HyperNodeInfo,
    JobInfo,
    NodeInfo,
    Nomination,
    QueueInfo,
    Resource,
    TaskInfo,
    TaskPhase,
)
from batchsched.testing.ledger import Entry, Ledger, State, reborn
from batchsched.testing.makers import APPS, JOBS, LONERS, NODES, PARENTS, QUEUES, RACKS, Maker
from batchsched.testing.moves import (
    Change,
    Cycle,
    Event,
    Refusal,
    Rehearsal,
    Removal,
    Reordering,
    Report,
    RunningDry,
    Settling,
)

_STRANGERS = ("x0", "x1", "x2")


class Host:
    def __init__(self, maker: Maker, ledger: Ledger):
        self._make = maker
        self._ledger = ledger
        self._now = 0.0
        # A calm host leaves nominations the time to be met; a wild one finds the races.
        wildness = maker.one_of(1, 0.2, 0.2, 1, 3)
        self._changes: dict[Callable[[], Iterator[Change]], float] = {
            self._submit: 24,
            self._finish: 3,
            self._complete: 1.5,
            self._confirm: 6,
            self._terminate: 12,
            self._repeat: 2,
            self._refuse: 6 * wildness,
            self._change_task: 4 * wildness,
            self._change_job: 3 * wildness,
            self._change_node: 4 * wildness,
            self._change_queue: 2 * wildness,
            self._change_surroundings: 2 * wildness,
            self._bind_behind_its_back: 3 * wildness,
        }

    def start(self) -> list[Event]:
        """A new cluster, and its first cycle."""
        return [*map(Report, self._make.cluster()), Cycle()]

    def step(self, dice: random.Random, now: float) -> list[Event]:
        """The events of one move."""
        make = self._make
        make.dice, self._now = dice, now
        if not make.chance(0.36):
            return [*self.changes()]
        if make.features.progress and make.chance(0.04):
            return [RunningDry()]
        if make.chance(0.1):
            return [*self._contest(), Settling()]
        if make.chance(0.07):
            probes: list[Event] = [
                Settling(),
                Settling(),
                Rehearsal(),
                Reordering(dice.randrange(100)),
            ]
            return [make.one_of(*probes)]
        after = (
            make.one_of(40, 599, 601, 40000) if make.chance(0.08) else make.one_of(0, 0, 1, 3, 11)
        )
        if make.chance(0.03):
            return [Cycle(after, crash=dice.randrange(8))]
        if not make.chance(0.22):
            copied = make.chance(0.35)
            restarted = copied and (now + after) % 3 == 1  # rarely, so that caches grow old
            return [Cycle(after, forked=copied and not restarted, restarted=restarted)]
        work = [*self._submit()] if make.chance(0.5) else []  # so that there is a plan to overtake
        return [*work, Cycle(after, (*self.changes(), *self.changes()), forked=make.chance(0.35))]

    def changes(self) -> list[Change]:
        moves, weights = list(self._changes), list(self._changes.values())
        for _ in range(5):
            if changes := list(self._make.dice.choices(moves, weights)[0]()):
                return changes
        return []

    def _some(self, *states: State) -> list[Entry]:
        """One, or about half, or all of the tasks in these states."""
        entries, make = list(self._ledger.in_state(*states)), self._make
        share = make.one_of(0, 0.5, 1)
        return [it for it in entries if make.chance(share)] or self._one(*states)

    def _one(self, *states: State) -> list[Entry]:
        entries = list(self._ledger.in_state(*states) if states else self._ledger.tasks.values())
        return [self._make.one_of(*entries)] if entries else []

    def _members(self, job: str) -> list[TaskInfo]:
        return [entry.info for entry in self._ledger.tasks.values() if entry.job == job]

    def _submit(self) -> Iterator[Change]:
        make, name = self._make, self._make.one_of(*JOBS, *LONERS)
        for _ in range(3):  # rather add to the work that runs than replace it
            if any(it.job == name for it in self._ledger.in_state("running")):
                name = make.one_of(*JOBS, *LONERS)
        if name in LONERS:
            yield Report(make.loner(name, self._now))
            return
        yield from (Removal(TaskInfo, task.name) for task in self._members(name))
        objects = make.gang(name, self._now)
        if make.chance(0.3):
            make.dice.shuffle(objects)
        yield from map(Report, objects[: 1 if make.rarely(0.05) else None])

    def _contest(self) -> Iterator[Event]:
        """All work makes way for a few jobs, which arrive together or in two waves."""
        make = self._make
        yield from (Removal(TaskInfo, name) for name in self._ledger.tasks)
        yield from (Removal(JobInfo, name) for name in self._ledger.jobs)
        gangs, loners = make.one_of((0, 6), (1, 4), (2, 2), (3, 0))
        arrivals = [make.gang(name, self._now) for name in JOBS[:gangs]]
        arrivals += [[make.loner(name, self._now)] for name in LONERS[:loners]]
        make.dice.shuffle(arrivals)
        for objects in arrivals:
            yield from map(Report, objects)
            yield from [Cycle()] * make.chance(0.3)

    def _finish(self) -> Iterator[Change]:
        for entry in self._one():
            yield from (Removal(TaskInfo, it.name, it.uid) for it in self._members(entry.job or ""))
            yield Removal(JobInfo, entry.job) if entry.job else Removal(TaskInfo, entry.info.name)

    def _complete(self) -> Iterator[Change]:
        """A job's tasks succeed, or are cleared away once they have. The job stays."""
        for entry in self._one("running", "succeeded"):
            for task in self._members(entry.job or ""):
                if entry.state == "succeeded":
                    yield Removal(TaskInfo, task.name, task.uid)
                else:
                    yield Report(attrs.evolve(task, phase=TaskPhase.SUCCEEDED))

    def _confirm(self) -> Iterator[Change]:
        for entry in self._some("running"):
            if entry.bind is not None:
                yield _on_its_node(entry)

    def _terminate(self) -> Iterator[Change]:
        make = self._make
        for entry in self._some("leaving"):
            task = entry.info
            if entry.eviction is not None and make.chance(0.3):
                yield _on_its_node(entry, phase=TaskPhase.TERMINATING)
                continue
            returns = task.managed and make.chance(0.7)
            if not returns or make.chance(0.8):
                yield Removal(TaskInfo, task.name, task.uid)
            if returns:
                yield Report(reborn(task, self._now))
                if make.chance(0.2):
                    yield Removal(TaskInfo, task.name, task.uid)  # late, and about its past life

    def _repeat(self) -> Iterator[Change]:
        make = self._make
        yield Report(make.one_of(*self._ledger.objects()))
        for entry in self._one("running", "leaving"):  # a report from before the decision
            yield Report(attrs.evolve(entry.info, images=[make.one_of("old", "older")]))

    def _refuse(self) -> Iterator[Change]:
        make, tasks = self._make, self._ledger.tasks
        open_ = [Refusal(Bind, name) for name, entry in tasks.items() if entry.bind]
        open_ += [Refusal(Eviction, name) for name, entry in tasks.items() if entry.eviction] * 3
        if open_ and make.chance(0.75):
            yield from (make.one_of(*open_) for _ in range(make.one_of(1, 1, 3)))
            return
        for entry in self._one():
            kinds: list[Any] = [Nomination, Bind, Eviction]
            yield Refusal(make.one_of(*kinds), entry.info.name, older=make.one_of(0, 1))

    def _change_task(self) -> Iterator[Change]:
        make = self._make
        for entry in self._one():
            task = entry.info
            changes: list[dict[str, Any]] = [
                {"requests": make.requests()},
                {"labels": {**task.labels, "app": make.one_of(*APPS)}},
                {"priority": make.priority()},
                {"preemptable": not task.preemptable},
                {"gates": [] if task.gates or entry.node else ["wait"]},
                {"nominated_node": make.one_of(*NODES[:3])},
                {"phase": make.one_of(*TaskPhase)},
                {"phase": make.one_of(TaskPhase.SUCCEEDED, TaskPhase.TERMINATING)},
            ]
            if entry.state in ("succeeded", "failed", "absent") or make.chance(0.1):
                gone = make.chance(0.5)
                yield Removal(TaskInfo, task.name) if gone else Report(reborn(task, self._now))
            elif task.phase is not TaskPhase.TERMINATING:
                yield Report(attrs.evolve(task, **make.one_of(*changes)))

    def _change_job(self) -> Iterator[Change]:
        make, name = self._make, self._make.one_of(*JOBS)
        job, fresh = self._ledger.jobs.get(name), make.job(name, self._members(name), self._now)
        if job is None:
            yield from [Report(fresh)] * bool(self._members(name))
        elif make.chance(0.15):
            yield Removal(JobInfo, name, make.one_of(None, job.uid, "another"))
        else:
            field = make.one_of(
                "priority", "min_available", "queue", "uid", "subgroups", "topology"
            )
            yield Report(attrs.evolve(job, **{field: getattr(fresh, field)}))

    def _change_node(self) -> Iterator[Change]:
        make, nodes = self._make, self._ledger.nodes
        name = make.one_of(*NODES[: len(nodes) + 1])
        fresh = make.node(name)
        if fresh.usage is not None:
            fresh = attrs.evolve(fresh, usage=attrs.evolve(fresh.usage, at=self._now))
        if name not in nodes or make.chance(0.4):
            yield Report(fresh)
        elif make.chance(0.5):
            yield Removal(NodeInfo, name)
            yield from [Report(nodes[name])] * make.chance(0.3)
        else:
            halved = {it: n // 2 for it, n in nodes[name].allocatable.units.items()}
            yield Report(attrs.evolve(nodes[name], allocatable=Resource.from_units(halved)))

    def _change_queue(self) -> Iterator[Change]:
        make = self._make
        name = make.one_of(*QUEUES, *PARENTS * make.features.queue_tree)
        yield Removal(QueueInfo, name) if make.chance(0.15) else Report(make.queue(name))

    def _change_surroundings(self) -> Iterator[Change]:
        make, gone = self._make, self._make.chance(0.2)
        if make.features.budgets and make.chance(0.6):
            app = make.one_of(*APPS)
            yield Removal(BudgetInfo, app) if gone else Report(make.budget(app))
        if make.features.topology and make.chance(0.4):
            name = make.one_of(*RACKS, "spine")
            yield Removal(HyperNodeInfo, name) if gone else Report(make.hypernode(name))
        if make.features.quotas and make.chance(0.5):
            yield Report(make.quota())

    def _bind_behind_its_back(self) -> Iterator[Change]:
        """A second scheduler places a task of its own, or wins the race for one of ours."""
        make = self._make
        node, name = make.one_of(*NODES[: len(self._ledger.nodes) + 1]), make.one_of(*_STRANGERS)
        if make.chance(0.3):
            for entry in self._one("waiting", "running", "leaving"):
                if entry.info.node is None and entry.info.phase is TaskPhase.ACTIVE:
                    yield Report(attrs.evolve(entry.info, node=node, gates=()))
        elif name in self._ledger.tasks:
            yield Removal(TaskInfo, name)
        else:
            task = make.task(name, self._now)
            cards = [CardShare("c0", memory=600, cores=50)] * len(task.card_requests)
            yield Report(attrs.evolve(task, managed=False, node=node, cards=cards))


def _on_its_node(entry: Entry, **changes: Any) -> Report:
    return Report(attrs.evolve(entry.info, node=entry.node, cards=entry.cards, **changes))
