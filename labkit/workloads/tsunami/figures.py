"""Figures of a tsunami run, and of the ladder of kernels that computes it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from labkit.errors import LabError, unknown
from labkit.experiment import Results, Trial
from labkit.ui.figure import COLOURS, FAINT, INK, Figure, new_figure, origin_of, text
from labkit.ui.roofline import roofline
from labkit.workloads.tsunami.scheme.kernel_shape import KERNELS
from labkit.workloads.tsunami.space import TALK_SIZES

__all__ = ["gauge_traces", "ladder_rates", "ladder_roofline", "wave_animation", "wave_map"]

_LAND = "#b9b39f"
# Larger grids are thinned to about this many cells, so that a browser can hold the figure.
_FRAME_CELLS, _MAP_CELLS = 40_000, 250_000
_MOST_FRAMES = 60
_FRAME_MS = 150
# A source and a few bays are far higher than the open sea, and would take the whole colour scale.
_SCALE_PERCENTILE = 99
_MAPS = {
    "max_height": "The highest that the sea rose",
    "arrival_minutes": "When the wave arrived",
    "depth": "The depth of the sea",
    "deepened": "Where conditioning deepened the sea",
}


def wave_animation(run: xr.Dataset) -> Figure:
    """The surface in motion, from a run that kept `frames`."""
    if not run.sizes["frame_minutes"]:
        raise LabError("this run kept no pictures of the surface. Simulate it with frames=24.")
    every = math.ceil(run.sizes["frame_minutes"] / _MOST_FRAMES)
    frames = _thinned(run["frames"][::every], _FRAME_CELLS)
    reach, shown = _reach(frames), len(frames) // 2
    times = frames["frame_minutes"].to_numpy()
    style = ".0f" if (np.diff(times) > 2).all() else ".4g"
    labels = [f"{minutes:{style}}" for minutes in times]
    figure = _map(
        run, frames[shown], "The sea surface", colorscale="RdBu_r", zmin=-reach, zmax=reach
    )
    figure.frames = [
        {"name": label, "data": [{"type": "heatmap", "z": frame.to_numpy()}], "traces": [0]}
        for label, frame in zip(labels, frames, strict=True)
    ]
    pace = {"mode": "immediate", "frame": {"duration": _FRAME_MS}, "transition": {"duration": 0}}
    buttons = [
        {"label": "Play", "method": "animate", "args": [labels, pace]},
        {"label": "Pause", "method": "animate", "args": [[None], pace]},
    ]
    steps = [{"label": label, "method": "animate", "args": [[label], pace]} for label in labels]
    below = {"y": 0, "yanchor": "top", "pad": {"t": 55}}
    slider = {"steps": steps, "active": shown, "currentvalue": {"suffix": " minutes"}}
    figure.update_layout(
        height=600,
        updatemenus=[
            {
                "type": "buttons",
                "direction": "left",
                "buttons": buttons,
                "x": 0,
                "xanchor": "left",
                **below,
            }
        ],
        sliders=[{**slider, "x": 0.2, "len": 0.8, **below}],
    )
    return figure


def wave_map(run: xr.Dataset, variable: str = "max_height") -> Figure:
    """One of a run's maps: max_height, arrival_minutes, depth or deepened."""
    if variable not in _MAPS:
        raise unknown("map", variable, _MAPS)
    field = _thinned(run[variable], _MAP_CELLS)
    scale = {"zmin": 0, "zmax": _reach(field)} if variable == "max_height" else {}
    return _map(run, field, _MAPS[variable], colorscale="Viridis", **scale)


def gauge_traces(run: xr.Dataset) -> Figure:
    """The surface at each gauge, with its first crest marked."""
    if not run.sizes["gauge"]:
        raise LabError("this run has no gauges. Simulate it with gauges=[(lon, lat)].")
    figure = new_figure(
        "The sea surface at the gauges", _computed(run), x="time (minutes)", y="height (m)"
    )
    for index, trace in enumerate(run["gauge_height"].to_numpy()):
        figure.add_scatter(x=run["minutes"].data, y=trace, name=f"gauge {index}", mode="lines")
    figure.add_scatter(
        x=run["crest_minutes"].data,
        y=run["crest_m"].data,
        name="first crest",
        mode="markers",
        marker={"color": INK, "symbol": "circle-open", "size": 9},
    )
    return figure


def ladder_rates(results: Results, published: Sequence[Results] = ()) -> Figure:
    """Seconds a cell over the grid's size, for each kernel and back end at its fastest shape."""
    credits = " and ".join(sorted({table.header.credit for table in published}))
    figure = new_figure(
        "The time that one cell's step takes",
        origin_of(results) + f". Grey: each device's best, published by {credits}" * bool(credits),
        x="cells a side",
        y="nanoseconds a cell",
    )
    fastest = _passed(results).frame.groupby(["kernel", "backend", "size"])["cell_time"].min()
    for kernel, colour in zip(KERNELS, COLOURS, strict=False):
        for backend, dash in ("cuda", "solid"), ("opencl", "dash"):
            if (kernel, backend) in fastest.index:
                times = fastest[kernel, backend]
                line = {"color": colour, "dash": dash}
                name = f"{kernel}, {backend}"
                figure.add_scatter(x=times.index, y=1e9 * times, name=name, line=line)
    sizes = [*fastest.index.unique("size"), *TALK_SIZES]
    for table, dash in zip(published, ("solid", "dash", "dot") * len(published), strict=False):
        frame = table.frame
        sized = "size" in frame
        figure.add_scatter(
            x=frame["size"] if sized else [min(sizes), max(sizes)],
            y=1e9 * (frame["cell_time"] if sized else np.full(2, frame["cell_time"].min())),
            name=text(table.header.device.name),
            mode="lines",
            line={"color": FAINT, "dash": dash, "width": 1.5},
        )
    figure.update_xaxes(type="log", tickvals=[500, 1000, 2000, 5000, 10_000])
    figure.update_yaxes(type="log", dtick=1)
    return figure


def ladder_roofline(results: Results) -> Figure:
    """Each kernel at its fastest shape, on the largest grid of the results."""
    size = _passed(results).frame["size"].max()
    kernel_shapes: dict[str, Trial] = {}
    trials = _passed(results).select({"size": size}).trials()
    for trial in sorted(trials, key=_kernel_then_time):
        kernel, trip = trial.config["kernel"], trial.config["trip"]
        kernel_shapes.setdefault(kernel if trip == 1 else f"{trip} steps a trip", trial)
    return roofline(
        kernel_shapes, results.header, f"The ladder under the roofline, at {size:,}² cells"
    )


def _kernel_then_time(trial: Trial) -> tuple[int, int, float]:
    return KERNELS.index(trial.config["kernel"]), trial.config["trip"], trial.metrics["cell_time"]


def _passed(results: Results) -> Results:
    """The trials that passed their check. They must be of one problem, to be compared."""
    frame = results.frame[results.frame["status"] == "ok"]
    if results.header.experiment != "tsunami" or "trip" not in frame or frame.empty:
        raise LabError("the ladder is drawn from a sweep of tsunami in which some trial passed.")
    for name in "precision", "record":
        if frame[name].nunique() > 1:
            raise LabError(f"these results mix values of {name}. Pick one with results.select.")
    return Results(results.header, frame)


def _computed(run: xr.Dataset) -> str:
    height, width = run["depth"].shape
    return f"Computed on {run.attrs['device']}, {width:,} × {height:,} cells"


def _thinned(field: xr.DataArray, cells: int) -> xr.DataArray:
    stride = math.ceil(math.sqrt(math.prod(field.shape[-2:]) / cells))
    return field[..., ::stride, ::stride].astype(np.float32)


def _reach(field: xr.DataArray) -> float:
    return float(np.nanpercentile(np.abs(field), _SCALE_PERCENTILE)) or 1.0


def _map(run: xr.Dataset, field: xr.DataArray, title: str, **colours: Any) -> Figure:
    up, across = map(str, field.dims)
    unit, scale = ("°", 1.0) if up == "lat" else ("km", 1e-3)
    figure = new_figure(
        title, f"{_computed(run)}. Land is grey", x=f"{across} ({unit})", y=f"{up} ({unit})"
    )
    x, y = scale * field[across].to_numpy(), scale * field[up].to_numpy()
    colorbar = {"title": {"text": text(field.attrs["units"])}}
    figure.add_heatmap(x=x, y=y, z=field.to_numpy(), colorbar=colorbar, **colours)
    gauge_x, gauge_y = (scale * run[f"gauge_{axis}"].to_numpy() for axis in (across, up))
    figure.add_scatter(
        x=(gauge_x - x[0]) % 360 + x[0] if up == "lat" else gauge_x,
        y=gauge_y,
        text=[str(index) for index in range(len(gauge_y))],
        mode="markers+text",
        marker={"color": COLOURS[1], "size": 16, "line": {"color": INK, "width": 1}},
        name="gauge",
    )
    figure.update_xaxes(showgrid=False, constrain="domain", range=[x[0], x[-1]])
    figure.update_yaxes(showgrid=False, constrain="domain", range=[y[0], y[-1]], scaleanchor="x")
    figure.update_layout(plot_bgcolor=_LAND, showlegend=False, height=520)
    return figure
