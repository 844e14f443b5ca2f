"""Finding devices, and building and launching kernels on them through CUDA or OpenCL."""

from labkit.devices.device import Array, Device, Kernel, Launch, Program
from labkit.devices.discovery import find_device, list_devices, open_device, twin
from labkit.devices.info import DeviceInfo, Limits

__all__ = [
    "Array",
    "Device",
    "DeviceInfo",
    "Kernel",
    "Launch",
    "Limits",
    "Program",
    "find_device",
    "list_devices",
    "open_device",
    "twin",
]
