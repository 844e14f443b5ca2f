"""The default strategy beside Kernel Tuner's, all replayed on the same measurements.

`python -m labkit.bench.tuner FILE...` prints the same contest for any files that labkit reads,
against all of Kernel Tuner's strategies.
"""

import contextlib
import io
import json
import random
import sys
import tempfile
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from labkit.bench.outcome import Outcome
from labkit.errors import require
from labkit.experiment import Config, Replay, Results, TrialStore
from labkit.experiment.importers import read_any
from labkit.experiment.recording import shipped
from labkit.search.objective import choose_objective
from labkit.search.plan import Plan
from labkit.search.run import Search
from labkit.search.standings import standings

SEEDS = range(25)
BUDGETS = (50, 100)
_WIDTH = 15  # builders, as on a host with 16 cores
# Those that lead on some space in docs/tuning.md. Running all takes minutes.
_STRONGEST = ("adaptive_tabu_greywolf", "ordered_greedy_mls", "pso")
_NOT_RIVALS = ("brute_force", "nsga2", "nsga3")  # exhaustive, or for several objectives


class _Builders(TrialStore):
    """A replay that is searched as if it had `width` builders. It counts the batches."""

    width, batches = 1, 0

    def ahead(self, configs: Iterable[Config]) -> None:
        self.batches += any(configs)


class Contest:
    """A score is the optimum's time over the best time found, so 1 is perfect."""

    def __init__(self, results: Results) -> None:
        self._objective = choose_objective(results.header, "time", None, results.metrics)
        frame, scores = standings(results, self._objective)
        failed = scores["value"].isna()
        frame = frame.assign(time=scores["value"], status=np.where(failed, "crashed", "ok"))
        self._results = Results(results.header, frame)
        self._names = [name for name in results.header.parameters if frame[name].nunique() > 1]
        keys = frame[self._names].itertuples(index=False, name=None)
        self._times = dict(zip(keys, scores["value"].tolist(), strict=True))
        self._optimum = np.nanmin(list(self._times.values()))

    def _score(self, times: Sequence[float]) -> float:
        return float(self._optimum / np.fmin.reduce(times, initial=np.inf))

    def ours(self, strategy: str, budgets: Sequence[int], width: int = 1) -> dict[int | str, float]:
        """Median scores. Our strategies do not look at the budget, so one run serves for all."""
        replay, runs = Replay(self._results), []
        for seed in SEEDS:
            store, plan = _Builders(replay), Plan(strategy, max(budgets), seed=seed)
            store.width = width
            search = Search(store, replay.configurations(), self._objective, plan)
            times = [trial.metrics.get("time", np.nan) for trial in search]
            costs = {"choosing_ms": search.outcome().choosing_ms, "batches": store.batches}
            runs.append({n: self._score(times[:n]) for n in budgets} | costs)
        return dict(pd.DataFrame(runs).median())

    def theirs(self, strategy: str, budget: int) -> float:
        """The median score of one of Kernel Tuner's strategies, in its own simulation mode."""
        with tempfile.TemporaryDirectory() as folder:
            cache = Path(folder, "cache.json")
            values = self._write_cache(cache)
            runs = [self._simulate(cache, values, strategy, budget, seed) for seed in SEEDS]
        return float(np.median([self._score(run[:budget]) for run in runs]))

    def _write_cache(self, path: Path) -> dict[str, list[object]]:
        names = self._names
        values = {name: sorted({key[i] for key in self._times}) for i, name in enumerate(names)}
        entries = {
            ",".join(map(str, key)): dict(zip(names, key, strict=True))
            | ({"time": time} if np.isfinite(time) else {"__error__": "RuntimeFailedConfig"})
            for key, time in self._times.items()
        }
        about = {"device_name": "", "kernel_name": "k", "problem_size": 1, "objective": "time"}
        tuned = {"tune_params_keys": names, "tune_params": values, "cache": entries}
        path.write_text(json.dumps(about | tuned, indent=0))
        return values

    def _simulate(
        self, cache: Path, values: dict[str, list[object]], strategy: str, budget: int, seed: int
    ) -> list[float]:
        """The times of the distinct valid configurations that it tried, in order."""
        kernel_tuner, names, times = require("kernel_tuner", "peers"), self._names, self._times
        recorded = require("constraint", "peers").FunctionConstraint(lambda *key: key in times)
        random.seed(seed)
        np.random.seed(seed)
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            tried, _ = kernel_tuner.tune_kernel(
                "k",
                "__global__ void k() {}",
                1,
                [],
                values,
                restrictions=[recorded],
                strategy=strategy,
                strategy_options={"max_fevals": budget},
                cache=cache,
                simulation_mode=True,
                quiet=True,
                seed=seed,
            )
        keys = dict.fromkeys(tuple(entry[name] for name in names) for entry in tried if entry)
        return [times[key] for key in keys if key in times]


def tuner(device: str | None) -> Outcome:
    results = read_any(shipped()["custom-stencil"])
    contest, budget = Contest(results), BUDGETS[0]
    theirs = {strategy: contest.theirs(strategy, budget) for strategy in _STRONGEST}
    ours, rival = contest.ours("guided", [budget]), max(theirs, key=lambda name: theirs[name])
    return Outcome(
        ours[budget],
        theirs[rival],
        "× the optimum",
        f"Kernel Tuner's {rival}",
        f"a replay of {results.header.device.name}",
        details={"choosing_ms": ours["choosing_ms"], **theirs},
    )


def table(results: Results) -> pd.DataFrame:
    contest = Contest(results)
    rows = {f"labkit {name}": contest.ours(name, BUDGETS) for name in ("guided", "random")}
    rows[f"labkit guided, {_WIDTH} builders"] = contest.ours("guided", BUDGETS, _WIDTH)
    for name in require("kernel_tuner.interface", "peers").strategy_map:
        if name not in _NOT_RIVALS:
            try:
                rows[name] = {budget: contest.theirs(name, budget) for budget in BUDGETS}
            except Exception as error:  # some need packages of their own, or reject the space
                print(f"{name} did not run: {error!r}", file=sys.stderr)
    return pd.DataFrame(rows).T.sort_values(BUDGETS[0], ascending=False)


BENCHMARKS = {"tuner": tuner}

if __name__ == "__main__":
    for file in sys.argv[1:]:
        print(file, table(read_any(Path(file))).round(3).to_string(na_rep=""), sep="\n", flush=True)
