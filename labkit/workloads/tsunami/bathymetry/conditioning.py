"""Make real bathymetry safe for a scheme that cannot dry a cell, and that rings at a cliff."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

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
    wet = depth >= min_depth_m
    kept = np.where(wet, depth, 0.0)
    modes = ("nearest", "wrap" if periodic else "nearest")
    result = kept
    while True:
        deepest = np.maximum(
            *(ndimage.maximum_filter1d(result, 3, axis, mode=modes[axis]) for axis in (0, 1))
        )
        steep = wet & (result < deepest / STEEPEST_RATIO)
        if not steep.any():
            break
        result = np.where(steep, deepest / STEEPEST_RATIO, result)
    sea_cells = int(np.count_nonzero(depth > 0))
    return Conditioned(
        depth=result,
        min_depth_m=min_depth_m,
        sea_cells=sea_cells,
        dried_cells=sea_cells - int(np.count_nonzero(wet)),
        deepened_cells=int(np.count_nonzero(result > kept)),
        most_deepened_m=float((result - kept).max()),
    )


def cut_off_range(depth: np.ndarray, surface: np.ndarray) -> tuple[float, float]:
    """The first depth to try as the edge of land, and the most that it may be raised to.

    The first is twice the source's height, and at least 10 m unless the whole sea is shallow.
    """
    deepest, tallest = float(depth.max()), float(np.abs(surface[depth > 0]).max())
    ceiling = min(_HIGHEST_CUT_OFF_M, deepest / 2)
    first = max(2 * tallest, min(_USUAL_CUT_OFF_M, deepest / 100))
    return min(first, ceiling), min(8 * first, ceiling)
