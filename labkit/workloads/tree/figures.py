"""The octree's cells, one particle's walk through them, and what its accuracy and speed cost."""

import numpy as np
import pandas as pd

from labkit.experiment import Results
from labkit.ui.figure import COLOURS, FAILED, FAINT, INK, Figure, new_figure, origin_of
from labkit.workloads.tree.inspection import Anatomy

__all__ = ["accuracy", "cells", "crossover", "walk"]


def cells(tree: Anatomy) -> Figure:
    """Every cell, seen down the z axis. It is clearest for particles that lie in a plane."""
    title = f"{len(tree.position):,} particles in {len(tree.nodes):,} cells, seen from above"
    figure = _plan(title, tree)
    _outline(figure, tree.nodes, "cells", COLOURS[0])
    _dots(figure, tree.position, "particles", INK, 3)
    return figure


def walk(tree: Anatomy, particle: int) -> Figure:
    """The cells that pull on one particle, each as one multipole or particle by particle."""
    met = tree.walk(particle)
    far, near = (met[met["action"] == action] for action in ("multipole", "particles"))
    title = (
        f"One particle's walk: {len(far)} multipoles and {near['particles'].sum()} particles "
        f"stand for all {len(tree.position):,}"
    )
    figure = _plan(title, tree)
    _dots(figure, tree.position, "particles", "#b0b6bd", 3)
    _outline(figure, far, "taken whole", COLOURS[0])
    _outline(figure, near, "summed one by one", COLOURS[1])
    _dots(figure, far[["x", "y"]].to_numpy(), "centres of mass", COLOURS[0], 6)
    _dots(figure, tree.position[[particle]], "the particle", FAILED, 11)
    return figure


def accuracy(results: Results) -> Figure:
    """Force error against time, with a point for each opening angle."""
    figure = new_figure(
        "What accuracy costs. Each point is an opening angle",
        origin_of(results),
        x="build and walk (ms)",
        y="force error, as a share of the force",
        columns=["median", "99th percentile"],
    )
    for colour, (order, rows) in zip(COLOURS, _good(results).groupby("order"), strict=False):
        best = rows.sort_values(["theta", "time"]).drop_duplicates("theta")
        angles = [f"θ = {theta:g}" for theta in best["theta"]]
        ends = [angle if angle in (angles[0], angles[-1]) else "" for angle in angles]
        for column, error in enumerate(("error_median", "error_p99"), 1):
            figure.add_scatter(
                x=best["time"],
                y=best[error],
                text=ends,
                hovertext=angles,
                textposition="top right",
                textfont={"color": colour},
                cliponaxis=False,
                mode="lines+markers+text",
                name=order,
                line_color=colour,
                showlegend=column == 1,
                row=1,
                col=column,
            )
    figure.update_xaxes(type="log", dtick="D2", tickformat=",")
    figure.update_yaxes(type="log", dtick=1, exponentformat="power")
    return figure


def crossover(results: Results) -> Figure:
    """The tree's time and the direct sum's, against N."""
    best = _good(results).sort_values(["n", "time"]).drop_duplicates("n")
    best = best.reindex(columns=["n", "time", "build_time", "direct_time"])
    ahead = best["n"][best["time"] < best["direct_time"]]
    verdict = f": the tree is first ahead at N = {ahead.min():,}" if len(ahead) else ""
    figure = new_figure(
        f"The tree against the direct sum{verdict}", origin_of(results), x="N", y="time (ms)"
    )
    for metric, name, colour in (
        ("direct_time", "direct sum", COLOURS[1]),
        ("time", "tree", COLOURS[0]),
        ("build_time", "its build alone", FAINT),
    ):
        figure.add_scatter(
            x=best["n"], y=best[metric], name=name, mode="lines+markers", line_color=colour
        )
    figure.update_xaxes(type="log", dtick=1, exponentformat="power")
    figure.update_yaxes(type="log", dtick=1)
    return figure


def _good(results: Results) -> pd.DataFrame:
    return results.frame[results.frame["status"] == "ok"]


def _plan(title: str, tree: Anatomy) -> Figure:
    figure = new_figure(title, f"Built on {tree.device}", x="x", y="y")
    figure.update_xaxes(showgrid=False, constrain="domain")
    figure.update_yaxes(showgrid=False, scaleanchor="x")
    figure.update_layout(height=600)
    return figure


def _outline(figure: Figure, nodes: pd.DataFrame, name: str, colour: str) -> None:
    squares = nodes[["x0", "y0", "edge"]].drop_duplicates()
    x, y = (
        (squares[[corner]].to_numpy() + np.outer(squares["edge"], [*path, np.nan])).ravel()
        for corner, path in (("x0", (0, 1, 1, 0, 0)), ("y0", (0, 0, 1, 1, 0)))
    )
    line = {"color": colour, "width": 1}
    figure.add_scatter(x=x.astype("f4"), y=y.astype("f4"), name=name, mode="lines", line=line)


def _dots(figure: Figure, position: np.ndarray, name: str, colour: str, size: int) -> None:
    x, y = position[:, :2].T.astype("f4")
    figure.add_scatter(x=x, y=y, name=name, mode="markers", marker={"color": colour, "size": size})
