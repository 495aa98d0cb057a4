"""Real threads feed the inbox while another runs cycles."""

import queue
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from batchsched import Cluster, Config, NodeInfo, Resource, Scheduler, TaskInfo, check_invariants
from batchsched.framework import Plugin

WRITERS, TASKS_EACH = 4, 150


@pytest.fixture(autouse=True)
def _threads_switch_often():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def test_no_event_is_lost_or_reordered():
    cluster = Cluster([NodeInfo(f"n{i}", Resource(cpu=1000)) for i in range(3)])
    permits, sent, to_refuse = threading.Semaphore(0), threading.Semaphore(0), queue.SimpleQueue()

    class Pacer(Plugin):
        """Releases the writers from within a session, and lets it go on once they are writing."""

        def begin(self, session):
            permits.release(20)
            if not all(writer.done() for writer in writers):
                sent.acquire(timeout=1)

    def write(writer):
        for i in range(TASKS_EACH):
            assert permits.acquire(timeout=60)
            name = f"{writer}-{i}"
            cluster.inbox.apply(TaskInfo(name, Resource(cpu=3), uid="first"))
            cluster.inbox.apply(TaskInfo(name, Resource(cpu=1), uid="second"))
            if i % 3 == 0:
                cluster.inbox.remove(TaskInfo, name, uid="second")
            sent.release()

    def refuse():
        for bind in iter(to_refuse.get, None):
            cluster.inbox.refuse(bind, "try again")

    scheduler = Scheduler(cluster, Config().with_plugin(Pacer()))
    binds, now = {}, 0

    def run_cycle():
        nonlocal now
        now += 60
        for bind in scheduler.run_cycle(now=now).binds:
            binds[bind.task, bind.uid] = binds.get((bind.task, bind.uid), 0) + 1
            if binds[bind.task, bind.uid] == 1:
                to_refuse.put(bind)

    with ThreadPoolExecutor(WRITERS + 1) as pool:
        refuser = pool.submit(refuse)
        writers = [pool.submit(write, writer) for writer in range(WRITERS)]
        try:
            while not all(writer.done() for writer in writers):
                run_cycle()
            run_cycle()
        finally:
            to_refuse.put(None)
        for thread in (*writers, refuser):
            thread.result()
    run_cycle()

    kept = {f"{writer}-{i}" for writer in range(WRITERS) for i in range(TASKS_EACH) if i % 3}
    assert cluster.tasks.keys() == kept
    # Each first bind was refused, so a second shows that the refusal arrived.
    assert {binds[name, "second"] for name in kept} == {2}
    assert sum(node.used["cpu"] for node in cluster.nodes.values()) == len(kept)
    check_invariants(cluster)
