"""The built-in problems. Each gives particles that carry their own physics, for `Sph`."""

import math
import warnings
from dataclasses import replace

import numpy as np

from labkit.errors import LabError
from labkit.workloads.particles.header import CGS
from labkit.workloads.particles.state import MOST_PARTICLES, Particles, check_room
from labkit.workloads.sph.degenerate import G, chandrasekhar_limit, hydrostatic_star
from labkit.workloads.sph.physics import Physics

LEAST_PARTICLES = 500
_FACE_CENTRES = np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]) / 2
_OFF_CENTRE = (0.14, 0.18, 0.23)
_SEDOV_BOX = 0.4


class TooFewParticles(UserWarning):
    pass


def white_dwarf(count: int, mass: float = 0.9, electron_weight: float = 2.0) -> Particles:
    """A cold star of `mass` suns on its hydrostatic profile, in grams, centimetres and seconds.

    `electron_weight` is the number of nucleons for each electron. Too few particles for the mass
    draw a warning that says how many it needs.
    """
    star = hydrostatic_star(mass, electron_weight)
    directions, shares = _ball(count)
    if count < (needed := _particles_needed(mass / chandrasekhar_limit(electron_weight))):
        warnings.warn(
            f"a white dwarf of {mass:g} suns needs {needed:,} particles or more. With {count:,}, "
            "its core is poorly resolved, and the star swells well beyond its true radius.",
            TooFewParticles,
            stacklevel=2,
        )
    spacing = math.cbrt(star.mass / count / star.densities[0])
    physics = Physics(
        "degenerate", electron_weight=electron_weight, gravity=G, softening=spacing / 4
    )
    position = directions * star.radius_holding(shares)[:, None]
    return replace(_at_rest(star.mass, position, None, physics), header=CGS)


def evrard(count: int) -> Particles:
    """Evrard's cold sphere, with density ∝ 1 / r and G = M = R = 1, about to collapse."""
    directions, shares = _ball(count)
    physics = Physics(softening=0.15 / math.cbrt(count))
    return _at_rest(1.0, directions * np.sqrt(shares)[:, None], np.full(count, 0.05), physics)


def sod(count: int) -> Particles:
    """Sod's tube on 0 < x < 1, with its mirror image on 1 < x < 2 to make it periodic.

    The tube narrows as it gets more particles, whose number is rounded to fill a lattice.
    """
    _check(count)
    across = 4  # lattice cells in the thin gas: the fewest that hold a smoothing sphere
    along = max(round(count / (36 * across**2)), 4)
    dense = _lattice(2 * along, 2 * across, 2 * across) / (2 * along)
    thin = _lattice(along, across, across) / along
    dense[:, 0] = (dense[:, 0] + 1.5) % 2
    thin[:, 0] += 0.5
    width, gamma = across / along, 1.4
    heat = np.repeat([1 / 1, 0.1 / 0.125], [len(dense), len(thin)]) / (gamma - 1)
    physics = Physics(gamma=gamma, gravity=0, box=(2, width, width))
    return _at_rest(1.125 * width**2, np.concatenate([dense, thin]), heat, physics)


def sedov(count: int) -> Particles:
    """A unit of energy in the middle of a periodic box of edge 0.4, at unit density.

    The blast meets its images at about t = 0.015. The count is rounded to fill a lattice.
    """
    _check(count)
    cells = round(math.cbrt(count / 4))
    position = _lattice(cells, cells, cells) / cells * _SEDOV_BOX
    distance = np.linalg.norm(position / _SEDOV_BOX - 0.5, axis=1) * cells
    heat = np.exp(-np.square(distance / 0.7))
    heat *= len(position) / _SEDOV_BOX**3 / heat.sum()
    return _at_rest(_SEDOV_BOX**3, position, heat, Physics(gamma=1.4, gravity=0, box=_SEDOV_BOX))


def _particles_needed(share_of_limit: float) -> int:
    """To two digits. Near the limit, a small error in gravity makes a large one in the radius.

    The law is fitted to the runs in docs/sph.md.
    """
    needed = 950 / (1 - share_of_limit) ** 1.35
    unit = 10 ** (int(math.log10(needed)) - 1)
    return unit * math.ceil(needed / unit)


def _check(count: int) -> None:
    if not LEAST_PARTICLES <= count <= MOST_PARTICLES:
        raise LabError(
            f"this problem takes {LEAST_PARTICLES} to {MOST_PARTICLES:,} particles, not {count:,}."
        )
    check_room(count, "this problem")


def _at_rest(
    mass: float, position: np.ndarray, heat: np.ndarray | None, physics: Physics
) -> Particles:
    masses = np.full(len(position), mass / len(position))
    return Particles(masses, position, np.zeros(position.shape), 0.0, heat, physics.settings)


def _lattice(*cells: int) -> np.ndarray:
    """Face-centred cubic, in cells of edge 1."""
    corners = np.indices(cells, np.int32).reshape(3, -1).T
    return (corners[:, None] + (_FACE_CENTRES + 0.25)).reshape(-1, 3)


def _ball(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The lattice points nearest a centre: their directions, and the share of them inside each."""
    _check(count)
    half = math.ceil(math.cbrt(3 * count / (16 * math.pi))) + 1
    # Off the lattice's symmetries, so that the points do not fall into a few shells.
    x, y, z = np.arange(-half, half)[:, None] + (_FACE_CENTRES + _OFF_CENTRE).T[:, None]
    squared = x[:, None, None] ** 2 + y[:, None] ** 2 + z**2
    farthest = np.partition(squared, count - 1, axis=None)[count - 1]
    i, j, k, face = (index[:count] for index in np.nonzero(squared <= farthest))
    distance = np.sqrt(squared[i, j, k, face])
    directions = np.column_stack([x[i, face], y[j, face], z[k, face]]) / distance[:, None]
    return directions, (distance / distance.max()) ** 3 * (1 - 0.5 / count)
