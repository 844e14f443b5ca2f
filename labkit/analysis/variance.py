"""How much of a metric's variance a grouping of the rows explains, on rows that were held out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from labkit.search.grid import Axis

Floats = NDArray[np.float64]
Groups = NDArray[np.intp]

_BINS = (2, 4, 8, 16, 32, 128)
_JOINT_BINS = (2, 4, 8, 32)
_FOLDS, _PASSES = 10, 4


@dataclass(frozen=True)
class Fit:
    groups: Groups
    share: float  # of the variance, with each row predicted from the others in its group
    chance: float  # that noise would fit as well, allowing for the groupings that were tried


def groupings(axes: Sequence[Axis]) -> list[Groups]:
    """The rows grouped by their values, and in ever coarser ranges of those that are numbers."""
    found: dict[tuple[int, ...], Groups] = {}
    for bins in (*(_BINS if len(axes) == 1 else _JOINT_BINS), math.inf):
        sizes = tuple(int(min(len(a.values), bins if a.numeric else math.inf)) for a in axes)
        if sizes not in found:
            joint = np.zeros(len(axes[0].codes), np.intp)
            for axis, size in zip(axes, sizes, strict=True):
                joint = joint * size + axis.codes.astype(np.intp) * size // len(axis.values)
            found[sizes] = joint if math.prod(sizes) <= len(joint) else pd.factorize(joint)[0]
    return list(found.values())


class Target:
    """Values to be explained."""

    def __init__(self, values: Floats) -> None:
        self._values = values - values.mean()
        # Chance is judged on ranks, which a few wild values cannot sway.
        ranks = pd.Series(values).rank().to_numpy()
        self._ranks = ranks - ranks.mean()
        self._total, self._rank_total = np.square(self._values).sum(), np.square(self._ranks).sum()

    def fit(self, axes: Sequence[Axis]) -> Fit:
        options = groupings(axes)
        shares = [self._share(groups) for groups in options]
        best = int(np.argmax(shares))
        chance = min(self._chance(groups) for groups in options) if shares[best] > 0 else 1
        return Fit(options[best], shares[best], chance * len(options))

    def _share(self, groups: Groups) -> float:
        values = self._values
        others = np.bincount(groups)[groups] - 1
        # A row that is alone in its group is predicted by the overall mean.
        missed = values - (np.bincount(groups, values)[groups] - values) / np.maximum(others, 1)
        return float(1 - np.square(missed).sum() / self._total) if self._total else 0.0

    def _chance(self, groups: Groups) -> float:
        """The F test on ranks, which is Kruskal and Wallis's test."""
        counts, total = np.bincount(groups), self._rank_total
        used, rows = np.count_nonzero(counts), len(groups)
        if not (total and 1 < used < rows):
            return 1
        between = (np.bincount(groups, self._ranks) ** 2 / np.maximum(counts, 1)).sum()
        within = max(1 - between / total, 0)
        chance = special.betainc((rows - used) / 2, (used - 1) / 2, within)
        # With few rows, the F test promises more than the number of their orders allows.
        arrangements = special.gammaln(rows + 1) - special.gammaln(counts + 1).sum()
        return float(max(chance, 2 * np.exp(-arrangements)))


def residuals(
    values: Floats, terms: Sequence[Groups], fitted: NDArray[np.bool_] | None = None
) -> Floats:
    """What is left after a sum of one effect for each term, fitted to the rows in `fitted`."""
    weights = np.ones(len(values)) if fitted is None else fitted.astype(float)
    left = values - np.average(values, weights=weights)
    counts = [np.maximum(np.bincount(groups, weights), 1) for groups in terms]
    for _ in range(_PASSES if len(terms) > 1 else 1):
        for groups, count in zip(terms, counts, strict=True):
            left = left - (np.bincount(groups, left * weights) / count)[groups]
    return left


def held_out_share(values: Floats, terms: Sequence[Groups]) -> float:
    """The share of variance that the terms explain together, by ten-fold cross-validation."""
    folds = np.random.default_rng(0).permutation(len(values)) % _FOLDS
    missed = sum(
        float((residuals(values, terms, folds != fold)[folds == fold] ** 2).sum())
        for fold in range(min(_FOLDS, len(values)))
    )
    return float(1 - missed / (len(values) * values.var()))
