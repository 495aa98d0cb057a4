"""Plays events to a scheduler and to the host's own ledger, and checks each outcome."""

import warnings
from collections import Counter

import attrs

from batchsched import (
    Bind,
    Config,
    ConfigWarning,
    CycleResult,
    Eviction,
    JobInfo,
    QueueInfo,
    Scheduler,
    TaskInfo,
    TaskStatus,
)
from batchsched.testing.checks import (
    books,
    filters,
    gangs,
    liveness,
    moves,
    progress,
    queue_options,
    quota,
    room,
    victims,
    waste,
)
from batchsched.testing.driver import Driver
from batchsched.testing.exposure import Exposure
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
from batchsched.testing.promises import Promises
from batchsched.testing.scene import BrokenGuaranteeError, Scene, is_whole

_CHECKS = (
    *(room.check_room, room.check_cards, room.check_whole_cards, quota.check_queues),
    *(filters.check_filters, filters.check_topology, gangs.check_starts, gangs.check_ends),
    *(victims.check_purposes, victims.check_protections, victims.check_needs),
    *(waste.check_fresh_places, moves.check_moves, moves.check_held_room),
    *(queue_options.check_user_caps, queue_options.check_model_caps, queue_options.check_run_times),
)
_MOST_ROUNDS = 60
_BEYOND_BACKOFF = 11.0
_MOST_BACKOFFS = 3


class Referee:
    """`play` raises at the first guarantee that is broken. `seen` counts what has happened.

    A plugin of the user's is taken out of `idle` once it has changed a decision.
    """

    def __init__(self, config: Config, *, idle: set[str] | None = None):
        self._promises = Promises(config)
        self._promises.own.idle = set() if idle is None else idle
        self.ledger = Ledger()
        self.seen = Counter[str]()
        self.now = 0.0
        self._driver = Driver(self._promises, self.ledger, self.seen)
        self.transcript = self._driver.transcript
        self._shortened: set[str] = set()
        self._exposure = Exposure(self.ledger)
        self._rests_until: float | None = None
        self._memory = Memory(self.ledger)

    @property
    def scheduler(self) -> Scheduler:
        return self._driver.scheduler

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
                self._driver.rehearse(self.now)
                self._exposure.note_session(self._driver.nominees(), self.now)
                self._rests_until = self._memory.last = None
            case Reordering():
                self._driver.reorder(event.seed, self.now)
            case _:
                self._driver.tell(event)
                self._note(event)

    def _note(self, change: Change) -> None:
        ledger, decision = self.ledger, self._driver.refused_by(change)
        self._rests_until = None
        self._memory.note(change, decision)
        self._exposure.note(change)
        if isinstance(change, Report):
            ledger.report(change.info)
            if isinstance(change.info, TaskInfo):
                self._promises.own.note(change.info)
            elif isinstance(change.info, QueueInfo):
                self._promises.note(change.info)
        elif isinstance(change, Removal):
            ledger.remove(change)
        elif decision and ledger.refuse(decision):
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

    def _cycle(self, cycle: Cycle) -> Scene | None:
        self.now += cycle.after
        promised = {name: seat.node for name, seat in self._driver.nominees().items()}
        held_room = bool(moves.placeholders(self.scheduler.cluster))
        if (result := self._driver.run(cycle, self.now)) is None:
            return None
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
        victims.check_nominees(scene, self._exposure.safe_nominees(scene))
        self._check_rest(scene)
        self._memory.check(scene, self.scheduler.cluster)
        self._remember(scene)
        return scene

    def _restored(self, change: Change) -> dict[str, str]:
        """The nomination that the change may have brought back, which no cycle has reviewed."""
        if isinstance(change, Report) and (node := getattr(change.info, "nominated_node", None)):
            return {change.info.name: node}
        decision = self._driver.refused_by(change)
        return {decision.task: decision.node} if isinstance(decision, Bind) else {}

    def _assume(self, result: CycleResult, promised: dict[str, str], *, raced: bool) -> Scene:
        ledger, tasks, jobs = self.ledger, self.scheduler.cluster.tasks, self.scheduler.cluster.jobs
        self.transcript.result(result)
        books.check_decisions(result, ledger)
        before = dict(ledger.tasks)
        ledger.assume(result, self.now)
        self._driver.check_books()
        books.check_phases(result, self.scheduler.cluster)
        nominees = self._driver.nominees()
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

    def _check_rest(self, scene: Scene) -> None:
        result = scene.result
        resting = self._rests_until is not None and self.now < self._rests_until
        resting &= self._promises.steady_but_for_own and not self._driver.courier.restless
        if resting and (scene.newcomers or result.evictions):
            details = f"{result}, with no event and no alarm before {self._rests_until}"
            raise BrokenGuaranteeError(9, "time alone changes a decision", details)
        if result.wake_at is not None and result.wake_at < self.now:
            raise BrokenGuaranteeError(9, "wake_at is in the past", f"{result} at {self.now}")

    def _remember(self, scene: Scene) -> None:
        result = scene.result
        self._exposure.note_cycle(scene)
        self._driver.remember(result)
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
        patience, returned = _MOST_BACKOFFS, set[str]()
        for _ in range(_MOST_ROUNDS):
            for entry in list(self.ledger.in_state("leaving")):
                self.play(Removal(TaskInfo, entry.info.name))
                if entry.info.managed:
                    self.play(Report(reborn(entry.info, self.now)))
                    returned.add(entry.info.name)
            # A second look, before anything changes, shows binds that were made in vain.
            for after in (pause, 0):
                pause = _BEYOND_BACKOFF
                scene = self._cycle(Cycle(after))
                assert scene is not None
                binds, evictions = scene.result.binds, scene.result.evictions
                if not self._promises.plain_actions and any(it.for_job is None for it in evictions):
                    return None  # an action such as shuffle may well evict for ever
                # No evictor can foresee a victim's replacement.
                for job in {bind.job for bind in binds} | waste.ousted_by(scene, returned):
                    unserved.pop(job, None)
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
