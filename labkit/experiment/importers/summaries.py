"""What a log holds beside single runs: rows of totals, and lists of repeated timings."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from labkit.experiment.importers.names import metric_named
from labkit.experiment.importers.records import time_spread
from labkit.files.numbers import FIGURE

_SUM = r"(grand |sub)?totals?\b.*|sum|all|overall|gesamt|summe|somme|σ|合计|合計|总计|итого"
# A row's name, what it would hold if it summed up the others, and how near it must come.
_STATISTICS: list[tuple[str, Callable[[np.ndarray], Any], float]] = [
    (f"{_SUM}|", np.sum, 0.005),
    ("mean|average|avg", np.mean, 0.005),
    ("median", np.median, 0.005),
    (r"std\W?(dev)?|stdev", partial(np.std, ddof=1), 0.02),
    ("min(imum)?|best|worst", np.min, 0),
    ("max(imum)?|best|worst", np.max, 0),
]
_TOTAL = "(grand |sub)?totals?"
_TIMINGS = re.compile(r"(\w*[_ ]|run)?(times|timings)", re.IGNORECASE)
_TIMING = re.compile(r"(?<![\w.])\d+\.?\d*(?:e[-+]?\d+)?")


def summary_rows(labels: Sequence[pd.Series], figures: Sequence[np.ndarray]) -> np.ndarray:
    """Which rows sum up the others, given the columns that name rows and those that measure.

    A kernel may be called `sum` or `mean`, so such a row is judged by its figures, unless its name
    stands in a column of numbers.
    """
    found = np.zeros(len(figures[0]), bool)
    for column in labels:
        words = [text for text in column.cat.categories if not FIGURE.fullmatch(text)]
        candidates = _named("|".join(name for name, _, _ in _STATISTICS), words)
        once = [text for text in candidates if (column == text).sum() == 1]
        if candidates == words and len(words) < len(column.cat.categories) - 1:
            found |= column.isin(_named(f"{_TOTAL}|sum|mean|average|avg|median", words))
        found |= column.isin(_named(_TOTAL, once))
        runs = ~column.isin(once).to_numpy()
        for (name, reduce, nearness), values in product(_STATISTICS if once else [], figures):
            if len(others := values[runs & np.isfinite(values)]) > 1 and np.ptp(others):
                near = np.isclose(values, reduce(others), rtol=nearness, atol=0)
                found |= column.isin(_named(name, once)) & near
    return np.asarray(found) & ~found.all()


def _named(pattern: str, texts: list[str]) -> list[str]:
    return [text for text in texts if re.fullmatch(rf"({pattern})[:.]?", text, re.IGNORECASE)]


def without_timing_lists(cells: pd.DataFrame) -> pd.DataFrame:
    """A column such as `times`, of lists, gives the spread, and the time if no other does."""
    present = {metric_named(label)[0] for label in cells}
    for label in cells:
        name, metric = metric_named(label)
        texts = cells[label].cat.categories if _TIMINGS.fullmatch(name) else []
        if not any(re.search(r"\[|\d(\s*[;|\s]|,\s|\.\d+,)\s*\d", text) for text in texts):
            continue
        lists = {text: list(map(float, _TIMING.findall(text))) for text in texts}
        if "time" not in present:
            medians = {text: np.median(each) if each else None for text, each in lists.items()}
            cells[f"time ({metric.unit})" if metric.unit else "time"] = _as(cells[label], medians)
        if "time_spread" not in present:
            spreads = {text: time_spread(each) for text, each in lists.items()}
            cells["time_spread (%)"] = _as(cells[label], spreads)
        cells = cells.drop(columns=label)
    return cells


def _as(column: pd.Series, figures: Mapping[str, float | None]) -> pd.Series:
    """In exponent form, which can be read whatever the file's decimal mark."""
    texts = {text: "" if figure is None else f"{figure:.15e}" for text, figure in figures.items()}
    return column.astype(object).map(texts).astype("category")
