"""Finding the table in a CSV file: its separator, its header and its cells."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labkit.errors import LabError
from labkit.experiment.importers.names import metric_named, unit_named
from labkit.experiment.importers.records import check_size

MOST_COLUMNS = 500
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_SEPARATORS = "\t;|, "
_HEAD_LINES = 200
_MOST_LINE_CHARACTERS = 2**20
_CHUNK = 50_000
_NUMERIC = re.compile(r"[-+−]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s*(%|[nuµμm]?s)?")
# A cell in a row of units, or in the rule under a Markdown table's header.
_UNIT = re.compile(r"[(\[]?([-:]*|%|[nuµμm]?s|sec|[JW]|[\w-]+/[sW])[)\]]?")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|mean|average|avg|median)\W*", re.IGNORECASE)


@dataclass(frozen=True)
class Column:
    """Each distinct text is held, and later parsed, once."""

    label: str
    texts: list[str]
    codes: NDArray[np.intp]


def read_columns(file: TextIO, path: Path) -> tuple[list[Column], str]:
    """The columns that hold anything, and the separator."""
    lines = _lines(file)
    head = list(islice(lines, _HEAD_LINES))
    separator, start = _layout(head)
    reader = _split(chain(head[start:], lines), separator)
    labels = [_unguarded(cell.strip()) for cell in next(reader)]
    if len(labels) > MOST_COLUMNS:
        raise LabError(f"it has {len(labels):,} columns, and at most {MOST_COLUMNS} are read")
    rows = _rows(reader, labels, separator, start + 2, path)
    first = list(islice(rows, 1))
    if first and all(_UNIT.fullmatch(cell.strip()) for cell in first[0]):
        units = [cell.strip(" -:[]()") for cell in first.pop()]
        labels = list(map(_with_unit, labels, units))
    rows = chain(first, rows)
    seen: list[dict[str, int]] = [{} for _ in labels]
    codes: list[list[NDArray[np.intp]]] = [[] for _ in labels]
    count = 0
    while chunk := list(islice(rows, _CHUNK)):
        check_size(count := count + len(chunk))
        for known, parts, cells in zip(seen, codes, np.array(chunk, object).T, strict=True):
            local, texts = pd.factorize(cells)
            numbers = [known.setdefault(_unguarded(text.strip()), len(known)) for text in texts]
            parts.append(np.array(numbers, np.intp)[local])
    if not count:
        raise LabError("it has a header and no rows")
    columns = zip(labels, seen, codes, strict=True)
    return [Column(a, list(b), np.concatenate(c)) for a, b, c in columns if any(b)], separator


def _with_unit(label: str, unit: str) -> str:
    """A column's label, with the unit from the row below unless it has that already."""
    (name, metric), joined = metric_named(label), f"{label} ({unit})"
    if not unit or metric_named(joined)[0] == name:
        return joined if unit else label
    if unit_named(unit).casefold() != metric.unit.casefold():
        raise LabError(f"{label} has another unit, {unit}, in the row below it. Keep one")
    return label


def _lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(_MOST_LINE_CHARACTERS):
        if len(line) == _MOST_LINE_CHARACTERS or "\0" in line:
            raise LabError("it is not a table of UTF-8 text. Save it as CSV UTF-8")
        yield line


def _split(lines: Iterator[str] | Sequence[str], separator: str) -> Iterator[list[str]]:
    stripped = (line.strip() for line in lines) if separator == " " else lines
    return csv.reader(stripped, delimiter=separator, skipinitialspace=True)


def _unguarded(text: str) -> str:
    """Without the apostrophe that stops a spreadsheet from running text as a formula."""
    return text[1:] if text[:1] == "'" and text.lstrip("'").startswith(FORMULA_STARTS) else text


def _layout(head: list[str]) -> tuple[str, int]:
    """The separator under which most lines fit a header, and that header's line."""
    found: list[tuple[int, str, int]] = []
    for separator in _SEPARATORS:
        rows = [[cell.strip() for cell in next(_split([line], separator), [])] for line in head]
        start = _header_line(rows)
        if start is not None and (separator != " " or not found):
            widths = Counter(len(row) for row in rows[start:] if any(row))
            found.append((widths[len(rows[start])], separator, start))
    if not found:
        raise LabError(
            "no header was found. A log has a line of names, such as bx,by,time, "
            "and then a line for each run"
        )
    return max(found, key=lambda each: each[0])[1:]


def _header_line(rows: list[list[str]]) -> int | None:
    """Titles and notes come first, so it is the first line of names that is as wide as the data."""
    figures = [any(map(_NUMERIC.fullmatch, row)) and not row[0].startswith("#") for row in rows]
    filled = [sum(map(bool, row)) for row in rows]
    data = Counter(n for n, numeric in zip(filled, figures, strict=True) if numeric and n > 1)
    width = data.most_common(1)[0][0] if data else max(filled, default=0)
    for line, row in enumerate(rows):
        # pandas writes an index column that has no name.
        if max(width - (not row[0] if row else 0), 2) <= filled[line]:
            if figures[line]:
                return None
            below = next((i for i in range(line + 1, len(rows)) if filled[i]), None)
            if not row[0].startswith("#") or below is None or figures[below]:
                return line
    return None


def _rows(
    reader: Iterator[list[str]], labels: list[str], separator: str, first: int, path: Path
) -> Iterator[list[str]]:
    width, header = len(labels), [label.casefold() for label in labels]
    labels[0] = labels[0].lstrip("# ")
    lead = next(i for i, label in enumerate(labels) if label)
    for line, row in enumerate(reader, first):
        if len(row) == width and row[lead][:1].isdigit() and row[-1]:
            yield row
            continue
        filled = [cell.strip() for cell in row if cell.strip()]
        if filled and _SPREADSHEET_ERROR.fullmatch(filled[0]):
            raise LabError(f"line {line} begins with {filled[0]}. Mend or delete that line")
        if not filled or filled[0].startswith("#") or [c.strip().casefold() for c in row] == header:
            continue  # logs that were joined end to end repeat their header
        alone = len(filled) == 1 and not _NUMERIC.fullmatch(filled[0]) and width > 2
        alone &= not (line == first and _UNIT.fullmatch(filled[0]))
        if alone or (_SUMMARY.fullmatch(filled[0]) and len(filled) < sum(map(bool, labels))):
            warnings.warn(f"{path}: line {line} is not a run, and is left out.", stacklevel=1)
        elif not any(cell.strip() for cell in row[width:]):
            yield (row + [""] * width)[:width]
        elif not _NUMERIC.fullmatch(row[width - 1].strip()):
            yield [*row[: width - 1], separator.join(row[width - 1 :])]  # an unquoted message
        else:
            hint = ". Quote numbers that hold a comma" if separator == "," else ""
            raise LabError(f"line {line} has {len(row)} cells, and the header has {width}{hint}")
