"""Statistics of each configuration's trials. pandas takes twenty times as long over a few rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Groups:
    """Rows that agree in some columns, numbered as they first appear. NaN values are left out."""

    def __init__(self, frame: pd.DataFrame, names: Sequence[str]) -> None:
        self.of = frame.groupby(list(names), sort=False, dropna=False).ngroup().to_numpy(np.intp)
        self.firsts = np.unique(self.of, return_index=True)[1]
        self.size = len(self.firsts)

    def count(self, flags: NDArray[np.bool_]) -> NDArray[np.intp]:
        return np.bincount(self.of[flags], minlength=self.size)

    def least(self, values: Floats) -> Floats:
        least = np.full(self.size, np.nan)
        np.fmin.at(least, self.of, values)
        return least

    def median(self, values: Floats) -> Floats:
        if self.size == len(values):  # as in a sweep, where sorting would be most of the time
            return values
        ordered, counts = values[np.lexsort([values, self.of])], self.count(~np.isnan(values))
        starts = np.searchsorted(np.sort(self.of), np.arange(self.size))
        low, high = ordered[starts + np.maximum(counts - 1, 0) // 2], ordered[starts + counts // 2]
        return low / 2 + high / 2

    def variance(self, values: Floats) -> Floats:
        """NaN for fewer than two values."""
        known = ~np.isnan(values)
        of, values, counts = self.of[known], values[known], self.count(known)
        mean = np.bincount(of, values, self.size) / np.maximum(counts, 1)
        squares = np.bincount(of, (values - mean[of]) ** 2, self.size)
        return squares / np.where(counts > 1, counts - 1, np.nan)

    def last(self, column: pd.Series) -> NDArray[Any]:
        found, known = np.full(self.size, None), column.notna().to_numpy()
        found[self.of[known]] = column[known]
        return found
