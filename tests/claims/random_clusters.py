"""Random clusters with claims and volumes, as Kubernetes objects that an API server accepts.

All names carry the cluster's own, and all pods select its nodes, so many fit in one server.
"""

ZONE = "topology.kubernetes.io/zone"
HOSTNAME = "kubernetes.io/hostname"
DRA, STORAGE = "resource.k8s.io/v1", "storage.k8s.io/v1"
SELECTORS = [
    "device.attributes['D'].model == 'a100'",
    "device.attributes['D'].model.upperAscii().matches('^[AH]100')",
    "device.attributes['D'].index < 2 || device.attributes['D'].model in ['l4']",
    "device.capacity['D'].memory.compareTo(quantity('40Gi')) >= 0",
    "device.capacity['D'].memory.isLessThan(quantity('41G'))",
    "device.capacity['D'].memory == quantity('40960Mi')",
    "device.attributes['D'].version.isGreaterThan(semver('9.0.0-rc.2'))",
    "has(device.attributes['D'].numa) && device.attributes['D'].numa == 1",
    "!('numa' in device.attributes['D'])",
    "device.attributes['D'].?numa.orValue(0) == 0",
    "cel.bind(a, device.attributes['D'], a.fast && a.index != 1)",
    "!has(device.attributes['other.example.com'].model)",
]


def term(key, *values):
    field = "matchFields" if key == "metadata.name" else "matchExpressions"
    return {"nodeSelectorTerms": [{field: [{"key": key, "operator": "In", "values": [*values]}]}]}


class RandomCluster:
    """`objects` come in an order in which they can be made. Pods without a node are the probes."""

    def __init__(self, name, rng):
        self.name, self.rng, self.objects = name, rng, []
        self.driver, self.csi = f"gpu.{name}.example.com", f"disk.{name}.example.com"
        self.nodes = [f"{name}-n{i}" for i in range(4)]
        self.free = []
        self.claims, self.volume_claims = [], []
        self.add("v1", "Namespace", name, {"resource.kubernetes.io/admin-access": "true"})
        self.add_nodes()
        self.add_devices()
        self.add_storage()
        for index in range(rng.randint(1, 3)):
            self.add_running_pod(f"running-{index}")
        for index in range(6):
            self.add_probe(f"probe-{index}")

    def chance(self, probability):
        return self.rng.random() < probability

    def add(self, version, kind, name, labels=None, annotations=None, owner=None, **body):
        metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
        if kind.endswith(("Claim", "Template", "Pod", "Capacity")):
            metadata["namespace"] = self.name
        if owner:
            reference = {"apiVersion": "v1", "kind": "Pod", "name": owner, "controller": True}
            metadata["ownerReferences"] = [reference]
        self.objects.append({"apiVersion": version, "kind": kind, "metadata": metadata, **body})
        return self.objects[-1]

    def add_nodes(self):
        for node in self.nodes:
            labels = {"cluster": self.name, HOSTNAME: node}
            labels |= {ZONE: self.rng.choice("ab")} if self.chance(0.85) else {}
            self.add("v1", "Node", node, labels, status={"allocatable": {"pods": "50"}})
            if self.chance(0.7):
                limit = {"count": self.rng.randint(1, 3)}
                driver = {"name": self.csi, "nodeID": node, "allocatable": limit}
                self.add(STORAGE, "CSINode", node, spec={"drivers": [driver]})

    def add_devices(self):
        rng, ours = self.rng, f"device.driver == '{self.driver}'"
        narrow = f"{ours} && device.attributes['{self.driver}'].model != 'l4'"
        for suffix, text in (("any", ours), ("big", narrow)):
            spec = {"selectors": [{"cel": {"expression": text}}]}
            self.add(DRA, "DeviceClass", f"{self.name}-{suffix}", spec=spec)
        for node in self.nodes:
            if self.chance(0.2):
                self.add_slice(node, 1, {"nodeName": node}, 3)
            self.free += self.add_slice(node, 2, {"nodeName": node}, rng.randint(0, 5))
        if self.chance(0.3):
            place = term("cluster", self.name)
            zone = term(ZONE, rng.choice("ab"))["nodeSelectorTerms"][0]["matchExpressions"]
            place["nodeSelectorTerms"][0]["matchExpressions"] += zone * rng.randrange(2)
            self.free += self.add_slice("fabric", 1, {"nodeSelector": place}, rng.randint(1, 2))

    def add_slice(self, pool, generation, place, count):
        rng, devices = self.rng, []
        for index in range(count):
            attributes = {
                "model": {"string": rng.choice(["a100", "h100", "l4"])},
                "index": {"int": index},
                "fast": {"bool": self.chance(0.6)},
                "version": {"version": rng.choice(["8.6.0", "9.0.0-rc.10", "9.0.0", "10.0.0"])},
                **({"numa": {"int": rng.randrange(2)}} if self.chance(0.85) else {}),
            }
            capacity = {"memory": {"value": rng.choice(["40G", "40Gi", "80Gi"])}}
            devices.append({"name": f"d{index}", "attributes": attributes, "capacity": capacity})
        described = {"name": pool, "generation": generation, "resourceSliceCount": 1}
        spec = {"driver": self.driver, "pool": described, "devices": devices, **place}
        self.add(DRA, "ResourceSlice", f"{self.name}-{pool}-{generation}", spec=spec)
        reach = place.get("nodeSelector") or term("metadata.name", pool)
        return [(pool, device["name"], reach) for device in devices]

    def request(self, may_take_all=True):
        rng = self.rng
        request = {"deviceClassName": f"{self.name}-{rng.choice(['any', 'any', 'big'])}"}
        request |= {"allocationMode": "All"} if may_take_all and self.chance(0.15) else {}
        request |= {} if "allocationMode" in request else {"count": rng.choice([1, 1, 1, 2, 3])}
        texts = rng.sample(SELECTORS, rng.choice([0, 0, 1, 1, 2]))
        texts = [text.replace("'D'", f"'{self.driver}'") for text in texts]
        return request | {"selectors": [{"cel": {"expression": text}} for text in texts]}

    def claim_spec(self):
        """It leaves out two uses of All on which we differ from kube-scheduler 1.34 on purpose.

        In a later alternative, that continues with the devices of the first one. Under a
        constraint that one node cannot meet, it gives up on all nodes.
        """
        rng, requests, names = self.rng, [], []
        for name in ("x", "y")[: rng.choice([1, 1, 2])]:
            if self.chance(0.3):
                ways = [
                    {"name": way, **self.request(way == "first")} for way in ("first", "second")
                ]
                requests.append({"name": name, "firstAvailable": ways})
                names += [name, f"{name}/first"]
            else:
                admin = {"adminAccess": True} if self.chance(0.1) else {}
                requests.append({"name": name, "exactly": self.request() | admin})
                names += [name]
        constraints = [
            {
                "matchAttribute": f"{self.driver}/{key}",
                "requests": rng.sample(names, rng.randrange(2)),
            }
            for key in ("numa", "model")
            if self.chance(0.25) and "'All'" not in str(requests)
        ]
        return {"devices": {"requests": requests, "constraints": constraints}}

    def add_allocated_claim(self, name, node):
        """Returns whether the node had a device of its own left, or else a network one."""
        usable = [each for each in self.free if each[0] in (node, "fabric")]
        if not usable:
            return False
        pool, device, reach = chosen = self.rng.choice(usable)
        if pool == "fabric" and node and len(reach["nodeSelectorTerms"][0]["matchExpressions"]) > 1:
            return False
        self.free.remove(chosen)
        request = {"name": "x", "exactly": {"deviceClassName": f"{self.name}-any"}}
        result = {"request": "x", "driver": self.driver, "pool": pool, "device": device}
        status = {"allocation": {"devices": {"results": [result]}, "nodeSelector": reach}}
        self.add(
            DRA, "ResourceClaim", name, spec={"devices": {"requests": [request]}}, status=status
        )
        self.claims.append(name)
        return True

    def add_storage(self):
        rng, waits = self.rng, "WaitForFirstConsumer"
        zones = [{"matchLabelExpressions": [{"key": ZONE, "values": [rng.choice("ab")]}]}]
        for suffix, provisioner, mode, topologies in (
            ("local", "kubernetes.io/no-provisioner", waits, []),
            ("made", self.csi, waits, zones * rng.randrange(2)),
            ("eager", self.csi, "Immediate", []),
        ):
            body = {"provisioner": provisioner, "volumeBindingMode": mode}
            self.add(
                STORAGE,
                "StorageClass",
                f"{self.name}-{suffix}",
                allowedTopologies=topologies,
                **body,
            )
        if self.chance(0.5):
            self.add(STORAGE, "CSIDriver", self.csi, spec={"storageCapacity": True})
            for node in rng.sample(self.nodes, 3):
                keys = rng.sample(["capacity", "maximumVolumeSize"], rng.randint(1, 2))
                body = {key: rng.choice(["5Gi", "10Gi", "50Gi"]) for key in keys}
                body |= {"nodeTopology": {"matchLabels": {HOSTNAME: node}}}
                self.add(
                    STORAGE,
                    "CSIStorageCapacity",
                    node,
                    storageClassName=f"{self.name}-made",
                    **body,
                )
        for index in range(rng.randint(2, 6)):
            spec = {
                "storageClassName": f"{self.name}-{rng.choice(['local', 'local', 'made'])}",
                "accessModes": ["ReadWriteOnce", "ReadWriteMany"][: rng.randint(1, 2)],
                "volumeMode": "Block" if self.chance(0.1) else "Filesystem",
            }
            phase = "Released" if self.chance(0.1) else "Available"
            self.add_volume(f"free-{index}", spec, {"tier": rng.choice("12")}, phase)

    def add_volume(self, name, spec, labels, phase):
        rng = self.rng
        reach = rng.choice([term(HOSTNAME, *rng.sample(self.nodes, 2)), term(ZONE, "a"), None])
        spec |= {"nodeAffinity": {"required": reach}} if reach else {}
        spec |= {"capacity": {"storage": rng.choice(["10G", "10Gi", "50Gi"])}}
        spec |= {"csi": {"driver": self.csi, "volumeHandle": name}}
        self.add(
            "v1",
            "PersistentVolume",
            f"{self.name}-{name}",
            labels,
            spec=spec,
            status={"phase": phase},
        )

    def add_bound_claim(self, name):
        rng = self.rng
        modes = ["ReadWriteOncePod" if self.chance(0.25) else "ReadWriteOnce"]
        key = rng.choice([ZONE, "failure-domain.beta.kubernetes.io/zone"])
        labels = {key: rng.choice(["a", "b", "a__b"])} if self.chance(0.4) else {}
        spec = {"accessModes": modes, "claimRef": {"namespace": self.name, "name": name}}
        self.add_volume(name, spec, labels, "Bound")
        spec = {"accessModes": modes, "resources": {"requests": {"storage": "1Gi"}}}
        spec |= {"storageClassName": "", "volumeName": f"{self.name}-{name}"}
        done = {"pv.kubernetes.io/bind-completed": "yes"}
        self.add(
            "v1", "PersistentVolumeClaim", name, {}, done, spec=spec, status={"phase": "Bound"}
        )
        self.volume_claims.append(name)

    def unbound_spec(self):
        rng = self.rng
        suffix = rng.choices(["local", "made", "eager"], [5, 5, 1])[0]
        return {
            "storageClassName": f"{self.name}-{suffix}",
            "accessModes": ["ReadWriteMany" if self.chance(0.2) else "ReadWriteOnce"],
            "resources": {"requests": {"storage": rng.choice(["1Gi", "10Gi", "20Gi"])}},
            **({"selector": {"matchLabels": {"tier": "1"}}} if self.chance(0.15) else {}),
        }

    def add_pod(self, name, claims, volume_claims, **spec):
        spec |= {
            "containers": [{"name": "main", "image": "app"}],
            "nodeSelector": {"cluster": self.name},
            "resourceClaims": [{"name": each, "resourceClaimName": each} for each in claims],
            "volumes": [
                {"name": each, "persistentVolumeClaim": {"claimName": each}}
                for each in volume_claims
            ],
        }
        return self.add("v1", "Pod", name, spec=spec)

    def add_running_pod(self, name):
        node = self.rng.choice(self.nodes)
        mounted = [f"{name}-v{index}" for index in range(self.rng.randrange(3))]
        for claim in mounted:
            self.add_bound_claim(claim)
        self.add_pod(name, [name] * self.add_allocated_claim(name, node), mounted, nodeName=node)

    def add_probe(self, name):
        rng, claims, mounted = self.rng, [], []
        wants = rng.choice(["devices", "devices", "volumes", "volumes", "devices and volumes"])
        sources = ["new"] * 5 + ["template"] * 3 + ["allocated", "known", "known"]
        device_sources = rng.sample(sources, rng.choice([1, 1, 2])) * ("devices" in wants)
        volume_sources = rng.sample(sources, rng.choice([1, 1, 2])) * ("volumes" in wants)
        for index, source in enumerate(device_sources):
            own = f"{name}-c{index}"
            if source == "new":
                claims.append(own)
                self.add(DRA, "ResourceClaim", own, spec=self.claim_spec())
            elif source == "allocated":
                claims += [own] * self.add_allocated_claim(own, rng.choice(self.nodes))
            elif source == "known":
                claims.append(rng.choice(self.claims or ["absent"]))
        for index, source in enumerate(volume_sources):
            own = f"{name}-v{index}"
            if source == "new":
                self.add("v1", "PersistentVolumeClaim", own, spec=self.unbound_spec())
            elif source == "allocated":
                self.add_bound_claim(own)
            if source != "template":
                mounted.append(
                    rng.choice(self.volume_claims or ["absent"]) if source == "known" else own
                )
        pod = self.add_pod(name, dict.fromkeys(claims), dict.fromkeys(mounted))
        # What Kubernetes' controllers would make of the pod's templates.
        if "template" in device_sources:
            spec = self.claim_spec()
            self.add(DRA, "ResourceClaimTemplate", name, spec={"spec": spec})
            self.add(DRA, "ResourceClaim", f"{name}-made", owner=name, spec=spec)
            pod["spec"]["resourceClaims"].append({"name": "own", "resourceClaimTemplateName": name})
            made = {"name": "own", "resourceClaimName": f"{name}-made"}
            pod["status"] = {"resourceClaimStatuses": [made]}
        if "template" in volume_sources:
            spec = self.unbound_spec()
            self.add("v1", "PersistentVolumeClaim", f"{name}-own", owner=name, spec=spec)
            template = {"volumeClaimTemplate": {"spec": spec}}
            pod["spec"]["volumes"].append({"name": "own", "ephemeral": template})
