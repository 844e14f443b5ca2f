"""The scheme in NumPy and double precision, to check the kernels with.

It splits each face's jump into the two waves that run at u ± c, and mirrors cells at walls. The
kernels take no square root there and mirror nothing, so the two share a formula only at open edges.
"""

import numpy as np

from labkit.workloads.tsunami.scheme.problem import GRAVITY, Problem


def evolve(problem: Problem, steps: int) -> np.ndarray:
    """East velocity, north velocity and surface height after `steps` steps, stacked."""
    wet = problem.depth > 0
    depth = np.where(wet, problem.depth, 1).astype(float)
    east, north = np.zeros_like(depth), np.zeros_like(depth)
    eta = np.where(wet, problem.surface, 0).astype(float)
    east_ratio, north_ratio = (problem.dt / problem.dx)[:, None], problem.dt / problem.dy
    for step in range(steps):
        for direction in ("xy", "yx")[step % 2]:
            if direction == "x":
                ends = "periodic" if problem.periodic else problem.edges
                east, north, eta = _sweep(east, north, eta, depth, wet, east_ratio, 0.0, ends)
            else:
                fields = (north.T, east.T, eta.T, depth.T, wet.T)
                north, east, eta = (
                    f.T for f in _sweep(*fields, north_ratio, problem.narrowing, problem.edges)
                )
    return np.stack([east, north, eta])


def _sweep(
    u: np.ndarray,
    v: np.ndarray,
    eta: np.ndarray,
    depth: np.ndarray,
    wet: np.ndarray,
    ratio: np.ndarray | float,
    narrowing: np.ndarray | float,
    ends: str,
) -> np.ndarray:
    """One sweep along the last axis."""
    here, mirror = np.stack([u, v, eta, depth]), np.stack([-u, v, eta, depth])

    def face(side: int) -> np.ndarray:
        water = np.roll(wet, -side, axis=1)
        if ends != "periodic":
            water[:, -1 if side > 0 else 0] = False
        beside = np.where(water, np.roll(here, -side, axis=2), mirror)
        return _face(here, beside, ratio) if side > 0 else _face(beside, here, ratio)

    lo, hi = face(-1), face(1)
    if ends == "open":
        lo[..., :1] = _outer_face(here[..., :1], hi[..., :1], ratio, -1)
        hi[..., -1:] = _outer_face(here[..., -1:], lo[..., -1:], ratio, 1)
    (head_lo, flow_lo, dv_lo), (head_hi, flow_hi, dv_hi), k = lo, hi, ratio * u
    return wet * np.stack(
        [
            u - ratio * (head_hi - head_lo),
            v - k / 2 * (dv_hi + dv_lo) + k**2 / 2 * (dv_hi - dv_lo),
            eta - ratio * ((1 - narrowing) * flow_hi - (1 + narrowing) * flow_lo),
        ]
    )


def _fluxes(cells: np.ndarray) -> np.ndarray:
    """g times Bernoulli's head, which drives u, and the flow, which drives η."""
    u, _, eta, depth = cells
    return np.stack([GRAVITY * eta + u**2 / 2, (depth + eta) * u])


def _face(lo: np.ndarray, hi: np.ndarray, ratio: np.ndarray | float) -> np.ndarray:
    """The two fluxes half a step from now, and the jump in v."""
    u, _, eta, depth = (lo + hi) / 2
    c = np.sqrt(GRAVITY * (depth + eta))
    fluxes, (head_jump, flow_jump) = _fluxes(lo), _fluxes(hi) - _fluxes(lo)
    for sign in (1, -1):
        strength = (head_jump + sign * GRAVITY / c * flow_jump) / 2
        wave = np.stack([strength, sign * c / GRAVITY * strength])
        fluxes += (1 - ratio * (u + sign * c)) / 2 * wave
    return np.stack([*fluxes, hi[1] - lo[1]])


def _outer_face(
    cells: np.ndarray, inner: np.ndarray, ratio: np.ndarray | float, outward: int
) -> np.ndarray:
    """The face that gives the invariants of an open edge's cells the changes that they need."""
    u, v, eta, depth = cells
    c = np.sqrt(GRAVITY * (depth + eta / 2))
    leaving, entering = outward * u + GRAVITY / c * eta, outward * u - GRAVITY / c * eta
    head, flow = inner[:2] - _fluxes(cells)
    gain = 2 * ratio * (head + outward * GRAVITY / c * flow) / (1 + ratio * (outward * u + c))
    leaving += gain
    # A plane wave has u² + v² = (g η / c)², so the product of its invariants is −v².
    plane = -leaving * v**2 / np.maximum(np.maximum(leaving**2, v**2), np.finfo(float).tiny)
    other_gain = np.clip(plane - entering, -np.abs(gain), np.abs(gain))
    return np.stack(
        [
            inner[0] - (gain + other_gain) / (2 * ratio),
            inner[1] - outward * c / GRAVITY * (gain - other_gain) / (2 * ratio),
            np.where(outward * u > 0, inner[2], -inner[2]),
        ]
    )
