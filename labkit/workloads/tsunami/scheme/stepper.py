"""The whole sea, cut into strips over a group of devices, which trade rows as they go."""

import math

import numpy as np

from labkit.errors import LabError
from labkit.parallel import DeviceGroup
from labkit.workloads.tsunami.scheme.kernel_shape import KernelShape
from labkit.workloads.tsunami.scheme.problem import Problem
from labkit.workloads.tsunami.scheme.strip import RecordPlan, Strip

# A halo this deep lasts as many steps, so the trip through the host is paid that much less often.
HALO_ROWS = 12


class Stepper:
    """Under MPI every rank makes one, calls each method, and gets the whole answer."""

    def __init__(
        self,
        group: DeviceGroup,
        problem: Problem,
        shape: KernelShape,
        record_plan: RecordPlan | None = None,
    ) -> None:
        rows = len(problem.depth)
        if rows < 2 * group.size:
            raise LabError(f"{rows} rows cannot be split over {group.size} devices. Use fewer.")
        whole_trips = shape.trip * math.ceil(HALO_ROWS / shape.trip)
        self.device_group, self.halo = group, min(whole_trips, rows // group.size)
        self.strips = [
            Strip(device, problem, shape, owned, self.halo, record_plan)
            for device, owned in zip(group.devices, group.shares(rows), strict=True)
        ]

    def advance(self, steps: int) -> None:
        """On one device this only queues the steps."""
        if self.device_group.size == 1:
            self.strips[0].advance(steps)
        else:
            self.advance_clocked(steps)

    def advance_clocked(self, steps: int) -> None:
        """Take the steps, wait for them, and book their time on the group's clock."""
        between_exchanges = self.halo if self.device_group.size > 1 else max(steps, 1)
        for done in range(0, steps, between_exchanges):
            with self.device_group.clock.computing():
                for strip in self.strips:
                    strip.advance(min(between_exchanges, steps - done))
            self.device_group.exchange([strip.edges() for strip in self.strips])

    def restore(self, step: int, fields: np.ndarray, peaks: np.ndarray, events: np.ndarray) -> None:
        """Go on from `step` of another run, with what its methods of these names gave."""
        for strip in self.strips:
            strip.restore(step, fields, peaks, events)

    def fields(self) -> np.ndarray:
        """East velocity, north velocity and surface height, stacked."""
        return np.moveaxis(self.device_group.concatenate([s.fields() for s in self.strips]), 1, 0)

    def drained(self) -> bool:
        return any(self.device_group.ranks.allgather(any(strip.drained() for strip in self.strips)))

    def peaks(self) -> np.ndarray:
        return self.device_group.concatenate([strip.peaks() for strip in self.strips])

    def events(self) -> np.ndarray:
        return self.device_group.concatenate([strip.events() for strip in self.strips])

    def traces(self) -> np.ndarray:
        """The surface at each of the plan's probes (rows) and each step (columns)."""
        probes, traces = zip(*(strip.traces() for strip in self.strips), strict=True)
        return self.device_group.concatenate(traces)[
            np.argsort(self.device_group.concatenate(probes))
        ]
