"""Numbers as people and spreadsheets write them: 97.4%, 1,024, 0,5 and 12 ms."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labkit.errors import LabError
from labkit.experiment.importers.delimited import Column
from labkit.experiment.importers.names import MILLISECONDS, unit_named

_FIGURE = re.compile(
    r"([-+−]?[.,]?\d(?:[\d.,'’\s]*\d)?\.?(?:[eE][-+]?\d+)?)\s*([^\d\s.,]\S{0,11})?"
)
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,'’\s]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.'’\s]\d{3})+(,\d*)?"),
}
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_TEXTS_SEARCHED = 2_000


def decimal_mark(columns: Sequence[Column], separator: str) -> str:
    """One mark holds for the whole file, so any number that is not ambiguous settles it."""
    votes, doubtful = {".": 0, ",": 0}, ""
    for column in columns:
        for found in filter(None, map(_figure_in, column.texts[:_TEXTS_SEARCHED])):
            if _EITHER.fullmatch(found[1]):
                doubtful = f"{found[1]} in {column.label}" if "," in found[1] else doubtful
            elif marks := re.findall("[.,]", found[1]):
                votes[marks[-1]] += marks.count(marks[-1]) == 1
    if doubtful and not any(votes.values()) and separator != ",":
        raise LabError(
            f"{doubtful} could have a decimal comma or a thousands separator. "
            "Save the file with decimal points, and without separators in numbers"
        )
    return max(votes, key=lambda mark: votes[mark])


def parse_figures(
    texts: Sequence[str], mark: str, unit: str = ""
) -> tuple[NDArray[np.float64], str]:
    """Each text's value, or NaN, and their unit: the one given, or else the first one met."""
    values = np.full(len(texts), np.nan)
    if mark == ".":
        values[:] = pd.to_numeric(pd.Series(texts, dtype=object), errors="coerce")
    for position in np.flatnonzero(np.isnan(values)).tolist():
        if found := _figure_in(texts[position]):
            own = unit_named(found[2] or "")
            if own and own not in (*MILLISECONDS, "%", "J", "W", unit) and "/" not in own:
                continue  # 2d and 4x are words
            unit = unit or own
            values[position] = _number(found[1], mark) * _scale(own, unit, texts[position])
    return values, unit


def _figure_in(text: str) -> re.Match[str] | None:
    return _FIGURE.fullmatch(unicodedata.normalize("NFKC", text))


def _number(digits: str, mark: str) -> float:
    digits = digits.replace("−", "-")
    if _GROUPED[mark].fullmatch(digits):
        digits = re.sub(rf"[^\d{mark}-]", "", digits)
    try:
        return float(digits.replace(mark, "."))
    except ValueError:
        return np.nan


def _scale(own: str, unit: str, text: str) -> float:
    if own in ("", unit):
        return 1
    if own in MILLISECONDS and unit in MILLISECONDS:
        return MILLISECONDS[own] / MILLISECONDS[unit]
    raise LabError(f"{text} is in a column whose unit is {unit}. Give the column one unit")
