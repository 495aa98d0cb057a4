"""The host's calls to the scheduler, and the checks that need only a second opinion or look."""

import json
import random
from collections import Counter, defaultdict
from collections.abc import Sequence

import attrs

from batchsched import (
    Cluster,
    CycleResult,
    Decision,
    Inbox,
    PluginError,
    Scheduler,
    TaskStatus,
    UsageError,
    check_invariants,
)
from batchsched.testing.checks import books
from batchsched.testing.courier import Courier, PlannedCrashError
from batchsched.testing.ledger import Ledger
from batchsched.testing.moves import Change, Cycle, Refusal, Removal, Report
from batchsched.testing.own_plugins import is_built_in
from batchsched.testing.promises import Promises
from batchsched.testing.scene import BrokenGuaranteeError, Seat
from batchsched.testing.transcript import Transcript


class Driver:
    """Makes each call, and writes it in the `transcript`. It reads the ledger, and never writes."""

    def __init__(self, promises: Promises, ledger: Ledger, seen: Counter[str]):
        self._promises, self._ledger, self._seen = promises, ledger, seen
        self._decisions: dict[tuple[type, str], list[Decision]] = defaultdict(list)
        self.courier = Courier()
        self.scheduler = Scheduler(Cluster(), promises.config.with_plugin(self.courier))
        self.transcript = Transcript()

    def refused_by(self, change: Change) -> Decision | None:
        if not isinstance(change, Refusal):
            return None
        made = self._decisions[change.kind, change.task]
        return made[-1 - change.older] if change.older < len(made) else None

    def remember(self, result: CycleResult) -> None:
        """Keep the decisions, for later refusals to name."""
        decided: list[Decision] = [*result.binds, *result.pipelined, *result.evictions]
        for decision in decided:
            self._decisions[type(decision), decision.task].append(decision)

    def nominees(self) -> dict[str, Seat]:
        return {
            name: Seat(task.info, task.node or "", task.cards, False, True)
            for name, task in self.scheduler.cluster.tasks.items()
            if task.status is TaskStatus.PIPELINED
        }

    def tell(self, change: Change) -> None:
        self.transcript.change(change, self.refused_by(change), "cluster")
        self._send(change, self.scheduler.cluster)

    def _send(self, change: Change, door: Cluster | Inbox) -> None:
        if isinstance(change, Report):
            door.apply(change.info)
        elif isinstance(change, Removal):
            door.remove(change.kind, change.name, uid=change.uid)
        elif decision := self.refused_by(change):
            door.refuse(decision, "the host said no")

    def run(self, cycle: Cycle, now: float) -> CycleResult | None:
        """None if the cycle crashed, as it was meant to."""
        scheduler = self.scheduler
        fork = scheduler.fork() if cycle.forked else None
        if cycle.forked:
            self._check_reasons()
        self._promises.own.try_without_each(scheduler, now)
        self.transcript.cycle(now, cycle, [self.refused_by(it) for it in cycle.meanwhile])
        if cycle.crash is not None:
            return self._run_to_crash(cycle.crash, now)
        restored = self._restart() if cycle.restarted else None
        result = self._run(scheduler, cycle.meanwhile, now)
        if restored is not None:
            self.scheduler, before = restored, result
            result = self._run(restored, cycle.meanwhile, now)
            _compare(15, "a restart changes a decision", before, result)
        if fork is not None:
            _compare(9, "a fork decides otherwise", result, self._run(fork, cycle.meanwhile, now))
        return result

    def _run(self, scheduler: Scheduler, meanwhile: Sequence[Change], now: float) -> CycleResult:
        def deliver() -> None:
            for change in meanwhile:
                self._send(change, scheduler.cluster.inbox)

        self.courier.errand = deliver
        return scheduler.run_cycle(now=now)

    def _run_to_crash(self, fuse: int, now: float) -> CycleResult | None:
        before = self._views()
        self.courier.fuse = fuse
        try:
            return self.scheduler.run_cycle(now=now)
        except PluginError as error:
            if not isinstance(error.__cause__, PlannedCrashError):
                raise
        finally:
            self.courier.fuse = None
        self._seen["crashes"] += 1
        self._expect_unchanged(before, 2, "a plugin's exception changes the books")
        return None

    def _restart(self) -> Scheduler:
        self._seen["restarts"] += 1
        try:
            state = json.loads(json.dumps(self.scheduler.snapshot()))
        except UsageError:
            config = self._promises.config
            parts = (*config.plugins.values(), *(action for _, action in config._actions))
            if all(is_built_in(type(part)) for part in parts):
                raise
            return self.scheduler.fork()  # a user's own may store any value
        return Scheduler.restore(state, config=self.scheduler.config)

    def check_books(self) -> None:
        check_invariants(self.scheduler.cluster)
        books.check_books(self.scheduler.cluster, self._ledger)

    def _views(self) -> dict[str, object]:
        cluster = self.scheduler.cluster
        views: dict[str, object] = {f"job {name}": job.phase for name, job in cluster.jobs.items()}
        return views | {name: (it.status, it.node, it.cards) for name, it in cluster.tasks.items()}

    def _expect_unchanged(self, before: dict[str, object], guarantee: int, check: str) -> None:
        if changed := {name: it for name, it in self._views().items() if before.get(name) != it}:
            raise BrokenGuaranteeError(guarantee, check, str(changed))
        self.check_books()

    def _check_reasons(self) -> None:
        before, nominees = self._views(), self.nominees()
        self.transcript.call("scheduler.reasons()")
        reasons = self.scheduler.reasons()
        waiting = {entry.info.name for entry in self._ledger.in_state("waiting")}
        explained = {name for name, reason in reasons.items() if reason}
        if wrong := (waiting - explained - nominees.keys()) | (explained - waiting):
            raise BrokenGuaranteeError(10, "the reasons are not for those who wait", str(wrong))
        for name in sorted(waiting)[:1]:
            self.transcript.call(f"scheduler.explain({name!r})")
            if name in reasons and (told := self.scheduler.explain(name).reason) != reasons[name]:
                details = f"{name}: {told!r} against {reasons[name]!r}"
                raise BrokenGuaranteeError(10, "explain and reasons disagree", details)
        self._expect_unchanged(before, 10, "explaining changes the books")

    def rehearse(self, now: float) -> None:
        self.transcript.rehearsal(now)
        with self.scheduler.session(now=now) as session:
            before = self._views()
            for _, job in sorted(session.jobs.items()):
                with session.statement(job) as statement:
                    if job.counts.pending and not statement.place():
                        statement.make_room("preempt")
                        statement.make_room("reclaim")
            self._expect_unchanged(before, 2, "a discarded statement changes the books")

    def reorder(self, seed: int, now: float) -> None:
        objects, results = self._ledger.objects(), []
        self.transcript.reordering(now, seed)
        for order in (objects, random.Random(seed).sample(objects, len(objects))):
            cluster = Cluster()
            for info in order:
                cluster.apply(info)
            results.append(Scheduler(cluster, self._promises.config).run_cycle(now=now))
        _compare(9, "the order of the input matters", results[0], results[1])


def _compare(guarantee: int, check: str, one: CycleResult, other: CycleResult) -> None:
    # One that looks at every job may notice a phase, or drop an alarm, a cycle sooner.
    if attrs.evolve(one, wake_at=other.wake_at, phases=other.phases) != other:
        raise BrokenGuaranteeError(guarantee, check, f"{one} against {other}")
