"""The gas, its gravity and its box: all that a snapshot must keep for a run to continue."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from labkit.devices.callers_arrays import on_host
from labkit.errors import LabError, unknown
from labkit.workloads.particles.run import only_given, saved_settings
from labkit.workloads.particles.state import Particles
from labkit.workloads.sph import degenerate
from labkit.workloads.tree.gravity import Law
from labkit.workloads.tree.layout import periods

EQUATIONS_OF_STATE = ("ideal", "polytrope", "degenerate")  # in the order of kernels/sph_state.h
NEIGHBOURS = range(20, 257)
_BOX = ("box_x", "box_y", "box_z")
_LIMITS = {
    "gamma": (1.001, 10),
    "polytropic_constant": (1e-100, 1e100),
    "electron_weight": (1, 3),
    "gravity": (0, 1e100),
    "neighbours": (NEIGHBOURS[0], NEIGHBOURS[-1]),
    "viscosity": (0, 10),
    "courant": (0.001, 1),
}


@dataclass(frozen=True)
class Physics:
    eos: str = "ideal"
    gamma: float = 5 / 3  # of the ideal gas, or the polytrope
    polytropic_constant: float = 1.0
    electron_weight: float = 2.0
    gravity: float = 1.0  # G; zero for none
    softening: float = 0.0
    theta: float = 0.7
    box: Any = None
    neighbours: float = 58
    viscosity: float = 1.0  # α; β is twice it
    courant: float = 0.3

    def __post_init__(self) -> None:
        if self.eos not in EQUATIONS_OF_STATE:
            raise unknown("equation of state", self.eos, EQUATIONS_OF_STATE)
        for name, (least, most) in _LIMITS.items():
            if not least <= getattr(self, name) <= most:
                raise LabError(
                    f"{name} is {getattr(self, name)}; it must be from {least:g} to {most:g}."
                )
        Law(self.theta, self.softening)
        if self.periods.any() and self.gravity:
            raise LabError("there is no gravity in a periodic box. Set gravity to 0.")

    @classmethod
    def of(cls, particles: Particles, given: Mapping[str, Any]) -> "Physics":
        """What is given, then what the particles were saved with, then the defaults."""
        names = [field.name for field in fields(cls)]
        if strangers := set(given) - set(names):
            raise unknown("setting", min(strangers), names)
        chosen = saved_settings(particles, "sph", names)
        if len(box := saved_settings(particles, "sph", _BOX)) == len(_BOX):
            chosen["box"] = list(box.values())
        chosen |= only_given(given)
        if "box" in chosen:
            chosen.setdefault("gravity", 0.0)
        else:
            chosen.setdefault("gravity", particles.settings.get("gravity", cls.gravity))
        if "box" not in chosen and "softening" not in chosen:
            chosen["softening"] = _usual_softening(particles.position)
        return cls(**chosen)

    @property
    def settings(self) -> dict[str, Any]:
        kept = {name: value for name, value in asdict(self).items() if name != "box"}
        box = dict(zip(_BOX, self.periods.tolist(), strict=True)) if self.periods.any() else {}
        return {"method": "sph", **kept, **box}

    @property
    def periods(self) -> np.ndarray:
        return periods(self.box)

    @property
    def law(self) -> Law:
        return Law(self.theta, self.softening, self.gravity)

    @property
    def state_constants(self) -> tuple[float, float]:
        """`a` and `b`, in kernels/sph_state.h."""
        if self.eos == "degenerate":
            return degenerate.PRESSURE_UNIT, degenerate.density_unit(self.electron_weight)
        return self.gamma, self.polytropic_constant

    def cold_energy(self, density: np.ndarray) -> np.ndarray:
        """The internal energy of a polytrope or a degenerate gas that no shock has heated."""
        if self.eos == "degenerate":
            return degenerate.cold_energy(density, self.electron_weight)
        return self.polytropic_constant * density ** (self.gamma - 1) / (self.gamma - 1)


def _usual_softening(position: np.ndarray) -> float:
    """A tenth of the median spacing between particles, judged from a sample of them."""
    size = min(len(position), 4096)
    sample = on_host(position[np.random.default_rng(0).choice(len(position), size, replace=False)])
    if (near := min(8, size - 1)) == 0:
        return 0.0
    radius = np.median(KDTree(sample).query(sample, [near + 1])[0])
    return float(0.1 * radius * math.cbrt(4 * math.pi / 3 / near * size / len(position)))
