"""What a benchmark returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Outcome:
    """Two rates in one unit, measured in the same run unless `against` says otherwise."""

    ours: float
    baseline: float
    unit: str
    against: str  # what the baseline is
    device: str
    wrong: str | None = None  # a failed check of either output
    details: Mapping[str, Any] = field(default_factory=dict)

    @property
    def ratio(self) -> float:
        return self.ours / self.baseline


# It takes the device asked for, and raises LabError where that, or the peer, is missing.
Benchmark = Callable[[str | None], Outcome]
