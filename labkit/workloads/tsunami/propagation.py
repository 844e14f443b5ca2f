"""The time steps of a run, which all ranks take together. Rank 0 alone holds the whole sea."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from labkit.parallel import DeviceGroup
from labkit.workloads.tsunami.output import Outcome
from labkit.workloads.tsunami.scheme.kernel_shape import KernelShape, default_kernel_shape
from labkit.workloads.tsunami.scheme.problem import Problem
from labkit.workloads.tsunami.scheme.stepper import HALO_ROWS, Stepper
from labkit.workloads.tsunami.scheme.strip import RecordPlan

# Between two looks for a drained cell or a request to stop: seconds on a CPU, and on a GPU long
# enough that the wait for the answer does not show.
_CELL_STEPS_BETWEEN_CHECKS = {"cpu": 5e8, "gpu": 1e10}
_MOST_STEPS_BETWEEN_CHECKS = 240

Progress = Callable[[int, int], object]
Stop = Callable[[], bool]


@dataclass(frozen=True)
class Means:
    """How a job is run, which does not change its result."""

    group: DeviceGroup
    kernel: str | None
    progress: Progress | None
    stop: Stop | None

    def kernel_shape(self, cells: tuple[int, ...], precision: str) -> KernelShape:
        strip = cells[0] // self.group.size, cells[1]
        return default_kernel_shape(self.group.devices[0].info, strip, self.kernel, precision)


@dataclass(frozen=True)
class Schedule:
    """What every rank is told. The run goes from `first_step` to the last step of `records`."""

    cells: tuple[int, ...]  # rows and columns
    precision: str
    dt: float
    records: RecordPlan
    pictures: int
    first_step: int


def propagate(
    schedule: Schedule, means: Means, problem: Problem | None, earlier: Outcome | None
) -> Outcome:
    """Only rank 0 needs the problem and the earlier run, and only its outcome has any rows.

    The outcome has a trace for each probe, and only the new frames. It ends early if a cell drains.
    """
    shape = means.kernel_shape(schedule.cells, schedule.precision)
    stepper = Stepper(means.group, problem, shape, schedule.records)
    done, steps, frames = schedule.first_step, schedule.records.steps, {}
    if done:
        maps = (earlier.fields, earlier.peaks, earlier.arrival_steps) if earlier else ()
        stepper.restore(done, maps)
    pictured = set((2 * np.linspace(steps / 2, 0, schedule.pictures).round().astype(int)).tolist())
    checked = range(0, steps, _steps_between_checks(means.group, math.prod(schedule.cells)))
    for goal in sorted(step for step in {*checked, *pictured, steps} if step >= done):
        stepper.advance(goal - done)
        done = goal
        if stepper.drained():
            break
        if done in pictured:
            frames[done] = stepper.fields()[2].astype(np.float32)
        if means.progress:
            means.progress(done, steps)
        if done < steps and means.stop and any(means.group.ranks.allgather(means.stop())):
            break
    end = stepper.fields(), stepper.peaks(), stepper.events()
    return Outcome(schedule.dt, *end, stepper.traces()[:, : done + 1], frames, done < steps)


def _steps_between_checks(group: DeviceGroup, cells: int) -> int:
    kind = group.ranks.broadcast(group.devices[0].info.kind)
    steps = min(_CELL_STEPS_BETWEEN_CHECKS[kind] / cells, _MOST_STEPS_BETWEEN_CHECKS)
    return HALO_ROWS * math.ceil(steps / HALO_ROWS)
