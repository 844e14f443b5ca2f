"""Heatmaps of results, side by side."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from plotly.colors import get_colorscale

from labkit.analysis.folding import Axis, Cells, cell_numbers, fold
from labkit.analysis.launch_model import modelled
from labkit.experiment import Metric, Results
from labkit.experiment.results import with_launch_sizes
from labkit.search.objective import Objective
from labkit.ui.figure import (
    FAILED,
    FAINT,
    SCALE,
    TEMPLATE,
    Figure,
    heading,
    labelled,
    number,
    origin_of,
    text,
)
from labkit.ui.view import MODELLED, View, first_axes, first_metrics, having, in_scope, remoteness

__all__ = ["heatmaps"]

_STOPS = get_colorscale(SCALE)
_COLOUR_BAR = {"xpad": 6, "ypad": 0, "thickness": 12, "outlinewidth": 0, "exponentformat": "SI"}
_WAITING, _SPOILT = "#e4e7eb", "#fbe3d5"
_CURSOR = "#e4007c"
_ABOVE_LABEL = 0.25  # of a cell
_SQUARE = np.array([-1, -1, 1, 1, -1, -1]) * 0.49  # the corners' x, one step ahead of their y
_MOST_TICKS, _MOST_WRITTEN, _MOST_GAPPED = 16, 8, 20
_LETTER_PIXELS, _LONGEST_LABEL = 6.5, 24
_LINE = 125  # letters of a subtitle


@dataclass(frozen=True)
class Sheet:
    """Results folded for one view: a set of cells for each metric."""

    results: Results
    view: View
    x: Axis
    y: Axis
    cells: list[Cells]
    ranges: list[tuple[float, float] | None]
    trials: pd.DataFrame  # those in the picture
    possible: pd.DataFrame  # configurations in the picture that could be measured

    @cached_property
    def here(self) -> pd.DataFrame:
        """The latest trial of the configuration that the sliders show, if there is one."""
        return having(self.trials, self.view.config)[-1:] if self.view.config else self.trials[:0]


def fold_results(
    results: Results,
    view: View,
    outline: pd.DataFrame | None = None,
    possible: pd.DataFrame | None = None,
) -> Sheet:
    """Axes and colours span the view's whole scope, so that they stay put as sliders move.

    `outline` has more configurations for the axes to take in.
    """
    header = results.header
    scope = in_scope(results, view)
    trials = having(scope, dict(view.held(header).items() - view.scope(header).items()))
    possible = trials[:0] if possible is None else possible
    spanned = [scope, possible, *([] if outline is None else [outline])]
    x, y = (Axis.over(name, spanned, header) for name in (view.x, view.y))
    loose = {n: v for n, v in view.config.items() if n not in (view.x, view.y, *view.held(header))}
    nearness = remoteness(trials, loose, header) if view.fold == "held" else None
    cells, ranges = [], []
    for name in view.metrics:
        objective, frame = _objective(results, name), scope
        if name == MODELLED:
            model = modelled(Results(header, scope)) if len(scope) else None
            predicted = model.frame["sm_efficiency"].to_numpy() if model else np.nan
            frame = scope.assign(sm_efficiency=predicted)
        everywhere = pd.Series(objective.values(frame), scope.index)
        values = everywhere[trials.index].to_numpy()
        costs = {"held": nearness, "best": objective.sign * values, "median": None}[view.fold]
        cells.append(fold(trials, x, y, values, costs))
        ranges.append((everywhere.min(), everywhere.max()) if everywhere.count() else None)
    if {MODELLED, "sm_efficiency"} == set(view.metrics) and all(ranges):
        ends = [end for span in ranges if span for end in span]
        ranges = [(min(ends), max(ends))] * 2
    return Sheet(results, view, x, y, cells, ranges, trials, possible)


def _objective(results: Results, name: str) -> Objective:
    name = "sm_efficiency" if name == MODELLED else name
    metric = results.header.metrics.get(name, Metric("", None))
    return Objective(name, metric.unit, metric.direction or "max")


def heatmaps(
    results: Results,
    x: str | None = None,
    y: str | None = None,
    metrics: Sequence[str] | None = None,
    fold: str = "best",
    path: pd.DataFrame | None = None,
) -> Figure:
    """Of all the results, folded by best or median. `path` has configurations to join in order."""
    axes = first_axes(results.frame, results.header, [name for name in (x, y) if name])
    view = View({}, *axes, metrics or first_metrics(results), fold)
    return Figure(drawing(fold_results(results, view), path))


def drawing(sheet: Sheet, path: pd.DataFrame | None = None) -> dict[str, Any]:
    """A Plotly figure as plain data, which is many times quicker to make than its objects."""
    header, view = sheet.results.header, sheet.view
    notes = [f"{origin_of(header)}.", view.folding(sheet.trials, header)]
    notes += ["Neighbouring values share a cell."] * (max(sheet.x.shared, sheet.y.shared) > 1)
    lines = textwrap.wrap(" ".join(notes), _LINE, max_lines=3)
    title = heading(header.title or header.experiment, "")
    title["subtitle"]["text"] = "<br>".join(map(text, lines))
    layout: dict[str, Any] = {
        "template": TEMPLATE,
        "title": title | {"y": 1, "yanchor": "top", "pad": {"t": 12}},
        "height": 440,
        # Set here, so that the heatmaps keep their place from one slider's stop to the next.
        "margin": {
            "l": 46 + _room(sheet.y),
            "r": 10,
            "t": 72 + 16 * max(len(lines), 2),
            "b": 46 + max(_room(sheet.x) * _crowded(sheet.x), 15),
            "autoexpand": False,
        },
        "showlegend": False,
        "dragmode": False,
        "hovermode": "closest",
        "annotations": [],
    }
    data: list[dict[str, Any]] = []
    width, marks = 1 / max(len(view.metrics), 1), _marks(sheet, path)
    for side in range(len(view.metrics)):
        n = str(side + 1) if side else ""
        left, right = side * width + 0.05 * (side > 0), (side + 1) * width - 0.075
        layout[f"xaxis{n}"] = _ticks(sheet.x, True) | {"domain": [left, right], "anchor": f"y{n}"}
        layout[f"yaxis{n}"] = _ticks(sheet.y, False, side == 0) | {"anchor": f"x{n}"}
        layout["annotations"] += _captions(sheet, side, (left + right) / 2)
        traces = [*_cells(sheet, side, right), *marks]
        data += [trace | {"xaxis": f"x{n}", "yaxis": f"y{n}", "meta": side} for trace in traces]
    return {"data": data, "layout": layout}


def _labels(axis: Axis) -> dict[int, str]:
    """Those that are written, by cell."""
    step = max(math.ceil(len(axis.groups) / _MOST_TICKS), 1)
    return {
        cell: label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…"
        for cell, label in list(enumerate(axis.labels))[::step]
    }


def _room(axis: Axis) -> float:
    return _LETTER_PIXELS * max(map(len, _labels(axis).values()), default=0)


def _crowded(axis: Axis) -> bool:
    return _room(axis) * len(_labels(axis)) > 40 * _LETTER_PIXELS


def _ticks(axis: Axis, across: bool, titled: bool = True) -> dict[str, Any]:
    labels = _labels(axis)
    return {
        "title": {"text": text(axis.name) if titled else ""},
        "tickvals": list(labels),
        "ticktext": list(map(text, labels.values())),
        "tickangle": -60 if across and _crowded(axis) else 0,
        "range": [-0.5, max(len(axis.groups), 1) - 0.5],
        "showgrid": False,
        "showline": True,
        "fixedrange": True,
        "automargin": False,
        "showticklabels": titled or _room(axis) < 40,
    }


def _captions(sheet: Sheet, side: int, middle: float) -> list[dict[str, Any]]:
    header, name = sheet.results.header, sheet.view.metrics[side]
    at = {"xref": "paper", "yref": "paper", "x": middle, "xanchor": "center", "showarrow": False}
    title = f"{MODELLED} (%)" if name == MODELLED else labelled(name, header)
    captions = [at | {"text": text(title), "y": 1, "yanchor": "bottom", "font": {"size": 13}}]
    if name in header.missing:
        lines = textwrap.wrap(f"{name} is missing: {header.missing[name]}", 40)
        words = {"text": "<br>".join(map(text, lines)), "y": 0.5, "font": {"color": FAINT}}
        captions.append(at | words)
    return captions


def _cells(sheet: Sheet, side: int, right: float) -> list[dict[str, Any]]:
    cells, name, span = sheet.cells[side], sheet.view.metrics[side], sheet.ranges[side]
    objective, shape = _objective(sheet.results, name), cells.values.shape
    statuses = sheet.trials["status"].reindex(cells.rows.ravel(), fill_value="")
    statuses = statuses.to_numpy(object).reshape(shape)
    failed = (statuses != "ok") & (cells.rows >= 0)
    could = np.isin(np.arange(failed.size), cell_numbers(sheet.possible, sheet.x, sheet.y))
    ground = np.where(failed, 1, np.where(could.reshape(shape) | (cells.rows >= 0), 0, np.nan))

    def state(at: tuple[int, int]) -> str:
        if math.isfinite(value := cells.values[at]):
            several = f", of {cells.counts[at]:,} trials" * (int(cells.counts[at]) > 1)
            return text(f"{name}: {objective.stated(value)}{several}")
        return statuses[at] or ("not measured yet" if ground[at] == 0 else "no configuration")

    xs, ys = ([text(f"{a.name}={s}") * bool(a.name) for s in a.labels] for a in (sheet.x, sheet.y))
    grid: dict[str, Any] = {
        "type": "heatmap",
        "x": list(range(shape[1])),
        "y": list(range(shape[0])),
    }
    grid |= dict.fromkeys(("xgap", "ygap"), int(max(shape) <= _MOST_GAPPED))
    values = grid | {
        "z": cells.values.tolist(),
        "colorscale": _STOPS,
        "reversescale": objective.direction == "min",  # so that brighter is always better
        "showscale": span is not None,
        "colorbar": _COLOUR_BAR | {"x": right},
        "hovertext": [
            [f"{x} {y}<br>{state((j, i))}" for i, x in enumerate(xs)] for j, y in enumerate(ys)
        ],
        "hoverinfo": "text",
    }
    if span and span[0] < span[1]:
        values |= {"zmin": span[0], "zmax": span[1]}
    if shape[1] <= _MOST_WRITTEN and shape[0] <= 2 * _MOST_WRITTEN:
        written = [[_short(value) for value in row] for row in cells.values]
        values |= {"text": written, "texttemplate": "%{text}", "textfont": {"size": 10}}
    behind = {"z": ground.tolist(), "zmin": 0, "zmax": 1, "showscale": False, "hoverinfo": "skip"}
    up, across = np.nonzero(failed)
    return [
        grid | behind | {"colorscale": [[0, _WAITING], [1, _SPOILT]]},
        values,
        _points(across, up, {"symbol": "x", "color": FAILED, "size": 7}),
    ]


def _short(value: float) -> str:
    if not math.isfinite(value):
        return ""
    for scale, prefix in (1e12, "T"), (1e9, "G"), (1e6, "M"):
        if scale <= abs(value) < 999.5 * scale:
            return f"{value / scale:.3g}{prefix}"
    return number(value) if 1e3 <= abs(value) < 1e6 else f"{value:.3g}"


def _marks(sheet: Sheet, path: pd.DataFrame | None) -> list[dict[str, Any]]:
    def placed(frame: pd.DataFrame) -> tuple[Any, Any]:
        numbers = cell_numbers(frame, sheet.x, sheet.y)
        return np.divmod(numbers[numbers >= 0], max(len(sheet.x.groups), 1))[::-1]

    marks = []
    if path is not None:
        x, y = placed(path)
        dots = _points(x, y + _ABOVE_LABEL, {"color": "white", "size": 5, "line": {"width": 1}})
        marks.append(dots | {"mode": "lines+markers", "line": {"color": _CURSOR, "width": 1}})
    if config := sheet.view.config:
        unmeasured = sheet.here.empty
        x, y = placed(
            with_launch_sizes(pd.DataFrame([config]), list(config)) if unmeasured else sheet.here
        )
        outline = _points(
            np.add.outer(x, _SQUARE[1:]).ravel(), np.add.outer(y, _SQUARE[:-1]).ravel(), {}
        )
        marks.append(outline | {"mode": "lines", "line": {"color": _CURSOR, "width": 3}})
    return marks


def _points(x: Any, y: Any, marker: dict[str, Any]) -> dict[str, Any]:
    points = {"type": "scatter", "mode": "markers", "hoverinfo": "skip", "marker": marker}
    return points | {"x": x.tolist(), "y": y.tolist()}
