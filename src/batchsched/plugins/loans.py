"""What each queue holds beyond its `deserved`, worked out again only where tasks have moved."""

from collections.abc import Iterable, Mapping

from batchsched.framework import Queue, Session
from batchsched.plugins.entitlements import Entitlements
from batchsched.plugins.progress.surplus import WeightedEntitlements
from batchsched.plugins.shares import Units


class Loans:
    """Serves one session."""

    def __init__(self, session: Session, everyone: Entitlements | WeightedEntitlements):
        self._terms = {queue: everyone[queue] for queue in session.queues.values()}
        self._lenders: dict[frozenset[str], dict[Queue, Units]] = {}

    def of(self, session: Session, lacking: frozenset[str]) -> Mapping[Queue, Units]:
        """The answer of the hook `lenders`. It holds until the next call."""
        changed = session.changed_jobs(Loans)
        if changed is None:
            self._lenders.clear()
        elif changed and self._lenders:
            queues = {job.queue: None for job in changed if job.queue in self._terms}
            stale = {step: None for queue in queues for step in (queue, *queue.ancestors)}
            for names in self._lenders:
                self._update(names, filter(self._terms.__contains__, stale))
        if lacking not in self._lenders:
            self._lenders[lacking] = {}
            self._update(lacking, self._terms)
        return self._lenders[lacking]

    def _update(self, lacking: frozenset[str], queues: Iterable[Queue]) -> None:
        lenders = self._lenders[lacking]
        for queue in queues:
            terms = self._terms[queue]
            allocated, deserved = terms.allocated, terms.deserved
            over = [name for name in lacking if allocated.get(name, 0) > deserved.get(name, 0)]
            listed = [name for name in over if name in deserved]
            # A task that holds a listed resource goes only for a listed one.
            if not over:
                lenders.pop(queue, None)
            elif len(listed) == 1:
                lenders[queue] = {listed[0]: allocated[listed[0]] - deserved[listed[0]]}
            elif listed:
                lenders[queue] = {}
            else:
                surplus = terms.surplus
                borrows = any([allocated[it] > surplus[it] for it in over if it in surplus])
                lenders[queue] = dict.fromkeys(deserved if borrows else terms.share, 0)
