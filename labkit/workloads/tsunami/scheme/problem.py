"""The problem as the kernels see it: depths, a first surface, cell sizes and a time step."""

from dataclasses import dataclass

import numpy as np

GRAVITY = 9.81
EARTH_RADIUS_M = 6_371_000.0


@dataclass(frozen=True, eq=False)
class Problem:
    """Rows run south to north and columns west to east. Lengths are in metres, `dt` in seconds.

    `depth` is zero on land. `dx` and `curvature`, which is tan(latitude) / R, have one value a
    row. `edges` is "open" or "wall"; a `periodic` sea has no east or west edge.
    """

    depth: np.ndarray
    surface: np.ndarray
    dx: np.ndarray
    dy: float
    curvature: np.ndarray
    dt: float
    edges: str = "open"
    periodic: bool = False


def flat_problem(
    depth: np.ndarray, surface: np.ndarray, spacing: float, dt: float, edges: str = "open"
) -> Problem:
    """A sea of square cells on a plane."""
    rows = len(depth)
    return Problem(depth, surface, np.full(rows, spacing), spacing, np.zeros(rows), dt, edges)


def longest_step(depth: np.ndarray, surface: np.ndarray, dx: np.ndarray, dy: float) -> float:
    """The time step at which the fastest signal crosses exactly one cell."""
    height = float(np.abs(surface[depth > 0]).max())
    deepest = depth.max(axis=1)
    wet = deepest > 0
    rest, raised = np.sqrt(GRAVITY * deepest[wet]), np.sqrt(GRAVITY * (deepest[wet] + height))
    # A wave that raises the celerity by a also carries a current of 2a.
    speed = raised + 2 * (raised - rest)
    return float((np.minimum(dx[wet], dy) / speed).min())


def departure(depth: np.ndarray, surface: np.ndarray) -> np.ndarray:
    """a = √(g(d + η)) − √(gd), without the cancellation. Zero on land."""
    wet = depth > 0
    both = np.sqrt(GRAVITY * depth) + np.sqrt(GRAVITY * np.where(wet, depth + surface, 1.0))
    return np.where(wet, GRAVITY * surface / both, 0.0)


def height(celerity: np.ndarray, a: np.ndarray) -> np.ndarray:
    """The surface η that has the departure `a`, where the celerity at rest is √(gd)."""
    return a * (2 * celerity + a) / GRAVITY
