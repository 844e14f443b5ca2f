"""sm_efficiency and achieved occupancy from the GPU's hardware counters."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from labkit.devices import Device, DeviceInfo
from labkit.errors import LabError
from labkit.meters.cupti import RangeProfiler
from labkit.meters.meter import Readings, Subject
from labkit.meters.trace import trace_problem

# What nvprof called sm_efficiency. The smsp__ form is lower when an SM holds few warps.
SM_EFFICIENCY = "sm__cycles_active.avg.pct_of_peak_sustained_elapsed"
ACHIEVED_OCCUPANCY = "sm__warps_active.avg.pct_of_peak_sustained_active"
_DURATION = "gpu__time_duration.sum"
MOST_LAUNCHES = 256


@dataclass(frozen=True)
class Counted:
    sm_efficiency: float
    achieved_occupancy: float


def counters_problem(info: DeviceInfo) -> str | None:
    """What rules counters out before they are tried."""
    if info.nvidia and info.backend != "cuda":
        return "CUPTI sees only CUDA. Use this GPU's CUDA device, or the trace."
    return trace_problem(info)


class Counters:
    name, metric = "counters", "sm_efficiency"
    gives = "sm_efficiency and achieved occupancy by counters"

    def __init__(self, device: Device) -> None:
        if problem := counters_problem(device.info):
            raise LabError(problem)
        self._device = device
        index = int(device.info.id.partition(":")[2])
        metrics = SM_EFFICIENCY, ACHIEVED_OCCUPANCY, _DURATION
        self._profiler = RangeProfiler(index, metrics, MOST_LAUNCHES)
        # Permission is refused only once a reading is tried.
        self.read(device.build("timer.cl")["hold"].bind(1, 1, np.uint64(1000)))

    @staticmethod
    def applies(subject: Subject) -> bool:
        return subject.settings.counters

    def measure(self, subject: Subject, readings: Readings) -> None:
        subject.make_ready()
        readings.metrics |= vars(self.read(subject.short_run))
        readings.method["sm_efficiency_by"] = "counter"

    def read(self, run: Callable[[], object]) -> Counted:
        """Over the run's first MOST_LAUNCHES launches, weighted by their duration."""

        def run_and_wait() -> None:
            run()
            self._device.synchronize()

        self._device.synchronize()
        efficiency, occupancy, duration = self._profiler.read(run_and_wait).T
        if not duration.sum():
            raise LabError("the counters saw no launch.")
        return Counted(
            float(np.average(efficiency, weights=duration)),
            float(np.average(occupancy, weights=duration * efficiency)),
        )
