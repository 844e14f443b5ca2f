"""One figure for each configuration, with its noise, and who is level with the best."""

import numpy as np
import pandas as pd
from scipy import special

from labkit.experiment import Results
from labkit.experiment.importers.names import squeezed
from labkit.search.objective import Objective

FINALIST = "finalist"  # the strategy of a trial that measures a leader again
_IQR_PER_SIGMA = 1.349
_CONFIDENCE = 0.975
_MOST_BORROWED = 10  # degrees of freedom
_FROM_TIME = {"time", "gflops", "bandwidth", "rate"}

Standings = tuple[pd.DataFrame, pd.DataFrame]


def standings(results: Results, objective: Objective) -> Standings:
    """Two tables with a row for each configuration: its first trial, and its score.

    The score has `value`, the median over its trials, which is NaN if any of them failed; `noise`,
    the half-width of that value's 95% interval, or NaN if unknown; and `passed_over`, for one that
    had been measured by the time of the last final and was never in one.
    """
    frame = results.frame
    group = frame.groupby(list(results.header.parameters), sort=False, dropna=False).ngroup()
    trials = pd.DataFrame(
        {
            "value": objective.values(frame),
            "failed": frame["status"] != "ok",
            "final": frame["strategy"] == FINALIST,
            "spread": frame["time_spread"].astype(float) if "time_spread" in frame else np.nan,
        }
    )
    # The trial that made a finalist one is likely to have been lucky, so only its later ones count.
    superseded = trials["final"].groupby(group).transform("any") & ~trials["final"]
    trials.loc[superseded, "value"] = np.nan
    grouped = trials.groupby(group)
    value, count = grouped["value"].median().mask(grouped["failed"].any()), grouped["value"].count()
    noise = _noise(value, grouped["value"].std(), count)
    if squeezed(objective.name) in _FROM_TIME:
        # Repeats within a trial share its conditions, so their number does not narrow the noise.
        sigma = value.abs() * grouped["spread"].median() / 100 / _IQR_PER_SIGMA
        noise = noise.fillna(sigma * special.ndtri(_CONFIDENCE))
    firsts = frame[~group.duplicated()]
    last_final = np.flatnonzero(trials["final"]).max(initial=-1)
    passed_over = ~grouped["final"].any() & (firsts.index < last_final)
    scores = pd.DataFrame({"value": value, "noise": noise, "passed_over": passed_over})
    return firsts.reset_index(drop=True), scores.reset_index(drop=True)


def _noise(value: pd.Series, deviation: pd.Series, count: pd.Series) -> pd.Series:
    """Two or three repeats say little about noise, so each borrows from the others' repeats."""
    own = (count - 1).where(count > 1)
    relative = (deviation / value) ** 2
    # The median of sample variances is below the true one by Wilson and Hilferty's factor.
    usual = (relative / (1 - 2 / (9 * own)) ** 3)[np.isfinite(relative)].median()
    borrowed = np.minimum(own.sum() - own, _MOST_BORROWED) * np.isfinite(usual)
    variance = (own * deviation**2 + borrowed * np.nan_to_num(usual) * value**2) / (own + borrowed)
    repeated = own.notna()
    spread = special.stdtrit((own + borrowed)[repeated], _CONFIDENCE)
    return np.sqrt(variance / count) * spread.reindex(value.index)


def leaders(scores: pd.DataFrame, objective: Objective) -> list[int]:
    """The winner's row, and then those within noise of it. Empty if nothing succeeded."""
    ranked = scores.assign(cost=objective.sign * scores["value"]).dropna(subset="cost")
    if not ranked["passed_over"].all():
        ranked = ranked[~ranked["passed_over"]]
    if ranked.empty:
        return []
    ranked = ranked.sort_values("cost", kind="stable").fillna({"noise": 0})
    best = ranked.iloc[0]
    level = ranked["cost"] - best["cost"] <= np.hypot(ranked["noise"], best["noise"])
    return ranked.index[level].tolist()


def settled(results: Results, objective: Objective) -> Results:
    """One trial for each configuration, holding its median, or else its failure."""
    firsts, scores = standings(results, objective)
    if len(firsts) == len(results):
        return results
    parameters, frame = list(results.header.parameters), results.frame
    failures = frame[frame["status"] != "ok"].drop_duplicates(parameters)
    fine = firsts.assign(**{objective.name: scores["value"]})[firsts["status"] == "ok"]
    return Results(results.header, pd.concat([failures, fine]).drop_duplicates(parameters))
