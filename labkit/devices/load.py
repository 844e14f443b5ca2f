"""Noticing that a device is not ours alone, or is slowing itself down."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import psutil

from labkit.devices import host
from labkit.devices.device import Device
from labkit.errors import LabError, require

# NVML's reasons for lowered clocks. The power cap is left out, since a busy kernel reaches it.
_THROTTLES = {0x08: "its hardware", 0x20: "heat", 0x40: "heat", 0x80: "the power supply"}
_PROBE_NS = 6_000_000  # a few of the slices in which processes take turns on a GPU
_LOST = 0.1  # of the time
_FRESH_S = 0.1
_OTHERS_CPU = 0.15  # of the cores' time


@cache
def nvml_board(device: Device) -> tuple[Any, Any]:
    """NVML, and its handle on the device's board."""
    if not (device.info.nvidia and device.info.pci):
        raise LabError("it is read through NVML, which only NVIDIA GPUs have.")
    nvml = require("pynvml", "cuda")
    try:
        nvml.nvmlInit()
        return nvml, nvml.nvmlDeviceGetHandleByPciBusId(f"{device.info.pci}.0")
    except nvml.NVMLError as error:
        raise LabError(f"NVML does not reach the GPU ({error}).") from error


class GpuLoad:
    """Asking takes a while, so a good answer stands for a tenth of a second."""

    def __init__(self, device: Device) -> None:
        self._device, self._clear_at = device, -np.inf

    def reason(self) -> str | None:
        """Why a time taken just now cannot be trusted. None also where NVML cannot tell."""
        if not self._device.info.nvidia or time.monotonic() - self._clear_at < _FRESH_S:
            return None
        with suppress(LabError):
            nvml, board = nvml_board(self._device)
            with suppress(nvml.NVMLError):
                flags = nvml.nvmlDeviceGetCurrentClocksThrottleReasons(board)
                if causes := [cause for flag, cause in _THROTTLES.items() if flags & flag]:
                    return f"the GPU was throttled by {causes[-1]}"
                present = nvml.nvmlDeviceGetComputeRunningProcesses(board)
                present += nvml.nvmlDeviceGetGraphicsRunningProcesses(board)
                # Another process may be idle, and a container may hide them all.
                if len(present) != 1 and self._time_lost() > _LOST:
                    return "another process was using the GPU"
        self._clear_at = time.monotonic()
        return None

    def _time_lost(self) -> float:
        device = self._device
        lost = device.zeros(1, np.uint64)
        device.build("timer.cl")["interruptions"].bind(1, 1, np.uint64(_PROBE_NS), lost).enqueue()
        return int(device.download(lost)[0]) / _PROBE_NS


def load_during(device: Device, work: Callable[[], object]) -> str | None:
    """Do the work, and say what else loaded the device meanwhile."""
    if device.info.kind == "gpu":
        before = GpuLoad(device).reason()
        work()
        return before or GpuLoad(device).reason()
    start, others = time.monotonic(), _others_cpu_s()
    work()
    share = (_others_cpu_s() - others) / (time.monotonic() - start) / host.cores()
    return "other processes were using the CPU" if share > _OTHERS_CPU else None


def _others_cpu_s() -> float:
    """The time that our cores have spent on all but this process and its linkers."""
    every = psutil.cpu_times(percpu=True)
    ours = [every[core] for core in host.core_numbers() if core < len(every)]
    busy = sum(core.user + core.nice + core.system for core in ours)
    return float(busy - sum(psutil.Process().cpu_times()[:4]))
