"""OpenCL devices as their drivers report them."""

import ctypes
import dataclasses
import hashlib
import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

from labkit import folders
from labkit.devices.cuda_driver import nvidia_gpus
from labkit.devices.info import DeviceInfo, Limits
from labkit.devices.memory import total_bytes
from labkit.devices.pocl_target import mend_target, target_problem

_NVIDIA_LIBRARY = "libnvidia-opencl.so.1"
_ANY_GRID = 2**31 - 1


def _register_nvidia() -> None:
    """Containers often have NVIDIA's OpenCL library but no ICD file that names it."""
    try:
        ctypes.CDLL(_NVIDIA_LIBRARY)
    except OSError:
        return
    chosen = os.environ.get("OCL_ICD_VENDORS")
    if chosen and not Path(chosen).is_dir():
        return  # the user picked one driver
    vendors = [chosen] if chosen else ["/etc/OpenCL/vendors", f"{sys.prefix}/etc/OpenCL/vendors"]
    libraries = {icd.read_text().strip() for f in vendors for icd in Path(f).glob("*.icd")}
    if not any("libnvidia-opencl" in library for library in libraries):
        libraries.add(_NVIDIA_LIBRARY)
    names = sorted(libraries)
    folder = folders.cache(f"icd-{hashlib.sha256(repr(names).encode()).hexdigest()[:12]}")
    for number, library in enumerate(names):
        if not (icd := folder / f"{number}.icd").exists():
            icd.write_text(f"{library}\n")
    os.environ["OCL_ICD_VENDORS"] = str(folder)


@cache
def opencl_devices() -> tuple[tuple[DeviceInfo, Any], ...]:
    """Each device with PyOpenCL's handle, GPUs first."""
    folders.user_cache()  # PoCL offers no device unless it can write its cache
    _register_nvidia()
    import pyopencl as cl

    try:
        platforms = cl.get_platforms()
    except (cl.Error, RuntimeError):
        return ()
    # The loader in PyOpenCL's wheel lists each driver in OCL_ICD_VENDORS twice.
    handles = list(dict.fromkeys(h for platform in platforms for h in platform.get_devices()))
    for handle in handles:
        mend_target(handle)
    handles.sort(key=lambda handle: not handle.type & cl.device_type.GPU)
    return tuple((describe(f"opencl:{i}", handle), handle) for i, handle in enumerate(handles))


def event_tick_ns(handle: Any) -> float:
    """On Apple silicon, Apple's driver stamps events with the system's 24 MHz counter."""
    return 125 / 3 if handle.platform.name == "Apple" and handle.name.startswith("Apple") else 1.0


def describe(identifier: str, handle: Any) -> DeviceInfo:
    import pyopencl as cl

    x, y, z = handle.max_work_item_sizes[:3]
    limits = Limits(
        multiprocessors=handle.max_compute_units,
        max_threads_per_block=handle.max_work_group_size,
        max_block=(x, y, z),
        max_grid=(_ANY_GRID, _ANY_GRID, _ANY_GRID),
        shared_bytes_per_block=handle.local_mem_size,
        memory_bytes=handle.global_mem_size,
        max_allocation_bytes=handle.max_mem_alloc_size,
        cache_bytes=handle.global_mem_cache_size,
        double_precision="cl_khr_fp64" in handle.extensions,
        clock_mhz=handle.max_clock_frequency or None,
    )
    if handle.type & cl.device_type.CPU and (most := total_bytes()) < limits.memory_bytes:
        largest = min(limits.max_allocation_bytes, most)
        limits = dataclasses.replace(limits, memory_bytes=most, max_allocation_bytes=largest)
    pci = None
    if "cl_nv_device_attribute_query" in handle.extensions:
        bus = f"{handle.pci_domain_id_nv:04x}:{handle.pci_bus_id_nv:02x}"
        on_bus = [gpu for gpu in nvidia_gpus() if str(gpu.pci).startswith(bus)]
        # A virtual machine may put several GPUs on one bus. The slot's low bits are the function.
        in_slot = [gpu for gpu in on_bus if gpu.pci == f"{bus}:{handle.pci_slot_id_nv >> 3:02x}"]
        for gpu in (in_slot or on_bus)[:1]:
            pci = gpu.pci
            limits = dataclasses.replace(
                gpu.limits,
                shared_bytes_per_block=limits.shared_bytes_per_block,
                max_allocation_bytes=limits.max_allocation_bytes,
            )
    elif "cl_amd_device_attribute_query" in handle.extensions and handle.type & cl.device_type.GPU:
        place = handle.topology_amd  # it has no domain, and its fields are signed bytes
        pci = f"0000:{place.bus & 0xFF:02x}:{place.device & 0xFF:02x}"
    return DeviceInfo(
        id=identifier,
        name=handle.name.strip(),
        backend="opencl",
        kind="gpu" if handle.type & cl.device_type.GPU else "cpu",
        driver=f"{handle.platform.name} {handle.driver_version}",
        limits=limits,
        pci=pci,
        problem=target_problem(handle),
    )
