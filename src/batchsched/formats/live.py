"""Reading the objects from a running cluster, through the official client. It only ever lists."""

import json
import os
from collections.abc import Iterator
from typing import Any

from batchsched.errors import InputError, MissingExtraError
from batchsched.formats.config import CONFIG_KEY
from batchsched.formats.fields import Raw
from batchsched.formats.kinds import API_GROUPS

PAGE = 500

_TIMEOUT = 10, 120  # seconds to connect, and to wait for a page
_ESSENTIAL = ("Node", "Pod")
_OTHER_SYSTEMS = {"kueue.x-k8s.io": ("ClusterQueue",), "scheduling.run.ai": ("Queue",)}
_VOLCANO = "scheduling.volcano.sh"


class LiveCluster:
    """The API server that a kubeconfig names; by default the one that kubectl would use.

    Attributes:
        warnings: The kinds that could not be listed, with the cause.
    """

    def __init__(self, kubeconfig: str | None, context: str | None):
        try:
            from kubernetes import config
        except ImportError:
            raise MissingExtraError(
                'reading a cluster needs its client: run pip install ".[live]" in a clone of '
                "batchsched, or give a dump instead"
            ) from None
        path = kubeconfig or os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
        if not any(map(os.path.isfile, path.split(os.pathsep))):
            raise InputError("no such kubeconfig", source=path)
        try:
            connect: Any = config.new_client_from_config
            self._client = connect(path, context, persist_config=False)
        except Exception as error:  # the client lets every error of YAML and of files through
            raise InputError(" ".join(str(error).split()), source=path) from None
        self.source: str = self._client.configuration.host
        self.warnings: list[str] = []

    def __enter__(self) -> "LiveCluster":
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def objects(self) -> Iterator[Raw]:
        """All objects of the kinds that are read, from every namespace."""
        wanted: dict[str, list[str]] = {
            group: list(kinds) for group, kinds in _OTHER_SYSTEMS.items()
        }
        for kind, groups in API_GROUPS.items():
            for group in groups:
                wanted.setdefault(group, []).append(kind)
        served = {"": ["v1"]}
        for group in self._get("/apis")["groups"]:
            versions = [group["preferredVersion"], *group["versions"]]
            served[group["name"]] = list(dict.fromkeys(one["groupVersion"] for one in versions))
        if _VOLCANO not in served:
            self.warnings.append(
                f"The cluster lacks the CRDs of {_VOLCANO}, so no Queue or PodGroup of Volcano was "
                "read. Is Volcano installed?"
            )
        for group, kinds in wanted.items():
            for version in served.get(group, ()):
                root = f"/apis/{version}" if group else "/api/v1"
                for resource in self._get(root)["resources"] if kinds else ():
                    if resource["kind"] in kinds and "/" not in resource["name"]:
                        kinds.remove(resource["kind"])
                        yield from self._list(root, version, resource["kind"], resource["name"])

    def _list(self, root: str, version: str, kind: str, plural: str) -> Iterator[Raw]:
        query: dict[str, object] = {"limit": PAGE}
        try:
            while True:
                page = self._get(f"{root}/{plural}", query)
                for item in page["items"] or ():
                    item["metadata"].pop("managedFields", None)
                    if kind != "ConfigMap" or CONFIG_KEY in (item.get("data") or ()):
                        yield item | {"apiVersion": version, "kind": kind}
                if not (token := page["metadata"].get("continue")):
                    return
                query["continue"] = token
        except _ForbiddenError:
            name = ".".join(filter(None, (plural, version.rpartition("/")[0])))
            problem = f"no permission to list {name} in all namespaces"
            if kind in _ESSENTIAL:
                raise InputError(
                    f"{problem}; a ClusterRole can grant it", source=self.source
                ) from None
            self.warnings.append(f"There is {problem}, so the answer takes none into account")

    def _get(self, path: str, query: dict[str, object] | None = None) -> Any:
        from kubernetes.dynamic import DynamicClient
        from kubernetes.dynamic.exceptions import DynamicApiError
        from urllib3.exceptions import HTTPError

        # Its discoverer would ask for every group, and write a cache to the disk.
        client = DynamicClient(self._client, discoverer=lambda *_: None)  # type: ignore[no-untyped-call]
        try:
            pairs = list((query or {}).items())
            response = client.request(
                "get", path, query_params=pairs, serialize=False, _request_timeout=_TIMEOUT
            )
            return json.loads(response.data, parse_float=str)
        except DynamicApiError as error:
            problems = {
                401: "the server does not accept the kubeconfig's credentials",
                403: f"no permission to get {path}",
                410: f"the list {path} expired between two pages; try again",
            }
            problem = problems.get(error.status, f"{path} gave {error.status} {error.reason}")
            kind = _ForbiddenError if error.status == 403 else InputError
            raise kind(problem, source=self.source) from None
        except HTTPError as error:
            cause = getattr(error, "reason", error)
            raise InputError(f"cannot be reached: {cause}", source=self.source) from None
        except ValueError:
            raise InputError("does not answer as an API server does", source=self.source) from None


class _ForbiddenError(InputError):
    pass
