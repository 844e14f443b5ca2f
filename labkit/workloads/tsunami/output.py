"""A finished run as an xarray dataset, which saves as NetCDF."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from labkit.workloads.tsunami.bathymetry.conditioning import Conditioned
from labkit.workloads.tsunami.gauges import first_crest
from labkit.workloads.tsunami.scheme.problem import Problem

FORMAT = 1
_AXIS_UNITS = {"lon": "degrees_east", "lat": "degrees_north", "x": "m", "y": "m"}


@dataclass(frozen=True, eq=False)
class Outcome:
    """What came off the devices. `traces` has a row a gauge and a column a step, from step 0."""

    problem: Problem
    fields: np.ndarray
    peaks: np.ndarray
    arrival_steps: np.ndarray
    traces: np.ndarray
    frame_steps: np.ndarray
    frames: Sequence[np.ndarray]


def dataset(
    grid: xr.DataArray,
    places: np.ndarray,
    bottom: Conditioned,
    outcome: Outcome,
    notes: Sequence[str],
    ran_on: Mapping[str, object],
) -> xr.Dataset:
    problem, step_minutes = outcome.problem, outcome.problem.dt / 60
    minutes = np.arange(outcome.traces.shape[1]) * step_minutes
    crests = np.array([first_crest(minutes, trace) for trace in outcome.traces]).reshape(-1, 2)
    arrivals = np.where(outcome.arrival_steps >= 0, outcome.arrival_steps * step_minutes, np.nan)
    frames = np.array(outcome.frames, np.float32).reshape(-1, *grid.shape)

    def described(dims: object, values: np.ndarray, units: str, text: str) -> xr.Variable:
        return xr.Variable(dims, values, {"units": units, "long_name": text})

    def at_sea(values: np.ndarray, units: str, text: str) -> xr.Variable:
        dims = ("frame_minutes", *grid.dims)[-values.ndim :]
        return described(dims, np.where(problem.depth > 0, values, np.nan), units, text)

    variables = {
        "depth": at_sea(problem.depth, "m", "depth after conditioning"),
        "deepened": at_sea(problem.depth - grid.to_numpy(), "m", "added by conditioning"),
        "initial_surface": at_sea(problem.surface, "m", "sea surface at the start"),
        "surface": at_sea(outcome.fields[2], "m", "sea surface at the end"),
        "east_velocity": at_sea(outcome.fields[0], "m s-1", "eastward current at the end"),
        "north_velocity": at_sea(outcome.fields[1], "m s-1", "northward current at the end"),
        "max_height": at_sea(outcome.peaks, "m", "highest sea surface"),
        # As a unit, plain "minutes" would make readers turn these numbers into time spans.
        "arrival_minutes": at_sea(arrivals, "min", "when the surface first moved"),
        "frames": at_sea(frames, "m", "sea surface"),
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
            "frame_minutes", outcome.frame_steps * step_minutes, "min", "time since the start"
        ),
    }
    attributes = {
        "format": FORMAT,
        "steps": len(minutes) - 1,
        "time_step_s": problem.dt,
        "min_depth_m": bottom.min_depth_m,
        "dried_cells": bottom.dried_cells,
        "deepened_cells": bottom.deepened_cells,
        "notes": " ".join([*notes, str(bottom)]),
        **ran_on,
    }
    return xr.Dataset(variables, coordinates, attributes)
