"""Gathering another tuner's records into results."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from labkit.errors import LabError
from labkit.experiment.header import DeviceRecord, Header
from labkit.experiment.importers.names import metric_named
from labkit.experiment.metrics import Metric
from labkit.experiment.results import Results
from labkit.experiment.results_file import MOST_TRIALS

# Older tuners write a huge figure, such as 1e20 or the largest double, for a failed run.
FAILED_FROM = 1e20
_CHUNK = 5_000
_RESERVED = ("status", "message")
_QUOTED_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def figure_of(value: Any) -> float | None:
    """None for anything but a usable number, which may be in quotes."""
    try:
        figure = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return figure if abs(figure) < FAILED_FROM and type(value) is not bool else None


def time_spread(samples: Sequence[float]) -> float | None:
    """The spread of repeated timings, as our own trials state it."""
    ordered = sorted(map(float, samples))
    if len(ordered) < 2 or not (middle := _quantile(ordered, 0.5)) > 0:
        return None
    return 100 * (_quantile(ordered, 0.75) - _quantile(ordered, 0.25)) / middle


def check_size(trials: int) -> None:
    if trials > MOST_TRIALS:
        raise LabError(f"it has more than {MOST_TRIALS:,} trials, the most that are read")


def published(
    name: str,
    device: str,
    frame: pd.DataFrame,
    parameters: Sequence[str],
    metrics: Mapping[str, Metric],
) -> Results:
    if not len(frame):
        raise LabError("it holds no trials")
    if not parameters:
        raise LabError("it names no parameters")
    # The panel opens on the first two metrics, and the default objective is the first.
    first = ["time", "gflops", "sm_efficiency", *metrics]
    ordered = {name: metrics[name] for name in first if name in metrics}
    header = Header(
        name,
        tuple(parameters),
        ordered,
        DeviceRecord(device),
        origin="published",
        title=name,
        shown=tuple([*ordered, *ordered][:2]) or ("time", "time"),
    )
    return Results(header, frame)


class Records:
    """Trials, packed into tables as they come so that a million fit in memory."""

    def __init__(self) -> None:
        self.parameters: dict[str, None] = {}  # in order, and quick to look a name up in
        self.metrics: dict[str, Metric] = {}
        self._names: dict[str, str] = {}
        self._rows: list[dict[str, Any]] = []
        self._chunks: list[pd.DataFrame] = []

    def metric(self, label: str, unit: str = "") -> str:
        """Our name for a figure that the file calls `label`."""
        if label not in self._names:
            name, metric = metric_named(label, unit)
            if name in self.metrics or name in (*self.parameters, *_RESERVED):
                name = f"{label} (measured)" if name == label else label
            self._names[label], self.metrics[name] = name, metric
        return self._names[label]

    def spread(self, samples: object) -> dict[str, float]:
        spread = time_spread(samples) if isinstance(samples, list) else None
        return {} if spread is None else {self.metric("time_spread", "%"): spread}

    def start(self, parameters: Sequence[str]) -> None:
        if taken := [name for name in parameters if name in _RESERVED]:
            raise LabError(f"a parameter cannot be called {taken[0]}, a column of every result")
        self.parameters = dict.fromkeys(map(str, parameters))

    def add(
        self, config: Mapping[str, Any], figures: Mapping[str, float], status: str, message: str
    ) -> None:
        row = {n: v if type(v := config[n]) is int else _value(v) for n in self.parameters}
        if status == "ok" and not (figures and figures.get("time", 1) > 0):
            status, message = "crashed", "the file gives no figure for it"
        self._rows.append(
            {**row, **(figures if status == "ok" else {}), "status": status, "message": message}
        )
        if len(self._rows) == _CHUNK:
            self._pack()
            check_size(_CHUNK * len(self._chunks))

    def _pack(self) -> None:
        if self._rows:
            self._chunks.append(pd.DataFrame(self._rows))
            self._rows = []

    def results(self, name: str, device: str) -> Results:
        self._pack()
        frame = pd.concat(self._chunks or [pd.DataFrame()], ignore_index=True)
        self._chunks = []
        metrics = {name: metric for name, metric in self.metrics.items() if name in frame}
        frame = frame.astype(dict.fromkeys(metrics, float))
        return published(name, device, frame, list(self.parameters), metrics)


def _value(given: Any) -> Any:
    """Lists and nulls are values too, but ours are numbers and words. "32" is a number."""
    if isinstance(given, str) and _QUOTED_INTEGER.fullmatch(given):
        return int(given)
    plain = isinstance(given, int | str) or (isinstance(given, float) and math.isfinite(given))
    return given if plain else json.dumps(given)


def _quantile(ordered: Sequence[float], share: float) -> float:
    # NumPy's takes 50 times as long on lists this short, and there is one for every trial.
    below = int(place := share * (len(ordered) - 1))
    return ordered[below] + (ordered[below + 1] - ordered[below]) * (place - below)
