"""Folding trials of many parameters onto the cells of two axes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labkit.experiment import Header
from labkit.experiment.results import sort_key

FOLDS = ("held", "best", "median")
MOST_CELLS = 64  # along one axis; past this, neighbouring values share a cell


def in_order(values: Iterable[Any], name: str, header: Header | None) -> list[Any]:
    """Numbers by size, and then words as the experiment lists them."""
    allowed = header.space.get(name, {}).get("allowed", ()) if header else ()
    places = {word: place for place, word in enumerate(allowed, 1) if isinstance(word, str)}
    return sorted(values, key=lambda value: (places.get(value, 0), sort_key(value)))


@dataclass(frozen=True)
class Axis:
    """With no name, it has one cell that takes every row."""

    name: str
    values: list[Any]

    @classmethod
    def over(
        cls, name: str, frames: Iterable[pd.DataFrame], header: Header | None = None
    ) -> "Axis":
        found = {v for f in frames if name in f for v in f[name].dropna().unique().tolist()}
        return cls(name, in_order(found, name, header) if name else [""])

    @property
    def shared(self) -> int:
        """How many values go to a cell."""
        return max(math.ceil(len(self.values) / MOST_CELLS), 1)

    @cached_property
    def groups(self) -> list[list[Any]]:
        return [self.values[i : i + self.shared] for i in range(0, len(self.values), self.shared)]

    @property
    def labels(self) -> list[str]:
        return [f"{group[0]}–{group[-1]}" if group[1:] else str(group[0]) for group in self.groups]

    def cells(self, frame: pd.DataFrame) -> NDArray[np.intp]:
        """For each row its cell, or -1."""
        if self.name not in frame:
            return np.full(len(frame), -1 if self.name else 0)
        kind = object if frame[self.name].dtype == object else None
        return pd.Index(self.values, dtype=kind).get_indexer(frame[self.name]) // self.shared


@dataclass(frozen=True)
class Cells:
    """Each array is indexed by y, then x."""

    values: NDArray[np.float64]
    rows: NDArray[np.intp]  # the frame's label of the trial that stands for the cell, or -1
    counts: NDArray[np.intp]


def cell_numbers(frame: pd.DataFrame, x: Axis, y: Axis) -> NDArray[np.intp]:
    """Counted along x first; -1 for a row that is off the axes."""
    across, up = x.cells(frame), y.cells(frame)
    return np.where((across >= 0) & (up >= 0), up * len(x.groups) + across, -1)


def fold(
    frame: pd.DataFrame,
    x: Axis,
    y: Axis,
    values: NDArray[np.float64],
    costs: NDArray[np.float64] | None,
) -> Cells:
    """A cell takes its row of least cost, the later of equals; with no costs, the median."""
    shape, cells = (len(y.groups), len(x.groups)), cell_numbers(frame, x, y)
    on = np.flatnonzero(cells >= 0)
    key = values if costs is None else costs
    order = on[np.lexsort((-on, key[on], cells[on]))]  # NaN sorts last
    counts = np.bincount(cells[on], minlength=math.prod(shape))
    filled = np.flatnonzero(counts)
    low = high = (np.cumsum(counts) - counts)[filled]
    if costs is None:
        good = np.bincount(cells[on], np.isfinite(values[on]), len(counts)).astype(int)[filled]
        low, high = low + np.maximum(good - 1, 0) // 2, low + good // 2
    folded, rows = np.full(len(counts), np.nan), np.full(len(counts), -1)
    folded[filled] = (values[order[low]] + values[order[high]]) / 2
    rows[filled] = frame.index[order[low]]
    return Cells(folded.reshape(shape), rows.reshape(shape), counts.reshape(shape))
