"""Which piece of hardware each member of a device group gets."""

from functools import cache

from labkit.devices import Device, DeviceInfo, list_devices, open_device, twin
from labkit.errors import LabError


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
    alike = (info.kind, info.backend, info.name, None)
    others = [i for i in list_devices() if (i.kind, i.backend, i.name, i.problem) == alike]
    gpus = [info, *(other for other in others if other != info)]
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
        return [device]
    try:
        parts = device.handle.create_sub_devices([cl.device_partition_property.EQUALLY, cores])
    except cl.Error as error:
        raise LabError(
            f"{device.info.driver} cannot split {device.info.name} into devices. Use PoCL."
        ) from error
    return [OpenCLDevice(describe(f"{device.info.id}.{n}", p), p) for n, p in enumerate(parts)]


@cache
def _reopened(device: Device, copy: int) -> Device:
    """The device itself, or for later copies the same hardware with its own queue and memory."""
    if copy == 0:
        return device
    from labkit.devices.opencl import OpenCLDevice

    assert isinstance(device, OpenCLDevice)
    return OpenCLDevice(device.info, device.handle)
