"""One figure for each configuration, with its noise, and the order in which they finish."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from labkit.experiment import Results
from labkit.experiment.trial_store import VETTING
from labkit.search.grid import Grid
from labkit.search.groups import Floats, Groups
from labkit.search.objective import Objective
from labkit.search.sizes import size_ranks

FINALIST = "finalist"  # the strategy of a trial that measures a leader again
_CONFIDENCE = 0.975
_MOST_BORROWED = 10  # degrees of freedom
_USUAL_REPEATS = 7  # behind a spread whose file does not count them
_MEDIANS_ERROR = 1.25  # over a mean's

Standings = tuple[pd.DataFrame, pd.DataFrame]


def standings(results: Results, objective: Objective) -> Standings:
    """Two tables with a row for each configuration: its first trial, and its score.

    value        the median of the trials that count, or NaN if any trial failed
    qualifying   the same, as it was before any final
    error        the value's standard error, or NaN where nothing shows it
    freedom      the degrees of freedom behind that
    runs         the timings that it was worked out from
    noise        the half-width of the value's 95% interval
    finals       how often it has been measured in a final
    spoilt       why its value is in doubt, if it has no clean trial
    vetted       what vetting covered, if it passed

    The order of the trials does not matter, so a replay in any order gives the same scores.
    """
    frame, groups = results.frame, Groups(results.frame, results.header.parameters)
    values, spoilt = objective.values(frame), remarks(results, "spoilt")
    failed = groups.count((frame["status"] != "ok").to_numpy()) > 0
    final, vetting = ((frame["strategy"] == role).to_numpy(bool) for role in (FINALIST, VETTING))

    def counting(doubt: NDArray[np.integer]) -> NDArray[np.bool_]:
        """Whether each trial is of the most trusted kind that its configuration has."""
        ranks = np.where(np.isnan(values), np.nan, doubt + 3 * spoilt.notna().to_numpy())
        trusted: NDArray[np.bool_] = ranks == groups.least(ranks)[groups.of]
        return trusted & ~failed[groups.of]

    def median(column: Floats, kept: NDArray[np.bool_]) -> Floats:
        return groups.median(np.where(kept, column, np.nan))

    # The trial that made a finalist one is likely to have been lucky, so its later ones count.
    counts = counting(1 * ~final + vetting)
    value, count = median(values, counts), groups.count(counts)
    between = _from_trials(value, groups.variance(np.where(counts, values, np.nan)), count)
    timing = frame.reindex(columns=["time_spread", "repeats"])
    spreads = (pd.to_numeric(timing[name], errors="coerce").to_numpy(float) for name in timing)
    within = _from_spread(value, *(median(s, counts & objective.follows_time) for s in spreads))
    scores = {
        "value": value,
        "qualifying": median(values, counting(2 * final + vetting)),
        **{name: np.where(count > 1, between[name], within[name]) for name in between},
        "finals": groups.count(final),
        "spoilt": groups.last(spoilt.where(counts)),
        "vetted": groups.last(remarks(results, "vetted")),
    }
    return frame.iloc[groups.firsts].reset_index(drop=True), pd.DataFrame(scores)


def without_failures(results: Results) -> Results:
    """The trials of the configurations that never failed."""
    frame, failures = results.frame, (results.frame["status"] != "ok").to_numpy()
    if not failures.any():
        return results
    groups = Groups(frame, results.header.parameters)
    return Results(results.header, frame[groups.count(failures)[groups.of] == 0])


def remarks(results: Results, name: str) -> pd.Series:
    """A column of the trials' method, with NaN where nothing is said."""
    frame = results.frame
    if name not in frame or name in (*results.header.parameters, *results.header.metrics):
        return pd.Series(np.nan, frame.index)
    return frame[name].mask(frame[name] == "")


def _from_trials(value: Floats, variance: Floats, count: NDArray[np.intp]) -> dict[str, NDArray]:
    """Two or three trials say little about noise, so each borrows from the others' trials."""
    own = np.where(count > 1, count - 1, np.nan)
    # The median of sample variances is below the true one by Wilson and Hilferty's factor.
    relative = variance / np.where(value == 0, np.nan, value**2) / (1 - 2 / (9 * own)) ** 3
    known = relative[np.isfinite(relative)]
    usual = np.median(known) * value**2 if len(known) else variance
    borrowed = np.minimum(np.nansum(own) - own, _MOST_BORROWED)
    # One whose trials strayed is not calmed by the others.
    variance = np.maximum(variance, (own * variance + borrowed * usual) / (own + borrowed))
    error = np.sqrt(variance / (own + 1)) * np.where(count > 2, _MEDIANS_ERROR, 1)
    noise = error * special.stdtrit(own + borrowed, _CONFIDENCE)
    return {"error": error, "freedom": own + borrowed, "runs": count, "noise": noise}


def _from_spread(value: Floats, spread: Floats, repeats: Floats) -> dict[str, NDArray]:
    """Repeats within a trial share its conditions, so their number does not narrow the noise."""
    runs = np.nan_to_num(repeats, nan=_USUAL_REPEATS)
    # The interquartile range of a normal distribution, and how far a few samples fall short of it.
    sigmas = np.where(runs > 1, 1.349 * (runs - 1) / (runs + 0.4), np.nan)
    error = np.abs(value) * spread / 100 / sigmas
    noise = error * special.ndtri(_CONFIDENCE)
    # Quartiles tell about half as much as a standard deviation does.
    return {"error": error, "freedom": runs / 2, "runs": runs, "noise": noise}


def ranking(results: Results, objective: Objective, sizes: Sequence[str]) -> Standings:
    """The configurations, and the scores of those that succeeded, with their `size` and `cost`.

    The scores run from the smallest size to the largest, each size's winner first.

    One that qualified behind a finalist, and so was in no final, comes after the finalists: its
    one figure may look better than their medians, but so did theirs.
    """
    firsts, scores = standings(results, objective)
    configs = firsts[list(results.header.parameters)]
    ranked = scores.assign(size=size_ranks(firsts, sizes), cost=objective.sign * scores["value"])
    finalist, qualifying = ranked["finals"] > 0, objective.sign * ranked["qualifying"]
    to_beat = qualifying.where(finalist).groupby(ranked["size"]).transform("min")
    passed_over = ~finalist & (qualifying >= to_beat)
    # Equal figures are ordered by their parameters, and not by which was measured first.
    codes = [axis.codes for axis in reversed(Grid(configs).axes)]
    order = np.lexsort([*codes, ranked["cost"], passed_over, ranked["size"]])
    return configs, ranked.iloc[order].dropna(subset="cost")
