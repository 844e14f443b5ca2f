"""A tsunami from its source to its gauges.

Under MPI, rank 0 alone sets a run up and assembles its result. The others are sent their rows.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import xarray as xr

from labkit.devices import Device
from labkit.devices.callers_arrays import is_on_gpu
from labkit.errors import LabError, unknown
from labkit.parallel import DeviceGroup, open_device_group, world
from labkit.parallel.device_group import group_holding
from labkit.workloads.tsunami.attempt import Attempt
from labkit.workloads.tsunami.bands import highest_in_rows
from labkit.workloads.tsunami.bathymetry.conditioning import cut_off_range
from labkit.workloads.tsunami.bathymetry.coordinates import values_of
from labkit.workloads.tsunami.bathymetry.resampling import even_grid
from labkit.workloads.tsunami.gauges import gauge_places
from labkit.workloads.tsunami.job import Job
from labkit.workloads.tsunami.output import restored
from labkit.workloads.tsunami.propagation import Means, Progress, Schedule, Stop, propagate
from labkit.workloads.tsunami.sources.surface import Source, first_surface, source_notes

EDGES = ("open", "wall")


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
    stop: Stop | None = None,
) -> xr.Dataset:
    """Propagate a tsunami for `hours`. Coasts are walls, so there is no run-up.

    `depth` is in metres, positive down, over lat and lon or over y and x in metres. `source` is
    one or more faults, or an initial surface. `gauges` are (lon, lat) or (x, y). Water shallower
    than `min_depth_m` becomes land; by default the cut-off suits the wave, and is raised if a cell
    drains. `frames` keeps that many pictures of the surface. A wave has arrived once the surface
    has moved by `arrival_m`. `progress` is called with the steps done and the steps in all.
    `stop` is asked as often; if it says yes, the run so far is returned, for `resume`.

    If `depth` holds a CuPy array, the run is on that GPU, and the result's maps are CuPy arrays.
    """

    def set_up() -> Attempt:
        _check(hours, refine, frames, min_depth_m, edges, courant, arrival_m)
        places = gauge_places(gauges)
        grid, notes = even_grid(depth, int(refine))
        depths = values_of(grid)
        deepest = float(highest_in_rows(depths).max())
        if not deepest >= (min_depth_m or math.ulp(0)):
            enough = f" as deep as min_depth, {min_depth_m:g} m" if min_depth_m else ""
            raise LabError(
                f"the grid has no sea{enough}: its depths, positive down, run from "
                f"{depths.min():g} to {deepest:g} m."
            )
        surface, tallest = first_surface(source, grid)
        notes += source_notes(source, grid)
        cut_offs = (min_depth_m, min_depth_m) if min_depth_m else cut_off_range(deepest, tallest)
        settings = hours, int(frames), edges, courant, arrival_m, precision
        return Attempt(Job(grid, surface, places, *settings, *cut_offs, " ".join(notes))).viable()

    return _solve_for_all(set_up, Means(_group(depth, device, devices), kernel, progress, stop))


def resume(
    run: xr.Dataset | str | Path,
    hours: float | None = None,
    *,
    kernel: str | None = None,
    device: Device | str | None = None,
    devices: int = 1,
    progress: Progress | None = None,
    stop: Stop | None = None,
) -> xr.Dataset:
    """Go on with a result of `simulate`, or its file, until `hours` after the earthquake.

    By default that is the time that it was asked to reach. The grid, source, gauges and time step
    are the run's own, and the result covers the whole time. The keywords are those of `simulate`.
    """

    def set_up() -> Attempt:
        job, earlier = restored(run)
        reached = min(earlier.steps * earlier.dt / 3600, job.hours)
        if hours is not None:
            if not reached <= hours < math.inf:
                raise LabError(
                    f"hours is {hours}, and the run has reached {reached:g}. "
                    "They count from its start."
                )
            job = replace(job, hours=hours)
        return Attempt(job, earlier if earlier.steps else None).viable()

    depth = run.get("given_depth") if isinstance(run, xr.Dataset) else None
    return _solve_for_all(set_up, Means(_group(depth, device, devices), kernel, progress, stop))


def assist(
    *, kernel: str | None, device: str | None, devices: int, progress: Progress, stop: Stop
) -> None:
    """What the other ranks may call while rank 0 calls `simulate` or `resume`.

    They need no input and get no result, so each holds only its own rows.
    """
    _solve(None, Means(open_device_group(device, devices), kernel, progress, stop))
    world().allgather(False)


def _group(depth: object, device: Device | str | None, devices: int) -> DeviceGroup:
    if isinstance(depth, xr.DataArray) and is_on_gpu(depth.data):
        return group_holding(depth.data, device, devices)
    return open_device_group(device, devices)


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


def _solve_for_all(set_up: Callable[[], Attempt], means: Means) -> xr.Dataset:
    run, ranks = _solve(set_up, means), means.group.ranks
    all_want_it = all(ranks.allgather(True))
    run = ranks.broadcast(run) if all_want_it else run
    assert run is not None
    return run


def _solve(set_up: Callable[[], Attempt] | None, means: Means) -> xr.Dataset | None:
    """Only rank 0 has an attempt, and a result."""
    group, ranks = means.group, means.group.ranks
    attempt = ranks.on_first(set_up)
    while True:
        schedule: Schedule = ranks.broadcast(attempt.schedule if attempt else None)
        start = (attempt.problem, attempt.earlier) if attempt else (None, None)
        outcome = propagate(schedule, means, *start)
        again = ranks.on_first(partial(attempt.again, outcome) if attempt else None)
        if not ranks.broadcast(again is not None):
            break
        attempt = again
    kernel = means.kernel_shape(schedule.cells, schedule.precision).kernel
    ran_on = {"device": group.devices[0].info.name, "devices": group.size, "kernel": kernel}
    run = attempt.result(outcome, ran_on) if attempt else None
    group.synchronize()
    return run
