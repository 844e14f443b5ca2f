"""What a search is asked to do: its strategy, and what it may spend."""

import math
from dataclasses import dataclass

import numpy as np

from labkit.errors import LabError, unknown
from labkit.experiment.importers.names import squeezed
from labkit.search.brute_force import brute_force
from labkit.search.guided import guided
from labkit.search.history import Strategy
from labkit.search.open_tuner import open_tuner
from labkit.search.random_sample import random_sample

STRATEGIES: dict[str, Strategy] = {
    "guided": guided,
    "random": random_sample,
    "brute_force": brute_force,
    "opentuner": open_tuner,
}
DEFAULT_BUDGET = 100
DEFAULT_VETTING_S = 120
_ALIASES = {
    "default": "guided",
    "model": "guided",
    "brute": "brute_force",
    "randomsample": "random",
}


@dataclass(frozen=True)
class Plan:
    """With both a budget and seconds, whichever is spent first ends the search."""

    strategy: str = "guided"
    budget: int | None = None
    seconds: float | None = None
    seed: int = 0
    vet: bool | float = True  # or the seconds that vetting may take in all

    def __post_init__(self) -> None:
        spellings = {squeezed(name): name for name in STRATEGIES} | _ALIASES
        if squeezed(str(self.strategy)) not in spellings:
            raise unknown("strategy", self.strategy, STRATEGIES)
        object.__setattr__(self, "strategy", spellings[squeezed(self.strategy)])
        if self.budget is not None and not _whole(self.budget, 1):
            raise LabError(
                f"the budget is a number of evaluations, at least 1, not {self.budget!r}."
            )
        if self.seconds is not None and not (
            isinstance(self.seconds, int | float) and self.seconds > 0
        ):
            raise LabError(
                f"the time to search is a positive number of seconds, not {self.seconds!r}."
            )
        if not _whole(self.seed, 0):
            raise LabError(f"a seed is a whole number from 0 up, not {self.seed!r}.")
        if not (isinstance(self.vet, int | float) and 0 <= self.vet < math.inf):
            raise LabError(f"vet is True, False or a number of seconds, not {self.vet!r}.")

    @property
    def vetting_s(self) -> float:
        return DEFAULT_VETTING_S if self.vet is True else float(self.vet)

    def evaluations(self, configurations: int) -> int:
        unbounded = self.seconds is not None or self.strategy == "brute_force"
        return min(self.budget or (configurations if unbounded else DEFAULT_BUDGET), configurations)


def _whole(value: object, least: int) -> bool:
    return isinstance(value, int | np.integer) and int(value) >= least
