"""A set of particles at one time, checked once so that no solver need check it again."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from labkit.devices.callers_arrays import callers_gpu, is_on_gpu, library, like, on_host
from labkit.errors import LabError
from labkit.workloads.memory import check_memory

COLUMNS = ("m", "x", "y", "z", "vx", "vy", "vz")
MOST_PARTICLES = 1 << 27
GAS, DARK, STAR = 0, 1, 4  # Gadget's types
TYPES = range(7)  # SWIFT has one more than Gadget
# Beside mass, position and velocity, what may hold a value for each particle.
QUANTITIES = ("internal_energy", "density", "smoothing_length")
LABELS = ("ids", "types")
_BYTES_TO_MAKE = 200  # for each particle, while a file is read or a model is drawn


def check_count(count: int, where: str = "the input") -> None:
    if not 1 <= count <= MOST_PARTICLES:
        raise LabError(f"{where} has {count:,} particles; labkit takes 1 to {MOST_PARTICLES:,}.")


def check_room(count: int, where: str) -> None:
    """Refuse, before any memory is taken, more particles than labkit or this machine can hold."""
    check_count(count, where)
    check_memory(
        f"{where}, with {count:,} particles,", count * _BYTES_TO_MAKE, "Use fewer particles."
    )


@dataclass(frozen=True, eq=False)
class Particles:
    """Masses (N), positions (N, 3) and velocities (N, 3), held in double precision.

    `internal_energy` is per unit mass, where the input has gas, and is zero for the rest. An SPH
    run adds `density` and `smoothing_length`, which is the radius that the spline reaches to, as in
    Gadget. `ids` and Gadget's `types` (0 for gas) are the input's, or None.

    `settings` are those of the run that saved a snapshot, or the `gravity` that a file states.
    `header` has a Gadget file's units, box and cosmology, by Gadget's names. `lines` says where in
    a text file each particle stood.

    If `position` is a CuPy array or a Torch tensor on a GPU, all but the labels are held there as
    that kind, and the solvers work there.
    """

    mass: np.ndarray
    position: np.ndarray
    velocity: np.ndarray
    time: float = 0.0
    internal_energy: np.ndarray | None = None
    settings: Mapping[str, float | str] = field(default_factory=dict)
    lines: np.ndarray | None = field(default=None, repr=False)
    _: KW_ONLY
    ids: np.ndarray | None = None
    types: np.ndarray | None = None
    density: np.ndarray | None = None
    smoothing_length: np.ndarray | None = None
    header: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        first = self.position
        if not is_on_gpu(first):
            self._take_arrays(np)
            return
        with callers_gpu(first) as gpu:
            self._take_arrays(library(first))
            gpu.device.synchronize()
        vars(self).update(vars(_converted(self, partial(like, first))))

    def _take_arrays(self, to: Any) -> None:
        mass = as_doubles("mass", self.mass, to=to)
        if mass.ndim != 1:
            raise LabError(f"mass has shape {mass.shape}; give one number for each particle.")
        check_count(len(mass))
        shapes = {"mass": mass.shape, "position": (len(mass), 3), "velocity": (len(mass), 3)}
        shapes |= {n: mass.shape for n in (*QUANTITIES, *LABELS) if getattr(self, n) is not None}
        for quantity, shape in shapes.items():
            given = getattr(self, quantity)
            values = (
                _whole(quantity, on_host(given))
                if quantity in LABELS
                else as_doubles(quantity, given, copy=True, to=to)
            )
            if values.shape != shape:
                raise LabError(
                    f"{quantity} has shape {values.shape}; {len(mass)} masses need {shape}."
                )
            self._refuse(quantity, values, ~np.isfinite(values), "a finite number")
            if quantity == "types":
                self._refuse("type", values, ~np.isin(values, TYPES), f"from 0 to {TYPES[-1]}")
            elif values.ndim == 1 and quantity != "ids":
                self._refuse(quantity, values, values < 0, "zero or more")
            object.__setattr__(self, quantity, values)
        if not np.isfinite(self.time):
            raise LabError(f"the particles' time is {self.time}; it must be a finite number.")

    def __len__(self) -> int:
        return len(self.mass)

    def name(self, index: int) -> str:
        """How messages refer to a particle: by its place from 0, and its line if it has one."""
        line = "" if self.lines is None else f" (line {self.lines[int(index)]})"
        return f"particle {index}{line}"

    def on_host(self) -> "Particles":
        """The same particles in NumPy arrays."""
        return _converted(self, on_host)

    @property
    def frame(self) -> pd.DataFrame:
        """A table with the columns m, x, y, z, vx, vy, vz, and u where there is gas."""
        here = self.on_host()
        values = np.column_stack([here.mass, here.position, here.velocity])
        frame = pd.DataFrame(values, columns=list(COLUMNS))
        return frame if here.internal_energy is None else frame.assign(u=here.internal_energy)

    def _refuse(self, quantity: str, values: np.ndarray, bad: np.ndarray, allowed: str) -> None:
        if bad.any():
            index = int(np.argwhere(bad)[0, 0])
            raise LabError(
                f"{self.name(index)} has {quantity.replace('_', ' ')} {values[index].tolist()}; "
                f"it must be {allowed}. Correct or remove that particle."
            )


def untorched(particles: Particles) -> Particles:
    """With CuPy's views of Torch's tensors, since NumPy's functions work on those too."""
    return _converted(particles, library(particles.position).asarray)


def _converted(particles: Particles, convert: Callable[[Any], Any]) -> Particles:
    if not is_on_gpu(particles.position):
        return particles
    twin = copy.copy(particles)
    for name in ("mass", "position", "velocity", *QUANTITIES):
        if (values := getattr(particles, name)) is not None:
            vars(twin)[name] = convert(values)
    return twin


def as_doubles(quantity: str, given: object, copy: bool = False, to: Any = np) -> np.ndarray:
    """`to` is NumPy or CuPy."""
    try:
        values: np.ndarray = to.asarray(given if to is not np else on_host(given), np.float64)
    except (TypeError, ValueError, KeyError) as error:
        raise LabError(f"{quantity} must be an array of numbers: {error}") from error
    return values.copy(order="C") if copy else values


def _whole(quantity: str, given: object) -> np.ndarray:
    """Integers stay as they are, since a double would round a long id."""
    if (values := np.array(given)).dtype.kind in "iu":
        return values
    values = as_doubles(quantity, values)
    if not are_whole(values):
        raise LabError(f"{quantity} must be whole numbers.")
    return values.astype(np.int64)


def are_whole(values: np.ndarray) -> bool:
    return bool(((values == np.round(values)) & (abs(values) < 2**53)).all())


def usual_type(particles: Particles) -> int:
    """For particles that have no types."""
    return DARK if particles.internal_energy is None else GAS
