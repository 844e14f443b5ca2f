"""A white dwarf beside its theory, and the time of a step by size, device count and phase."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from labkit.errors import LabError
from labkit.experiment import Results
from labkit.ui.figure import COLOURS, INK, SCALE, Figure, new_figure, origin_of, text
from labkit.workloads.sph import Sph
from labkit.workloads.sph.degenerate import SOLAR_MASS, hydrostatic_star
from labkit.workloads.sph.reference import spline
from labkit.workloads.sph.stepper import PHASES

__all__ = ["density_slice", "phases", "radial_profile", "step_tables"]

_KM = 1e5
_PIXELS = 100
_MOST_DRAWN = 3000
_NEAREST = 128  # particles summed at a pixel: twice what a smoothing sphere usually holds


def density_slice(star: Sph) -> Figure:
    """The density in the plane z = 0, as the particles' own kernels give it. Units are cgs."""
    frame = star.frame
    edges = np.linspace(-1.15, 1.15, _PIXELS) * star.radii.max()
    pixels = np.stack([*np.meshgrid(edges, edges), np.zeros((_PIXELS, _PIXELS))], axis=-1)
    distance, near = KDTree(star.particles.position).query(pixels, min(_NEAREST, len(frame)))
    weights = spline(distance, 2 * frame["h"].to_numpy()[near])
    density = (star.particles.mass[near] * weights).sum(axis=-1)
    figure = new_figure("Density through the centre", _origin(star), x="x (km)", y="y (km)")
    figure.add_heatmap(
        x=edges / _KM,
        y=edges / _KM,
        z=(density / 1e6).astype("f4"),
        colorscale=SCALE,
        colorbar_title_text="10⁶ g/cm³",
    )
    figure.update_xaxes(
        constrain="domain",
        tickvals=[round(edges[-1] / _KM * share, -3) for share in (-0.6, 0, 0.6)],
    )
    figure.update_yaxes(scaleanchor="x")
    figure.update_layout(height=500)
    return figure


def radial_profile(star: Sph) -> Figure:
    """The particles' densities, and the hydrostatic profile of a white dwarf of their mass."""
    suns = float(star.particles.mass.sum() / SOLAR_MASS)
    theory = hydrostatic_star(suns, star.physics.electron_weight)
    swelling = star.half_mass_radius / theory.radius_holding(0.5) - 1
    figure = new_figure(
        f"A white dwarf of {suns:.3g} suns. Its half-mass radius is {swelling:+.1%} from theory",
        _origin(star),
        x="radius (km)",
        y="density (10⁶ g/cm³)",
    )
    drawn = np.random.default_rng(0).permutation(len(star.particles))[:_MOST_DRAWN]
    figure.add_scatter(
        x=(star.radii[drawn] / _KM).astype("f4"),
        y=(star.frame["density"].to_numpy()[drawn] / 1e6).astype("f4"),
        name="particles",
        mode="markers",
        marker={"size": 4, "color": COLOURS[4]},
    )
    radii, densities = theory.radii[::10] / _KM, theory.densities[::10] / 1e6
    figure.add_scatter(x=radii, y=densities, name="theory", mode="lines", line_color=INK)
    return figure


def step_tables(sweeps: Sequence[Results]) -> Figure:
    """A heatmap for each sweep: the time of a step, by device count and N."""
    is_shared = any(each.frame.get("shared", np.zeros(1)).any() for each in sweeps)
    figure = new_figure(
        "One step, in ms. Colour is the rate, against the best in its own table",
        "; ".join(map(origin_of, sweeps)) + ". * shared hardware" * is_shared,
        x="N",
        y="devices",
        columns=[_short_name(each) for each in sweeps],
    )
    for column, results in enumerate(sweeps, 1):
        frame = _steps(results).reindex(columns=["devices", "n", "time", "rate", "shared"])
        table = frame.groupby(["devices", "n"]).median().unstack()
        rates, shared = table["rate"], table["shared"].any(axis=1)
        figure.add_heatmap(
            x=[_spelled(count) for count in rates.columns],
            y=[f"{count}{'*' * star}" for count, star in shared.items()],
            z=rates / rates.max(axis=None),
            text=table["time"].map(lambda time: f"{time:,.0f}" if time >= 100 else f"{time:.1f}"),
            texttemplate="%{text}",
            colorscale=SCALE,
            zmin=0,
            zmax=1,
            showscale=False,
            row=1,
            col=column,
        )
    figure.update_xaxes(type="category")
    figure.update_yaxes(type="category", autorange="reversed")
    return figure


def phases(results: Results, along: str = "devices") -> Figure:
    """The time of a step by phase, for each value of one parameter, at its fastest trial."""
    frame = _steps(results).sort_values([along, "time"]).drop_duplicates(along)
    if "shared" not in frame:
        raise LabError(f"{results.header.provenance}, these results have no time by phase.")
    marks = np.where(frame["shared"], "*", "")
    subtitle = origin_of(results) + ". * shared hardware" * bool(frame["shared"].any())
    figure = new_figure("Where a step's time goes", subtitle, x=along, y="time (ms)")
    labels = [_spelled(value) + mark for value, mark in zip(frame[along], marks, strict=True)]
    for colour, phase in zip(COLOURS, (*PHASES, "exchange"), strict=False):
        figure.add_bar(x=labels, y=frame[f"{phase}_time"], name=phase, marker_color=colour)
    figure.update_layout(barmode="stack")
    figure.update_xaxes(type="category")
    return figure


def _steps(results: Results) -> pd.DataFrame:
    frame = results.frame[results.frame["status"] == "ok"]
    if results.header.experiment != "sph" or frame.empty:
        raise LabError(f"these results of {results.header.experiment} have no good trial of sph.")
    return frame


def _origin(star: Sph) -> str:
    return (
        f"{len(star.particles):,} particles, computed on {star.device_group.devices[0].info.name}"
    )


def _short_name(results: Results) -> str:
    device = results.header.device
    return f"{'CPU cores' if device.kind == 'cpu' else device.name}, {results.header.origin}"


def _spelled(value: object) -> str:
    """Powers of two as the talk writes them."""
    for unit, size in (("M", 2**20), ("k", 2**10)):
        if isinstance(value, int) and value % size == 0:
            return f"{value // size}{unit}"
    return text(value)
