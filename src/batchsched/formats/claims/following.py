"""Keeping nodes and tasks current while a watch changes the objects that they were made from."""

from collections.abc import Callable

from batchsched.formats.claims import folding, quotas
from batchsched.formats.claims.folding import References
from batchsched.formats.context import ReadContext
from batchsched.model import Info, NodeInfo, TaskInfo


class Follower:
    """Passes nodes and tasks on with their devices and volumes, and again when those change."""

    def __init__(self, context: ReadContext, apply: Callable[[Info], None]):
        self._context = context
        self._store = context.store
        self._apply = apply
        self._nodes: dict[str, NodeInfo] = {}
        self._pods: dict[str, tuple[TaskInfo, References]] = {}
        self._sent: dict[tuple[str, str], Info] = {}

    def add_node(self, node: NodeInfo) -> None:
        self._nodes[node.name] = node
        self._sent.pop(("Node", node.name), None)
        self._send("Node", node.name)

    def add_pod(self, task: TaskInfo, references: References | None) -> None:
        if references is None:
            self.drop("Pod", task.name)
            self._apply(task)
        else:
            self._pods[task.name] = task, references
            self._sent.pop(("Pod", task.name), None)
            self._send("Pod", task.name)

    def drop(self, kind: str, name: str) -> None:
        if self._sent.pop((kind, name), None) is None:
            return
        self._store.forget((kind, name))
        if kind == "Node":
            del self._nodes[name]
        else:
            del self._pods[name]
            folding.note_task(name, None, self._store)

    def catch_up(self) -> None:
        """Tasks go before nodes, so that no device seems free while it changes hands."""
        while stale := self._store.take_stale():
            for kind, name in sorted(stale, key=lambda reader: reader[0] == "Node"):
                self._context.subject = f"{kind} {name}"
                self._send(kind, name)

    def _send(self, kind: str, name: str) -> None:
        info: Info
        with self._store.reading((kind, name)):
            if kind == "Node":
                info = folding.equipped(self._nodes[name], self._context)
            else:
                task = folding.with_claims(*self._pods[name], self._context)
                folding.note_task(name, task, self._store)
                info = quotas.charged(task, self._context)
        if self._sent.get((kind, name)) != info:
            self._sent[kind, name] = info
            self._apply(info)
