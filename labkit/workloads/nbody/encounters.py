"""Close encounters: who meets whom, and whether the precision in use can follow them."""

import math
from dataclasses import dataclass

import numpy as np

from labkit.workloads.nbody import stepper as rows
from labkit.workloads.nbody.problem import Problem

# By precision, the relative rounding of a pair's force, and of a coordinate.
_ROUNDING = {
    "single": (2.0**-24, 2.0**-24),
    "double-single": (2.0**-24, 2.0**-48),
    "double": (2.0**-53, 2.0**-53),
}
# An encounter is too close if rounding its energy could change the whole system's by this share.
_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Encounter:
    problem: Problem
    first: int  # both in the input's order
    second: int
    distance: float
    reach: float  # the pair's largest coordinate

    @classmethod
    def of(cls, problem: Problem, state: np.ndarray, at: int) -> "Encounter":
        """Of the particle in this column of the state, with its nearest neighbour that has mass."""
        state = np.nan_to_num(state)
        behind = state[rows.TIME, at] - state[rows.TIME]
        with np.errstate(all="ignore"):
            drift = state[rows.VELOCITY] + behind / 2 * state[rows.ACCELERATION]
            position = (state[rows.POSITION] + behind * drift).T
            apart = np.linalg.norm(position - position[at], axis=1)
        apart[at] = apart[problem.massive :] = np.inf
        other = int(apart.argmin())
        first, second = int(problem.order[at]), int(problem.order[other])
        return cls(problem, first, second, float(apart[other]), float(abs(position[at]).max()))

    def __str__(self) -> str:
        name = self.problem.particles.name
        return f"{name(self.first)}, {self.distance:.2g} from {name(self.second)},"

    @property
    def is_too_close(self) -> bool:
        mass = max(float(self.problem.particles.mass[at]) for at in (self.first, self.second))
        softened = math.hypot(self.distance, self.problem.softening)
        return softened < _least_distance(self.problem, mass, self.reach)


def doubtful_step(problem: Problem, eta: float) -> float:
    """A particle with a longer step than this is in no encounter that is too close."""
    if not problem.massive:
        return 0.0
    heaviest = float(problem.particles.mass.max())
    reach = max(float(abs(problem.particles.position).max()), problem.length)
    distance = _least_distance(problem, heaviest, reach)
    if distance <= problem.softening:
        return 0.0
    return distance * math.sqrt(eta * distance / (problem.gravity * heaviest))


def _least_distance(problem: Problem, mass: float, reach: float) -> float:
    """Two bodies of this mass have the whole system's binding energy when `equal` apart."""
    of_force, of_coordinate = _ROUNDING[problem.precision]
    equal = problem.length * (mass / float(problem.particles.mass.sum())) ** 2
    return max(equal * of_force / _TOLERANCE, math.sqrt(equal * reach * of_coordinate / _TOLERANCE))
