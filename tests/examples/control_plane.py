"""A real kube-apiserver and etcd on loopback, with keys made on the spot."""

import json
import secrets
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import trustme
import yaml
from kubernetes.config import new_client_from_config
from kubernetes.dynamic import DynamicClient
from kubernetes.dynamic.exceptions import DynamicApiError
from urllib3.exceptions import HTTPError

LOOPBACK = "127.0.0.1"
DEADLINE = 120
VOLCANO = "/apis/scheduling.volcano.sh/v1beta1"


def eventually(condition, processes=()):
    """Poll until `condition` gives something true. Give up at once if a process has ended."""
    deadline = time.monotonic() + DEADLINE
    while not (outcome := condition()):
        ended = [it.args[0] for it in processes if it.poll() is not None]
        assert not ended, f"{ended} ended early"
        assert time.monotonic() < deadline, f"still not so after {DEADLINE} s"
        time.sleep(0.1)
    return outcome


@contextmanager
def running(command, log, **options):
    """A process that is killed at the end, when the last of its output is printed for pytest."""
    with log.open("a") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()
        print(f"--- {log.name}", *log.read_text().splitlines()[-40:], sep="\n")


def free_ports(count):
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [it.getsockname()[1] for it in listeners]


class ControlPlane:
    """Starts both programs in `folder`. They end when `stack` closes."""

    def __init__(self, folder, stack, *flags):
        self.folder, self.token = folder, secrets.token_hex(16)
        self.guest = secrets.token_hex(16)
        self.port, store_port, peer_port = free_ports(3)
        self._make_keys()
        store, peer = (f"http://{LOOPBACK}:{port}" for port in (store_port, peer_port))
        etcd = [
            "etcd",
            "--data-dir=etcd",
            f"--listen-client-urls={store}",
            f"--advertise-client-urls={store}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        ]
        server = [
            "kube-apiserver",
            f"--etcd-servers={store}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--token-auth-file=tokens.csv",
            "--anonymous-auth=false",
            f"--service-account-issuer=https://{LOOPBACK}:{self.port}",
            "--service-account-key-file=server.key",
            "--service-account-signing-key-file=server.key",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            *flags,
        ]
        self.processes = [
            stack.enter_context(running(command, folder / f"{command[0]}.log", cwd=folder))
            for command in (etcd, server)
        ]
        self.api = eventually(self._connect, self.processes)
        for path in ("/readyz", "/api/v1/namespaces/default"):
            self._await(path)
        for crd in yaml.safe_load_all(Path(__file__).with_name("crds.yaml").read_text()):
            self.call("post", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd)
            self._await(f"{VOLCANO}/{crd['spec']['names']['plural']}")

    def _make_keys(self):
        authority = trustme.CA()
        certificate = authority.issue_cert(LOOPBACK)
        authority.cert_pem.write_to_path(self.folder / "ca.crt")
        certificate.cert_chain_pems[0].write_to_path(self.folder / "server.crt")
        certificate.private_key_pem.write_to_path(self.folder / "server.key")
        tokens = f"{self.token},tester,1,system:masters\n{self.guest},guest,2\n"
        (self.folder / "tokens.csv").write_text(tokens)

    def kubeconfig(self, port):
        """A file that leads to this server, and only to it, by way of a loopback port."""
        server = {"server": f"https://{LOOPBACK}:{port}", "certificate-authority": "ca.crt"}
        content = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        path = self.folder / f"kubeconfig-{port}.json"
        path.write_text(json.dumps(content))
        return path

    def _connect(self):
        client = new_client_from_config(str(self.kubeconfig(self.port)), persist_config=False)
        with suppress(DynamicApiError, HTTPError):
            return DynamicClient(client, cache_file=str(self.folder / "discovery.json"))

    def _await(self, path):
        def answers():
            with suppress(DynamicApiError):
                return self.text(path)

        eventually(answers, self.processes)

    def text(self, path):
        return self.api.request("get", path, serialize=False).data.decode()

    def call(self, method, path, body=None, **options):
        if method == "patch":
            options["content_type"] = "application/merge-patch+json"
        return json.loads(self.api.request(method, path, body, serialize=False, **options).data)


class Cable:
    """Relays a loopback port to another, until it is unplugged."""

    def __init__(self, target):
        self._target, self._plugged = target, True
        self._lock, self._ends = threading.Lock(), []
        self._listener = socket.create_server((LOOPBACK, 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                with self._lock:
                    if not self._plugged:
                        near.close()
                        continue
                    far = socket.create_connection((LOOPBACK, self._target))
                    self._ends += [near, far]
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self._copy, args=pair, daemon=True).start()

    @staticmethod
    def _copy(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def unplug(self):
        with self._lock:
            self._plugged = False
            while self._ends:
                with self._ends.pop() as end, suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)

    def plug_in(self):
        self._plugged = True

    def close(self):
        self.unplug()
        with self._listener, suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
