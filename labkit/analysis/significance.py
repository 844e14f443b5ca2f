"""Which differences between two runs are more than noise.

Noise alone should flag something in at most one comparison in twenty. Where both sides state their
noise, that is a test on each pair, widened for their number. A single run states none, and may be
an outlier of any size. But noise moves a pair one way as readily as the other, whatever its shape,
so single runs are judged together, by how one-sided their changes are.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from labkit.search.groups import Floats
from labkit.search.objective import Objective

Flags = NDArray[np.bool_]

_FALSE_ALARMS = 0.05
_COUNTED = ("registers", "spill_bytes", "shared_bytes", "occupancy")  # metrics without noise
_IDENTICAL = 0.8  # where this share agree to the last digit, there is no noise either
_MOST_FREEDOM = 60  # that pairs lend each other, since their noise is not really the same
_STRAYED = 4  # times the usual spread shows an outlier among the runs
_LEAST_FOR_SCATTER = 8
_MAD_PER_SIGMA = 0.6745
_THIRD_PER_SIGMA = 0.8615  # the width of a normal distribution's middle third
_ONE_SIDED = 7  # the largest changes all go one way by chance in 1 comparison in 64
_SHIFT_BY_CHANCE = 0.01  # in each direction
_MOST_OUTLIERS = 0.25  # of single runs
_SHOW_OUTLIERS = 500  # among this many pairs, outliers of 1 run in 100 show in both directions


def changes_shown(
    before: pd.DataFrame, after: pd.DataFrame, objective: Objective, tolerance: float
) -> tuple[Floats, Flags]:
    """For each pair of scores: the difference that noise explains, and whether more is real."""
    # Against their mean, chance moves the pair as far one way as the other.
    mean = ((before["value"].abs() + after["value"].abs()) / 2).to_numpy()
    change = (after["value"] - before["value"]).to_numpy() / np.where(mean == 0, 1, mean)
    paired = np.isfinite(change)
    limit, real = np.zeros(len(change)), np.ones(len(change), bool)
    if objective.name in _COUNTED or not paired.any():
        return limit, real
    chance = _FALSE_ALARMS / 2 / paired.sum()
    # The spread of a spoilt trial does not show how far off it is.
    old, new = (
        paired & (s["error"].notna() & s["spoilt"].isna()).to_numpy() for s in (before, after)
    )
    if (stated := old & new).any():
        pairs = change[stated], before[stated], after[stated]
        limit[stated], real[stated] = _of_repeated_runs(*pairs, chance, tolerance)
    if (single := paired & ~stated).any() and (change[single] == 0).mean() < _IDENTICAL:
        lopsided = int((old != new).sum())
        limit[single], real[single] = _of_single_runs(change[single], lopsided, chance, tolerance)
    return limit * mean, real


def _of_repeated_runs(
    change: Floats, before: pd.DataFrame, after: pd.DataFrame, chance: float, tolerance: float
) -> tuple[Floats, bool]:
    sigma = np.hypot(*((side["error"] / side["value"]).fillna(0) for side in (before, after)))
    own = before["freedom"] + after["freedom"]
    freedom = np.maximum(own, min(own.sum() / 2, _MOST_FREEDOM))
    # A spread from a few repeats is often far too small by luck.
    limit = np.array(np.fmax(sigma, sigma.median()) * special.stdtrit(freedom, 1 - chance))
    for way in (1, -1):
        if _shift(way * change) > tolerance:  # together they show what none does alone
            np.minimum(limit, _scatter_limit(change, chance), out=limit, where=way * change > 0)
    flagged = np.count_nonzero(np.abs(change) > np.fmax(limit, tolerance))
    strays = _all_astray(before) + _all_astray(after)
    return limit, bool(flagged and special.pdtrc(flagged - 1, strays) < _FALSE_ALARMS)


def _all_astray(scores: pd.DataFrame) -> float:
    """How many are expected to have had only outliers for runs, and so to be wrong but sure."""
    sigma, runs = (scores["error"] / scores["value"]).abs(), scores["runs"]
    outliers = (sigma > _STRAYED * sigma.median()).sum() / runs.sum()
    return float((outliers**runs).sum())


def _of_single_runs(
    change: Floats, lopsided: int, chance: float, tolerance: float
) -> tuple[float, Flags]:
    """`lopsided` of the pairs set a single run against a median, and so stray only one way."""
    count, limit = len(change), _scatter_limit(change, chance)
    real = np.zeros(count, bool)
    for way in (1, -1):
        moved, opposite = way * change, (-way * change).max(initial=0)
        beyond = moved > opposite
        if _shift(moved) > tolerance:
            real |= moved > 0
        elif beyond.sum() >= max(_ONE_SIDED, _MOST_OUTLIERS * lopsided):
            real |= beyond
        elif count >= _SHOW_OUTLIERS and opposite <= limit and not lopsided:
            real |= moved > 2 * limit
    return limit, real


def _shift(moved: Floats) -> float:
    """How far they are shown to have moved together. Heavy tails only make Student's test shy."""
    if len(moved) < 2:
        return 0
    error = moved.std(ddof=1) / np.sqrt(len(moved))
    least = moved.mean() - error * special.stdtrit(len(moved) - 1, 1 - _SHIFT_BY_CHANCE)
    return float(min(least, np.median(moved)))


def _scatter_limit(changes: Floats, chance: float) -> float:
    """The noise that the changes themselves show, even where half of them are real."""
    if len(changes) < _LEAST_FOR_SCATTER:
        return 0
    ordered, third = np.sort(changes), len(changes) // 3 + 1
    typical = np.median(np.abs(ordered - np.median(ordered))) / _MAD_PER_SIGMA
    tightest = (ordered[third:] - ordered[:-third]).min() / _THIRD_PER_SIGMA
    both_ways = max(min(-ordered[0], ordered[-1]), 0)
    return float(min(min(typical, 2 * tightest) * special.ndtri(1 - chance), 2 * both_ways))
