"""Plays events to a scheduler and to the host's own ledger, and checks each outcome."""

import json
import random
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence

import attrs

from batchsched import (
    Bind,
    Cluster,
    Config,
    ConfigWarning,
    CycleResult,
    Decision,
    Eviction,
    Inbox,
    JobInfo,
    PluginError,
    Scheduler,
    TaskInfo,
    TaskStatus,
    UsageError,
    check_invariants,
)
from batchsched.testing.checks import (
    books,
    filters,
    gangs,
    liveness,
    moves,
    progress,
    quota,
    room,
    victims,
    waste,
)
from batchsched.testing.courier import Courier, PlannedCrashError
from batchsched.testing.ledger import Ledger, reborn
from batchsched.testing.memory import Memory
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
from batchsched.testing.own_plugins import is_built_in
from batchsched.testing.promises import Promises
from batchsched.testing.scene import BrokenGuaranteeError, Scene, Seat, is_whole, job_name
from batchsched.testing.transcript import Transcript

_CHECKS = (
    *(room.check_room, room.check_cards, room.check_whole_cards, quota.check_queues),
    *(filters.check_filters, filters.check_topology, gangs.check_starts, gangs.check_ends),
    *(victims.check_purposes, victims.check_protections, victims.check_needs),
    *(waste.check_fresh_places, moves.check_moves, moves.check_held_room),
)
_MOST_ROUNDS = 60
_BEYOND_BACKOFF = 11.0
_MOST_BACKOFFS = 3


class Referee:
    """`play` raises at the first guarantee that is broken. `seen` counts what has happened.

    A plugin of the user's is taken out of `idle` once it has changed a decision.
    """

    def __init__(self, config: Config, *, idle: set[str] | None = None):
        self._courier = Courier()
        self._promises = Promises(config)
        self._promises.own.idle = set() if idle is None else idle
        self.scheduler = Scheduler(Cluster(), config.with_plugin(self._courier))
        self.ledger = Ledger()
        self.transcript = Transcript()
        self.seen = Counter[str]()
        self.now = 0.0
        self.decisions: dict[tuple[type, str], list[Decision]] = defaultdict(list)
        self._shortened: set[str] = set()
        self._nominated_at: dict[str, float] = {}
        self._contested: set[str | None] = set()
        """The queues that have had new work since the last cycle. None is for any other change."""
        self._rests_until: float | None = None
        self._memory = Memory(self.ledger)

    def play(self, event: Event) -> None:
        # A hostile host gives plugins much to warn of.
        with warnings.catch_warnings(action="ignore", category=ConfigWarning):
            self._play(event)

    def _play(self, event: Event) -> None:
        match event:
            case Cycle():
                self._cycle(event)
            case Settling():
                self._settle()
            case RunningDry():
                self._run_dry()
            case Rehearsal():
                self._rehearse()
            case Reordering():
                self._reorder(event.seed)
            case _:
                self.transcript.change(event, self._decision(event), "cluster")
                self._send(event, self.scheduler.cluster)
                self._note(event)

    def check_books(self) -> None:
        check_invariants(self.scheduler.cluster)
        books.check_books(self.scheduler.cluster, self.ledger)

    def _decision(self, change: Change) -> Decision | None:
        if not isinstance(change, Refusal):
            return None
        made = self.decisions[change.kind, change.task]
        return made[-1 - change.older] if change.older < len(made) else None

    def _send(self, change: Change, door: Cluster | Inbox) -> None:
        if isinstance(change, Report):
            door.apply(change.info)
        elif isinstance(change, Removal):
            door.remove(change.kind, change.name, uid=change.uid)
        elif decision := self._decision(change):
            door.refuse(decision, "the host said no")

    def _note(self, change: Change) -> None:
        ledger = self.ledger
        self._rests_until = None
        self._memory.note(change, self._decision(change))
        if not self._is_harmless(change):
            self._contested.add(None)
        if isinstance(change, Report):
            ledger.report(change.info)
            if isinstance(change.info, TaskInfo):
                self._promises.own.note(change.info)
        elif isinstance(change, Removal):
            ledger.remove(change)
        elif (decision := self._decision(change)) and ledger.refuse(decision):
            self.seen[f"refused {change.kind.__name__.lower()}s"] += 1
            job = ledger.tasks[decision.task].job
            if change.kind is Bind and job and not self._is_whole(job):
                self._shortened.add(job)
        if not isinstance(change, Refusal):
            # A job that is replaced or removed takes its refusals with it.
            name = change.info.name if isinstance(change, Report) else change.name
            self._shortened.discard(name)

    def _is_whole(self, name: str) -> bool:
        job = self.ledger.job(name)
        ready = [it.info for it in self.ledger.in_state("running", "succeeded") if it.job == name]
        return job is None or is_whole(job, ready)

    def _is_harmless(self, change: Change) -> bool:
        """Whether the change gives no cause to end a nomination. New work is noted by queue."""
        if isinstance(change, Removal) and change.kind is TaskInfo:
            entry = self.ledger.tasks.get(change.name)
            return entry is None or entry.state == "leaving"
        if not isinstance(change, Report):
            return False
        info = change.info
        known = self.ledger.find(type(info), info.name)
        if known is not None:
            entry = self.ledger.tasks.get(info.name)
            if isinstance(info, TaskInfo) and entry and entry.node:
                return info == attrs.evolve(entry.info, node=entry.node, cards=entry.cards)
            return known == info
        if isinstance(info, JobInfo):
            self._contested.add(info.queue)
            return all(entry.job != info.name for entry in self.ledger.tasks.values())
        if isinstance(info, TaskInfo) and info.node is None and info.nominated_node is None:
            job = self.ledger.jobs.get(info.job or "")
            self._contested.add(job.queue if job else info.queue)
            return True
        return False

    def _cycle(self, cycle: Cycle) -> Scene | None:
        self.now += cycle.after
        scheduler = self.scheduler
        promised = {name: seat.node for name, seat in self._nominees().items()}
        held_room = bool(moves.placeholders(scheduler.cluster))
        fork = scheduler.fork() if cycle.forked else None
        if cycle.forked:
            self._check_reasons()
        self._promises.own.try_without_each(scheduler, self.now)
        self.transcript.cycle(self.now, cycle, [self._decision(it) for it in cycle.meanwhile])
        if cycle.crash is not None:
            result = self._run_to_crash(cycle.crash)
            if result is None:
                return None
        else:
            restored = self._restart() if cycle.restarted else None
            result = self._run(scheduler, cycle.meanwhile)
            if restored is not None:
                self.scheduler, before = restored, result
                result = self._run(restored, cycle.meanwhile)
                self._compare("a restart changes a decision", before, result, 15)
            if fork is not None and (forks := self._run(fork, cycle.meanwhile)) != result:
                self._compare("a fork decides otherwise", result, forks)
        shortened, self._shortened = self._shortened, set()
        for change in cycle.meanwhile if cycle.crash is None else ():
            self._note(change)
            promised |= self._restored(change)
        scene = self._assume(result, promised, raced=bool(cycle.meanwhile) and cycle.crash is None)
        if held_room or moves.placeholders(self.scheduler.cluster):
            scene = attrs.evolve(scene, holds_room=True)
        for check in _CHECKS:
            check(scene)
        gangs.check_releases(scene, shortened)
        victims.check_nominees(scene, self._safe_nominees(scene))
        self._check_rest(scene)
        self._memory.check(scene, self.scheduler.cluster)
        self._remember(scene)
        return scene

    def _restart(self) -> Scheduler:
        self.seen["restarts"] += 1
        try:
            state = json.loads(json.dumps(self.scheduler.snapshot()))
        except UsageError:
            config = self._promises.config
            parts = (*config.plugins.values(), *(action for _, action in config._actions))
            if all(is_built_in(type(part)) for part in parts):
                raise
            return self.scheduler.fork()  # a user's own may store any value
        return Scheduler.restore(state, config=self.scheduler.config)

    def _restored(self, change: Change) -> dict[str, str]:
        """The nomination that the change may have brought back, which no cycle has reviewed."""
        if isinstance(change, Report) and (node := getattr(change.info, "nominated_node", None)):
            return {change.info.name: node}
        decision = self._decision(change)
        return {decision.task: decision.node} if isinstance(decision, Bind) else {}

    def _run(self, scheduler: Scheduler, meanwhile: Sequence[Change]) -> CycleResult:
        def deliver() -> None:
            for change in meanwhile:
                self._send(change, scheduler.cluster.inbox)

        self._courier.errand = deliver
        return scheduler.run_cycle(now=self.now)

    def _run_to_crash(self, fuse: int) -> CycleResult | None:
        before = self._views()
        self._courier.fuse = fuse
        try:
            return self.scheduler.run_cycle(now=self.now)
        except PluginError as error:
            if not isinstance(error.__cause__, PlannedCrashError):
                raise
        finally:
            self._courier.fuse = None
        self.seen["crashes"] += 1
        self._expect_unchanged(before, 2, "a plugin's exception changes the books")
        return None

    def _assume(self, result: CycleResult, promised: dict[str, str], *, raced: bool) -> Scene:
        ledger, tasks, jobs = self.ledger, self.scheduler.cluster.tasks, self.scheduler.cluster.jobs
        self.transcript.result(result)
        books.check_decisions(result, ledger)
        before = dict(ledger.tasks)
        ledger.assume(result, self.now)
        self.check_books()
        books.check_phases(result, self.scheduler.cluster)
        nominees = self._nominees()
        listed = {it.task: it.node for it in result.pipelined}
        if listed != {name: seat.node for name, seat in nominees.items()}:
            raise BrokenGuaranteeError(8, "the result does not list every nominee", str(listed))
        return Scene(
            promises=self._promises,
            ledger=ledger,
            before=before,
            promised=promised,
            nominees=nominees,
            stuck=frozenset(name for name, it in tasks.items() if it.status is TaskStatus.STUCK),
            unadmitted=frozenset(name for name, job in jobs.items() if job.phase == "Pending"),
            backing_off=frozenset(self._memory.refused_jobs if result.wake_at is not None else ()),
            result=result,
            now=self.now,
            raced=raced,
        )

    def _nominees(self) -> dict[str, Seat]:
        return {
            name: Seat(task.info, task.node or "", task.cards, False, True)
            for name, task in self.scheduler.cluster.tasks.items()
            if task.status is TaskStatus.PIPELINED
        }

    def _safe_nominees(self, scene: Scene) -> list[str]:
        """Those whose nomination neither the host nor the clock gave any cause to end."""
        timeout = self._promises.config.nomination_timeout
        lapsed = any(self.now >= since + timeout for since in self._nominated_at.values())
        if None in self._contested or lapsed or not self._promises.steady:
            return []
        tasks = [scene.before[name].info for name in scene.promised]
        exposed = {job_name(task) for task in tasks if task.constraints}
        for task in tasks if "proportion" in self._promises.plugins else ():
            if self._contested - {scene.job(job_name(task)).queue}:
                exposed.add(job_name(task))  # its queue's share may have shrunk
        return [task.name for task in tasks if job_name(task) not in exposed]

    def _check_rest(self, scene: Scene) -> None:
        result = scene.result
        resting = self._rests_until is not None and self.now < self._rests_until
        resting &= self._promises.steady_but_for_own and not self._courier.restless
        if resting and (scene.newcomers or result.evictions):
            details = f"{result}, with no event and no alarm before {self._rests_until}"
            raise BrokenGuaranteeError(9, "time alone changes a decision", details)
        if result.wake_at is not None and result.wake_at < self.now:
            raise BrokenGuaranteeError(9, "wake_at is in the past", f"{result} at {self.now}")

    def _remember(self, scene: Scene) -> None:
        result, since = scene.result, self._nominated_at
        self._nominated_at = {
            name: since.get(name, self.now) if name in scene.promised else self.now
            for name in scene.nominees
        }
        self._contested = {None} if scene.raced else set()
        decided: list[Decision] = [*result.binds, *result.pipelined, *result.evictions]
        for decision in decided:
            self.decisions[type(decision), decision.task].append(decision)
        busy = result.binds or result.evictions
        wake_at = float("inf") if result.wake_at is None else result.wake_at
        self._rests_until = None if busy else wake_at
        self.seen.update(
            victims.kind_of(scene, it) or "evictions with a cause" for it in result.evictions
        )
        self.seen.update(
            {
                "cycles": 1,
                "binds": len(result.binds),
                "binds of cards": sum(bool(bind.cards) for bind in result.binds),
                "binds of nominees": sum(bind.task in scene.promised for bind in result.binds),
                "nominations": len(scene.newcomers) - len(result.binds),
                "evictions": len(result.evictions),
                "evictions with a new place": sum(it.to is not None for it in result.evictions),
                "overtaken statements": len(result.refused),
            }
        )

    def _compare(
        self, check: str, one: CycleResult, other: CycleResult, guarantee: int = 9
    ) -> None:
        # One that looks at every job may notice a phase, or drop an alarm, a cycle sooner.
        if attrs.evolve(one, wake_at=other.wake_at, phases=other.phases) != other:
            raise BrokenGuaranteeError(guarantee, check, f"{one} against {other}")

    def _views(self) -> dict[str, object]:
        cluster = self.scheduler.cluster
        views: dict[str, object] = {f"job {name}": job.phase for name, job in cluster.jobs.items()}
        return views | {name: (it.status, it.node, it.cards) for name, it in cluster.tasks.items()}

    def _expect_unchanged(self, before: dict[str, object], guarantee: int, check: str) -> None:
        if changed := {name: it for name, it in self._views().items() if before.get(name) != it}:
            raise BrokenGuaranteeError(guarantee, check, str(changed))
        self.check_books()

    def _check_reasons(self) -> None:
        before, nominees = self._views(), self._nominees()
        self.transcript.call("scheduler.reasons()")
        reasons = self.scheduler.reasons()
        waiting = {entry.info.name for entry in self.ledger.in_state("waiting")}
        explained = {name for name, reason in reasons.items() if reason}
        if wrong := (waiting - explained - nominees.keys()) | (explained - waiting):
            raise BrokenGuaranteeError(10, "the reasons are not for those who wait", str(wrong))
        for name in sorted(waiting)[:1]:
            self.transcript.call(f"scheduler.explain({name!r})")
            if name in reasons and (told := self.scheduler.explain(name).reason) != reasons[name]:
                details = f"{name}: {told!r} against {reasons[name]!r}"
                raise BrokenGuaranteeError(10, "explain and reasons disagree", details)
        self._expect_unchanged(before, 10, "explaining changes the books")

    def _rehearse(self) -> None:
        self.transcript.rehearsal(self.now)
        with self.scheduler.session(now=self.now) as session:
            before = self._views()
            for _, job in sorted(session.jobs.items()):
                with session.statement(job) as statement:
                    if job.counts.pending and not statement.place():
                        statement.make_room("preempt")
                        statement.make_room("reclaim")
            self._expect_unchanged(before, 2, "a discarded statement changes the books")
        self._contested.add(None)
        self._rests_until = self._memory.last = None
        self._nominated_at = {
            name: self._nominated_at.get(name, self.now) for name in self._nominees()
        }

    def _reorder(self, seed: int) -> None:
        objects, results = self.ledger.objects(), []
        self.transcript.reordering(self.now, seed)
        for order in (objects, random.Random(seed).sample(objects, len(objects))):
            cluster = Cluster()
            for info in order:
                cluster.apply(info)
            results.append(Scheduler(cluster, self._promises.config).run_cycle(now=self.now))
        self._compare("the order of the input matters", results[0], results[1])

    def _run_dry(self) -> None:
        """A job that does not run whole never ends, so only a release can free its room."""
        promises, ledger = self._promises, self.ledger
        longest = max(promises.gang_grace, promises.config.nomination_timeout) + 1
        while self._settle() and (scene := self._settle(longest)):
            liveness.check_released(scene)
            whole = [name for name in scene.running_jobs if self._is_whole(name)]
            if not whole:
                self.seen["runs to the end"] += 1
                return
            for name in whole[::2]:
                for entry in scene.members[name]:
                    self.play(Removal(TaskInfo, entry.info.name))
                if name in ledger.jobs:
                    self.play(Removal(JobInfo, name))

    def _settle(self, pause: float = _BEYOND_BACKOFF) -> Scene | None:
        """Returns the last cycle, unless the configuration need never come to rest."""
        unserved: dict[str, Eviction] = {}
        patience = _MOST_BACKOFFS
        for _ in range(_MOST_ROUNDS):
            for entry in list(self.ledger.in_state("leaving")):
                self.play(Removal(TaskInfo, entry.info.name))
                if entry.info.managed:
                    self.play(Report(reborn(entry.info, self.now)))
            # A second look, before anything changes, shows binds that were made in vain.
            for after in (pause, 0):
                pause = _BEYOND_BACKOFF
                scene = self._cycle(Cycle(after))
                assert scene is not None
                binds, evictions = scene.result.binds, scene.result.evictions
                if not self._promises.plain_actions and any(it.for_job is None for it in evictions):
                    return None  # an action such as shuffle may well evict for ever
                for bind in binds:
                    unserved.pop(bind.job, None)
                unserved |= {it.for_job: it for it in evictions if it.for_job is not None}
                if after and not (scene.newcomers or evictions):
                    if scene.backing_off and patience:
                        pause, patience = (scene.result.wake_at or 0) - self.now + 1, patience - 1
                        break
                    self.seen["settlings"] += 1
                    waste.check_evictors(scene, unserved)
                    progress.check_starvation(scene)
                    progress.check_turns(scene, self.scheduler)
                    liveness.check_idle_room(scene, self.scheduler)
                    return scene
                if not binds:
                    break
        details = f"after {_MOST_ROUNDS} cycles, it still evicts or places tasks"
        raise BrokenGuaranteeError(8, "an unchanged cluster does not converge", details)
