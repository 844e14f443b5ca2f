"""What follows a search on a device: the leaders meet in a final, and the winner is vetted."""

import time
from collections.abc import Callable, Iterator

import pandas as pd

from labkit.experiment import Results, Trial, TrialStore
from labkit.experiment.space import config_at
from labkit.search.objective import Objective
from labkit.search.standings import FINALIST, ranking

_FINALISTS, _ROUNDS = 5, 5
_MARGIN = 0.1  # one that is further than this behind the best is not in the running
_VETTED_IN_FULL = 12  # configurations, which is what limits the time that one may take


class Final:
    """It settles one problem size after another, and all share `vetting_s`."""

    def __init__(
        self, store: TrialStore, objective: Objective, seed: int, vetting_s: float
    ) -> None:
        self._store, self._objective, self._seed = store, objective, seed
        self._each_s, self.left_s = vetting_s / _VETTED_IN_FULL, vetting_s

    def settle(self, trials: Callable[[], Results], fresh: bool, sizes: int) -> Iterator[Trial]:
        """Measure until the leader among `trials()` has been through a final, and is vetted.

        `fresh` says that some are new since any earlier final, and `sizes` how many sizes are
        still to be settled, this one too.
        """

        def ranked() -> tuple[pd.DataFrame, pd.DataFrame]:
            return ranking(trials(), self._objective, ())

        if fresh:
            yield from self._hold(*ranked())
            configs, scores = ranked()
            # The finalists were so lucky at first that one who was left out now looks far better.
            if len(scores) and not _in_the_running(scores["cost"]).iloc[0]:
                yield from self._hold(configs, scores)
        while True:
            configs, scores = ranked()
            if scores.empty:
                return
            leader = scores.iloc[0]
            # Vetting comes first, so that many leaders with one fault do not each get a final.
            if pd.isna(leader["vetted"]) and self.left_s > 0:
                seconds, start = min(self._each_s, self.left_s / sizes), time.monotonic()
                trial = self._store.vet(config_at(configs, leader.name), seconds, self._seed)
                self.left_s -= time.monotonic() - start
                yield trial
            elif leader["finals"] < _ROUNDS:
                yield from self._hold(configs, scores)
            else:
                return

    def _hold(self, configs: pd.DataFrame, scores: pd.DataFrame) -> Iterator[Trial]:
        """The leaders take turns, so that drift in the device falls on all of them alike."""
        costs = scores["cost"].sort_values(kind="stable")
        rows = dict.fromkeys([*scores.index[:1], *costs.index[_in_the_running(costs)]])
        running = [config_at(configs, row) for row in list(rows)[:_FINALISTS]]
        self._store.ahead(running.copy())
        for _ in range(_ROUNDS):
            for config in running.copy():
                trial = self._store.measure(config, FINALIST, self._seed)
                if trial.status != "ok":
                    running.remove(config)
                yield trial
            running = running[-1:] + running[:-1]


def _in_the_running(costs: pd.Series) -> pd.Series:
    return costs - costs.min() <= _MARGIN * abs(costs.min())
