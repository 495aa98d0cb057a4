"""The arguments of `progress`. The plugins for shares and admission follow them too."""

import attrs

from batchsched.framework import Plugin, Session, argument
from batchsched.plugins.durations import duration_argument


@attrs.frozen(kw_only=True)
class Switches(Plugin):
    usable_shares: bool = argument("progress.usableShares", True)
    lend: bool = argument("progress.lend", True)
    weighted_surplus: bool = argument("progress.weightedSurplus", True)
    cap_unreclaimable: bool = argument("progress.capUnreclaimable", True)
    admit_by_placement: bool = argument("progress.admitByPlacement", True)
    spare_work: bool = argument("progress.spareWork", True)
    save_wait: float | str = duration_argument("progress.saveWait", 600)
    reservations: int = argument("progress.reservations", 1, validator=attrs.validators.ge(0))
    max_wait: float | str = duration_argument("progress.maxWait", 1800)
    mend_gangs: bool = argument("progress.mendGangs", True)
    gang_grace: float | str = duration_argument("progress.gangGrace", 120)


_ALL_OFF = Switches(
    usable_shares=False,
    lend=False,
    weighted_surplus=False,
    cap_unreclaimable=False,
    admit_by_placement=False,
    spare_work=False,
    reservations=0,
    mend_gangs=False,
)


def switches(session: Session) -> Switches:
    """Those of the configured `progress`. Without it, all are off."""

    def configured() -> Switches:
        plugins = session.config.plugins.values()
        return next((plugin for plugin in plugins if isinstance(plugin, Switches)), _ALL_OFF)

    return session.derived(Switches, configured)
