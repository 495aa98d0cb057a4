"""The cost of one cycle, cold and warm. Peak memory is the whole process's, loading included."""

from batchsched import CycleResult, check_invariants

from .host import Host
from .measure import settle
from .settings import node_count
from .workloads import NOW, WORKLOADS, build


class FirstCycle:
    """One cycle of a cold scheduler."""

    params = (list(WORKLOADS),)
    param_names = ("workload",)
    # Only the first call after a setup is cold.
    number = 1
    warmup_time = 0
    rounds = 1
    repeat = (2, 5, 20.0)

    def setup(self, name: str) -> None:
        self.workload = build(name, node_count())
        self.scheduler = self.workload.scheduler()
        self.result: CycleResult | None = None
        settle()

    def teardown(self, name: str) -> None:
        if getattr(self, "result", None) is not None:
            self.workload.check(self.scheduler.cluster, self.result)

    def time_cycle(self, name: str) -> None:
        self.result = self.scheduler.run_cycle(now=NOW)

    def peakmem_cycle(self, name: str) -> None:
        self.result = self.scheduler.run_cycle(now=NOW)


class _Warm:
    # asv sets up again for each sample, so take few samples of many calls.
    number = 100
    warmup_time = 0
    rounds = 1
    repeat = 3
    host: Host

    def teardown(self, *_: str) -> None:
        check_invariants(self.host.cluster)


class IdleCycle(_Warm):
    """A further cycle when nothing changed: 50,000 tasks run, and 10,000 cannot."""

    def setup(self) -> None:
        self.host = Host(build("crowded", node_count()))
        settle()

    def time_cycle(self) -> None:
        self.host.idle()

    def peakmem_cycle(self) -> None:
        self.host.idle()


class OneChange(_Warm):
    """The same after one task ends and a small one arrives, the host's three reports included.

    A freed GPU gives one task of each waiting gang a place; freed cpu is of no use to any.
    """

    params = (["cpu", "gpu"],)
    param_names = ("freed",)

    def setup(self, freed: str) -> None:
        self.host = Host(build("crowded", node_count()), gpu=freed == "gpu")
        settle()

    def time_cycle(self, freed: str) -> None:
        self.host.replace_task()

    def peakmem_cycle(self, freed: str) -> None:
        self.host.replace_task()
