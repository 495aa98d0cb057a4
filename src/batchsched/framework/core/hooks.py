"""A configuration's plugins, hook by hook: who is asked, in which order, and who is to blame."""

import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Protocol

from batchsched.cluster import Job, Subgroup, Task
from batchsched.cluster.tally import TallyError
from batchsched.errors import PluginError
from batchsched.framework.api.values import Claim, Limit, Refusal
from batchsched.model import TaskInfo

Hook = Callable[..., Any]


class HookProvider(Protocol):
    """A plugin as a configuration lists it: by name, and with some flags `off`."""

    @property
    def name(self) -> str: ...
    @property
    def plugin(self) -> Any: ...
    @property
    def off(self) -> frozenset[str]: ...
    def offers(self, hook: str, *flags: str) -> bool: ...


class ActionTraits(Protocol):
    """What an `Action` declares of itself."""

    only_places: ClassVar[bool]
    evicts: ClassVar[Collection[str]]
    decides_admission: ClassVar[bool]
    keeps_job_order: ClassVar[bool]
    only_best_effort: ClassVar[bool]


Tiers = Sequence[Sequence[HookProvider]]

_PREEMPT, _RECLAIM = "enablePreemptable", "enableReclaimable"

_A_REASON = (lambda it: it is None or isinstance(it, str), "a reason or None")
_A_KEY = (partial(operator.is_not, None), "a sort key")
_ANSWERS: dict[str, tuple[Callable[[Any], bool], str]] = {
    **dict.fromkeys(("blocks", "protects", "forbids", "shields"), _A_REASON),
    **dict.fromkeys(("queue_key", "job_key", "subgroup_key", "task_key"), _A_KEY),
    "admits": (lambda it: it in (True, None) or isinstance(it, Refusal), "True, None or a Refusal"),
    "admits_up_to": (lambda it: isinstance(it, Mapping), "a mapping of amounts"),
    "limits": (lambda it: all([isinstance(limit, Limit) for limit in it]), "Limit values"),
}
"""The answers that would otherwise be misread, or fail far from their plugin."""


def blame(plugin: str, what: object, error: BaseException) -> PluginError:
    if isinstance(error, PluginError):
        return error
    if isinstance(error, TallyError) and error.__cause__ is not None:
        return about(blame(plugin, what, error.__cause__), error.task)
    blamed = PluginError(plugin, f"{what} raised {type(error).__name__}: {error}")
    blamed.__cause__ = error
    return blamed


def about(error: PluginError, *arguments: object) -> PluginError:
    """Name the last task or job among a hook's arguments, unless a closer look has named one."""
    for argument in reversed(arguments):
        if error.task or error.job:
            break
        if isinstance(argument, Subgroup):
            argument = list(argument.tasks.values())
        if isinstance(argument, list | tuple) and argument:  # tasks of one job
            argument = argument[0] if len(argument) == 1 else getattr(argument[0], "job", None)
        if isinstance(argument, Claim):
            argument = argument.job
        if isinstance(argument, Task):
            argument = argument.info
        if isinstance(argument, TaskInfo):
            error.task, error.job = argument.name, argument.job or argument.name
        elif isinstance(argument, Job):
            error.job = argument.name
    return error


def _guarded(entry: HookProvider, hook: str, *, many: bool = False) -> Hook:
    call = getattr(entry.plugin, hook)
    accepts, expected = _ANSWERS.get(hook, (None, ""))

    def guarded(*arguments: object) -> Any:
        try:
            answer = tuple(call(*arguments)) if many else call(*arguments)
        except Exception as error:
            raise about(blame(entry.name, hook, error), *arguments)  # noqa: B904
        if accepts is not None and not accepts(answer):
            problem = f"{hook} must give {expected}, not {answer!r:.60}"
            raise about(PluginError(entry.name, problem), *arguments)
        return answer

    return guarded


def blamed(entry: HookProvider, hook: str, *arguments: object) -> Iterator[Any]:
    """What a hook yields, one item at a time."""
    try:
        yield from getattr(entry.plugin, hook)(*arguments)
    except Exception as error:
        raise blame(entry.name, hook, error)  # noqa: B904


def first_answer(hooks: Iterable[Hook], *arguments: object) -> Any:
    for hook in hooks:
        if (answer := hook(*arguments)) is not None:
            return answer
    return None


class _Asker:
    def __init__(self, tiers: Tiers):
        self._tiers = tiers

    def entries(self, hook: str, *flags: str) -> list[HookProvider]:
        return [entry for tier in self._tiers for entry in tier if entry.offers(hook, *flags)]

    def all(self, hook: str, *flags: str, many: bool = False) -> list[Hook]:
        return [_guarded(entry, hook, many=many) for entry in self.entries(hook, *flags)]

    def named(self, hook: str, *flags: str) -> list[tuple[HookProvider, Hook]]:
        return [(entry, _guarded(entry, hook, many=True)) for entry in self.entries(hook, *flags)]

    def entry_tiers(self, hook: str, flag: str) -> list[list[HookProvider]]:
        tiers = [[it for it in tier if it.offers(hook, flag)] for tier in self._tiers]
        return [tier for tier in tiers if tier]

    def tiers(self, hook: str, flag: str) -> list[list[Hook]]:
        return [[_guarded(entry, hook) for entry in tier] for tier in self.entry_tiers(hook, flag)]


def _distinct(entries: list[HookProvider]) -> list[HookProvider]:
    return list({id(entry): entry for entry in entries}.values())


class VictimHooks:
    """The hooks that have a say on victims, for one kind of eviction."""

    def __init__(self, tiers: Tiers, kind: str | None):
        ask = _Asker(tiers)
        flags = {"preempt": [_PREEMPT], "reclaim": [_RECLAIM]}.get(kind or "", [_PREEMPT, _RECLAIM])
        self.protects = ask.all("protects", *flags)
        protecting = ask.entries("protects", *flags)
        self.protects_stably = [_guarded(it, "protects") for it in protecting if _is_stable(it)]
        self.victim_unit = ask.all("victim_unit", *flags)
        self.victim_unit_regardless = ask.all("victim_unit")
        self.forbids = ask.all("forbids", *flags)
        self.shields = ask.all("shields", _RECLAIM) if kind == "reclaim" else []
        shielding = ask.entries("shields", _RECLAIM) if kind == "reclaim" else []
        self.lenders = [
            _guarded(entry, "lenders") for entry in shielding if entry.offers("lenders")
        ]
        self.shields_singly = [_guarded(e, "shields") for e in shielding if not e.offers("lenders")]
        self.beyond_share = ask.all("beyond_share", "enablePreemptive") if kind == "reclaim" else []
        justifies = f"justifies_{kind or 'preempt'}"
        self.justifies = ask.tiers(justifies, flags[0])
        justifiers = ask.entry_tiers(justifies, flags[0])
        self.up_to = [[_guarded(it, "preempts_up_to") for it in tier] for tier in justifiers]
        self.reclaims_from = [
            [_guarded(it, "reclaims_from") for it in tier if it.offers("reclaims_from")]
            for tier in justifiers
        ]
        judging = [*ask.entries(justifies, *flags), *ask.entries("forbids", *flags)]
        judging += ask.entries("shields", _RECLAIM) if kind == "reclaim" else []
        self.claim_key = [_guarded(entry, "claim_key") for entry in _distinct(judging)]


def _is_stable(entry: HookProvider) -> bool:
    """A subclass with a `protects` of its own does not inherit the promise."""
    author = next(cls for cls in type(entry.plugin).__mro__ if "protects" in vars(cls))
    return bool(vars(author).get("stable_protection"))


class HookTable:
    def __init__(self, tiers: Tiers, actions: Sequence[ActionTraits]):
        ask = _Asker(tiers)
        self.begin = ask.all("begin")
        self.after_actions = ask.all("after_actions")
        self.end = ask.all("end")
        self.deserved = ask.all("deserved")
        self.enforces = ask.named("enforces")
        self.queue_key = ask.all("queue_key", "enableQueueOrder")
        self.job_key = ask.all("job_key", "enableJobOrder")
        self.subgroup_key = ask.all("subgroup_key", "enabledSubJobOrder")
        self.task_key = ask.all("task_key", "enableTaskOrder")
        self.victim_queue_key = ask.all("victim_queue_key")
        self.victim_cost = ask.all("victim_cost")
        self.admits = ask.tiers("admits", "enableJobEnqueued")
        # A later tier's refusal is not final, as an earlier one may admit the job.
        voters = next(iter(ask.entry_tiers("admits", "enableJobEnqueued")), [])
        self.admits_up_to = [_guarded(it, "admits_up_to") for it in voters if _bounds_its_vote(it)]
        self.blocks = ask.all("blocks")
        self.limits = ask.all("limits", "enabledAllocatable", many=True)
        self.overused = ask.all("overused", "enabledOverused")
        self.entitlements = ask.all("entitlements", _RECLAIM, many=True)
        self.borrows = ask.all("borrows")
        self.keeps_room = ask.all("keeps_room", many=True)
        self.starts_whole = ask.all("starts_whole", "enableJobReady")
        self.starving = ask.tiers("starving", "enableJobStarving")
        self.filters = ask.named("filters", "enablePredicate")
        self.scorers = ask.named("scorers", "enableNodeOrder")
        self.rules = ask.named("rules", "enablePredicate", "enableNodeOrder")
        self.domains = ask.entries("domains", "enabledHyperNodeGradient")
        self.assign_cards = ask.all("assign_cards", "enablePredicate")
        self.assign_claims = ask.all("assign_claims", "enablePredicate")
        self.shuffle_victims = ask.entry_tiers("shuffle_victims", "enabledVictim")
        self.victim_hooks = {
            kind: VictimHooks(tiers, kind) for kind in ("preempt", "reclaim", None)
        }
        ordering = ask.entries("job_key", "enableJobOrder")
        self.priority_leads = bool(ordering) and ordering[0].plugin.orders_by_priority is True
        self.admits_all = not any(action.decides_admission for action in actions)
        self.evicts = any(action.evicts for action in actions)
        self.moves = any("consolidate" in action.evicts for action in actions)
        ousting = [action for action in actions if {"preempt", "reclaim"} & {*action.evicts}]
        self.eviction_kinds = {kind: action for action in ousting for kind in action.evicts}
        """The last action of each kind of eviction."""
        evicting = (position for position, action in enumerate(actions) if action.evicts)
        self.first_evicting = next(evicting, len(actions))
        self.last_evicting = next(reversed(ousting), None)
        self.parks = _can_park(actions)
        self.serves_in_order = all(action.keeps_job_order for action in actions)


def _bounds_its_vote(entry: HookProvider) -> bool:
    """A subclass that votes in its own way is not held to the ceiling that it inherits."""
    names = (vars(cls).keys() & {"admits", "admits_up_to"} for cls in type(entry.plugin).__mro__)
    return entry.offers("admits_up_to") and "admits_up_to" in next(filter(None, names))


def _can_park(actions: Sequence[ActionTraits]) -> bool:
    """Whether a job that has neither room nor possible victims is sure to get nothing."""
    evicted = False
    for action in actions:
        takes_freed_room = evicted and not action.evicts and not action.only_best_effort
        if not action.only_places or takes_freed_room:
            return False
        evicted |= bool(action.evicts)
    return True
