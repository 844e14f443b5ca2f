"""One tuning run: a strategy spends a budget, and then the leaders meet in a final."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pandas as pd

from labkit.errors import LabError, unknown
from labkit.experiment import Results, Trial, TrialStore
from labkit.experiment.importers.names import squeezed
from labkit.experiment.space import config_at
from labkit.search.brute_force import brute_force
from labkit.search.grid import Grid
from labkit.search.guided import guided
from labkit.search.history import History, Proposals, Strategy
from labkit.search.objective import Objective
from labkit.search.open_tuner import open_tuner
from labkit.search.random_sample import random_sample
from labkit.search.standings import FINALIST, standings
from labkit.search.tuned import Tuned, judge
from labkit.search.warm_start import hints_from

STRATEGIES: dict[str, Strategy] = {
    "guided": guided,
    "random": random_sample,
    "brute_force": brute_force,
    "opentuner": open_tuner,
}
DEFAULT_BUDGET = 100
_ALIASES = {
    "default": "guided",
    "model": "guided",
    "brute": "brute_force",
    "randomsample": "random",
}
_WARM_TRIALS = 3
_FINALISTS, _ROUNDS = 5, 5
_FINAL_MARGIN = 0.1  # one that is further than this behind the best is not in the running


@dataclass(frozen=True)
class Plan:
    """With both a budget and seconds, whichever is spent first ends the search."""

    strategy: str = "guided"
    budget: int | None = None
    seconds: float | None = None
    seed: int = 0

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

    def evaluations(self, configurations: int) -> int:
        unbounded = self.seconds is not None or self.strategy == "brute_force"
        return min(self.budget or (configurations if unbounded else DEFAULT_BUDGET), configurations)


def _whole(value: object, least: int) -> bool:
    return isinstance(value, int | np.integer) and int(value) >= least


class Search:
    """Iterate to measure, and stop whenever you like; `outcome` is for what has been measured.

    With `resume`, what the store holds of these configurations counts as already evaluated.
    """

    def __init__(
        self,
        store: TrialStore,
        configurations: pd.DataFrame,
        objective: Objective,
        plan: Plan,
        *,
        warm_start: Sequence[Results] = (),
        resume: bool = True,
    ) -> None:
        self._store, self._objective, self._plan = store, objective, plan
        self._sign, grid = objective.sign, Grid(configurations)
        self._first = 0 if resume else len(store.results)
        self.history = History(
            grid, hints_from(warm_start, grid, objective) if warm_start else None
        )
        self.planned = plan.evaluations(grid.size)
        self._choosing_s: list[float] = []
        if len(earlier := self._trials()):
            firsts, scores = standings(earlier, objective)
            for row, value in zip(grid.locate(firsts).tolist(), scores["value"], strict=True):
                self.history.record(row, self._sign * value)

    def __iter__(self) -> Iterator[Trial]:
        history, plan = self.history, self._plan
        deadline = time.monotonic() + (plan.seconds or math.inf)
        with closing(self._proposals()) as proposals:
            while len(history) < self.planned and (not history or time.monotonic() < deadline):
                start = time.perf_counter()
                row = next(proposals)
                self._choosing_s.append(time.perf_counter() - start)
                trial = self._measure(row, plan.strategy)
                history.record(row, self._cost(trial))
                yield trial
        if self._store.runner.header.origin == "measured":
            yield from self._final()

    def outcome(self) -> Tuned:
        choosing_ms = 1e3 * float(np.mean(self._choosing_s or [0]))
        return judge(
            self._trials(), self._objective, self._plan.strategy, self._plan.seed, choosing_ms
        )

    def _trials(self) -> Results:
        """Those of the store's trials that belong to this search."""
        results = self._store.results
        frame = results.frame.iloc[self._first :]
        ours = Results(results.header, frame[self.history.grid.locate(frame) >= 0])
        ours.timelines = results.timelines
        return ours

    def _proposals(self) -> Proposals:
        history = self.history
        if history.hints is not None:
            favourites = np.argsort(-history.hints, kind="stable")[:_WARM_TRIALS].tolist()
            yield from (row for row in favourites if not history.tried[row])
        yield from STRATEGIES[self._plan.strategy](history, int(self._plan.seed))

    def _measure(self, row: int, strategy: str) -> Trial:
        config = config_at(self.history.grid.configurations, row)
        return self._store.measure(config, strategy, int(self._plan.seed))

    def _cost(self, trial: Trial) -> float:
        if trial.status != "ok":
            return math.nan
        name, live = self._objective.name, trial.origin == "measured"
        if name not in trial.metrics and live and not np.isfinite(self.history.costs).any():
            raise LabError(
                f"this experiment gives no {name} here. It gives: {', '.join(trial.metrics)}."
            )
        return self._sign * trial.metrics.get(name, math.nan)

    def _final(self) -> Iterator[Trial]:
        """The leaders take turns, so that drift in the device falls on all of them alike."""
        trials, grid = self._trials(), self.history.grid
        firsts, scores = standings(trials, self._objective)
        rows, costs = grid.locate(firsts), (self._sign * scores["value"]).dropna().sort_values()
        again = grid.locate(trials.frame[trials.frame["strategy"] == FINALIST])
        close = costs[costs - costs.min() <= _FINAL_MARGIN * abs(costs.min())][:_FINALISTS]
        running = rows[close.index].tolist()
        if len(again) and not self._choosing_s and np.bincount(again).max() >= _ROUNDS:
            return  # a resumed run that had already finished
        for turn in range(_ROUNDS):
            for row in np.roll(running, turn).tolist():
                trial = self._measure(row, FINALIST)
                if trial.status != "ok":
                    running.remove(row)
                yield trial
