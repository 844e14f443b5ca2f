"""Listing, choosing and opening devices."""

import dataclasses
import warnings
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec

from labkit.devices import host
from labkit.devices.cuda_driver import cuda_version, driver_problem, nvidia_gpus
from labkit.devices.device import Device
from labkit.devices.info import DeviceInfo
from labkit.devices.opencl_driver import opencl_devices
from labkit.devices.simulator import SIMULATOR, SimulatedDevice
from labkit.errors import LabError, install_command

BACKENDS = ("cuda", "opencl")
DOUBLE = "double"  # in place of a name: the best device that has double precision


@cache
def list_devices() -> tuple[DeviceInfo, ...]:
    """Every device, best first: CUDA, then OpenCL GPUs, then CPUs."""
    gpus = nvidia_gpus()
    if gpus and not (find_spec("cupy") and find_spec("numba_cuda")):
        # CUDA 13 cannot compile for cards before Turing, whatever their driver.
        old = any((gpu.limits.compute_capability or (0, 0)) < (7, 5) for gpu in gpus)
        extra = "cuda12" if old or cuda_version() < (13, 0) else "cuda"
        problem = f"CuPy or numba-cuda is not installed. Run {install_command(extra)}."
        gpus = [dataclasses.replace(gpu, problem=problem) for gpu in gpus]
    return (*gpus, *(info for info, _ in opencl_devices()))


def missing_backends() -> dict[str, str]:
    """For each back end with no device, why, and how to mend that."""
    present = {info.backend for info in list_devices()}
    reasons = {
        "cuda": driver_problem() or "the NVIDIA driver reports no GPU.",
        "opencl": "no OpenCL driver was found. Install your GPU's driver, or PoCL for the CPU "
        "(conda install -c conda-forge pocl, or your system's pocl package).",
    }
    return {backend: reason for backend, reason in reasons.items() if backend not in present}


def find_device(wanted: str | None = None, backends: Sequence[str] = BACKENDS) -> DeviceInfo:
    """The best device that matches an id (cuda:0), a back end, gpu, cpu, or part of a name."""
    return matching_devices(wanted, backends, candidates(backends))[0]


def candidates(backends: Sequence[str]) -> tuple[DeviceInfo, ...]:
    """Every device, and those with no driver where their back end is asked for."""
    devices = list_devices()
    if SIMULATOR.backend in backends:
        devices += (SIMULATOR,)
    if host.BACKEND in backends:
        devices += (host.host(),)
    return devices


def _with_doubles(usable: list[DeviceInfo]) -> list[DeviceInfo]:
    """If none has them, the solver says so."""
    able = [info for info in usable if info.limits.double_precision] or usable
    if able[0] != usable[0]:
        warnings.warn(
            f"{usable[0].name} has no double precision, so this runs on {able[0].name}.",
            stacklevel=1,
        )
    return able


def matching_devices(
    wanted: str | None, backends: Sequence[str], devices: Sequence[DeviceInfo]
) -> list[DeviceInfo]:
    """All that `find_device` could pick among these. It is an error if there is none."""
    word = (wanted or "").strip().lower()
    if word == DOUBLE:
        return _with_doubles(matching_devices(None, backends, devices))
    exact = [info for info in devices if word in (info.id, info.backend, info.kind)]
    keyword = word in ("gpu", "cpu", *BACKENDS)
    named = exact if exact or keyword else [i for i in devices if word in i.name.lower()]
    able = [info for info in named if info.backend in backends]
    if usable := [info for info in able if not info.problem]:
        return usable
    if able:
        raise LabError(f"{able[0].id} ({able[0].name}) cannot be used: {able[0].problem}")
    if named and word:
        raise LabError(f"this runs on {' or '.join(backends)}, and {named[0].id} is not that.")
    asked = [b for b in BACKENDS if word.startswith(b) or (word in ("", "gpu") and b in backends)]
    reasons = [f"{b}: {why}" for b, why in missing_backends().items() if b in asked]
    present = ", ".join(f"{info.id} ({info.name})" for info in devices) or "none"
    lack = f"no device matches {wanted!r}." if word else "no device can run this."
    raise LabError(" ".join([lack, *reasons, f"Devices here: {present}."]))


def twin(info: DeviceInfo, backend: str) -> DeviceInfo | None:
    """The same hardware through another back end, if it can be reached that way."""
    if info.backend == backend:
        return info
    for other in list_devices():
        if info.pci and (other.pci, other.backend) == (info.pci, backend) and not other.problem:
            return other
    return None


def open_device(wanted: str | DeviceInfo | None = None) -> Device:
    """A device, opened once in each process."""
    return _open(wanted if isinstance(wanted, DeviceInfo) else find_device(wanted))


@cache
def _open(info: DeviceInfo) -> Device:
    if info == SIMULATOR:
        return SimulatedDevice(info)
    if info.backend == host.BACKEND:
        return host.HostDevice(info)
    if info.backend == "cuda":
        from labkit.devices.cuda import CudaDevice

        return CudaDevice(info)
    from labkit.devices.opencl import OpenCLDevice

    return OpenCLDevice(info, next(h for found, h in opencl_devices() if found.id == info.id))
