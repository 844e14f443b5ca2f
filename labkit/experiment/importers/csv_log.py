"""A log that someone kept themselves: which columns are parameters, and which runs failed."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labkit.errors import LabError
from labkit.experiment.importers.delimited import Column, read_columns
from labkit.experiment.importers.figures import decimal_mark, parse_figures
from labkit.experiment.importers.names import failure_status, metric_named, squeezed, stated_status
from labkit.experiment.importers.records import FAILED_FROM, published
from labkit.experiment.metrics import Metric
from labkit.experiment.results import Results
from labkit.experiment.trial import STATUSES

_LAUNCH = re.compile(r"[gb][xyz]|block_size_[xyz]|threads_per_block|blocks", re.IGNORECASE)
_NOTES = re.compile(r"message|notes?|comments?|remarks?|reason")
_LABELS = re.compile(
    r"|unnamed\d+|id|index|row|run(id|no)?|trial|rep(eat|etition)?|date(time)?|timestamp"
)
_ABSENT = {"", "-", "--", "—", "na", "n/a", "#n/a", "nan", "none", "null"}
_MOST_SETTINGS = 64  # a fractional column with more values than this was measured, not set


@dataclass(frozen=True)
class _Parsed:
    column: Column
    name: str  # as a metric
    metric: Metric
    values: NDArray[np.float64]  # for each distinct text

    @property
    def figures(self) -> NDArray[np.float64]:
        return self.values[np.isfinite(self.values)]


def read_csv_log(file: TextIO, path: Path, named: Sequence[str] = ()) -> Results:
    """`named` are columns that the user says are metrics."""
    columns, separator = read_columns(file, path)
    labels = Counter(column.label.casefold() for column in columns)
    if twice := [label for label, count in labels.items() if count > 1 and label]:
        raise LabError(f"two columns are called {twice[0]}. Rename one")
    stated = next((c for c in columns if squeezed(c.label) == "status"), None)
    notes = [c for c in columns if _NOTES.fullmatch(squeezed(c.label))]
    data = [c for c in columns if not _is_aside(c) and c is not stated]
    mark = decimal_mark(data, separator)
    parsed = [_parse(column, mark) for column in data]
    measured = _measured(parsed, named, _after_our_status(columns, stated))
    settings = [each for each in parsed if not any(each is other for other in measured)]

    frame = pd.DataFrame({_parameter_name(each): _settings(each) for each in settings})
    parameters, metrics = list(frame), dict[str, Metric]()
    status, message = _outcomes(measured, stated, notes)
    for each in measured:
        name = each.column.label if each.name in (*metrics, *parameters) else each.name
        metrics[name] = each.metric
        frame[name] = np.where(status == "ok", each.values[each.column.codes], np.nan)
    frame = frame.assign(status=status, message=message)
    if len(frame) > 1 and status[-1] != "ok" and _lacks_last(settings):
        warnings.warn(f"{path}: the last line was cut off, and is dropped.", stacklevel=1)
        frame = frame.iloc[:-1].infer_objects()
    return published(path.name.partition(".")[0], "", frame, parameters, metrics)


def _is_aside(column: Column) -> bool:
    """Notes, dates and row numbers are neither set nor measured."""
    name = squeezed(column.label)
    # A label of punctuation alone squeezes to nothing, and is still a name.
    return bool(_NOTES.fullmatch(name) or _LABELS.fullmatch(name or column.label.strip("#")))


def _parse(column: Column, mark: str) -> _Parsed:
    name, metric = metric_named(column.label)
    values, unit = parse_figures(column.texts, mark, metric.unit)
    if _LAUNCH.fullmatch(column.label) and (broken := np.flatnonzero(values % 1 > 0)).size:
        raise LabError(
            f"{column.label} is {column.texts[broken[0]]}, and should be a whole number. "
            "Save the file without thousands separators"
        )
    if unit != metric.unit:
        metric = replace(metric_named(name, unit)[1], unit=unit)
    return _Parsed(column, name, metric, values)


def _after_our_status(columns: list[Column], stated: Column | None) -> set[str]:
    """In our own export, the status divides the parameters from the metrics."""
    if stated is None or stated.label != "status" or not set(stated.texts) <= set(STATUSES):
        return set()
    after = [c.label for c in columns[[c is stated for c in columns].index(True) + 1 :]]
    ours = after and after[0].endswith((")", "）")) and stated is not columns[0]
    return set(after) if ours else set()


def _measured(parsed: list[_Parsed], named: Sequence[str], known: set[str]) -> list[_Parsed]:
    wanted = {metric_named(name)[0].casefold() for name in named}
    rows = len(parsed[0].column.codes) if parsed else 0

    def is_metric(each: _Parsed) -> bool:
        figures, metric = each.figures, each.metric
        if each.name.casefold() in wanted or each.column.label in known:
            return True
        if metric.direction or metric.unit == "%":
            return bool(len(figures)) or each.name in ("time", "gflops", "sm_efficiency")
        varied = len(figures) > min(_MOST_SETTINGS, rows / 2)
        return varied and bool((figures % 1).any())

    measured = [each for each in parsed if is_metric(each)]
    if len(measured) == len(parsed) > 1 and not measured[0].metric.direction:
        return measured[1:]  # one fractional parameter, with a run for each value
    last = [each for each in parsed if len(each.figures)][-1:]
    if not measured and (not last or _LAUNCH.fullmatch(last[0].column.label)):
        raise LabError("no column holds measurements. Add one, such as time")
    return measured or last


def _parameter_name(each: _Parsed) -> str:
    label = each.column.label
    return label.lower() if _LAUNCH.fullmatch(label) else label


def _settings(each: _Parsed) -> pd.Series:
    def value(text: str, number: float) -> Any:
        if not np.isfinite(number):
            return {"true": True, "false": False}.get(text.lower(), text)
        return int(number) if number % 1 == 0 and not fractional else number

    fractional = bool((each.figures % 1).any())
    values = pd.Series(list(map(value, each.column.texts, each.values.tolist())))
    return values.take(each.column.codes).reset_index(drop=True)


def _lacks_last(settings: list[_Parsed]) -> bool:
    """Whether the last row alone has no value for some parameter."""
    return any(
        not c.texts[c.codes[-1]] and (c.codes == c.codes[-1]).sum() == 1
        for c in (each.column for each in settings)
    )


def _outcomes(
    measured: list[_Parsed], stated: Column | None, notes: list[Column]
) -> tuple[NDArray[np.object_], NDArray[np.object_]]:
    rows = len(measured[0].column.codes)
    status, message = np.full(rows, "ok", object), np.full(rows, "", object)

    def fail(column: Column, verdicts: Sequence[str]) -> None:
        verdict = np.array(verdicts, object)[column.codes]
        fresh = (verdict != "ok") & (status == "ok")
        status[fresh] = verdict[fresh]
        message[fresh] = np.array(column.texts, object)[column.codes[fresh]]

    if stated:
        # Where the status is an exit code, zero is success.
        fail(stated, ["ok" if text in ("", "0") else stated_status(text) for text in stated.texts])
    empty = np.ones(rows, bool)
    for each in measured:
        usable = np.abs(each.values) < FAILED_FROM
        if each.name == "time":
            usable &= each.values > 0
        verdicts = np.full(len(usable), "ok", object)
        for position in np.flatnonzero(~usable):
            if (text := each.column.texts[position]).lower() not in _ABSENT:
                verdicts[position] = failure_status(text)
        fail(each.column, verdicts.tolist())
        empty &= ~usable[each.column.codes]
    empty &= status == "ok"
    status[empty], message[empty] = "crashed", "the file gives no figure for it"
    for column in notes[:1]:
        note = np.array(column.texts, object)[column.codes]
        message = np.where(note != "", note, message)
    return status, message
