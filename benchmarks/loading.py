"""From the JSON of `mixed` to a scheduler that is ready to run, so that no work hides there."""

import gc
import io
import json

from batchsched import Cluster, Scheduler, formats

from .manifests import to_json
from .measure import settle, timed
from .settings import node_count
from .workloads import NOW, build


class _Dumped:
    scheduler: Scheduler | None = None

    def setup(self, *_: str) -> None:
        self.workload = build("mixed", node_count())
        self.text = to_json(self.workload.objects)
        settle()

    def teardown(self, *_: str) -> None:
        scheduler, self.scheduler = self.scheduler, None
        if scheduler is not None:
            self.workload.check(scheduler.cluster, scheduler.run_cycle(now=NOW))

    def load(self) -> None:
        self.scheduler = Scheduler(Cluster(formats.read(io.StringIO(self.text)).objects))


class Loading(_Dumped):
    """Its own time and the process's peak memory."""

    number = 1
    warmup_time = 0
    rounds = 1
    repeat = 3

    def time_load(self) -> None:
        self.load()

    def peakmem_load(self) -> None:
        self.load()


class AgainstParsing(_Dumped):
    """Its time over that of `json.loads`, which is faster if the garbage collector is paused."""

    params = (["running", "paused"],)
    param_names = ("collector in json.loads",)
    unit = "ratio"

    def track_ratio(self, collector: str) -> float:
        def parse() -> object:
            if collector == "paused":
                gc.disable()
            try:
                return json.loads(self.text)
            finally:
                gc.enable()

        parsing, loading = [], []
        for _ in range(3):
            self.scheduler = None
            settle()
            parsing.append(timed(parse)[0])
            settle()
            loading.append(timed(self.load)[0])
        return min(loading) / min(parsing)
