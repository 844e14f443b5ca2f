"""A table of partial configurations, grown one column at a time.

A column is small integer codes into a list of values. Rules are ordinary Python functions, called
once for each distinct combination of their arguments rather than once a row.
"""

import inspect
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labkit.errors import LabError

MOST_ROWS = 20_000_000

Codes = NDArray[np.integer]

# Reading a signature is slow, and every trial asks for those of every rule.
_ARGUMENTS: WeakKeyDictionary[Callable[..., Any], tuple[str, ...]] = WeakKeyDictionary()


def argument_names(function: Callable[..., Any]) -> list[str]:
    plain = inspect.isfunction(function)
    if plain and function in _ARGUMENTS:
        return list(_ARGUMENTS[function])
    parameters = inspect.signature(function).parameters.values()
    names = [p.name for p in parameters if p.default is p.empty]
    if plain:
        _ARGUMENTS[function] = tuple(names)
    return names


def check_rows(rows: int, name: str) -> None:
    if rows > MOST_ROWS:
        raise LabError(
            f"the space reaches {rows:,} candidates at {name}, and the limit is "
            f"{MOST_ROWS:,}. Hold some parameters at one value, or give them fewer."
        )


def _encode(values: Iterable[Any]) -> tuple[Codes, NDArray[np.object_]]:
    seen: dict[Any, int] = {}
    codes = [seen.setdefault(value, len(seen)) for value in values]
    return np.array(codes, np.min_scalar_type(len(seen))), np.fromiter(seen, object, len(seen))


class Table:
    def __init__(self) -> None:
        self.rows = 1
        self._codes: dict[str, Codes] = {}
        self._values: dict[str, NDArray[np.object_]] = {}

    def __contains__(self, name: object) -> bool:
        return name in self._codes

    def extend(self, name: str, choices: Callable[..., Iterable[Any]]) -> None:
        """Repeat each row for each of its choices."""
        group, answers = self._evaluate(choices)
        options = [each if isinstance(each, Sequence) else list(each) for each in answers]
        sizes = np.array([len(each) for each in options], np.int64)
        counts = sizes[group]
        check_rows(total := int(counts.sum()), name)
        codes, self._values[name] = _encode(chain.from_iterable(options))
        offsets = (np.cumsum(sizes) - sizes)[group] - (np.cumsum(counts) - counts)
        self._codes = {key: np.repeat(column, counts) for key, column in self._codes.items()}
        self._codes[name] = codes[np.repeat(offsets, counts) + np.arange(total)]
        self.rows = total

    def derive(self, name: str, function: Callable[..., Any]) -> None:
        group, answers = self._evaluate(function)
        codes, self._values[name] = _encode(answers)
        self._codes[name] = codes[group]

    def passing(self, rule: Callable[..., Any]) -> NDArray[np.bool_]:
        group, answers = self._evaluate(rule)
        return np.fromiter(map(bool, answers), bool, len(answers))[group]

    def keep(self, rows: NDArray[np.bool_]) -> None:
        self._codes = {key: column[rows] for key, column in self._codes.items()}
        self.rows = int(rows.sum())

    def row(self, index: int) -> dict[str, Any]:
        return {name: self._values[name][codes[index]] for name, codes in self._codes.items()}

    def frame(self, names: Sequence[str]) -> pd.DataFrame:
        def column(name: str) -> Any:
            values = self._values[name]
            # Mixed whole and fractional numbers must each keep their type.
            mixed = len(set(map(type, values))) > 1
            return pd.Series(values.tolist(), dtype=object if mixed else None).array.take(
                self._codes[name].astype(np.intp)
            )

        return pd.DataFrame({name: column(name) for name in names}, copy=False)

    def _evaluate(self, function: Callable[..., Any]) -> tuple[Codes, list[Any]]:
        """Each row's group, and the function's answer for each group."""
        names = argument_names(function)
        group, bound = np.zeros(self.rows, np.int64), 1
        if not names:
            return group, [function()]
        for name in names:
            width = len(self._values[name])
            if bound * width >= 2**63:
                group, bound = pd.factorize(group)[0], self.rows
            group, bound = group * width + self._codes[name].astype(np.int64), bound * width
        group, distinct = pd.factorize(group)
        example = np.empty(len(distinct), np.intp)
        example[group] = np.arange(self.rows)
        columns = [self._values[name][self._codes[name][example]].tolist() for name in names]
        return group, list(map(function, *columns))
