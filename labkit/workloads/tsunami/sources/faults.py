"""Earthquake sources: rectangular subfaults, and how they lift the sea floor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import RectBivariateSpline

from labkit.errors import LabError
from labkit.workloads.tsunami.bands import from_bands
from labkit.workloads.tsunami.scheme.problem import EARTH_RADIUS_M
from labkit.workloads.tsunami.sources import okada

# Where each reference point is. Its position lies along the strike from the middle, as a share of
# the length, and down the dip, as a share of the width. Its depth is taken the last share down.
REFERENCES = {
    "top center": (0.0, 0.0, 0.0),
    "centroid": (0.0, 0.5, 0.5),
    "bottom center": (0.0, 1.0, 1.0),
    "noaa sift": (0.0, 1.0, 0.0),
    "top upstrike corner": (0.5, 0.0, 0.0),
    "top start corner": (-0.5, 0.0, 0.0),
    "bottom start corner": (-0.5, 1.0, 1.0),
}
# Published tables round depths, so a fault that breaks the surface may seem to stand this proud.
ROUNDING_KM = 0.1
# Up to this many (subfault, node) pairs are all evaluated. Beyond, far fields are interpolated.
_EXACT_PAIRS = 1_000_000
_NEAR_STRIDES = 6
_BATCH_NODES = 2**15


@dataclass(frozen=True)
class Fault:
    """A rectangle of uniform slip. Angles are in degrees, by Aki and Richards' convention.

    `lon`, `lat` and `depth_km` place its `reference` point: "top center", "centroid",
    "bottom center", "noaa sift", "top upstrike corner", "top start corner" or
    "bottom start corner". On a Cartesian grid `lon` and `lat` are x and y in metres. `rigidity_pa`
    affects only the magnitude that is reported.
    """

    lon: float
    lat: float
    reference: str
    depth_km: float
    strike: float
    dip: float
    rake: float
    length_km: float
    width_km: float
    slip_m: float
    rigidity_pa: float = 4e10

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name != "reference" and not math.isfinite(value):
                raise LabError(f"{name} is {value}, and must be a finite number.")
        if self.reference not in REFERENCES:
            known = ", ".join(map(repr, REFERENCES))
            raise LabError(f"reference is {self.reference!r}; use one of {known}.")
        if not self.rigidity_pa > 0:
            raise LabError(f"rigidity_pa is {self.rigidity_pa:g}, and must be positive.")
        if not 0 <= self.dip <= 90:
            raise LabError(f"dip is {self.dip:g}°, and must be from 0 to 90.")
        for name, most in ("length_km", 5000), ("width_km", 1000), ("depth_km", 1000):
            value = getattr(self, name)
            if value > most or value < 0 or (value == 0 and name != "depth_km"):
                raise LabError(f"{name} is {value:g}; it is in kilometres, from 0 to {most}.")
        if self.top_km < -ROUNDING_KM:
            raise LabError(
                f"the fault's top edge is {-self.top_km:.1f} km above the sea floor. Is "
                f"depth_km = {self.depth_km:g} that of its top, and not its {self.reference}?"
            )

    @property
    def top_km(self) -> float:
        down = REFERENCES[self.reference][2]
        return self.depth_km - down * self.width_km * math.sin(math.radians(self.dip))

    @property
    def moment_nm(self) -> float:
        return self.rigidity_pa * 1e6 * self.length_km * self.width_km * abs(self.slip_m)

    @property
    def reach_m(self) -> float:
        """How far from the reference point the fault can extend."""
        along = abs(REFERENCES[self.reference][0]) + 0.5
        return 1000 * math.hypot(along * self.length_km, self.width_km)

    def lift(self, east_m: np.ndarray, north_m: np.ndarray) -> np.ndarray:
        """The sea floor's rise in metres, at these distances from the reference point."""
        strike, dip, rake = map(math.radians, (self.strike, self.dip, self.rake))
        length, width = 1000 * self.length_km, 1000 * self.width_km
        along = east_m * math.sin(strike) + north_m * math.cos(strike)
        left = north_m * math.sin(strike) - east_m * math.cos(strike)
        ahead, down, _ = REFERENCES[self.reference]
        return okada.displacement(
            along + (0.5 + ahead) * length,
            left + (1 - down) * width * math.cos(dip),
            bottom=1000 * max(self.top_km, 0) + width * math.sin(dip),
            dip_deg=self.dip,
            length=length,
            width=width,
            slip=(self.slip_m * math.cos(rake), self.slip_m * math.sin(rake), 0.0),
            sideways=False,
        )[0]


def magnitude(faults: Sequence[Fault]) -> float:
    """The moment magnitude, by IASPEI's formula. Without slip it is minus infinity."""
    moment = sum(fault.moment_nm for fault in faults)
    return (math.log10(moment) - 9.1) / 1.5 if moment else -math.inf


def uplift(faults: Sequence[Fault], x: np.ndarray, y: np.ndarray, spherical: bool) -> np.ndarray:
    """The sea floor's rise at each node of a grid, summed over the subfaults."""
    stride = math.ceil(math.sqrt(len(faults) * len(x) * len(y) / _EXACT_PAIRS))
    # The stride at which a subfault's near field and far field cost about the same.
    stride = min(stride, round((len(x) * len(y)) ** 0.25 / 4), min(len(x), len(y)) // 4)
    if stride < 2:
        return sum((_lift(f, x, y, spherical) for f in faults), np.zeros((len(y), len(x))))

    few_x, few_y = (np.linspace(a[0], a[-1], math.ceil(len(a) / stride) + 1) for a in (x, y))
    total, smooth = np.zeros((len(y), len(x))), np.zeros((len(few_y), len(few_x)))
    for fault in faults:
        far = _lift(fault, few_x, few_y, spherical)
        smooth += far
        columns, rows = _near(fault, x, y, spherical, stride)
        if len(columns) and len(rows):
            rough = RectBivariateSpline(few_y, few_x, far)(y[rows], x[columns])
            total[np.ix_(rows, columns)] += _lift(fault, x[columns], y[rows], spherical) - rough
    # Imported here, so that a small grid does not wait for Numba.
    from labkit.workloads.tsunami.sources.spline import add_spline

    add_spline(total, RectBivariateSpline(few_y, few_x, smooth), y, x)
    return total


def _near(
    fault: Fault, x: np.ndarray, y: np.ndarray, spherical: bool, stride: int
) -> tuple[np.ndarray, np.ndarray]:
    """The columns and rows in which a subfault's field is too sharp to interpolate."""
    metre = math.degrees(1 / EARTH_RADIUS_M) if spherical else 1.0
    east, north, squeeze, reach = x - fault.lon, y - fault.lat, 1.0, fault.reach_m * metre
    if spherical:
        east = (east + 180) % 360 - 180
        squeeze = math.cos(math.radians(min(abs(fault.lat) + reach, 89)))
    sharp_within = _NEAR_STRIDES * stride * max((x[1] - x[0]) * squeeze, y[1] - y[0])
    # A fault that lies deeper than this is far from every node.
    reach = reach + sharp_within if 1000 * fault.top_km * metre < sharp_within else -1
    return np.flatnonzero(np.abs(east) * squeeze <= reach), np.flatnonzero(np.abs(north) <= reach)


def _lift(fault: Fault, x: np.ndarray, y: np.ndarray, spherical: bool) -> np.ndarray:
    def band(rows: slice) -> np.ndarray:
        return fault.lift(*_offsets(fault, x, y[rows, None], spherical))

    return from_bands(band, (len(y), len(x)), cells=_BATCH_NODES)


def _offsets(
    fault: Fault, x: np.ndarray, y: np.ndarray, spherical: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Metres east and north of the fault, keeping great-circle distance and bearing."""
    if not spherical:
        return x - fault.lon, y - fault.lat
    turn, lat, here = np.radians(x - fault.lon), np.radians(y), math.radians(fault.lat)
    east = np.cos(lat) * np.sin(turn)
    north = math.cos(here) * np.sin(lat) - math.sin(here) * np.cos(lat) * np.cos(turn)
    up = math.sin(here) * np.sin(lat) + math.cos(here) * np.cos(lat) * np.cos(turn)
    distance = EARTH_RADIUS_M * np.arctan2(np.hypot(east, north), up)
    bearing = np.arctan2(east, north)
    return distance * np.sin(bearing), distance * np.cos(bearing)
