"""The problem as the kernels see it: depths, a first surface, cell sizes and a time step."""

from dataclasses import dataclass, replace

import numpy as np

from labkit.devices.callers_arrays import library
from labkit.workloads.tsunami.bands import highest_in_rows, over_bands

GRAVITY = 9.81
EARTH_RADIUS_M = 6_371_000.0


@dataclass(frozen=True, eq=False)
class Problem:
    """Rows run south to north and columns west to east. Lengths are in metres, `dt` in seconds.

    `depth` is zero on land. `dx` and `curvature`, which is tan(latitude) / R, have one value a
    row. `edges` is "open" or "wall"; a `periodic` sea has no east or west edge.

    `depth` and `surface` may hold only some of the sea's rows, from `first_row` on.
    """

    depth: np.ndarray
    surface: np.ndarray
    dx: np.ndarray
    dy: float
    curvature: np.ndarray
    dt: float
    edges: str = "open"
    periodic: bool = False
    first_row: int = 0

    @property
    def rows(self) -> int:
        """Of the whole sea."""
        return len(self.dx)

    def only(self, rows: range) -> "Problem":
        """The same sea, of which just these rows are held."""
        held = slice(rows.start - self.first_row, rows.stop - self.first_row)
        return replace(
            self, depth=self.depth[held], surface=self.surface[held], first_row=rows.start
        )

    @property
    def narrowing(self) -> np.ndarray:
        """For each row, the share by which a cell's north face is shorter than its middle."""
        return self.curvature * self.dy / 2


def flat_problem(
    depth: np.ndarray, surface: np.ndarray, spacing: float, dt: float, edges: str = "open"
) -> Problem:
    """A sea of square cells on a plane."""
    rows = len(depth)
    return Problem(depth, surface, np.full(rows, spacing), spacing, np.zeros(rows), dt, edges)


def tallest_at_sea(surface: np.ndarray, depth: np.ndarray) -> float:
    """The furthest that the surface is from rest, up or down, where there is water."""

    def tallest(rows: slice) -> float:
        return float((np.abs(surface[rows]) * (depth[rows] > 0)).max())

    return float(np.max(over_bands(tallest, depth.shape, of=library(depth))))


def longest_step(depth: np.ndarray, surface: np.ndarray, dx: np.ndarray, dy: float) -> float:
    """The time step at which the fastest signal crosses exactly one cell."""
    height = tallest_at_sea(surface, depth)
    deepest = highest_in_rows(depth)
    wet = deepest > 0
    rest, raised = np.sqrt(GRAVITY * deepest[wet]), np.sqrt(GRAVITY * (deepest[wet] + height))
    # A wave that raises the celerity by a also carries a current of 2a.
    speed = raised + 2 * (raised - rest)
    return float((np.minimum(dx[wet], dy) / speed).min())
