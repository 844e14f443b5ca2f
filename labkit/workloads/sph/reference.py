"""The smoothing kernel in plain NumPy, to check the device against and to draw with."""

import numpy as np


def spline(distance: np.ndarray, support: np.ndarray | float) -> np.ndarray:
    q = np.minimum(distance / support, 1)
    return 8 / (np.pi * support**3) * np.where(q < 0.5, 1 - 6 * q**2 + 6 * q**3, 2 * (1 - q) ** 3)


def density_at(place: np.ndarray, support: float, position: np.ndarray, mass: np.ndarray) -> float:
    near = np.flatnonzero(np.abs(position[:, 0] - place[0]) < support)
    return float(mass[near] @ spline(np.linalg.norm(position[near] - place, axis=1), support))
