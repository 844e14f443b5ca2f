"""Block steps on several devices, which divide the sources: kernels/nbody_shared.cl."""

import numpy as np

from labkit.devices import Device
from labkit.parallel import DeviceGroup
from labkit.rounding import ceil_div
from labkit.workloads.nbody.force import Tuning
from labkit.workloads.nbody.problem import Problem
from labkit.workloads.nbody.stepper import FIELDS, Member, Stepper

_WIDEST_PACKET = 16  # particles. A device's sources are whole packets
# The forces on this many particles are fetched with their count. More need a second trip.
_USUAL_BLOCK = 1024


class _Sharer(Member):
    """`rows` is the host's copy of the kernels' `forces`."""

    def __init__(
        self, device: Device, problem: Problem, tuning: Tuning | None, sources: range
    ) -> None:
        super().__init__(device, problem, tuning, sources, "nbody_shared.cl")
        force, (_, count, control) = self.force, self.arguments
        self.rows = np.zeros((len(problem.particles) + 1, 1 + force.outputs))
        self._forces = device.empty(self.rows.shape, np.float64)
        grid = device.info.limits.multiprocessors, self.group
        self._list = self.program["list_forces"].bind(
            *grid,
            count,
            control,
            np.int32(sources.start),
            force.active,
            force.partial,
            self._forces,
        )
        updates = device.empty((*grid, FIELDS), np.float64)
        self._apply = self.program["apply_forces"].bind(
            *grid, *self.arguments, self._forces, updates, np.int32(problem.massive)
        )

    def list_forces(self) -> None:
        self.find_forces()
        self._list()

    def fetch(self, start: int, stop: int) -> None:
        self.device.queue_read(self._forces, self.rows[start:stop], start * self.rows.shape[1])

    def apply(self, rows: np.ndarray) -> None:
        self.device.queue_write(self._forces, rows)
        self._apply()


class SharedStepper(Stepper):
    def __init__(self, device_group: DeviceGroup, problem: Problem, tuning: Tuning | None) -> None:
        self._group, massive = device_group, problem.massive
        shares = [
            range(packets.start * _WIDEST_PACKET, min(packets.stop * _WIDEST_PACKET, massive))
            for packets in device_group.shares(ceil_div(massive, _WIDEST_PACKET))
        ]
        self._sharers = [
            _Sharer(device, problem, tuning, sources)
            for device, sources in zip(device_group.devices, shares, strict=True)
        ]
        super().__init__(device_group.clock, self._sharers)

    def _take(self, block_steps: int) -> None:
        total = None
        for taken in range(block_steps + 1):
            with self._clock.computing():
                for sharer in self._sharers:
                    if total is not None:
                        sharer.apply(total)
                    if taken < block_steps:
                        sharer.list_forces()
                        sharer.fetch(0, _USUAL_BLOCK)
            if taken == block_steps or not (count := int(self._sharers[0].rows[0, 0])):
                return
            with self._clock.transferring():
                total = self._add_up(count)

    def _add_up(self, count: int) -> np.ndarray:
        """Each device has listed the block's particles in an order of its own."""
        if count >= _USUAL_BLOCK:
            for sharer in self._sharers:
                sharer.fetch(_USUAL_BLOCK, count + 1)
            self._group.synchronize()
        total = np.zeros_like(self._sharers[0].rows[: count + 1])
        for sharer in self._sharers:
            rows = sharer.rows[1 : count + 1]
            order = np.argsort(rows[:, 0], kind="stable")
            total[1:] += rows.take(order, axis=0)
        self._group.ranks.add_up(total)
        total[0, 0], total[1:, 0] = count, rows[order, 0]
        return total
