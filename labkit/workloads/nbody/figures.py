"""A star cluster in motion, the accuracy of its orbits, and the rate of its force kernel.

`origin` says where a run was made, such as "Measured on" and its device's name.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from labkit.errors import LabError
from labkit.experiment import Results
from labkit.ui.figure import COLOURS, FAINT, SCALE, Figure, new_figure, origin_of, text
from labkit.workloads.particles import Particles

__all__ = ["cluster", "energy_errors", "gflops_against_n", "time_steps"]

# A browser redraws this many points smoothly.
_MOST_DRAWN = 4096
_FRAME_MS = 80
_FRAMED_SHARE = 0.9


def cluster(snapshots: Sequence[Particles], origin: str) -> Figure:
    """An animation of the particles, seen down the z axis and coloured by speed."""
    if not snapshots:
        raise LabError("an animation needs at least one snapshot.")
    count = len(snapshots[0])
    drawn = np.linspace(0, count - 1, min(count, _MOST_DRAWN)).astype(int)
    places = np.array([each.position[drawn, :2] for each in snapshots], np.float32)
    speeds = np.linalg.norm([each.velocity[drawn] for each in snapshots], axis=2).astype(np.float32)
    some = f"{len(drawn):,} of " * (len(drawn) < count)
    figure = new_figure(f"{some}{count:,} particles, seen from above", origin, x="x", y="y")
    marker = {
        "size": 4 if count > 100 else 10,
        "colorscale": SCALE,
        "cmin": 0,
        "cmax": float(np.quantile(speeds, 0.99)),
        "showscale": True,
        "colorbar": {"title": {"text": "speed"}},
    }
    frames = [
        go.Scatter(x=xy[:, 0], y=xy[:, 1], mode="markers", marker=marker | {"color": speed})
        for xy, speed in zip(places, speeds, strict=True)
    ]
    figure.add_trace(frames[0])
    figure.frames = [go.Frame(data=[frame], name=str(at)) for at, frame in enumerate(frames)]
    # A few escapers must not shrink the rest to a dot.
    centre = np.median(places, axis=(0, 1))
    away = np.abs(places - centre).max(axis=2)
    reach = 1.2 * float(np.quantile(away, _FRAMED_SHARE, axis=1).max()) or 1
    x_range, y_range = ([float(middle) - reach, float(middle) + reach] for middle in centre)
    figure.update_xaxes(range=x_range, constrain="domain")
    figure.update_yaxes(range=y_range, scaleanchor="x")
    figure.update_layout(height=560, **_controls([each.time for each in snapshots]))
    return figure


def _controls(times: Sequence[float]) -> dict[str, object]:
    def control(label: str, frames: object) -> dict[str, object]:
        pace = {"frame": {"duration": _FRAME_MS, "redraw": False}, "transition": {"duration": 0}}
        options = {"mode": "immediate", "fromcurrent": True, **pace}
        return {"label": label, "method": "animate", "args": [frames, options]}

    buttons = [control("Play", None), control("Pause", [None])]
    steps = [control(f"{time:.4g}", [str(at)]) for at, time in enumerate(times)]
    below = {"y": -0.14, "yanchor": "top", "xanchor": "left"}
    return {
        "updatemenus": [
            {"type": "buttons", "direction": "left", "buttons": buttons, "x": 0, **below}
        ],
        "sliders": [
            {"steps": steps, "currentvalue": {"prefix": "t = "}, "x": 0.2, "len": 0.8, **below}
        ],
    }


def energy_errors(energies: Mapping[str, pd.Series], origin: str) -> Figure:
    """`energies` has, by label, a run's total energy indexed by time."""
    figure = new_figure("Energy error", origin, x="time", y="|E − E₀| / |E₀|")
    for label, total in energies.items():
        error = (total.iloc[1:] / total.iloc[0] - 1).abs()
        figure.add_scatter(x=error.index, y=error, name=text(label), mode="lines")
    figure.update_yaxes(type="log", dtick=1, exponentformat="power")
    figure.update_layout(showlegend=True)
    return figure


def time_steps(steps: np.ndarray, origin: str) -> Figure:
    """How many particles take each power-of-two step, and how much of the work they cause."""
    powers, counts = np.unique(np.log2(steps).round().astype(int), return_counts=True)
    work = counts * 2.0 ** (powers[0] - powers)
    figure = new_figure("Block time steps", origin, x="log₂ of the time step", y="share (%)")
    figure.add_bar(x=powers, y=100 * counts / counts.sum(), name="of the particles")
    figure.add_bar(x=powers, y=100 * work / work.sum(), name="of the force evaluations")
    figure.update_xaxes(tickvals=list(range(powers[0], powers[-1] + 1)))
    return figure


def gflops_against_n(sweeps: Mapping[str, Results]) -> Figure:
    """A line for each label: the best GFLOP/s at each N. The first gives the device's peaks."""
    first = next(iter(sweeps.values()))
    origins = "; ".join(dict.fromkeys(map(origin_of, sweeps.values())))
    figure = new_figure("Rate against the number of particles", origins, x="N", y="GFLOP/s")
    counts: set[int] = set()
    for index, (label, results) in enumerate(sweeps.items()):
        if "gflops" not in results.metrics or "n" not in results.header.parameters:
            raise LabError(f"{label!r} has no good trial of nbody or nbody-run to draw.")
        best = results.frame.groupby("n")["gflops"].max()
        counts.update(best.index)
        line = {"color": COLOURS[index % len(COLOURS)]}
        figure.add_scatter(x=best.index, y=best, name=text(label), mode="lines+markers", line=line)
    ticks = sorted(counts)
    if roofs := first.header.device.ceilings:
        peaks = ("single", roofs.single_gflops, "dash"), ("double", roofs.double_gflops, "dot")
        for name, peak, dash in peaks:
            style = {"mode": "lines", "line": {"color": FAINT, "dash": dash, "width": 1}}
            if peak:
                ends = [ticks[0], ticks[-1]]
                figure.add_scatter(x=ends, y=[peak, peak], name=f"FMA peak, {name}", **style)
    figure.update_xaxes(type="log", tickvals=ticks, ticktext=[f"{n:,}" for n in ticks])
    figure.update_yaxes(rangemode="tozero")
    return figure
