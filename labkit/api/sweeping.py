"""labkit.sweep."""

from collections.abc import Callable
from contextlib import closing
from os import PathLike

import pandas as pd

from labkit.api.progress import progress
from labkit.experiment import (
    Experiment,
    LiveRunner,
    Results,
    Selection,
    Settings,
    Trial,
    TrialStore,
)
from labkit.experiment.registry import find_experiment
from labkit.experiment.sweep import Sweep, check_limit


def sweep(
    experiment: str | Experiment,
    parameters: Selection | None = None,
    *,
    device: str | None = None,
    out: str | PathLike[str] | None = None,
    limit: int | None = None,
    seed: int = 0,
    repeats: int | None = None,
    cold: bool = False,
    counters: bool = False,
    energy: bool = False,
    timeout: float | None = None,
) -> Results:
    """Check and measure every valid configuration, and return the results.

    `parameters` maps a name to a value or a list of values; the rest take their defaults. With
    `out`, each trial is written to that file, and what it already holds is not measured again.
    `limit` measures a random sample, chosen by `seed`. `cold` empties the cache before each run.
    `counters` reads sm_efficiency from hardware counters rather than from the trace. `energy` adds
    joules and watts. `timeout` is the seconds that one trial may take.
    """
    check_limit(limit, seed)
    settings = Settings(repeats, cold, counters, energy)
    with closing(LiveRunner(find_experiment(experiment), device, settings, timeout)) as runner:
        configurations = runner.configurations(parameters)
        with TrialStore(runner, out) as store:
            run_sweep(store, configurations, limit, seed)
            return store.results


def run_sweep(
    store: TrialStore,
    configurations: pd.DataFrame,
    limit: int | None,
    seed: int,
    on_trial: Callable[[Trial], None] = lambda _: None,
) -> None:
    trials = Sweep(store, configurations, limit, seed)
    with progress(store.results.header.experiment, trials.waiting) as report:
        for done, trial in enumerate(trials, 1):
            on_trial(trial)
            report(done)
