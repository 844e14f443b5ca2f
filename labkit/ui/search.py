"""How searches went: the best so far against evaluations, and the path over the heatmap."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from plotly.colors import hex_to_rgb

from labkit.errors import LabError
from labkit.search.tuned import Tuned
from labkit.ui.figure import COLOURS, FAINT, Figure, labelled, new_figure, origin_of, text
from labkit.ui.heatmap import heatmaps

__all__ = ["best_so_far", "search_path"]

_MOST_POINTS = 500
_LOGARITHMIC_FROM = 10  # the ratio of the highest figure to the lowest


def best_so_far(runs: Iterable[Tuned], optimum: float | None = None) -> Figure:
    """A curve for each strategy: the median over its runs, in a band that holds half of them."""
    runs = list(runs)
    if len({run.objective for run in runs}) != 1:
        raise LabError("best_so_far takes one or more tuning runs that have the same objective.")
    objective, header = runs[0].objective, runs[0].results.header
    strategies = {
        name: [run for run in runs if run.strategy == name]
        for name in dict.fromkeys(run.strategy for run in runs)
    }
    origins = dict.fromkeys(origin_of(run.results) for run in runs)
    spread = ". Median and middle half of the seeds" * (len(runs) > len(strategies))
    figure = new_figure(
        f"The best {objective.name} so far",
        "; ".join(origins) + spread,
        x="evaluations",
        y=labelled(objective.name, header),
    )
    drawn = []
    for place, (name, group) in enumerate(strategies.items()):
        colour, curves = COLOURS[place % len(COLOURS)], quartiles(group)
        curves = curves.iloc[np.unique(np.linspace(0, len(curves) - 1, _MOST_POINTS).astype(int))]
        drawn.append(curves.to_numpy().ravel())
        if len(group) > 1:
            band = curves.dropna()
            figure.add_scatter(
                x=[*band.index, *band.index[::-1]],
                y=[*band["better"], *band["worse"].iloc[::-1]],
                fill="toself",
                fillcolor="rgba({}, {}, {}, 0.15)".format(*hex_to_rgb(colour)),
                mode="none",
                showlegend=False,
                hoverinfo="skip",
            )
        figure.add_scatter(
            x=curves.index.tolist(),
            y=curves["median"].tolist(),
            name=text(f"{name} ({len(group)} seeds)" if len(group) > 1 else name),
            mode="lines" if len(curves) > 1 else "markers",
            line={"color": colour, "shape": "hv"},
        )
    if optimum is not None:
        ends = [1, max(run.evaluations for run in runs)]
        line = {"color": FAINT, "dash": "dash", "width": 1}
        figure.add_scatter(x=ends, y=[optimum] * 2, name="the optimum", mode="lines", line=line)
    values = pd.Series(np.concatenate(drawn))
    if values.max() > _LOGARITHMIC_FROM * values.min() > 0:
        figure.update_yaxes(type="log")
    return figure.update_layout(showlegend=True)


def quartiles(runs: list[Tuned]) -> pd.DataFrame:
    """By evaluation. A run that has ended keeps its best, and one with no success yet is last."""
    sign = runs[0].objective.sign
    costs = pd.concat(
        [sign * run.path["best_so_far"].reset_index(drop=True) for run in runs], axis=1
    )
    ranked = costs.ffill().fillna(np.inf).to_numpy()
    found = sign * np.quantile(ranked, [0.25, 0.5, 0.75], axis=1, method="nearest").T
    return pd.DataFrame(
        np.where(np.isfinite(found), found, np.nan), costs.index + 1, ["better", "median", "worse"]
    )


def search_path(run: Tuned, x: str | None = None, y: str | None = None) -> Figure:
    """What one run measured, with a line through each configuration that took the lead."""
    path = run.path
    leaders = path[path["best_so_far"].notna()].drop_duplicates("best_so_far")
    return heatmaps(run.results, x, y, [run.objective.name], path=leaders)
