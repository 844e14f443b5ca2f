"""Measuring many configurations in turn."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from labkit.errors import LabError
from labkit.experiment.results import sort_key
from labkit.experiment.trial import Trial
from labkit.experiment.trial_store import TrialStore

_CHUNK = 10_000


class Sweep:
    """Iterate to measure. Whatever the store already has is passed over.

    The order is shuffled, so that a heatmap fills evenly and drift in the device is not mistaken
    for a pattern. `limit` takes a sample: the same one for the same seed, and so it resumes.
    """

    def __init__(
        self,
        store: TrialStore,
        configurations: pd.DataFrame,
        limit: int | None = None,
        seed: int = 0,
    ) -> None:
        check_limit(limit, seed)
        self._store, self._seed = store, seed
        slow = [name for name, about in store.results.header.space.items() if about.get("setup")]
        planned = in_sweep_order(configurations, slow, limit, seed)
        self.planned = len(planned)
        self._waiting = planned[~store.has(planned)]
        self.waiting = len(self._waiting) + len(store.stale)

    def __iter__(self) -> Iterator[Trial]:
        for trial in self._store.recheck():
            self.waiting -= 1
            yield trial
        configs = partial(each_config, self._waiting)
        for trial in self._store.measure_all(configs, "sweep", self._seed):
            self.waiting -= 1
            yield trial
        self.waiting = 0  # a slider may have measured some meanwhile


def in_sweep_order(
    configurations: pd.DataFrame, slow: list[str], limit: int | None, seed: int
) -> pd.DataFrame:
    """Shuffled, and then grouped by the parameters that are slow to change."""
    planned = configurations.iloc[
        np.random.default_rng(seed).permutation(len(configurations))[:limit]
    ]
    return planned.sort_values(slow, kind="stable", key=_ranks) if slow else planned


def each_config(configurations: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for start in range(0, len(configurations), _CHUNK):
        yield from configurations.iloc[start : start + _CHUNK].to_dict("records")


def check_limit(limit: int | None, seed: int) -> None:
    if limit is not None and limit < 1:
        raise LabError(f"the limit is a number of configurations, at least 1, not {limit}.")
    if seed < 0:
        raise LabError(f"a seed is a whole number from 0 up, not {seed}.")


def _ranks(column: pd.Series) -> pd.Series:
    return column.map({v: i for i, v in enumerate(sorted(column.unique(), key=sort_key))})
