"""Block steps. The host queues them, and looks only now and then."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from labkit.devices import Device
from labkit.devices.callers_arrays import fetched
from labkit.parallel import DeviceGroup
from labkit.parallel.clock import Clock
from labkit.rounding import ceil_div
from labkit.workloads.nbody import resident
from labkit.workloads.nbody.force import (
    NOBODY,
    PLAIN_GROUP,
    Control,
    ForceKernel,
    Tuning,
    kernel_defines,
)
from labkit.workloads.nbody.problem import Problem
from labkit.workloads.particles.gravity import check_double_precision

# Rows of the state, as in kernels/nbody_hermite.cl.
POSITION, VELOCITY, ACCELERATION, JERK = (slice(row, row + 3) for row in (0, 3, 6, 9))
TIME, STEP, STEPS, MASS, FIELDS = range(12, 17)
FEW = 16  # bodies: the most that FewBodyStepper takes


class Member:
    """One device's copy of the run. It finds the pull of the particles in `sources`."""

    def __init__(
        self, device: Device, problem: Problem, tuning: Tuning | None, sources: range, file: str
    ) -> None:
        self.device, count = device, len(problem.particles)
        self.force = force = ForceKernel(device, problem, tuning, sources=len(sources))
        self.control, self.state = force.control, device.empty((FIELDS, count), np.float64)
        self.group = PLAIN_GROUP if device.info.kind == "gpu" else 1
        self.program = device.build(file, force.defines | {"GROUP": self.group})
        self.arguments = self.state, np.int32(count), force.control.array
        self._predict = self.program["predict"].bind(
            ceil_div(count, PLAIN_GROUP * force.lanes),
            PLAIN_GROUP,
            *(*self.arguments, np.int32(sources.start), np.int32(len(sources))),
            *(force.packets, force.active),
        )

    def find_forces(self) -> None:
        self._predict()
        self.force.launch()


class Stepper(ABC):
    """Every member holds the whole state."""

    def __init__(self, clock: Clock, members: Sequence[Member]) -> None:
        self._clock, self._members = clock, members

    def write_state(self, state: np.ndarray, first_row: int = 0) -> None:
        with self._clock.transferring():
            for member in self._members:
                member.device.queue_write(member.state, state, first_row * state.shape[1])
            for member in self._members:
                member.device.synchronize()

    def read_state(self, to: Any) -> Any:
        """`to` is NumPy or CuPy."""
        with self._clock.transferring():
            return fetched(self._members[0].device, self._members[0].state, to)

    def set(self, **fields: float) -> None:
        with self._clock.transferring():
            for member in self._members:
                member.control.read()
                member.control.set(**fields)

    def take(self, block_steps: int) -> np.void:
        """Up to this many block steps, and then the run's Control."""
        self._take(block_steps)
        with self._clock.transferring():
            return self._members[0].control.read()

    @abstractmethod
    def _take(self, block_steps: int) -> None: ...


class LoneStepper(Stepper):
    def __init__(self, device_group: DeviceGroup, problem: Problem, tuning: Tuning | None) -> None:
        (device,), massive = device_group.devices, problem.massive
        member = Member(device, problem, tuning, range(massive), "nbody_hermite.cl")
        super().__init__(device_group.clock, [member])
        force, units = member.force, device.info.limits.multiprocessors
        updates = device.zeros((len(problem.particles) + 1, FIELDS), np.float64)
        self._correct = member.program["correct"].bind(
            2 * units, member.group, *member.arguments, force.active, force.partial, updates
        )
        self._commit = member.program["commit"].bind(
            units, member.group, *member.arguments, updates, np.int32(massive)
        )
        suits = tuning is None and resident.suits(force, problem)
        self._resident = resident.ResidentSteps(force, problem, member.state) if suits else None

    def _take(self, block_steps: int) -> None:
        with self._clock.computing():
            for _ in range(self._take_resident_steps(block_steps)):
                self._queue_step()

    def _queue_step(self) -> None:
        self._members[0].find_forces()
        self._correct()
        self._commit()

    def _take_resident_steps(self, block_steps: int) -> int:
        """Returns how many are left for the four launches alone."""
        held = self._members[0].control
        goal = held.last["block_steps"] + block_steps
        while self._resident and block_steps:
            if not self._resident.take(block_steps):
                self._resident = None
                break
            control = held.read()
            block_steps = int(goal - control["block_steps"])
            if not block_steps or control["failed"] != NOBODY or control["now"] >= control["until"]:
                return 0
            self._queue_step()  # a large block
            block_steps -= 1
        return block_steps


class FewBodyStepper:
    """A `Stepper` for kernels/nbody_few.cl. There is too little work to share out."""

    def __init__(self, device_group: DeviceGroup, problem: Problem) -> None:
        self._device = device = device_group.devices[0]
        self._clock = device_group.clock
        check_double_precision(device)
        count = len(problem.particles)
        self._state = device.empty((FIELDS, count), np.float64)
        self._low, self._control = device.empty((count, 3), np.float64), Control(device)
        defines = kernel_defines("double", jerk=True, lanes=1, near_only=False)
        self._kernel = device.build("nbody_few.cl", defines | {"GROUP": 1, "FEW": FEW})[
            "take_steps"
        ]
        self._arguments = (
            *(self._state, self._low, np.int32(count), np.int32(problem.massive)),
            *(np.float64(problem.gravity), np.float64(problem.softening) ** 2),
            *(self._control.array, device.empty(FIELDS, np.float64)),
        )

    def write_state(self, state: np.ndarray, first_row: int = 0) -> None:
        self._device.write(self._state, state, first_row * state.shape[1])
        self._device.fill(self._low, 0)

    def read_state(self, to: Any) -> Any:
        return fetched(self._device, self._state, to)

    def set(self, **fields: float) -> None:
        self._control.set(**fields)

    def take(self, block_steps: int) -> np.void:
        with self._clock.computing():
            self._kernel(1, 1, *self._arguments, np.int32(block_steps))
        return self._control.read()
