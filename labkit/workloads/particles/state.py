"""A set of particles at one time, checked once so that no solver need check it again."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from labkit.errors import LabError

COLUMNS = ("m", "x", "y", "z", "vx", "vy", "vz")
MOST_PARTICLES = 1 << 27


def check_count(count: int, where: str = "the input") -> None:
    if not 1 <= count <= MOST_PARTICLES:
        raise LabError(f"{where} has {count:,} particles; labkit takes 1 to {MOST_PARTICLES:,}.")


@dataclass(frozen=True, eq=False)
class Particles:
    """Masses (N), positions (N, 3) and velocities (N, 3), held in double precision.

    `internal_energy` is per unit mass, where the input has gas, and is zero for the rest.
    `settings` are those of the run that saved a snapshot. `lines` says where in a text file
    each particle stood.
    """

    mass: np.ndarray
    position: np.ndarray
    velocity: np.ndarray
    time: float = 0.0
    internal_energy: np.ndarray | None = None
    settings: Mapping[str, float | str] = field(default_factory=dict)
    lines: np.ndarray | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        mass = as_doubles("mass", self.mass)
        if mass.ndim != 1:
            raise LabError(f"mass has shape {mass.shape}; give one number for each particle.")
        check_count(len(mass))
        shapes = {"mass": mass.shape, "position": (len(mass), 3), "velocity": (len(mass), 3)}
        if self.internal_energy is not None:
            shapes["internal_energy"] = mass.shape
        for quantity, shape in shapes.items():
            values = as_doubles(quantity, getattr(self, quantity), copy=True)
            if values.shape != shape:
                raise LabError(
                    f"{quantity} has shape {values.shape}; {len(mass)} masses need {shape}."
                )
            self._refuse(quantity, values, ~np.isfinite(values), "a finite number")
            if values.ndim == 1:
                self._refuse(quantity, values, values < 0, "zero or more")
            object.__setattr__(self, quantity, values)
        if not np.isfinite(self.time):
            raise LabError(f"the particles' time is {self.time}; it must be a finite number.")

    def __len__(self) -> int:
        return len(self.mass)

    def name(self, index: int) -> str:
        """How messages refer to a particle: by its place from 0, and its line if it has one."""
        line = "" if self.lines is None else f" (line {self.lines[index]})"
        return f"particle {index}{line}"

    @property
    def frame(self) -> pd.DataFrame:
        """A table with the columns m, x, y, z, vx, vy, vz, and u where there is gas."""
        values = np.column_stack([self.mass, self.position, self.velocity])
        frame = pd.DataFrame(values, columns=list(COLUMNS))
        return frame if self.internal_energy is None else frame.assign(u=self.internal_energy)

    def _refuse(self, quantity: str, values: np.ndarray, bad: np.ndarray, allowed: str) -> None:
        if bad.any():
            index = int(np.argwhere(bad)[0, 0])
            raise LabError(
                f"{self.name(index)} has {quantity.replace('_', ' ')} {values[index].tolist()}; "
                f"it must be {allowed}. Correct or remove that particle."
            )


def as_doubles(quantity: str, given: object, copy: bool | None = None) -> np.ndarray:
    try:
        return np.array(given, np.float64, copy=copy, order="C" if copy else "K")
    except (TypeError, ValueError) as error:
        raise LabError(f"{quantity} must be an array of numbers: {error}") from error
