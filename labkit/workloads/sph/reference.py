"""The smoothing kernel in plain NumPy, to check the device against."""

import numpy as np


def density_at(place: np.ndarray, support: float, position: np.ndarray, mass: np.ndarray) -> float:
    near = np.flatnonzero(np.abs(position[:, 0] - place[0]) < support)
    q = np.minimum(np.linalg.norm(position[near] - place, axis=1) / support, 1)
    spline = np.where(q < 0.5, 1 - 6 * q**2 + 6 * q**3, 2 * (1 - q) ** 3)
    return float(8 / (np.pi * support**3) * mass[near] @ spline)
