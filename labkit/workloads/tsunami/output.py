"""A run as an xarray dataset, which saves as NetCDF, and the way back from one."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from labkit.devices.callers_arrays import library
from labkit.errors import LabError
from labkit.files.paths import user_path
from labkit.workloads.tsunami.bands import over_bands
from labkit.workloads.tsunami.bathymetry.conditioning import Conditioned
from labkit.workloads.tsunami.bathymetry.coordinates import values_of
from labkit.workloads.tsunami.gauges import first_crest
from labkit.workloads.tsunami.job import Job
from labkit.workloads.tsunami.scheme.strip import NOT_YET

# Format 1 lacks `given_depth`, `stopped` and most of the settings.
FORMAT = 2
_SETTINGS = (
    "hours",
    "pictures",
    "edges",
    "courant",
    "arrival_m",
    "precision",
    "min_depth_m",
    "min_depth_limit_m",
    "remarks",
)
_FIELDS = ("east_velocity", "north_velocity", "surface")
_AXIS_UNITS = {"lon": "degrees_east", "lat": "degrees_north", "x": "m", "y": "m"}


@dataclass(frozen=True, eq=False)
class Outcome:
    """What came off the devices. `traces` has a row a gauge and a column a step, from step 0."""

    dt: float
    fields: np.ndarray
    peaks: np.ndarray
    arrival_steps: np.ndarray
    traces: np.ndarray
    frames: Mapping[int, np.ndarray]
    stopped: bool

    @property
    def steps(self) -> int:
        return self.traces.shape[1] - 1


def dataset(
    job: Job, bottom: Conditioned, outcome: Outcome, ran_on: Mapping[str, object]
) -> xr.Dataset:
    """It takes over the maps of its arguments, and puts NaN on their land."""
    grid, places, step_minutes = job.grid, job.places, outcome.dt / 60
    minutes = np.arange(outcome.steps + 1) * step_minutes
    crests = np.array([first_crest(minutes, trace) for trace in outcome.traces]).reshape(-1, 2)
    given, depth, steps = values_of(grid), bottom.depth, outcome.arrival_steps
    frames = library(depth).empty((len(outcome.frames), *grid.shape), np.float32)
    for number, frame in enumerate(outcome.frames.values()):
        frames[number] = frame
    deepened = np.empty_like(depth)

    def finish(rows: slice) -> None:
        np.subtract(depth[rows], given[rows], out=deepened[rows])
        steps[rows] = np.where(steps[rows] >= 0, steps[rows] * step_minutes, np.nan)
        land = depth[rows] <= 0
        for values in depth, deepened, job.surface, *outcome.fields, outcome.peaks, steps, *frames:
            np.copyto(values[rows], np.nan, where=land)

    def described(dims: object, values: np.ndarray, units: str, text: str) -> xr.Variable:
        return xr.Variable(dims, values, {"units": units, "long_name": text})

    over_bands(finish, grid.shape, of=library(depth))
    at_sea = partial(described, grid.dims)

    variables = {
        "given_depth": described(grid.dims, given, "m", "depth before conditioning"),
        "depth": at_sea(depth, "m", "depth after conditioning"),
        "deepened": at_sea(deepened, "m", "added by conditioning"),
        "initial_surface": at_sea(job.surface, "m", "sea surface at the start"),
        "surface": at_sea(outcome.fields[2], "m", "sea surface at the end"),
        "east_velocity": at_sea(outcome.fields[0], "m s-1", "eastward current at the end"),
        "north_velocity": at_sea(outcome.fields[1], "m s-1", "northward current at the end"),
        "max_height": at_sea(outcome.peaks, "m", "highest sea surface"),
        # As a unit, plain "minutes" would make readers turn these numbers into time spans.
        "arrival_minutes": at_sea(steps, "min", "when the surface first moved"),
        "frames": described(("frame_minutes", *grid.dims), frames, "m", "sea surface"),
        "gauge_height": described(("gauge", "minutes"), outcome.traces, "m", "sea surface"),
        "crest_m": described("gauge", crests[:, 0], "m", "top of the first wave"),
        "crest_minutes": described("gauge", crests[:, 1], "min", "time of the first crest"),
    }
    up, across = map(str, grid.dims)
    coordinates = {
        **{a: described(a, grid[a].to_numpy(), _AXIS_UNITS[a], a) for a in (up, across)},
        f"gauge_{across}": described("gauge", places[:, 0], _AXIS_UNITS[across], "gauge position"),
        f"gauge_{up}": described("gauge", places[:, 1], _AXIS_UNITS[up], "gauge position"),
        "minutes": described("minutes", minutes, "min", "time since the start"),
        "frame_minutes": described(
            "frame_minutes", minutes[list(outcome.frames)], "min", "time since the start"
        ),
    }
    attributes = {
        "format": FORMAT,
        "steps": outcome.steps,
        "stopped": int(outcome.stopped),
        "time_step_s": outcome.dt,
        **{name: getattr(job, name) for name in _SETTINGS},
        "dried_cells": bottom.dried_cells,
        "deepened_cells": bottom.deepened_cells,
        "notes": f"{job.remarks} {bottom}".strip(),
        **ran_on,
    }
    return xr.Dataset(variables, coordinates, attributes)


def restored(run: xr.Dataset | str | Path) -> tuple[Job, Outcome]:
    """What a saved run was asked to do, and how far it got."""
    if isinstance(run, xr.Dataset):
        return _restored(run, "the dataset")
    if not (path := user_path(run)).is_file():
        raise LabError(f"there is no file {run}.")
    try:
        with xr.open_dataset(path, engine="netcdf4", decode_times=False) as opened:
            return _restored(opened, str(run))
    except (OSError, RuntimeError) as error:
        raise _no_run(str(run), "it is not NetCDF, or it is damaged") from error


def _restored(run: xr.Dataset, name: str) -> tuple[Job, Outcome]:
    def whole(variable: str) -> np.ndarray:
        values = values_of(run[variable])
        return np.where(np.isnan(values), 0, values)

    def in_steps(variable: str) -> np.ndarray:
        steps = (values_of(run[variable]).astype(float) * 60 / dt).round()
        return np.where(np.isnan(steps), NOT_YET, steps).astype(int)

    if "gauge_height" in run and (found := run.attrs.get("format", FORMAT)) != FORMAT:
        raise LabError(
            f"{name} is a run in format {found}, and this labkit can go on only from format "
            f"{FORMAT}. Start again from its grid and source."
        )
    try:
        grid, dt = run["given_depth"].load(), float(run.attrs["time_step_s"])
        places = np.column_stack([run[f"gauge_{axis}"] for axis in reversed(grid.dims)])
        settings = {key: np.asarray(run.attrs[key]).item() for key in _SETTINGS}
        job = Job(grid, whole("initial_surface"), places, **settings)
        arrivals, pictured = in_steps("arrival_minutes"), in_steps("frame_minutes")
        fields = np.stack([whole(variable) for variable in _FIELDS])
        frames = dict(zip(pictured.tolist(), whole("frames"), strict=True))
        traces, stopped = whole("gauge_height"), bool(run.attrs["stopped"])
        outcome = Outcome(dt, fields, whole("max_height"), arrivals, traces, frames, stopped)
        if outcome.steps != run.attrs["steps"]:
            raise _no_run(name, "some of its minutes were cut out")
    except KeyError as error:
        raise _no_run(name, "some of a run's variables or attributes are missing") from error
    return job, outcome


def _no_run(name: str, reason: str) -> LabError:
    return LabError(
        f"{name} is no tsunami run to go on from: {reason}. A new run needs a grid and a source."
    )
