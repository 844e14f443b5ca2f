"""Block steps on a group of devices. The host queues them, and looks only now and then."""

import numpy as np

from labkit.devices import Device
from labkit.parallel import DeviceGroup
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
# This many corrected particles are fetched with their count. More need a second trip.
_USUAL_UPDATES = 256


class _Member:
    """One device's copy of the run, and its four launches."""

    def __init__(
        self, device: Device, problem: Problem, tuning: Tuning | None, member: int, members: int
    ) -> None:
        self.device = device
        force = ForceKernel(device, problem, tuning)
        self.control = force.control
        count = len(problem.particles)
        self.state = device.empty((FIELDS, count), np.float64)
        self.updates = device.zeros((count + 1, FIELDS), np.float64)
        self._fetched = np.empty((min(count, _USUAL_UPDATES) + 1, FIELDS))
        group = PLAIN_GROUP if device.info.kind == "gpu" else 1
        program = device.build("nbody_hermite.cl", force.defines | {"GROUP": group})
        shared = self.state, np.int32(count), force.control.array
        share = np.int32(member), np.int32(members)
        units = device.info.limits.multiprocessors
        self._launches = (
            program["predict"].bind(
                ceil_div(count, PLAIN_GROUP),
                PLAIN_GROUP,
                *shared,
                *share,
                force.packets,
                force.active,
            ),
            force.launch,
            program["correct"].bind(
                2 * units, group, *shared, force.active, force.partial, self.updates
            ),
        )
        self.commit = program["commit"].bind(
            units, group, *shared, self.updates, np.int32(problem.massive)
        )
        alone = members == 1 and tuning is None and resident.suits(force, problem)
        self.resident = resident.ResidentSteps(force, problem, self.state) if alone else None

    def correct_own_share(self) -> None:
        for launch in self._launches:
            launch()

    def take_resident_steps(self, block_steps: int) -> int:
        """Returns how many are left for the four launches alone."""
        goal = self.control.last["block_steps"] + block_steps
        while self.resident and block_steps:
            if not self.resident.take(block_steps):
                self.resident = None
                break
            control = self.control.read()
            block_steps = int(goal - control["block_steps"])
            if not block_steps or control["failed"] != NOBODY or control["now"] >= control["until"]:
                return 0
            self.correct_own_share()  # a large block
            self.commit()
            block_steps -= 1
        return block_steps

    def fetch_updates(self) -> None:
        self.device.queue_read(self.updates, self._fetched)

    def own_updates(self) -> np.ndarray:
        """After `fetch_updates`."""
        self.device.synchronize()
        count = int(self._fetched[0, 0])
        if count < len(self._fetched):
            return self._fetched[1 : count + 1]
        return self.device.download(self.updates, FIELDS, count * FIELDS).reshape(count, FIELDS)


class Stepper:
    def __init__(self, device_group: DeviceGroup, problem: Problem, tuning: Tuning | None) -> None:
        self._device_group = device_group
        self._members = [
            _Member(device, problem, tuning, member, device_group.size)
            for device, member in zip(device_group.devices, device_group.members, strict=True)
        ]

    def write_state(self, state: np.ndarray, first_row: int = 0) -> None:
        with self._device_group.clock.transferring():
            for member in self._members:
                member.device.write(member.state, state, first_row * state.shape[1])

    def read_state(self) -> np.ndarray:
        with self._device_group.clock.transferring():
            return self._members[0].device.download(self._members[0].state)

    def set(self, **fields: float) -> None:
        with self._device_group.clock.transferring():
            for member in self._members:
                member.control.read()
                member.control.set(**fields)

    def take(self, block_steps: int) -> np.void:
        """Up to this many block steps, and then the run's Control."""
        if self._device_group.size == 1:
            self._take_alone(block_steps)
        else:
            self._take_together(block_steps)
        with self._device_group.clock.transferring():
            return self._members[0].control.read()

    def _take_alone(self, block_steps: int) -> None:
        (member,) = self._members
        with self._device_group.clock.computing():
            for _ in range(member.take_resident_steps(block_steps)):
                member.correct_own_share()
                member.commit()

    def _take_together(self, block_steps: int) -> None:
        clock = self._device_group.clock
        for taken in range(block_steps):
            with clock.computing():
                for member in self._members:
                    if taken:
                        member.commit()
                    member.correct_own_share()
            with clock.transferring():
                for member in self._members:
                    member.fetch_updates()
                pooled = self._device_group.concatenate([m.own_updates() for m in self._members])
                message = np.vstack([np.full(FIELDS, len(pooled)), pooled])
                for member in self._members:
                    member.device.queue_write(member.updates, message)
            if not len(pooled):
                break
        with clock.computing():
            for member in self._members:
                member.commit()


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

    def read_state(self) -> np.ndarray:
        return self._device.download(self._state)

    def set(self, **fields: float) -> None:
        self._control.set(**fields)

    def take(self, block_steps: int) -> np.void:
        with self._clock.computing():
            self._kernel(1, 1, *self._arguments, np.int32(block_steps))
        return self._control.read()
