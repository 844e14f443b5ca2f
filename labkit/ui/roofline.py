"""Runs drawn under their device's roofline."""

from collections.abc import Mapping

import numpy as np

from labkit.analysis.roofline import Place, Roof, place_of
from labkit.errors import LabError
from labkit.experiment import Header, Trial
from labkit.ui.figure import COLOURS, FAINT, INK, Figure, new_figure, origin_of, text
from labkit.ui.wording import number

_OURS = ("solid", "dash", "dot")
_DASHES = ("dash", "dot", "dashdot", "longdash")


def roofline(
    trials: Mapping[str, Trial], header: Header, title: str = "Under the roofline"
) -> Figure:
    """`trials` are by label."""
    places = {
        label: place
        for label, trial in trials.items()
        if (place := place_of(trial, header.device.ceilings))
    }
    if not places:
        raise LabError("a roofline needs flops, bytes and the device's measured ceilings.")
    return under_roofs(places, title, origin_of(header), {})


def under_roofs(
    places: Mapping[str, Place], title: str, subtitle: str, others: Mapping[str, Roof]
) -> Figure:
    """`others` are the roofs of other devices, for comparison."""
    figure = new_figure(title, subtitle, x="flops a byte", y="GFLOP/s")
    ours = sorted({place.roof for place in places.values()}, key=lambda roof: -roof.peak_gflops)
    spread = [place.intensity for place in places.values()] + [roof.ridge for roof in ours]
    low, high = min(spread) / 4, max(spread) * 4
    roofs = [(_named(roof), roof, INK, _OURS[i % len(_OURS)]) for i, roof in enumerate(ours)]
    roofs += [
        (name, roof, FAINT, _DASHES[i % len(_DASHES)])
        for i, (name, roof) in enumerate(others.items())
    ]
    for name, roof, colour, dash in roofs:
        x = [low, float(np.clip(roof.ridge, low, high)), high]
        line = {"color": colour, "dash": dash, "width": 2 if colour == INK else 1}
        figure.add_scatter(
            x=x, y=list(map(roof.gflops, x)), name=text(name), mode="lines", line=line
        )
    for i, (label, place) in enumerate(places.items()):
        figure.add_scatter(
            x=[place.intensity],
            y=[place.gflops],
            name=text(f"{label}: {_share(place)}"),
            mode="markers",
            marker={"size": 11, "color": COLOURS[i % len(COLOURS)]},
        )
    figure.update_xaxes(type="log", dtick=1)
    heights = np.concatenate([trace.y for trace in figure.data])
    ticks = 1 if heights.max() > 100 * heights.min() else "D2"  # at 1, 2 and 5
    figure.update_yaxes(type="log", dtick=ticks, tickformat=",")
    return figure


def _named(roof: Roof) -> str:
    return f"{number(roof.bandwidth_gbs)} GB/s, {number(roof.peak_gflops)} GFLOP/s"


def _share(place: Place) -> str:
    return f"{place.share:.{0 if place.share >= 0.1 else 1}%} of the {place.bound} roof"
