"""Make real bathymetry safe for a scheme that cannot dry a cell, and that rings at a cliff."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.devices.callers_arrays import library
from labkit.workloads.tsunami.bands import over_bands

# A face whose depths differ by much more sheds ripples two cells long, slow to die in shallows.
STEEPEST_RATIO = 4.0
_USUAL_CUT_OFF_M = 10.0
# The edge of the continental shelf. Beyond it, a wave that drains a cell is not a tsunami.
_HIGHEST_CUT_OFF_M = 200.0


@dataclass(frozen=True, eq=False)
class Conditioned:
    """The depths to run on, with zero for land, and how they differ from those given."""

    depth: np.ndarray
    min_depth_m: float
    sea_cells: int
    dried_cells: int
    deepened_cells: int
    most_deepened_m: float

    def __str__(self) -> str:
        return (
            f"Of {self.sea_cells:,} sea cells, {self.dried_cells:,} shallower than "
            f"{self.min_depth_m:.3g} m became land, and {self.deepened_cells:,} beside a steep "
            f"slope were deepened, by at most {self.most_deepened_m:.0f} m."
        )


def condition(depth: np.ndarray, min_depth_m: float, periodic: bool = False) -> Conditioned:
    """Turn shallows into land, then deepen each cell to a quarter of its deepest neighbour."""
    result = library(depth).empty(depth.shape, np.result_type(depth.dtype, 0.0))

    def first_pass(rows: slice) -> tuple[int, int, np.ndarray]:
        given, least = depth[rows], _deepest_neighbour(depth, rows, periodic) / STEEPEST_RATIO
        wet = given >= min_depth_m
        result[rows] = np.where(wet, np.maximum(given, least), 0.0)
        steep = np.flatnonzero(wet & (given < least)) + rows.start * depth.shape[1]
        return int(np.count_nonzero(given > 0)), int(np.count_nonzero(wet)), steep

    sea, wet, steep = zip(*over_bands(first_pass, depth.shape, of=library(depth)), strict=True)
    # From here on, only a cell that has just been deepened can make another too shallow.
    changes = [np.concatenate(steep)]
    while len(changes[-1]):
        changes.append(_deepen_around(result, changes[-1], periodic))
    added = result.take(deepened := _distinct(changes)) - depth.take(deepened)
    return Conditioned(
        depth=result,
        min_depth_m=min_depth_m,
        sea_cells=sum(sea),
        dried_cells=sum(sea) - sum(wet),
        deepened_cells=len(deepened),
        most_deepened_m=float(added.max()) if len(added) else 0.0,
    )


def _deepest_neighbour(depth: np.ndarray, rows: slice, periodic: bool) -> np.ndarray:
    """For each cell of these rows, the greatest of its own depth and its four neighbours'."""
    top = max(rows.start - 1, 0)
    around = depth[top : rows.stop + 1]
    deepest = around.copy()
    pairs: list[Any] = [(np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])]
    for one, other in pairs + [(np.s_[:, 0], np.s_[:, -1])] * periodic:
        np.maximum(deepest[one], around[other], out=deepest[one])
        np.maximum(deepest[other], around[one], out=deepest[other])
    return deepest[rows.start - top : rows.stop - top]


def _deepen_around(depth: np.ndarray, cells: np.ndarray, periodic: bool) -> np.ndarray:
    """Deepen the wet neighbours of these cells, and return those that changed, by flat index."""
    flat, (rows, columns) = depth.reshape(-1), np.unravel_index(cells, depth.shape)
    least, changed = flat[cells] / STEEPEST_RATIO, []
    for north, east in (1, 0), (-1, 0), (0, 1), (0, -1):
        beside = np.ravel_multi_index(
            (rows + north, columns + east), depth.shape, ("clip", "wrap" if periodic else "clip")
        )
        steep = (flat[beside] > 0) & (flat[beside] < least)
        flat[beside[steep]] = least[steep]
        changed.append(beside[steep])
    return _distinct(changed)


def _distinct(parts: list[np.ndarray]) -> np.ndarray:
    """As `np.unique`, but each part is nearly in order, which a merge sort makes use of."""
    cells = np.sort(np.concatenate(parts), kind="stable")
    return cells[np.diff(cells, prepend=-1) > 0]


def cut_off_range(deepest: float, tallest: float) -> tuple[float, float]:
    """The first depth to try as the edge of land, and the most that it may be raised to.

    The first is twice the height of the source at its `tallest`, and at least 10 m unless the
    whole sea is shallow.
    """
    ceiling = min(_HIGHEST_CUT_OFF_M, deepest / 2)
    first = max(2 * tallest, min(_USUAL_CUT_OFF_M, deepest / 100))
    return min(first, ceiling), min(8 * first, ceiling)
