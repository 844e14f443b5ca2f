"""The whole sea, cut into strips over a group of devices, which trade rows as they go."""

import math
from collections.abc import Sequence

import numpy as np

from labkit.errors import LabError
from labkit.parallel import DeviceGroup, even_shares
from labkit.workloads.tsunami.scheme.kernel_shape import KernelShape
from labkit.workloads.tsunami.scheme.problem import Problem
from labkit.workloads.tsunami.scheme.strip import RecordPlan, Strip, with_halo

# A halo this deep lasts as many steps, so the trip through the host is paid that much less often.
HALO_ROWS = 12


class Stepper:
    """Under MPI every rank makes one, and calls each method.

    Rank 0 hands each rank its rows and collects the answers. The others need give nothing of the
    whole sea, and their answers have no rows.
    """

    def __init__(
        self,
        group: DeviceGroup,
        problem: Problem | None,
        shape: KernelShape,
        record_plan: RecordPlan | None = None,
    ) -> None:
        rows: int = group.ranks.broadcast(problem.rows if problem else None)
        if rows < 2 * group.size:
            raise LabError(f"{rows} rows cannot be split over {group.size} devices. Use fewer.")
        whole_trips = shape.trip * math.ceil(HALO_ROWS / shape.trip)
        self.device_group, self.halo = group, min(whole_trips, rows // group.size)
        # A rank's share is just those of its devices together.
        each_rank = even_shares(rows, group.ranks.size)
        self._held = [with_halo(owned, self.halo, rows) for owned in each_rank]
        own = group.ranks.scatter([problem.only(held) for held in self._held] if problem else [])
        self.strips = [
            Strip(device, own, shape, owned, self.halo, record_plan)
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
        if self.device_group.size == 1:
            with self.device_group.clock.computing():
                self.strips[0].advance(steps)
        else:
            for done in range(0, steps, self.halo):
                self._advance_and_exchange(min(self.halo, steps - done))

    def _advance_and_exchange(self, steps: int) -> None:
        with self.device_group.clock.computing():
            rests = [strip.advance_edges(steps) for strip in self.strips]

        def finish() -> None:
            for rest in rests:
                rest()

        self.device_group.exchange([strip.edges() for strip in self.strips], finish)

    def restore(self, step: int, maps: Sequence[np.ndarray]) -> None:
        """Go on from `step` of another run, with its `fields`, `peaks` and `events`."""

        def cut(arrays: Sequence[np.ndarray], rows: range, first: int = 0) -> list[np.ndarray]:
            return [array[..., rows.start - first : rows.stop - first, :] for array in arrays]

        own = self.device_group.ranks.scatter([cut(maps, held) for held in self._held])
        for strip in self.strips:
            strip.restore(step, *cut(own, strip.held, self.strips[0].held.start))

    def fields(self) -> np.ndarray:
        """East velocity, north velocity and surface height, stacked."""
        return np.moveaxis(self._collected([strip.fields() for strip in self.strips]), 1, 0)

    def drained(self) -> bool:
        return any(self.device_group.ranks.allgather(any(strip.drained() for strip in self.strips)))

    def peaks(self) -> np.ndarray:
        return self._collected([strip.peaks() for strip in self.strips])

    def events(self) -> np.ndarray:
        return self._collected([strip.events() for strip in self.strips])

    def traces(self) -> np.ndarray:
        """The surface at each of the plan's probes (rows) and each step (columns)."""
        probes, traces = zip(*(strip.traces() for strip in self.strips), strict=True)
        return self._collected(traces)[np.argsort(self._collected(probes))]

    def _collected(self, own: Sequence[np.ndarray]) -> np.ndarray:
        parts = [part for each in self.device_group.ranks.gather(own) for part in each]
        return parts[0] if len(parts) == 1 else np.concatenate(parts or [own[0][:0]])
