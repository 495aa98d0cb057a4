"""Small clusters with devices and volumes."""

import attrs

import batchsched as bs

MACHINE = bs.Resource(cpu=8)
ONE_CPU = bs.Resource(cpu=1)


def gpus(count, **attributes):
    """Each attribute is a list with a value for every device."""
    return [
        bs.Device(f"gpu-{i}", ["gpu"], attributes={k: str(v[i]) for k, v in attributes.items()})
        for i in range(count)
    ]


def node(name, devices=(), **fields):
    return bs.NodeInfo(name, MACHINE, devices=devices, **fields)


def claim(*requests, name="c", **fields):
    asked = [bs.DeviceRequest("gpu", each) if type(each) is int else each for each in requests]
    return bs.DeviceClaim(name, asked, **fields)


def task(name, *claims, holds=(), **fields):
    return bs.TaskInfo(
        name,
        ONE_CPU,
        device_claims=[each for each in claims if isinstance(each, bs.DeviceClaim)],
        volume_claims=[each for each in claims if isinstance(each, bs.VolumeClaim)],
        devices=[bs.AssignedDevice(device, claim=claims[0].name) for device in holds],
        **fields,
    )


def run(*objects, config=None):
    scheduler = bs.Scheduler(bs.Cluster(objects), config or bs.Config.preset("preemptive"))
    result = scheduler.run_cycle(now=0)
    bs.check_invariants(scheduler.cluster)
    return scheduler, result


def places(result):
    return {bind.task: bind.node for bind in result.binds}


def devices_of(result):
    return {bind.task: [taken.device for taken in bind.devices] for bind in result.binds}


def carry_out(scheduler, result):
    """Start the bound tasks and delete the evicted ones, as a host does."""
    cluster = scheduler.cluster
    for bind in result.binds:
        info = cluster.tasks[bind.task].info
        held = {"devices": bind.devices, "volumes": bind.volumes}
        cluster.apply(attrs.evolve(info, node=bind.node, **held))
    for eviction in result.evictions:
        cluster.remove(bs.TaskInfo, eviction.task)
