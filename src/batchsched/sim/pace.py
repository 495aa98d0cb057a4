"""The speeds of running jobs, from where their tasks are."""

import math
import numbers
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from batchsched.errors import InputError
from batchsched.formats.traces import Submission
from batchsched.model import Info, NodeInfo
from batchsched.sim.gpus import gpus_asked, nodes_among
from batchsched.sim.run import Hold, Run
from batchsched.sim.speeds import Distances, Placement, models_held


class Pace:
    def __init__(self, speed: Callable[[Placement], float], objects: Sequence[Info]):
        self._speed = speed
        self._nodes: Mapping[str, NodeInfo] = nodes_among(objects)
        self._distances = Distances(objects)

    def of(self, run: Run, job: Submission, strangers: Sequence[Hold]) -> float:
        """`strangers` is what other jobs hold on the nodes where it has cards."""
        holds = list(run.placed.values())
        crowds = Counter((hold.node, share.card) for hold in strangers for share in hold.cards)
        on_gpus = holds if gpus_asked(job) else ()
        placement = Placement(
            job=job,
            nodes=tuple([self._nodes[hold.node] for hold in holds]),
            gpu_models=frozenset().union(
                *[models_held(self._nodes[hold.node], hold.cards) for hold in on_gpus]
            ),
            distance=self._distances.between({hold.node for hold in holds}),
            sharers=max(
                [crowds[h.node, share.card] for h in holds for share in h.cards], default=0
            ),
        )
        speed = self._speed(placement)
        if not isinstance(speed, numbers.Real) or not 0 < float(speed) < math.inf:
            problem = f"expected a number above 0, got {speed!r:.60}"
            raise InputError(problem, subject=f"job {job.name!r}", field="speed")
        return float(speed)
