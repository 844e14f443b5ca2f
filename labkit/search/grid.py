"""The valid configurations as small integers, which is all that a strategy sees of them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labkit.experiment.results import sort_key

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Axis:
    """A column, as codes into its sorted values."""

    name: str
    values: NDArray[Any]
    codes: NDArray[np.integer]

    @classmethod
    def of(cls, name: str, column: pd.Series | NDArray[Any]) -> "Axis":
        codes, found = pd.factorize(column, use_na_sentinel=False)
        values = np.asarray(found)
        if values.dtype == object and not any(isinstance(value, str) for value in values):
            values = values.astype(float)
        if values.dtype == object:
            order = np.array(sorted(range(len(values)), key=lambda i: sort_key(values[i])), np.intp)
        else:
            order = np.argsort(values)
        ranks = np.argsort(order).astype(np.min_scalar_type(len(values)))
        return cls(name, values[order], ranks[codes])

    @property
    def numeric(self) -> bool:
        return self.values.dtype.kind in "iuf"

    @property
    def counts_things(self) -> bool:
        """Whether its values are whole numbers from one up, as sizes are."""
        return self.numeric and bool(((self.values >= 1) & (self.values % 1 == 0)).all())

    @property
    def column(self) -> NDArray[Any]:
        return self.values[self.codes]

    def powers_of_two(self) -> NDArray[np.bool_]:
        """For each value."""
        return np.frexp(self.values.astype(float))[0] == 0.5


def families(names: Iterable[str]) -> list[list[str]]:
    """Names that differ only in a last x, y or z: the sides of one block, tile or grid."""
    found: dict[str, list[str]] = {}
    for name in names:
        if side := re.fullmatch(r"(.*)[xyz]", name, re.IGNORECASE):
            found.setdefault(side[1], []).append(name)
    return [sides for stem, sides in found.items() if stem and len(sides) > 1]


def products(axes: Iterable[Axis]) -> list[Axis]:
    """The size of each block, tile or grid."""
    sides = {axis.name: axis for axis in axes if axis.counts_things}
    return [
        Axis.of("*".join(names), np.prod([sides[n].column for n in names], axis=0, dtype=float))
        for names in families(sides)
    ]


class Grid:
    """`axes` are the parameters that vary."""

    def __init__(self, configurations: pd.DataFrame) -> None:
        self.configurations = configurations
        self.size = len(configurations)
        every = (Axis.of(name, configurations[name]) for name in configurations)
        self.axes = [axis for axis in every if len(axis.values) > 1]

    def differences(self, rows: Rows | slice, others: Rows) -> NDArray[np.int16]:
        """In how many parameters each of `rows` differs from each of `others`."""
        count = self.size if isinstance(rows, slice) else len(rows)
        total = np.zeros((count, len(others)), np.int16)
        for axis in self.axes:
            total += axis.codes[rows, None] != axis.codes[others]
        return total

    def locate(self, frame: pd.DataFrame) -> Rows:
        """Each of the frame's rows' place in the grid, or -1."""
        if frame.empty:
            return np.empty(0, np.intp)
        return self._index.get_indexer(pd.MultiIndex.from_frame(frame[list(self.configurations)]))

    @cached_property
    def _index(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_frame(self.configurations)
