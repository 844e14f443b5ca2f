"""What earlier results, from another device or size too, say about a new space."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labkit.errors import LabError
from labkit.experiment import Results
from labkit.search.grid import Axis, Grid, products
from labkit.search.objective import Objective, metric_spelled

_MOST_TRIALS = 5_000
_CHUNK = 200_000


def hints_from(earlier: Sequence[Results], grid: Grid, objective: Objective) -> NDArray[np.float64]:
    """For each configuration, the share of earlier ones that it is expected to beat."""
    return np.mean([_hints(results, grid, objective) for results in earlier], axis=0)


def _hints(results: Results, grid: Grid, objective: Objective) -> NDArray[np.float64]:
    # scikit-learn takes a second to import, and only a warm start needs it.
    from sklearn.ensemble import ExtraTreesRegressor

    header, frame = results.header, results.frame
    shared = [axis.name for axis in grid.axes if axis.name in header.parameters]
    metric = metric_spelled(objective.name, results.metrics)
    if metric is None or (grid.axes and not shared):
        lacks = f"has no {objective.name}" if metric is None else "shares no parameter with this"
        raise LabError(f"cannot warm-start from {header.experiment}: it {lacks}.")
    if not shared:
        return np.zeros(grid.size)
    # Sizes are not compared with each other: each is ranked alone, whatever its scale.
    held = [n for n in header.parameters if n in grid.configurations and n not in shared]
    gains = pd.Series(-objective.sign * Objective(metric, "", None).values(frame))
    rank = gains.groupby([frame[n] for n in held] or np.zeros(len(frame))).rank(pct=True).fillna(0)
    best = np.argsort(-rank.to_numpy(), kind="stable")
    kept = best[np.unique(np.geomspace(1, len(best), _MOST_TRIALS * 4).astype(int) - 1)]
    known = best if len(best) <= _MOST_TRIALS else kept
    features = _features(pd.concat([frame[shared].iloc[known], grid.configurations[shared]]))
    trees = ExtraTreesRegressor(24, random_state=0).fit(features[: len(known)], rank.iloc[known])
    starts = range(len(known), len(features), _CHUNK)
    return np.concatenate([trees.predict(features[start : start + _CHUNK]) for start in starts])


def _features(frame: pd.DataFrame) -> NDArray[np.float32]:
    axes = [Axis.of(name, frame[name]) for name in frame]
    powers = [axis.powers_of_two()[axis.codes] for axis in axes if axis.counts_things]
    columns = [*(axis.codes for axis in [*axes, *products(axes)]), *powers]
    return np.array(columns, np.float32).T
