"""A log's cells, without the lines that are not runs, and the figures that they hold."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from labkit.errors import LabError
from labkit.experiment.importers.names import MILLISECONDS, metric_named, unit_named
from labkit.experiment.importers.records import check_size
from labkit.files.numbers import DIGITS, FIGURE, SPREADSHEET_ERROR, Numbers
from labkit.files.table import Table

MOST_COLUMNS = 500
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_CHUNK = 50_000
_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|mean|average|avg|median)\W*", re.IGNORECASE)
_WITH_UNIT = re.compile(rf"(?!\d+[dD])({DIGITS})\s*([^\d\s.,]\S{{0,11}})?")


def read_cells(table: Table, path: Path) -> pd.DataFrame:
    """The named columns that hold anything, as categories, so that each text is parsed once."""
    if not table.names:
        raise LabError("no header was found. A log starts with a line of names, such as bx,by,time")
    if table.width > MOST_COLUMNS:
        raise LabError(f"it has {table.width:,} columns, and at most {MOST_COLUMNS} are read")
    labels = list(map(_with_unit, map(_unguarded, table.names), table.units + [""] * table.width))
    runs, chunks, known = _runs(table, path), list[np.ndarray](), [dict[str, int]() for _ in labels]
    while chunk := list(islice(runs, _CHUNK)):
        check_size(_CHUNK * len(chunks) + len(chunk))
        chunks.append(np.array(list(map(_codes, np.array(chunk, object).T, known))))
    if not chunks:
        raise LabError("it has a header and no rows")
    texts = (pd.Index(list(each), object) for each in known)
    columns = zip(labels, map(pd.Categorical.from_codes, np.hstack(chunks), texts), strict=True)
    kept = [(label, cells) for label, cells in columns if label and any(cells.categories)]
    if twice := [label for label, n in Counter(a.casefold() for a, _ in kept).items() if n > 1]:
        raise LabError(f"two columns are called {twice[0]}. Rename one")
    return pd.DataFrame(dict(kept))


def parse_figures(cells: pd.Series, numbers: Numbers, unit: str) -> tuple[np.ndarray, str]:
    """Each category's value, or NaN, and their unit: the one given, or else the first one met."""
    texts = cells.cat.categories
    values = np.full(len(texts), np.nan)
    if numbers.mark == ".":
        values[:] = pd.to_numeric(texts, errors="coerce")
    for position, text in zip(
        np.flatnonzero(np.isnan(values)), texts[np.isnan(values)], strict=True
    ):
        digits, own = digits_and_unit(text)
        # 2d and 4x are words, and so is the pair 16,16 among decimal points.
        is_pair = numbers.mark == "." and re.fullmatch(r"\d+,\d\d?", digits)
        if digits and not is_pair and (own in ("", *MILLISECONDS, *"%JW", unit) or "/" in own):
            unit = unit or own
            if own not in ("", unit) and not {own, unit} <= {*MILLISECONDS}:
                raise LabError(f"{text} is in a column whose unit is {unit}. Give it one unit")
            values[position] = numbers.read(digits, str(cells.name))
            values[position] *= MILLISECONDS.get(own or unit, 1) / MILLISECONDS.get(unit, 1)
    return values, unit


def digits_and_unit(text: str) -> tuple[str, str]:
    found = _WITH_UNIT.fullmatch(unicodedata.normalize("NFKC", text))
    return (found[1], unit_named(found[2] or "")) if found else ("", "")


def _codes(cells: np.ndarray, known: dict[str, int]) -> np.ndarray:
    codes, texts = pd.factorize(cells)
    return np.array([known.setdefault(_unguarded(t.strip()), len(known)) for t in texts])[codes]


def _with_unit(label: str, unit: str) -> str:
    """A column's label, with the unit from the row below unless it has that already."""
    (name, metric), joined = metric_named(label), f"{label} ({unit})"
    if not unit or metric_named(joined)[0] == name:
        return joined if unit else label
    if unit_named(unit).casefold() != metric.unit.casefold():
        raise LabError(f"{label} has another unit, {unit}, in the row below it. Keep one")
    return label


def _unguarded(text: str) -> str:
    """Without the apostrophe that stops a spreadsheet from running text as a formula."""
    return text[1:] if text[:1] == "'" and text.lstrip("'").startswith(FORMULA_STARTS) else text


def _runs(table: Table, path: Path) -> Iterator[list[str]]:
    named = [at for at, name in enumerate(table.names) if name]
    for line, row in table.rows():
        if not row[named[0]][:1].isdigit():
            filled = [cell.strip() for cell in row if cell.strip()] or [""]
            if re.fullmatch(SPREADSHEET_ERROR, filled[0]):
                raise LabError(f"line {line} begins with {filled[0]}. Mend or delete that line")
            alone = len(filled) == 1 and not FIGURE.fullmatch(filled[0]) and table.width > 2
            if alone or (_SUMMARY.fullmatch(filled[0]) and len(filled) < len(named)):
                warnings.warn(f"{path}: line {line} is not a run, and is left out.", stacklevel=1)
                continue
        yield row
