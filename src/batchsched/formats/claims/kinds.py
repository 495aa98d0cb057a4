"""The kinds of object that describe devices and volumes."""

from collections.abc import Callable
from typing import Any, NamedTuple

from batchsched.formats.claims import dra_objects, storage_objects
from batchsched.formats.claims.store import Store
from batchsched.formats.context import ReadContext
from batchsched.formats.fields import Fields


class Kind(NamedTuple):
    group: str
    read: Callable[[Fields, str, ReadContext], Any]
    namespaced: bool = False


_DRA, _STORAGE = "resource.k8s.io", "storage.k8s.io"
CLAIM_KINDS = {
    "DeviceClass": Kind(_DRA, dra_objects.read_class),
    "ResourceSlice": Kind(_DRA, dra_objects.read_slice),
    "ResourceClaim": Kind(_DRA, dra_objects.read_claim, namespaced=True),
    "ResourceClaimTemplate": Kind(_DRA, dra_objects.read_template, namespaced=True),
    "PersistentVolume": Kind("", storage_objects.read_volume),
    "PersistentVolumeClaim": Kind("", storage_objects.read_claim, namespaced=True),
    "StorageClass": Kind(_STORAGE, storage_objects.read_class),
    "CSIDriver": Kind(_STORAGE, storage_objects.read_driver),
    "CSINode": Kind(_STORAGE, storage_objects.read_limits),
    "CSIStorageCapacity": Kind(_STORAGE, storage_objects.read_capacity, namespaced=True),
}


def keep(kind: str, name: str, value: Any, store: Store) -> None:
    """File what an object was read as."""
    store.put(kind, name, value, value.tags() if hasattr(value, "tags") else ())
