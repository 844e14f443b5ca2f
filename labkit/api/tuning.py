"""labkit.tune and labkit.best."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from os import PathLike
from typing import Any

import pandas as pd

from labkit.api.experiments import experiment_of
from labkit.api.loading import Source, each_source, results_of
from labkit.api.progress import progress
from labkit.errors import LabError
from labkit.experiment import (
    Experiment,
    Replay,
    Results,
    Runner,
    Selection,
    Settings,
    TrialStore,
)
from labkit.experiment.cluster.connection import Cluster
from labkit.experiment.cluster.runner import runner_for
from labkit.experiment.sweep import each_config
from labkit.search.objective import Objective, choose_objective, metric_spelled
from labkit.search.plan import Plan
from labkit.search.run import Search
from labkit.search.sizes import Sizes
from labkit.search.tuned import Tuned, judge

_NEED_ENERGY = ("energy", "power", "gflops_per_watt")


def tune(
    experiment: Experiment | Source,
    parameters: Selection | None = None,
    *,
    budget: int | None = None,
    seconds: float | None = None,
    strategy: str = "guided",
    objective: str | None = None,
    direction: str | None = None,
    seed: int = 0,
    sizes: Sizes = None,
    vet: bool | float = True,
    warm_start: Source | Sequence[Source] = (),
    out: str | PathLike[str] | None = None,
    device: str | None = None,
    repeats: int | None = None,
    cold: bool = False,
    counters: bool | Sequence[str] = False,
    energy: bool = False,
    trace: bool = True,
    timeout: float | None = None,
    cluster: Cluster | None = None,
) -> Tuned:
    """Search for the best configuration, on a device or by replaying results or a file.

    `budget` is in distinct configurations, 100 by default, and `seconds` limits the time instead or
    as well. The strategies are guided, random, brute_force and opentuner. `objective` is any
    metric, by default time; `direction` (min or max) is for one whose name does not tell.
    `warm_start` takes earlier results, from another device or size too. With `out`, each trial is
    written to that file, and what it already holds counts as evaluated. The rest are as in `sweep`.

    `sizes` names the parameters that set the problem, by default the experiment's own or those with
    usual names. Each size gets a share of the budget, and has its own winner. On a device the
    winner is vetted under a sanitizer: `vet` is the seconds for that in all, 120 if it is True.
    """
    plan = Plan(strategy, budget, seconds, seed, vet)
    earlier = [results_of(each) for each in each_source(warm_start)]
    if (found := experiment_of(experiment)) is None:
        assert not isinstance(experiment, Experiment)
        if cluster is not None:
            raise LabError("a cluster is for an experiment. Results are replayed here, without it.")
        results = results_of(experiment, parameters, objective)
        goal = choose_objective(results.header, objective, direction, results.metrics)
        replay = Replay(results)
        return _search(replay, replay.configurations(), goal, plan, earlier, sizes, out)
    energy = energy or bool(metric_spelled(objective or "", _NEED_ENERGY))
    counters = counters or bool(metric_spelled(objective or "", ["achieved_occupancy"]))
    settings = Settings(repeats, cold, counters, energy, None if trace else False)
    with closing(runner_for(found, cluster, device, settings, timeout)) as runner:
        configurations = runner.configurations(parameters)
        if runner.builds_ahead and plan.evaluations(len(configurations)) == len(configurations):
            runner.ahead(each_config(configurations))  # while the worker starts
        goal = choose_objective(runner.header, objective, direction)
        tuned = _search(runner, configurations, goal, plan, earlier, sizes, out)
    if tuned.best is None:
        return tuned
    backend = tuned.best.get("backend", runner.device.backend)
    return replace(tuned, launch=found.launch_line(tuned.best, backend))


def best(
    results: Source,
    parameters: Selection | None = None,
    *,
    objective: str | None = None,
    direction: str | None = None,
    sizes: Sizes = None,
) -> dict[str, Any]:
    """Look up the best configuration in some results or a file, among the rows selected.

    Where they hold several problem sizes, it is the best at the largest. `sizes` is as in `tune`.
    """
    chosen = results_of(results, parameters, objective)
    goal = choose_objective(chosen.header, objective, direction, chosen.metrics)
    found = judge(chosen, goal, sizes=sizes)
    if found.best is None:
        raise LabError(str(found))
    return found.best


def _search(
    runner: Runner,
    configurations: pd.DataFrame,
    objective: Objective,
    plan: Plan,
    earlier: Sequence[Results],
    sizes: Sizes,
    out: str | PathLike[str] | None,
) -> Tuned:
    with TrialStore(runner, out) as store:
        search = Search(store, configurations, objective, plan, warm_start=earlier, sizes=sizes)
        with progress(runner.header.experiment, search.planned) as report:
            for _ in search:
                report(len(search.history))
        return search.outcome()
