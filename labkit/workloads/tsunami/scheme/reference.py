"""The MOST scheme as it is published, in NumPy and double precision, to check the kernels with.

It advects the full invariants p, q = u ± 2c and mirrors cells at walls. The kernels store
departures from rest and regroup the algebra, so the two share the scheme and no formula.
"""

import numpy as np

from labkit.workloads.tsunami.scheme.problem import GRAVITY, Problem


def evolve(problem: Problem, steps: int) -> np.ndarray:
    """East velocity, north velocity and surface height after `steps` steps, stacked."""
    wet = problem.depth > 0
    depth = np.where(wet, problem.depth, 1).astype(float)
    east, north = np.zeros_like(depth), np.zeros_like(depth)
    c = np.sqrt(GRAVITY * (depth + np.where(wet, problem.surface, 0.0)))
    east_ratio = (problem.dt / problem.dx)[:, None]
    bend = (problem.dt * problem.curvature)[None, :]
    for step in range(steps):
        for direction in ("xy", "yx")[step % 2]:
            if direction == "x":
                ends = "periodic" if problem.periodic else problem.edges
                east, north, c = _sweep(east, north, c, depth, wet, east_ratio, 0.0, ends)
            else:
                fields = (north.T, east.T, c.T, depth.T, wet.T)
                north, east, c = (
                    f.T for f in _sweep(*fields, problem.dt / problem.dy, bend, problem.edges)
                )
    return np.stack([east, north, np.where(wet, c**2 / GRAVITY - depth, 0.0)])


def _sweep(
    u: np.ndarray,
    v: np.ndarray,
    c: np.ndarray,
    depth: np.ndarray,
    wet: np.ndarray,
    ratio: np.ndarray | float,
    bend: np.ndarray | float,
    ends: str,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One sweep along the last axis."""

    def neighbour(side: int) -> list[np.ndarray]:
        water = np.roll(wet, -side, axis=1)
        if ends != "periodic":
            water[:, -1 if side > 0 else 0] = False
        mirrors = ((u, -u), (v, v), (c, c), (depth, depth))
        return [np.where(water, np.roll(f, -side, axis=1), mirror) for f, mirror in mirrors]

    (u_lo, v_lo, c_lo, d_lo), (u_hi, v_hi, c_hi, d_hi) = neighbour(-1), neighbour(1)
    invariants = []
    for sign in (1, -1):
        w, speed = u + 2 * sign * c, u + sign * c
        lo = (speed + u_lo + sign * c_lo) / 2 * (w - u_lo - 2 * sign * c_lo)
        hi = (speed + u_hi + sign * c_hi) / 2 * (u_hi + 2 * sign * c_hi - w)
        lo, hi = lo - GRAVITY * (depth - d_lo), hi - GRAVITY * (d_hi - depth)
        w = w + sign * bend * c * u
        new = w - ratio / 2 * (hi + lo) + ratio**2 / 2 * speed * (hi - lo)
        if ends == "open":
            leaves, enters, inner = (-1, 0, lo) if sign > 0 else (0, -1, hi)
            new[:, leaves] = (w - ratio * inner)[:, leaves]
            new[:, enters] = 2 * sign * np.sqrt(GRAVITY * depth[:, enters])
        invariants.append(new)

    k = ratio * u
    if ends == "open":
        # Extrapolating v makes an outflow upwind. An inflow brings none.
        v_lo[:, 0] = np.where(u < 0, 2 * v - v_hi, 0)[:, 0]
        v_hi[:, -1] = np.where(u > 0, 2 * v - v_lo, 0)[:, -1]
    across = v - k / 2 * (v_hi - v_lo) + k**2 / 2 * (v_hi - 2 * v + v_lo)
    p, q = invariants
    return np.where(wet, (p + q) / 2, 0), np.where(wet, across, 0), np.where(wet, (p - q) / 4, c)
