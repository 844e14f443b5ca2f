"""The metric that is tuned, explained or compared, and which way is better."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labkit.errors import LabError, unknown
from labkit.experiment import Header
from labkit.experiment.importers.names import MILLISECONDS, metric_named, squeezed

_FROM_TIME = ("time", "gflops", "bandwidth", "rate")


@dataclass(frozen=True)
class Objective:
    name: str
    unit: str
    direction: str | None  # min or max; None where the metric does not say

    @property
    def sign(self) -> int:
        """What turns a value into a cost, for which lower is better."""
        if self.direction is None:
            raise LabError(f"is more {self.name} better, or less? Give the direction: max or min.")
        return 1 if self.direction == "min" else -1

    @property
    def follows_time(self) -> bool:
        """Whether it is the time, or a rate that is worked out from the time."""
        return squeezed(self.name) in _FROM_TIME

    def scale_to(self, wanted: "Objective") -> float:
        """What turns a value of this one into the unit of `wanted`."""
        if self.unit in MILLISECONDS and wanted.unit in MILLISECONDS:
            return MILLISECONDS[self.unit] / MILLISECONDS[wanted.unit]
        if self.unit and wanted.unit and self.unit != wanted.unit:
            raise LabError(
                f"{wanted.name} is in {wanted.unit} in one, and in {self.unit} in the other."
            )
        return 1

    def values(self, frame: pd.DataFrame) -> NDArray[np.float64]:
        """NaN for a trial that failed or lacks the metric."""
        if self.name not in frame:
            return np.full(len(frame), np.nan)
        values = frame[self.name].to_numpy(float)
        return np.where((frame["status"] == "ok").to_numpy() & np.isfinite(values), values, np.nan)

    def stated(self, value: float) -> str:
        figure = f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"
        return f"{figure}{'' if self.unit in ('', '%') else ' '}{self.unit}"


def metric_spelled(given: str, known: Iterable[str]) -> str | None:
    """The one of `known` that `given` spells: `sm_efficiency` for `smefficiency`."""
    names = list(known)
    wanted = {squeezed(given), squeezed(metric_named(given)[0])}
    return given if given in names else next((n for n in names if squeezed(n) in wanted), None)


def choose_objective(
    header: Header,
    name: str | None = None,
    direction: str | None = None,
    available: Iterable[str] | None = None,
) -> Objective:
    """By default it is time, or else the first of the metrics that are available."""
    if direction not in (None, "min", "max"):
        raise unknown("direction", direction, ("min", "max"))
    # Where every trial failed no metric is available, and that is no fault in the request.
    known = list(available or ()) or list(header.metrics) or ["time"]
    found = metric_spelled(name or "time", known) or (None if name else known[0])
    absent = metric_spelled(name or "", header.missing)
    if absent and (found is None or available is None):
        raise LabError(f"{absent} is missing on {header.device.name}: {header.missing[absent]}")
    if found is None:
        raise unknown("metric", name, known)
    metric = header.metrics.get(found)
    if metric is None:
        return Objective(found, "", direction or "min")
    return Objective(found, metric.unit, direction or metric.direction)
