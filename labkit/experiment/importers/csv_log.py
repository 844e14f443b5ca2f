"""A log that someone kept themselves: which columns are parameters, and which runs failed."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labkit.errors import LabError
from labkit.experiment.importers.cells import digits_and_unit, parse_figures, read_cells
from labkit.experiment.importers.names import failure_status, metric_named, squeezed, stated_status
from labkit.experiment.importers.records import FAILED_FROM, published
from labkit.experiment.importers.summaries import summary_rows, without_timing_lists
from labkit.experiment.metrics import Metric
from labkit.experiment.results import Results
from labkit.experiment.trial import STATUSES
from labkit.files.numbers import ABSENT, Numbers
from labkit.files.table import Table

_LAUNCH = re.compile(r"[gb][xyz]|block_size_[xyz]|threads_per_block|blocks", re.IGNORECASE)
_NOTES = re.compile(r"message|notes?|comments?|remarks?|reason")
_LABELS = re.compile(
    r"unnamed\d+|id|index|row|run(id|no)?|trial|rep(eat|etition)?|date(time)?|timestamp|#"
)
_MOST_SETTINGS = 64  # a fractional column with more values than this was measured, not set
_TEXTS_SEARCHED = 2_000


@dataclass(frozen=True, eq=False)
class _Column:
    label: str
    cells: pd.Series
    name: str  # as a metric
    metric: Metric
    values: np.ndarray  # for each distinct text

    @property
    def by_row(self) -> np.ndarray:
        return self.values[self.cells.cat.codes]

    @property
    def figures(self) -> np.ndarray:
        return self.values[np.isfinite(self.values)]


def read_csv_log(table: Table, path: Path, named: Sequence[str] = ()) -> Results:
    """`named` are columns that the user says are metrics."""
    return _results(without_timing_lists(read_cells(table, path)), table.numbers, path, named)


def _results(cells: pd.DataFrame, numbers: Numbers, path: Path, named: Sequence[str]) -> Results:
    stated = [label for label in cells if squeezed(label) == "status"][:1]
    notes = [label for label in cells if _NOTES.fullmatch(squeezed(label))]
    # Notes, dates and row numbers are neither set nor measured.
    data = [c for c in cells if c not in stated + notes and not _LABELS.fullmatch(squeezed(c) or c)]
    texts = (text for label in data for text in cells[label].cat.categories[:_TEXTS_SEARCHED])
    numbers.learn(digits_and_unit(text)[0] for text in texts)
    columns = [_parse(label, cells[label], numbers) for label in data]
    measured = _measured(columns, [*named, *_after_our_status(cells)])
    settings = [each for each in columns if each not in measured]
    others = {*stated, *notes, *(each.label for each in measured)}
    labels = [cells[label] for label in cells if label not in others]
    if (summaries := summary_rows(labels, [each.by_row for each in measured])).any():
        row = " ".join(cells[summaries].iloc[0]).strip()[:60]
        warnings.warn(f"{path}: rows that sum up others are left out, as is {row!r}.", stacklevel=1)
        runs = cells[~summaries].apply(lambda column: column.cat.remove_unused_categories())
        return _results(runs.reset_index(drop=True), numbers, path, named)

    frame = pd.DataFrame(dict(map(_setting, settings)))
    parameters, metrics = list(frame), dict[str, Metric]()
    status, message = _outcomes(measured, [cells[label] for label in stated])
    for each in measured:
        name = each.label if each.name in (*metrics, *parameters) else each.name
        metrics[name] = each.metric
        frame[name] = np.where(status == "ok", each.by_row, np.nan)
    for label in notes[:1]:
        message = np.where(cells[label] != "", cells[label], message)
    frame = frame.assign(status=status, message=message)
    gaps = [np.flatnonzero(each.cells == "").tolist() for each in settings]
    if len(frame) > 1 and status[-1] != "ok" and [len(frame) - 1] in gaps:
        warnings.warn(f"{path}: the last line was cut off, and is dropped.", stacklevel=1)
        frame = frame.iloc[:-1].infer_objects()
    return published(path.name.partition(".")[0], "", frame, parameters, metrics)


def _parse(label: str, cells: pd.Series, numbers: Numbers) -> _Column:
    name, metric = metric_named(label)
    values, unit = parse_figures(cells, numbers, metric.unit)
    if _LAUNCH.fullmatch(label) and len(broken := cells.cat.categories[values % 1 > 0]):
        raise LabError(
            f"{label} is {broken[0]}, and should be a whole number. "
            "If that point marks thousands, set decimal (--decimal) to ','"
        )
    if unit != metric.unit:
        metric = replace(metric_named(name, unit)[1], unit=unit)
    return _Column(label, cells, name, metric, values)


def _after_our_status(cells: pd.DataFrame) -> list[str]:
    """In our own export, the status divides the parameters from the metrics."""
    labels = list(cells)
    if "status" not in labels[1:] or not cells["status"].isin(STATUSES).all():
        return []
    after = labels[labels.index("status") + 1 :]
    return after if after and after[0].endswith((")", "）")) else []


def _measured(columns: list[_Column], named: Sequence[str]) -> list[_Column]:
    wanted = {metric_named(name)[0].casefold() for name in named}

    def is_metric(each: _Column) -> bool:
        figures, metric = each.figures, each.metric
        if each.name.casefold() in wanted:
            return True
        if metric.direction or metric.unit == "%":
            return bool(len(figures)) or each.name in ("time", "gflops", "sm_efficiency")
        varied = len(figures) > min(_MOST_SETTINGS, len(each.cells) / 2)
        return varied and bool((figures % 1).any())

    measured = list(filter(is_metric, columns))
    if len(measured) == len(columns) > 1 and not measured[0].metric.direction:
        return measured[1:]  # one fractional parameter, with a run for each value
    last = [each for each in columns if len(each.figures)][-1:]
    if not measured and (not last or _LAUNCH.fullmatch(last[0].label)):
        raise LabError("no column holds measurements. Add one, such as time")
    return measured or last


def _setting(each: _Column) -> tuple[str, pd.Series]:
    def value(text: str, number: float) -> Any:
        if not np.isfinite(number):
            return {"true": True, "false": False}.get(text.lower(), text)
        return number if fractional else int(number)

    fractional = bool((each.figures % 1).any())
    values = pd.Series(list(map(value, each.cells.cat.categories, each.values.tolist())))
    name = each.label.lower() if _LAUNCH.fullmatch(each.label) else each.label
    return name, values.take(each.cells.cat.codes).reset_index(drop=True)


def _outcomes(measured: list[_Column], stated: list[pd.Series]) -> tuple[np.ndarray, np.ndarray]:
    rows = len(measured[0].cells)
    status, message = np.full(rows, "ok", object), np.full(rows, "", object)

    def fail(cells: pd.Series, verdicts: dict[str, str]) -> None:
        fresh = cells.isin([text for text, v in verdicts.items() if v != "ok"]) & (status == "ok")
        message[fresh] = cells[fresh]
        status[fresh] = [verdicts[text] for text in message[fresh]]

    for cells in stated:
        # Where the status is an exit code, zero is success.
        fail(cells, {text: stated_status(text) for text in set(cells.cat.categories) - {"", "0"}})
    empty = np.ones(rows, bool)
    for each in measured:
        usable = (np.abs(each.values) < FAILED_FROM) & ((each.values > 0) | (each.name != "time"))
        words = [text for text in each.cells.cat.categories[~usable] if not ABSENT.fullmatch(text)]
        fail(each.cells, {text: failure_status(text) for text in words})
        empty &= ~usable[each.cells.cat.codes]
    empty &= status == "ok"
    status[empty], message[empty] = "crashed", "the file gives no figure for it"
    return status, message
