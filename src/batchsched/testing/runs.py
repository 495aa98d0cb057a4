"""Seeded runs of the hostile host, without Hypothesis's cost per step."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence

from batchsched import Config, InputError
from batchsched.testing.decoration import Decorate, expect_decorator, maker_for
from batchsched.testing.host import Host
from batchsched.testing.moves import Event
from batchsched.testing.own_plugins import OwnPlugins
from batchsched.testing.promises import Features
from batchsched.testing.referee import Referee
from batchsched.testing.scene import BrokenGuaranteeError
from batchsched.testing.shrinking import shrink

STEPS_PER_CLUSTER = 100
_STEPS_TO_FIND_AN_EFFECT = 2000
_CYCLES_TO_SHRINK_IN = 5000


def check_guarantees(
    config: Config,
    *,
    steps: int = 2000,
    seed: int = 0,
    decorate: Decorate | None = None,
    expect_effect: bool = True,
) -> Mapping[str, int]:
    """Play so many steps of a hostile host, on a new random cluster every hundred.

    Returns how often binds, evictions, refusals and so on occurred. A broken guarantee raises
    AssertionError. That, or any other exception, has a note with a short script that repeats it.

    Args:
        decorate: Gets each generated node, queue, job and task, and a `random.Random`, and
            returns it with whatever your plugins act on.
        expect_effect: Fail if a plugin of yours changes no decision, as it was then not tested.
    """
    expect_config(config)
    expect_decorator(decorate)
    for field, value in (("steps", steps), ("seed", seed)):
        if isinstance(value, bool) or not isinstance(value, int) or value < (field == "steps"):
            least = int(field == "steps")
            raise InputError(f"expected an integer from {least}, got {value!r:.60}", field=field)
    seen = Counter({"steps": steps})
    idle = OwnPlugins(config).idle if expect_effect else set()
    for start in range(0, max(steps, _STEPS_TO_FIND_AN_EFFECT), STEPS_PER_CLUSTER):
        dice = random.Random(f"{seed}/{start}")
        if start < steps:
            seen += _play(config, dice, min(steps - start, STEPS_PER_CLUSTER), decorate, idle)
        elif idle:  # a short run may have missed it by chance
            _play(config, dice, STEPS_PER_CLUSTER, decorate, idle)
    if idle:
        raise AssertionError(
            f"{' and '.join(sorted(idle))} had no effect on any decision, and so went untested; "
            "pass decorate= to give the objects what it acts on, or expect_effect=False"
        )
    return Counter(dict(sorted(seen.items())))


def expect_config(config: object) -> None:
    if not isinstance(config, Config):
        problem = f"expected a Config, such as Config.preset('default'), got {config!r:.60}"
        raise InputError(problem, field="config")


def _play(
    config: Config, dice: random.Random, steps: int, decorate: Decorate | None, idle: set[str]
) -> Counter[str]:
    referee, maker = Referee(config, idle=idle), maker_for(dice, Features.of(config), decorate)
    host, history = Host(maker, referee.ledger), list[Event]()
    events: Sequence[Event] = host.start()
    for _ in range(steps + 1):
        for event in events:
            history.append(event)
            try:
                referee.play(event)
            except Exception as error:
                raise _simplest(config, history, error, referee) from None
        events = host.step(dice, referee.now)
    return referee.seen


def _simplest(
    config: Config, history: Sequence[Event], error: Exception, referee: Referee
) -> Exception:
    cycles = 0

    def fails(events: Sequence[Event]) -> bool:
        nonlocal error, referee, cycles
        if cycles > _CYCLES_TO_SHRINK_IN:
            return False
        trial = Referee(config)
        try:
            for event in events:
                trial.play(event)
        except Exception as another:
            if _kind(another) == _kind(error):
                error, referee = another, trial
                return True
        finally:
            cycles += 1 + trial.seen["cycles"]
        return False

    shrink(history, fails)
    error.add_note(f"\n{referee.transcript}")
    return error


def _kind(error: Exception) -> object:
    return error.check if isinstance(error, BrokenGuaranteeError) else type(error)
