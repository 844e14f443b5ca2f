"""The force law in plain NumPy, to check the kernel against."""

import numpy as np

from labkit.workloads.particles.state import Particles


def reference_forces(
    particles: Particles, targets: np.ndarray, softening: float = 0.0
) -> np.ndarray:
    """A row of acceleration and jerk for each index in `targets`, with G = 1."""
    rows = np.empty((len(targets), 6))
    for row, target in zip(rows, targets, strict=True):
        dx = particles.position - particles.position[target]
        dv = particles.velocity - particles.velocity[target]
        r2 = np.einsum("ij,ij->i", dx, dx) + softening**2
        r2[target] = np.inf
        pull = particles.mass / (r2 * np.sqrt(r2))
        row[:3] = pull @ dx
        row[3:] = pull @ dv - (3 * pull * np.einsum("ij,ij->i", dx, dv) / r2) @ dx
    return rows


def relative_errors(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """For each row, the worst of its vectors' errors, each as a share of that vector's length."""
    found, expected = (rows.reshape(len(rows), -1, 3) for rows in (found, expected))
    return (np.linalg.norm(found - expected, axis=2) / np.linalg.norm(expected, axis=2)).max(axis=1)
