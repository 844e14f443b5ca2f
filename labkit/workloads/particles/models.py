"""Initial conditions, in N-body units: G = M = 1 and E = −1/4."""

import numpy as np

from labkit.workloads.particles.state import Particles, check_room

_PLUMMER_RADIUS = 3 * np.pi / 16
# The outermost thousandth of the mass reaches to infinity, and is left out by custom.
_MASS_KEPT = 0.999


def plummer(count: int, seed: int = 0) -> Particles:
    """An isotropic Plummer sphere of equal masses, at rest at the origin.

    It is drawn from the distribution function and not rescaled, so its energy is −1/4 to within
    the sampling noise, about 1/√count.
    """
    check_room(count, "the Plummer sphere")
    random = np.random.default_rng(seed)
    enclosed = _MASS_KEPT * (1 - random.random(count))
    radius = _PLUMMER_RADIUS / np.sqrt(enclosed ** (-2 / 3) - 1)
    escape_speed = np.sqrt(2 / np.hypot(radius, _PLUMMER_RADIUS))
    # q = v / v_escape has density q² (1 − q²)^(7/2), so q² follows Beta(3/2, 9/2).
    speed = escape_speed * np.sqrt(random.beta(1.5, 4.5, count))
    position = radius[:, None] * _directions(random, count)
    velocity = speed[:, None] * _directions(random, count)
    return Particles(
        np.full(count, 1 / count), position - position.mean(0), velocity - velocity.mean(0)
    )


def _directions(random: np.random.Generator, count: int) -> np.ndarray:
    vectors = random.normal(size=(count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
