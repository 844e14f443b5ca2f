"""Surface displacement over a rectangular fault in an elastic half-space.

The equations are numbers 25 to 30 of Okada (1985), Bull. Seism. Soc. Am. 75, 1135-1154.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

# μ / (λ + μ) for a Poisson solid, in which λ = μ.
RIGIDITY_RATIO = 0.5
# The general formulas divide by cos(dip) twice. Below this their rounding error is larger than
# the error of calling the fault vertical.
VERTICAL_COSINE = 1e-5


def displacement(
    x: ArrayLike,
    y: ArrayLike,
    *,
    bottom: float,
    dip_deg: float,
    length: float,
    width: float,
    slip: tuple[float, float, float],
    sideways: bool = True,
) -> np.ndarray:
    """(ux, uy, uz) at surface points, in the unit of `slip`: along strike, up dip and opening.
    Without `sideways` it is (uz,), for half of the work.

    The fault's lower edge runs from x = 0 to `length` under y = 0, at depth `bottom`, and the
    fault rises towards positive y.
    """
    sin, cos = math.sin(math.radians(dip_deg)), math.cos(math.radians(dip_deg))
    if abs(cos) < VERTICAL_COSINE:
        sin, cos = 1.0, 0.0
    x, y = np.broadcast_arrays(np.asarray(x, float), np.asarray(y, float))
    p, q = y * cos + bottom * sin, y * sin - bottom * cos

    def corner(xi: np.ndarray, eta: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return _corner(xi, eta, q, sin, cos, slip, sideways)

    total = corner(x, p) - corner(x, p - width) - corner(x - length, p)
    total += corner(x - length, p - width)
    # Only the very corner of a fault that breaks the surface has no finite value.
    return np.where(np.isfinite(total), total, 0.0) / (2 * math.pi)


def _corner(
    xi: np.ndarray,
    eta: np.ndarray,
    q: np.ndarray,
    sin: float,
    cos: float,
    slip: tuple[float, float, float],
    sideways: bool,
) -> np.ndarray:
    y_bar, d_bar = eta * cos + q * sin, eta * sin - q * cos
    r = np.sqrt(xi**2 + eta**2 + q**2)
    r_eta, r_xi = _r_plus(r, eta, xi**2 + q**2), _r_plus(r, xi, eta**2 + q**2)
    # Okada's rules for the singular lines: these terms vanish there.
    by_eta = np.where(r_eta > 0, q / (r * r_eta), 0.0)
    by_xi = np.where(r_xi > 0, q / (r * r_xi), 0.0)
    log_eta = np.where(r_eta > 0, np.log(r_eta), -np.log(r - eta))
    angle = np.where(q != 0, np.arctan(xi * eta / (q * r)), 0.0)

    r_d = r + d_bar
    if cos == 0:
        i4 = -RIGIDITY_RATIO * q / r_d
        i5 = -RIGIDITY_RATIO * xi * sin / r_d
    else:
        big_x = np.hypot(xi, q)
        tangent = (eta * (big_x + q * cos) + big_x * (r + big_x) * sin) / (xi * (r + big_x) * cos)
        i5 = np.where(xi != 0, RIGIDITY_RATIO * 2 / cos * np.arctan(tangent), 0.0)
        i4 = RIGIDITY_RATIO / cos * (np.log(r_d) - sin * log_eta)

    def moved(along_strike: np.ndarray, up_dip: np.ndarray, opening: np.ndarray) -> np.ndarray:
        return slip[2] * opening - slip[0] * along_strike - slip[1] * up_dip

    twist = xi * by_eta - angle
    uz = moved(
        (d_bar + r * sin) * by_eta + i4 * sin,
        d_bar * by_xi + sin * angle - i5 * sin * cos,
        y_bar * by_xi + cos * twist - i5 * sin**2,
    )
    if not sideways:
        return uz[None]

    if cos == 0:
        i1 = -RIGIDITY_RATIO / 2 * xi * q / r_d**2
        i3 = RIGIDITY_RATIO / 2 * (eta / r_d + y_bar * q / r_d**2 - log_eta)
    else:
        i1 = -RIGIDITY_RATIO * xi / (cos * r_d) - sin / cos * i5
        i3 = RIGIDITY_RATIO * (y_bar / (cos * r_d) - log_eta) + sin / cos * i4
    i2 = -RIGIDITY_RATIO * log_eta - i3
    ux = moved(xi * by_eta + angle + i1 * sin, q / r - i3 * sin * cos, q * by_eta - i3 * sin**2)
    uy = moved(
        (y_bar + r * cos) * by_eta + i2 * sin,
        y_bar * by_xi + cos * angle - i1 * sin * cos,
        -d_bar * by_xi - sin * twist - i1 * sin**2,
    )
    return np.array([ux, uy, uz])


def _r_plus(r: np.ndarray, s: np.ndarray, rest_squared: np.ndarray) -> np.ndarray:
    """r + s, where r² = s² + `rest_squared`, without cancellation when s is negative."""
    return np.where(s < 0, rest_squared / (r - s), r + s)
