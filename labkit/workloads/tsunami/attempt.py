"""One try at a job, with one cut-off depth: what comes before the time steps, and after them."""

from dataclasses import replace

import numpy as np
import xarray as xr

from labkit.devices.callers_arrays import library
from labkit.errors import LabError
from labkit.workloads.tsunami.bands import over_bands
from labkit.workloads.tsunami.bathymetry.conditioning import condition
from labkit.workloads.tsunami.bathymetry.coordinates import axes, circles_globe, values_of
from labkit.workloads.tsunami.gauges import locate
from labkit.workloads.tsunami.job import Job
from labkit.workloads.tsunami.output import Outcome, dataset
from labkit.workloads.tsunami.propagation import Schedule
from labkit.workloads.tsunami.scheme.kernel_shape import MAX_STEPS
from labkit.workloads.tsunami.scheme.strip import DRAINED_AT_START, RecordPlan

MOST_KEPT_VALUES = 1_000_000_000


class Drained(LabError):
    """A cell ran dry or stopped being a number."""


class Attempt:
    def __init__(self, job: Job, earlier: Outcome | None = None) -> None:
        self.job, self.earlier = job, earlier
        self._bottom = condition(values_of(job.grid), job.min_depth_m, circles_globe(job.grid))
        self.problem, steps = job.discretised(self._bottom.depth, earlier.dt if earlier else None)
        depth = self.problem.depth
        self._stations = stations = locate(job.places, job.grid, depth)
        if (kept := job.pictures * depth.size + steps * len(stations.cells)) > MOST_KEPT_VALUES:
            raise LabError(
                f"the frames and gauges would hold {kept:,} values; the limit is "
                f"{MOST_KEPT_VALUES:,}. Ask for fewer."
            )
        if self.problem.periodic and depth.shape[1] < MAX_STEPS:
            raise LabError(f"a grid that circles the globe needs {MAX_STEPS} columns. Refine it.")
        records = RecordPlan(stations.cells, job.arrival_m, steps)
        first_step = earlier.steps if earlier else 0
        self.schedule = Schedule(
            depth.shape, job.precision, self.problem.dt, records, job.pictures, first_step
        )

    def viable(self) -> "Attempt":
        """This attempt, or the first after it in which no cell is dry from the start."""
        depth, surface = self.problem.depth, self.problem.surface

        def first_dry(rows: slice) -> int | None:
            if surface[rows].min() > -self.job.min_depth_m:  # no sea is shallower than that
                return None
            dry = (depth[rows] > 0) & (depth[rows] + surface[rows] <= 0)
            return rows.start * depth.shape[1] + int(dry.argmax()) if dry.any() else None

        firsts = over_bands(first_dry, depth.shape, of=library(depth))
        cell = next((first for first in firsts if first is not None), None)
        return self if cell is None else self._after_draining(cell, 0.0)

    def again(self, outcome: Outcome) -> "Attempt | None":
        """The next attempt, if a cell drained in this one."""
        events = outcome.arrival_steps
        if not events.min() <= DRAINED_AT_START:
            return None
        failures = np.where(events <= DRAINED_AT_START, events, -np.inf)
        step = DRAINED_AT_START - float(failures.max())
        return self._after_draining(int(failures.argmax()), step * outcome.dt)

    def result(self, outcome: Outcome, ran_on: dict[str, object]) -> xr.Dataset:
        traces, frames = self._stations.blend(outcome.traces), outcome.frames
        if earlier := self.earlier:
            traces[:, : earlier.steps + 1] = earlier.traces
            frames = {**earlier.frames, **frames}
        whole = replace(outcome, traces=traces, frames=frames)
        return dataset(self.job, self._bottom, whole, ran_on)

    def _after_draining(self, cell: int, seconds: float) -> "Attempt":
        job = self.job
        if job.min_depth_m >= job.min_depth_limit_m or job.courant > 1:
            raise self._drained(cell, seconds)
        note = f"A cell drained with a cut-off of {job.min_depth_m:.3g} m, so it was raised."
        raised = min(2 * job.min_depth_m, job.min_depth_limit_m)
        return Attempt(replace(job, min_depth_m=raised, remarks=f"{job.remarks} {note}")).viable()

    def _drained(self, cell: int, seconds: float) -> Drained:
        job, bottom = self.job, self._bottom
        (x, y), (row, column) = axes(job.grid), np.unravel_index(cell, job.grid.shape)
        cause = (
            f"The Courant number is {job.courant:g}, and the scheme is unstable above 1. Lower it."
            if job.courant > 1
            else "The wave is too large for water so shallow, and this model cannot dry a cell. "
            f"Raise min_depth (--min-depth) above {bottom.min_depth_m:.3g} m, or check the source, "
            f"which moves the sea by up to {np.abs(job.surface[bottom.depth > 0]).max():.3g} m."
        )
        return Drained(
            f"the run blew up after {seconds / 60:.1f} minutes: the cell at ({x[column]:g}, "
            f"{y[row]:g}), {bottom.depth[row, column]:.3g} m deep, drained. {cause}"
        )
