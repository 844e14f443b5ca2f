"""How often `compare` flags noise alone, and the smallest change that it finds, by simulation.

`python -m labkit.bench.false_alarms` prints the tables of docs/explaining.md.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labkit.analysis.comparison import TOLERANCE, compare_results
from labkit.experiment import METRICS, DeviceRecord, Header, Results
from labkit.search.objective import Objective

COUNTS = (2, 5, 8, 20, 100, 1000)
KINDS = ("one run", "3 rows", "spread of 3", "spread of 7")
_SIGMA, _OUTLIERS = 0.03, 0.05
_CHANGES = (0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.5, 1, 2)
_HEADER = Header("simulated", ("x",), METRICS, DeviceRecord("paper"), "modelled")

Noise = Callable[[np.random.Generator, tuple[int, int]], NDArray[np.float64]]


def _normal(random: np.random.Generator, shape: tuple[int, int]) -> NDArray[np.float64]:
    return random.normal(0, _SIGMA, shape)


# Each gives the logarithm of what a timing is multiplied by.
NOISES: dict[str, Noise] = {
    "normal": _normal,
    "heavy tails": lambda random, shape: _SIGMA * random.standard_t(2, shape),
    "outliers": lambda random, shape: (
        _normal(random, shape)
        + (random.random(shape) < _OUTLIERS) * np.log(random.uniform(1.2, 3, shape))
    ),
}


@dataclass(frozen=True)
class Simulation:
    kind: str
    noise: str
    count: int

    def false_alarms(self, trials: int) -> float:
        found = (self._verdicts(seed, np.ones(self.count)) for seed in range(trials))
        return float(np.mean([verdicts.isin(["better", "worse"]).any() for verdicts in found]))

    def found(self, change: float, changed: int, trials: int) -> float:
        """The share that are called worse, where the first `changed` are slower by `change`."""
        factors = 1 + change * (np.arange(self.count) < changed)
        found = (self._verdicts(seed, factors)[:changed] for seed in range(trials))
        return float(np.mean([(verdicts == "worse").mean() for verdicts in found]))

    def smallest(self, changed: int, trials: int) -> float:
        """The least change that is found at least half of the time, or NaN."""
        place = bisect_left(_CHANGES, 0.5, key=lambda change: self.found(change, changed, trials))
        return (*_CHANGES, np.nan)[place]

    def _verdicts(self, seed: int, factors: NDArray[np.float64]) -> pd.Series:
        random = np.random.default_rng([seed, self.count])
        times = random.uniform(1, 10, self.count)
        before, after = self._run(random, times), self._run(random, times * factors)
        frame = compare_results(before, after, Objective("time", "ms", "min"), TOLERANCE).frame
        return frame.sort_values("x")["verdict"]

    def _run(self, random: np.random.Generator, times: NDArray[np.float64]) -> Results:
        repeats = {"one run": 1, "spread of 7": 7}.get(self.kind, 3)
        runs = times[:, None] * np.exp(NOISES[self.noise](random, (self.count, repeats)))
        if self.kind.startswith("spread"):
            low, time, high = np.quantile(runs, [0.25, 0.5, 0.75], axis=1)
            figures = {"time": time, "time_spread": 100 * (high - low) / time, "repeats": repeats}
            return Results(_HEADER, pd.DataFrame({"x": range(self.count), **figures}))
        names = np.repeat(range(self.count), repeats)
        return Results(_HEADER, pd.DataFrame({"x": names, "time": runs.ravel()}))


def _cell(simulation: Simulation) -> str:
    changes = (simulation.smallest(changed, 12) for changed in (1, simulation.count))
    one, every = ("–" if np.isnan(change) else f"{100 * change:.0f}" for change in changes)
    return f"{simulation.false_alarms(200):.1%} ({one}, {every})"


if __name__ == "__main__":
    print("| Data | Noise |", *(f"{count:,} |" for count in COUNTS))
    print("|---" * (len(COUNTS) + 2) + "|")
    for kind, noise in product(KINDS, NOISES):
        cells = (f"{_cell(Simulation(kind, noise, count))} |" for count in COUNTS)
        print(f"| {kind} | {noise} |", *cells, flush=True)
