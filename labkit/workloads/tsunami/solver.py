"""A tsunami from its source to its gauges."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from labkit.devices import Device
from labkit.errors import LabError, unknown
from labkit.parallel import DeviceGroup, open_device_group
from labkit.workloads.tsunami.bathymetry.conditioning import Conditioned, condition, cut_offs
from labkit.workloads.tsunami.bathymetry.coordinates import SPHERE, axes, circles_globe, spacing
from labkit.workloads.tsunami.bathymetry.resampling import even_grid
from labkit.workloads.tsunami.gauges import gauge_places, locate
from labkit.workloads.tsunami.output import Outcome, dataset
from labkit.workloads.tsunami.scheme.kernel_shape import (
    MAX_STEPS,
    KernelShape,
    default_kernel_shape,
)
from labkit.workloads.tsunami.scheme.problem import EARTH_RADIUS_M, Problem, longest_step
from labkit.workloads.tsunami.scheme.stepper import Stepper
from labkit.workloads.tsunami.scheme.strip import DRAINED_AT_START, RecordPlan
from labkit.workloads.tsunami.sources.surface import Source, first_surface, source_notes

EDGES = ("open", "wall")
# Arrival steps are kept as single-precision numbers, which count exactly up to 2²⁴.
MOST_STEPS = 10_000_000
MOST_KEPT_VALUES = 1_000_000_000
_STEPS_BETWEEN_CHECKS = 240

Progress = Callable[[int, int], object]


class Drained(LabError):
    """A cell ran dry or stopped being a number."""


@dataclass(frozen=True, eq=False)
class _Job:
    grid: xr.DataArray
    surface: np.ndarray
    places: np.ndarray
    seconds: float
    frames: int
    edges: str
    courant: float
    arrival_m: float


def simulate(
    depth: xr.DataArray,
    source: Source,
    hours: float,
    *,
    gauges: Sequence[Sequence[float]] = (),
    refine: int = 1,
    frames: int = 0,
    min_depth_m: float | None = None,
    edges: str = "open",
    courant: float = 0.8,
    arrival_m: float = 0.01,
    precision: str = "single",
    kernel: str | None = None,
    device: Device | str | None = None,
    devices: int = 1,
    progress: Progress | None = None,
) -> xr.Dataset:
    """Propagate a tsunami for `hours`. Coasts are walls, so there is no run-up.

    `depth` is in metres, positive down, over lat and lon or over y and x in metres. `source` is
    one or more faults, or an initial surface. `gauges` are (lon, lat) or (x, y). Water shallower
    than `min_depth_m` becomes land; by default the cut-off suits the wave, and is raised if a cell
    drains. `frames` keeps that many pictures of the surface. A wave has arrived once the surface
    has moved by `arrival_m`. `progress` is called with the steps done and the steps in all.
    """
    _check(hours, refine, frames, min_depth_m, edges, courant, arrival_m)
    places = gauge_places(gauges)
    grid, notes = even_grid(depth, int(refine))
    depths = grid.to_numpy()
    if not depths.max() >= (min_depth_m or math.ulp(0)):
        enough = f" as deep as min_depth, {min_depth_m:g} m" if min_depth_m else ""
        raise LabError(
            f"the grid has no sea{enough}: its depths, positive down, run from "
            f"{depths.min():g} to {depths.max():g} m."
        )
    surface = first_surface(source, grid)
    notes += source_notes(source, grid)
    job = _Job(grid, surface, places, 3600 * hours, int(frames), edges, courant, arrival_m)
    group = open_device_group(device, devices)
    shape = default_kernel_shape(
        group.devices[0].info, (len(grid) // group.size, grid.shape[1]), kernel, precision
    )

    tries = [min_depth_m] if min_depth_m else cut_offs(depths, surface)
    for cut_off in tries:
        bottom = condition(depths, cut_off, circles_globe(grid))
        try:
            outcome = _run(job, bottom, group, shape, progress)
            break
        except Drained:
            if cut_off == tries[-1] or courant > 1:
                raise
            notes.append(f"A cell drained with a cut-off of {cut_off:.3g} m, so it was raised.")
    ran_on = {"device": group.devices[0].info.name, "devices": group.size, "kernel": shape.kernel}
    return dataset(grid, places, bottom, outcome, notes, ran_on | {"precision": precision})


def _check(
    hours: float,
    refine: int,
    frames: int,
    min_depth_m: float | None,
    edges: str,
    courant: float,
    arrival_m: float,
) -> None:
    if edges not in EDGES:
        raise unknown("kind of edges", edges, EDGES)
    rules = [
        ("hours", hours, 0 <= hours < math.inf, "zero or more"),
        ("refine", refine, refine >= 1 and refine % 1 == 0, "a whole number from 1"),
        ("frames", frames, frames >= 0 and frames % 1 == 0, "a whole number from 0"),
        ("min_depth", min_depth_m, min_depth_m is None or min_depth_m > 0, "above zero"),
        ("courant", courant, 0 < courant <= 2, "above 0, and for a stable run at most 1"),
        ("arrival_m", arrival_m, arrival_m > 0, "above zero"),
    ]
    for name, value, holds, rule in rules:
        if not holds:
            raise LabError(f"{name} is {value}, and must be {rule}.")


def _discretised(job: _Job, depth: np.ndarray) -> tuple[Problem, int]:
    """The sea, and an even number of steps that ends exactly on time."""
    x, y = axes(job.grid)
    dx, dy, curvature = np.full(len(y), spacing(x)), spacing(y), np.zeros(len(y))
    if job.grid.dims == SPHERE:
        dx = EARTH_RADIUS_M * np.radians(dx) * np.cos(np.radians(y))
        dy, curvature = EARTH_RADIUS_M * math.radians(dy), np.tan(np.radians(y)) / EARTH_RADIUS_M
    dt = job.courant * longest_step(depth, job.surface, dx, dy)
    if job.seconds / dt > MOST_STEPS:
        raise LabError(
            f"{job.seconds / 3600:g} hours in steps of {dt:.3g} s is over the limit of "
            f"{MOST_STEPS:,} steps. Are the grid's coordinates in the unit it was read in?"
        )
    # The sweeps swap order at each step, and their errors cancel in pairs.
    steps = 2 * math.ceil(job.seconds / dt / 2)
    dt = job.seconds / steps if steps else dt
    return Problem(
        depth, job.surface, dx, dy, curvature, dt, job.edges, circles_globe(job.grid)
    ), steps


def _run(
    job: _Job,
    bottom: Conditioned,
    group: DeviceGroup,
    shape: KernelShape,
    progress: Progress | None,
) -> Outcome:
    problem, steps = _discretised(job, bottom.depth)
    stations = locate(job.places, job.grid, problem.depth > 0)
    if (kept := job.frames * problem.depth.size + steps * len(stations.cells)) > MOST_KEPT_VALUES:
        raise LabError(
            f"the frames and gauges would hold {kept:,} values; the limit is "
            f"{MOST_KEPT_VALUES:,}. Ask for fewer."
        )
    if (dry := (problem.depth > 0) & (problem.depth + problem.surface <= 0)).any():
        raise _drained(job, bottom, int(dry.argmax()), 0.0)
    if problem.periodic and problem.depth.shape[1] < MAX_STEPS:
        raise LabError(f"a grid that circles the globe needs {MAX_STEPS} columns. Refine it.")

    stepper = Stepper(group, problem, shape, RecordPlan(stations.cells, job.arrival_m, steps))
    pictured = np.unique(2 * np.linspace(steps / 2, 0, job.frames).round().astype(int))
    frames, done = [], 0
    for stop in sorted({*range(0, steps, _STEPS_BETWEEN_CHECKS), *pictured.tolist(), steps}):
        stepper.advance(stop - done)
        done = stop
        if stepper.drained():
            failures = np.where((events := stepper.events()) <= DRAINED_AT_START, events, -np.inf)
            step = DRAINED_AT_START - float(failures.max())
            raise _drained(job, bottom, int(failures.argmax()), step * problem.dt)
        if stop in pictured:
            frames.append(stepper.fields()[2].astype(np.float32))
        if progress:
            progress(done, steps)
    traces = stations.blend(stepper.traces())
    return Outcome(
        problem, stepper.fields(), stepper.peaks(), stepper.events(), traces, pictured, frames
    )


def _drained(job: _Job, bottom: Conditioned, cell: int, seconds: float) -> Drained:
    (x, y), (row, column) = axes(job.grid), np.unravel_index(cell, job.grid.shape)
    cause = (
        f"The Courant number is {job.courant:g}, and the scheme is unstable above 1. Lower it."
        if job.courant > 1
        else "The wave is too large for water so shallow, and this model cannot dry a cell. Raise "
        f"min_depth (--min-depth) above {bottom.min_depth_m:.3g} m, or check the source, which "
        f"moves the sea by up to {np.abs(job.surface[bottom.depth > 0]).max():.3g} m."
    )
    return Drained(
        f"the run blew up after {seconds / 60:.1f} minutes: the cell at ({x[column]:g}, "
        f"{y[row]:g}), {bottom.depth[row, column]:.3g} m deep, drained. {cause}"
    )
