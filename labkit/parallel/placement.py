"""Which piece of hardware each member of a device group gets."""

import platform
from functools import cache

from labkit.devices import Device, DeviceInfo, list_devices, open_device, twin
from labkit.errors import LabError
from labkit.parallel.ranks import Ranks


def place(
    model: Device | DeviceInfo, slots: range, crowd: int, cores: int | None
) -> tuple[list[Device], str]:
    """Devices for `slots`, out of the `crowd` of members on this machine.

    Also returns the hardware, such as "one GPU", if there is too little to go round.
    """
    info = model.info if isinstance(model, Device) else model
    if info.kind == "cpu":
        return _on_cpu(
            model if isinstance(model, Device) else open_device(info), slots, crowd, cores
        )
    return _on_gpus(info, slots, crowd)


def device_of_rank(info: DeviceInfo, ranks: Ranks) -> DeviceInfo:
    """What this rank opens, where all were given `info`. All ranks must call this."""
    neighbours = ranks.allgather(platform.node())[: ranks.rank].count(platform.node())
    if info.kind != "gpu" or ranks.size == 1:
        return info
    gpus = _gpus_like(info)
    return gpus[neighbours % len(gpus)]


def dealt_from(model: Device | DeviceInfo, first_id: str) -> Device | DeviceInfo:
    """The GPU from which a machine's are dealt out: that of its first rank, if it is like this."""
    info = model.info if isinstance(model, Device) else model
    if info.kind != "gpu" or info.id == first_id:
        return model
    return next((gpu for gpu in _gpus_like(info) if gpu.id == first_id), model)


def _gpus_like(info: DeviceInfo) -> list[DeviceInfo]:
    """This machine's, with that one first. `info` may describe another machine's."""
    alike = (info.kind, info.backend, info.name, None)
    gpus = [i for i in list_devices() if (i.kind, i.backend, i.name, i.problem) == alike]
    return sorted(gpus, key=lambda gpu: gpu.id != info.id) or [info]


def _on_cpu(
    device: Device, slots: range, crowd: int, cores: int | None
) -> tuple[list[Device], str]:
    units = device.info.limits.multiprocessors
    each = min(cores or max(units // crowd, 1), units)
    places = units // each
    sharing = f"{units} CPU cores" if crowd > places else ""
    if each == units and len(slots) == 1:
        return [device], sharing
    parts = _sub_devices(device, each)
    return [_reopened(parts[slot % places], slot // places) for slot in slots], sharing


def _on_gpus(info: DeviceInfo, slots: range, crowd: int) -> tuple[list[Device], str]:
    if len(slots) > 1:
        through_opencl = twin(info, "opencl")
        if through_opencl is None:
            raise LabError(
                f"several devices in one process need OpenCL, which does not list {info.name}. "
                f"Install its OpenCL driver, or use MPI ranks: mpiexec -n {len(slots)}."
            )
        info = through_opencl
    gpus = _gpus_like(info)
    devices = [
        _reopened(open_device(gpus[slot % len(gpus)]), (slot - slots[0]) // len(gpus))
        for slot in slots
    ]
    held = "one GPU" if len(gpus) == 1 else f"{len(gpus)} GPUs"
    return devices, held if crowd > len(gpus) else ""


@cache
def _sub_devices(device: Device, cores: int) -> list[Device]:
    import pyopencl as cl

    from labkit.devices.opencl import OpenCLDevice
    from labkit.devices.opencl_driver import describe

    assert isinstance(device, OpenCLDevice)
    if cores == device.info.limits.multiprocessors:
        return [OpenCLDevice(device.info, device.handle, shares_cpu=True)]
    try:
        parts = device.handle.create_sub_devices([cl.device_partition_property.EQUALLY, cores])
    except cl.Error as error:
        raise LabError(
            f"{device.info.driver} cannot split {device.info.name} into devices. Use PoCL."
        ) from error
    return [
        OpenCLDevice(describe(f"{device.info.id}.{n}", part), part, shares_cpu=True)
        for n, part in enumerate(parts)
    ]


@cache
def _reopened(device: Device, copy: int) -> Device:
    """The device itself, or for later copies the same hardware with its own queue and memory."""
    if copy == 0:
        return device
    from labkit.devices.opencl import OpenCLDevice

    assert isinstance(device, OpenCLDevice)
    return OpenCLDevice(device.info, device.handle, device.shares_cpu)
